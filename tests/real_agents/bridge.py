"""`bridge.py SOCKET PROGRAM...` leads a loopback port to a Unix socket, and becomes PROGRAM."""

import os
import socket
import sys
import threading

from pathguard.sandbox.network.relay import relay

PORT = 3128  # the network namespace is new, so every port is free


def carry(line, path):
    with line, socket.socket(socket.AF_UNIX) as onward:
        onward.connect(path)
        relay(line, onward)


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", PORT))
    if os.fork():
        os.execvp(sys.argv[2], sys.argv[2:])
    os.setsid()  # away from the terminal. It ends with the machine's process namespace
    os.closerange(0, 3)
    while True:
        threading.Thread(target=carry, args=(listener.accept()[0], sys.argv[1])).start()
