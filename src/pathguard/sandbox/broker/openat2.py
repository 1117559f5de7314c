"""The request that a caller of `openat2` has in memory, and the RESOLVE_* flags that limit its path."""

import errno
import os
import resource
import struct
from typing import NamedTuple

from pathguard.base.links import MAX_LINKS
from pathguard.base.linux import syscall
from pathguard.guard.beneath import Owned, failure
from pathguard.sandbox.broker.caller import Caller
from pathguard.sandbox.broker.open_flags import follow_for
from pathguard.sandbox.syscalls import number_of

_OPEN_HOW = struct.Struct("QQQ")  # flags, mode and resolve
_RESOLVE_BENEATH, _RESOLVE_IN_ROOT, _RESOLVE_CACHED = 0x08, 0x10, 0x20


class OpenHow(NamedTuple):
    flags: int
    mode: int
    resolve: int
    whole: bytes  # with whatever later kernels have added


def read_how(caller: Caller, address: int, size: int) -> OpenHow:
    """A wrong size is not left to the kernel, since an older one takes a size above a page."""
    if not _OPEN_HOW.size <= size <= resource.getpagesize():
        raise failure(errno.EINVAL if size < _OPEN_HOW.size else errno.E2BIG)
    whole = caller.read(address, size)
    flags, mode, resolve = _OPEN_HOW.unpack_from(whole)
    return OpenHow(flags, mode, resolve, whole)


def path_to_open(caller: Caller, folder: int, address: int, how: OpenHow) -> str:
    """Raises the kernel's own error for the request, which it checks first, or for the way."""
    try:
        syscall(number_of("openat2"), -1, b"", how.whole, len(how.whole))
    except FileNotFoundError:
        pass
    path = caller.read_path(address)
    return _within_limits(caller, folder, path, how.flags, how.resolve) if how.resolve and path else path


def _within_limits(caller: Caller, folder: int, path: str, flags: int, resolve: int) -> str:
    """Have the kernel try the way in the caller's view."""
    is_rooted, resolve = resolve & _RESOLVE_IN_ROOT, resolve & ~_RESOLVE_CACHED
    if path[0] == "/" and resolve & _RESOLVE_BENEATH:
        raise failure(errno.EXDEV)
    if path[0] == "/" and not is_rooted:
        end = _end_of(caller.root, path, flags, resolve | _RESOLVE_IN_ROOT)
    else:
        with Owned(caller.pin(folder)) as start:
            end = _end_of(start, path, flags, resolve)
    return end if is_rooted else path


def _end_of(start: int, path: str, flags: int, resolve: int) -> str:
    """Where `path` leads, though its last name may be missing."""
    no_follow = 0 if follow_for(flags) == "always" else os.O_NOFOLLOW
    for _ in range(MAX_LINKS):
        way, name = os.path.split(path.rstrip("/") or "/")
        slash = "/" * path.endswith("/")
        # Before a slash, a call that may create stops at the last name without looking it up.
        if not (slash and flags & os.O_CREAT and name not in ("", ".", "..")):
            try:
                with _open_path(start, path, no_follow, resolve) as end:
                    return os.readlink(f"/proc/self/fd/{end}")
            except FileNotFoundError:
                if not flags & os.O_CREAT:
                    raise
        with _open_path(start, way or ".", os.O_DIRECTORY, resolve) as parent:
            if slash or not os.path.islink(f"/proc/self/fd/{parent}/{name}"):
                return f"{os.readlink(f'/proc/self/fd/{parent}')}/{name}{slash}"
            path = os.path.join(way, os.readlink(name, dir_fd=parent))  # it dangles
    raise failure(errno.ELOOP)


def _open_path(start: int, path: str, flags: int, resolve: int) -> Owned:
    how = _OPEN_HOW.pack(os.O_PATH | flags, 0, resolve)
    return Owned(syscall(number_of("openat2"), start, os.fsencode(path), how, len(how)))
