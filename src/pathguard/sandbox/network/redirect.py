"""The gateway's one listener for a command that has no network of its own.

It is on the host's loopback. The broker connects the command's socket to it, and sends a greeting first: a
password, since other users can connect too, and the address that the command asked for.
"""

import os
import struct
from _operator import _compare_digest  # hmac would load OpenSSL first
from _socket import MSG_WAITALL, socket
from collections.abc import Callable

from pathguard.sandbox.network import listening
from pathguard.sandbox.network.listening import Address
from pathguard.sandbox.network.route import Route, Way
from pathguard.sandbox.protocol import Routes
from pathguard.sandbox.secrets.wallet import Wallet

DNS_PORT = 53
_PASSWORD_BYTES = 16
_GREETING = struct.Struct(f"{_PASSWORD_BYTES}s46sH")


def greeting(password: bytes, address: str, port: int) -> bytes:
    return _GREETING.pack(password, address.encode(), port)


class RedirectListener:
    def __init__(self, wallet: Wallet) -> None:
        self.tell_broker: Callable[[Routes], None] = lambda _: None
        listener = listening.listen(socket, "127.0.0.1", 0)
        self.port: int = listener.getsockname()[1]
        self.listener = listener.detach()
        self._wallet = wallet
        self._password = os.urandom(_PASSWORD_BYTES)
        self._wanted: dict[Address, Route] = {}

    def offer(self, wanted: dict[Address, Route]) -> Routes:
        self._wanted = wanted | {("127.0.0.1", self.port): Route(Way.PROXY)}
        direct = {
            address
            for address, route in wanted.items()
            if route.way is Way.HOST_PORT and not self._is_opened(address[1])
        }
        self.tell_broker(routes := Routes(self.port, self._password, self._wanted.keys() - direct, direct))
        return routes

    def _is_opened(self, port: int) -> bool:
        if not self._wallet:
            return False
        from pathguard.policy.hosts import Endpoint

        return self._wallet.opens(Endpoint("localhost", port))

    def arrival(self, client: socket) -> tuple[Route, int]:
        """The route and the port that a new connection is for. Raises EOFError if there is none."""
        data = b""
        while len(data) < _GREETING.size and (more := client.recv(_GREETING.size - len(data), MSG_WAITALL)):
            data += more
        password, address, port = _GREETING.unpack(data.ljust(_GREETING.size))
        route = self._wanted.get((os.fsdecode(address.rstrip(b"\0")), port))
        if not _compare_digest(password, self._password) or not (route or port == DNS_PORT):
            raise EOFError
        return route or Route(Way.RESOLVER), port
