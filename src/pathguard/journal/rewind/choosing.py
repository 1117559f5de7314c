"""Which entries an undo or a rewind takes back, and which are undone afterwards."""

import sqlite3
from collections.abc import Iterator

from pathguard.base.display import quoted
from pathguard.guard.beneath import Changed
from pathguard.guard.gate import Gate
from pathguard.journal.disk import Disk
from pathguard.journal.errors import JournalError
from pathguard.journal.history import passages
from pathguard.journal.model import Entry
from pathguard.journal.rewind.indexes import Staged, is_of_an_index
from pathguard.journal.store import IS_CHANGING, Store
from pathguard.sandbox.keeping import UNKNOWN

OF_TOOLS = "+kind IN ('change', 'undo')"
_TAKING_BACK = ("undo", "rewind")


def lacking(store: Store, what: str, hint: str = "") -> JournalError:
    """It names the project, since the user may be in another one's folder without knowing."""
    return JournalError(f"The journal of {quoted(store.project)} has no {what}.{hint}")


def latest_of_tools(store: Store) -> Entry | None:
    found = store.select(
        "entries WHERE kind = 'change' AND undone = 0 AND writer IS NULL ORDER BY id DESC LIMIT 1"
    )
    return found[0] if found else None


def beyond_tools(store: Store, after: int) -> Entry | None:
    """The latest entry in which a command or an agent's own editor changed something that can be rewound."""
    theirs = "(kind = 'edit' OR (kind = 'command' AND changes IS NOT NULL)) AND kept AND NOT undone"
    found = store.select(f"entries NOT INDEXED WHERE id > ? AND {theirs} ORDER BY id DESC LIMIT 1", after)
    return found[0] if found else None


def latest(gate: Gate, store: Store) -> Entry:
    for entry in _newest_first(store):
        if not _is_idle(gate, store, entry):
            return entry
    raise lacking(store, "change that is not undone")


def _newest_first(store: Store) -> Iterator[Entry]:
    live = f"{IS_CHANGING} AND kind NOT IN {_TAKING_BACK} AND NOT undone AND writer IS NULL"
    before = 2**63 - 1
    while found := store.select(
        f"entries NOT INDEXED WHERE id < ? AND {live} ORDER BY id DESC LIMIT 1", before
    ):
        yield found[0]
        before = found[0].id


def _is_idle(gate: Gate, store: Store, entry: Entry) -> bool:
    """A `git status`, or an edit that the user declined, is not what anyone means by the latest change."""
    if entry.kind == "change" or not store.column(entry.id, "kept") or store.column(entry.id, "dropped"):
        return False
    with store.database.reading() as sql, Disk(gate) as disk:
        for passage in passages(store, sql, [entry.id]):
            if passage.origin:
                return False
            if is_of_an_index(passage):
                if Staged(gate, store, passage.path).real_changes(passage.steps):
                    return False
                continue
            try:
                after = disk.look(passage.path) if passage.after == UNKNOWN else passage.after
            except Changed:
                return False
            if not after.equals(passage.before):
                return False
    return True


def since(store: Store, start: int, condition: str = IS_CHANGING) -> list[Entry]:
    """What to take back, newest first, to get to how things were after the entry `start`."""
    entries = store.select(
        f"entries NOT INDEXED WHERE id > ? AND {condition} AND writer IS NULL ORDER BY id DESC", start
    )
    flags: dict[int, bool] = {}
    chosen = []
    for entry in entries:
        # An undo of changes that are themselves that recent cancels out against them.
        is_spent = entry.kind in _TAKING_BACK and all(target > start for target in _targets(store, entry.id))
        if not flags.get(entry.id, entry.undone) and not is_spent:
            chosen.append(entry)
            _flip(store, entry.id, flags)
    if not chosen:
        raise lacking(store, "change since then that is not undone")
    return chosen


def mark_undone(store: Store, sql: sqlite3.Connection, entries: list[Entry], by: int) -> None:
    flags: dict[int, bool] = {}
    for entry in entries:
        _flip(store, entry.id, flags)
    sql.executemany("UPDATE entries SET undone = ? WHERE id = ?", [(flag, id) for id, flag in flags.items()])
    sql.execute(
        "UPDATE entries SET subject = ? WHERE id = ?", (" ".join(str(each.id) for each in entries), by)
    )


def _targets(store: Store, entry: int) -> list[int]:
    is_undo = store.column(entry, "kind") in _TAKING_BACK
    return [int(word) for word in (store.column(entry, "subject") or "").split()] if is_undo else []


def _flip(store: Store, entry: int, flags: dict[int, bool]) -> None:
    """Undoing an undo brings back what that undid, and so on down."""
    pending = [(entry, True)]
    while pending:
        number, is_undone = pending.pop()
        flags[number] = is_undone
        pending += [(target, not is_undone) for target in _targets(store, number)]
