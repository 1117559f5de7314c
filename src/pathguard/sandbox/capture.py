"""A command's pipes, when pathguard holds their other ends."""

import os
import threading

from pathguard.guard.atomic import write_all

# Of each stream: the first half, and the last half.
MAX_CAPTURED_BYTES = 16 * 1024 * 1024
_HALF = MAX_CAPTURED_BYTES // 2
TAIL_BYTES = 32 * 1024  # in which a failed command's refusals are looked for


class Capture:
    """Drains one pipe in a thread, keeping its head and its tail."""

    def __init__(self, pipe: int) -> None:
        self._lock = threading.Lock()
        self._head = bytearray()
        self._tail = bytearray()
        self._total = 0
        self._handed_out = 0
        self.thread = threading.Thread(target=self._drain, args=(pipe,), name="pathguard-output", daemon=True)
        self.thread.start()

    def _drain(self, pipe: int) -> None:
        with open(pipe, "rb", buffering=0) as source:
            while chunk := source.read(65536):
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
            write_all(pipe, [data])
        except BrokenPipeError:
            pass
        finally:
            os.close(pipe)

    if data:
        threading.Thread(target=write, name="pathguard-input", daemon=True).start()
    else:
        os.close(pipe)
