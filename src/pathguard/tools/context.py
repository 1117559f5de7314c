"""What a tool's function gets besides its arguments."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pathguard.guard.api import Guard, gate_of
from pathguard.guard.gate import Gate
from pathguard.guard.locks import locked
from pathguard.guard.resolve import Follow
from pathguard.guard.transaction import Transaction
from pathguard.tools.jobs import Jobs
from pathguard.tools.results import ToolError
from pathguard.tools.versions import Versions


@dataclass(frozen=True)
class Call:
    guard: Guard
    versions: Versions
    cancelled: threading.Event
    jobs: Jobs | None = None  # None without a sandbox

    @property
    def gate(self) -> Gate:
        return gate_of(self.guard)

    def canonical(self, path: str, follow: Follow = "always") -> str:
        return self.gate.run(Gate.resolve, path, follow).path

    @contextmanager
    def changing(self, *paths: str, reversible: bool = False) -> Iterator[Transaction]:
        """The one way in which a tool changes files. Read them inside the block, under its lock."""
        with (
            locked(self.gate, paths, self.checkpoint),
            Transaction(self.gate, reversible=reversible) as change,
        ):
            yield change

    def checkpoint(self) -> None:
        """Every loop that can take long calls this, so that a cancelled call stops using the CPU."""
        if self.cancelled.is_set():
            raise ToolError("The call was cancelled.")
