"""The `[process]` limits.

Memory is watched, not capped: RLIMIT_AS and RLIMIT_DATA count address space, of which Node, the JVM and
sanitizers reserve far more than they use. So a command can overshoot until the next look.
"""

import os
import resource
import time

from pathguard.sandbox.protocol import Limit, Limits
from pathguard.sandbox.supervisor.processes import Process, members, read_proc

_HELPERS = 2  # the namespace's first process and its child
_NPROC_PER_NAMESPACE_SINCE = (5, 14)
_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 0.05, 2.0
_REST_PER_WORK = 30  # watching takes about 3% of a core
# Pages of files on disk are left out: the kernel takes them back when it needs to.
_RESIDENT = (b"RssAnon", b"RssShmem", b"VmSwap")
_PROPORTIONAL = (b"Pss_Anon", b"Pss_Shmem", b"SwapPss")


def apply(limits: Limits, *, own_user_namespace: bool) -> None:
    """Set the calling process's hard limits. None is ever raised."""
    _, processes, file_size = limits
    # One byte is too small for a core file and, unlike 0, also keeps the host's crash handler from a pipe.
    _lower(resource.RLIMIT_CORE, 1)
    if file_size is not None:
        _lower(resource.RLIMIT_FSIZE, file_size)
    # Anywhere else this limit would count the user's processes on the host too.
    if processes is not None and own_user_namespace and _kernel() >= _NPROC_PER_NAMESPACE_SINCE:
        _lower(resource.RLIMIT_NPROC, processes + _HELPERS)


def _lower(kind: int, limit: int) -> None:
    hard = resource.getrlimit(kind)[1]
    limit = min(limit, 2**63 - 1 if hard < 0 else hard)
    resource.setrlimit(kind, (limit, limit))


def _kernel() -> tuple[int, ...]:
    numbers = "".join(letter if letter.isdigit() else " " for letter in os.uname().release).split()
    return tuple(map(int, numbers[:2]))


class Watchdog:
    """Measures the sandbox: all of /proc with `whole_proc`, else the calling process's descendants."""

    def __init__(self, memory: int | None, processes: int | None, *, whole_proc: bool) -> None:
        self._memory = memory
        self._processes = processes
        self._whole_proc = whole_proc
        self._seen_before: set[tuple[int, bytes]] = set()
        self.interval: float | None = None if memory is None and processes is None else _SHORTEST_INTERVAL

    def exceeded(self) -> Limit | None:
        """The limit that the sandbox is over. Also sets the next `interval`."""
        if self.interval is None:
            return None
        began = time.process_time()
        found = members(self._whole_proc)
        limit = Limit.PROCESSES if self._too_many(found) else Limit.MEMORY if self._too_large(found) else None
        rest = (time.process_time() - began) * _REST_PER_WORK
        self.interval = min(max(rest, _SHORTEST_INTERVAL), _LONGEST_INTERVAL)
        return limit

    def _too_many(self, found: list[Process]) -> bool:
        tasks = sum(process.threads for process in found) - (_HELPERS if self._whole_proc else 0)
        return self._processes is not None and tasks > self._processes

    def _too_large(self, found: list[Process]) -> bool:
        if self._memory is None:
            return False
        # Between vfork and exec a child reports its parent's memory as its own, so it waits one look.
        pids = [each.pid for each in found if not each.only_forked or each.identity in self._seen_before]
        self._seen_before = {process.identity for process in found}
        # Resident sizes are cheap and never too low. Sharing them out walks the page tables.
        if sum(_size(pid, "status", _RESIDENT) for pid in pids) <= self._memory:
            return False
        # A process can make its page tables unreadable, and then counts in full.
        shares = (
            _size(pid, "smaps_rollup", _PROPORTIONAL) or _size(pid, "status", _RESIDENT) for pid in pids
        )
        return sum(shares) > self._memory


def _size(pid: int, file: str, keys: tuple[bytes, ...]) -> int:
    """The sum of some lines of a process's `file`, in bytes, or 0 if it cannot be read."""
    if size := _sum_lines(f"/proc/{pid}/{file}", keys):
        return size
    # Once the first thread has exited, only the others show the memory.
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return 0
    return next(filter(None, (_sum_lines(f"/proc/{pid}/task/{tid}/{file}", keys) for tid in threads)), 0)


def _sum_lines(path: str, keys: tuple[bytes, ...]) -> int:
    lines = (line.partition(b":") for line in read_proc(path).split(b"\n"))
    return 1024 * sum(int(value.split()[0]) for key, _, value in lines if key in keys)
