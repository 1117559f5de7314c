"""Getting helper processes for a command."""

import os
import time
from _thread import allocate_lock
from typing import NamedTuple

from pathguard.base.programs import isolated_environment, isolated_python
from pathguard.sandbox.channel import Channel
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.protocol import Prepare, Word
from pathguard.sandbox.supervisor.helpers import fork_helpers

_PROC_PID_INIT_INO = 0xEFFFFFFC
_REAPING_SECONDS = 2.0


class Helpers(NamedTuple):
    """The channels to one command's helpers."""

    preparation: Prepare
    supervisor: Channel
    broker: Channel | None

    @property
    def channels(self) -> list[Channel]:
        return [self.supervisor, self.broker] if self.broker else [self.supervisor]

    def close(self) -> None:
        for channel in self.channels:
            channel.close()


class Launcher:
    """Forking is safe only without threads. So helpers are forked from a small server process, unless
    `fork_here` says that this process has no threads and starts one command."""

    def __init__(self, untrusted: list[str], *, fork_here: bool) -> None:
        self._untrusted = untrusted
        self._fork_here = fork_here
        self._lock = allocate_lock()
        self._server: Channel | None = None
        self._spare: Helpers | None = None
        self._children: list[int] = []

    def start(self, preparation: Prepare) -> Helpers:
        with self._lock:
            spare = self._spare
            # Waiting helpers say nothing, unless they have failed or died.
            if spare and spare.preparation == preparation and not any(map(Channel.has_news, spare.channels)):
                self._spare = None
                return spare
            return self._prepare(preparation)

    def start_spare(self, preparation: Prepare) -> None:
        """Have the next command's namespaces made now, which halves the time that it takes to start."""
        with self._lock:
            is_wanted = not self._children if self._fork_here else self._server is not None
            if is_wanted and not (self._spare and self._spare.preparation == preparation):
                try:
                    self._spare = self._prepare(preparation)
                except OSError:
                    pass  # the next command meets the same error, and reports it

    def _drop_spare(self) -> None:
        if self._spare:
            self._spare.close()
            self._spare = None

    def _prepare(self, preparation: Prepare) -> Helpers:
        self._drop_spare()
        ours, theirs = zip(*(Channel.pair() for _ in range(1 + preparation.has_broker)), strict=True)
        helpers = Helpers(preparation, ours[0], ours[1] if preparation.has_broker else None)
        try:
            self._hand_over([channel.fileno() for channel in theirs])
            helpers.supervisor.send(preparation)
        except BaseException:
            helpers.close()
            raise
        finally:
            for channel in theirs:
                channel.close()
        return helpers

    def _hand_over(self, channels: list[int]) -> None:
        if self._fork_here:
            self._children.append(fork_helpers(channels))
            return
        if self._server:
            try:
                self._server.send(Word.SPAWN, channels)
                return
            except OSError:  # it has been killed
                self._stop()
        self._server = self._start_server()
        self._server.send(Word.SPAWN, channels)

    def _start_server(self) -> Channel:
        ours, theirs = Channel.pair()
        try:
            kept = isolated_environment(self._untrusted)
            actions = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0), (os.POSIX_SPAWN_DUP2, 2, 1)]
            argv = isolated_python("pathguard.sandbox.supervisor.helpers", "serve")
            # In a group of its own, it gets none of the terminal's signals.
            self._children.append(os.posix_spawn(argv[0], argv, kept, file_actions=actions, setpgroup=0))
        except OSError as error:
            ours.close()
            raise SandboxError(f"Could not start the sandbox's helper process: {error}") from None
        finally:
            theirs.close()
        return ours

    def close(self) -> None:
        with self._lock:
            self._stop()

    def _stop(self) -> None:
        self._drop_spare()
        if self._server:
            self._server.close()
            self._server = None
        # The kernel takes some 10 ms to clear ended helpers away. A process that is about to exit can leave
        # that to process 1, except in a container, whose process 1 may reap nothing.
        patience = 0 if self._fork_here and not _is_in_a_container() else _REAPING_SECONDS
        deadline = time.monotonic() + patience
        while self._children:
            pid = self._children.pop()
            try:
                while not os.waitpid(pid, os.WNOHANG)[0] and time.monotonic() < deadline:
                    time.sleep(0.0003)
            except ChildProcessError:
                pass


def _is_in_a_container() -> bool:
    try:
        return os.stat("/proc/self/ns/pid").st_ino != _PROC_PID_INIT_INO
    except OSError:
        return True
