"""A rewind's operations, in a temporary table, so that a large plan takes no more memory than a small one.

A plan is made in *rounds*, and names a path at most once in each. A round's removals come first, each folder
after what it holds. Then come its other changes, each folder before what it holds. A move is a round alone.
"""

import os
import sqlite3
import stat
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

from pathguard.journal.model import Category
from pathguard.journal.restoring import require_intact
from pathguard.journal.store import Store
from pathguard.sandbox.keeping import State

_KIND = 0o170000
_REMOVES_FOLDER = f"mode & {_KIND} = {stat.S_IFDIR} AND new_mode & {_KIND} != {stat.S_IFDIR}"
_STAYS = f"(origin IS NOT NULL OR (mode & {_KIND} = new_mode & {_KIND} AND mode != {stat.S_IFLNK}))"
_FIELDS = (
    "path, mode, digest, new_mode, new_digest, source, real, origin, category, clearance, is_forced, entry"
)
_ORDERED = f"""
    SELECT round, {_FIELDS} FROM (
        SELECT round, 0 AS turn, path, mode, digest, 0 AS new_mode, NULL AS new_digest, NULL AS source, real,
            origin, category, clearance, is_forced, entry
        FROM planned WHERE mode AND NOT {_STAYS}
        UNION ALL
        SELECT round, 1, path, mode * {_STAYS}, CASE WHEN {_STAYS} THEN digest END, new_mode, new_digest,
            source, real, origin, category, clearance, is_forced, entry
        FROM planned WHERE new_mode
    )
    ORDER BY round, turn, CASE turn WHEN 0 THEN path END DESC, path
"""
_PAGE = 1000


class Operation(NamedTuple):
    """`path` goes from `current` to `wanted`, or is moved there from `origin`."""

    path: str
    current: State
    wanted: State
    source: int | None  # the step whose earlier contents are wanted
    real: str | None  # if only its mode changes: where it is on disk today, or "" if the plan makes it
    origin: str | None
    category: int
    clearance: int
    is_forced: bool  # it overwrites someone else's change
    entry: int  # that it takes back

    @property
    def is_chmod(self) -> bool:
        return self.real is not None


def _row(operation: Operation) -> tuple[object, ...]:
    path, current, wanted, source, real, origin, *rest = operation
    places = None if real is None else os.fsencode(real), origin and os.fsencode(origin)
    return os.fsencode(path), *current[:2], *wanted[:2], source, *places, *rest


def _operation(row: sqlite3.Row) -> Operation:
    path, mode, digest, new_mode, new_digest, source, real, origin, *rest = row
    places = None if real is None else os.fsdecode(real), origin and os.fsdecode(origin)
    return Operation(
        os.fsdecode(path), State(mode, digest), State(new_mode, new_digest), source, *places, *rest
    )


class Draft:
    """The plan while it is being made. Each method is about the present round."""

    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql
        self._round = 0
        sql.execute("DROP TABLE IF EXISTS temp.planned")
        sql.execute(f"CREATE TEMP TABLE planned (round, {_FIELDS}, PRIMARY KEY (round, path)) WITHOUT ROWID")

    def next_round(self) -> None:
        self._round += 1

    def add(self, operations: Iterable[Operation]) -> None:
        """A second operation on a name changes only what is wanted there."""
        wanted = "(new_mode, new_digest, source, real) = (?4, ?5, ?6, NULL), is_forced = is_forced OR ?11"
        marks = ", ".join(f"?{number + 1}" for number in range(12))
        adding = (
            f"INSERT INTO planned VALUES ({self._round}, {marks}) ON CONFLICT (round, path) DO UPDATE SET"
        )
        self._sql.executemany(f"{adding} {wanted}", map(_row, operations))

    def drop(self, path: str) -> None:
        self._sql.execute(
            "DELETE FROM planned WHERE round = ? AND path = ?", (self._round, os.fsencode(path))
        )

    @property
    def certain_outcomes(self) -> tuple[str, tuple[int]]:
        """A query for `Overlay.take_rows`. A folder's removal is not certain: it may have gained entries."""
        outcomes = "SELECT path, new_mode, new_digest, source, real FROM planned"
        return f"{outcomes} WHERE round = ? AND NOT ({_REMOVES_FOLDER})", (self._round,)

    def first_creations(self) -> list[Operation]:
        """One for each folder in which something is made, unless that folder is itself being made."""
        made = "SELECT path, new_mode FROM planned WHERE round = ? AND new_mode AND NOT mode ORDER BY path"
        seen: set[bytes] = set()
        firsts = []
        for path, mode in self._sql.execute(made, (self._round,)):
            if (folder := path.rpartition(b"/")[0]) not in seen:
                firsts.append(path)
            seen.update((folder, path) if stat.S_ISDIR(mode) else (folder,))
        one = f"SELECT {_FIELDS} FROM planned WHERE round = ? AND path = ?"
        return [_operation(self._sql.execute(one, (self._round, path)).fetchone()) for path in firsts]

    def folder_removals(self) -> Iterator[Operation]:
        """Innermost first. The round may be changed meanwhile."""
        query = f"SELECT {_FIELDS} FROM planned WHERE round = ? AND path < ? AND {_REMOVES_FOLDER}"
        last = b"0"  # after every path
        while row := self._sql.execute(f"{query} ORDER BY path DESC LIMIT 1", (self._round, last)).fetchone():
            last = row[0]
            yield _operation(row)

    def finish(self, store: Store) -> "Plan":
        self._sql.execute("DROP TABLE IF EXISTS temp.plan")
        self._sql.execute(f"CREATE TEMP TABLE plan AS {_ORDERED}")
        return Plan(store, self._sql.execute("SELECT count(*) FROM plan").fetchone()[0])


class Plan:
    """It is valid while the journal's lock is held."""

    def __init__(self, store: Store, length: int) -> None:
        self._store = store
        self.length = length

    def require_intact(self) -> None:
        """Check all the stored contents that it needs."""
        needed = """SELECT plan.path, new_mode, new_digest, before_data, before_kept
            FROM plan LEFT JOIN steps ON steps.id = source
            WHERE source AND new_digest IS NOT NULL AND real IS NULL"""
        with self._store.database.reading() as sql, closing(sql.execute(needed)) as rows:
            for path, *stored in rows:
                require_intact(self._store, os.fsdecode(path), State(*stored))

    def restored_in_git(self) -> list[str]:
        """Other than objects, which can be very many."""
        files = f"SELECT path FROM plan WHERE category = {Category.GIT} AND new_digest IS NOT NULL"
        with self._store.database.reading() as sql:
            return [os.fsdecode(path) for (path,) in sql.execute(files) if b".git/objects/" not in path]

    def names_in_git(self) -> set[str]:
        """All that it touches there, other than objects."""
        names = f"SELECT path, origin FROM plan WHERE category = {Category.GIT} AND NOT instr(path, ?)"
        with self._store.database.reading() as sql:
            return {
                os.fsdecode(name) for row in sql.execute(names, (b".git/objects/",)) for name in row if name
            }

    def __iter__(self) -> Iterator[tuple[int, Operation]]:
        """Each with its round. No query stays open, since the reader commits as it goes."""
        for start in range(0, self.length, _PAGE):
            with self._store.database.reading() as sql:
                page = "SELECT * FROM plan WHERE rowid > ? ORDER BY rowid LIMIT ?"
                rows = sql.execute(page, (start, _PAGE)).fetchall()
            for row in rows:
                yield row[0], _operation(row[1:])
