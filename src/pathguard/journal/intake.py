"""Taking the brokers' intent logs into the database. Whoever next uses the journal does it.

A batch goes in by one transaction, which also lists it in `taken`. Its file is removed afterwards, so a kill
at any point neither loses the batch nor enters it twice.
"""

import fcntl
import mmap
import os
import sqlite3
import stat
import time
from collections.abc import Iterator
from contextlib import suppress

from pathguard.guard.gate import Gate
from pathguard.journal import pruning, tally
from pathguard.journal.categories import Categories
from pathguard.journal.cutting import Cutter
from pathguard.journal.model import Category, Clearance, Entry, Step
from pathguard.journal.net import Change
from pathguard.journal.store import IS_CHANGING, Store
from pathguard.sandbox import intents
from pathguard.sandbox.intents import Batch, Record, Type
from pathguard.sandbox.keeping import UNKNOWN, State

PAUSE_SECONDS = 10  # a command's changes after such a pause get an entry of their own
ENTRY_SECONDS = 300  # and so do those of a command that never pauses
_ABANDONED_SECONDS = 3600
# The rows from the making of a folder to its move, if it has not been moved or removed between them.
_MADE_AND_MOVED = """
    SELECT made.id, moved.id FROM steps AS moved, steps AS made
    WHERE moved.entry = :entry AND moved.origin = :origin AND moved.path = :path
    AND made.origin IS NULL AND NOT made.before_mode AND made.id = (
        SELECT max(id) FROM steps WHERE entry = :entry AND id < moved.id AND :origin IN (path, origin)
        AND NOT (before_mode AND after_mode)
    )"""
_IGNORE_WHAT_IT_MADE = f"""
    UPDATE steps SET category = {Category.IGNORED}
    WHERE entry = :entry AND category = {Category.SOURCE} AND id BETWEEN :made AND :moved AND (
        id IN (:made, :moved)
        OR origin IS NULL AND NOT before_mode AND substr(path, 1, length(:inside)) = :inside
    )"""
_Recorded = tuple[Record, Record | None]  # a step's beginning and its end


def take_in(gate: Gate, store: Store) -> None:
    folder = f"{store.state}/{intents.FOLDER}"
    for name in sorted(os.listdir(folder)):
        path = f"{folder}/{name}"
        if not _is_sealed(path):
            continue
        with store.database.writing() as sql:
            pending = os.listdir(folder)  # again, now that nobody else is at it
            taken = {batch for (batch,) in sql.execute("SELECT batch FROM taken")}
            sql.executemany("DELETE FROM taken WHERE batch = ?", zip(taken.difference(pending)))
            if name in pending and name not in taken:
                with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
                    _Intake(gate, store, sql, Batch.named(name), content).run()
                sql.execute("INSERT INTO taken VALUES (?)", (name,))
        with suppress(FileNotFoundError):
            os.unlink(path)


def _is_sealed(path: str) -> bool:
    try:
        Batch.named(os.path.basename(path))
        with open(path, "rb", buffering=0) as file:
            if (status := os.fstat(file.fileno())).st_size:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            elif time.time() - status.st_mtime > _ABANDONED_SECONDS:  # else its broker is about to lock it
                os.unlink(path)
            return status.st_size > 0
    except (BlockingIOError, FileNotFoundError, ValueError):
        return False


