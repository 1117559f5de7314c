"""What a tool's function gets besides its arguments."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pathguard.guard.api import Guard, gate_of
from pathguard.guard.decide import about_commands_tmp
from pathguard.guard.gate import Gate
from pathguard.guard.locks import locked
from pathguard.guard.refusal import Denied
from pathguard.guard.resolve import Follow
from pathguard.guard.transaction import Transaction
from pathguard.journal.ledger import Ledger
from pathguard.journal.recording import Recording
from pathguard.tools import failures
from pathguard.tools.jobs import Jobs
from pathguard.tools.results import ToolError
from pathguard.tools.versions import Versions


@dataclass(frozen=True)
class Call:
    guard: Guard
    versions: Versions
    cancelled: threading.Event
    jobs: Jobs | None = None  # None without a sandbox
    ledger: Ledger | None = None
    tool: str = ""
    notes: list[str] = field(default_factory=list)  # for the end of the reply

    @property
    def gate(self) -> Gate:
        return gate_of(self.guard)

    def canonical(self, path: str, follow: Follow = "always") -> str:
        return self.gate.run(Gate.resolve, path, follow).path

    @contextmanager
    def changing(self, *paths: str, reversible: bool = False) -> Iterator[Transaction]:
        """The one way in which a tool changes files. Read them inside the block, under its lock."""
        if self.ledger is None:
            with (
                locked(self.gate, paths, self.checkpoint),
                Transaction(self.gate, reversible=reversible) as change,
            ):
                yield change
            return
        recording = Recording(self.gate, self.ledger.store, self.tool, reversible=reversible)
        with self.ledger.turn(self.checkpoint), locked(self.gate, paths, self.checkpoint), recording:
            yield recording
        self.notes.extend(recording.notes)

    def explain(self, error: Exception) -> str:
        """A failure in words for the model. A refusal also goes to the journal."""
        if self.ledger and isinstance(error, Denied):
            self.ledger.refusal(self.tool, error)
        text = failures.explain(self.guard, error)
        if self.jobs and isinstance(error, Denied):
            text += about_commands_tmp(error.reason, error.filename)
        return text

    def checkpoint(self) -> None:
        """Every loop that can take long calls this, so that a cancelled call stops using the CPU."""
        if self.cancelled.is_set():
            raise ToolError("The call was cancelled.")
