"""An agent's built-in edits. A hook says that one is coming, and later that it is over.

Between the two its steps are open. The second word may never come, as when the user declines the edit. Such
a step keeps an unknown end, so that nothing which the user writes afterwards passes for the agent's.
"""

import os
import sqlite3
import stat
from collections.abc import Iterator, Sequence
from itertools import takewhile

from pathguard.base.display import quoted
from pathguard.base.paths import upward
from pathguard.guard.beneath import Changed
from pathguard.guard.gate import Gate
from pathguard.journal import pruning, tally
from pathguard.journal.disk import Disk
from pathguard.journal.model import Step
from pathguard.journal.store import Store
from pathguard.sandbox.keeping import NOTHING, UNKNOWN, State

_TICKET = "edit"
_NOT_ENDED = "its end has not been reported"


def expect(gate: Gate, store: Store, source: str, paths: Sequence[str]) -> list[str]:
    """The caller holds the journal's lock. Returns a warning for each file that cannot be kept."""
    with Disk(gate) as disk:
        steps = list({step.path: step for path in paths for step in _steps(gate, store, disk, path)}.values())
        if not steps:
            return []
        with store.database.writing(durable=any(step.before.digest for step in steps)) as sql:
            for earlier in _open_entries(store, sql, paths):
                _settle(store, sql, disk, earlier, has_ended=False)
            entry = store.add(sql, "edit", source, "", note=_NOT_ENDED)
            store.add_steps(sql, entry, steps)
            store.update(sql, entry, summary=tally.of_entry(store, sql, entry).line())
            store.prune(sql, entry)
            if any(step.before.kept for step in steps):
                pruning.shrink_vault(store, sql)
    return [
        f"{quoted(store.relative(step.path))} is unreadable or too large for the journal, so this edit of it "
        "cannot be rewound"
        for step in steps
        if step.before.is_lost
    ]


def finish(gate: Gate, store: Store, paths: Sequence[str]) -> None:
    with Disk(gate) as disk, store.database.writing() as sql:
        for entry in _open_entries(store, sql, paths):
            _settle(store, sql, disk, entry, has_ended=True)


def _steps(gate: Gate, store: Store, disk: Disk, path: str) -> Iterator[Step]:
    """The folders that the tool will make come first."""
    if gate.rulebook.for_reading.place(path, False).denied:
        return
    try:
        missing = list(takewhile(lambda name: not disk.mode(name), upward(path)))
        before = NOTHING if missing else disk.keep(path, store.vault, is_going=False)
    except (Changed, PermissionError):
        return  # the tool will fail too
    if not stat.S_ISDIR(before.mode):
        for name in reversed(missing or [path]):
            yield Step(name, before, UNKNOWN, ticket=_TICKET)


def _open_entries(store: Store, sql: sqlite3.Connection, paths: Sequence[str]) -> set[int]:
    wanted = set(map(store.stored, paths))
    steps = sql.execute("SELECT entry, path FROM steps WHERE ticket = ?", (_TICKET,))
    return {entry for entry, path in steps if path in wanted}


def _settle(store: Store, sql: sqlite3.Connection, disk: Disk, entry: int, *, has_ended: bool) -> None:
    now = store.now(sql)
    for row in store.rows_of(entry):
        step = store.step(row)
        found = _look(disk, step.path)
        if has_ended or found.equals(step.before):
            store.end_step(sql, row, found, now)
    sql.execute("UPDATE steps SET ticket = NULL WHERE entry = ?", (entry,))
    if line := tally.of_entry(store, sql, entry).line():
        store.update(sql, entry, summary=line, note=None if has_ended else _NOT_ENDED)
    else:
        sql.execute("DELETE FROM entries WHERE id = ?", (entry,))


def _look(disk: Disk, path: str) -> State:
    try:
        return disk.look(path)
    except (Changed, PermissionError):
        return UNKNOWN if os.path.lexists(path) else NOTHING
