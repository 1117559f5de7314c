"""A keeper's life.

pathguard sends "prepare", then "launch", then any of "signal", "freeze", "cover" and "kill". The keeper
answers "started", "stopped", "frozen" and "ended"; or else "no room", "changed" or "failed".
"""

import fcntl
import gc
import os
import select
import signal
import sys
import termios
import time

from pathguard.base.linux import prctl
from pathguard.guard.beneath import Changed
from pathguard.sandbox.keeper import child, landlock, limits, loopback, processes, seccomp
from pathguard.sandbox.keeper.channel import Channel
from pathguard.sandbox.keeper.room import NoRoom, Room

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SET_NAME, _BECOME_REAPER = 15, 36
_LINGER_SECONDS = 1.0
_FILTER = seccomp.program()


def fork_keeper(channel: Channel) -> int:
    """Start a keeper on `channel`. The calling process must have only one thread."""
    if pid := os.fork():
        return pid
    try:
        _Keeper(_isolate(channel)).run()
    finally:
        os._exit(0)


def serve() -> None:
    """Fork a keeper for each channel that arrives on standard input. This is for callers with threads."""
    os.closerange(3, 1 << 20)
    requests = Channel(0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()
    while True:
        try:
            _, (descriptor,) = requests.receive()
        except EOFError:
            _outlive_children()
            os._exit(0)
        channel = Channel(descriptor)
        fork_keeper(channel)
        channel.close()


def _outlive_children() -> None:
    """Wait for children that are ending. In a container whose process 1 reaps nothing, an orphan would
    stay a zombie. The wait is bounded, since a keeper's channel may still be open somewhere."""
    deadline = time.monotonic() + _LINGER_SECONDS
    try:
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.0002)
    except ChildProcessError:
        pass


def _isolate(channel: Channel) -> Channel:
    """Leave the parent's session, descriptors, signal handlers and modules behind."""
    gc.disable()  # an inherited object could close a descriptor whose number is in use again
    os.setsid()
    prctl(_SET_NAME, b"sandbox-keeper")  # `pkill pathguard` must leave it to clean up
    prctl(_BECOME_REAPER, 1)
    for ignored in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTTOU):
        signal.signal(ignored, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.dup2(fcntl.fcntl(channel.fileno(), fcntl.F_DUPFD, 4), 3, inheritable=False)
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in (0, 1, 2):
        os.dup2(nothing, number)
    for name in os.listdir("/proc/self/fd"):
        if int(name) > 3:
            os.closerange(int(name), int(name) + 1)
    sys.meta_path.clear()
    return Channel(3)


class _Keeper:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._room: Room | None = None
        self._sockets_wanted: Channel | None = None
        self._command = 0
        self._frozen: list[int] = []
        self._status: int | None = None

    def run(self) -> None:
        report: tuple[object, ...]
        try:
            report = "ended", self._keep(), self._status
        except NoRoom as error:
            report = "no room", str(error)
        except Changed:
            report = ("changed",)
        except EOFError:
            report = ()
        except Exception as error:
            report = "failed", str(error) or type(error).__name__
        if self._room:
            self._room.close()
        else:
            processes.end_descendants()
        if report:
            self._channel.send(*report)
        _outlive_children()  # bubblewrap ends a moment after its room

    def _keep(self) -> str | None:
        (_, bubblewrap, register), _ = self._channel.receive()
        if bubblewrap:
            self._room = Room(register)
            self._room.build(bubblewrap, _FILTER)
        # The descriptors that are never used here are only held until the end.
        (_, order), descriptors = self._channel.receive()
        named = dict(zip(order["descriptors"], descriptors, strict=True))
        listeners = loopback.listeners(order["host_ports"]) if self._room else []
        if self._room:
            proxy = f"http://127.0.0.1:{listeners[0].getsockname()[1]}"
            order["environment"] = dict.fromkeys(order["proxy_variables"], proxy) | order["environment"]
            self._room.furnish(order["layout"], order["files"], order["covers"])
        self._sockets_wanted = Channel(named["sockets"]) if "sockets" in named else None
        self._start(order, descriptors[:3], named.get("terminal"))
        self._channel.send("started", descriptors=[listener.fileno() for listener in listeners])
        for listener in listeners:
            listener.close()
        return self._supervise(
            limits.Watchdog(order["memory"], order["processes"], whole_proc=bool(self._room))
        )

    def _start(self, order: "dict[str, Any]", stdio: list[int], terminal: int | None) -> None:
        if terminal is not None:
            fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
        complaints, complain = os.pipe()
        self._command = os.fork()
        if not self._command:
            try:
                child.take_stdio(stdio, terminal)
                self._confine(order)
                child.execute(order["argv"], order["environment"])
            except BaseException as error:
                os.write(complain, str(error).encode(errors="replace")[:2000] or b"interrupted")
            finally:
                os._exit(125)
        for descriptor in (complain, *stdio):
            os.close(descriptor)
        if complaint := os.read(complaints, 2000):  # the pipe closes on exec
            raise RuntimeError(complaint.decode(errors="replace"))

    def _confine(self, order: "dict[str, Any]") -> None:
        if self._room:
            self._room.admit_command()
        else:
            ruleset = landlock.ruleset(order["readable"], order["writable"], order["hidden"])
        limits.apply(
            processes=order["processes"], file_size=order["file_size"], own_user_namespace=bool(self._room)
        )
        child.drop_privileges()
        os.chdir(order["cwd"])
        if self._room:
            seccomp.install(_FILTER)
        else:
            landlock.restrict(ruleset)
            seccomp.install(seccomp.program(shared_host=True, network=order["open_network"]))

    def _supervise(self, watchdog: limits.Watchdog) -> str | None:
        """Serve pathguard until the command ends. Returns the cause, if the command did not end itself."""
        wakeups, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        next_look = time.monotonic()
        while self._reap():
            wait = None if watchdog.interval is None else max(0, next_look - time.monotonic())
            wanted = [self._sockets_wanted.fileno()] if self._sockets_wanted else []
            ready = select.select([self._channel.fileno(), wakeups, *wanted], [], [], wait)[0]
            if self._sockets_wanted and wanted[0] in ready:
                loopback.lend_socket(self._sockets_wanted)
            if wakeups in ready:
                os.read(wakeups, 4096)
            if self._channel.fileno() in ready and (cause := self._obey(*self._channel.receive()[0])):
                return cause
            if watchdog.interval is not None and time.monotonic() >= next_look:
                if limit := watchdog.exceeded():
                    return limit
                next_look = time.monotonic() + (watchdog.interval or 0)
        return None

    def _reap(self) -> bool:
        """Collect the children that have changed state, and say whether the command lives on."""
        while self._status is None:
            pid, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED)
            if not pid:
                return True
            if pid == self._command and os.WIFSTOPPED(status):
                self._channel.send("stopped")
            elif pid == self._command:
                self._status = os.waitstatus_to_exitcode(status)
        return False

    def _obey(self, verb: str, detail: "Any" = None) -> str | None:
        if verb == "freeze":
            self._frozen += processes.freeze(whole_proc=bool(self._room))
            self._channel.send("frozen")
        elif verb == "signal":
            if detail == signal.SIGCONT:
                processes.thaw(self._frozen)
            try:
                os.killpg(os.getpgid(self._command), detail)
            except (ProcessLookupError, PermissionError):
                pass
        elif verb == "cover" and self._room:
            self._room.mounts.cover_again(detail)
        return "killed" if verb == "kill" else None
