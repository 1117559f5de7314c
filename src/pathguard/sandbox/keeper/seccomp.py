"""The system call filter: kernel interfaces that builds do not need are refused, and the rest allowed.

A refusal is an error that programs already expect from an older or stricter kernel, so they fall back.
ptrace, Landlock and seccomp stay usable, for debuggers and for tools that confine themselves.
"""

import ctypes
import errno
import os
import struct

from pathguard.base.linux import prctl

# A machine's column in NUMBERS, and its AUDIT_ARCH value. Both are little-endian.
MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}

NUMBERS: dict[str, tuple[int, int | None]] = {
    "acct": (163, 89), "add_key": (248, 217), "adjtimex": (159, 171), "bpf": (321, 280),
    "chroot": (161, 51), "clock_adjtime": (305, 266), "clock_settime": (227, 112), "clone": (56, 220),
    "clone3": (435, 435), "delete_module": (176, 106), "fanotify_init": (300, 262),
    "fanotify_mark": (301, 263), "finit_module": (313, 273), "fsconfig": (431, 431), "fsmount": (432, 432),
    "fsopen": (430, 430), "fspick": (433, 433), "init_module": (175, 105), "io_uring_enter": (426, 426),
    "io_uring_register": (427, 427), "io_uring_setup": (425, 425), "ioctl": (16, 29), "ioperm": (173, None),
    "iopl": (172, None), "ioprio_set": (251, 30), "kexec_file_load": (320, 294), "kexec_load": (246, 104),
    "keyctl": (250, 219), "lookup_dcookie": (212, 18), "memfd_secret": (447, 447),
    "modify_ldt": (154, None), "mount": (165, 40), "mount_setattr": (442, 442), "move_mount": (429, 429),
    "mq_open": (240, 180), "mq_unlink": (241, 181), "msgctl": (71, 187), "msgget": (68, 186),
    "msgrcv": (70, 188), "msgsnd": (69, 189), "open_by_handle_at": (304, 265), "open_tree": (428, 428),
    "perf_event_open": (298, 241), "pivot_root": (155, 41), "prlimit64": (302, 261), "quotactl": (179, 60),
    "quotactl_fd": (443, 443), "reboot": (169, 142), "request_key": (249, 218),
    "sched_setaffinity": (203, 122), "sched_setattr": (314, 274), "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119), "semctl": (66, 191), "semget": (64, 190), "semop": (65, 193),
    "semtimedop": (220, 192), "setdomainname": (171, 162), "sethostname": (170, 161), "setns": (308, 268),
    "setpriority": (141, 140), "settimeofday": (164, 170), "shmat": (30, 196), "shmctl": (31, 195),
    "shmget": (29, 194), "socket": (41, 198), "socketpair": (53, 199), "swapoff": (168, 225),
    "swapon": (167, 224), "syslog": (103, 116), "umount2": (166, 39), "unshare": (272, 97),
    "uselib": (134, None), "userfaultfd": (323, 282), "vhangup": (153, 58),
}  # fmt: skip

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
_HOST_IPC = (
    "shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl", "msgget", "msgsnd", "msgrcv",
    "msgctl", "mq_open", "mq_unlink",
)  # fmt: skip

_NEW_NAMESPACES = 0x7E020000  # mount, cgroup, UTS, IPC, user, process and network
_NEW_TIME_NAMESPACE = 0x80  # to clone, this bit is part of the exit signal
_TIOCSTI, _TIOCLINUX, _TIOCSETD = 0x5412, 0x541C, 0x5423
_UNIX, _INET, _INET6, _NETLINK = 1, 2, 10, 16
_STREAM, _DATAGRAM, _RAW, _SEQPACKET, _TYPE_WITHOUT_FLAGS = 1, 2, 3, 5, 0xF
_INET_PROTOCOLS = (0, 1, 6, 17, 58)  # the default, ICMP, TCP, UDP and ICMPv6
_NETLINK_ROUTE = 0
_PRIO_PROCESS, _IOPRIO_WHO_PROCESS = 0, 1
_SET_SECCOMP, _MODE_FILTER = 22, 2

_instruction = struct.Struct("<HBBI").pack
_SIZE = 8
_LOAD, _AND, _JUMP_EQUAL, _JUMP_ABOVE, _JUMP_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x45, 0x06
_LOAD_NUMBER = _instruction(_LOAD, 0, 0, 0)
_LOAD_ARCHITECTURE = _instruction(_LOAD, 0, 0, 4)
_ALLOW = _instruction(_RETURN, 0, 0, 0x7FFF0000)
_KILL = _instruction(_RETURN, 0, 0, 0x80000000)


def program(*, machine: str | None = None, shared_host: bool = False, network: bool = True) -> bytes:
    """The filter, as classic BPF. `shared_host` also closes what namespaces would have kept apart."""
    machine = machine or os.uname().machine
    if machine not in MACHINES or struct.calcsize("P") != 8:
        raise OSError(errno.ENOTSUP, f"the sandbox needs a 64-bit Python on x86-64 or arm64 ({machine})")
    column, architecture = MACHINES[machine]
    # Another ABI numbers its calls differently. With errors in place of a kill, it could not even exit.
    code = _LOAD_ARCHITECTURE + _unless((architecture,), _KILL)
    code += _LOAD_NUMBER + _instruction(_JUMP_ABOVE, 0, 1, _NEWEST_CALL) + _fail(errno.ENOSYS)
    for names, answer in _rules(shared_host, network):
        numbers = tuple(number for name in names if (number := NUMBERS[name][column]) is not None)
        code += _when(numbers, answer)
    return code + _ALLOW


def install(program: bytes) -> None:
    """Filter this thread and all that it starts, for good. It must have set no_new_privs."""
    instructions = ctypes.create_string_buffer(program, len(program))
    prctl(
        _SET_SECCOMP, _MODE_FILTER, struct.pack("HP", len(program) // _SIZE, ctypes.addressof(instructions))
    )


def _rules(shared_host: bool, network: bool) -> list[tuple[tuple[str, ...], bytes]]:
    """Calls, and the code that answers them. Every answer ends in a return."""
    refuse = _fail(errno.EPERM)

    def refuse_flags(flags: int) -> bytes:
        return _argument(0) + _instruction(_JUMP_ANY_BIT, 0, 1, flags) + refuse + _ALLOW

    rules: list[tuple[tuple[str, ...], bytes]] = [
        (("ioctl",), _argument(1) + _when((_TIOCSTI, _TIOCLINUX, _TIOCSETD), refuse) + _ALLOW),
        (("clone",), refuse_flags(_NEW_NAMESPACES)),
        (("unshare",), refuse_flags(_NEW_NAMESPACES | _NEW_TIME_NAMESPACE)),
        (("socket",), _socket(shared_host, network)),
        (("socketpair",), _socket_pair(shared_host)),
        (_ABSENT, _fail(errno.ENOSYS)),
        (_FORBIDDEN, refuse),
    ]
    if shared_host:
        # A filter cannot tell the caller's threads from the host's processes, except 0 for "myself".
        only_reads = _require(2, (0,), refuse) + _argument(2, high=True) + _unless((0,), refuse)
        on_itself = _require(1, (0,), refuse) + _ALLOW
        # pthread_create applies its attributes by thread id and gives up on an error. They are only
        # hints, so the call does nothing and reports success.
        ignore_for_others = _require(0, (0,), _fail(0)) + _ALLOW
        rules += [
            (_HOST_IPC, _fail(errno.ENOSYS)),
            (("prlimit64",), _argument(0) + _when((0,), _ALLOW) + only_reads + _ALLOW),
            (("setpriority",), _require(0, (_PRIO_PROCESS,), refuse) + on_itself),
            (("ioprio_set",), _require(0, (_IOPRIO_WHO_PROCESS,), refuse) + on_itself),
            (("sched_setattr",), _require(0, (0,), refuse) + _ALLOW),
            (("sched_setaffinity", "sched_setparam", "sched_setscheduler"), ignore_for_others),
        ]
    return rules


def _socket(shared_host: bool, network: bool) -> bytes:
    """Families are allowed by name: some, such as vsock, ignore network namespaces."""
    closed, unknown = _fail(errno.EACCES), _fail(errno.EPROTONOSUPPORT)
    inet = _require_type((_STREAM, _DATAGRAM, _RAW), unknown) + _require(2, _INET_PROTOCOLS, unknown) + _ALLOW
    netlink = _require(2, (_NETLINK_ROUTE,), unknown) + _ALLOW
    return (
        _argument(0)
        + _when((_UNIX,), closed if shared_host else _ALLOW)
        + _when((_INET, _INET6), inet if network else closed)
        + _when((_NETLINK,), closed if shared_host else netlink)
        + _fail(errno.EAFNOSUPPORT)
    )


def _socket_pair(shared_host: bool) -> bytes:
    # One end of a datagram pair can still send to any named socket.
    types = _require_type((_STREAM, _SEQPACKET), _fail(errno.EACCES)) if shared_host else b""
    return _require(0, (_UNIX,), _fail(errno.EAFNOSUPPORT)) + types + _ALLOW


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


def _require(index: int, values: tuple[int, ...], otherwise: bytes) -> bytes:
    return _argument(index) + _unless(values, otherwise)


def _require_type(types: tuple[int, ...], otherwise: bytes) -> bytes:
    return _argument(1) + _instruction(_AND, 0, 0, _TYPE_WITHOUT_FLAGS) + _unless(types, otherwise)
