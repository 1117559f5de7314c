"""Showing a sandbox's ports on the host's loopback.

A port that one command asks for is taken before it starts. One in the policy would be asked for by every
command, so it is taken only while something inside listens on it, and by one command at a time.
"""

import errno
import fcntl
import os
import re
from _socket import AF_INET, AF_INET6, SO_REUSEADDR, SOL_SOCKET, socket
from collections.abc import Callable, Iterable

from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.network.listening import BACKLOG
from pathguard.sandbox.network.route import Route, Way

_LISTENING = rb":([0-9A-F]{4}) [0:]+ 0A (?:\S+ +){5}([0-9]+)"  # the port, and the socket's inode
_LISTENERS_COME_FIRST = 1 << 15


class PublishedPorts:
    """One command's. `claims` starts the names of the files by which commands take turns."""

    def __init__(self, claims: str, warn: Callable[[str], None]) -> None:
        self._claims = claims
        self._warn = warn
        self._held: set[int] = set()
        self._publications: dict[int, _Publication] = {}

    @property
    def routes(self) -> dict[int, Route]:
        listeners = (listener for each in self._publications.values() for listener in each.listeners)
        return dict.fromkeys(listeners, Route(Way.PUBLISHED))

    def hold(self, ports: Iterable[int]) -> None:
        """Take them now, and keep them to the end."""
        for port in dict.fromkeys(ports):
            try:
                self._publications[port] = _Publication(port, self._claims)
            except OSError as error:
                cause = "Address already in use" if isinstance(error, BlockingIOError) else error.strerror
                raise SandboxError(f"Cannot publish port {port}: {cause}. Nothing was run.") from None
            self._held.add(port)

    def follow_servers(self, ports: Iterable[int], process: int) -> None:
        """Publish those on which something listens in the network namespace of `process`."""
        served = set(listeners_beside(process).values()).intersection(ports)
        for port in self._publications.keys() - served - self._held:
            self._publications.pop(port).close()
        for port in served - self._publications.keys():
            try:
                self._publications[port] = _Publication(port, self._claims)
            except BlockingIOError:
                continue
            except OSError as error:
                self._warn(f"Port {port} is not published, since the host cannot offer it: {error.strerror}.")

    def close(self) -> None:
        while self._publications:
            self._publications.popitem()[1].close()


class _Publication:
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
            listener.listen(BACKLOG)
            self.listeners.append(listener.detach())
        finally:
            listener.close()

    def close(self) -> None:
        for descriptor in (*self.listeners, self._claim):
            os.close(descriptor)


def listeners_beside(process: int) -> dict[int, int]:
    """The port of each listening socket in the network namespace of `process`, by the socket's inode."""
    found: dict[int, int] = {}
    for table in ("tcp", "tcp6"):
        try:
            with open(f"/proc/{process}/net/{table}", "rb") as rows:
                listeners = re.findall(_LISTENING, rows.read(_LISTENERS_COME_FIRST))
        except OSError:
            continue
        found |= {int(inode): int(port, 16) for port, inode in listeners}
    return found
