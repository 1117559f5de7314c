"""Measuring and removing whatever a command has left: at any depth, through no link and into no mount."""

import errno
import os
import stat
import sys
from collections.abc import Callable, Iterator

from pathguard.base.linux import STATX_ATTR_MOUNT_ROOT, statx
from pathguard.guard.beneath import LIST, SEARCH, Changed, Owned, failure, open_entry
from pathguard.guard.tree import Descent

_BLOCK = 512  # the unit of st_blocks
OnError = Callable[[OSError], None]


def size_of(path: str) -> int:
    """The room on disk of a file, or of what a folder holds. What may not be read counts as nothing."""
    total, linked = 0, set[int]()
    try:
        if not stat.S_ISDIR((status := os.lstat(path)).st_mode):
            return status.st_blocks * _BLOCK
        for _, _, status in _below(path, lambda _: None, forcing=False):
            total += 0 if status.st_ino in linked else status.st_blocks * _BLOCK
            if status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
                linked.add(status.st_ino)
    except OSError:
        pass  # it is missing, or a running command has moved a part of it
    return total


def files_named(wanted: str, path: str) -> list[str]:
    """The regular files of that name below a folder, as far as it may be read."""
    found, way = [], [path]
    try:
        for _, name, status in _below(path, lambda _: None, forcing=False, way=way):
            if name == wanted and stat.S_ISREG(status.st_mode):
                found.append("/".join([*way, name]))
    except OSError:
        pass  # it is missing
    return found


def empty(path: str, on_error: OnError, dir_fd: int | None = None) -> int:
    """Remove all that can be removed from a folder, and return the room gained."""
    freed = 0
    try:
        for folder, name, status in _below(path, on_error, forcing=True, dir_fd=dir_fd):
            is_folder = stat.S_ISDIR(status.st_mode)
            try:
                (os.rmdir if is_folder else os.unlink)(name, dir_fd=folder)
                freed += status.st_blocks * _BLOCK if is_folder or status.st_nlink == 1 else 0
            except OSError as error:
                on_error(error)
    except OSError as error:
        on_error(error)
    return freed


def remove(path: str, on_error: OnError, dir_fd: int | None = None) -> int:
    """`empty`, and then the entry itself, which may be of any kind."""
    freed = 0
    try:
        if stat.S_ISDIR((status := os.lstat(path, dir_fd=dir_fd)).st_mode):
            freed = empty(path, on_error, dir_fd)
            os.rmdir(path, dir_fd=dir_fd)
        else:
            os.unlink(path, dir_fd=dir_fd)
            freed = status.st_blocks * _BLOCK
    except OSError as error:
        on_error(error)
    return freed


def _below(
    path: str, on_error: OnError, *, forcing: bool, dir_fd: int | None = None, way: list[str] | None = None
) -> Iterator[tuple[int, str, os.stat_result]]:
    """Each entry with its folder's descriptor. A folder comes after all that it holds.

    Meanwhile `way` ends with the names that lead from `path` to the entry's folder.
    """
    way = [] if way is None else way
    above, name = os.path.split(path)
    with Descent(os.open(above or ".", LIST, dir_fd=dir_fd)) as descent:
        top = os.lstat(name, dir_fd=descent.descriptor)
        stack = [(name, top, _enter(descent, name, top, forcing))]
        while stack:
            if not (names := stack[-1][2]):
                name, status, _ = stack.pop()
                descent.leave()
                if stack:
                    way.pop()
                    yield descent.descriptor, name, status
                continue
            try:
                status = os.lstat(name := names.pop(), dir_fd=descent.descriptor)
                if not stat.S_ISDIR(status.st_mode):
                    yield descent.descriptor, name, status
                elif status.st_dev != top.st_dev or _is_mount(descent.descriptor, name):
                    raise OSError(errno.EBUSY, "Something is mounted there", name)
                else:
                    stack.append((name, status, _enter(descent, name, status, forcing)))
                    way.append(name)
            except OSError as error:
                on_error(error)


def _is_mount(folder: int, name: str) -> bool:
    """A bind mount has the device of its source."""
    return sys.platform == "linux" and bool(statx(folder, name).attributes & STATX_ATTR_MOUNT_ROOT)


def _enter(descent: Descent, name: str, status: os.stat_result, forcing: bool) -> list[str]:
    try:
        if forcing and status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
            with Owned(open_entry(descent.descriptor, name, SEARCH)) as pinned:
                os.chmod(f"/proc/self/fd/{pinned}", stat.S_IRWXU)  # by name, it would follow a link
        descent.enter(name)
    except Changed:
        raise failure(errno.ENOTDIR) from None
    try:
        return os.listdir(descent.descriptor)
    except OSError:
        descent.leave()
        raise
