"""Keeping the journal within its bounds, so that build output goes long before anybody's work.

The latest entry that changed anything loses only build output: the command after an accident must not be
what makes the accident final. So the journal can be over its size by that one entry.
"""

import os
import sqlite3

from pathguard.journal import tally
from pathguard.journal.model import Category
from pathguard.journal.store import IS_CHANGING, Store
from pathguard.sandbox import intents

VAULT_FACTOR = 8  # the vault may hold this many times the database's size
_SLACK = 0.9  # shrinking goes a little further than it must, so that it is rare
_OUTPUT = f"category = {Category.OUTPUT}"
_IGNORED_CONTENTS = f"category = {Category.IGNORED} AND before_data IS NOT NULL"
_GIT_INDEXES = f"category = {Category.GIT} AND after_data IS NOT NULL"


def _latest_change(sql: sqlite3.Connection) -> int:
    latest = f"SELECT id FROM entries NOT INDEXED WHERE {IS_CHANGING} AND kept ORDER BY id DESC LIMIT 1"
    return int((sql.execute(latest).fetchone() or [0])[0])


def _entries_with(sql: sqlite3.Connection, index: str, condition: str) -> list[int]:
    """The finished ones that have such steps, oldest first."""
    having = f"SELECT entry FROM steps INDEXED BY {index} WHERE {condition}"
    found = sql.execute(f"SELECT id FROM entries WHERE id IN ({having}) AND writer IS NULL ORDER BY id")
    return [entry for (entry,) in found]


def shrink_database(store: Store, sql: sqlite3.Connection, newest: int) -> None:
    def is_over() -> bool:
        return store.used_bytes(sql) > store.max_bytes * _SLACK

    def is_mostly_ignored() -> bool:
        size = sql.execute(f"SELECT total(before_size) FROM steps WHERE {_IGNORED_CONTENTS}").fetchone()[0]
        return bool(size > store.max_bytes // 2)

    store.has_garbage = True
    spared = min(newest, _latest_change(sql) or newest)
    for entry in _entries_with(sql, "git_indexes", _GIT_INDEXES)[:-1]:
        if is_over():
            sql.execute(f"UPDATE steps SET after_data = NULL WHERE entry = ? AND {_GIT_INDEXES}", (entry,))
    for entry in _entries_with(sql, "outputs", _OUTPUT):
        if is_over():
            _drop_output(store, sql, entry)
    for entry in _entries_with(sql, "ignored_contents", _IGNORED_CONTENTS):
        if entry < spared and is_over() and is_mostly_ignored():
            nulls = "before_data = NULL, after_data = NULL"
            sql.execute(f"UPDATE steps SET {nulls} WHERE entry = ? AND {_IGNORED_CONTENTS}", (entry,))
            tally.refresh(store, sql, entry)
    oldest = "DELETE FROM entries WHERE id = (SELECT min(id) FROM entries WHERE id < ? AND writer IS NULL)"
    while is_over() and sql.execute(oldest, (spared,)).rowcount:
        pass


def _drop_output(store: Store, sql: sqlite3.Connection, entry: int) -> None:
    steps = f"FROM steps WHERE entry = ?1 AND {_OUTPUT}"
    sql.execute(f"DELETE FROM paths WHERE entry = ?1 AND path IN (SELECT path {steps})", (entry,))
    dropped = sql.execute(f"DELETE {steps}", (entry,)).rowcount
    sql.execute("UPDATE entries SET dropped = dropped + ? WHERE id = ?", (dropped, entry))
    tally.refresh(store, sql, entry)


def shrink_vault(store: Store, sql: sqlite3.Connection) -> None:
    """The steps stay, so a rewind can name each file that it lacks."""
    in_vault = "FROM steps INDEXED BY in_vault WHERE before_kept IS NOT NULL"
    excess = (
        sql.execute(f"SELECT total(before_size) {in_vault}").fetchone()[0] - VAULT_FACTOR * store.max_bytes
    )
    if excess <= 0:
        return
    finished = "entry NOT IN (SELECT id FROM entries WHERE writer IS NOT NULL)"
    candidates = f"""SELECT id, entry, before_size {in_vault} AND (entry < ? OR {_OUTPUT}) AND {finished}
        ORDER BY {_OUTPUT} DESC, category = {Category.SOURCE}, entry, before_size DESC"""
    thinned = set()
    for row, entry, size in sql.execute(candidates, (_latest_change(sql),)).fetchall():
        if excess > 0:
            sql.execute("UPDATE steps SET before_kept = NULL WHERE id = ?", (row,))
            excess -= size
            thinned.add(entry)
    for entry in thinned:
        if store.column(entry, "changes"):
            tally.refresh(store, sql, entry)
    store.has_garbage = True


def sweep_vault(store: Store) -> None:
    """Remove the files that no step names. The caller holds the journal's lock, so no rewind is adding any.

    A broker's file is named after its batch, which is pending until its steps are in the database. Hence the
    order of the three questions.
    """
    store.has_garbage = False
    if not (names := set(os.listdir(store.vault.folder))):
        return
    pending = set(os.listdir(f"{store.state}/{intents.FOLDER}"))
    with store.database.reading() as sql:
        named = {
            name for (name,) in sql.execute("SELECT before_kept FROM steps WHERE before_kept IS NOT NULL")
        }
    for name in names - named:
        if name.partition(".")[0] not in pending and name.removesuffix(".new") not in named:
            store.vault.discard(name)
