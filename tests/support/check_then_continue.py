"""A broker as it must not be: it looks at the path, and then lets the kernel read it again.

Run as a program with a command. It is the control that shows that the race harness catches a lost race.
"""

import os
import select
import socket
import sys

from pathguard.base.linux import PR_SET_NO_NEW_PRIVS, prctl
from pathguard.sandbox.broker.caller import Caller
from pathguard.sandbox.broker.listener import Listener, Reply
from pathguard.sandbox.supervisor import seccomp
from pathguard.sandbox.syscalls import TRAPPED, machine_named

GUARDED = ("/.vscode", "/.git", "/.mcp.json", "/.envrc", "/out")
NAMES = {numbers[machine_named().column]: name for name, numbers in TRAPPED.items()}


def is_harmless(caller, call):
    """Any register that points to text counts as a path."""
    for register in call.arguments[:4]:
        try:
            path = os.path.realpath(caller.read_path(register))
        except OSError:
            continue
        if any(f"{name}/" in f"{path}/" for name in GUARDED) and not path.endswith("/.vscode"):
            return False
    return True


def main(argv):
    ours, theirs = socket.socketpair()
    if not (child := os.fork()):
        prctl(PR_SET_NO_NEW_PRIVS, 1)
        socket.send_fds(theirs, [b"x"], [seccomp.listen()])
        os.execv(argv[0], argv)
    listener = Listener(socket.recv_fds(ours, 1, 1)[1][0])
    caller, exited = Caller(listener, -1), os.pidfd_open(child)
    while exited not in select.select([listener.descriptor, exited], [], [])[0]:
        if call := listener.receive():
            caller.begin(call.id, call.thread)
            if NAMES[call.number] == "execve" or is_harmless(caller, call):
                listener.answer(call.id, Reply.CONTINUE)
            else:
                listener.fail(call.id, 13)
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    main(sys.argv[1:])
