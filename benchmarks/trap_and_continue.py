"""Run a command with the broker's calls trapped, and continue each unseen: the least that a broker costs."""

import os
import select
import socket
import sys

from pathguard.base.linux import PR_SET_NO_NEW_PRIVS, prctl
from pathguard.sandbox.broker.listener import Listener, Reply
from pathguard.sandbox.supervisor import seccomp

ours, theirs = socket.socketpair()
if not os.fork():
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    socket.send_fds(theirs, [b"x"], [seccomp.listen()])
    os.execvp(sys.argv[1], sys.argv[1:])
listener = Listener(socket.recv_fds(ours, 1, 1)[1][0])
waiting = select.poll()
waiting.register(listener.descriptor, select.POLLIN)
while waiting.poll()[0][1] & select.POLLIN:
    if call := listener.receive():
        listener.answer(call.id, Reply.CONTINUE)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
