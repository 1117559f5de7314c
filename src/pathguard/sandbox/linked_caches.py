"""The host's caches, copy-on-write, where no overlay can be mounted.

The project's copy of a cache starts as a folder of links to the entries of the host's, which Landlock lets a
command read. Before a change that would go through such a link, the broker *opens* the link: a file's becomes
a copy, and a folder's a real folder of links. The change then lands in the project's copy.

Commands change these folders freely, so a link is trusted only to name something in the host's cache, and
none is followed.
"""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from pathguard.base import state
from pathguard.base.linux import WithoutCapabilities, syscall
from pathguard.base.paths import innermost, upward
from pathguard.guard.beneath import LIST, READ, SEARCH, Changed, Owned, lstat_entry, open_entry
from pathguard.sandbox.hostfiles import copy_as, open_canonical, parent_of
from pathguard.sandbox.syscalls import number_of

_RENAME_EXCHANGE = 2
_DATABASES = (".db", ".sqlite", ".sqlite3")  # SQLite follows a link itself, and would then ask for the host's
# uv copies each folder in this one to the project, and stops at a link to a folder. One that is missing it
# fetches again.
_COPIED_FROM = ("archive-v0",)
_MOST_LINKS_AT_ONCE = 50_000


class LinkedCaches(NamedTuple):
    sources: dict[str, str]  # by the folder of the project's copy
    hidden: list[str]  # in the sources
    record: str  # a folder beside the copies, with a note for each real folder of links

    def prepare(self) -> None:
        """Link what the host has added since the last command."""
        with self._locked():
            known = dict(self._notes())
            for folder, source in self.sources.items():
                _clear_way_to(folder, os.path.dirname(self.record))
                with suppress(OSError, Changed), parent_of(f"{folder}/.", changing=True):
                    known.setdefault(folder, (source, 0, []))
            for folder, (source, changed, names) in known.items():
                try:
                    if self._is_shown(source) and os.lstat(source).st_mtime_ns != changed:
                        with Owned(open_canonical(folder, SEARCH)) as descriptor:
                            self._fill(descriptor, folder, source, set(names))
                except (OSError, Changed):  # a command or the user has removed one of the two
                    with suppress(FileNotFoundError):
                        os.unlink(self._note_for(folder))

    def open(self, link: str) -> bool:
        """False if it is no link to a cache."""
        if not innermost(self.sources, link):
            return False
        with WithoutCapabilities(), self._locked(), parent_of(link) as (parent, name):
            if not stat.S_ISLNK(os.lstat(name, dir_fd=parent).st_mode):
                raise Changed
            if not self._is_shown(source := os.readlink(name, dir_fd=parent)):
                return False
            try:
                with Owned(open_canonical(source, os.O_PATH | os.O_NOFOLLOW)) as entry:
                    mode = os.fstat(entry).st_mode
            except FileNotFoundError:  # the user has cleaned the cache
                os.unlink(name, dir_fd=parent)
                return True
            new = f".pathguard-{os.urandom(8).hex()}"
            if stat.S_ISDIR(mode):
                os.mkdir(new, 0o700, dir_fd=parent)
                with Owned(open_entry(parent, new, LIST)) as folder:
                    self._fill(folder, link, source, set())
                    os.fchmod(folder, stat.S_IMODE(mode) | stat.S_IRWXU)
            elif stat.S_ISREG(mode):
                with Owned(open_canonical(source, READ)) as file:
                    copy_as(file, parent, new)
            else:
                return False
            syscall(number_of("renameat2"), parent, new.encode(), parent, os.fsencode(name), _RENAME_EXCHANGE)
            os.unlink(new, dir_fd=parent)
            return True

    def _is_shown(self, source: str) -> bool:
        is_plain = os.path.normpath(source) == source
        return (
            is_plain and bool(innermost(self.sources.values(), source)) and not innermost(self.hidden, source)
        )

    def _fill(self, folder: int, path: str, source: str, linked_before: set[str]) -> None:
        """What was linked before is left as it is, so what a command has removed stays away."""
        with Owned(open_canonical(source, LIST)) as theirs:
            changed = os.fstat(theirs).st_mtime_ns
            with os.scandir(theirs) as entries:
                links = {entry.name: entry.is_symlink() for entry in entries}
            for name in links:
                if name.endswith(_DATABASES) and not links[name] and f"{source}/{name}" not in self.hidden:
                    with suppress(OSError, Changed):
                        _copy_if_newer(theirs, folder, name)
            new = [name for name in links.keys() - linked_before if f"{source}/{name}" not in self.hidden]
            if os.path.basename(source) in _COPIED_FROM:
                _link_trees(theirs, source, new, folder)
                new = []
            for name in new:
                with suppress(FileExistsError, FileNotFoundError):
                    text = os.readlink(name, dir_fd=theirs) if links[name] else f"{source}/{name}"
                    os.symlink(text, name, dir_fd=folder)
        for name in linked_before - links.keys():
            with suppress(OSError):
                if os.readlink(name, dir_fd=folder) == f"{source}/{name}":
                    os.unlink(name, dir_fd=folder)
        state.store(self._note_for(path), 1, (path, source, changed, list(links)))

    def _note_for(self, folder: str) -> str:
        return f"{self.record}/{state.digest(folder)}"

    def _notes(self) -> Iterator[tuple[str, tuple[str, int, list[str]]]]:
        for name in os.listdir(self.record):
            match state.load(f"{self.record}/{name}", 1):
                case (str(folder), str(source), int(changed), list(names)) if innermost(self.sources, folder):
                    yield folder, (source, changed, names)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        os.makedirs(self.record, exist_ok=True)
        with Owned(os.open(self.record, LIST)) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _clear_way_to(folder: str, top: str) -> None:
    """Of a link that a command has left below `top`."""
    way = (path for path in reversed(upward(folder)) if path.startswith(f"{top}/"))
    for path in filter(os.path.islink, way):
        with suppress(OSError, Changed), parent_of(path) as (parent, name):
            os.unlink(name, dir_fd=parent)


def _link_trees(theirs: int, source: str, names: list[str], ours: int) -> None:
    """With real folders all the way down. The newest come first, and each is there whole or not at all."""
    count = 0
    for name in sorted(names, key=lambda name: -os.lstat(name, dir_fd=theirs).st_mtime_ns):
        if count < _MOST_LINKS_AT_ONCE and not lstat_entry(ours, name):
            with suppress(OSError, Changed):
                count += _link_tree(f"{source}/{name}", ours, new := f".pathguard-{os.urandom(8).hex()}")
                os.rename(new, name, src_dir_fd=ours, dst_dir_fd=ours)


def _link_tree(source: str, parent: int, name: str) -> int:
    """Returns the number of entries."""
    if os.path.islink(source) or not os.path.isdir(source):
        os.symlink(source, name, dir_fd=parent)
        return 1
    os.mkdir(name, 0o755, dir_fd=parent)
    with Owned(open_entry(parent, name, SEARCH)) as folder:
        return 1 + sum(_link_tree(f"{source}/{entry}", folder, entry) for entry in os.listdir(source))


def _copy_if_newer(theirs: int, ours: int, name: str) -> None:
    with Owned(open_entry(theirs, name, READ)) as file:
        status, copy = os.fstat(file), lstat_entry(ours, name)
        if stat.S_ISREG(status.st_mode) and (not copy or copy.st_mtime_ns < status.st_mtime_ns):
            copy_as(file, ours, new := f".pathguard-{os.urandom(8).hex()}")
            os.rename(new, name, src_dir_fd=ours, dst_dir_fd=ours)
