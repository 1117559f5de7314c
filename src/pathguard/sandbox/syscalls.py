"""System calls' numbers, on x86-64 and on arm64."""

import errno
import os
import struct
from typing import NamedTuple


class Machine(NamedTuple):
    column: int
    audit_arch: int


MACHINES = {"x86_64": Machine(0, 0xC000003E), "aarch64": Machine(1, 0xC00000B7)}  # both little-endian

# What goes to the broker: every call that can change a file by name, and those that ask whether one can.
# An exec changes nothing, but the new program must find the files that are still staged.
TRAPPED: dict[str, tuple[int, int | None]] = {
    "open": (2, None), "openat": (257, 56), "openat2": (437, 437), "creat": (85, None), "truncate": (76, 45),
    "mkdir": (83, None), "mkdirat": (258, 34), "mknod": (133, None), "mknodat": (259, 33), "bind": (49, 200),
    "rmdir": (84, None), "unlink": (87, None), "unlinkat": (263, 35),
    "rename": (82, None), "renameat": (264, 38), "renameat2": (316, 276),
    "link": (86, None), "linkat": (265, 37), "symlink": (88, None), "symlinkat": (266, 36),
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "access": (21, None), "faccessat": (269, 48), "faccessat2": (439, 439),
    "execve": (59, 221), "execveat": (322, 281),
}  # fmt: skip

CHANGING_OPEN = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC  # any of these makes an open a change

# And where there are no namespaces: what names a socket, a terminal, shared memory or a process.
ON_A_SHARED_HOST: dict[str, tuple[int, int | None]] = {
    "socket": (41, 198), "connect": (42, 203), "listen": (50, 201), "ioctl": (16, 29), "fcntl": (72, 25),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195),
    "semget": (64, 190), "semop": (65, 193), "semctl": (66, 191), "semtimedop": (220, 192),
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131),
    "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240),
}  # fmt: skip

FILTERED: dict[str, tuple[int, int | None]] = {
    "acct": (163, 89), "add_key": (248, 217), "adjtimex": (159, 171), "bpf": (321, 280),
    "chroot": (161, 51), "clock_adjtime": (305, 266), "clock_settime": (227, 112), "clone": (56, 220),
    "clone3": (435, 435), "delete_module": (176, 106), "fanotify_init": (300, 262),
    "fanotify_mark": (301, 263), "finit_module": (313, 273), "fsconfig": (431, 431), "fsmount": (432, 432),
    "fsopen": (430, 430), "fspick": (433, 433), "init_module": (175, 105), "io_uring_enter": (426, 426),
    "io_uring_register": (427, 427), "io_uring_setup": (425, 425), "ioperm": (173, None),
    "iopl": (172, None), "ioprio_set": (251, 30), "kexec_file_load": (320, 294), "kexec_load": (246, 104),
    "keyctl": (250, 219), "lookup_dcookie": (212, 18), "memfd_secret": (447, 447),
    "modify_ldt": (154, None), "mount": (165, 40), "mount_setattr": (442, 442), "move_mount": (429, 429),
    "mq_open": (240, 180), "mq_unlink": (241, 181), "msgctl": (71, 187), "msgget": (68, 186),
    "msgrcv": (70, 188), "msgsnd": (69, 189), "open_by_handle_at": (304, 265), "open_tree": (428, 428),
    "perf_event_open": (298, 241), "pivot_root": (155, 41), "prlimit64": (302, 261), "quotactl": (179, 60),
    "quotactl_fd": (443, 443), "reboot": (169, 142), "request_key": (249, 218),
    "sched_setaffinity": (203, 122), "sched_setattr": (314, 274), "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119),
    "setdomainname": (171, 162), "sethostname": (170, 161), "setns": (308, 268),
    "setpriority": (141, 140), "settimeofday": (164, 170),
    "socketpair": (53, 199), "swapoff": (168, 225),
    "swapon": (167, 224), "syslog": (103, 116), "umount2": (166, 39), "unshare": (272, 97),
    "uselib": (134, None), "userfaultfd": (323, 282), "vhangup": (153, 58),
    "landlock_create_ruleset": (444, 444), "removexattrat": (466, 466),
    "seccomp": (317, 277), "setxattrat": (463, 463), "pidfd_send_signal": (424, 424), "prctl": (157, 167),
    "sendto": (44, 206), "sendmsg": (46, 211), "sendmmsg": (307, 269), "setsockopt": (54, 208),
}  # fmt: skip
NUMBERS = TRAPPED | ON_A_SHARED_HOST | FILTERED
# removexattrat, of Linux 6.13. Later calls (the next, open_tree_attr, makes mounts) look absent until
# they have been judged. So does the x32 ABI, whose numbers have bit 30 set.
NEWEST_CALL = 466


def machine_named(name: str | None = None) -> Machine:
    name = name or os.uname().machine
    if name not in MACHINES or struct.calcsize("P") != 8:
        raise OSError(errno.ENOTSUP, f"the sandbox needs a 64-bit Python on x86-64 or arm64 ({name})")
    return MACHINES[name]


def number_of(call: str) -> int:
    """On this machine, of a call that both have."""
    number = NUMBERS[call][machine_named().column]
    assert number is not None
    return number
