"""Telling a refusal to the process that met it.

pathguard's own stderr is an agent's screen, which its model never reads. The model reads the output of the
commands that the agent starts, so that is where it learns why one failed, and what to ask of the user.
"""

import os
import re
import stat
from _socket import MSG_DONTWAIT, MSG_NOSIGNAL, socket
from contextlib import suppress
from fcntl import F_GETFL, fcntl
from typing import NamedTuple

from pathguard.base.linux import pidfd_getfd, pidfd_open, pidfd_send_signal
from pathguard.guard.beneath import Owned
from pathguard.guard.refusal import Verdict
from pathguard.sandbox.broker.caller import Caller
from pathguard.sandbox.broker.names import Names
from pathguard.sandbox.supervisor.processes import read_proc

_MOST_FOR_ONE_PROCESS = 3


class _OpenFile(NamedTuple):
    flags: int
    inode: tuple[bytes, bytes]  # the mount's ID and the inode's number


def _open_file(pid: int, descriptor: int) -> _OpenFile:
    """From one read, so that a process cannot lend one file the flags of another."""
    text = read_proc(f"/proc/{pid}/fdinfo/{descriptor}")
    if not (found := re.search(rb"(?m)^flags:\t(\d+)\nmnt_id:\t(\d+)\nino:\t(\d+)$", text)):
        raise ProcessLookupError
    return _OpenFile(int(found[1], 8), (found[2], found[3]))


class CallersStderr:
    """`agents_own` is the status of the stream that is left alone."""

    def __init__(self, caller: Caller, names: Names, agents_own: os.stat_result) -> None:
        self._caller = caller
        self._names = names
        self._agents_own = agents_own
        self._stager: tuple[int, int] | None = None  # its pid, and a pidfd
        self._last_told = 0
        self._told: set[Verdict] = set()

    def note_staging(self) -> None:
        """A staged file is judged between calls, when there is no caller."""
        with suppress(OSError):
            new = self._current()
            if self._stager:
                os.close(self._stager[1])
            self._stager = new

    def _current(self) -> tuple[int, int]:
        with Owned(pidfd_open(pid := self._caller.process)) as process:
            self._caller.require_waiting()
            return pid, os.dup(process)

    def tell(self, verdict: Verdict) -> None:
        """If it can be done at once. pathguard is told in any case."""
        with suppress(OSError):
            if self._caller.is_waiting(self._caller.id):
                pid, process = self._current()
                with Owned(process):
                    self._tell(pid, process, verdict)
            elif self._stager:
                self._tell(*self._stager, verdict)

    def _tell(self, pid: int, process: int, verdict: Verdict) -> None:
        if pid != self._last_told:
            self._last_told, self._told = pid, set()
        if verdict not in self._told and len(self._told) < _MOST_FOR_ONE_PROCESS:
            self._told.add(verdict)
            try:
                stream = pidfd_getfd(process, 2)
            except PermissionError:  # as in a container
                stream = self._reopen(pid, process)
            with Owned(stream):
                self._write(stream, os.fsencode(f"pathguard: {verdict.message}\n"))

    def _reopen(self, pid: int, process: int) -> int:
        """Through /proc. That opens no socket and shares no offset, so only pipes and logs are told."""
        with Owned(os.open(f"/proc/{pid}/fd/2", os.O_PATH)) as pinned:
            theirs, link = _open_file(pid, 2), f"/proc/self/fd/{pinned}"
            pidfd_send_signal(process, 0)  # so the pid was still this process's
            path, is_a_file = os.readlink(link), stat.S_ISREG(os.fstat(pinned).st_mode)
            is_a_log = is_a_file and theirs.flags & os.O_APPEND and self._names.is_writable_outside(path)
            may_write = theirs.flags & os.O_ACCMODE and theirs.inode == _open_file(os.getpid(), pinned).inode
            if not (may_write and (is_a_log or path.startswith("pipe:"))):
                raise PermissionError
            return os.open(link, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK)

    def _write(self, stream: int, line: bytes) -> None:
        """Only where the process could write itself, never into the project, and without waiting."""
        status, link = os.fstat(stream), f"/proc/self/fd/{stream}"
        if os.path.samestat(status, self._agents_own) or not fcntl(stream, F_GETFL) & os.O_ACCMODE:
            return
        if stat.S_ISFIFO(status.st_mode):  # opened anew, since O_NONBLOCK would reach the process's own
            with Owned(os.open(link, os.O_WRONLY | os.O_NONBLOCK)) as pipe:
                os.write(pipe, line)
        elif stat.S_ISSOCK(status.st_mode):
            peer = socket(fileno=stream)
            try:
                peer.send(line, MSG_DONTWAIT | MSG_NOSIGNAL)
            finally:
                peer.detach()
        elif stat.S_ISREG(status.st_mode) and not self._names.roots.locate(os.readlink(link)):
            os.write(stream, line)
