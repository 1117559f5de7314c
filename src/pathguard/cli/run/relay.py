"""Threads that copy bytes between pathguard's descriptors and a command's."""

import errno
import os
import select
import stat
import threading
from collections.abc import Callable

from pathguard.sandbox.capture import TAIL_BYTES

_CHUNK = 64 * 1024


def in_background(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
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


class Drain:
    """Passes on what a command writes to `source`, and keeps the end of it."""

    def __init__(self, source: int, deliver: Callable[[bytes], None]) -> None:
        self.tail = b""
        self.failure: OSError | None = None
        self._source = source
        self._deliver = deliver
        self._thread = in_background(self._copy)

    def finish(self) -> None:
        self._thread.join()

    def _copy(self) -> None:
        try:
            while data := read_some(self._source):
                self.tail = (self.tail + data)[-TAIL_BYTES:]
                self._deliver(data)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.ECONNRESET):
                self.failure = error
            os.close(self._source)  # so the command's next write gets SIGPIPE


class Feed:
    """Gives a command pathguard's standard input through `pipe`."""

    def __init__(self, pipe: tuple[int, int]) -> None:
        self._unread, self._sink = pipe
        self._start = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(os.fstat(0).st_mode) else None
        self._is_finished = False
        in_background(self._copy)

    def finish(self) -> None:
        """Rewind a file to where the command stopped reading, for `while read; do ...; done < file`."""
        self._is_finished = True
        if self._start is not None:
            unread = sum(map(len, iter(lambda: read_some(self._unread), b"")))
            os.lseek(0, max(self._start, os.lseek(0, 0, os.SEEK_CUR) - unread), os.SEEK_SET)

    def _copy(self) -> None:
        while not self._is_finished and (data := read_some(0)):
            write_all(self._sink, data)
        os.close(self._sink)
