"""The last steps before the command, in its own process."""

import errno
import os
import signal
import stat

from pathguard.base.display import printable
from pathguard.base.linux import PR_SET_PDEATHSIG, drop_capabilities, libc, prctl
from pathguard.guard.beneath import SEARCH, Owned
from pathguard.sandbox.channel import Channel
from pathguard.sandbox.protocol import Word
from pathguard.sandbox.supervisor import seccomp

_WHY_NO_LISTENER = {
    errno.EBUSY: "another program already supervises this process's system calls",
    errno.EINVAL: "seccomp user notification needs Linux 5.19 or later",
}

# The shell's own words for a missing program would give a line number of this script.
_EXEC = (
    'case $1 in */*) ;; *) command -v -- "$1" >/dev/null || '
    '{ printf "pathguard: %s: command not found\\n" "$1" >&2; exit 127; } esac; exec "$@"'
)


class NoListener(Exception):
    """No broker can serve a command here."""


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
    drop_capabilities()
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def submit_to(broker: Channel, sharing: seccomp.Sharing | None) -> None:
    """From now on, this process and all that it starts make their changes through the broker."""
    try:
        listener = seccomp.listen(sharing)
    except OSError as error:
        why = _WHY_NO_LISTENER.get(error.errno or 0, f"seccomp user notification failed ({error.strerror})")
        raise NoListener(why) from None
    # A copy of the listener left here would make calls wait for ever on a dead broker.
    with Owned(listener), Owned(os.open("/", SEARCH)) as root:
        broker.send(Word.LISTENER, [listener, root, 0, 1, 2])
    try:
        os.mkdir("/")
    except FileExistsError:
        pass  # so the broker has read the path
    except PermissionError:
        raise NoListener("this system lets no process read another's memory (Yama's ptrace_scope)") from None


def execute(argv: list[str], environment: dict[str, str]) -> None:
    """By way of a shell, which says 126 or 127 as users expect, and after which /proc/self/exe is no
    longer a way to the host's Python."""
    if "/" in argv[0]:
        _exit_unless_runnable(argv[0])
    # A shell drops or resets some variables, such as "spring.profile". env would take "a=b" for one more.
    if "=" not in argv[0] and not all(map(_survives_a_shell, environment)):
        os.execve("/usr/bin/env", ["env", "--", *argv], environment | {"PWD": os.getcwd()})
    os.execve("/bin/sh", ["sh", "-c", _EXEC, "pathguard", *argv], environment)


def _exit_unless_runnable(path: str) -> None:
    try:
        is_runnable = not stat.S_ISDIR(os.stat(path).st_mode) and os.access(path, os.X_OK)
        problem = 0 if is_runnable else errno.EACCES
    except OSError as error:
        problem = error.errno or errno.EIO
    if problem:
        os.write(2, os.fsencode(f"pathguard: {printable(path)}: {os.strerror(problem)}\n"))
        os._exit(127 if problem in (errno.ENOENT, errno.ENOTDIR) else 126)


def _survives_a_shell(name: str) -> bool:
    return name.isascii() and name.isidentifier() and name not in ("IFS", "OPTIND", "PPID")
