"""Entries and steps in the database."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from typing import Any

from pathguard.journal import deltas
from pathguard.journal.database import Database
from pathguard.journal.errors import JournalError
from pathguard.journal.model import Entry, Kind, Step
from pathguard.sandbox.keeping import State, Vault

_COLUMNS = "id, time, kind, source, summary, rule, note, undone, changes"
_STEP = """path, origin, before_mode, before_digest, before_data, before_kept, before_size,
    after_mode, after_digest, after_data, category, clearance, began, ended, ticket"""
# A condition on `entries`: those that changed the project, whether or not that is kept.
IS_CHANGING = "(kind IN ('change', 'edit', 'undo', 'rewind') OR changes IS NOT NULL)"
_LONGEST_TEXT = 4000
_DEEPEST_INDEXED = 32
_REFUSED = b"\0"  # before a path, which cannot hold one


class Store:
    def __init__(self, state: str, project: str, max_bytes: int, max_seconds: float) -> None:
        self.state = state
        self.database = Database(f"{state}/journal.sqlite")
        self.vault = Vault(state)
        self.has_garbage = False  # whether the vault may hold files that no step names
        self.project = project
        self._prefix = project.rstrip("/") + "/"
        self.max_bytes = max_bytes
        self._max_seconds = max_seconds

    def relative(self, path: str) -> str:
        """Paths in the project are stored from its root, and others in full."""
        return "." if path == self.project else path.removeprefix(self._prefix)

    def stored(self, path: str) -> bytes:
        return os.fsencode(self.relative(path))

    def canonical(self, stored: bytes) -> str:
        path = os.fsdecode(stored)
        return path if path[:1] == "/" else self.project if path == "." else self._prefix + path

    def now(self, sql: sqlite3.Connection) -> float:
        """Never before what the journal holds, whatever the clock did. A time then maps to a range of ids,
        and steps sort by their times."""
        latest = "SELECT max(time), (SELECT max(ended) FROM entries WHERE ended IS NOT NULL) FROM entries"
        return max([time.time(), *filter(None, sql.execute(latest).fetchone())])

    def add(self, sql: sqlite3.Connection, kind: Kind, source: str, summary: str, **columns: object) -> int:
        now = self.now(sql)
        values = {"time": now, "kind": kind, "source": _text(source), "summary": _text(summary), **columns}
        marks = ", ".join("?" * len(values))
        cursor = sql.execute(
            f"INSERT INTO entries ({', '.join(values)}) VALUES ({marks})", [*values.values()]
        )
        assert cursor.lastrowid
        return cursor.lastrowid

    def record(
        self,
        kind: Kind,
        source: str,
        summary: str,
        *,
        rule: str | None = None,
        path: str | None = None,
        note: str | None = None,
    ) -> int:
        """Add an entry that has no steps."""
        with self.database.writing() as sql:
            entry = self.add(sql, kind, source, summary, rule=rule and _text(rule), note=note)
            self.index_paths(sql, entry, [path] if path else [], is_refusal=kind == "refusal")
            self.prune(sql, entry)
        return entry

    def update(self, sql: sqlite3.Connection, entry: int, **columns: object) -> None:
        values = [_text(value) if isinstance(value, str) else value for value in columns.values()]
        sql.execute(
            f"UPDATE entries SET {', '.join(f'{name} = ?' for name in columns)} WHERE id = ?",
            [*values, entry],
        )

    def index_paths(
        self, sql: sqlite3.Connection, entry: int, paths: Iterable[str], *, is_refusal: bool = False
    ) -> None:
        """Each folder above a path gets a row too, so that asking about a folder is one look-up."""
        names = set(map(self.stored, paths))
        for folder in {name.rpartition(b"/")[0] for name in names} - {b""}:
            parts = folder.split(b"/", _DEEPEST_INDEXED - 1)[: _DEEPEST_INDEXED - 1]
            names.update(b"/".join(parts[:end]) for end in range(1, len(parts) + 1))
        if is_refusal:  # or finding a busy folder's few refusals would mean reading all its changes
            names |= {_REFUSED + name for name in names}
        sql.executemany(
            "INSERT OR IGNORE INTO paths VALUES (?, ?)", [(name, entry) for name in sorted(names)]
        )

    def paths(self, entry: int) -> list[str]:
        """What a change concerns, whether or not its steps are kept."""
        with self.database.reading() as sql:
            rows = sql.execute("SELECT path FROM paths WHERE entry = ?", (entry,)).fetchall()
        return [self.canonical(row[0]) for row in rows]

    def add_steps(self, sql: sqlite3.Connection, entry: int, steps: Iterable[Step]) -> int:
        """Returns the last one's row."""
        paths: list[str] = []

        def rows() -> Iterator[tuple[object, ...]]:
            for path, before, after, origin, *rest in steps:
                paths.extend((path, origin) if origin else (path,))
                delta = None if after.data is None else deltas.pack(before.data or b"", after.data)
                names = self.stored(path), origin and self.stored(origin)
                yield entry, *names, *before, after.mode, after.digest, delta, *rest

        sql.executemany(f"INSERT INTO steps (entry, {_STEP}) VALUES ({', '.join('?' * 16)})", rows())
        self.index_paths(sql, entry, paths)
        return int(sql.execute("SELECT last_insert_rowid()").fetchone()[0])

    def end_step(self, sql: sqlite3.Connection, row: int, after: State, when: float) -> None:
        """A step that has changed nothing goes."""
        step = self.step(row)
        if step.origin is None and after.equals(step.before):
            self.drop_step(sql, row)
            return
        delta = None if after.data is None else deltas.pack(step.before.data or b"", after.data)
        columns = "after_mode = ?, after_digest = ?, after_data = ?, ended = ?, ticket = NULL"
        sql.execute(f"UPDATE steps SET {columns} WHERE id = ?", (after.mode, after.digest, delta, when, row))

    def drop_step(self, sql: sqlite3.Connection, row: int) -> None:
        sql.execute("DELETE FROM steps WHERE id = ?", (row,))
        self.has_garbage = True

    def forget_last_steps(self, entry: int, count: int) -> bool:
        """A step that has been taken back must not be looked at again: its names may mean other files now."""
        last = "SELECT id FROM steps WHERE entry = ? ORDER BY id DESC LIMIT ?"
        try:
            with self.database.writing() as sql:
                sql.execute(f"DELETE FROM steps WHERE id IN ({last})", (entry, count))
        except JournalError:
            return False
        return True

    def rows_of(self, entry: int) -> list[int]:
        with self.database.reading() as sql:
            return [
                row for (row,) in sql.execute("SELECT id FROM steps WHERE entry = ? ORDER BY id", (entry,))
            ]

    def step(self, row: int) -> Step:
        """With its contents, unless they are in the vault."""
        with self.database.reading() as sql:
            found = sql.execute(f"SELECT {_STEP} FROM steps WHERE id = ?", (row,)).fetchone()
        if found is None:
            raise JournalError("The journal has just dropped a part of that entry, for want of room.")
        (path, origin), before, (mode, digest, delta) = found[:2], State(*found[2:7]), found[7:10]
        after = State(mode, digest, delta and deltas.unpack(before.data or b"", delta))
        return Step(self.canonical(path), before, after, origin and self.canonical(origin), *found[10:])

    def contents_before(self, row: int, state: State) -> State:
        """`state`, with the earlier contents of that step."""
        with self.database.reading() as sql:
            found = sql.execute("SELECT before_data, before_kept FROM steps WHERE id = ?", (row,)).fetchone()
        return State(state.mode, state.digest, *found or ())

    def prune(self, sql: sqlite3.Connection, newest: int) -> None:
        """Drop the oldest entries while the journal is too old or too large. Their pages are used again."""
        too_old = "DELETE FROM entries WHERE time < ? AND +id < ? AND writer IS NULL"
        if sql.execute(too_old, (time.time() - self._max_seconds, newest)).rowcount:
            self.has_garbage = True
        if self.used_bytes(sql) > self.max_bytes:
            from pathguard.journal.pruning import shrink_database

            shrink_database(self, sql, newest)

    def used_bytes(self, sql: sqlite3.Connection) -> int:
        pages = "SELECT (page_count - freelist_count) * page_size"
        pages += " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        return int(sql.execute(pages).fetchone()[0])

    def select(self, clauses: str, *parameters: object) -> list[Entry]:
        with self.database.reading() as sql:
            rows = sql.execute(f"SELECT {_COLUMNS} FROM {clauses}", parameters).fetchall()
        entries = []
        for *fields, undone, changes in rows:
            entries.append(entry := Entry._make((*fields, bool(undone))))
            entry.changes = changes
        return entries

    def entry(self, number: int) -> Entry:
        found = self.select("entries WHERE id = ? AND writer IS NULL", number) if 0 < number < 2**63 else []
        if not found:
            raise JournalError(f"The journal has no entry {number}. `pathguard log` lists those that it has.")
        return found[0]

    def unfinished(self) -> list[int]:
        return [entry.id for entry in self.select("entries WHERE writer IS NOT NULL ORDER BY id DESC")]

    def column(self, entry: int, name: str) -> Any:
        with self.database.reading() as sql:
            row = sql.execute(f"SELECT {name} FROM entries WHERE id = ?", (entry,)).fetchone()
        return row and row[0]

    def last_before(self, moment: float) -> int:
        """The id of the last entry before a time, or 0."""
        found = self.select("entries WHERE time < ? ORDER BY time DESC, id DESC LIMIT 1", moment)
        return found[0].id if found else 0

    def search(self, *, refusals: bool, path: str | None, after: int, limit: int | None) -> list[Entry]:
        """The newest entries that fit, oldest first. Each way walks an index in order, and stops."""
        wanted = "writer IS NULL" + " AND kind IN ('refusal', 'set aside')" * refusals
        most = -1 if limit is None else min(limit, 2**62)
        if path is None or path == self.project:
            table = "entries INDEXED BY refusals" if refusals else "entries NOT INDEXED"
            found = self.select(f"{table} WHERE id > ? AND {wanted} ORDER BY id DESC LIMIT ?", after, most)
        else:
            table = "paths CROSS JOIN entries ON id = entry"
            clauses = f"{table} WHERE path = ? AND entry > ? AND {wanted} ORDER BY entry DESC LIMIT ?"
            found = self.select(clauses, _REFUSED * refusals + self.stored(path), after, most)
        return found[::-1]


def _text(text: str) -> str:
    """SQLite takes no lone surrogate, and a log has no use for a megabyte."""
    short = text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "..."
    return short.encode(errors="backslashreplace").decode()
