"""How far an undo or a rewind has come."""

import sys
import time

_QUIET_SECONDS = 0.5


class Progress:
    """Silent for a quick one. On a terminal it redraws one line; elsewhere it prints a line now and then."""

    def __init__(self, verb: str) -> None:
        self._verb = verb
        self._due = time.monotonic() + _QUIET_SECONDS
        self._on_terminal = sys.stderr.isatty()
        self._is_drawn = False

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + (0.1 if self._on_terminal else 2)
            self._is_drawn = self._on_terminal
            end = "\r" if self._on_terminal else "\n"
            print(f"{self._verb}: {done:,} of {total:,} steps", end=end, file=sys.stderr, flush=True)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_drawn:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
