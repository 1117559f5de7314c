"""The last steps before the command, in its own process."""

import os
import signal
import struct

from pathguard.base.linux import checked, libc, prctl

_SET_DEATH_SIGNAL, _DROP_FROM_BOUNDING_SET, _NO_NEW_PRIVILEGES = 1, 24, 38
_CAPABILITIES_VERSION_3 = 0x20080522


def take_stdio(stdio: list[int], terminal: int | None) -> None:
    os.setpgid(0, 0)
    if terminal is not None:
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        os.tcsetpgrp(terminal, os.getpid())
    for number, descriptor in enumerate(stdio):
        os.dup2(descriptor, number)
    for number in range(1, signal.NSIG):
        libc.signal(number, None)  # the default: what Python ignores would stay ignored across exec
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def drop_privileges() -> None:
    prctl(_NO_NEW_PRIVILEGES, 1)
    for capability in range(64):
        # Fails past the last capability, or for a user who has none. Nothing can be regained either way.
        if libc.prctl(_DROP_FROM_BOUNDING_SET, capability, 0, 0, 0):
            break
    checked(libc.capset(struct.pack("Ii", _CAPABILITIES_VERSION_3, 0), bytes(24)))
    prctl(_SET_DEATH_SIGNAL, signal.SIGKILL)


def execute(argv: list[str], environment: dict[str, str]) -> None:
    """By way of a shell, which says 126 or 127 as users expect, and after which /proc/self/exe is no
    longer a way to the host's Python."""
    # A shell drops or resets some variables, such as "spring.profile". env would take "a=b" for one more.
    if "=" not in argv[0] and not all(map(_survives_a_shell, environment)):
        os.execve("/usr/bin/env", ["env", "--", *argv], environment | {"PWD": os.getcwd()})
    os.execve("/bin/sh", ["sh", "-c", 'exec "$@"', "pathguard", *argv], environment)


def _survives_a_shell(name: str) -> bool:
    return name.isascii() and name.isidentifier() and name not in ("IFS", "OPTIND", "PPID")
