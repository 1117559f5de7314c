"""A command's steps: beginning them in the intent log, and ending them.

A *step* is one name going from one state to another, or a move. It is begun, with the earlier state, before
the change is made, and its place in the log is its place in time. Taken back last first, the steps lead
through trees that could all exist.

A removal, a move and a change of mode end at once. A step that makes or writes a name stays *open*, since
the bytes arrive through a descriptor that the broker does not see. Further changes to an open name cost
nothing, so what a command makes and removes again is never copied. When the command pauses, the open steps
are *settled*: each gets the state that its name now has. Whatever changes it after that is someone else's
doing, or a new step.
"""

import os
import stat
import time
from collections.abc import Container, Iterable
from typing import NamedTuple

from pathguard.git.layout import is_index
from pathguard.guard import beneath
from pathguard.guard.beneath import SEARCH, Changed, Owned
from pathguard.guard.roots import Roots
from pathguard.sandbox import keeping
from pathguard.sandbox.intents import BATCH_SECONDS, IntentLog, Type, pack
from pathguard.sandbox.keeping import NOTHING, State

PAUSE_SECONDS = 0.25
_BATCH_STEPS, _BATCH_BYTES = 50_000, 64 << 20
_OPEN_FILE_SECONDS = 1.0  # between looks at the files that are still open for writing
_REST_PER_LOOK = 20  # without leases every file seems open, and the looks grow long
_BYTES_FOR_DIFFS = 1 << 20  # of new contents, in one batch


class Step(NamedTuple):
    number: int
    kept: str | None  # the earlier contents, if they are in the vault


class Steps:
    def __init__(self, log: IntentLog, roots: Roots) -> None:
        self.open: dict[str, Step] = {}
        self.due: float | None = None  # when to settle, by the monotonic clock
        self._log = log
        self._roots = roots
        self._count = 0
        self._last_of_batch = 0
        self._end_of_batch: float | None = None
        self._room_for_diffs = _BYTES_FOR_DIFFS

    def name_for_vault(self) -> str:
        """Of the next step's contents. It names the batch, so the file is not swept while that is pending."""
        return f"{self._log.batch}.{self._count + 1}"

    def begin(self, path: str, earlier: State, is_guarded: bool, type: Type = Type.BEFORE) -> Step:
        log, number = self._log, self._count + 1
        log.write(pack(type, number, log.now(), os.fsencode(path), earlier, is_guarded))
        self._count = number
        self.note_activity()
        return Step(number, earlier.kept)

    def end(self, step: Step, state: State) -> None:
        self._log.defer(pack(Type.AFTER, step.number, self._log.now(), b"", state))

    def cancel(self, step: Step) -> None:
        self._log.defer(pack(Type.CANCEL, step.number, 0, b"", NOTHING))

    def note_denied(self, path: str) -> None:
        self._log.defer(pack(Type.DENIED, 0, self._log.now(), os.fsencode(path), NOTHING))
        self.note_activity()

    def note_gone(self, path: str) -> None:
        if step := self.open.pop(path, None):
            self.end(step, NOTHING)

    def note_activity(self) -> None:
        now = time.monotonic()
        if self._end_of_batch is None:
            self._end_of_batch, self._last_of_batch = now + BATCH_SECONDS, self._count + _BATCH_STEPS
        is_full = self._count >= self._last_of_batch or self._log.size > _BATCH_BYTES
        self.due = now if is_full else min(now + PAUSE_SECONDS, self._end_of_batch)

    def below(self, folder: str) -> list[str]:
        prefix = f"{folder}/"
        return [path for path in self.open if path.startswith(prefix)]

    def follow(self, moves: dict[str, str]) -> None:
        """An open step keeps the name that it began under, and its end is looked for under the new one."""
        moved = {
            new + path[len(old) :]: self.open.pop(path)
            for old, new in moves.items()
            for path in self.below(old)
        }
        self.open.update(moved)

    def settle(self, staged: Container[str], *, is_last: bool) -> None:
        """End the batch. A file that is staged or open for writing stays open."""
        started = time.monotonic()
        try:
            self.end_as_found([path for path in self.open if path not in staged], is_forced=is_last)
            self._log.seal()
        finally:
            now = time.monotonic()
            self._end_of_batch, self._room_for_diffs = None, _BYTES_FOR_DIFFS
            self.due = now + max(_OPEN_FILE_SECONDS, (now - started) * _REST_PER_LOOK) if self.open else None

    def end_as_found(self, paths: Iterable[str], *, is_forced: bool = False) -> None:
        """End the open steps among these names. Unless forced, not those that can still be written."""
        folders: dict[str, list[str]] = {}
        for path in dict.fromkeys(paths):
            if path in self.open:
                folders.setdefault(path.rpartition("/")[0], []).append(path)
        for entries in folders.values():
            root, clean_name = self._roots.locate(entries[0]) or (-1, "")  # its folder may be in no root
            try:
                with Owned(
                    beneath.open_name(root, os.fsencode(os.path.dirname(clean_name) or "."), SEARCH)
                ) as parent:
                    for path in entries:
                        self._end_one(parent, path, is_forced)
            except (OSError, Changed):  # someone else has moved or closed the folder
                for path in entries:
                    self.open.pop(path, None)

    def _end_one(self, parent: int, path: str, is_forced: bool) -> None:
        name = path.rpartition("/")[2]
        # With an index's bytes, the journal can tell git's refreshing it from a change to what is staged.
        has_to_stay = is_index(path.removesuffix(".lock"))  # the next one waits there while hooks run
        try:
            if not is_forced and keeping.is_being_written(parent, name, if_unknown=True):
                return
            state = keeping.look(parent, name, inline=keeping.MAX_HASHED_BYTES * has_to_stay)
        except (OSError, Changed):  # someone else is changing it, so its end stays unknown
            del self.open[path]
            return
        if state.data and not has_to_stay and stat.S_ISREG(state.mode):
            if state.size > self._room_for_diffs or "/.git/" in path:
                state = State(state.mode, state.digest, None, None, state.size)
            else:
                self._room_for_diffs -= state.size
        self.end(self.open.pop(path), state)
