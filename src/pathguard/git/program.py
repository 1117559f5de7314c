"""Asking the host's git a question, with nothing that a repository names being run."""

import os
import select
import time
from collections.abc import Collection
from typing import NamedTuple

from pathguard.base.programs import find_program

WAIT_SECONDS = 10
_SIGKILL = 9  # `signal` builds its enums on import, which a hook would pay for
# Reading an index can start a file monitor, a hook, or a partial clone's fetch.
_NO_PROGRAMS = ("-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null", "--no-pager")
_NO_FETCH = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_OPTIONAL_LOCKS": "0"}


class Answer(NamedTuple):
    status: int | None  # None if it could not be learnt
    output: str


def user_variables() -> dict[str, str]:
    """The variables that tell git where the user's settings are."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in ("HOME", "XDG_CONFIG_HOME") or name.startswith("GIT_CONFIG_")
    }


class Git:
    """The first git on PATH that lies outside the `untrusted` folders."""

    def __init__(self, untrusted: Collection[str]) -> None:
        self.path = find_program("git", untrusted) or find_program("git", untrusted, os.defpath)

    def ask(
        self,
        *words: str,
        stdin: bytes = b"",
        git_folder: str = os.devnull,
        work_tree: str = "/",
        index: str = "",
    ) -> Answer:
        """Git looks for no repository: it gets `git_folder`, or none."""
        if self.path is None:
            return Answer(None, "")
        environment = user_variables() | _NO_FETCH | {"GIT_DIR": git_folder, "GIT_WORK_TREE": work_tree}
        environment |= {"GIT_INDEX_FILE": index} if index else {}
        safeguards = () if git_folder == os.devnull else _NO_PROGRAMS
        return _run([self.path, "-C", work_tree, *safeguards, *words], environment, stdin)


def _run(argv: list[str], environment: dict[str, str], stdin: bytes) -> Answer:
    """Importing `subprocess` would take longer than git does."""
    (their_input, sink), (source, their_output) = os.pipe(), os.pipe()
    with open(sink, "wb", buffering=0) as writer, open(source, "rb", buffering=0):
        actions = [
            (os.POSIX_SPAWN_DUP2, their_input, 0),
            (os.POSIX_SPAWN_DUP2, their_output, 1),
            (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
        ]
        try:
            pid = os.posix_spawn(argv[0], argv, environment, file_actions=actions)
        finally:
            os.close(their_input)
            os.close(their_output)
        os.set_blocking(sink, False)
        waiting, deadline = select.poll(), time.monotonic() + WAIT_SECONDS
        waiting.register(source, select.POLLIN)
        waiting.register(sink, select.POLLOUT)
        output = bytearray()
        while ready := dict(waiting.poll(max(0, deadline - time.monotonic()) * 1000)):
            if sink in ready:
                stdin = stdin[os.write(sink, stdin) :] if ready[sink] == select.POLLOUT else b""
                if not stdin:
                    waiting.unregister(sink)
                    writer.close()
            elif chunk := os.read(source, 1 << 16):
                output += chunk
            else:
                return Answer(_status_of(pid), os.fsdecode(bytes(output)))
    os.kill(pid, _SIGKILL)
    _status_of(pid)
    raise TimeoutError(f"git gave no answer within {WAIT_SECONDS} s")


def _status_of(pid: int) -> int | None:
    try:
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    except ChildProcessError:  # this program ignores SIGCHLD
        return None
