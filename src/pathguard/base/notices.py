"""What the library has to tell that is neither a result nor an error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pathguard.base.display import printable


def _log(message: str) -> None:
    import logging  # late: it takes a tenth of a command's start

    logging.getLogger("pathguard").warning("%s", printable(message))


_deliver: Callable[[str], None] = _log


def warn(message: str) -> None:
    _deliver(message)


@contextmanager
def delivered_by(function: Callable[[str], None]) -> Iterator[None]:
    """For the command line, which has no use for logging."""
    global _deliver
    earlier, _deliver = _deliver, function
    try:
        yield
    finally:
        _deliver = earlier
