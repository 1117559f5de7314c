"""Keeping one guard's moves apart from its other changes."""

from _thread import allocate_lock
from collections.abc import Iterator
from contextlib import contextmanager


class NameLock:
    """Changes run side by side, but a move runs alone: it gives new names to what they have checked."""

    def __init__(self) -> None:
        self._queue = allocate_lock()  # held by a waiting move, so that changes cannot starve it
        self._room = allocate_lock()
        self._counting = allocate_lock()
        self._sharers = 0

    @contextmanager
    def shared(self) -> Iterator[None]:
        with self._queue, self._counting:
            if not self._sharers:
                self._room.acquire()
            self._sharers += 1
        try:
            yield
        finally:
            with self._counting:
                self._sharers -= 1
                if not self._sharers:
                    self._room.release()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._queue, self._room:
            yield
