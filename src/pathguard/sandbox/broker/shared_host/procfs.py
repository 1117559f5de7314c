"""The host's /proc, as far as it is a command's business.

The kernel guards a process's memory, variables and descriptors by asking whether the opener may trace it.
Landlock says no to the command. It would not to the broker, so the broker must ask for itself.
"""

import errno
import os
import re

from pathguard.base.paths import contains
from pathguard.guard.beneath import SEARCH, Owned, failure, open_name
from pathguard.sandbox.broker.caller import Caller
from pathguard.sandbox.broker.listener import Listener
from pathguard.sandbox.broker.shared_host.family import Family
from pathguard.sandbox.view.mounttable import mounts_in

_OF_A_PROCESS = r"(?s)/proc/(self|thread-self|[0-9]+)(?:/(.*))?"
# What any user may read of any process. `ps` needs these, and so do the checks for being in a container.
_PUBLIC = (
    r"(task(/[0-9]+)?/?)?"
    r"(|stat|statm|status|cmdline|comm|cgroup|cpuset|limits|loginuid|mountinfo|mounts|oom_score|sched|wchan)"
)


class HostCaller(Caller):
    """A caller whose /proc is the host's."""

    def __init__(self, listener: Listener, root: int, supervisor: int) -> None:
        super().__init__(listener, root)
        self.family = Family(supervisor)

    def lstat(self, path: str, /) -> os.stat_result:
        """The resolver looks at each link before it follows one, so it follows none of a stranger's."""
        if found := re.fullmatch(_OF_A_PROCESS, path):
            self._require_access(found[1], found[2] or "")
        return super().lstat(path)

    def _require_access(self, process: str, entry: str) -> None:
        if process.isdigit() and not re.fullmatch(_PUBLIC, entry) and not self.family.has(int(process)):
            raise failure(errno.EACCES)

    def pin_in_proc(self, path: str) -> int:
        """`path` is canonical, but for /proc/self. The broker's own entries are a stranger's."""
        if not (found := re.fullmatch(_OF_A_PROCESS, path)):
            return open_name(self.root, os.fsencode(path[1:]), os.O_PATH)
        process = self.process if found[1] == "self" else found[1] if found[1].isdigit() else self.thread
        # Opened first. If the number has gone to another process by the time of the check, this is empty.
        with Owned(os.open(f"/proc/{process}", SEARCH)) as folder:
            self._require_access(found[1], found[2] or "")
            return open_name(folder, os.fsencode(found[2] or "."), os.O_PATH)


def other_mounts() -> list[str]:
    """Where else a procfs is, as in a chroot."""
    with open("/proc/self/mounts", "rb") as table:
        mounts = mounts_in(table.read())
    return [path for path, kind in mounts if kind == b"proc" and not contains("/proc", path)]
