"""`Sandbox`: the public face of the walls."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self

from pathguard.guard.api import Guard, gate_of
from pathguard.policy import values
from pathguard.sandbox.backends import BackendName
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.io.capture import Capture, feed
from pathguard.sandbox.project import Project
from pathguard.sandbox.session import Observer, Record, Session
from pathguard.sandbox.startup import Request
from pathguard.sandbox.supervisor.launcher import Forked

if TYPE_CHECKING:
    from pathguard.sandbox.completed import Completed
    from pathguard.sandbox.process import Process

Words = str | Sequence[str | os.PathLike[str]]


class Scribe(Protocol):
    def command(self, source: str, words: Words, assigned: Iterable[str]) -> Record:
        """`assigned` are the values of the variables that the command is given."""


class KeepsCommands(Protocol):
    """A `Journal`, which is a layer above."""

    @property
    def _ledger(self) -> Scribe: ...


class Sandbox:
    """Runs commands behind file, process and network walls, under the guard's policy.

    Threads may share it. It never runs a command unconfined: it raises `SandboxError` instead. `waive`
    names what the Landlock backend may leave unenforced. With a `journal`, what commands change is kept
    there, and can be rewound. Closing it ends the commands that still run.
    """

    _scribe: Scribe | None = None

    def __init__(
        self,
        guard: Guard,
        *,
        backend: Literal["namespaces", "landlock"] | None = None,
        waive: str | Iterable[str] = (),
        journal: KeepsCommands | None = None,
    ) -> None:
        self._open(guard, backend, waive, None)
        self._scribe = journal._ledger if journal else None

    def _open(
        self, guard: Guard, backend: str | None, waive: str | Iterable[str], forked: Forked | None
    ) -> None:
        if sys.platform != "linux":
            raise SandboxError(
                "The sandbox needs Linux (WSL2 will do). The guard and the file tools work here."
            )
        self._project = Project(gate_of(guard), backend, waive, forked)
        self._lock = threading.Lock()
        self._running: list[Process] = []
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            running, self._running = self._running, []
        for process in running:
            process._kill()
        self._project.close()

    def start(
        self,
        command: Words,
        *,
        timeout: float | str | None = None,
        cwd: str | os.PathLike[str] = ".",
        env: Mapping[str, str] | None = None,
        input: bytes | str | None = None,
        text: bool = False,
        merge_output: bool = False,
        publish: int | Iterable[int] = (),
    ) -> "Process":
        """Start a command that keeps running. A string runs in a shell. `env` adds to the allow-list."""
        record = self._scribe.command("sandbox", command, (env or {}).values()) if self._scribe else None
        return start_recorded(
            self,
            record,
            command,
            timeout=timeout,
            cwd=cwd,
            env=env,
            input=input,
            text=text,
            merge_output=merge_output,
            publish=publish,
        )

    def run(
        self,
        command: Words,
        *,
        timeout: float | str | None = None,
        cwd: str | os.PathLike[str] = ".",
        env: Mapping[str, str] | None = None,
        input: bytes | str | None = None,
        text: bool = False,
        merge_output: bool = False,
        publish: int | Iterable[int] = (),
    ) -> "Completed":
        """Run a command to its end. Nothing that it started outlives the call."""
        process = self.start(
            command,
            timeout=timeout,
            cwd=cwd,
            env=env,
            input=input,
            text=text,
            merge_output=merge_output,
            publish=publish,
        )
        try:
            return process.wait()
        except BaseException:
            process._kill()
            raise

    async def arun(self, command: Words, **options: Any) -> "Completed":
        """`run`, with the same options, for asyncio. Cancelling it kills the command."""
        from pathguard.sandbox.io.threads import in_thread

        started: list[Process] = []
        is_start_over = threading.Event()

        def work() -> "Completed":
            try:
                started.append(self.start(command, **options))
            finally:
                is_start_over.set()
            return started[0].wait()

        def cancel() -> None:
            is_start_over.wait()  # the command is running a moment before `start` returns
            for process in started:
                process._kill()  # a few milliseconds, after which the caller can rely on it

        return await in_thread(work, cancel=cancel)


def sandbox_for_one_command(
    guard: Guard, backend: BackendName | None, waive: Iterable[str], forked: Forked
) -> Sandbox:
    """For the command line, which forks the helpers itself to save starting Python again."""
    sandbox = Sandbox.__new__(Sandbox)
    sandbox._open(guard, backend, waive, forked)
    sandbox._project.launcher.start_spare(sandbox._project.preparation)
    return sandbox


def start_recorded(
    sandbox: Sandbox,
    record: Record | None,
    command: Words,
    *,
    timeout: float | str | None,
    cwd: str | os.PathLike[str],
    env: Mapping[str, str] | None,
    text: bool,
    merge_output: bool,
    input: bytes | str | None = None,
    publish: int | Iterable[int] = (),
) -> "Process":
    """`Sandbox.start`, for the tools, which may have a journal of their own."""
    from pathguard.sandbox.process import Process

    argv = _shell(command) if isinstance(command, str) else [os.fsdecode(word) for word in command]
    data = input.encode() if isinstance(input, str) else bytes(memoryview(input or b""))
    seconds, ports = values.duration(timeout), values.ports(publish)
    with ExitStack() as theirs:
        stdin, ours = os.pipe()
        theirs.callback(os.close, stdin)
        feed(ours, data)
        outputs, ends = [], []
        for _ in range(1 if merge_output else 2):
            ours, end = os.pipe()
            theirs.callback(os.close, end)
            outputs.append(Capture(ours))
            ends.append(end)
        stdio = stdin, ends[0], ends[-1]
        request = Request(argv, os.fspath(cwd), env or {}, stdio, None, seconds, ports)
        session = launch(sandbox, request, Observer(), lambda: record)
    process = Process(session, outputs, text)
    with sandbox._lock:
        sandbox._running = [other for other in (*sandbox._running, process) if not other._is_done.is_set()]
        is_late = sandbox._is_closed
    if is_late:
        sandbox.close()
    return process


def launch(
    sandbox: Sandbox, request: Request, observer: Observer, open_record: Callable[[], Record | None]
) -> Session:
    """For the command line, which brings its own descriptors and does the waiting itself."""
    if sandbox._is_closed:
        raise ValueError("the sandbox is closed")
    return Session(sandbox._project, request, observer, open_record)


def state_of(sandbox: Sandbox) -> str:
    return sandbox._project.state


def tmp_of(sandbox: Sandbox) -> str:
    """Where the commands' temporary files lie on the host."""
    return f"{state_of(sandbox)}/tmp"


def _shell(script: str) -> list[str]:
    """bash where there is one, since that is what models and people write."""
    return ["/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh", "-c", script]
