"""Using a project's state folder, so that no cleaner frees anything in it."""

import fcntl
import os
import time

from pathguard.base.state import project_state
from pathguard.guard.gate import Gate

RECORD = "project"  # holds the project's path, and is as new as its last use
SWEEP_SECONDS = 86400
_ATTEMPTS = 5


class Lease:
    """Makes the folder if it is missing, and holds it until `close`."""

    def __init__(self, gate: Gate) -> None:
        self._open: list[int] = []
        self.folder, descriptor = _held(gate)
        self._open.append(descriptor)
        _record(f"{self.folder}/{RECORD}", os.fsencode(gate.project))
        self._note_use()
        _sweep_if_due(os.path.dirname(os.path.dirname(self.folder)), gate)

    def close(self) -> None:
        try:
            descriptor = self._open.pop()  # one step, since threads may close together
        except IndexError:
            return
        self._note_use()
        os.close(descriptor)

    __del__ = close  # for an owner that fails to open

    def _note_use(self) -> None:
        try:
            os.utime(f"{self.folder}/{RECORD}")
        except OSError:
            pass  # the times of the other files then tell


def _held(gate: Gate) -> tuple[str, int]:
    """A cleaner may take the folder away between its making and its locking."""
    for _ in range(_ATTEMPTS):
        try:
            folder = project_state(gate.project, gate.project_descriptor)
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        except FileNotFoundError as error:
            failure: OSError = error
            continue
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        except OSError:
            pass  # where there are no locks, a cleaner gets none either and frees nothing
        if _is_at(folder, os.fstat(descriptor)):
            return folder, descriptor
        os.close(descriptor)
        failure = OSError("its folder keeps being removed")
    raise failure


def _is_at(path: str, status: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.stat(path), status)
    except OSError:
        return False


def _record(path: str, project: bytes) -> None:
    try:
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0) as file:
            if file.read() != project:
                os.pwrite(file.fileno(), project, 0)
                file.truncate(len(project))
    except OSError:
        pass  # without it the folder only ages more slowly


def _sweep_if_due(top: str, gate: Gate) -> None:
    stamp = f"{top}/swept"
    try:
        try:
            if abs(time.time() - os.stat(stamp).st_mtime) < SWEEP_SECONDS:  # a clock can be set back
                return
        except FileNotFoundError:
            os.close(os.open(stamp, os.O_WRONLY | os.O_CREAT, 0o600))
            return
        os.utime(stamp)
        from pathguard.sandbox.state.sweeper import start

        start(top, [root.path for root in gate.layers.roots if root.writable])
    except OSError:
        pass  # no reason to fail a command: it is tried again tomorrow
