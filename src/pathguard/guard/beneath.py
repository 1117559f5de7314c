"""Opening a clean name below a folder's descriptor, following no link.

A clean name is ".", or plain components joined by single slashes. There are two ways to open one,
with the same answers: `openat2` (Linux 5.6), and one `openat` per component.
"""

import errno
import os
import stat
import sys
from collections.abc import Callable

PATH_MAX = 4096
# Enough to look names up in a folder, even one that may not be listed.
SEARCH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY
LIST = os.O_RDONLY | os.O_DIRECTORY
# Whatever is found under the name, the open neither waits nor takes a terminal.
NO_WAIT = os.O_NONBLOCK | os.O_NOCTTY
READ = os.O_RDONLY | NO_WAIT

_OPENAT2 = 437  # the same on every architecture but Alpha and MIPS
_RESOLVE_NO_SYMLINKS = 0x04
_RESOLVE_BENEATH = 0x08
_RENAME_NOREPLACE = 1
_FILTERED = (errno.ENOSYS, errno.EPERM)


class Changed(Exception):
    """The tree is no longer as it was when the name was resolved."""


def failure(code: int, message: str | None = None) -> OSError:
    return OSError(code, message or os.strerror(code))


class _Kernel:
    def __init__(self) -> None:
        self.usable = sys.platform == "linux" and not os.uname().machine.startswith(("alpha", "mips"))
        # Returns a descriptor, or a negated errno.
        self.openat2: Callable[[int, bytes, int], int] = self._bind

    def _bind(self, folder: int, name: bytes, flags: int) -> int:
        import ctypes  # a third of a bare start, and `check` opens no file

        syscall, get_errno = ctypes.CDLL(None, use_errno=True).syscall, ctypes.get_errno
        number, size = ctypes.c_long.from_param(_OPENAT2), ctypes.c_size_t.from_param(24)
        requests: dict[int, bytes] = {}

        def openat2(folder: int, name: bytes, flags: int) -> int:
            if (how := requests.get(flags)) is None:
                fields = flags | os.O_CLOEXEC, 0o666 if flags & os.O_CREAT else 0
                how = requests[flags] = bytes(
                    (ctypes.c_uint64 * 3)(*fields, _RESOLVE_BENEATH | _RESOLVE_NO_SYMLINKS)
                )
            result: int = syscall(number, folder, name, how, size)
            return result if result >= 0 else -get_errno()

        self.openat2 = openat2
        return openat2(folder, name, flags)

    def is_filtered(self, folder: int) -> bool:
        """Tell a filter's EPERM from a file's own, by asking for something that no file refuses."""
        result = self.openat2(folder, b".", SEARCH)
        if result >= 0:
            os.close(result)
        return -result in _FILTERED


kernel = _Kernel()


def open_name(folder: int, clean_name: bytes, flags: int) -> int:
    """Open `clean_name`, or raise `Changed` if any part of it is a link."""
    while kernel.usable:
        result = kernel.openat2(folder, clean_name, flags)
        if result >= 0:
            return result
        if result == -errno.ELOOP:
            raise Changed
        if -result in _FILTERED and kernel.is_filtered(folder):
            kernel.usable = False  # a filter can arrive at any time, and never leaves
        elif result != -errno.EINTR:
            raise failure(-result)
    return _walk(folder, clean_name, flags)


def _walk(start: int, clean_name: bytes, flags: int) -> int:
    if len(clean_name) >= PATH_MAX:
        raise failure(errno.ENAMETOOLONG)
    *parents, last = clean_name.split(b"/")
    folder = start
    try:
        for parent in parents:
            above, folder = folder, open_entry(folder, parent, SEARCH)
            if above != start:
                os.close(above)
        return open_entry(folder, last, flags)
    finally:
        if folder != start:
            os.close(folder)


def open_entry(folder: int, name: str | bytes, flags: int) -> int:
    """Open one slash-free name, or raise `Changed` if it is a link."""
    try:
        return os.open(name, flags | os.O_NOFOLLOW, 0o666, dir_fd=folder)
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise Changed from None
        if error.errno == errno.ENOTDIR:  # what O_DIRECTORY says of a link too
            mode = os.lstat(name, dir_fd=folder).st_mode
            if stat.S_ISLNK(mode) or stat.S_ISDIR(mode):
                raise Changed from None
        raise


def lstat_entry(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None


def birth_time(folder: int, name: str) -> float | None:
    """When an entry was made, if the system knows. `os.stat` does not ask Linux for that."""
    import ctypes
    import struct

    no_follow, wanted, offset = 0x100, 0x800, 80  # AT_SYMLINK_NOFOLLOW, STATX_BTIME, stx_btime
    statx, found = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(256)
    if statx is None or statx(folder, os.fsencode(name), no_follow, wanted, found):
        return None
    return struct.unpack_from("q", found, offset)[0] if struct.unpack_from("I", found)[0] & wanted else None


def rename_entry(folder: int, name: str, new_folder: int, new_name: str, *, overwrite: bool) -> None:
    if overwrite:
        os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=new_folder)
    elif not _rename_exclusively(folder, name, new_folder, new_name):
        _reserve_and_rename(folder, name, new_folder, new_name)


def _rename_exclusively(folder: int, name: str, new_folder: int, new_name: str) -> bool:
    """False where the system or the file system (NFS, some FUSE ones) lacks RENAME_NOREPLACE."""
    import ctypes

    renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if renameat2 is None:
        return False
    if renameat2(folder, os.fsencode(name), new_folder, os.fsencode(new_name), _RENAME_NOREPLACE) == 0:
        return True
    if (code := ctypes.get_errno()) in (errno.EINVAL, *_FILTERED):
        return False
    raise failure(code)


def _reserve_and_rename(folder: int, name: str, new_folder: int, new_name: str) -> None:
    """Take the new name with an empty placeholder, which fails if it is in use, then replace that."""
    is_folder = stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode)
    if is_folder:
        os.mkdir(new_name, 0o700, dir_fd=new_folder)
    else:
        os.close(open_entry(new_folder, new_name, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
    try:
        os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=new_folder)
    except OSError:
        (os.rmdir if is_folder else os.unlink)(new_name, dir_fd=new_folder)
        raise


class Owned:
    """A descriptor that a `with` block closes."""

    __slots__ = ("_descriptor",)

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def __enter__(self) -> int:
        return self._descriptor

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)
