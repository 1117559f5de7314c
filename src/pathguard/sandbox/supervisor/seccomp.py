"""The system call filter: kernel interfaces that builds do not need are refused, and the rest allowed.

A refusal is an error that programs already expect from an older or stricter kernel, so they fall back.
ptrace and seccomp stay usable, for debuggers and for tools that confine themselves.

A second filter hands the calls that change files to the broker.
"""

import ctypes
import errno
import os
import struct
from typing import NamedTuple

from pathguard.base.linux import prctl, syscall
from pathguard.sandbox.syscalls import NUMBERS, TRAPPED, machine_named, number_of

# removexattrat, of Linux 6.13. Later calls (the next, open_tree_attr, makes mounts) look absent until
# they have been judged. So does the x32 ABI, whose numbers have bit 30 set.
_NEWEST_CALL = 466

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
_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, _SECCOMP_SET_MODE_FILTER = 22, 2, 1
_SECCOMP_FILTER_FLAG_NEW_LISTENER = 1 << 3
_SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV = 1 << 5  # or a signal could repeat a call that the broker has made
_CHANGING_OPEN = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# What `shm_open` passes, of the flags that tell it from the reads of tar, cp and the like.
_SHM_OPEN = os.O_NOFOLLOW | os.O_CLOEXEC
_TELLING_SHM_OPEN = _SHM_OPEN | os.O_NOCTTY | os.O_DIRECTORY | os.O_PATH
# The calls that are trapped only for some flags: which argument holds those, and the flags.
_TRAPPED_FOR = {
    "openat": (2, _CHANGING_OPEN),
    "open": (1, _CHANGING_OPEN),
    "access": (1, os.W_OK),
    "faccessat": (2, os.W_OK),
    "faccessat2": (2, os.W_OK),
}
# A program's own Landlock rules would not hold for what the broker does, so it must not rely on them.
_ABSENT_WITH_A_BROKER = ("landlock_create_ruleset", "setxattrat", "removexattrat")

_instruction = struct.Struct("<HBBI").pack
_SIZE = 8
_LOAD, _AND, _JUMP_EQUAL, _JUMP_ABOVE, _JUMP_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x45, 0x06
_LOAD_NUMBER = _instruction(_LOAD, 0, 0, 0)
_LOAD_ARCHITECTURE = _instruction(_LOAD, 0, 0, 4)
_ALLOW = _instruction(_RETURN, 0, 0, 0x7FFF0000)
_USER_NOTIF = _instruction(_RETURN, 0, 0, 0x7FC00000)
_KILL = _instruction(_RETURN, 0, 0, 0x80000000)

_Rules = list[tuple[tuple[str, ...], bytes]]


class Sharing(NamedTuple):
    """What is left to the filters, where a command has no namespaces and so shares the host's."""

    has_broker: bool
    opens_network: bool
    traps_every_open: bool
    scopes_signals: bool  # whether Landlock does
    guards_ioctls: bool  # likewise


def program(*, machine: str | None = None, sharing: Sharing | None = None) -> bytes:
    """The filter, as classic BPF."""
    return _compile(_rules(sharing), machine)


def listener_program(*, machine: str | None = None, sharing: Sharing | None = None) -> bytes:
    rules = _traps_on_a_shared_host(sharing) if sharing else []
    rules += [((name,), _if_any_flag(*when, _USER_NOTIF)) for name, when in _TRAPPED_FOR.items()]
    rules += [
        (tuple(name for name in TRAPPED if name not in _TRAPPED_FOR), _USER_NOTIF),
        (_ABSENT_WITH_A_BROKER, _fail(errno.ENOSYS)),
        # As the kernel answers while the broker lives. A listener made after its death would take its place.
        (("seccomp",), _if_any_flag(1, _SECCOMP_FILTER_FLAG_NEW_LISTENER, _fail(errno.EBUSY))),
    ]
    return _compile(rules, machine)


