"""Keeping pathguard's notices out of the middle of the command's lines."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Many programs write an error in pieces, just as the broker reports its cause. A prompt never ends its line.
PATIENCE_SECONDS = 0.2


class SharedLines:
    """Takes turns on the one stream that gets both the command's errors and the notices."""

    def __init__(self) -> None:
        self._turn = threading.Condition()
        self._is_mid_line = False
        self._has_ended = False

    def relay(self, deliver: Callable[[bytes], None], data: bytes) -> None:
        with self._turn:
            deliver(data)
            self._is_mid_line = not data.endswith(b"\n")
            self._turn.notify()

    def end(self) -> None:
        """No more output will come. It takes no lock, which a write to a stalled reader may hold."""
        self._has_ended = True

    @contextmanager
    def between(self, waiting_since: float) -> Iterator[None]:
        with self._turn:
            left = waiting_since + PATIENCE_SECONDS - time.monotonic()
            self._turn.wait_for(lambda: self._has_ended or not self._is_mid_line, left)
            yield
