"""The system call filter: kernel interfaces that builds do not need are refused, and the rest allowed.

A refusal is an error that programs already expect from an older or stricter kernel, so they fall back.
ptrace and seccomp stay usable, for debuggers and for tools that confine themselves.

A second filter hands the calls that change files to the broker.
"""

import errno
import os
from typing import NamedTuple

from pathguard.sandbox.supervisor import bpf
from pathguard.sandbox.supervisor.bpf import (
    ALLOW,
    USER_NOTIF,
    Rules,
    argument,
    fail,
    if_any_flag,
    masked,
    require,
    unless,
    when,
    when_any_bit,
)
from pathguard.sandbox.syscalls import CHANGING_OPEN, TRAPPED

# clone3 keeps its flags in memory, where a filter cannot look; io_uring does its work past the filter.
_ABSENT = (
    "clone3", "io_uring_setup", "io_uring_enter", "io_uring_register", "add_key", "request_key", "keyctl",
    "open_tree", "move_mount", "fsopen", "fsconfig", "fsmount", "fspick", "mount_setattr", "memfd_secret",
    "lookup_dcookie", "modify_ldt", "uselib",
)  # fmt: skip
_FORBIDDEN = (
    "setns", "mount", "umount2", "chroot", "pivot_root", "bpf", "perf_event_open", "userfaultfd",
    "init_module", "finit_module", "delete_module", "kexec_load", "kexec_file_load", "open_by_handle_at",
    "fanotify_init", "fanotify_mark", "syslog", "settimeofday", "clock_settime", "clock_adjtime", "adjtimex",
    "swapon", "swapoff", "reboot", "quotactl", "quotactl_fd", "acct", "vhangup", "iopl", "ioperm",
    "sethostname", "setdomainname",
)  # fmt: skip
_QUEUES = ("msgget", "msgsnd", "msgrcv", "msgctl", "mq_open", "mq_unlink")
_SYSTEM_V = ("shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl")
_SIGNALLING = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")

_CLONE_NEW_ANY = 0x7E020000  # CLONE_NEWNS, NEWCGROUP, NEWUTS, NEWIPC, NEWUSER, NEWPID and NEWNET
_CLONE_NEWTIME = 0x80  # to clone, this bit is part of the exit signal
_TIOCSTI, _TIOCLINUX, _TIOCSETD = 0x5412, 0x541C, 0x5423
_TIOCGPTPEER = 0x5441
_FIOSETOWN, _SIOCSPGRP, _F_SETOWN, _F_SETOWN_EX = 0x8901, 0x8902, 8, 15
# An owner may use these on a file that is open only for reading: FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR,
# FS_IOC_SETVERSION and ext4's own, FS_IOC_ENABLE_VERITY, FS_IOC_SET_ENCRYPTION_POLICY and
# FAT_IOCTL_SET_ATTRIBUTES.
_CHANGING_AN_INODE = (0x40086602, 0x401C5820, 0x40087602, 0x40086604, 0x40806685, 0x800C6613, 0x40047211)
# A snapshot would copy a folder past its masks, and Landlock does not see the names that these make and
# remove: BTRFS_IOC_SNAP_CREATE, SUBVOL_CREATE and SNAP_DESTROY, the V2 of each, SUBVOL_SETFLAGS, and
# SET_RECEIVED_SUBVOL in its two layouts.
_BTRFS_SUBVOLUMES = (
    0x50009401, 0x5000940E, 0x5000940F, 0x50009417, 0x50009418, 0x5000943F,
    0x4008941A, 0xC0C89425, 0xC0C09425,
)  # fmt: skip
_MSG_FASTOPEN, _IPPROTO_TCP, _TCP_FASTOPEN_CONNECT = 0x20000000, 6, 30
_PR_SET_DUMPABLE = 4
_NO_ACCESS = os.O_WRONLY | os.O_RDWR
_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK = 1, 2, 10, 16
_SOCK_STREAM, _SOCK_DGRAM, _SOCK_RAW, _SOCK_SEQPACKET, _SOCK_TYPE_MASK = 1, 2, 3, 5, 0xF
_INET_PROTOCOLS = (0, 1, 6, 17, 58)  # the default, ICMP, TCP, UDP and ICMPv6
_TCP_AND_UDP = (0, 6, 17)
_NETLINK_ROUTE = 0
_PRIO_PROCESS, _IOPRIO_WHO_PROCESS = 0, 1
_F_SETLEASE = 1024
_SECCOMP_FILTER_FLAG_NEW_LISTENER = 1 << 3
_SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV = 1 << 5  # or a signal could repeat a call that the broker has made
# What `shm_open` passes, of the flags that tell it from the reads of tar, cp and the like.
_SHM_OPEN = os.O_NOFOLLOW | os.O_CLOEXEC
_TELLING_SHM_OPEN = _SHM_OPEN | os.O_NOCTTY | os.O_DIRECTORY | os.O_PATH
# The calls that are trapped only for some flags: which argument holds those, and the flags.
_TRAPPED_FOR = {
    "openat": (2, CHANGING_OPEN),
    "open": (1, CHANGING_OPEN),
    "access": (1, os.W_OK),
    "faccessat": (2, os.W_OK),
    "faccessat2": (2, os.W_OK),
}
# A program's own Landlock rules would not hold for what the broker does, so it must not rely on them.
_ABSENT_WITH_A_BROKER = ("landlock_create_ruleset", "setxattrat", "removexattrat")