class _Intake:
    def __init__(
        self, gate: Gate, store: Store, sql: sqlite3.Connection, batch: Batch, content: mmap.mmap
    ) -> None:
        self._gate = gate
        self._store = store
        self._sql = sql
        self._batch = batch
        self._content = content
        self._categories = Categories(gate, sql)
        self._begun: list[Record] = []
        self._ends: dict[int, Record] = {}
        self._denied: set[bytes] = set()
        self._moved_folders: list[tuple[str, str]] = []  # those that count as source
        self._last_time = batch.began_us / 1e6
        for record in intents.records(content):
            self._last_time = max(self._last_time, record.time)
            if record.type in (Type.BEFORE, Type.MOVE):
                self._begun.append(record)
            elif record.type == Type.DENIED:
                self._denied.add(record.path)
            else:
                self._ends[record.number] = record

    def run(self) -> None:
        store, sql = self._store, self._sql
        steps = [(record, self._ends.pop(record.number, None)) for record in self._begun]
        changes = [(record, end) for record, end in steps if not _is_idle(record, end)]
        store.has_garbage |= any(record.is_in_vault for record in self._begun)
        touched = self._end_earlier_steps()
        if changes or self._denied:
            for entry, part in self._entries_for(changes):
                touched.add(entry)
                store.add_steps(sql, entry, self._steps(part))
                while self._moved_folders:
                    self._sort_by_last_name(entry, *self._moved_folders.pop(0))
                sql.execute("UPDATE entries SET ended = ? WHERE id = ?", (self._last_time, entry))
            sql.execute("UPDATE entries SET denied = denied + ? WHERE id = ?", (len(self._denied), entry))
        for entry in touched:
            tally.refresh(store, sql, entry)
        if touched:
            store.prune(sql, min(touched))
        if any(record.is_in_vault for record, _ in changes):
            pruning.shrink_vault(store, sql)

    def _end_earlier_steps(self) -> set[int]:
        """Those of files that stayed open for writing. Returns their entries."""
        entries = set()
        for number, end in self._ends.items():
            search = "SELECT id, entry, category FROM steps WHERE ticket = ?"
            for row, entry, category in self._sql.execute(search, (self._ticket(number),)).fetchall():
                self._store.end_step(self._sql, row, self._end_state(end, category), end.time)
                entries.add(entry)
        return entries

    def _entries_for(self, changes: list[_Recorded]) -> Iterator[tuple[int, list[_Recorded]]]:
        """The command's latest entry, or new ones that continue it, each with its part of the batch."""
        store, sql, root, began = self._store, self._sql, self._batch.entry, self._batch.began_us / 1e6
        own = "kind = 'command' AND id >= ?1 AND (id = ?1 OR subject = ?1)"
        found = store.select(f"entries NOT INDEXED WHERE {own} ORDER BY id DESC LIMIT 1", root)
        outlines = [self._outline(*change) for change in changes]
        cutter = Cutter(self._gate, store, outlines, lambda at: self._state(changes[at][0]))
        latest = found[0].id if found and self._can_go_on(found[0], began) else None
        if latest and cutter.can_follow(sql, latest):
            yield latest, changes
            return
        # The first cut falls at the start of the batch, which is a pause and not halfway through `rm -r`.
        unused = latest if latest and not store.column(latest, "ended") else None
        source, line = (found[0].source, found[0].summary) if found else ("sandbox", "a command")
        for part in cutter.parts():
            start = changes[part.start][0].time if part.start else began
            when = max(start, sql.execute("SELECT coalesce(max(time), 0) FROM entries").fetchone()[0])
            columns = {"time": when, "subject": root, "note": f"continues {root}"}
            yield unused or store.add(sql, "command", source, line, **columns), changes[part]
            unused = None

    def _can_go_on(self, latest: Entry, began: float) -> bool:
        is_fresh = began - (self._store.column(latest.id, "ended") or latest.time) < PAUSE_SECONDS
        others = f"entries NOT INDEXED WHERE id > ? AND time < ? AND {IS_CHANGING} LIMIT 1"
        return (
            is_fresh
            and not latest.undone
            and began - latest.time < ENTRY_SECONDS
            and not self._store.select(others, latest.id, began)
        )

    def _outline(self, record: Record, end: Record | None) -> Change:
        """Without contents or a true category."""
        origin = os.fsdecode(self._state(record).data or b"") if record.type == Type.MOVE else None
        before, after = State(record.mode, record.digest), State(end.mode, end.digest) if end else UNKNOWN
        return Change(os.fsdecode(record.path), before, after, origin, Category.SOURCE)

    def _steps(self, changes: list[_Recorded]) -> Iterator[Step]:
        for record, end in changes:
            path, before, origin = os.fsdecode(record.path), self._state(record), None
            is_folder = stat.S_ISDIR(record.mode or (end.mode if end else 0))
            if record.type == Type.MOVE:
                origin, before = os.fsdecode(before.data or b""), State()
                category = self._categories.of_move((origin, path), is_folder, record.is_guarded)
                self._moved_folders += [(origin, path)] * (is_folder and category is Category.SOURCE)
            else:
                category = self._categories.of_step(path, before, is_folder, record.is_guarded)
            clearance = Clearance.COMMAND_GUARDED if record.is_guarded else Clearance.COMMAND
            if end:
                after, ended, ticket = self._end_state(end, category), end.time, None
            else:
                after, ended, ticket = UNKNOWN, None, self._ticket(record.number)
                if before.kept:  # its broker may have died with the file still under its name
                    self._store.vault.make_private(before.kept)
            yield Step(path, before, after, origin, int(category), int(clearance), record.time, ended, ticket)

    def _sort_by_last_name(self, entry: int, origin: str, path: str) -> None:
        """pytest fills its cache under a passing name, which no ignore file lists, and then renames it."""
        if self._categories.is_source_folder(path):
            return
        old, new = self._store.stored(origin), self._store.stored(path)
        names = {"entry": entry, "origin": old, "inside": old + b"/", "path": new}
        for made, moved in self._sql.execute(_MADE_AND_MOVED, names).fetchall():
            self._sql.execute(_IGNORE_WHAT_IT_MADE, names | {"made": made, "moved": moved})

    def _state(self, record: Record) -> State:
        data = self._content[record.data_at : record.data_at + record.data_length]
        if record.is_in_vault:
            return State(record.mode, record.digest, None, data.decode(), record.size)
        is_at_hand = data or (record.digest and len(record.digest) == 32 and not record.size)
        return State(record.mode, record.digest, data if is_at_hand else None, None, record.size)

    def _end_state(self, end: Record, category: int) -> State:
        """New contents serve only `diff`, which shows source files, and the comparing of git's index."""
        if category == Category.SOURCE or (category == Category.GIT and end.data_length):
            return self._state(end)
        return State(end.mode, end.digest)

    def _ticket(self, number: int) -> str:
        return f"{self._batch.run}.{number}"


def _is_idle(begin: Record, end: Record | None) -> bool:
    if end is None or end.type == Type.CANCEL:
        return end is not None
    return begin.type == Type.BEFORE and (begin.mode, begin.digest) == (end.mode, end.digest)
