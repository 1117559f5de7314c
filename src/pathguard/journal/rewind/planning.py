"""Working out what takes some entries back, and what is in the way, without touching the project."""

import os
import sqlite3
import stat
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from pathguard.base.display import quoted
from pathguard.git.layout import object_store_of
from pathguard.guard.gate import Gate
from pathguard.journal.clearance import Judge
from pathguard.journal.disk import Disk
from pathguard.journal.errors import JournalError
from pathguard.journal.history import Passage, passages
from pathguard.journal.model import Category, Clearance
from pathguard.journal.restoring import can_be_made
from pathguard.journal.rewind.git_terms import is_scratch
from pathguard.journal.rewind.indexes import Staged, is_of_an_index
from pathguard.journal.rewind.overlay import Found, Overlay
from pathguard.journal.rewind.plan import Draft, Operation, Plan
from pathguard.journal.rewind.refs import PackedRefs
from pathguard.journal.rewind.tracing import Trace, trace
from pathguard.journal.store import Store
from pathguard.sandbox.keeping import MAX_HASHED_BYTES, NOTHING, UNKNOWN, State


class Fault(Enum):
    CHANGED = "{} has changed since entry {}"
    REMOVED = "{} has been removed since entry {}"
    MADE_AGAIN = "{} has been made again since entry {}"
    GAINED = "{} has gained files since entry {}"
    NO_FOLDER = "{} is no longer a folder, as it was in entry {}"
    UNFINISHED = "{} has changed, and entry {} did not record how it left the file"
    OPEN = "a running program has {} open for writing, and would not see entry {} taken back: stop it first"
    LOST = "the journal does not have what {} held before entry {}"
    PACKED = "git has packed {} since entry {}, so its earlier value is unknown: see `git reflog`"

    @property
    def is_gap(self) -> bool:
        """Force then leaves the name as it is."""
        return self in (Fault.LOST, Fault.PACKED)


class Conflict(NamedTuple):
    fault: Fault
    path: str
    entry: int