class Sharing(NamedTuple):
    """What is left to the filters, where a command has no namespaces and so shares the host's."""

    has_broker: bool
    opens_network: bool
    traps_every_open: bool
    scopes_signals: bool  # whether Landlock does
    guards_ioctls: bool  # likewise


def program(*, machine: str | None = None, sharing: Sharing | None = None) -> bytes:
    """The filter, as classic BPF."""
    return bpf.assemble(_rules(sharing), machine)


def listener_program(*, machine: str | None = None, sharing: Sharing | None = None) -> bytes:
    rules = _traps_on_a_shared_host(sharing) if sharing else []
    rules += [((name,), if_any_flag(*test, USER_NOTIF)) for name, test in _TRAPPED_FOR.items()]
    rules += [
        (tuple(name for name in TRAPPED if name not in _TRAPPED_FOR), USER_NOTIF),
        (_ABSENT_WITH_A_BROKER, fail(errno.ENOSYS)),
        # As the kernel answers while the broker lives. A listener made after its death would take its place.
        (("seccomp",), if_any_flag(1, _SECCOMP_FILTER_FLAG_NEW_LISTENER, fail(errno.EBUSY))),
    ]
    return bpf.assemble(rules, machine)


def _traps_on_a_shared_host(sharing: Sharing) -> Rules:
    """These come first, and so replace the usual rules for the opens."""

    def opens(flags: int) -> bytes:
        if sharing.traps_every_open:
            return argument(flags) + when_any_bit(os.O_PATH, ALLOW) + USER_NOTIF
        as_shm_open = masked(_TELLING_SHM_OPEN) + when((_SHM_OPEN,), USER_NOTIF)
        return argument(flags) + when_any_bit(CHANGING_OPEN, USER_NOTIF) + as_shm_open + ALLOW

    rules: Rules = [
        (("openat",), opens(2)),
        (("open",), opens(1)),
        (("socket", "connect", "listen", *_SYSTEM_V), USER_NOTIF),
        (("ioctl",), argument(1) + when((_TIOCGPTPEER,), USER_NOTIF) + ALLOW),
        # Outside a user namespace of the broker's own, such a process could open and change nothing.
        (("prctl",), require(0, (_PR_SET_DUMPABLE,), ALLOW) + require(1, (0,), ALLOW) + fail(0)),
    ]
    if not sharing.scopes_signals:
        # The others have their target in memory, or in a descriptor.
        by_fcntl = when((_F_SETOWN,), USER_NOTIF) + when((_F_SETOWN_EX,), fail(errno.EINVAL))
        by_ioctl = when((_FIOSETOWN, _SIOCSPGRP), fail(errno.EPERM)) + when((_TIOCGPTPEER,), USER_NOTIF)
        rules[:0] = [
            (_SIGNALLING, USER_NOTIF),
            (("fcntl",), argument(1) + by_fcntl + ALLOW),
            (("ioctl",), argument(1) + by_ioctl + ALLOW),
            (("pidfd_send_signal",), fail(errno.ENOSYS)),
        ]
    return rules


def install(program: bytes) -> None:
    """Filter this thread and all that it starts, for good. It must have set no_new_privs."""
    bpf.set_filter(program)


def listen(sharing: Sharing | None = None) -> int:
    """Install the second filter, and return the descriptor on which its calls arrive."""
    flags = _SECCOMP_FILTER_FLAG_NEW_LISTENER | _SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
    return bpf.set_filter(listener_program(sharing=sharing), flags)


def _rules(sharing: Sharing | None) -> Rules:
    refuse = fail(errno.EPERM)
    ioctls = (_TIOCSTI, _TIOCLINUX, _TIOCSETD, *_BTRFS_SUBVOLUMES, *(_CHANGING_AN_INODE if sharing else ()))
    rules: Rules = [
        (("ioctl",), argument(1) + when(ioctls, refuse) + ALLOW),
        # A lease would keep pathguard from reading a file that its rules depend on.
        (("fcntl",), argument(1) + when((_F_SETLEASE,), fail(errno.EINVAL)) + ALLOW),
        (("clone",), if_any_flag(0, _CLONE_NEW_ANY, refuse)),
        (("unshare",), if_any_flag(0, _CLONE_NEW_ANY | _CLONE_NEWTIME, refuse)),
        (("socket",), _socket(sharing)),
        (("socketpair",), _socket_pair(sharing)),
        (_ABSENT, fail(errno.ENOSYS)),
        (_FORBIDDEN, refuse),
    ]
    if sharing:
        # A filter cannot tell the caller's threads from the host's processes, except 0 for "myself".
        only_reads = require(2, (0,), refuse) + argument(2, high=True) + unless((0,), refuse)
        on_itself = require(1, (0,), refuse) + ALLOW
        # pthread_create applies its attributes by thread id and gives up on an error. They are only
        # hints, so the call does nothing and reports success.
        ignore_for_others = require(0, (0,), fail(0)) + ALLOW
        rules += [
            (_QUEUES if sharing.has_broker else (*_QUEUES, *_SYSTEM_V), fail(errno.ENOSYS)),
            # Landlock lets any file be opened for neither reading nor writing, which is enough for ioctls.
            (("openat",), _refusing_no_access(2)),
            (("open",), _refusing_no_access(1)),
            # These would connect past the broker, or long after it has looked.
            (
                ("setsockopt",),
                require(1, (_IPPROTO_TCP,), ALLOW)
                + require(2, (_TCP_FASTOPEN_CONNECT,), ALLOW)
                + fail(errno.EOPNOTSUPP),
            ),
            (("sendto", "sendmmsg"), if_any_flag(3, _MSG_FASTOPEN, fail(errno.EOPNOTSUPP))),
            (("sendmsg",), if_any_flag(2, _MSG_FASTOPEN, fail(errno.EOPNOTSUPP))),
            (("prlimit64",), argument(0) + when((0,), ALLOW) + only_reads + ALLOW),
            (("setpriority",), require(0, (_PRIO_PROCESS,), refuse) + on_itself),
            (("ioprio_set",), require(0, (_IOPRIO_WHO_PROCESS,), refuse) + on_itself),
            (("sched_setattr",), require(0, (0,), refuse) + ALLOW),
            (("sched_setaffinity", "sched_setparam", "sched_setscheduler"), ignore_for_others),
        ]
        if not (sharing.guards_ioctls or sharing.has_broker):
            rules.append((("openat2",), fail(errno.ENOSYS)))  # its flags are in memory
    return rules


def _refusing_no_access(flags: int) -> bytes:
    mode = argument(flags) + masked(_NO_ACCESS | os.O_PATH)
    return mode + when((_NO_ACCESS,), fail(errno.EACCES)) + ALLOW


def _socket(sharing: Sharing | None) -> bytes:
    """Families are allowed by name: some, such as vsock, ignore network namespaces."""
    closed, unknown = fail(errno.EACCES), fail(errno.EPROTONOSUPPORT)
    is_closed = sharing is not None and not sharing.has_broker
    is_brokered = sharing is not None and not sharing.opens_network
    inet = (
        _require_type((_SOCK_STREAM, _SOCK_DGRAM, _SOCK_RAW), unknown)
        + require(2, _TCP_AND_UDP if is_brokered else _INET_PROTOCOLS, unknown)
        + ALLOW
    )
    netlink = require(2, (_NETLINK_ROUTE,), unknown) + ALLOW
    return (
        argument(0)
        + when((_AF_UNIX,), closed if is_closed else _unix(sharing))
        + when((_AF_INET, _AF_INET6), closed if is_closed and is_brokered else inet)
        + when((_AF_NETLINK,), closed if is_closed else netlink)
        + fail(errno.EAFNOSUPPORT)
    )


def _socket_pair(sharing: Sharing | None) -> bytes:
    return require(0, (_AF_UNIX,), fail(errno.EAFNOSUPPORT)) + _unix(sharing)


def _unix(sharing: Sharing | None) -> bytes:
    """A datagram socket can send to any named one, even as one end of a pair."""
    return (_require_type((_SOCK_STREAM, _SOCK_SEQPACKET), fail(errno.EACCES)) if sharing else b"") + ALLOW


def _require_type(types: tuple[int, ...], otherwise: bytes) -> bytes:
    return argument(1) + masked(_SOCK_TYPE_MASK) + unless(types, otherwise)
