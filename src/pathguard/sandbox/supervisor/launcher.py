"""Getting helper processes for a command."""

import os
import time
from _thread import allocate_lock
from collections.abc import Iterator
from contextlib import contextmanager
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

    supervisor: Channel
    broker: Channel | None
    preparation: Prepare | None = None  # None until they have been sent it

    @property
    def channels(self) -> list[Channel]:
        return [self.supervisor, self.broker] if self.broker else [self.supervisor]

    def close(self) -> None:
        for channel in self.channels:
            channel.close()


class Forked(NamedTuple):
    """Helpers that are this process's own children."""

    pid: int
    helpers: Helpers


def fork_here(*, has_broker: bool) -> Forked:
    """For a process that has no threads and starts one command. The sooner it calls this, the more of the
    helpers' imports run beside its own."""
    with _channels(has_broker) as (helpers, theirs):
        return Forked(fork_helpers(theirs), helpers)


@contextmanager
def _channels(has_broker: bool) -> Iterator[tuple[Helpers, list[int]]]:
    """This process's ends, and the ends to hand over."""
    ours, theirs = zip(*(Channel.pair() for _ in range(1 + has_broker)), strict=True)
    helpers = Helpers(ours[0], ours[1] if has_broker else None)
    try:
        yield helpers, [channel.fileno() for channel in theirs]
    except BaseException:
        helpers.close()
        raise
    finally:
        for channel in theirs:
            channel.close()


class Launcher:
    """Forking is safe only without threads. So helpers are forked from a small server process, unless this
    process has `forked` its first ones itself, and so may fork again."""

    def __init__(self, untrusted: list[str], forked: Forked | None) -> None:
        self._untrusted = untrusted
        self._forks_here = forked is not None
        self._lock = allocate_lock()
        self._server: Channel | None = None
        self._spare = forked.helpers if forked else None
        self._children = [forked.pid] if forked else []

    def start(self, preparation: Prepare) -> Helpers:
        with self._lock:
            helpers, self._spare = self._prepared(preparation), None
            return helpers

    def start_spare(self, preparation: Prepare) -> None:
        """Have the next command's namespaces made now, which halves the time that it takes to start."""
        with self._lock:
            if self._spare or self._server:
                try:
                    self._spare = self._prepared(preparation)
                except OSError:
                    pass  # the next command meets the same error, and reports it

    def _drop_spare(self) -> None:
        if self._spare:
            self._spare.close()
            self._spare = None

    def _prepared(self, preparation: Prepare) -> Helpers:
        """The spare ones if they fit, or else new ones."""
        spare = self._spare
        # Waiting helpers say nothing, unless they have failed or died.
        if spare and not any(map(Channel.has_news, spare.channels)):
            if spare.preparation == preparation:
                return spare
            if spare.preparation is None and bool(spare.broker) == preparation.has_broker:
                return _prepare(spare, preparation)
        self._drop_spare()
        with _channels(preparation.has_broker) as (helpers, theirs):
            self._hand_over(theirs)
            return _prepare(helpers, preparation)

    def _hand_over(self, channels: list[int]) -> None:
        if self._forks_here:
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
        patience = 0 if self._forks_here and not _is_in_a_container() else _REAPING_SECONDS
        deadline = time.monotonic() + patience
        while self._children:
            pid = self._children.pop()
            try:
                while not os.waitpid(pid, os.WNOHANG)[0] and time.monotonic() < deadline:
                    time.sleep(0.0003)
            except ChildProcessError:
                pass


def _prepare(helpers: Helpers, preparation: Prepare) -> Helpers:
    helpers.supervisor.send(preparation)
    return helpers._replace(preparation=preparation)


def _is_in_a_container() -> bool:
    try:
        return os.stat("/proc/self/ns/pid").st_ino != _PROC_PID_INIT_INO
    except OSError:
        return True
