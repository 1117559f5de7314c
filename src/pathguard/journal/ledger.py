"""A project's open journal, as the tools and commands write to it."""

import fcntl
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from pathguard.base.display import describe
from pathguard.base.notices import warn
from pathguard.guard.beneath import Owned
from pathguard.guard.gate import Gate
from pathguard.guard.locks import WAIT_SECONDS, acquire
from pathguard.guard.refusal import Caution, Denied, Verdict
from pathguard.journal.commands import CommandRecord, without
from pathguard.journal.errors import JournalError
from pathguard.journal.model import WARNING
from pathguard.journal.store import Store
from pathguard.sandbox import intents
from pathguard.sandbox.aside_store import AsideStore
from pathguard.sandbox.state.lease import Lease

if TYPE_CHECKING:
    from pathguard.sandbox.api import Words

MAX_BYTES = 1 << 30
MAX_SECONDS = 30 * 86400


class Ledger:
    def __init__(self, gate: Gate, max_bytes: int = MAX_BYTES, max_seconds: float = MAX_SECONDS) -> None:
        try:
            self._lease = Lease(gate)
            self._folder = self._lease.folder
        except OSError as error:
            cure = "Set XDG_STATE_HOME to a folder that you can write."
            raise JournalError(f"The journal has nowhere to live ({describe(error)}). {cure}") from None
        self.gate = gate
        self.aside_store = AsideStore(self._folder, gate.project)
        self.store = Store(self._folder, gate.project, max_bytes, max_seconds)
        try:
            for folder in (self.store.vault.folder, f"{self._folder}/{intents.FOLDER}"):
                with suppress(OSError):  # whatever needs it will say so
                    os.mkdir(folder, 0o700)
            self._tidy_unless_busy()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Ledger":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.store.database.close()
        self._lease.close()

    def _open_lock(self) -> Owned:
        try:
            return Owned(os.open(f"{self._folder}/journal.lock", os.O_RDWR | os.O_CREAT, 0o600))
        except OSError as error:
            raise JournalError(f"The journal cannot be locked: {describe(error)}") from None

    def _recover(self) -> None:
        if self.store.unfinished():
            from pathguard.journal.recovery import recover

            recover(self.gate, self.store)

    def _sweep(self) -> None:
        if self.store.has_garbage:
            from pathguard.journal.pruning import sweep_vault

            with suppress(OSError):  # the next sweep gets it
                sweep_vault(self.store)

    def _tidy_unless_busy(self) -> None:
        with self._open_lock() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return  # whoever holds it has recovered
            self._recover()
            self._sweep()

    def pending_batches(self) -> set[str]:
        try:
            return set(os.listdir(f"{self._folder}/{intents.FOLDER}"))
        except OSError as error:
            raise JournalError(f"The journal cannot be used: {describe(error)}") from None

    def catch_up(self) -> None:
        """Take in what commands have changed, up to the last pause of each."""
        if self.pending_batches():
            from pathguard.journal.intake import take_in

            take_in(self.gate, self.store)
        if self.store.has_garbage:
            self._tidy_unless_busy()

    def await_commands(self) -> None:
        """Wait for what running commands have changed so far, which they hand in when they pause."""
        awaited, deadline = self.pending_batches(), time.monotonic() + intents.BATCH_SECONDS + 1
        while awaited and time.monotonic() < deadline:
            self.catch_up()
            if awaited := awaited & self.pending_batches():
                time.sleep(0.02)

    @contextmanager
    def turn(self, checkpoint: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Changes take turns, across processes, so that the journal's order is the order on disk."""
        with self._open_lock() as lock:
            if not acquire(lock, time.monotonic() + WAIT_SECONDS, checkpoint):
                raise JournalError(
                    "The journal's file system has no locks. Move XDG_STATE_HOME to a local disk."
                )
            self._recover()
            self.catch_up()
            try:
                yield
            finally:
                self._sweep()

    def refusal(self, source: str, refusal: Denied | Verdict, secrets: Sequence[str] = ()) -> None:
        """The refusal stands whether or not it can be recorded."""
        try:
            if isinstance(refusal, Denied):
                message, path = str(refusal), self.gate.run(Gate.resolve, refusal.filename, "always").path
            else:
                message, path = refusal.message, refusal.path
            rule = refusal.rule or refusal.reason
            message, path = without(secrets, message), without(secrets, path)
            note = WARNING if isinstance(refusal, Caution) else None
            self.store.record(
                "refusal", source, message, rule=rule, path=path if path[:1] == "/" else None, note=note
            )
        except (OSError, ValueError) as error:
            warn(f"a refusal was not recorded: {describe(error)}")

    def command(self, source: str, words: "Words", assigned: Iterable[str]) -> CommandRecord:
        return CommandRecord(self, source, words, assigned)

    def edit_expected(self, source: str, paths: Sequence[str]) -> list[str]:
        from pathguard.journal import edits

        with self.turn():
            return edits.expect(self.gate, self.store, source, paths)

    def edit_finished(self, paths: Sequence[str]) -> None:
        from pathguard.journal import edits

        with self.turn():
            edits.finish(self.gate, self.store, paths)
