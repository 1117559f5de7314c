"""Undo: an entry's steps in reverse, as one new change that can itself be undone."""

import sqlite3
import stat
from collections.abc import Callable

from pathguard.base.display import quoted
from pathguard.guard.gate import Gate
from pathguard.journal import restoring
from pathguard.journal.errors import JournalError
from pathguard.journal.model import NOTHING, Entry, State, Step
from pathguard.journal.recording import Recording
from pathguard.journal.states import mode_of, read_state
from pathguard.journal.store import Store

Progress = Callable[[int, int], None]
_NAMED = 3


def latest_change(store: Store) -> Entry:
    found = store.select(
        "entries WHERE kind = 'change' AND undone = 0 AND writer IS NULL ORDER BY id DESC LIMIT 1"
    )
    if not found:
        aside = store.select("entries WHERE kind = 'set aside' AND undone = 0 ORDER BY id DESC LIMIT 1")
        hint = f" To put back {quoted(aside[0].summary)}: pathguard undo {aside[0].id}" if aside else ""
        raise JournalError(f"The journal has no change that is not undone.{hint}")
    return found[0]


def changes_since(store: Store, moment: float) -> list[Entry]:
    """What to undo, newest first, to get back to how things were at that time."""
    start = store.last_before(moment)
    entries = store.select(
        "entries WHERE id > ? AND +kind IN ('change', 'undo') AND writer IS NULL ORDER BY id DESC", start
    )
    flags: dict[int, bool] = {}
    chosen = []
    for entry in entries:
        # An undo of changes that are themselves that recent cancels out against them.
        is_spent = entry.kind == "undo" and all(target > start for target in _targets(store, entry.id))
        if not flags.get(entry.id, entry.undone) and not is_spent:
            chosen.append(entry)
            _flip(store, entry.id, flags)
    if not chosen:
        raise JournalError("The journal has no change since then that is not undone.")
    return chosen


def _targets(store: Store, entry: int) -> list[int]:
    is_undo = store.column(entry, "kind") == "undo"
    return [int(word) for word in (store.column(entry, "subject") or "").split()] if is_undo else []


def _flip(store: Store, entry: int, flags: dict[int, bool]) -> None:
    """Undoing an undo brings back what that undid, and so on down."""
    pending = [(entry, True)]
    while pending:
        number, is_undone = pending.pop()
        flags[number] = is_undone
        pending += [(target, not is_undone) for target in _targets(store, number)]


def _summary(entries: list[Entry]) -> str:
    if len(entries) == 1:
        return f"undid {entries[0].id}: {entries[0].summary}"
    named = "; ".join(entry.summary for entry in entries[:_NAMED])
    more = "; ..." if len(entries) > _NAMED else ""
    return f"undid {len(entries):,} changes ({named}{more})"


class Undo:
    def __init__(self, gate: Gate, store: Store, entries: list[Entry], *, force: bool) -> None:
        for entry in entries:
            if not store.column(entry.id, "kept"):
                raise JournalError(
                    f"Entry {entry.id} ({entry.summary}): {entry.note} Other changes can be, by id."
                )
        self._gate = gate
        self._store = store
        self._entries = entries
        self._force = force

    def carry_out(self, change: Recording, progress: Progress | None) -> None:
        """If a step is refused or meets a later change, `change` takes the earlier steps back."""
        change.summary = _summary(self._entries)
        change.on_finish = self._mark
        total, done = self._look_ahead(), 0
        for entry in self._entries:
            steps = self._store.steps(entry.id)
            opened = restoring.open_up(self._gate, change, steps)
            for step in reversed(steps):
                self._reverse(change, entry, step)
                done += 1
                if progress:
                    progress(done, total)
            restoring.close_again(self._gate, change, opened)

    def _look_ahead(self) -> int:
        """Count the steps, and find before anything is touched the conflicts that can be seen already."""
        total, touched, has_moves = 0, set(), False
        for entry in self._entries:
            for step in reversed(self._store.steps(entry.id)):
                total += 1
                has_moves |= step.origin is not None
                if not has_moves and step.path not in touched and stat.S_ISREG(step.after.mode):
                    self._current(entry, step)
                touched.add(step.path)
        return total

    def _current(self, entry: Entry, step: Step) -> State:
        self._require_in_place(step.path)
        current = read_state(self._gate, step.path)
        is_expected = current.equals(step.after) or current.equals(step.before)
        # A folder loses nothing by a new mode, and one from an unfinished change has no mode on record.
        if current.has_contents_of(step.after) and (
            stat.S_ISDIR(current.mode) or not stat.S_IMODE(step.after.mode)
        ):
            is_expected = True
        if not is_expected:
            self._conflict(entry, step.path, "has changed" if current.mode else "has been removed")
        return current

    def _reverse(self, change: Recording, entry: Entry, step: Step) -> None:
        change.may_lose = False
        if step.origin is None:
            if not (current := self._current(entry, step)).equals(step.before):
                # Even by force, only what the change itself wrote may go without being kept.
                change.may_lose = self._force and current.has_contents_of(step.after)
                restoring.put(self._gate, change, step.path, current, step.before)
            return
        self._require_in_place(step.path)
        self._require_in_place(step.origin)
        if not mode_of(self._gate, step.path):
            self._conflict(entry, step.path, "has been removed")
            return
        if (occupant := read_state(self._gate, step.origin)) != NOTHING:
            self._conflict(entry, step.origin, "has been made again")
            if stat.S_ISDIR(occupant.mode):
                change.remove_folder(step.origin, recursive=True)
            else:
                change.remove(step.origin)
        change.rename(step.path, step.origin)

    def _require_in_place(self, path: str) -> None:
        if not restoring.is_in_place(self._gate, path):
            name = quoted(self._store.relative(path))
            raise JournalError(f"Nothing was undone: a folder above {name} has become a link.")

    def _conflict(self, entry: Entry, path: str, what: str) -> None:
        if self._force:
            return
        since = self._store.search(refusals=False, path=path, after=self._entries[0].id, limit=None)
        later = [other.id for other in since if other.kind == "change" and not other.undone]
        cure = f"Undo entry {later[-1]} first, or pass" if later else "To undo it all the same, pass"
        raise JournalError(
            f"Nothing was undone: {quoted(self._store.relative(path))} {what} since entry {entry.id}. "
            f"{cure} --force, which keeps what it replaces in the journal."
        )

    def _mark(self, sql: sqlite3.Connection, undo: int) -> None:
        flags: dict[int, bool] = {}
        for entry in self._entries:
            _flip(self._store, entry.id, flags)
        sql.executemany(
            "UPDATE entries SET undone = ? WHERE id = ?", [(flag, number) for number, flag in flags.items()]
        )
        sql.execute(
            "UPDATE entries SET subject = ? WHERE id = ?",
            (" ".join(str(each.id) for each in self._entries), undo),
        )
