"""One conversation's commands: starting them, and numbering those in the background."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from pathguard.journal.ledger import Ledger
from pathguard.tools.results import ToolError

if TYPE_CHECKING:
    from pathguard.sandbox.api import Sandbox
    from pathguard.sandbox.process import Process

MAX_RUNNING = 8
_SOURCE = "run_command"
_MAX_REMEMBERED = 32
_NO_EDITOR = {"GIT_EDITOR": "true", "GIT_SEQUENCE_EDITOR": "true"}  # nobody is there to close one


class Jobs:
    def __init__(self, sandbox: "Sandbox", env: Mapping[str, str], ledger: Ledger | None) -> None:
        self._ledger = ledger
        self._sandbox = sandbox
        self._env = dict(env)
        self._background: dict[int, Process] = {}
        self._last_id = 0
        self._lock = threading.Lock()

    def start(
        self,
        command: str | Sequence[str],
        cwd: str,
        timeout: float | None,
        *,
        env: Mapping[str, str] | None = None,
        text: bool = True,
        merge_output: bool = True,
    ) -> "Process":
        from pathguard.sandbox.api import start_recorded  # late: the file tools alone need no sandbox

        given = {**self._env, **(env or {})}
        start: Callable[..., Process] = self._sandbox.start
        if self._ledger:
            record = self._ledger.command(_SOURCE, command, given.values())
            start = partial(start_recorded, self._sandbox, record)
        return start(
            command, cwd=cwd, env=_NO_EDITOR | given, timeout=timeout, text=text, merge_output=merge_output
        )

    def start_in_background(self, command: str, cwd: str, timeout: float | None) -> int:
        with self._lock:
            running = [number for number, process in self._background.items() if process.poll() is None]
            if len(running) >= MAX_RUNNING:
                raise ToolError(
                    f"{len(running)} background commands are running, which is the most allowed. "
                    f"End one with stop_command. Their ids: {', '.join(map(str, running))}."
                )
            if len(self._background) >= _MAX_REMEMBERED:
                del self._background[min(self._background.keys() - running)]
            self._background[self._last_id + 1] = self.start(command, cwd, timeout)
            self._last_id += 1
            return self._last_id

    def find(self, number: int) -> "Process":
        with self._lock:
            if number not in self._background:
                known = ", ".join(map(str, self._background)) or "none"
                raise ToolError(f"No background command has the id {number}. Known ids: {known}.")
            return self._background[number]
