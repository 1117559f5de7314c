"""Keeping moves apart from other changes: a move gives new names to what the others have checked."""

import fcntl
import os
from _struct import pack
from _thread import allocate_lock
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

LOCK_FILE = "names.lock"  # in the state folder. The first broker makes it
_F_OFD_SETLKW = 38


class RootLocks:
    """The lock between processes: on one byte of the lock file for each root, at its inode's number.

    The file's length counts the changes to the rules that every broker must see before its next call.
    """

    def __init__(self, descriptor: int, inodes: Iterable[int]) -> None:
        self.descriptor = descriptor
        offsets = sorted({inode % (1 << 62) for inode in inodes})  # one order for all, so no deadlock
        self._shared = [flock_request(fcntl.F_RDLCK, offset, 1) for offset in offsets]
        self._alone = [flock_request(fcntl.F_WRLCK, offset, 1) for offset in offsets]
        self._unlock = flock_request(fcntl.F_UNLCK, 0, 0)

    def acquire(self, *, alone: bool) -> None:
        for request in self._alone if alone else self._shared:
            fcntl.fcntl(self.descriptor, _F_OFD_SETLKW, request)

    def release(self) -> None:
        fcntl.fcntl(self.descriptor, _F_OFD_SETLKW, self._unlock)

    def generation(self) -> int:
        return os.lseek(self.descriptor, 0, os.SEEK_END)

    def advance(self) -> None:
        os.write(self.descriptor, b".")


def flock_request(kind: int, start: int, length: int) -> bytes:
    """The kernel's `struct flock`."""
    return pack("hhqqi4x", kind, os.SEEK_SET, start, length, 0)


class NameLock:
    """Changes run side by side, but a move runs alone: among this guard's threads, and beside brokers."""

    def __init__(self, state: str = os.devnull, inodes: Iterable[int] = ()) -> None:
        self._path = f"{state}/{LOCK_FILE}"
        self._inodes = list(inodes)
        self._queue = allocate_lock()  # held by a waiting move, so that changes cannot starve it
        self._exclusive = allocate_lock()
        self._counting = allocate_lock()
        self._sharers = 0

    @contextmanager
    def shared(self) -> Iterator[None]:
        with self._queue, self._counting:
            if not self._sharers:
                self._exclusive.acquire()
            self._sharers += 1
        try:
            with self._beside_brokers(alone=False):
                yield
        finally:
            with self._counting:
                self._sharers -= 1
                if not self._sharers:
                    self._exclusive.release()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._queue, self._exclusive, self._beside_brokers(alone=True):
            yield

    @contextmanager
    def _beside_brokers(self, *, alone: bool) -> Iterator[None]:
        if not os.access(self._path, os.W_OK):  # no broker has run
            yield
            return
        with open(self._path, "ab+", buffering=0) as file:
            locks = RootLocks(file.fileno(), self._inodes)
            try:
                locks.acquire(alone=alone)
                yield
            finally:
                locks.release()  # closing would not do, if the program has forked meanwhile