def _traps_on_a_shared_host(sharing: Sharing) -> _Rules:
    """These come first, and so replace the usual rules for the opens."""

    def opens(flags: int) -> bytes:
        if sharing.traps_every_open:
            return _argument(flags) + _instruction(_JUMP_ANY_BIT, 0, 1, os.O_PATH) + _ALLOW + _USER_NOTIF
        changing = _argument(flags) + _instruction(_JUMP_ANY_BIT, 0, 1, _CHANGING_OPEN) + _USER_NOTIF
        return (
            changing + _instruction(_AND, 0, 0, _TELLING_SHM_OPEN) + _when((_SHM_OPEN,), _USER_NOTIF) + _ALLOW
        )

    rules: _Rules = [
        (("openat",), opens(2)),
        (("open",), opens(1)),
        (("socket", "connect", "listen", *_SYSTEM_V), _USER_NOTIF),
        (("ioctl",), _argument(1) + _when((_TIOCGPTPEER,), _USER_NOTIF) + _ALLOW),
        # Outside a user namespace of the broker's own, such a process could open and change nothing.
        (("prctl",), _require(0, (_PR_SET_DUMPABLE,), _ALLOW) + _require(1, (0,), _ALLOW) + _fail(0)),
    ]
    if not sharing.scopes_signals:
        # The others have their target in memory, or in a descriptor.
        by_fcntl = _when((_F_SETOWN,), _USER_NOTIF) + _when((_F_SETOWN_EX,), _fail(errno.EINVAL))
        by_ioctl = _when((_FIOSETOWN, _SIOCSPGRP), _fail(errno.EPERM)) + _when((_TIOCGPTPEER,), _USER_NOTIF)
        rules[:0] = [
            (_SIGNALLING, _USER_NOTIF),
            (("fcntl",), _argument(1) + by_fcntl + _ALLOW),
            (("ioctl",), _argument(1) + by_ioctl + _ALLOW),
            (("pidfd_send_signal",), _fail(errno.ENOSYS)),
        ]
    return rules


def _compile(rules: _Rules, machine: str | None) -> bytes:
    column, architecture = machine_named(machine)
    # Another ABI numbers its calls differently. With errors in place of a kill, it could not even exit.
    code = _LOAD_ARCHITECTURE + _unless((architecture,), _KILL)
    code += _LOAD_NUMBER + _instruction(_JUMP_ABOVE, 0, 1, _NEWEST_CALL) + _fail(errno.ENOSYS)
    for names, answer in rules:
        if numbers := tuple(number for name in names if (number := NUMBERS[name][column]) is not None):
            code += _when(numbers, answer)
    return code + _ALLOW


def install(program: bytes) -> None:
    """Filter this thread and all that it starts, for good. It must have set no_new_privs."""
    instructions = ctypes.create_string_buffer(program, len(program))
    prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, _sock_fprog(instructions))


def listen(sharing: Sharing | None = None) -> int:
    """Install the second filter, and return the descriptor on which its calls arrive."""
    program = listener_program(sharing=sharing)
    instructions = ctypes.create_string_buffer(program, len(program))
    flags = _SECCOMP_FILTER_FLAG_NEW_LISTENER | _SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
    return syscall(number_of("seccomp"), _SECCOMP_SET_MODE_FILTER, flags, _sock_fprog(instructions))


