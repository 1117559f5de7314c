"""Carrying a plan out, as a new entry. Each lot of operations is committed to the journal, then performed."""

import os
import stat
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pathguard.base.display import quoted
from pathguard.git.layout import is_index
from pathguard.guard.beneath import Changed
from pathguard.journal.disk import Disk
from pathguard.journal.errors import JournalError
from pathguard.journal.model import Category, Step
from pathguard.journal.restoring import Restorer, require_intact
from pathguard.journal.rewind.plan import Operation, Plan
from pathguard.journal.store import Store
from pathguard.sandbox.keeping import MAX_HASHED_BYTES, NOTHING, State

Progress = Callable[[int, int], None]
_LOT_STEPS, _LOT_BYTES = 500, 16 << 20
_BYTES_FOR_DIFFS = 1 << 20


class _Ready(NamedTuple):
    operation: Operation
    wanted: State  # with its contents
    step: Step
    identity: tuple[int, ...] | None  # of the file that is about to go, when it was kept


class Carrier:
    def __init__(self, store: Store, disk: Disk, entry: int, *, force: bool) -> None:
        self._store = store
        self._disk = disk
        self._entry = entry
        self._force = force
        # The journal still has whatever a power cut might take from the restored files.
        self._restorer = Restorer(disk, store.vault, durable=False)
        self._room_for_diffs = _BYTES_FOR_DIFFS
        self._loss: str | None = None

    def carry_out(self, plan: Plan, progress: Progress | None) -> None:
        done = 0
        for lot in self._lots(plan):
            self._record([ready.step for ready in lot])
            for ready in lot:
                try:
                    self._perform(ready)
                except (Changed, FileExistsError, FileNotFoundError):
                    raise self._changed_just_now(ready.step.path) from None
                except OSError as error:
                    raise OSError(
                        error.errno, error.strerror, self._store.relative(ready.step.path)
                    ) from None
                done += 1
                if progress:
                    progress(done, plan.length)

    def _changed_just_now(self, path: str) -> JournalError:
        return JournalError(
            f"Another program changed {quoted(self._store.relative(path))} just now. Try again."
        )

    def _lots(self, plan: Plan) -> Iterator[list[_Ready]]:
        """What a round finds depends on the round before, so no lot spans two."""
        lot: list[_Ready] = []
        size = last_round = 0
        for round, operation in plan:
            if lot and (round != last_round or len(lot) >= _LOT_STEPS or size > _LOT_BYTES):
                yield lot
                lot, size = [], 0
            try:
                lot.append(ready := self._prepare(operation))
            except Changed:
                raise self._changed_just_now(operation.path) from None
            size += len(ready.wanted.data or b"") + len(ready.step.before.data or b"")
            last_round = round
        if lot:
            yield lot

    def _prepare(self, operation: Operation) -> _Ready:
        path, current, wanted, source = operation[:4]
        before, after, identity = current, wanted, None
        if operation.origin:
            after = self._disk.look(operation.origin)._replace(data=None)  # for recovery to know it by
        elif operation.is_chmod:
            before, after = State(current.mode), State(wanted.mode)
        else:
            if current.digest:
                identity, before = self._identity(path), self._keep(operation)
            if wanted.digest and source:
                wanted = self._store.contents_before(source, wanted)
                if wanted.is_lost:  # it has been pruned since the plan was made
                    require_intact(self._store, path, wanted)
                after = after._replace(data=self._to_record(operation, wanted))
        step = Step(path, before, after, operation.origin, operation.category, operation.clearance)
        return _Ready(operation, wanted, step, identity)

    def _keep(self, operation: Operation) -> State:
        kept = self._disk.keep(operation.path, self._store.vault, is_going=True)
        if kept.digest != operation.current.digest and kept.is_stamped == operation.current.is_stamped:
            raise Changed
        if kept.is_lost:
            self._loss = f"{self._store.relative(operation.path)} could not be read, or is too large to copy"
            # Even by force, only what the entries themselves wrote may go without being kept.
            if not self._force or operation.is_forced:
                raise JournalError(
                    f"It could not be taken back in turn: {self._loss}. "
                    "--force goes ahead, unless that would lose a later change."
                )
        return kept

    def _to_record(self, operation: Operation, wanted: State) -> bytes | None:
        """New contents serve only `diff`, and the comparing of git's index."""
        if operation.category == Category.GIT and is_index(operation.path.removesuffix(".lock")):
            return (
                self._store.vault.look(wanted.kept, inline=MAX_HASHED_BYTES).data
                if wanted.kept
                else wanted.data
            )
        if operation.category != Category.SOURCE or len(wanted.data or b"") > self._room_for_diffs:
            return None
        self._room_for_diffs -= len(wanted.data or b"")
        return wanted.data

    def _record(self, steps: list[Step]) -> None:
        with self._store.database.writing(durable=any(step.before.digest for step in steps)) as sql:
            self._store.add_steps(sql, self._entry, steps)
            if self._loss:
                self._store.update(sql, self._entry, kept=0, note=f"This cannot be undone: {self._loss}.")

    def _identity(self, path: str) -> tuple[int, ...] | None:
        status: os.stat_result | None = self._disk.status(path)
        return status and (status.st_ino, status.st_size, status.st_mtime_ns)

    def _perform(self, ready: _Ready) -> None:
        operation, wanted, step, identity = ready
        path, current = operation.path, operation.current

        def require_unchanged() -> None:
            if identity and self._identity(path) != identity:
                raise Changed

        if operation.origin:
            self._restorer.move(operation.origin, path)
        elif operation.is_chmod:
            self._restorer.chmod(path, wanted.mode)
        elif current == NOTHING:
            self._restorer.make(path, wanted)
        elif stat.S_ISREG(wanted.mode):
            self._restorer.replace(path, wanted, require_unchanged)
        else:
            require_unchanged()
            if stat.S_IFMT(self._disk.mode(path)) != stat.S_IFMT(current.mode):
                raise Changed
            self._restorer.remove(path, current.mode)
        if step.before.kept:
            self._store.vault.confirm(step.before.kept)
