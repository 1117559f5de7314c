"""A command's pipes, when pathguard holds their other ends."""

import os
import threading

from pathguard.sandbox.io.pump import Pump, in_background, write_all

# Of each stream: the first half, and the last half.
MAX_CAPTURED_BYTES = 16 * 1024 * 1024
_HALF = MAX_CAPTURED_BYTES // 2


class Capture:
    """Keeps the head and the tail of what comes through one pipe."""

    def __init__(self, pipe: int) -> None:
        self._lock = threading.Lock()
        self._head = bytearray()
        self._tail = bytearray()
        self._total = 0
        self._handed_out = 0
        self.pump = Pump(pipe, self._keep)

    def _keep(self, chunk: bytes) -> None:
        with self._lock:
            self._total += len(chunk)
            room = _HALF - len(self._head)
            self._head += chunk[:room]
            self._tail += chunk[room:]
            del self._tail[:-_HALF]

    def everything(self) -> bytes:
        with self._lock:
            return self._since(0)

    def news(self) -> bytes:
        with self._lock:
            start, self._handed_out = self._handed_out, self._total
            return self._since(start)

    def _since(self, start: int) -> bytes:
        tail_start = self._total - len(self._tail)
        lost = tail_start - max(start, len(self._head))
        gap = f"\n[pathguard: {lost:,} bytes are left out here]\n".encode() if lost > 0 else b""
        return bytes(self._head[start:] + gap + self._tail[max(0, start - tail_start) :])


def feed(pipe: int, data: bytes) -> None:
    """Write `data` from a thread, then close the pipe. A command need not read all of it."""

    def write() -> None:
        try:
            write_all(pipe, data)
        except BrokenPipeError:
            pass
        finally:
            os.close(pipe)

    if data:
        in_background(write)
    else:
        os.close(pipe)