def _sock_fprog(instructions: "ctypes.Array[ctypes.c_char]") -> bytes:
    return struct.pack("HP", len(instructions) // _SIZE, ctypes.addressof(instructions))


def _rules(sharing: Sharing | None) -> _Rules:
    """Calls, and the code that answers them. Every answer ends in a return."""
    refuse = _fail(errno.EPERM)
    ioctls = (_TIOCSTI, _TIOCLINUX, _TIOCSETD, *_BTRFS_SUBVOLUMES, *(_CHANGING_AN_INODE if sharing else ()))
    rules: _Rules = [
        (("ioctl",), _argument(1) + _when(ioctls, refuse) + _ALLOW),
        # A lease would keep pathguard from reading a file that its rules depend on.
        (("fcntl",), _argument(1) + _when((_F_SETLEASE,), _fail(errno.EINVAL)) + _ALLOW),
        (("clone",), _if_any_flag(0, _CLONE_NEW_ANY, refuse)),
        (("unshare",), _if_any_flag(0, _CLONE_NEW_ANY | _CLONE_NEWTIME, refuse)),
        (("socket",), _socket(sharing)),
        (("socketpair",), _socket_pair(sharing)),
        (_ABSENT, _fail(errno.ENOSYS)),
        (_FORBIDDEN, refuse),
    ]
    if sharing:
        # A filter cannot tell the caller's threads from the host's processes, except 0 for "myself".
        only_reads = _require(2, (0,), refuse) + _argument(2, high=True) + _unless((0,), refuse)
        on_itself = _require(1, (0,), refuse) + _ALLOW
        # pthread_create applies its attributes by thread id and gives up on an error. They are only
        # hints, so the call does nothing and reports success.
        ignore_for_others = _require(0, (0,), _fail(0)) + _ALLOW
        rules += [
            (_QUEUES if sharing.has_broker else (*_QUEUES, *_SYSTEM_V), _fail(errno.ENOSYS)),
            # Landlock lets any file be opened for neither reading nor writing, which is enough for ioctls.
            (("openat",), _refusing_no_access(2)),
            (("open",), _refusing_no_access(1)),
            # These would connect past the broker, or long after it has looked.
            (
                ("setsockopt",),
                _require(1, (_IPPROTO_TCP,), _ALLOW)
                + _require(2, (_TCP_FASTOPEN_CONNECT,), _ALLOW)
                + _fail(errno.EOPNOTSUPP),
            ),
            (("sendto", "sendmmsg"), _if_any_flag(3, _MSG_FASTOPEN, _fail(errno.EOPNOTSUPP))),
            (("sendmsg",), _if_any_flag(2, _MSG_FASTOPEN, _fail(errno.EOPNOTSUPP))),
            (("prlimit64",), _argument(0) + _when((0,), _ALLOW) + only_reads + _ALLOW),
            (("setpriority",), _require(0, (_PRIO_PROCESS,), refuse) + on_itself),
            (("ioprio_set",), _require(0, (_IOPRIO_WHO_PROCESS,), refuse) + on_itself),
            (("sched_setattr",), _require(0, (0,), refuse) + _ALLOW),
            (("sched_setaffinity", "sched_setparam", "sched_setscheduler"), ignore_for_others),
        ]
        if not (sharing.guards_ioctls or sharing.has_broker):
            rules.append((("openat2",), _fail(errno.ENOSYS)))  # its flags are in memory
    return rules


def _refusing_no_access(flags: int) -> bytes:
    mode = _argument(flags) + _instruction(_AND, 0, 0, _NO_ACCESS | os.O_PATH)
    return mode + _when((_NO_ACCESS,), _fail(errno.EACCES)) + _ALLOW


def _socket(sharing: Sharing | None) -> bytes:
    """Families are allowed by name: some, such as vsock, ignore network namespaces."""
    closed, unknown = _fail(errno.EACCES), _fail(errno.EPROTONOSUPPORT)
    is_closed = sharing is not None and not sharing.has_broker
    is_brokered = sharing is not None and not sharing.opens_network
    inet = (
        _require_type((_SOCK_STREAM, _SOCK_DGRAM, _SOCK_RAW), unknown)
        + _require(2, _TCP_AND_UDP if is_brokered else _INET_PROTOCOLS, unknown)
        + _ALLOW
    )
    netlink = _require(2, (_NETLINK_ROUTE,), unknown) + _ALLOW
    return (
        _argument(0)
        + _when((_AF_UNIX,), closed if is_closed else _unix(sharing))
        + _when((_AF_INET, _AF_INET6), closed if is_closed and is_brokered else inet)
        + _when((_AF_NETLINK,), closed if is_closed else netlink)
        + _fail(errno.EAFNOSUPPORT)
    )


def _socket_pair(sharing: Sharing | None) -> bytes:
    return _require(0, (_AF_UNIX,), _fail(errno.EAFNOSUPPORT)) + _unix(sharing)


def _unix(sharing: Sharing | None) -> bytes:
    """A datagram socket can send to any named one, even as one end of a pair."""
    return (_require_type((_SOCK_STREAM, _SOCK_SEQPACKET), _fail(errno.EACCES)) if sharing else b"") + _ALLOW


def _fail(code: int) -> bytes:
    return _instruction(_RETURN, 0, 0, 0x00050000 | code)


def _argument(index: int, *, high: bool = False) -> bytes:
    """Load half of an argument. The kernel ignores the high half of an int, so a filter must too."""
    return _instruction(_LOAD, 0, 0, 16 + 8 * index + 4 * high)


def _when(values: tuple[int, ...], then: bytes) -> bytes:
    """Run `then` if the loaded word is one of `values`."""
    *others, last = values
    code = [_instruction(_JUMP_EQUAL, len(others) - index, 0, value) for index, value in enumerate(others)]
    return b"".join(code) + _instruction(_JUMP_EQUAL, 0, len(then) // _SIZE, last) + then


def _unless(values: tuple[int, ...], then: bytes) -> bytes:
    """Run `then` if the loaded word is none of `values`."""
    past = len(values) - 1 + len(then) // _SIZE
    return (
        b"".join(_instruction(_JUMP_EQUAL, past - index, 0, value) for index, value in enumerate(values))
        + then
    )


def _if_any_flag(index: int, flags: int, answer: bytes) -> bytes:
    return _argument(index) + _instruction(_JUMP_ANY_BIT, 0, 1, flags) + answer + _ALLOW


def _require(index: int, values: tuple[int, ...], otherwise: bytes) -> bytes:
    return _argument(index) + _unless(values, otherwise)


def _require_type(types: tuple[int, ...], otherwise: bytes) -> bytes:
    return _argument(1) + _instruction(_AND, 0, 0, _SOCK_TYPE_MASK) + _unless(types, otherwise)
