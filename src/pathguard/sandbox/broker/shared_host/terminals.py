"""New terminals. A command opens /dev/ptmx for itself, but the other ends lie among the user's own."""

import errno
import os
import re
from contextlib import suppress

from pathguard.guard.beneath import NO_WAIT, failure
from pathguard.sandbox.broker.listener import Opened
from pathguard.sandbox.broker.names import Names
from pathguard.sandbox.broker.shared_host.procfs import HostCaller
from pathguard.sandbox.supervisor import processes

_STREAMS = {"/dev/stdin": "0", "/dev/stdout": "1", "/dev/stderr": "2"}
_DESCRIPTOR = r"(?:/dev|/proc/self)/fd/([0-9]{1,9})"
_SLAVE = r"/dev/pts/(0|[1-9][0-9]{0,8})"
_UNIX98_PTY_SLAVE_MAJOR = 136


class Terminals:
    """The kernel makes a terminal the controlling one of whoever opens it, so callers must use TIOCSCTTY."""

    def __init__(self, caller: HostCaller, names: Names) -> None:
        self._caller = caller
        self._names = names

    def open_by_name(self, path: str, flags: int) -> Opened | None:
        """None if it is not one of the command's terminals."""
        if descriptor := _STREAMS.get(path) or ((found := re.fullmatch(_DESCRIPTOR, path)) and found[1]):
            with suppress(OSError):
                path = os.readlink(self._caller.link_to(int(descriptor)))
        slave = re.fullmatch(_SLAVE, path)
        return self.open(int(slave[1]), flags) if slave and self._is_the_commands(int(slave[1])) else None

    def open(self, index: int, flags: int) -> Opened:
        """The slave is opened before the check, since its number cannot go to another while it is open."""
        slave = self._names.hold(os.open(f"/dev/pts/{index}", flags & os.O_ACCMODE | NO_WAIT))
        if not self._is_the_commands(index):
            raise failure(errno.EACCES)
        os.set_blocking(slave, not flags & os.O_NONBLOCK)
        return Opened(slave, flags)

    def open_peer(self, master: int, flags: int) -> Opened:
        if (index := _index_of(self._caller.thread, str(master))) is None:
            raise failure(errno.ENOTTY)
        return self.open(index, flags)

    def open_controlling(self, flags: int) -> Opened:
        if (index := self._controlling()) is None:
            raise failure(errno.ENXIO)
        return self.open(index, flags)

    def _controlling(self) -> int | None:
        process = processes.look_up(self._caller.thread)
        is_pty = process and os.major(process.terminal) == _UNIX98_PTY_SLAVE_MAJOR
        return os.minor(process.terminal) if process and is_pty else None

    def _is_the_commands(self, index: int) -> bool:
        return index == self._controlling() or any(
            link.endswith("/ptmx") and _index_of(holder, number) == index
            for holder, number, link in self._caller.family.descriptors({self._caller.thread})
        )


def _index_of(thread: int, master: str) -> int | None:
    found = re.search(rb"(?m)^tty-index:\t(\d+)$", processes.read_proc(f"/proc/{thread}/fdinfo/{master}"))
    return int(found[1]) if found else None
