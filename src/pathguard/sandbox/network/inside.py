"""One command's listeners in the sandbox's own network, which pathguard reaches only through lent sockets."""

import os
import threading
from _socket import socket

from pathguard.sandbox.channel import Channel
from pathguard.sandbox.network import listening
from pathguard.sandbox.network.listening import Address
from pathguard.sandbox.network.route import Route
from pathguard.sandbox.protocol import SocketWanted


class Inside:
    def __init__(self) -> None:
        self.routes: dict[int, Route] = {}  # by listener
        self._listeners: dict[Address, int] = {}
        self._channels: tuple[Channel, ...] = ()
        self._lending = threading.Lock()

    def open_channel(self) -> None:
        self._channels = Channel.pair()

    @property
    def supervisors_end(self) -> int | None:
        return self._channels[1].fileno() if self._channels else None

    def adopt(self, listeners: dict[Address, int], routes: dict[Address, Route]) -> None:
        """The first ones, which the supervisor has made. By now it has its end of the channel."""
        self._listeners = listeners
        self.routes = {listener: routes[address] for address, listener in listeners.items()}
        self._channels[1].close()

    def make_socket(self, family: int, type: int) -> socket:
        with self._lending:
            self._channels[0].send(SocketWanted(int(family), int(type)))
            descriptors = self._channels[0].receive().descriptors
        if not descriptors:
            raise ConnectionRefusedError
        return socket(fileno=descriptors[0])

    def offer(self, wanted: dict[Address, Route]) -> dict[Address, OSError]:
        """Listen there, and nowhere else. Returns where that failed."""
        for address, listener in list(self._listeners.items()):
            if wanted.get(address) != self.routes[listener]:
                del self._listeners[address], self.routes[listener]
                os.close(listener)
        failures = {}
        for address in (address for address in wanted if address not in self._listeners):
            try:
                self._listeners[address] = listening.listen(self.make_socket, *address).detach()
                self.routes[self._listeners[address]] = wanted[address]
            except OSError as error:
                if ":" not in address[0] and not isinstance(error, ConnectionError):  # IPv6 may be missing
                    failures[address] = error
        return failures

    def stop_listening(self) -> None:
        self.offer({})

    def close(self) -> None:
        for channel in self._channels:
            channel.close()
