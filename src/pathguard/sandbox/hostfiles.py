"""The project as pathguard itself handles it: no rule applies, and still no link is followed."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager

from pathguard.base.paths import upward
from pathguard.guard import beneath
from pathguard.guard.beneath import SEARCH, Owned


def open_canonical(path: str, flags: int) -> int:
    with Owned(os.open("/", SEARCH)) as top:
        return beneath.open_name(top, os.fsencode(path[1:] or "."), flags)


class OwnerRights:
    """Lends the owner's rights back to folders from which a command has taken them, to hide things.

    A context manager: the modes are restored at the end.
    """

    def __init__(self) -> None:
        self._lent: list[tuple[str, int]] = []

    def __enter__(self) -> "OwnerRights":
        return self

    def __exit__(self, *_: object) -> None:
        self.give_back()

    def give_back(self) -> None:
        while self._lent:
            path, mode = self._lent.pop()
            try:
                with Owned(open_canonical(path, SEARCH)) as folder:
                    os.chmod(f"/proc/self/fd/{folder}", mode)
            except (OSError, beneath.Changed):
                pass  # it has been moved or removed

    def lend_way(self, path: str, rights: int) -> None:
        """`lend`, after making every folder above `path` searchable."""
        for above in reversed(upward(path)[1:]):
            self.lend(above, stat.S_IXUSR)
        self.lend(path, rights)

    def lend(self, path: str, rights: int) -> None:
        with Owned(open_canonical(path, SEARCH)) as folder:
            status = os.fstat(folder)
            is_closed = status.st_uid == os.geteuid() and status.st_mode & rights != rights
            if is_closed and not os.access(".", rights >> 6, dir_fd=folder):  # root may not need them
                self._lent.append((path, stat.S_IMODE(status.st_mode)))
                os.chmod(f"/proc/self/fd/{folder}", stat.S_IMODE(status.st_mode) | rights)


@contextmanager
def parent_of(path: str, *, changing: bool = False) -> Iterator[tuple[int, str]]:
    """The folder that holds a canonical path, and the name in it. With `changing`, it is made if missing."""
    folder, _, name = path.rpartition("/")
    with OwnerRights() as rights:
        try:
            if changing:
                rights.lend(folder, stat.S_IRWXU)
            descriptor = open_canonical(folder + "/.", SEARCH)
        except (PermissionError, FileNotFoundError) as error:
            if isinstance(error, FileNotFoundError) and not changing:
                raise
            descriptor = _force_way(folder, rights, changing)
        with Owned(descriptor):
            yield descriptor, name


def _force_way(folder: str, rights: OwnerRights, changing: bool) -> int:
    way = ""
    for name in folder.split("/")[1:]:
        if changing and not os.path.lexists(f"{way}/{name}"):
            rights.lend(way or "/", stat.S_IRWXU)
            with Owned(open_canonical(way, SEARCH)) as above:
                os.mkdir(name, dir_fd=above)
        way += "/" + name
        rights.lend(way, stat.S_IRWXU if changing and way == folder else stat.S_IXUSR)
    return open_canonical(folder, SEARCH)


def read_entry(path: str, most: int) -> tuple[os.stat_result, bytes | None]:
    """An entry's status, with a link's target or a small regular file's bytes."""
    with parent_of(path) as (parent, name):
        status = os.lstat(name, dir_fd=parent)
        if stat.S_ISLNK(status.st_mode):
            return status, os.fsencode(os.readlink(name, dir_fd=parent))
        if not stat.S_ISREG(status.st_mode) or status.st_size > most:
            return status, None
        try:
            with Owned(beneath.open_entry(parent, name, beneath.READ)) as file:
                return status, os.read(file, most)
        except PermissionError:
            return status, None


def bound_socket_names() -> set[str]:
    """The file names that the host's Unix sockets are bound to."""
    with open("/proc/net/unix", "rb") as table:
        # The kernel does not escape a name, so a row ends only where the next begins.
        rows = re.split(rb"\n[0-9a-f]+: (?:[0-9A-F]+ ){5} *[0-9]+ ?", table.read().removesuffix(b"\n"))
    return {os.path.basename(os.fsdecode(path)) for path in rows[1:] if path}


def copy_as(file: int, folder: int, name: str) -> None:
    """To a new name, with its mode and times."""
    with Owned(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)) as new:
        try:
            status = os.fstat(file)
            while os.sendfile(new, file, None, 1 << 30):
                pass
            os.fchmod(new, stat.S_IMODE(status.st_mode))
            os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
        except BaseException:
            os.unlink(name, dir_fd=folder)
            raise
