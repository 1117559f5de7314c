"""A broker as it must not be: it looks at the path, and then lets the kernel read it again.

Run as a program with a command. It is the control that shows that the race harness catches a lost race.
With `--reads-and-sockets=PORT` first, it looks at those too, and keeps the command from that port.
"""

import errno
import os
import select
import socket
import sys

from pathguard.base.linux import PR_SET_NO_NEW_PRIVS, prctl
from pathguard.sandbox.broker.caller import Caller
from pathguard.sandbox.broker.listener import Listener, Reply
from pathguard.sandbox.supervisor import seccomp
from pathguard.sandbox.syscalls import NUMBERS, machine_named

GUARDED = ("/.vscode", "/.git", "/.mcp.json", "/.envrc", "/.env", "/its", "/out")
NAMES = {numbers[machine_named().column]: name for name, numbers in NUMBERS.items()}
FLAG = "--reads-and-sockets="
EVERYTHING = seccomp.Sharing(
    has_broker=True, opens_network=False, traps_every_open=True, scopes_signals=True, guards_ioctls=True
)


def is_guarded(caller, path):
    real = os.path.realpath(path.replace("/proc/self/", f"/proc/{caller.thread}/"))
    return any(f"{name}/" in f"{real}/" for name in GUARDED)


def is_harmless(caller, call, closed_port):
    name = NAMES[call.number]
    if name in ("bind", "connect"):
        address = caller.read(*call.arguments[1:3])
        if int.from_bytes(address[:2], sys.byteorder) == socket.AF_UNIX:
            return not is_guarded(caller, os.fsdecode(address[2:].partition(b"\0")[0]))
        return int.from_bytes(address[2:4], "big") != closed_port
    if name in ("execve", "socket", "listen"):
        return True
    # Any register that points to text counts as a path, but for the text of a new link.
    for register in call.arguments[name.startswith("symlink") : 4]:
        try:
            if is_guarded(caller, caller.read_path(register)):
                return False
        except OSError:
            continue
    return True


def main(argv):
    closed_port = int(argv.pop(0).removeprefix(FLAG)) if argv[0].startswith(FLAG) else None
    ours, theirs = socket.socketpair()
    if not (child := os.fork()):
        prctl(PR_SET_NO_NEW_PRIVS, 1)
        socket.send_fds(theirs, [b"x"], [seccomp.listen(None if closed_port is None else EVERYTHING)])
        os.execv(argv[0], argv)
    listener = Listener(socket.recv_fds(ours, 1, 1)[1][0])
    caller, exited = Caller(listener, -1), os.pidfd_open(child)
    while exited not in select.select([listener.descriptor, exited], [], [])[0]:
        if call := listener.receive():
            caller.begin(call.id, call.thread)
            if is_swap(call) or is_harmless(caller, call, closed_port):
                listener.answer(call.id, Reply.CONTINUE)
            else:
                listener.fail(call.id, errno.EACCES)
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def is_swap(call):
    """The racer's own, of links that lead to guarded names."""
    return NAMES[call.number] == "renameat2"


if __name__ == "__main__":
    main(sys.argv[1:])
