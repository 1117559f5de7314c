"""The `[process]` limits, and the end of a command's descendants.

Memory is watched, not capped: RLIMIT_AS and RLIMIT_DATA count address space, of which Node, the JVM and
sanitizers reserve far more than they use. So a command can overshoot until the next look.
"""

import os
import resource
import signal
import time

_HELPERS = 2  # the room's first process and its child
_NPROC_PER_NAMESPACE_SINCE = (5, 14)
_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 0.05, 2.0
_REST_PER_WORK = 30  # watching takes about 3% of a core
_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC
_ANY_KIND_OF_CHILD = 0x40000000  # __WALL

# Pages of files on disk are left out: the kernel takes them back when it needs to.
_RESIDENT = (b"RssAnon", b"RssShmem", b"VmSwap")
_PROPORTIONAL = (b"Pss_Anon", b"Pss_Shmem", b"SwapPss")


def apply(*, processes: int | None, file_size: int | None, own_user_namespace: bool) -> None:
    """Set the calling process's hard limits. None is ever raised."""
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


class _Process:
    """One line of /proc/PID/stat."""

    def __init__(self, pid: int, line: bytes) -> None:
        fields = line.rpartition(b")")[2].split(None, 20)  # the name before it may hold anything
        self.pid = pid
        self.is_stopped = fields[0] == b"T"
        self.parent, self.group, self.session = map(int, fields[1:4])
        self.only_forked = bool(int(fields[6]) & _FORKED_WITHOUT_EXEC)
        self.threads = max(1, int(fields[17]))
        self.identity = pid, fields[19]  # with its start time, since numbers are used again


class Watchdog:
    """Measures the sandbox: all of /proc with `whole_proc`, else the calling process's descendants."""

    def __init__(self, memory: int | None, processes: int | None, *, whole_proc: bool) -> None:
        self._memory = memory
        self._processes = processes
        self._whole_proc = whole_proc
        self._seen_before: set[tuple[int, bytes]] = set()
        self.interval: float | None = None if memory is None and processes is None else _SHORTEST_INTERVAL

    def exceeded(self) -> str | None:
        """The limit that the sandbox is over, "memory" or "processes". Also sets the next `interval`."""
        if self.interval is None:
            return None
        began = time.process_time()
        members = _members(self._whole_proc)
        limit = "processes" if self._too_many(members) else "memory" if self._too_large(members) else None
        rest = (time.process_time() - began) * _REST_PER_WORK
        self.interval = min(max(rest, _SHORTEST_INTERVAL), _LONGEST_INTERVAL)
        return limit

    def _too_many(self, members: list[_Process]) -> bool:
        tasks = sum(process.threads for process in members) - (_HELPERS if self._whole_proc else 0)
        return self._processes is not None and tasks > self._processes

    def _too_large(self, members: list[_Process]) -> bool:
        if self._memory is None:
            return False
        # Between vfork and exec a child reports its parent's memory as its own, so it waits one look.
        pids = [each.pid for each in members if not each.only_forked or each.identity in self._seen_before]
        self._seen_before = {process.identity for process in members}
        # Resident sizes are cheap and never too low. Sharing them out walks the page tables.
        if sum(_size(pid, "status", _RESIDENT) for pid in pids) <= self._memory:
            return False
        # A process can make its page tables unreadable, and then counts in full.
        shares = (
            _size(pid, "smaps_rollup", _PROPORTIONAL) or _size(pid, "status", _RESIDENT) for pid in pids
        )
        return sum(shares) > self._memory


def freeze(*, whole_proc: bool) -> list[int]:
    """Stop each of the sandbox's running processes. Returns their descriptors, for `thaw`."""
    frozen: list[int] = []
    seen: set[tuple[int, bytes]] = set()
    while fresh := [each for each in _members(whole_proc) if each.identity not in seen]:
        for process in fresh:
            seen.add(process.identity)
            try:
                if not process.is_stopped:  # one that a shell has suspended must stay so afterwards
                    frozen.append(os.open(f"/proc/{process.pid}", os.O_RDONLY))
                    signal.pidfd_send_signal(frozen[-1], signal.SIGSTOP)
            except (FileNotFoundError, ProcessLookupError):
                pass
    return frozen


def thaw(frozen: list[int]) -> None:
    while frozen:
        try:
            signal.pidfd_send_signal(frozen[-1], signal.SIGCONT)
        except ProcessLookupError:
            pass
        os.close(frozen.pop())


def _members(whole_proc: bool) -> list[_Process]:
    return _all_processes() if whole_proc else _descendants()


def end_descendants() -> None:
    """Kill and reap all below the calling subreaper. Orphans come to it, so no child means no descendant."""
    while _has_living_children():
        for process in _descendants():
            _kill(process)
        time.sleep(0.001)  # a blocking wait could hang on a child that was forked after the scan


def _has_living_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG | _ANY_KIND_OF_CHILD)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _kill(found: _Process) -> None:
    process = _look_up(found.pid)
    if process is None or process.identity != found.identity:
        return
    # No fork outruns a signal to its group. But only a session begun here or below holds no strangers.
    among_descendants = process.session == os.getpid() or process.session != os.getsid(0)
    whole_group = among_descendants and process.group > 1 and process.group != os.getpgrp()
    try:
        os.kill(-process.group if whole_group else process.pid, signal.SIGKILL)
    except ProcessLookupError:
        pass


def _descendants() -> list[_Process]:
    children: dict[int, list[_Process]] = {}
    for process in _all_processes():
        children.setdefault(process.parent, []).append(process)
    found = children.pop(os.getpid(), [])
    for process in found:  # grows as it is walked
        found += children.pop(process.pid, [])
    return found


def _all_processes() -> list[_Process]:
    return [process for name in os.listdir("/proc") if name.isdigit() and (process := _look_up(int(name)))]


def _look_up(pid: int) -> _Process | None:
    line = _read(f"/proc/{pid}/stat")
    return _Process(pid, line) if line else None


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
    lines = (line.partition(b":") for line in _read(path).split(b"\n"))
    return 1024 * sum(int(value.split()[0]) for key, _, value in lines if key in keys)


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""
