"""`Journal`: the public face of log, diff, undo and rewind."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from pathguard.base.display import quoted
from pathguard.guard.api import Guard, gate_of
from pathguard.guard.gate import Gate
from pathguard.journal import diffs, set_aside
from pathguard.journal.errors import JournalError
from pathguard.journal.ledger import MAX_BYTES, MAX_SECONDS, Ledger
from pathguard.journal.model import Entry
from pathguard.journal.moments import Moment, seconds_since_epoch
from pathguard.journal.rewind import choosing
from pathguard.journal.rewind.course import Course
from pathguard.policy import values


class Journal:
    """The record of one project. Give it to `Tools` or a `Sandbox` to have what they do kept.

    Threads and processes may share it. Past `max_size` or `max_age`, the oldest entries go first.
    Opening it takes back a change that a crash interrupted.
    """

    def __init__(
        self, guard: Guard, *, max_size: int | str = MAX_BYTES, max_age: float | str = MAX_SECONDS
    ) -> None:
        size, age = values.size(max_size) or MAX_BYTES, values.duration(max_age) or MAX_SECONDS
        self._ledger = Ledger(gate_of(guard), size, age)
        self._gate, self._store = self._ledger.gate, self._ledger.store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._ledger.close()

    def _catch_up(self) -> None:
        self._ledger.catch_up()
        set_aside.take_in(self._store, self._ledger.aside_store)

    def log(
        self,
        *,
        refusals: bool = False,
        since: Moment | None = None,
        path: str | os.PathLike[str] | None = None,
        after: int = 0,
        limit: int | None = 50,
    ) -> list[Entry]:
        """The last `limit` entries that fit, oldest first. `after` is an id, and `path` may be a folder."""
        self._catch_up()
        if since is not None:
            after = max(after, self._store.last_before(seconds_since_epoch(since)))
        name = None if path is None else self._gate.run(Gate.resolve, path, "always").path
        return self._store.search(refusals=refusals, path=name, after=after, limit=limit)

    def diff(self, id: int | None = None, *, since: Moment | None = None, stat: bool = False) -> str:
        """One entry, or all since a time, as a unified diff. With `stat`, only a line for each file.

        By default it is the change that `undo` would take back, or else the one that `rewind` would.
        """
        _require_one(id, since)
        self._catch_up()
        if since is not None:
            entries = choosing.since(self._store, self._store.last_before(seconds_since_epoch(since)))
            unkept = [entry for entry in entries if not self._store.column(entry.id, "kept")]
            gaps = "".join(f"Not shown: entry {entry.id}, whose changes are not kept\n" for entry in unkept)
            return diffs.of_entries(self._gate, self._store, entries, as_stat=stat) + gaps
        entry = self._latest_to_show() if id is None else self._store.entry(id)
        if entry.kind == "set aside":
            if entry.undone:
                raise JournalError(f"What entry {entry.id} set aside has been put back.")
            slot = self._store.column(entry.id, "subject")
            return diffs.of_set_aside(self._gate, self._store, self._ledger.aside_store, slot, as_stat=stat)
        if entry.kind in ("refusal", "restore"):
            raise JournalError(f"Entry {entry.id} is a {entry.kind}, and has no diff.")
        if entry.kind == "command":
            if not entry.changes or not self._store.column(entry.id, "kept"):
                raise JournalError(f"Entry {entry.id} has no diff: {entry.changes or 'it changed nothing'}.")
            return diffs.of_entries(self._gate, self._store, [entry], as_stat=stat)
        if entry.kind == "change":
            text = diffs.of_change(self._gate, self._store, entry.id, as_stat=stat)
        else:
            text = diffs.of_entries(self._gate, self._store, [entry], as_stat=stat)
        return text + (f"{entry.note}\n" if entry.note else "")

    def _latest_to_show(self) -> Entry:
        if entry := choosing.latest_of_tools(self._store):
            return entry
        if choosing.beyond_tools(self._store, 0):
            with self._ledger.turn():
                return choosing.latest(self._gate, self._store)
        hint = ""
        if aside := set_aside.latest(self._store):
            hint = f" To see {quoted(aside.summary)}, which was set aside: pathguard diff {aside.id}"
        raise choosing.lacking(self._store, "change to show", hint)

    def undo(
        self,
        id: int | None = None,
        *,
        since: Moment | None = None,
        force: bool = False,
        progress: Callable[[int, int], None] | None = None,
    ) -> Entry:
        """Take back any one entry, or the file tools' latest change, or all of theirs since a time.

        It happens wholly or not at all. Returns the undo's own entry, which can be undone in turn. A file
        that has changed since is overwritten only with `force`. `progress` is told the steps done, and their
        total.
        """
        _require_one(id, since)
        moment = None if since is None else seconds_since_epoch(since)
        self._ledger.await_commands()
        with self._ledger.turn():
            set_aside.take_in(self._store, self._ledger.aside_store)
            if moment is not None:
                entries = choosing.since(self._store, self._store.last_before(moment), choosing.OF_TOOLS)
            else:
                entries = [self._latest_to_undo() if id is None else self._undoable(id)]
            if entries[0].kind in ("set aside", "restore"):
                with self._gate.names.alone():  # or a command could swap a link in, to be copied through
                    new = set_aside.undo(self._store, self._ledger.aside_store, entries[0], force=force)
                return self._store.entry(new)
            return Course(self._gate, self._store, "undo", entries, force=force).run(progress)

    def _latest_to_undo(self) -> Entry:
        if entry := choosing.latest_of_tools(self._store):
            return entry
        hint = ""
        if aside := set_aside.latest(self._store):
            command = set_aside.undo_command(self._store, self._ledger.aside_store, aside.id)
            hint = f" To put back {quoted(aside.summary)}: {command}"
        raise choosing.lacking(self._store, "change by a file tool that is not undone", hint)

    def _undoable(self, number: int) -> Entry:
        entry = self._store.entry(number)
        if entry.kind == "refusal" or (entry.kind == "command" and not entry.changes):
            raise JournalError(f"Entry {number} is a {entry.kind}, which changed nothing.")
        if entry.undone:
            raise JournalError(f"Entry {number} is undone already.")
        return entry

    def rewind(
        self,
        id: int | None = None,
        *,
        since: Moment | None = None,
        force: bool = False,
        dry_run: bool = False,
        progress: Callable[[int, int], None] | None = None,
    ) -> Entry:
        """Take back an entry and all after it, or all since a time, or else the latest that changed anything.

        Otherwise it is like `undo`. With `dry_run` nothing changes, and the entry returned has the id 0.
        """
        with course_of_rewind(self, id, since, force=force) as course:
            return course.rehearse(lambda _: None) if dry_run else course.run(progress)


@contextmanager
def course_of_rewind(
    journal: Journal, id: int | None, since: Moment | None, *, force: bool
) -> Iterator[Course]:
    """For the command line, which lists what a dry run would do."""
    _require_one(id, since)
    gate, store = journal._gate, journal._store
    moment = None if since is None else seconds_since_epoch(since)
    journal._ledger.await_commands()
    with journal._ledger.turn():
        if moment is not None:
            entries = choosing.since(store, store.last_before(moment))
        else:
            entries = (
                [choosing.latest(gate, store)]
                if id is None
                else choosing.since(store, store.entry(id).id - 1)
            )
        yield Course(gate, store, "rewind", entries, force=force)


def _require_one(id: int | None, since: Moment | None) -> None:
    if id is not None and since is not None:
        raise ValueError("give an id or a time, not both")


def ledger_of(journal: Journal) -> Ledger:
    return journal._ledger
