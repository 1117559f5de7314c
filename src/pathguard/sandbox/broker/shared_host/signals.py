"""Keeping signals among a command's own processes, where Landlock cannot (before Linux 6.12).

The target is in a register, so a call that passes is continued.
"""

import errno
import os

from pathguard.guard.beneath import failure
from pathguard.sandbox.broker.listener import Reply
from pathguard.sandbox.broker.shared_host.procfs import HostCaller


class Signals:
    def __init__(self, caller: HostCaller) -> None:
        self._caller = caller
        self._family = caller.family

    def to_thread(self, thread: int) -> Reply:
        """Or to its process."""
        if thread > 0 and thread != self._caller.thread and not self._family.has(thread):
            raise failure(errno.EPERM if os.path.exists(f"/proc/{thread}") else errno.ESRCH)
        return Reply.CONTINUE

    def to_process_or_group(self, target: int) -> Reply:
        if target >= 0:
            return self.to_thread(target)
        if target == -1 or not self._family.has_group(-target):
            os.kill(target, 0)  # for its error, if there is no such group
            raise failure(errno.EPERM)
        return Reply.CONTINUE

    def to_own_group(self, number: int) -> Reply:
        """Not continued: meanwhile the caller could join the supervisor's."""
        if (group := os.getpgid(self._caller.thread)) == self._family.supervisor:
            raise failure(errno.EPERM)
        self._caller.require_waiting()
        os.killpg(group, number)
        return Reply.DONE
