"""The project as it will be partway through a plan: the disk, under a table of what the plan has changed.

A row gives a name's planned state, or says where on disk the name is found today, or both. A name without a
row takes after the nearest folder above it that has one. The table is SQLite's, and so spills to disk.
"""

import os
import sqlite3
import stat
from collections.abc import Iterator
from typing import NamedTuple

from pathguard.base.paths import upward
from pathguard.guard.beneath import Changed
from pathguard.journal.disk import Disk
from pathguard.sandbox.keeping import NOTHING, State

_BELOW = "path > ?1 AND path < ?2"


class Found(NamedTuple):
    state: State
    source: int | None = None  # the step whose earlier contents these are
    real: str | None = None  # or where it is on disk
    is_behind_link: bool = False


def _below(folder: str) -> tuple[bytes, bytes]:
    name = os.fsencode(folder)
    return name + b"/", name + b"0"  # the byte after the slash


class Overlay:
    def __init__(self, sql: sqlite3.Connection, disk: Disk) -> None:
        self._sql = sql
        self._disk = disk
        self._is_empty = True
        self._absent = "\0"  # the last name that the disk lacked, with a slash. Paths come sorted
        sql.execute("DROP TABLE IF EXISTS temp.overlay")
        sql.execute("CREATE TEMP TABLE overlay (path PRIMARY KEY, mode, digest, source, real) WITHOUT ROWID")

    def find(self, path: str, *, mode_alone: bool = False, hash_large: bool = False) -> Found:
        real, source = path, None
        if row := self._nearest(path):
            above, mode, digest, source, on_disk = row
            rest = os.fsdecode(os.fsencode(path)[len(above) :])
            real = on_disk and os.fsdecode(on_disk) + rest
            if not rest and mode is not None:
                return Found(State(mode, digest), source, real)
            if not real:
                return Found(NOTHING, is_behind_link=stat.S_ISLNK(mode))
        if real.startswith(self._absent):
            return Found(NOTHING, None, real)
        try:
            state = (
                State(self._disk.mode(real)) if mode_alone else self._disk.look(real, hash_large=hash_large)
            )
        except Changed:
            return Found(NOTHING, is_behind_link=True)
        if not state.mode:
            self._absent = f"{real}/"
        return Found(State(state.mode, state.digest), None, real)

    def _nearest(self, path: str) -> sqlite3.Row | None:
        if self._is_empty:
            return None
        names = list(map(os.fsencode, upward(path)))
        query = (
            f"SELECT * FROM overlay WHERE path IN ({', '.join('?' * len(names))}) ORDER BY path DESC LIMIT 1"
        )
        row: sqlite3.Row | None = self._sql.execute(query, names).fetchone()
        return row

    def names_in(self, folder: str) -> Iterator[str]:
        rows = f"SELECT path, mode FROM overlay WHERE {_BELOW} AND NOT instr(substr(path, ?3), x'2f')"
        bounds = _below(folder)
        found = self._sql.execute(rows, (*bounds, len(bounds[0]) + 1))
        planned = {os.fsdecode(path.rpartition(b"/")[2]): mode != 0 for path, mode in found}
        yield from (name for name, exists in planned.items() if exists)
        if real := self.find(folder, mode_alone=True).real:
            yield from (name for name in self._disk.names_in(real) if name not in planned)

    def tree(self, top: str) -> Iterator[tuple[str, int]]:
        """Each entry's path below `top` ("" for that) and its mode, parents first."""
        pending = [""]
        while pending:
            mode = self.find(top + (below := pending.pop()), mode_alone=True).state.mode
            yield below, mode
            if stat.S_ISDIR(mode):
                pending += [f"{below}/{name}" for name in self.names_in(top + below)]

    def take_rows(self, select: str, parameters: tuple[object, ...]) -> None:
        """From a query that gives this table's columns."""
        self._sql.execute(f"INSERT OR REPLACE INTO overlay {select}", parameters)
        self._is_empty = False

    def put(self, path: str, state: State, source: int | None = None) -> None:
        """For a name that keeps nothing of what it held."""
        self._sql.execute(f"DELETE FROM overlay WHERE {_BELOW}", _below(path))
        self.take_rows("VALUES (?, ?, ?, ?, NULL)", (os.fsencode(path), state.mode, state.digest, source))

    def move(self, source: str, to: str) -> None:
        old, new = os.fsencode(source), os.fsencode(to)
        row = self._sql.execute("SELECT * FROM overlay WHERE path = ?", (old,)).fetchone()
        row = row or (old, None, None, None, os.fsencode(self.find(source, mode_alone=True).real or ""))
        self.put(to, NOTHING)
        self.take_rows("VALUES (?, ?, ?, ?, ?)", (new, *row[1:]))
        renaming = f"UPDATE overlay SET path = CAST(?3 || substr(path, ?4) AS BLOB) WHERE {_BELOW}"
        self._sql.execute(renaming, (*_below(source), new, len(old) + 1))
        self.put(source, NOTHING)
