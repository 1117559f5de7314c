"""Keeping other pathguard threads and processes off some files, from reading them to replacing them.

The lock is on a file's folder: the file itself is replaced by each write, and a lock file would be litter.
"""

import errno
import fcntl
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from pathguard.base.paths import contains
from pathguard.guard import beneath
from pathguard.guard.gate import Gate
from pathguard.guard.resolve import UntrustedPath

WAIT_SECONDS = 30
# For a folder that cannot be locked (NFS, or no right to list it). Other processes are then caught only
# by the check that a write makes just before it replaces the file.
_threads_only = threading.RLock()


@contextmanager
def locked(gate: Gate, paths: Iterable[str], checkpoint: Callable[[], None]) -> Iterator[None]:
    with ExitStack() as held:
        folders: dict[tuple[int, int], int] = {}
        is_partial = False
        for path in paths:
            if (folder := gate.run(_open_folder_of, path)) is None:
                is_partial = True
                continue
            status = os.fstat(folder)
            if folders.setdefault((status.st_dev, status.st_ino), folder) == folder:
                held.callback(os.close, folder)
            else:
                os.close(folder)
        deadline = time.monotonic() + WAIT_SECONDS
        for _, folder in sorted(folders.items()):  # one order for everyone, so no deadlock
            is_partial |= not acquire(folder, deadline, checkpoint)
        if is_partial:
            held.enter_context(_threads_only)
        checkpoint()  # a call that was cancelled while it waited must not go ahead now
        yield


def _open_folder_of(gate: Gate, path: UntrustedPath) -> int | None:
    """The innermost existing folder above the file that `path` leads to."""
    landing = gate.resolve(path, "always").path
    # The state's folders have locks of their own, and nothing may change there anyway.
    inside = None if contains(gate.rulebook.own.state, landing) else gate.roots.locate(landing)
    root, name = inside or (gate.project_descriptor, ".")  # an outward link can still be moved or removed
    while name:
        name = os.path.dirname(name)
        try:
            return beneath.open_name(root, os.fsencode(name or "."), beneath.LIST)
        except OSError as error:
            if error.errno == errno.EMFILE:
                raise
            if error.errno not in (errno.ENOENT, errno.ENOTDIR):
                break
    return None


def acquire(folder: int, deadline: float, checkpoint: Callable[[], None]) -> bool:
    """False where the file system has no such lock."""
    pause = 0.0005
    while True:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            checkpoint()
        except OSError:
            return False
        else:
            return True
        if time.monotonic() > deadline:
            raise beneath.failure(
                errno.EBUSY, f"Another process has held the lock on changes for {WAIT_SECONDS} s"
            )
        time.sleep(pause)
        pause = min(2 * pause, 0.01)
