"""Finding, stopping and ending a command's processes."""

import os
import signal
import time

from pathguard.base.linux import pidfd_send_signal

_PF_FORKNOEXEC = 0x40
_WALL = 0x40000000
_LINGER_SECONDS = 1.0


class Process:
    """One line of /proc/PID/stat."""

    def __init__(self, pid: int, line: bytes) -> None:
        fields = line.rpartition(b")")[2].split(None, 20)  # the name before it may hold anything
        self.pid = pid
        self.is_stopped = fields[0] == b"T"
        self.parent, self.group, self.session, self.terminal = map(int, fields[1:5])
        self.only_forked = bool(int(fields[6]) & _PF_FORKNOEXEC)
        self.threads = max(1, int(fields[17]))
        self.identity = pid, fields[19]  # with its start time, since numbers are used again


def freeze(*, whole_proc: bool) -> list[int]:
    """Stop each of the sandbox's running processes. Returns their descriptors, for `thaw`."""
    frozen: list[int] = []
    seen: set[tuple[int, bytes]] = set()
    while fresh := [each for each in members(whole_proc) if each.identity not in seen]:
        for process in fresh:
            seen.add(process.identity)
            try:
                if not process.is_stopped:  # one that a shell has suspended must stay so afterwards
                    frozen.append(os.open(f"/proc/{process.pid}", os.O_RDONLY))
                    pidfd_send_signal(frozen[-1], signal.SIGSTOP)
            except (FileNotFoundError, ProcessLookupError):
                pass
    return frozen


def thaw(frozen: list[int]) -> None:
    while frozen:
        try:
            pidfd_send_signal(frozen[-1], signal.SIGCONT)
        except ProcessLookupError:
            pass
        os.close(frozen.pop())


def members(whole_proc: bool) -> list[Process]:
    """All of /proc, or else the calling process's descendants."""
    return _all_processes() if whole_proc else descendants(os.getpid())


def end_descendants() -> None:
    """Kill and reap all below the calling subreaper. Orphans come to it, so no child means no descendant."""
    while _has_living_children():
        for process in descendants(os.getpid()):
            _kill(process)
        time.sleep(0.001)  # a blocking wait could hang on a child that was forked after the scan


def outlive_children() -> None:
    """Wait for children that are ending. In a container whose process 1 reaps nothing, an orphan would
    stay a zombie. The wait is bounded, since a helper's channel may still be open somewhere."""
    deadline = time.monotonic() + _LINGER_SECONDS
    while _has_living_children() and time.monotonic() < deadline:
        time.sleep(0.0002)


def _has_living_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG | _WALL)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _kill(found: Process) -> None:
    process = look_up(found.pid)
    if process is None or process.identity != found.identity:
        return
    # No fork outruns a signal to its group. But only a session begun here or below holds no strangers.
    among_descendants = process.session == os.getpid() or process.session != os.getsid(0)
    whole_group = among_descendants and process.group > 1 and process.group != os.getpgrp()
    try:
        os.kill(-process.group if whole_group else process.pid, signal.SIGKILL)
    except ProcessLookupError:
        pass


def descendants(ancestor: int) -> list[Process]:
    children: dict[int, list[Process]] = {}
    for process in _all_processes():
        children.setdefault(process.parent, []).append(process)
    found = children.pop(ancestor, [])
    for process in found:  # grows as it is walked
        found += children.pop(process.pid, [])
    return found


def _all_processes() -> list[Process]:
    return [process for name in os.listdir("/proc") if name.isdigit() and (process := look_up(int(name)))]


def look_up(pid: int) -> Process | None:
    line = read_proc(f"/proc/{pid}/stat")
    return Process(pid, line) if line else None


def read_proc(path: str) -> bytes:
    """Empty once the process has gone."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""
