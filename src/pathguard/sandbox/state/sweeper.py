"""The process that ages projects out, apart from the one that found it due, which does not wait."""

import os
import sys

from pathguard.base.programs import isolated_environment, isolated_python


def start(top: str, writable_roots: list[str]) -> None:
    # The shell ends at once, which leaves the caller no child to reap later.
    argv = ["sh", "-c", '"$@" &', "sh", *isolated_python(__name__, "main"), top]
    silence = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in (0, 1, 2)]
    variables = isolated_environment([*writable_roots, top])
    os.waitpid(os.posix_spawn("/bin/sh", argv, variables, file_actions=silence, setpgroup=0), 0)


def main() -> None:
    os.setsid()
    for number in map(int, os.listdir("/dev/fd")):
        if number > 2:  # somebody may be waiting for the end of an inherited pipe
            os.closerange(number, number + 1)
    os.chdir("/")
    os.nice(19)
    from pathguard.sandbox.state.freeing import sweep

    sweep(sys.argv[2])
