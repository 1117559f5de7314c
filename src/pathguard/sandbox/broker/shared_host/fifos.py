"""An open of a FIFO waits for the other end, and the broker must never wait."""

import errno
import os

from pathguard.base.linux import libc
from pathguard.guard.beneath import NO_WAIT
from pathguard.sandbox.broker.caller import Caller
from pathguard.sandbox.broker.listener import Opened, Reply
from pathguard.sandbox.broker.names import Names
from pathguard.sandbox.io.readiness import is_ready

_SPLICE_F_NONBLOCK = 2


class Fifos:
    def __init__(self, caller: Caller, names: Names) -> None:
        self._caller = caller
        self._names = names
        self.waiting: dict[int, int] = {}  # by call. A reader's end stays open, so that a writer finds it

    def drop_abandoned(self) -> None:
        for id in [id for id in self.waiting if not self._caller.is_waiting(id)]:
            os.close(self.waiting.pop(id))

    def open(self, pinned: int, flags: int) -> Reply | Opened:
        try:
            end = self.waiting.pop(self._caller.id, 0) or os.open(f"/proc/self/fd/{pinned}", flags | NO_WAIT)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            return self._caller.keep_waiting()
        self._names.hold(end)
        if flags & os.O_WRONLY or is_ready(end) or _has_writer(end):
            os.set_blocking(end, True)
            return Opened(end, flags)
        reply = self._caller.keep_waiting()
        self.waiting[self._caller.id] = os.dup(end)
        return reply


def _has_writer(reader: int) -> bool:
    """`tee` takes nothing out. Like `read`, it gives 0 only for an empty FIFO that nobody can write."""
    ends = os.pipe()
    try:
        return bool(libc.tee(reader, ends[1], 1, _SPLICE_F_NONBLOCK))
    finally:
        for end in ends:
            os.close(end)
