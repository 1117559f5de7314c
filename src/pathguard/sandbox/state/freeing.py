"""Freeing what the state folders no longer need."""

import fcntl
import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from enum import Enum
from typing import NamedTuple

from pathguard.base.state import is_current_link, short_tmp
from pathguard.guard.beneath import LIST, READ, Owned
from pathguard.sandbox.state import inventory, trees
from pathguard.sandbox.state.inventory import DOOMED, JOURNAL, MISSING, SCRATCH, Presence, Sizes, Usage
from pathguard.sandbox.state.lease import RECORD

_SETTLED_SECONDS = 3600  # a newer link may be in the middle of being made


class Part(Enum):
    SCRATCH = "scratch"
    JOURNAL = "journal"
    EVERYTHING = "everything"


class Outcome(NamedTuple):
    """What became of one state folder, or would."""

    folder: str
    usage: Usage
    sizes: Sizes  # before
    is_in_use: bool
    parts: list[Part]
    freed: int


class Report(NamedTuple):
    outcomes: list[Outcome]
    freed: int
    failures: dict[str, OSError]  # the first for each path that could not be freed


def clean(top: str, journals: Collection[str], *, dry_run: bool) -> Report:
    """`journals` are the state folders whose journal goes too."""
    if not os.path.isdir(f"{top}/projects"):
        return Report([], 0, {})
    with _turn(top):
        cleaner = _Cleaner(top, dry_run)
        outcomes = [cleaner.clean(each, each in journals) for each in inventory.state_folders(top)]
        cleaner.finish()
    return Report(outcomes, cleaner.freed, cleaner.failures)


def sweep(top: str) -> None:
    """Only what has aged out. The other projects keep their /tmp and their caches."""
    with _turn(top):
        cleaner = _Cleaner(top, dry_run=False)
        for folder in inventory.state_folders(top):
            cleaner.free(folder, inventory.usage_of(folder), [])
        cleaner.finish()


@contextmanager
def _turn(top: str) -> Iterator[None]:
    """Cleaners take turns, so none takes another for a user, or removes what another is removing."""
    with Owned(os.open(f"{top}/projects", LIST)) as projects:
        fcntl.flock(projects, fcntl.LOCK_EX)
        yield


class _Cleaner:
    def __init__(self, top: str, dry_run: bool) -> None:
        self._top = top
        self._dry_run = dry_run
        self.freed = 0
        self.failures: dict[str, OSError] = {}

    def clean(self, folder: str, with_journal: bool) -> Outcome:
        usage, sizes, before = inventory.usage_of(folder), inventory.sizes_of(folder), self.freed
        parts = self.free(folder, usage, [Part.SCRATCH, Part.JOURNAL] if with_journal else [Part.SCRATCH])
        return Outcome(folder, usage, sizes, parts is None, parts or [], self.freed - before)

    def free(self, folder: str, usage: Usage, wanted: list[Part]) -> list[Part] | None:
        """Those of the wanted parts that it had, or everything if it has aged out. None if it is in use."""
        doomed: list[str] = []
        parts: list[Part] = []
        try:
            with Owned(os.open(folder, LIST | os.O_NOFOLLOW)) as descriptor:
                if not _try_lock(descriptor, fcntl.LOCK_EX) or _has_command(folder):
                    return None
                usage = usage._replace(last_use=inventory.last_use_of(folder))  # it may just have been used
                for part in [Part.EVERYTHING] if usage.has_aged_out(time.time()) else wanted:
                    if paths := _paths_of(part, folder):
                        parts.append(part)
                        for path in paths:
                            doomed += self._take_away(path, part, usage)
                if Part.EVERYTHING not in parts and not self._dry_run:
                    _note(folder, usage)
        except OSError as error:
            self.failures.setdefault(folder, error)
        if not self._dry_run:
            doomed += inventory.paths_in(folder, DOOMED)  # with those of a cleaner that was interrupted
        for path in dict.fromkeys(doomed):
            self._remove(path)
        return parts

    def _take_away(self, path: str, part: Part, usage: Usage) -> list[str]:
        """By a rename, so that no command waits for the removal, and a crash leaves nothing half there."""
        if self._dry_run:
            return [path]
        doomed = f"{os.path.dirname(path)}/{DOOMED}{os.urandom(4).hex()}"
        try:
            os.rename(path, doomed)
        except OSError:  # a full disk may have no room even for a name
            self._remove(path, keep_top=part is Part.SCRATCH)
            doomed = ""
        if part is Part.SCRATCH:
            try:
                os.makedirs(path, 0o700, exist_ok=True)  # an earlier release's server counts on it
                os.utime(path, (usage.last_use, usage.last_use))  # cleaning is no use of the project
            except OSError:
                pass  # the next command makes it
        return [doomed] if doomed else []

    def _remove(self, path: str, *, keep_top: bool = False) -> None:
        def note(error: OSError) -> None:
            self.failures.setdefault(path, error)

        if self._dry_run:
            self.freed += trees.size_of(path)
        else:
            self.freed += (trees.empty if keep_top else trees.remove)(path, note)

    def finish(self) -> None:
        for name in ("projects", "tmp"):
            for path in inventory.paths_in(f"{self._top}/{name}", DOOMED):
                if path not in self.failures:
                    self._remove(path)
        for link in inventory.paths_in(f"{self._top}/inodes"):
            if not is_current_link(link) and time.time() - inventory.modified(link) > _SETTLED_SECONDS:
                self._remove(link)


def _paths_of(part: Part, folder: str) -> list[str]:
    if part is Part.SCRATCH:
        return list(filter(_holds_something, (*(f"{folder}/{name}" for name in SCRATCH), short_tmp(folder))))
    if part is Part.JOURNAL:
        return inventory.paths_in(folder, JOURNAL)
    return [*filter(inventory.is_folder, [short_tmp(folder)]), folder]


def _holds_something(path: str) -> bool:
    try:
        with Owned(os.open(path, LIST | os.O_NOFOLLOW)) as folder, os.scandir(folder) as entries:
            return any(entries)
    except OSError as error:
        return isinstance(error, PermissionError)  # a command has closed it


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _has_command(folder: str) -> bool:
    """One that has no lease: an earlier release started it, or its pathguard has just been killed."""
    entries = [path for group in inventory.paths_in(f"{folder}/rooms") for path in inventory.paths_in(group)]
    for path in (*entries, *inventory.paths_in(f"{folder}/runs")):
        try:
            with Owned(os.open(path, READ | os.O_NOFOLLOW)) as entry:
                if not _try_lock(entry, fcntl.LOCK_SH):
                    return True
        except OSError:
            continue
    return False


def _note(folder: str, usage: Usage) -> None:
    """Keep what the next look needs to tell the project's age."""
    try:
        if inventory.last_use_of(folder) < usage.last_use:  # only what has just been freed told of it
            _touch(record := f"{folder}/{RECORD}")
            os.utime(record, (usage.last_use, usage.last_use))
        if usage.missing_since is None:
            if os.path.lexists(mark := f"{folder}/{MISSING}"):
                os.unlink(mark)
            if usage.presence is Presence.GONE:
                _touch(mark)
    except OSError:
        pass  # a full disk must not stop its own cleaning


def _touch(path: str) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
