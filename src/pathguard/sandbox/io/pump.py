"""Carrying a command's output to wherever it goes."""

import errno
import os
import select
import threading
from collections.abc import Callable
from typing import NamedTuple

from pathguard.sandbox.io.readiness import is_ready

TAIL_BYTES = 32 * 1024  # in which a command's refusals are looked for
_CHUNK = 64 * 1024
_LARGEST_PIPE = 1024 * 1024


def in_background(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name="pathguard-stream", daemon=True)
    thread.start()
    return thread


def read_some(descriptor: int) -> bytes:
    """Empty at the end, which a pty reports as an error."""
    while True:
        try:
            return os.read(descriptor, _CHUNK)
        except BlockingIOError:  # whoever shares the descriptor made it non-blocking
            select.select([descriptor], [], [])
        except OSError:
            return b""


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


class Progress(NamedTuple):
    tail: bytes
    total: int


class Pump:
    """Passes on what a command writes to `source`, in a thread, and keeps the end of it. It owns `source`."""

    def __init__(self, source: int, deliver: Callable[[bytes], None]) -> None:
        self.progress = Progress(b"", 0)
        self.failure: OSError | None = None
        self._source = source
        self._deliver = deliver
        self._is_over, over = os.pipe()
        self._over = open(over, "wb", buffering=0)  # noqa: SIM115  # closing it is the signal
        self._thread = in_background(self._run)

    def finish(self, patience: float | None) -> bool:
        """Deliver what the ended command left, and say whether the reader took it in time.

        The pipe's end is not waited for: the command may have passed it to another, which is still running.
        """
        self._over.close()
        self._thread.join(patience)
        return not self._thread.is_alive()

    def _run(self) -> None:
        sources = select.poll()
        for descriptor in (self._source, self._is_over):
            sources.register(descriptor, select.POLLIN)
        try:
            while self._is_over not in dict(sources.poll()):
                if not self._copy():
                    return
            left = _LARGEST_PIPE
            while left > 0 and is_ready(self._source) and (count := self._copy()):
                left -= count
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.ECONNRESET):
                self.failure = error
        finally:
            os.close(self._source)  # so the command's next write gets SIGPIPE
            os.close(self._is_over)
            self._over.close()

    def _copy(self) -> int:
        if data := read_some(self._source):
            tail, total = self.progress
            self.progress = Progress((tail + data)[-TAIL_BYTES:], total + len(data))
            self._deliver(data)
        return len(data)
