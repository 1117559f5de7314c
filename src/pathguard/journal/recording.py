"""A tool's transaction, which stores each step, with the earlier state, before it takes that step."""

import os
import stat
from collections.abc import Iterable
from functools import partial

from pathguard.guard import bulk, names
from pathguard.guard.beneath import PATH_MAX
from pathguard.guard.gate import Gate, Permit
from pathguard.guard.refusal import Access
from pathguard.guard.resolve import Follow
from pathguard.guard.transaction import Transaction
from pathguard.journal import deltas, recovery, states
from pathguard.journal.model import Step
from pathguard.journal.store import Store
from pathguard.sandbox.keeping import State, of_bytes

MAX_CHANGE_BYTES = 256 * 1024 * 1024
MAX_CHANGE_STEPS = 200_000
_NAMED_IN_SUMMARY = 3
# For a file's old bytes and their delta together, of which SQLite makes two copies.
_LARGEST_ROW_BYTES = 80 * 1024 * 1024


class Recording(Transaction):
    """The caller holds the journal's lock, so any other unfinished entry belongs to a dead process."""

    def __init__(self, gate: Gate, store: Store, source: str, *, reversible: bool) -> None:
        super().__init__(gate, reversible=reversible)
        self.entry: int | None = None
        self.loss: str | None = None  # why it cannot be undone
        self._store = store
        self._source = source
        self._room = min(MAX_CHANGE_BYTES, store.max_bytes // 2)
        self._room_for_diffs = self._room // 4
        self._steps_left = MAX_CHANGE_STEPS
        self._deeds: dict[str, None] = {}
        self._modes: list[tuple[int, int]] = []

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error is None:
                try:
                    self._finish()
                except BaseException as failure:
                    error = failure
                    raise
        finally:
            super().__exit__(kind, error, traceback)
            if error is not None and self.entry is not None:
                recovery.take_back(self._gate, self._store, self.entry)
            elif self._clean_up and self.entry is not None:
                recovery.release(self._store, self.entry)

    def _finish(self) -> None:
        if self.entry is None:
            return
        deeds = list(self._deeds)
        more = f", and {len(deeds) - _NAMED_IN_SUMMARY:,} more" * (len(deeds) > _NAMED_IN_SUMMARY)
        with self._store.database.writing() as sql:
            sql.executemany("UPDATE steps SET after_mode = ? WHERE id = ?", self._modes)
            summary = ", ".join(deeds[:_NAMED_IN_SUMMARY]) + more
            # Spare files outlive this commit, so that a failed one can be rolled back with no disk space.
            writer = -os.getpid() if self._clean_up else None
            self._store.update(sql, self.entry, writer=writer, summary=summary, note=self._note())
            self._store.prune(sql, self.entry)

    def _note(self) -> str | None:
        return f"This cannot be undone: {self.loss}." if self.loss else None

    @property
    def notes(self) -> list[str]:
        return [note] if (note := self._note()) else []

    def _store_steps(
        self, steps: Iterable[Step], deed: str | None, path: str, *, last_first: bool = False
    ) -> int | None:
        """Returns the last step's row, if the steps are kept."""
        if deed:
            self._deeds[f"{deed} {self._store.relative(path)}"] = None
        kept = self._within_limits(steps)[:: -1 if last_first else 1]
        is_precious = any(step.before.data for step in kept)
        with self._store.database.writing(durable=is_precious) as sql:
            entry = self.entry or self._store.add(sql, "change", self._source, "", writer=os.getpid())
            row = self._store.add_steps(sql, entry, kept) if kept else None
            if self.loss:
                self._store.update(sql, entry, kept=0, note=self._note())
                self._store.index_paths(sql, entry, [path])
        self.entry = entry
        if self._reversible and row:  # runs right after the step itself has been taken back
            self._back.append(partial(self._store.forget_last_steps, entry, len(kept)))
        return row

    def _within_limits(self, steps: Iterable[Step]) -> list[Step]:
        kept: list[Step] = []
        room, room_for_diffs, loss = self._room, self._room_for_diffs, None
        for step in steps:
            name = self._store.relative(step.path)
            room -= len(step.before.data or b"")
            if stat.S_ISREG(step.before.mode) and step.before.data is None:
                loss = f"{name} could not be read, or is larger than {states.MAX_KEPT_FILE_BYTES >> 20} MiB"
            elif room < 0 or len(kept) >= self._steps_left:
                loss = "it is too large for the journal to keep"
            elif len(os.fsencode(step.path)) >= PATH_MAX:
                loss = "its folders are nested too deeply"
            if loss:
                self.loss = self.loss or loss
                return []
            # The new bytes are only for `diff`, so they take no room from the old.
            if len(step.after.data or b"") > room_for_diffs or not _fits_a_row(step):
                step = step._replace(after=step.after._replace(data=None))
            room_for_diffs -= len(step.after.data or b"")
            kept.append(step)
        self._room, self._room_for_diffs = room, room_for_diffs
        self._steps_left -= len(kept)
        return kept

    def _note_mode(self, row: int | None, path: str) -> None:
        """The umask and the folder have their say in a new entry's mode."""
        if row is not None:
            self._modes.append((states.mode_of(self._gate, path), row))

    def _admit(self, path: str, access: Access, follow: Follow, is_folder: bool | None = None) -> Permit:
        return self._gate.run(Gate.admit, path, access, follow, is_folder=is_folder)

    def _read(self, path: str) -> State:
        return states.read_state(self._gate, path, hash_large=False)

    def _make_parents(self, path: str, *, is_folder: bool) -> None:
        missing = self._gate.run(names.missing_parents, path, is_folder=is_folder)
        resolved = dict.fromkeys(self._admit(folder, "write", "never", True).place.path for folder in missing)
        folders = [folder for folder in resolved if not states.mode_of(self._gate, folder)]
        rows = [
            self._store_steps([Step(folder, after=State(stat.S_IFDIR))], None, folder) for folder in folders
        ]
        if missing:
            super()._make_parents(path, is_folder=is_folder)
        for row, folder in zip(rows, folders, strict=True):
            self._note_mode(row, folder)

    def _write_file(
        self, path: str, content: bytes, replacing: os.stat_result | None, mode: int | None
    ) -> None:
        permit = self._admit(path, "write", "always", False)
        name, is_file = permit.place.path, stat.S_ISREG(permit.landing.mode)
        before = states.read_state(self._gate, name, hash_large=False, is_file=is_file)
        after = of_bytes(stat.S_IFREG, content)
        # Where the name is taken against expectation the write fails, and has nothing to take back.
        is_as_expected = bool(before.mode) == (replacing is not None)
        deed = "changed" if before.mode else "created"
        if is_as_expected and before.mode and mode is None:
            after = after._replace(mode=before.mode)
        row = self._store_steps([Step(name, before, after)] * is_as_expected, deed, name)
        super()._write_file(path, content, replacing, mode)
        if not stat.S_IMODE(after.mode) or after.mode & (stat.S_ISUID | stat.S_ISGID):
            self._note_mode(row, name)

    def remove(self, path: str) -> None:
        name = self._admit(path, "delete", "never").place.path
        self._store_steps([Step(name, self._read(name))], "deleted", name)
        super().remove(path)

    def remove_folder(self, path: str, *, recursive: bool) -> None:
        permit = self._admit(path, "delete", "never")
        name = permit.place.path
        steps: Iterable[Step] = [Step(name, self._read(name))]
        if recursive and stat.S_ISDIR(permit.landing.mode):
            self._gate.run(
                lambda gate, path: bulk.judge_tree(gate.admit(path, "delete", "never"), "delete"), name
            )
            tree = states.read_tree(self._gate, name, hash_large=False)
            steps = (Step(name + below, state) for below, state in tree)
        self._store_steps(steps, "deleted", name, last_first=True)  # each folder goes after what it holds
        super().remove_folder(path, recursive=recursive)

    def _rename(self, source: str, destination: str) -> None:
        old, new = self._gate.run(bulk.admit_move, source, destination, overwrite=False)
        if old.landing.mode and not new.landing.mode:
            deed = f"moved {self._store.relative(old.place.path)} to"
            moved = self._read(old.place.path)._replace(data=None)  # for recovery to know it by
            self._store_steps(
                [Step(new.place.path, after=moved, origin=old.place.path)], deed, new.place.path
            )
        super()._rename(source, destination)

    def _make_folder(self, path: str) -> None:
        permit = self._admit(path, "write", "never", True)
        name = permit.place.path
        steps = [] if permit.landing.mode else [Step(name, after=State(stat.S_IFDIR))]
        row = self._store_steps(steps, "created", name)
        super()._make_folder(path)
        self._note_mode(row, name)

    def _copy(self, source: str, destination: str) -> None:
        old = self._admit(source, "read", "always")
        is_folder = stat.S_ISDIR(old.landing.mode)
        new = self._admit(destination, "write", "always", is_folder)
        if not new.landing.mode:
            top = old.place.path
            if is_folder:
                tree: Iterable[tuple[str, State]] = states.read_tree(self._gate, top, hash_large=True)
            else:
                tree = [("", states.read_state(self._gate, top))]
            steps = (Step(new.place.path + below, after=_as_copied(state)) for below, state in tree)
            self._store_steps(steps, f"copied {self._store.relative(top)} to", new.place.path)
        super()._copy(source, destination)


def _fits_a_row(step: Step) -> bool:
    old, new = step.before.data or b"", step.after.data or b""
    room = _LARGEST_ROW_BYTES - len(old)
    return len(new) <= room or deltas.size(old, new) <= room


def _as_copied(state: State) -> State:
    return state._replace(mode=state.mode & ~0o7000, data=state.data if stat.S_ISLNK(state.mode) else None)
