"""`pathguard undo`"""

import sys
import time
from argparse import Namespace

from pathguard.base.display import printable
from pathguard.cli.project import layers_of
from pathguard.guard.api import guard_for
from pathguard.journal.api import Journal

_QUIET_SECONDS = 0.5


class _Progress:
    """Silent for a quick undo. On a terminal it redraws one line; elsewhere it prints a line now and then."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _QUIET_SECONDS
        self._on_terminal = sys.stderr.isatty()
        self._is_drawn = False

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + (0.1 if self._on_terminal else 2)
            self._is_drawn = self._on_terminal
            end = "\r" if self._on_terminal else "\n"
            print(f"Undoing: {done:,} of {total:,} steps", end=end, file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._is_drawn:
            print("\x1b[K", end="", file=sys.stderr, flush=True)


def run(options: Namespace) -> int:
    progress = _Progress()
    with guard_for(layers_of(options)) as guard, Journal(guard) as journal:
        try:
            entry = journal.undo(options.id, since=options.since, force=options.force, progress=progress)
        finally:
            progress.clear()
    summary = f"set aside {entry.summary}" if entry.kind == "set aside" else entry.summary
    way_back = entry.note or f"To take that back: pathguard undo {entry.id}"
    print(printable(f"{summary[:1].upper()}{summary[1:]}. {way_back}"))
    return 0
