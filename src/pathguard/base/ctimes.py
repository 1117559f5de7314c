"""Telling by its ctime, which no program can set, that a file or folder has not changed."""

import os
import time

_CLOCK_TICK_NS = 20_000_000
_SECOND_NS = 1_000_000_000
UNSETTLED = -1


def settled_ctime(status: os.stat_result) -> int:
    """A ctime to compare with later, or UNSETTLED: a change in the same tick of the disk's clock keeps it."""
    tick = _CLOCK_TICK_NS if status.st_ctime_ns % _SECOND_NS else 2 * _SECOND_NS
    return status.st_ctime_ns if status.st_ctime_ns < time.time_ns() - tick else UNSETTLED


def stamp_of(path: str, *, follow_symlinks: bool = True) -> object:
    """Equal to a later stamp only if `path` has not changed, or has stayed missing."""
    try:
        status = os.stat(path, follow_symlinks=follow_symlinks)
    except OSError:
        return None
    ctime = settled_ctime(status)
    return object() if ctime == UNSETTLED else (status.st_ino, ctime)


def change_of(path: str) -> tuple[int, int] | None:
    """Differs from a later one if the entry has changed, except within one tick of the disk's clock."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns
