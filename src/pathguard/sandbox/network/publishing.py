"""Showing a sandbox's ports on the host's loopback.

A port that one command asks for is taken before it starts. One in the policy would be asked for by every
command, so it is taken only while something inside listens on it, and by one command at a time.
"""

import errno
import fcntl
import os
import re
from _socket import AF_INET, AF_INET6, SO_REUSEADDR, SOL_SOCKET, socket
from collections.abc import Iterable

_LISTENING = rb":([0-9A-F]{4}) [0:]+ 0A "
_LISTENERS_COME_FIRST = 1 << 15


class Publication:
    """Raises OSError if the port is taken: BlockingIOError if another of the project's commands has it."""

    def __init__(self, port: int, claims: str) -> None:
        self.listeners: list[int] = []
        self._claim = os.open(f"{claims}-{port}", os.O_RDONLY | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for family, address in ((AF_INET, "127.0.0.1"), (AF_INET6, "::1")):
                try:
                    self._listen(socket(family), address, port)
                except OSError as error:
                    if family == AF_INET or error.errno == errno.EADDRINUSE:
                        raise
        except OSError:
            self.close()
            raise

    def _listen(self, listener: socket, address: str, port: int) -> None:
        try:
            listener.setsockopt(SOL_SOCKET, SO_REUSEADDR, 1)
            listener.bind((address, port))
            listener.listen(1024)
            self.listeners.append(listener.detach())
        finally:
            listener.close()

    def close(self) -> None:
        for descriptor in (*self.listeners, self._claim):
            os.close(descriptor)


def listened_on(ports: Iterable[int], process: int) -> set[int]:
    """Those of the ports on which something listens in the network namespace of `process`."""
    found: set[int] = set()
    for table in ("tcp", "tcp6"):
        try:
            with open(f"/proc/{process}/net/{table}", "rb") as rows:
                found.update(
                    int(port, 16) for port in re.findall(_LISTENING, rows.read(_LISTENERS_COME_FIRST))
                )
        except OSError:
            continue
    return found.intersection(ports)
