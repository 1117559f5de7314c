"""Freeing what the state folders no longer need."""

import fcntl
import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from enum import Enum
from typing import NamedTuple

from pathguard.base.paths import contains
from pathguard.base.state import is_current_link, short_tmp
from pathguard.guard.beneath import LIST, READ, Owned
from pathguard.sandbox.state import inventory, trees, work_trees
from pathguard.sandbox.state.inventory import DOOMED, JOURNAL, MISSING, SCRATCH, Presence, Sizes, Usage
from pathguard.sandbox.state.lease import RECORD
from pathguard.sandbox.state.work_trees import WorkTree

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
    kept: list[WorkTree]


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
        self._kept: dict[str, list[WorkTree]] = {}  # by state folder

    def clean(self, folder: str, with_journal: bool) -> Outcome:
        usage, sizes, before = inventory.usage_of(folder), inventory.sizes_of(folder), self.freed
        parts = self.free(folder, usage, [Part.SCRATCH, Part.JOURNAL] if with_journal else [Part.SCRATCH])
        kept = self._kept.get(folder, [])
        return Outcome(folder, usage, sizes, parts is None, parts or [], self.freed - before, kept)

    def free(self, folder: str, usage: Usage, wanted: list[Part]) -> list[Part] | None:
        """Those of the wanted parts that it had, or everything if it has aged out. None if it is in use.

        A work tree stays, and keeps its state folder from ageing out.
        """
        doomed: list[str] = []
        parts: list[Part] = []
        try:
            with Owned(os.open(folder, LIST | os.O_NOFOLLOW)) as descriptor:
                if not _try_lock(descriptor, fcntl.LOCK_EX) or _has_command(folder):
                    return None
                usage = usage._replace(last_use=inventory.last_use_of(folder))  # it may just have been used
                has_aged_out = usage.has_aged_out(time.time())
                kept = self._kept[folder] = work_trees.of_state(folder) if wanted or has_aged_out else []
                if has_aged_out:
                    wanted = (wanted or [Part.SCRATCH]) if kept else [Part.EVERYTHING]
                for part in wanted:
                    taken = [
                        each
                        for path in _paths_of(part, folder)
                        for each in self._take_away_around(kept, path, part, usage)
                    ]
                    parts += [part] * bool(taken)
                    doomed += filter(None, taken)
                if Part.EVERYTHING not in parts and not self._dry_run:
                    _note(folder, usage)
        except OSError as error:
            self.failures.setdefault(folder, error)
        if not self._dry_run:
            doomed += inventory.paths_in(folder, DOOMED)  # with those of a cleaner that was interrupted
        for path in dict.fromkeys(doomed):
            self._remove(path)
        return parts

    def _take_away_around(self, kept: list[WorkTree], path: str, part: Part, usage: Usage) -> list[str]:
        """All of `path`, or else each of its entries that holds no work tree."""

        def holds_one(folder: str) -> bool:
            return any(contains(folder, tree.path) or contains(tree.path, folder) for tree in kept)

        above = os.path.dirname(path)
        if holds_one(path):
            return [self._take_away(each, above) for each in inventory.paths_in(path) if not holds_one(each)]
        doomed = self._take_away(path, above, keep_top=part is Part.SCRATCH)
        if part is Part.SCRATCH and not self._dry_run:
            try:
                os.makedirs(path, 0o700, exist_ok=True)  # an earlier release's server counts on it
                os.utime(path, (usage.last_use, usage.last_use))  # cleaning is no use of the project
            except OSError:
                pass  # the next command makes it
        return [doomed]

    def _take_away(self, path: str, into: str, *, keep_top: bool = False) -> str:
        """By a rename, so that no command waits for the removal, and a crash leaves nothing half there.

        Returns what is left to remove, if anything.
        """
        if self._dry_run:
            return path
        doomed = f"{into}/{DOOMED}{os.urandom(8).hex()}"
        try:
            os.rename(path, doomed)
        except OSError:  # a full disk may have no room even for a name
            self._remove(path, keep_top=keep_top)
            return ""
        return doomed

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
