"""What some steps amount to in the end, once each file has been followed through the moves.

An editor that saves `m` moves it to `m~`, writes a new `m` and removes `m~`. That amounts to a change of `m`.
It serves summaries, diffs and the cutting of entries. A rewind goes by the steps themselves.
"""

import os
import sqlite3
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import accumulate
from typing import Any, NamedTuple

from pathguard.journal.history import Passage, passages
from pathguard.journal.model import Category
from pathguard.journal.store import Store
from pathguard.sandbox.keeping import NOTHING, State

_MOST_MOVES = 10_000  # whose names are held in memory


class Change(NamedTuple):
    """`path` went from one state to another, or was moved there from `origin`."""

    path: str
    before: State
    after: State
    origin: str | None
    category: int
    is_lost: bool = False  # the journal lacks earlier contents
    first_row: int | None = None  # the step that has the contents of `before`
    last_row: int | None = None  # and of `after`

    @classmethod
    def of(cls, passage: Passage) -> "Change":
        steps = passage.steps
        rows = [step.row for step in steps if not step.before.is_mode_alone]
        states, is_lost = (passage.before, passage.after), any(step.is_lost for step in steps)
        return cls(passage.path, *states, passage.origin, steps[0].category, is_lost, *rows[:1], *rows[-1:])

    @property
    def is_idle(self) -> bool:
        return not self.origin and self.before.equals(self.after)

    def then(self, later: "Change") -> "Change":
        """Both as one, under this one's name."""
        category = _category_of_both(later.category, self.category)
        if self.is_idle:
            return later._replace(path=self.path, category=category)
        before, first_row, after, last_row = self.before, self.first_row, later.after, later.last_row
        if before.is_mode_alone:
            before, first_row = State(before.mode, later.before.digest), later.first_row
        if after.is_mode_alone:
            after, last_row = State(after.mode, self.after.digest), self.last_row
        is_lost = self.is_lost or later.is_lost
        return Change(self.path, before, after, None, category, is_lost, first_row, last_row)


def _category_of_both(own: int, other: int) -> int:
    """What has been a source file under any name counts as one."""
    return other if other == Category.SOURCE else own


def changes_in(store: Store, sql: sqlite3.Connection, entries: Sequence[int]) -> Iterator[Change]:
    """The steps of these entries, in the order in which they were taken."""
    return map(Change.of, passages(store, sql, entries))


class MovedNames:
    """The last parts of the names that some entries move from or to."""

    def __init__(self, sql: sqlite3.Connection, entries: Sequence[int]) -> None:
        moves = f"FROM steps WHERE entry IN ({', '.join(map(str, entries))}) AND origin IS NOT NULL"
        found = sql.execute(f"SELECT path, origin {moves} LIMIT {_MOST_MOVES}").fetchall()
        self._names = {os.path.basename(os.fsdecode(end)) for move in found for end in move}
        self._is_whole = len(found) < _MOST_MOVES

    def __bool__(self) -> bool:
        return bool(self._names)

    def may_have(self, path: str) -> bool:
        return not self._is_whole or os.path.basename(path) in self._names


def of_entries(store: Store, sql: sqlite3.Connection, entries: Sequence[int]) -> Iterator[Change]:
    """Build output is vast and only counted, so it is not followed through the moves of folders."""
    moved = MovedNames(sql, entries)
    if moved and _may_hide_source(sql, entries):
        yield from (change for change in changes_in(store, sql, entries) if not change.is_idle)
        return
    with closing(Net()) as net:
        for change in changes_in(store, sql, entries):
            if moved and (change.category != Category.OUTPUT or moved.may_have(change.path)):
                net.add(change)
            elif not change.is_idle:
                yield change
        yield from net.changes()


def _may_hide_source(sql: sqlite3.Connection, entries: Sequence[int]) -> bool:
    """Whether ignored names changed in a source folder that was moved, as after `mv src src.bak`.

    Those may be source files in the end. The moves are then the only sign of that, and must not cancel out.
    """
    steps = f"FROM steps WHERE entry IN ({', '.join(map(str, entries))})"
    moves = f"SELECT path, origin, after_mode {steps} AND origin IS NOT NULL AND category = {Category.SOURCE}"
    ends = {os.fsdecode(end) for *both, mode in sql.execute(moves) if stat.S_ISDIR(mode) for end in both}
    ignored = f"SELECT path {steps} AND category IN ({Category.IGNORED}, {Category.OUTPUT})"
    return bool(ends) and any(
        not ends.isdisjoint(accumulate(os.fsdecode(path).split("/"), "{}/{}".format))
        for (path,) in sql.execute(ignored)
    )


def of_changes(changes: Iterable[Change]) -> Iterator[Change]:
    with closing(Net()) as net:
        for change in changes:
            net.add(change)
        yield from net.changes()


_FIELDS = "was, mode, digest, new_mode, new_digest, category, is_lost, first_row, last_row"
_MARKS = ", ".join("?" * 10)
_TREE = "path = ?1 OR (path > ?2 AND path < ?3)"


