"""Asking about one descriptor."""

from select import POLLIN, poll


def is_ready(descriptor: int, event: int = POLLIN, seconds: float = 0) -> bool:
    """A hang-up or an error counts too, whichever event is asked for."""
    waiting = poll()
    waiting.register(descriptor, event)
    return bool(waiting.poll(seconds * 1000))
