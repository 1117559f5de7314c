"""`Journal`: the public face of log, diff and undo."""

import os
from collections.abc import Callable
from typing import Self

from pathguard.guard.api import Guard, gate_of
from pathguard.guard.gate import Gate
from pathguard.journal import diffs, shelved, undoing
from pathguard.journal.errors import JournalError
from pathguard.journal.ledger import MAX_BYTES, MAX_SECONDS, Ledger
from pathguard.journal.model import Entry, Step
from pathguard.journal.moments import Moment, seconds_since_epoch
from pathguard.journal.recording import Recording
from pathguard.journal.states import of_bytes
from pathguard.policy import values


class Journal:
    """The record of one project. Give it to `Tools` to have their changes, commands and refusals kept.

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
        shelved.take_in(self._store, self._ledger.shelf)
        if since is not None:
            after = max(after, self._store.last_before(seconds_since_epoch(since)))
        name = None if path is None else self._gate.run(Gate.resolve, path, "always").path
        return self._store.search(refusals=refusals, path=name, after=after, limit=limit)

    def diff(self, id: int | None = None) -> str:
        """A change as a unified diff; by default the one that `undo` would take back."""
        entry = undoing.latest_change(self._store) if id is None else self._store.entry(id)
        if entry.kind == "set aside":
            if entry.undone:
                raise JournalError(f"What entry {entry.id} set aside has been put back.")
            files = self._ledger.shelf.contents(self._store.column(entry.id, "subject"))
            steps = [Step(path, after=of_bytes(mode, data)) for path, mode, data in files]
        elif entry.kind in ("change", "undo"):
            steps = self._store.steps(entry.id)
        else:
            raise JournalError(f"Entry {entry.id} is a {entry.kind}, and has no diff.")
        return diffs.render(steps, self._store.relative) + (f"{entry.note}\n" if entry.note else "")

    def undo(
        self,
        id: int | None = None,
        *,
        since: Moment | None = None,
        force: bool = False,
        progress: Callable[[int, int], None] | None = None,
    ) -> Entry:
        """Take back one change, the latest one, or all since a time: wholly, or not at all.

        Returns the undo's own entry, which can be undone in turn. A file that has changed since is
        overwritten only with `force`. `progress` is told the steps done and the total.
        """
        if id is not None and since is not None:
            raise ValueError("give an id or a time, not both")
        moment = None if since is None else seconds_since_epoch(since)
        with self._ledger.turn():
            shelved.take_in(self._store, self._ledger.shelf)
            if moment is not None:
                entries = undoing.changes_since(self._store, moment)
            else:
                entries = [undoing.latest_change(self._store) if id is None else self._undoable(id)]
            if entries[0].kind in ("set aside", "restore"):
                return self._store.entry(
                    shelved.undo(self._store, self._ledger.shelf, entries[0], force=force)
                )
            undo = undoing.Undo(self._gate, self._store, entries, force=force)
            with Recording(self._gate, self._store, "undo", "undo", reversible=False) as change:
                undo.carry_out(change, progress)
        assert change.entry is not None
        return self._store.entry(change.entry)

    def _undoable(self, number: int) -> Entry:
        entry = self._store.entry(number)
        if entry.kind == "command":
            raise JournalError(
                f"Entry {number} is a command. What commands change is not kept, so it cannot be undone."
            )
        if entry.kind == "refusal":
            raise JournalError(f"Entry {number} is a refusal, which changed nothing.")
        if entry.undone:
            raise JournalError(f"Entry {number} is undone already.")
        return entry


def ledger_of(journal: Journal) -> Ledger:
    return journal._ledger