class Net:
    """A row for each thing that has been touched, under the name that it has now.

    The row holds one `Change`, whose path is the name that the thing had at first. The rows lie in a database
    of their own, which SQLite spills to disk.
    """

    def __init__(self) -> None:
        self._sql = sqlite3.connect("")
        self._sql.execute(f"CREATE TABLE things (path PRIMARY KEY, {_FIELDS}) WITHOUT ROWID")
        self._sql.execute(f"CREATE TABLE results (path, {_FIELDS})")
        self._has_moved_folders = False
        self._last_parent = "", ""  # and its first name. Paths come sorted

    def close(self) -> None:
        self._sql.close()

    def add(self, change: Change) -> None:
        if change.origin:
            self._move(change, change.origin)
        elif earlier := self.get(change.path):
            self._put(change.path, earlier.then(change))
        else:
            self._put(change.path, change._replace(path=self._first_name(change.path)))

    def get(self, path: str) -> Change | None:
        row = self._sql.execute("SELECT * FROM things WHERE path = ?", (os.fsencode(path),)).fetchone()
        return _change(row[1:]) if row else None

    def contradicts(self, path: str, found: State) -> bool:
        """Whether these are contents that the changes so far cannot have left under that name."""
        if found.digest is None:
            return False
        if thing := self.get(path):
            is_of_its_kind = stat.S_IFMT(thing.after.mode) == stat.S_IFMT(found.mode)
            is_unread = is_of_its_kind and thing.after.digest is None  # only moved, or given a mode
            return not is_unread and thing.after.digest != found.digest
        for _, folder in self._above(path):  # only one that was there before holds things that have no row
            return not (folder.before.is_folder and folder.after.is_folder)
        return False

    def changes(self) -> Iterator[Change]:
        """By name. What has gone and what is new in its place make one change."""
        # A new thing goes by the name that its place had at first, and so sorts next to what it replaces.
        self._sql.create_function(
            "first_name", 1, lambda path: os.fsencode(self._first_name(os.fsdecode(path)))
        )
        placed = _FIELDS.replace("was", "CASE WHEN mode THEN was ELSE first_name(path) END")
        self._sql.execute(f"INSERT INTO results SELECT path, {placed} FROM things WHERE mode OR new_mode")
        gone: Change | None = None
        for path, *fields in self._sql.execute("SELECT * FROM results ORDER BY was, mode = 0, new_mode"):
            path, thing = os.fsdecode(path), _change(fields)
            if gone and gone.path == thing.path and not thing.before.mode:
                thing = gone.then(thing)
            elif gone:
                yield gone
            gone = None if thing.after.mode else thing
            if thing.before.mode and thing.after.mode and thing.path != self._first_name(path):
                yield Change(path, NOTHING, thing.before, thing.path, thing.category)
            if not gone and not thing.is_idle:
                yield thing._replace(path=path)
        if gone:
            yield gone

    def _move(self, move: Change, origin: str) -> None:
        moved, place = State(move.after.mode), self._first_name(origin)
        thing = self.get(origin) or Change(place, moved, moved, None, move.category)
        old, new = _tree(origin), _tree(move.path)
        # Only what has gone can be in the way.
        gone = f"SELECT path, {_FIELDS} FROM things WHERE ({_TREE}) AND mode AND NOT new_mode"
        self._sql.execute(f"INSERT INTO results {gone}", new)
        self._sql.execute(f"DELETE FROM things WHERE {_TREE}", new)
        if moved.is_folder:
            self._has_moved_folders, self._last_parent = True, ("", "")
            renaming = "UPDATE OR REPLACE things SET path = CAST(?4 || substr(path, length(?1) + 1) AS BLOB)"
            self._sql.execute(f"{renaming} WHERE {_TREE}", (*old, new[0]))
        self._put(move.path, thing._replace(category=_category_of_both(thing.category, move.category)))
        self._put(origin, Change(place, NOTHING, NOTHING, None, Category.IGNORED))

    def _first_name(self, path: str) -> str:
        """Of whatever lay in this place, before the folders above it were moved."""
        if not self._has_moved_folders:
            return path
        parent, _, name = path.rpartition("/")
        if self._last_parent[0] != parent:
            old = (each for each in self._above(path) if each[1].before.is_folder)
            first = next((thing.path + parent[len(folder) :] for folder, thing in old), parent)
            self._last_parent = parent, first
        return f"{self._last_parent[1]}/{name}"

    def _above(self, path: str) -> Iterator[tuple[str, Change]]:
        """The nearest first."""
        name, folders = os.fsencode(path), []
        while name := name.rpartition(b"/")[0]:
            folders.append(name)
        query = f"SELECT * FROM things WHERE path IN ({', '.join('?' * len(folders))}) ORDER BY path DESC"
        for folder, *fields in self._sql.execute(query, folders).fetchall():
            yield os.fsdecode(folder), _change(fields)

    def _put(self, path: str, thing: Change) -> None:
        was, before, after, _, *rest = thing
        row = os.fsencode(path), os.fsencode(was), *before[:2], *after[:2], *rest
        self._sql.execute(f"INSERT OR REPLACE INTO things VALUES ({_MARKS})", row)


def _tree(top: str) -> tuple[bytes, bytes, bytes]:
    name = os.fsencode(top)
    return name, name + b"/", name + b"0"  # the byte after the slash


def _change(fields: Sequence[Any]) -> Change:
    was, mode, digest, new_mode, new_digest, *rest = fields
    return Change(os.fsdecode(was), State(mode, digest), State(new_mode, new_digest), None, *rest)