class Planner:
    """The plan is what `force` would do. Without it, a plan that has conflicts is not carried out."""

    def __init__(self, gate: Gate, store: Store, sql: sqlite3.Connection, disk: Disk) -> None:
        self.conflicts: dict[str, Conflict] = {}
        self.interim: dict[int, str] = {}  # entries that begin with someone else's version of a file
        self._gate = gate
        self._store = store
        self._sql = sql
        self._disk = disk
        self._judge = Judge(gate)
        self._overlay = Overlay(sql, disk)
        self._draft = Draft(sql)
        self._packed = PackedRefs(gate, disk)
        self._new_object_stores: set[str] = set()

    def plan(self, entries: Sequence[int]) -> Plan:
        all_passages = passages(self._store, self._sql, entries, last_first=True)
        for _, segment in groupby(all_passages, attrgetter("segment")):
            for is_move, some in groupby(segment, lambda passage: passage.origin is not None):
                if is_move:
                    self._move_back(next(some))
                else:
                    self._round(filter(None, map(self._restoration, some)))
        return self._draft.finish(self._store)

    def contents_afterwards(self, path: str) -> bytes | None:
        """Of a small file, once the plan is carried out."""
        found = self._overlay.find(path)
        if found.source and found.state.digest:
            state = self._store.contents_before(found.source, found.state)
            return (
                self._store.vault.look(state.kept, inline=MAX_HASHED_BYTES).data if state.kept else state.data
            )
        return self._disk.look(found.real, inline=MAX_HASHED_BYTES).data if found.real else None

    def _round(self, operations: Iterable[Operation]) -> None:
        self._draft.next_round()
        self._draft.add(operations)
        self._overlay.take_rows(*self._draft.certain_outcomes)
        for creation in self._draft.first_creations():
            self._make_way(creation)
        for removal in self._draft.folder_removals():
            self._remove_folder(removal)

    def _note(self, fault: Fault, path: str, entry: int) -> None:
        if fault.is_gap or path not in self.conflicts:
            self.conflicts[path] = Conflict(fault, path, entry)

    def _note_interim(self, row: int, category: int, after: int) -> None:
        """Force keeps only what is on disk. A version from between two entries stays in the later one."""
        found = self._sql.execute("SELECT entry, path FROM steps WHERE id = ?", (row,)).fetchone()
        if found[0] != after and category in (Category.SOURCE, Category.IGNORED):
            self.interim.setdefault(found[0], self._store.canonical(found[1]))

    def _behind_link(self, path: str) -> JournalError:
        return JournalError(f"A folder above {quoted(self._store.relative(path))} has become a link.")

    def _restoration(self, passage: Passage) -> Operation | None:
        path, first, last = passage.path, passage.steps[0], passage.steps[-1]
        found = self._overlay.find(
            path, hash_large=last.after.digest is not None and not last.after.is_stamped
        )
        if found.is_behind_link and last.after not in (NOTHING, UNKNOWN):
            raise self._behind_link(path)
        current, (wanted, source, conflict, interim) = found.state, self._trace(passage, found)
        wanted = wanted if can_be_made(wanted.mode) else NOTHING
        if first.category == Category.GIT and last.after.digest and not current.mode and found.real:
            if (packed := self._packed.digest_as_loose(found.real)) and not wanted.mode:
                self._note(Fault.PACKED, path, last.entry)
            elif packed == last.after.digest:  # a loose ref overrides it
                conflict = trace(last.after, passage.steps).conflict
        for row in interim:
            self._note_interim(row, first.category, first.entry)
        if self._is_object_to_leave(passage, current, wanted) or current.equals(wanted):
            return None
        if conflict and first.category == Category.GIT and is_scratch(self._gate, path):
            return None
        # What a command made may go again, even if its name has come to be protected.
        is_own = not (wanted.mode or conflict) and first.clearance == Clearance.COMMAND
        clearance = int(Clearance.COMMAND_GUARDED) if is_own else first.clearance
        if current.mode and stat.S_IFMT(current.mode) != stat.S_IFMT(wanted.mode):
            self._judge.check(path, current.mode, "delete", clearance)
        if wanted.mode:
            self._judge.check(path, wanted.mode, "write", clearance)
        if source and source.is_lost:
            self._note(Fault.LOST, path, source.entry)
            return None
        is_chmod = current.has_contents_of(wanted) and (source is None or wanted.digest is None)
        # A file is restored as a new inode. A database that went on with the old one would undo the rewind.
        is_replaced = current.digest and not is_chmod and first.clearance != Clearance.GUARD
        if is_replaced and found.real and self._disk.is_being_written(found.real):
            self._note(Fault.OPEN, path, last.entry)
        if conflict:
            step, state = conflict
            fault = (
                Fault.UNFINISHED if step.after == UNKNOWN else Fault.CHANGED if state.mode else Fault.REMOVED
            )
            self._note(
                fault, (state.mode and found.real) or path, step.entry
            )  # by the name that it has today
        real = (found.real or "") if is_chmod else None
        kept_in = source.row if source else found.source
        return Operation(
            path, current, wanted, kept_in, real, None, first.category, clearance, bool(conflict), last.entry
        )

    def _trace(self, passage: Passage, found: Found) -> Trace:
        traced = trace(found.state, passage.steps, found.source)
        if not (traced.conflict and is_of_an_index(passage)):
            return traced
        staged = Staged(self._gate, self._store, passage.path)
        if not (changes := staged.real_changes(passage.steps)):
            return Trace(found.state, None, None)
        if found.source:
            staged.of(self._store.step(found.source).before)
        elif found.real:
            staged.of(self._disk.look(found.real, inline=MAX_HASHED_BYTES))
        wanted = next(step for step in passage.steps if step.row == changes[0].row)
        return Trace(wanted.before, wanted, trace(staged.of(found.state), changes).conflict)

    def _is_object_to_leave(self, passage: Passage, current: State, wanted: State) -> bool:
        """Later commits may need a git object, so none is removed unless its whole store goes. And one that
        git has made again is as good as the old."""
        if passage.steps[0].category != Category.GIT or "/objects" not in passage.path:
            return False
        git_folder = self._gate.rulebook.as_last_found().place(passage.path, True).git_folder
        if (objects := git_folder and object_store_of(passage.path, git_folder)) is None:
            return False
        if objects == passage.path:
            self._new_object_stores |= set() if wanted.mode else {objects}
            return False
        if wanted.mode:
            return bool(current.mode) and not passage.after.mode
        return objects not in self._new_object_stores

    def _make_way(self, below: Operation) -> None:
        """A folder that has been removed since is made again."""
        folder, missing = below.path, []
        while not (found := self._overlay.find(folder := os.path.dirname(folder))).state.is_folder:
            if found.is_behind_link or stat.S_ISLNK(found.state.mode):
                raise self._behind_link(below.path)
            missing.append((folder, found.state))
        wanted = State(found.state.mode & ~stat.S_ISVTX)
        for folder, current in reversed(missing):
            self._judge.check(folder, wanted.mode, "write", below.clearance)
            if current.mode:
                self._judge.check(folder, current.mode, "delete", below.clearance)
                self._note(Fault.NO_FOLDER, folder, below.entry)
            self._draft.add([_beside(below, folder, current, wanted)])
            self._overlay.take_rows("VALUES (?, ?, NULL, NULL, NULL)", (os.fsencode(folder), wanted.mode))

    def _remove_folder(self, removal: Operation) -> None:
        path = removal.path
        if next(self._overlay.names_in(path), None) is not None:
            # Half a repository is worse than either a whole one or none.
            if not removal.wanted.mode and os.path.basename(path) != ".git":
                self._draft.drop(path)
                return
            self._note(Fault.GAINED, path, removal.entry)
            self._draft.add([each for each in self._clearing(path, removal) if each.path != path])
        self._overlay.put(path, removal.wanted, removal.source)

    def _clearing(self, top: str, cause: Operation) -> Iterator[Operation]:
        for below, mode in self._overlay.tree(top):
            self._judge.check(top + below, mode, "delete", cause.clearance)
            found = self._overlay.find(top + below)
            if found.source and found.state.digest:
                self._note_interim(found.source, cause.category, cause.entry)
            yield _beside(cause, top + below, found.state, NOTHING)

    def _move_back(self, passage: Passage) -> None:
        path, origin, step = passage.path, passage.origin or "", passage.steps[0]
        moved, occupant = (self._overlay.find(name, mode_alone=True) for name in (path, origin))
        if step.after == UNKNOWN and (occupant.state.mode or not moved.state.mode):
            return  # its broker was killed before it made the move
        if moved.is_behind_link or occupant.is_behind_link:
            raise self._behind_link(path if moved.is_behind_link else origin)
        if not moved.state.mode:
            if not occupant.state.mode:  # else it is back already
                self._note(Fault.REMOVED, path, step.entry)
            return
        self._judge.check_move(path, origin, self._overlay.tree(path), step.clearance)
        move = Operation(
            origin, NOTHING, moved.state, None, None, path, step.category, step.clearance, False, step.entry
        )
        self._draft.next_round()
        if occupant.state.mode:
            self._note(Fault.MADE_AGAIN, origin, step.entry)
            self._draft.add(list(self._clearing(origin, move)))
        self._make_way(move)
        self._draft.next_round()
        self._draft.add([move])
        self._overlay.move(path, origin)


def _beside(cause: Operation, path: str, current: State, wanted: State) -> Operation:
    """An operation that is needed only to make room for another."""
    return cause._replace(
        path=path,
        current=current,
        wanted=wanted,
        source=None,
        real=None,
        origin=None,
        is_forced=bool(current.mode),
    )
