"""Entries and steps in the database."""

import os
import sqlite3
import time
from collections.abc import Iterable, Sequence
from typing import Any

from pathguard.base.paths import contains
from pathguard.journal import deltas
from pathguard.journal.database import Database
from pathguard.journal.errors import JournalError
from pathguard.journal.model import Entry, Kind, State, Step

_COLUMNS = "id, time, kind, source, summary, rule, note, undone"
_LONGEST_TEXT = 4000
_DEEPEST_INDEXED = 32
_REFUSED = b"\0"  # before a path, which cannot hold one


class Store:
    def __init__(self, database: Database, project: str, max_bytes: int, max_seconds: float) -> None:
        self.database = database
        self.project = project
        self.max_bytes = max_bytes
        self._max_seconds = max_seconds

    def relative(self, path: str) -> str:
        """Paths in the project are stored from its root, and others in full."""
        return path[len(self.project) :].lstrip("/") or "." if contains(self.project, path) else path

    def _stored(self, path: str) -> bytes:
        return os.fsencode(self.relative(path))

    def _canonical(self, stored: bytes) -> str:
        return os.path.join(self.project, os.fsdecode(stored))

    def add(self, sql: sqlite3.Connection, kind: Kind, source: str, summary: str, **columns: object) -> int:
        # Never before the last entry, whatever the clock did: a time then maps to a range of ids.
        now = max(time.time(), sql.execute("SELECT coalesce(max(time), 0) FROM entries").fetchone()[0])
        values = {"time": now, "kind": kind, "source": _text(source), "summary": _text(summary), **columns}
        marks = ", ".join("?" * len(values))
        cursor = sql.execute(
            f"INSERT INTO entries ({', '.join(values)}) VALUES ({marks})", [*values.values()]
        )
        assert cursor.lastrowid
        return cursor.lastrowid

    def record(
        self, kind: Kind, source: str, summary: str, *, rule: str | None = None, path: str | None = None
    ) -> int:
        """Add an entry that has no steps."""
        with self.database.writing() as sql:
            entry = self.add(sql, kind, source, summary, rule=rule and _text(rule))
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
        names = set()
        for path in paths:
            parts = self._stored(path).split(b"/")
            names |= {b"/".join(parts[:end]) for end in (*range(1, min(len(parts), _DEEPEST_INDEXED)), None)}
        if is_refusal:  # or finding a busy folder's few refusals would mean reading all its changes
            names |= {_REFUSED + name for name in names}
        sql.executemany("INSERT OR IGNORE INTO paths VALUES (?, ?)", [(name, entry) for name in names])

    def paths(self, entry: int) -> list[str]:
        """What a change concerns, whether or not its steps are kept."""
        with self.database.reading() as sql:
            rows = sql.execute("SELECT path FROM paths WHERE entry = ?", (entry,)).fetchall()
        return [self._canonical(row[0]) for row in rows]

    def add_steps(self, sql: sqlite3.Connection, entry: int, steps: Sequence[Step]) -> int:
        """Returns the last one's row."""
        for path, before, after, origin in steps:
            delta = None if after.data is None else deltas.pack(before.data or b"", after.data)
            cursor = sql.execute(
                "INSERT INTO steps VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    *(entry, self._stored(path), origin and self._stored(origin)),
                    *(before.mode, before.digest, after.digest, before.data, delta, after.mode),
                ),
            )
        self.index_paths(sql, entry, (path for step in steps for path in (step.path, step.origin) if path))
        assert cursor.lastrowid
        return cursor.lastrowid

    def forget_last_steps(self, entry: int, count: int) -> bool:
        """A step that has been taken back must not be looked at again: its names may mean other files now."""
        last = "SELECT id FROM steps WHERE entry = ? ORDER BY id DESC LIMIT ?"
        try:
            with self.database.writing() as sql:
                sql.execute(f"DELETE FROM steps WHERE id IN ({last})", (entry, count))
        except JournalError:
            return False
        return True

    def steps(self, entry: int) -> list[Step]:
        columns = (
            "path, origin, before_mode, before_digest, before_data, after_mode, after_digest, after_data"
        )
        with self.database.reading() as sql:
            rows = sql.execute(
                f"SELECT {columns} FROM steps WHERE entry = ? ORDER BY id", (entry,)
            ).fetchall()
        steps = []
        for path, origin, *before, mode, digest, delta in rows:
            after = State(mode, digest, delta and deltas.unpack(before[2] or b"", delta))
            steps.append(
                Step(self._canonical(path), State(*before), after, origin and self._canonical(origin))
            )
        return steps

    def prune(self, sql: sqlite3.Connection, newest: int) -> None:
        """Drop the oldest entries while the journal is too old or too large. Their pages are used again."""
        old = "id < ? AND writer IS NULL"
        sql.execute(
            f"DELETE FROM entries WHERE time < ? AND +{old}", (time.time() - self._max_seconds, newest)
        )
        pages = "SELECT (page_count - freelist_count) * page_size"
        pages += " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        oldest = f"DELETE FROM entries WHERE id = (SELECT min(id) FROM entries WHERE {old})"
        while sql.execute(pages).fetchone()[0] > self.max_bytes and sql.execute(oldest, (newest,)).rowcount:
            pass

    def select(self, clauses: str, *parameters: object) -> list[Entry]:
        with self.database.reading() as sql:
            rows = sql.execute(f"SELECT {_COLUMNS} FROM {clauses}", parameters).fetchall()
        return [Entry(*row)._replace(undone=bool(row[-1])) for row in rows]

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
            found = self.select(clauses, _REFUSED * refusals + self._stored(path), after, most)
        return found[::-1]


def _text(text: str) -> str:
    """SQLite takes no lone surrogate, and a log has no use for a megabyte."""
    short = text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "..."
    return short.encode(errors="backslashreplace").decode()
