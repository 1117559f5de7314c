"""Starting keepers."""

import os
import sys
from _thread import allocate_lock

from pathguard.base.links import stays_out_of
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.keeper.channel import Channel
from pathguard.sandbox.readiness import is_ready

_FIRST_PROCESS_NAMESPACE = 0xEFFFFFFC  # PROC_PID_INIT_INO


def isolated_python(module: str, function: str) -> list[str]:
    """A command that calls one of our functions, free of the working directory and of PYTHON* variables."""
    # By its real path: a virtualenv in the project, which the agent can rewrite, has no say.
    python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    packages = os.path.abspath(f"{__file__}/../../..")
    code = f"import sys; sys.path.append(sys.argv[1]); from {module} import {function}; {function}()"
    return [python, "-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}", "-c", code, packages]


def isolated_environment(untrusted: list[str]) -> dict[str, str]:
    """The variables for `isolated_python`."""
    kept = {name: value for name, value in os.environ.items() if name in ("LANG", "LC_ALL", "LC_CTYPE")}
    # Some Pythons need this to find their own library.
    folders = filter(os.path.isabs, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    if trusted := [folder for folder in folders if stays_out_of(untrusted, folder)]:
        kept["LD_LIBRARY_PATH"] = ":".join(trusted)
    return kept


class Launcher:
    """Forking is safe only without threads. So keepers are forked from a small server process, unless
    `fork_here` says that this process has no threads and starts one command."""

    def __init__(self, untrusted: list[str], *, fork_here: bool) -> None:
        self._untrusted = untrusted
        self._fork_here = fork_here
        self._lock = allocate_lock()
        self._server: Channel | None = None
        self._spare: tuple[tuple[object, ...], Channel] | None = None
        self._children: list[int] = []

    def start(self, *preparation: object) -> Channel:
        """A keeper that has been told to prepare like this."""
        with self._lock:
            if self._spare and self._spare[0] == preparation and not _has_news(self._spare[1]):
                channel, self._spare = self._spare[1], None
                return channel
            return self._prepare(preparation)

    def start_spare(self, *preparation: object) -> None:
        """Have an empty room built for the next command, which halves the time that it takes to start."""
        with self._lock:
            if self._server and not (self._spare and self._spare[0] == preparation):
                self._drop_spare()
                try:
                    self._spare = preparation, self._prepare(preparation)
                except OSError:
                    pass  # the next command meets the same error, and reports it

    def _drop_spare(self) -> None:
        if self._spare:
            self._spare[1].close()
            self._spare = None

    def _prepare(self, preparation: tuple[object, ...]) -> Channel:
        self._drop_spare()
        ours, theirs = Channel.pair()
        try:
            self._hand_over(theirs)
            ours.send("prepare", *preparation)
        except BaseException:
            ours.close()
            raise
        finally:
            theirs.close()
        return ours

    def _hand_over(self, channel: Channel) -> None:
        if self._fork_here:
            from pathguard.sandbox.keeper.main import fork_keeper

            self._children.append(fork_keeper(channel))
            return
        if self._server:
            try:
                self._server.send(descriptors=[channel.fileno()])
                return
            except OSError:  # it has been killed
                self._stop()
        self._server = self._start_server()
        self._server.send(descriptors=[channel.fileno()])

    def _start_server(self) -> Channel:
        ours, theirs = Channel.pair()
        try:
            kept = isolated_environment(self._untrusted)
            actions = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0), (os.POSIX_SPAWN_DUP2, 2, 1)]
            argv = isolated_python("pathguard.sandbox.keeper.main", "serve")
            self._children.append(os.posix_spawn(argv[0], argv, kept, file_actions=actions, setsid=True))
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
        # The kernel takes some 10 ms to clear an ended keeper away. A process that is about to exit can leave
        # that to process 1, except in a container, whose process 1 may reap nothing.
        options = os.WNOHANG if self._fork_here and not _is_in_a_container() else 0
        while self._children:
            try:
                os.waitpid(self._children.pop(), options)
            except ChildProcessError:
                pass


def _is_in_a_container() -> bool:
    try:
        return os.stat("/proc/self/ns/pid").st_ino != _FIRST_PROCESS_NAMESPACE
    except OSError:
        return True


def _has_news(channel: Channel) -> bool:
    """A waiting keeper says nothing, unless it has failed or died."""
    return is_ready(channel.fileno())
