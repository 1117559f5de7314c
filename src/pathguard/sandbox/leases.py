"""File leases, by which pathguard learns who has a file open. Commands cannot take any."""

import fcntl
import signal
import sys


def has_writers(file: int, *, if_unknown: bool = True) -> bool:
    """The kernel grants a read lease only if nobody can write. `file` must be open for reading alone.

    Where the file system has no leases the answer is `if_unknown`.
    """
    try:
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError) or if_unknown
    release(file)
    return False


def silence_breaks(file: int) -> None:
    """A broken lease sends SIGIO, which kills by default."""
    fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)


def is_open_elsewhere(file: int) -> bool:
    """For reading, writing or running, or mapped. Where there are no leases the answer is always yes."""
    if sys.platform != "linux":
        return True
    silence_breaks(file)
    if not _set(file, fcntl.F_WRLCK):
        return True
    release(file)
    return False


def hold_back_readers(file: int) -> bool:
    """Make whoever opens it wait. It fails if the file is open elsewhere."""
    return _set(file, fcntl.F_WRLCK)


def is_awaited(file: int) -> bool:
    return fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK


def release(file: int) -> None:
    _set(file, fcntl.F_UNLCK)


def _set(file: int, lease: int) -> bool:
    try:
        fcntl.fcntl(file, fcntl.F_SETLEASE, lease)
    except OSError:
        return False
    return True
