"""Copies of protected files, for the Landlock backend, which cannot lock a file inside a root."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator

from pathguard.base.display import quoted
from pathguard.guard import atomic
from pathguard.guard.beneath import LIST, Changed, Owned
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.host import open_canonical, parent_of, read_entry

MAX_BYTES = 64 * 1024 * 1024
MAX_ENTRIES = 20_000
# By path, outermost first: the mode, and a file's bytes or a link's target.
Copies = dict[str, tuple[int, bytes | None]]


def take(tops: Iterable[str], left_out: Collection[str]) -> Copies:
    copies: Copies = {}
    room = MAX_BYTES
    pending = sorted(tops)
    for path in pending:
        if path in left_out or path in copies:
            continue
        try:
            status, data = read_entry(path, MAX_BYTES)
            pending += _children(path) if stat.S_ISDIR(status.st_mode) else ()
        except (FileNotFoundError, Changed):
            continue
        copies[path] = status.st_mode, data
        room -= status.st_size if stat.S_ISREG(status.st_mode) else 0
        if room < 0 or len(copies) > MAX_ENTRIES:
            raise SandboxError(
                f"The Landlock backend keeps a copy of protected files, up to {MAX_BYTES >> 20} MiB and "
                f"{MAX_ENTRIES:,} names, and {quoted(path)} goes past that. Protect less, or use bubblewrap."
            )
    return copies


def _children(path: str) -> list[str]:
    with Owned(open_canonical(path, LIST)) as folder:
        return [f"{path}/{name}" for name in os.listdir(folder)]


def differences(copies: Copies, left_out: Collection[str]) -> Iterator[tuple[str, bool]]:
    """Each path that is not as it was, and whether something now stands there that must be set aside.

    The caller mends each one before it asks for the next.
    """
    for path, (mode, data) in copies.items():
        try:
            status, now = read_entry(path, len(data or b"") + 1)
        except (FileNotFoundError, NotADirectoryError, Changed):
            yield path, False
            continue
        if stat.S_IFMT(status.st_mode) != stat.S_IFMT(mode) or now != data:
            yield path, True
        elif status.st_mode != mode:
            yield path, False
        if stat.S_ISDIR(mode):
            yield from ((new, True) for new in _children(path) if new not in copies and new not in left_out)


def blocker_above(path: str) -> str | None:
    """A link or file that has taken the place of one of the folders above `path`."""
    way = ""
    for name in path.split("/")[1:-1]:
        way += "/" + name
        if os.path.islink(way) or (os.path.exists(way) and not os.path.isdir(way)):
            return way
    return None


def restore(path: str, mode: int, data: bytes | None) -> None:
    with parent_of(path, changing=True) as (parent, name):
        if stat.S_ISDIR(mode):
            if not os.path.lexists(path):
                os.mkdir(name, dir_fd=parent)
            with Owned(open_canonical(path, os.O_PATH | os.O_DIRECTORY)) as folder:
                os.chmod(f"/proc/self/fd/{folder}", stat.S_IMODE(mode))
        elif stat.S_ISLNK(mode) and data:
            os.symlink(data, name, dir_fd=parent)
        elif data is not None:
            atomic.put(parent, name, [data], None, overwrite=True, mode=stat.S_IMODE(mode))
