"""pathguard's share of the user's inotify watches.

The kernel's limit is for all of a user's programs, and an editor that gets no watches misses changes. So all
of the user's pathguard processes together take half. They claim it a block at a time, by locking one byte of
a file for each block, which the kernel gives back however the process ends.
"""

import fcntl
import os

from pathguard.guard.namelock import flock_request

BLOCK = 1024  # watches. Each command's first block is free, so a small project never opens the file
_LIMIT = "/proc/sys/fs/inotify/max_user_watches"
_F_OFD_SETLK = 37


def user_limit() -> int:
    with open(_LIMIT, "rb") as file:
        return int(file.read())


class WatchQuota:
    def __init__(self, lock_file: str) -> None:
        self.granted = BLOCK
        self._lock_file = lock_file
        self._locks: int | None = None
        self._blocks = 0
        self._next_block = 0

    def grow(self) -> bool:
        try:
            if self._locks is None:
                self._blocks = user_limit() // 2 // BLOCK
                self._locks = os.open(self._lock_file, os.O_RDWR | os.O_CREAT, 0o600)
            while self._next_block < self._blocks:
                request = flock_request(fcntl.F_WRLCK, self._next_block, 1)
                self._next_block += 1
                try:
                    fcntl.fcntl(self._locks, _F_OFD_SETLK, request)
                except BlockingIOError:
                    continue
                self.granted += BLOCK
                return True
        except OSError:
            pass  # with no limit to read or no locks, there is no telling what is left
        return False

    @property
    def may_idle(self) -> bool:
        """Whether its blocks lie in the lower half. The upper one is kept for commands that are running."""
        return 0 < self._next_block <= self._blocks // 2

    def close(self) -> None:
        if self._locks is not None:
            os.close(self._locks)
        self._locks, self._next_block = None, 0
