"""The system calls that Python does not wrap, and the constants that several of them share.

A Python that was built for an old C library, as conda-forge's is, also lacks `memfd_create` and the pidfds.
"""

import ctypes
import os
import struct
from typing import NamedTuple

AT_FDCWD = -100
AT_SYMLINK_NOFOLLOW = 0x100
AT_REMOVEDIR = AT_EACCESS = 0x200
AT_SYMLINK_FOLLOW = 0x400
AT_EMPTY_PATH = 0x1000
AT_RECURSIVE = 0x8000

PR_SET_PDEATHSIG = 1
PR_SET_NAME = 15
PR_CAPBSET_DROP = 24
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
CAP_DAC_OVERRIDE, CAP_FOWNER = 1 << 1, 1 << 3  # as masks
_LINUX_CAPABILITY_VERSION_3 = 0x20080522

STATX_ATTR_MOUNT_ROOT = 0x2000
_STATX_INO, _STATX_BTIME = 0x100, 0x800
_STATX = struct.Struct("I4xQ16xQ40xqI")  # stx_mask, stx_attributes, stx_ino and stx_btime

_MFD_CLOEXEC = 1
_SYS_PIDFD_SEND_SIGNAL, _SYS_PIDFD_OPEN, _SYS_PIDFD_GETFD = 424, 434, 438  # on every architecture

libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long


def checked(result: int) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def signed_int(register: int) -> int:
    """The kernel ignores the high half of a register that holds an int."""
    return ((register + 0x80000000) & 0xFFFFFFFF) - 0x80000000


def _words(arguments: tuple[object, ...]) -> list[object]:
    # These two functions are variadic, so a plain int would leave half of its register undefined.
    return [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments]


def syscall(number: int, *arguments: object) -> int:
    return checked(libc.syscall(*_words((number, *arguments))))


def prctl(option: int, *arguments: object) -> int:
    return checked(libc.prctl(option, *_words((*arguments, 0, 0, 0, 0)[:4])))


def memfd_create(name: str) -> int:
    return checked(libc.memfd_create(name.encode(), _MFD_CLOEXEC))


def pidfd_open(pid: int) -> int:
    return syscall(_SYS_PIDFD_OPEN, pid, 0)


def pidfd_getfd(process: int, descriptor: int) -> int:
    return syscall(_SYS_PIDFD_GETFD, process, descriptor, 0)


def pidfd_send_signal(process: int, number: int) -> None:
    syscall(_SYS_PIDFD_SEND_SIGNAL, process, number, None, 0)


def drop_capabilities(*, kept: int = 0) -> None:
    """For good: neither this process nor a program that it runs can regain one. `kept` is a mask of them."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    for capability in range(64):
        # Fails past the last capability, or for a user who has none.
        if libc.prctl(PR_CAPBSET_DROP, capability, 0, 0, 0):
            break
    header, held = _capabilities()
    kept &= struct.unpack_from("I", held)[0]
    checked(libc.capset(header, struct.pack("6I", kept, kept, 0, 0, 0, 0)))


class WithoutCapabilities:
    """A context manager: the process keeps the capabilities that it has now, and does not use them inside."""

    def __init__(self) -> None:
        self._header, self._held = _capabilities()
        self._unused = bytes(4) + self._held[4:]

    def __enter__(self) -> None:
        checked(libc.capset(self._header, self._unused))

    def __exit__(self, *_: object) -> None:
        checked(libc.capset(self._header, self._held))


def _capabilities() -> tuple[bytes, bytes]:
    """The header for `capset`, and the effective, permitted and inheritable sets in two halves."""
    header, held = struct.pack("Ii", _LINUX_CAPABILITY_VERSION_3, 0), ctypes.create_string_buffer(24)
    checked(libc.capget(header, held))
    return header, held.raw


class Statx(NamedTuple):
    attributes: int
    inode: int
    birth_ns: int  # 0 where the file system keeps none


def statx(folder: int, name: str) -> Statx:
    """Of an entry itself, even if it is a link. An empty name means the descriptor."""
    found = ctypes.create_string_buffer(256)
    flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH
    checked(libc.statx(folder, os.fsencode(name), flags, _STATX_INO | _STATX_BTIME, found))
    mask, attributes, inode, seconds, nanoseconds = _STATX.unpack_from(found)
    return Statx(attributes, inode, seconds * 10**9 + nanoseconds if mask & _STATX_BTIME else 0)


class Identity(NamedTuple):
    """What tells a file from a later one that gets its inode's number."""

    inode: int
    birth_ns: int

    def __str__(self) -> str:
        return f"{self.inode}-{self.birth_ns}"


def identity_of(folder: int, name: str) -> Identity:
    if not hasattr(libc, "statx"):  # not Linux
        return Identity(os.lstat(name or ".", dir_fd=folder).st_ino, 0)
    found = statx(folder, name)
    return Identity(found.inode, found.birth_ns)
