"""`Sandbox`: the public face of the walls."""

import os
import signal
import threading
import time
from codecs import getincrementaldecoder
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal, Self

from pathguard.guard.api import Guard, gate_of
from pathguard.guard.refusal import Verdict
from pathguard.policy import values
from pathguard.sandbox import explain
from pathguard.sandbox.capture import TAIL_BYTES, Capture, feed
from pathguard.sandbox.command import GRACE_SECONDS, Command
from pathguard.sandbox.site import Site

Words = str | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class Completed:
    """A finished command. `returncode` is negative for a signal. Output is bytes unless `text` was set.

    `denials` are the refusals that it met, and `unenforced` is what the backend could not promise.
    """

    returncode: int
    stdout: Any
    stderr: Any
    timed_out: bool
    denials: tuple[Verdict, ...]
    unenforced: tuple[str, ...]


class Process:
    """A command that is running. `Sandbox.start` makes one."""

    def __init__(self, site: Site, command: Command, outputs: list[Capture], text: bool) -> None:
        self._site = site
        self._command = command
        self._outputs = outputs
        self._text = text
        self._decoders = [getincrementaldecoder("utf-8")("replace") for _ in outputs]
        self._outcome: Completed | BaseException | None = None
        self._lock = threading.Lock()
        self._listener: Callable[[Completed | BaseException], None] | None = None
        self._is_ending = False
        self._is_done = threading.Event()
        threading.Thread(target=self._attend, name="pathguard-command", daemon=True).start()

    def _attend(self) -> None:
        try:
            self._outcome = self._complete()
        except BaseException as error:
            self._outcome = error
        with self._lock:
            self._is_ending = True
            listener = self._listener
        if listener:
            listener(self._outcome)
        self._is_done.set()

    def _complete(self) -> Completed:
        returncode, timed_out, denials = self._command.wait()
        deadline = time.monotonic() + GRACE_SECONDS  # it may have passed a pipe to another command
        for output in self._outputs:
            output.thread.join(max(0, deadline - time.monotonic()))
        streams = [output.everything() for output in self._outputs]
        if returncode >= 0:
            tail = b"\n".join(stream[-TAIL_BYTES:] for stream in streams)
            try:
                denials += explain.denials(
                    self._site.gate, self._site.is_visible, self._command.cwd, tail, has_failed=returncode > 0
                )
            except ValueError:  # the guard has been closed
                pass
        stdout, stderr = (
            data.decode(errors="replace") if self._text else data for data in (*streams, b"")[:2]
        )
        return Completed(returncode, stdout, stderr, timed_out, tuple(denials), self._command.unenforced)

    def read(self) -> tuple[Any, Any]:
        """What the command has written to stdout and stderr since the last `read`. It does not wait."""
        news: list[Any] = [output.news() for output in self._outputs]
        if self._text:
            news = [decoder.decode(data) for decoder, data in zip(self._decoders, news, strict=True)]
        return news[0], news[1] if news[1:] else news[0][:0]

    def poll(self) -> int | None:
        """The exit status, or None while it runs."""
        return self.wait().returncode if self._is_done.is_set() else None

    def wait(self, timeout: float | None = None) -> Completed:
        """Raises TimeoutError, and leaves the command running, if `timeout` seconds pass first."""
        if not self._is_done.wait(timeout) or self._outcome is None:
            raise TimeoutError("the command is still running")
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome

    def send_signal(self, number: int) -> None:
        self._command.send_signal(signal.Signals(number))

    def stop(self) -> Completed:
        """End the command and all that it started: SIGTERM, then SIGKILL if that is not enough."""
        self.send_signal(signal.SIGTERM)
        self._is_done.wait(GRACE_SECONDS)
        self._kill()
        return self.wait()

    def _kill(self) -> None:
        self._command.kill()
        self._is_done.wait()


class Sandbox:
    """Runs commands behind file, process and network walls, under the guard's policy.

    Threads may share it. It never runs a command unconfined: it raises `SandboxError` instead. `waive`
    names what the Landlock backend may leave unenforced. Closing it ends the commands that still run.
    """

    def __init__(
        self,
        guard: Guard,
        *,
        backend: Literal["namespaces", "landlock"] | None = None,
        waive: str | Iterable[str] = (),
    ) -> None:
        self._site = Site(gate_of(guard), backend=backend, waive=waive)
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
        self._site.launcher.close()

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
    ) -> Process:
        """Start a command that keeps running. A string runs in a shell. `env` adds to the allow-list."""
        if self._is_closed:
            raise ValueError("the sandbox is closed")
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
            started = Command(
                self._site, argv, cwd=os.fspath(cwd), env=env, stdio=stdio, timeout=seconds, publish=ports
            )
        process = Process(self._site, started, outputs, text)
        with self._lock:
            self._running = [other for other in (*self._running, process) if not other._is_done.is_set()]
            is_late = self._is_closed
        if is_late:
            self.close()
        return process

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
    ) -> Completed:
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

    async def arun(self, command: Words, **options: Any) -> Completed:
        """`run`, with the same options, for asyncio. Cancelling it kills the command."""
        from pathguard.sandbox.threads import in_thread

        started: list[Process] = []
        is_start_over = threading.Event()

        def work() -> Completed:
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


def on_end(process: Process, listener: Callable[[Completed | BaseException], None]) -> None:
    """For the layers above: have `listener` told of the outcome, before `wait` returns it."""
    with process._lock:
        process._listener = listener
        outcome = process._outcome if process._is_ending else None
    if outcome is not None:
        listener(outcome)


def _shell(script: str) -> list[str]:
    """bash where there is one, since that is what models and people write."""
    return ["/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh", "-c", script]
