"""Replacing one entry of a folder with a whole new file: readers see the old bytes or the new."""

import errno
import os
import stat
from collections.abc import Callable, Iterable
from functools import cache
from typing import ParamSpec

from pathguard.guard import beneath
from pathguard.guard.beneath import Owned

P = ParamSpec("P")

_ACCESS_LIST = "system.posix_acl_access"
# These vouch for the old contents. The kernel drops or renews them on a write too.
_BOUND_TO_CONTENTS = ("security.capability", "security.ima", "security.evm")
_NOT_PERMITTED = (errno.EPERM, errno.EACCES, errno.EINVAL, errno.ENOTSUP, errno.ENODATA, errno.ENOSYS)


@cache
def has_proc() -> bool:
    return hasattr(os, "O_PATH") and os.path.isdir("/proc/self/fd")


def temporary_name() -> str:
    return f".pathguard-{os.getpid()}-{os.urandom(8).hex()}.tmp"


def is_temporary_of(name: str, process: int) -> bool:
    return name.startswith(f".pathguard-{process}-") and name.endswith(".tmp")


def put(
    folder: int,
    name: str,
    content: Iterable[bytes | memoryview] | Callable[[int], None],
    old: os.stat_result | None,
    *,
    overwrite: bool,
    mode: int | None = None,
    last_check: Callable[[], None] | None = None,
    durable: bool = True,
) -> None:
    """Write `name`. It takes after `old`, or follows the umask, unless `mode` is given.

    `content` may be a function that writes to a descriptor. Only with `durable` does it survive a power cut.
    """
    temporary = temporary_name()
    first_mode = 0o666 if old is None and mode is None else 0o600
    nameless = _open_nameless(folder, first_mode)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with Owned(
        os.open(temporary, flags, first_mode, dir_fd=folder) if nameless is None else nameless
    ) as file:
        try:
            content(file) if callable(content) else write_all(file, content)
            if nameless is not None:
                if durable:
                    os.fsync(file)  # or a crash could leave the name on an empty file
                # Linked while it is still ours: the kernel may refuse to link another user's file.
                os.link(f"/proc/self/fd/{file}", temporary, dst_dir_fd=folder, follow_symlinks=True)
            if old is not None:
                _take_after(file, folder, name, old)
            if mode is not None:
                _if_permitted(os.fchmod, file, mode)
            if nameless is None and durable:
                os.fsync(file)
            if last_check:
                last_check()
            beneath.rename_entry(folder, temporary, folder, name, overwrite=overwrite)
        except BaseException:
            try:
                os.unlink(temporary, dir_fd=folder)
            except OSError:
                pass
            raise


def create(folder: int, name: str, fill: Callable[[int], None], mode: int) -> None:
    """`put`, for a name that must be free and need not be durable, at half the cost."""
    if (nameless := _open_nameless(folder, 0o600)) is None:
        put(folder, name, fill, None, overwrite=False, mode=mode, durable=False)
        return
    with Owned(nameless):
        fill(nameless)
        _if_permitted(os.fchmod, nameless, mode)
        os.link(f"/proc/self/fd/{nameless}", name, dst_dir_fd=folder, follow_symlinks=True)


def write_all(descriptor: int, content: Iterable[bytes | memoryview]) -> None:
    for chunk in content:
        rest = memoryview(chunk)
        while rest:
            rest = rest[os.write(descriptor, rest) :]


def _open_nameless(folder: int, mode: int) -> int | None:
    """A file that leaves nothing behind if the process is killed, where the file system has those."""
    if not has_proc():
        return None
    try:
        return os.open(".", os.O_WRONLY | os.O_TMPFILE, mode, dir_fd=folder)
    except OSError:
        return None


def _take_after(file: int, folder: int, name: str, old: os.stat_result) -> None:
    if hasattr(os, "listxattr"):
        _if_permitted(os.removexattr, file, _ACCESS_LIST)  # inherited from the folder, not the old file's
        _if_permitted(_copy_attributes, file, folder, name)
    if not _if_permitted(os.fchown, file, old.st_uid, old.st_gid):
        _if_permitted(os.fchown, file, -1, old.st_gid)
    new = os.fstat(file)
    mode = stat.S_IMODE(old.st_mode)
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        mode &= ~(stat.S_ISUID | stat.S_ISGID)  # they would now grant someone else's rights
    _if_permitted(os.fchmod, file, mode)


def _copy_attributes(file: int, folder: int, name: str) -> None:
    try:
        source = beneath.open_entry(folder, name, beneath.READ)
    except (FileNotFoundError, beneath.Changed):
        return
    with Owned(source):
        # The access list goes last, since it can take away the right to set the others.
        for attribute in sorted(os.listxattr(source), key=_ACCESS_LIST.__eq__):
            if attribute not in _BOUND_TO_CONTENTS:
                _if_permitted(_copy_attribute, source, file, attribute)


def _copy_attribute(source: int, file: int, attribute: str) -> None:
    os.setxattr(file, attribute, os.getxattr(source, attribute))


def _if_permitted(action: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> bool:
    try:
        action(*args, **kwargs)
    except OSError as error:
        if error.errno not in _NOT_PERMITTED:
            raise
        return False
    return True
