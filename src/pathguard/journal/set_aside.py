"""What the sandbox set aside, as entries. Putting one back is the user's act, so no rule applies."""

import os
import sqlite3
from typing import NamedTuple

from pathguard.base.display import quoted
from pathguard.guard.beneath import Changed
from pathguard.journal.errors import JournalError
from pathguard.journal.model import Entry
from pathguard.journal.store import Store
from pathguard.sandbox.aside_store import AsideStore, ChangedSinceShown


def take_in(store: Store, aside_store: AsideStore) -> None:
    """Add an entry for each thing set aside that has none. The sandbox itself knows no journal."""
    with store.database.reading() as sql:  # `log` must not wait for a writer when nothing is new
        if not _unknown(sql, aside_store):
            return
    with store.database.writing() as sql:
        for slot, path in _unknown(sql, aside_store):
            entry = store.add(sql, "set aside", "sandbox", store.relative(path), subject=slot)
            store.index_paths(sql, entry, [path], is_refusal=True)


def _unknown(sql: sqlite3.Connection, aside_store: AsideStore) -> list[tuple[str, str]]:
    if not (slots := aside_store.slots()):
        return []
    known = {row[0] for row in sql.execute("SELECT subject FROM entries WHERE kind = 'set aside'")}
    return [(slot, path) for slot in slots if slot not in known and (path := aside_store.origin(slot))]


class Offer(NamedTuple):
    entry: int
    command: str  # which puts it in place


def since(store: Store, aside_store: AsideStore, entry: int) -> dict[str, Offer]:
    """Each name that is still set aside, with the latest entry that would put it in place."""
    found = store.select("entries NOT INDEXED WHERE id >= ? AND kind = 'set aside' AND NOT undone", entry)
    return {
        store.canonical(os.fsencode(each.summary)): Offer(each.id, undo_command(store, aside_store, each.id))
        for each in found
    }


def latest(store: Store) -> Entry | None:
    found = store.select("entries WHERE kind = 'set aside' AND undone = 0 ORDER BY id DESC LIMIT 1")
    return found[0] if found else None


def undo_command(store: Store, aside_store: AsideStore, entry: int) -> str:
    """What the user can type to put it in place, as the project is now."""
    path = aside_store.origin(slot := store.column(entry, "subject"))
    try:
        is_taken = path is not None and aside_store.is_in_the_way(slot, path)
    except OSError:  # `undo` will say why
        is_taken = False
    return f"pathguard undo {'--force ' * is_taken}{entry}"


def undo(store: Store, aside_store: AsideStore, entry: Entry, *, force: bool) -> int:
    """Put back what was set aside, or set aside again what was put back. Returns the new entry."""
    slot = store.column(entry.id, "subject")
    if (path := aside_store.origin(slot, may_be_empty=entry.kind == "restore")) is None:
        raise JournalError(f"What entry {entry.id} set aside is no longer in the state folder.")
    is_taken = os.path.lexists(path) if entry.kind == "restore" else aside_store.is_in_the_way(slot, path)
    if entry.kind == "restore" and not is_taken:
        raise JournalError(f"{quoted(path)} is gone already.")
    if entry.kind == "set aside" and is_taken and not force:
        raise JournalError(f"{quoted(path)} exists. Pass --force to set that aside in its turn.")
    with store.database.writing():
        pass  # a locked journal must say so before anything moves
    try:
        if entry.kind == "restore":
            aside_store.take(path)
        else:
            aside_store.put_back(slot, path, replace=is_taken)
    except ChangedSinceShown:
        raise JournalError(
            f"A command has changed what entry {entry.id} set aside since it was shown, so nothing was put "
            f"back. Read it again: pathguard diff {entry.id}"
        ) from None
    except Changed:
        raise JournalError(f"A folder above {quoted(path)} has become a link.") from None
    take_in(store, aside_store)
    taken = displaced.id if is_taken and (displaced := latest(store)) else 0
    with store.database.writing() as sql:
        store.update(sql, entry.id, undone=1)
        if entry.kind == "restore":
            return taken
        note = f"What was there is now set aside. To swap them again: pathguard undo --force {taken}"
        summary = f"put back {entry.summary}"
        restored = store.add(sql, "restore", "undo", summary, subject=slot, note=note if taken else None)
        store.index_paths(sql, restored, [path])
    return restored
