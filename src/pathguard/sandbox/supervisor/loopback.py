"""The loopback that a project's commands share, and the listeners on it that lead out of the sandbox.

Each running command has a locked file, named for its first process, in a folder for that project and policy.
"""

import fcntl
import os
from _socket import socket

from pathguard.base.linux import checked, libc
from pathguard.guard.beneath import Owned
from pathguard.sandbox.channel import Channel
from pathguard.sandbox.network import listening
from pathguard.sandbox.network.listening import Address
from pathguard.sandbox.protocol import SocketWanted, Word

_NS_GET_USERNS = 0xB701


def join_owner(namespace: int) -> None:
    """Enter the user namespace that owns another namespace, which gives all rights over that one."""
    with Owned(fcntl.ioctl(namespace, _NS_GET_USERNS)) as owner:
        if not os.path.samestat(os.fstat(owner), os.stat("/proc/self/ns/user")):
            checked(libc.setns(owner, 0))


def join_network(namespace: int) -> None:
    join_owner(namespace)
    checked(libc.setns(namespace, 0))


class Register:
    """The folder of running commands. It is locked while this is open, so two never both start anew."""

    def __init__(self, folder: str) -> None:
        os.makedirs(folder, exist_ok=True)
        self._folder = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        self._entry: str | None = None

    def __enter__(self) -> "Register":
        fcntl.flock(self._folder, fcntl.LOCK_EX)
        return self

    def __exit__(self, *_: object) -> None:
        fcntl.flock(self._folder, fcntl.LOCK_UN)

    def join_any(self) -> bool:
        for name in os.listdir(self._folder):
            if (namespace := self._namespace_of(name)) is not None:
                with Owned(namespace):
                    join_network(namespace)
                return True
        return False

    def _namespace_of(self, name: str) -> int | None:
        pid, _, inode = name.partition("-")
        namespace = None
        try:
            namespace = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
        except OSError:
            pass
        try:
            # Checked after the open: while the supervisor lives, no other namespace can have this number.
            with Owned(os.open(name, os.O_RDONLY, dir_fd=self._folder)) as entry:
                fcntl.flock(entry, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.unlink(name, dir_fd=self._folder)
        except BlockingIOError:
            if namespace is not None and str(os.fstat(namespace).st_ino) == inode:
                return namespace
        except FileNotFoundError:
            pass
        if namespace is not None:
            os.close(namespace)
        return None

    def enter(self, first_process: int, namespace: int) -> None:
        """The file stays open, and so locked, for the rest of the supervisor's life."""
        self._entry = f"{first_process}-{os.fstat(namespace).st_ino}"
        fcntl.flock(os.open(self._entry, os.O_RDONLY | os.O_CREAT, 0o600, dir_fd=self._folder), fcntl.LOCK_EX)

    def leave(self) -> None:
        try:
            if self._entry:
                os.unlink(self._entry, dir_fd=self._folder)
        except OSError:
            pass


class GatewaySockets:
    """A command's sockets that lead out. Made with rights over the network namespace."""

    def __init__(self, listen_on: list[Address]) -> None:
        self.listening: dict[Address, socket] = {}
        for address, port in listen_on:
            try:
                self.listening[address, port] = listening.listen(socket, address, port)
            except OSError as error:
                # IPv6 may be missing, and any other address can still be reached through the proxy.
                if address == "127.0.0.1":
                    raise RuntimeError(
                        f"the host's port {port} cannot be offered inside: {error.strerror}"
                    ) from None
        self._proxy = listening.listen(socket, "127.0.0.1", 0)  # bound last, or it could take one of those
        self._resolver, self.first_address = listening.claim_block()

    @property
    def sockets(self) -> list[socket]:
        return [self._proxy, self._resolver, *self.listening.values()]

    @property
    def variables(self) -> dict[str, str]:
        return listening.proxy_variables(self._proxy.getsockname()[1])

    @property
    def resolv_conf(self) -> bytes:
        return f"nameserver {self._resolver.getsockname()[0]}\n".encode()


def send_socket(channel: Channel) -> None:
    """Answer pathguard's request for a socket on this loopback, to listen on or to reach a published port."""
    wanted, _ = channel.expect(SocketWanted)
    try:
        made = socket(*wanted)
    except OSError:
        channel.send(Word.SOCKET)
        return
    with Owned(made.detach()) as descriptor:
        channel.send(Word.SOCKET, [descriptor])
