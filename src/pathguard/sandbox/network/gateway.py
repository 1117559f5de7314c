"""One command's ways through the network wall: the proxy, the host's ports, and published ports.

Most commands never connect to anything, so the code that serves connections is loaded on first use.
"""

import errno
import os
import threading
import time
from _socket import AF_INET, AF_INET6, SO_REUSEADDR, SOL_SOCKET, socket
from collections.abc import Callable, Iterable, Sequence
from select import POLLIN, poll

from pathguard.guard.refusal import Verdict
from pathguard.policy.layers import Layers
from pathguard.sandbox.channel import Channel
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.network.route import Route

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathguard.sandbox.network.connections import Connections
    from pathguard.sandbox.network.upstream import Upstreams

_OWN_LOOPBACK = "localhost,127.0.0.1,::1,0.0.0.0,.localhost"
_MOST_HOST_PORTS = 100
_DRAIN_SECONDS = 0.5


class Gateway:
    def __init__(
        self, layers: Layers, publish: Sequence[int], report: Callable[[Verdict], None], untrusted: list[str]
    ) -> None:
        self.hosts: list[str] = layers.listed("hosts")
        self.unenforced: list[str] = []
        self._report = report
        self._untrusted = untrusted
        self.host_ports: set[int] = set(layers.listed("host_ports"))
        self._publish = publish
        if self.hosts:
            self._read_hosts()
        if len(self.host_ports) > _MOST_HOST_PORTS:
            raise SandboxError(f"At most {_MOST_HOST_PORTS} of the host's ports can be reached.")
        if both := self.host_ports.intersection(publish):
            raise SandboxError(f"Port {min(both)} cannot be both published and a host port.")
        self._listeners: dict[int, Route] = {}
        self._thread: threading.Thread | None = None
        self._connections: Connections | None = None
        self._upstreams: Upstreams | None = None
        self._channels: tuple[Channel, ...] = ()

    def _read_hosts(self) -> None:
        from pathguard.policy.hosts import parse_rules

        # Clients go around the proxy for these, so that they find the command's own servers.
        loopback = [
            rule for rule in parse_rules(self.hosts) if rule.host in ("localhost", "127.0.0.1", "::1")
        ]
        self.host_ports.update(port for rule in loopback for port in rule.ports)

    @property
    def is_wanted(self) -> bool:
        return bool(self.hosts or self.host_ports or self._publish)

    def prepare(self) -> dict[str, str]:
        """Listen on the published ports, and return the variables that a command needs."""
        variables = {"no_proxy": _OWN_LOOPBACK, "NO_PROXY": _OWN_LOOPBACK}
        if self.hosts:
            from pathguard.sandbox.network.upstream import Upstreams

            variables["NODE_USE_ENV_PROXY"] = "1"
            self._upstreams = Upstreams(os.environ)
            if self._upstreams:
                self.unenforced = ["your own proxy resolves names again, and its answer cannot be checked"]
        for port in dict.fromkeys(self._publish):
            self._listen_on_host(port)
        self._channels = Channel.pair() if self._publish else ()
        return variables

    @property
    def socket_requests(self) -> int | None:
        """The supervisor's end of a channel, on which it lends the sockets that reach published ports."""
        return self._channels[1].fileno() if self._channels else None

    def _listen_on_host(self, port: int) -> None:
        for family, address in ((AF_INET, "127.0.0.1"), (AF_INET6, "::1")):
            listener = None
            try:
                listener = socket(family)
                listener.setsockopt(SOL_SOCKET, SO_REUSEADDR, 1)
                listener.bind((address, port))
                listener.listen(1024)
                self._listeners[listener.detach()] = Route.PUBLISHED
            except OSError as error:
                if family == AF_INET or error.errno == errno.EADDRINUSE:
                    raise SandboxError(
                        f"Cannot publish port {port}: {error.strerror}. Nothing was run."
                    ) from None
            finally:
                if listener:
                    listener.close()

    def open(self, inside: list[int]) -> None:
        """Serve the supervisor's listeners, which have queued connections since before the start."""
        self._listeners |= {inside[0]: Route.PROXY} | dict.fromkeys(inside[1:], Route.HOST_PORT)
        for channel in self._channels[1:]:
            channel.close()
        self._stop = os.eventfd(0)
        self._thread = threading.Thread(target=self._accept, name="pathguard-gateway", daemon=True)
        self._thread.start()

    def _accept(self) -> None:
        waiting = poll()
        for descriptor in (self._stop, *self._listeners):
            waiting.register(descriptor, POLLIN)
            os.set_blocking(descriptor, False)
        while self._stop not in (ready := dict(waiting.poll())):
            self._admit(ready)
        # Still queued may be the command's last words, or another command's connections to a host port.
        waiting.unregister(self._stop)
        deadline = time.monotonic() + _DRAIN_SECONDS
        while (ready := dict(waiting.poll(0))) and time.monotonic() < deadline:
            self._admit(ready)

    def _admit(self, listeners: Iterable[int]) -> None:
        try:
            for listener in listeners:
                self._serving().accept(listener, self._listeners[listener])
        except OSError:  # out of descriptors for now
            time.sleep(0.01)

    def _serving(self) -> "Connections":
        if self._connections is None:
            from pathguard.sandbox.network.connections import Connections

            supervisor = self._channels[0] if self._channels else None
            self._connections = Connections(
                self.hosts, self._upstreams, self._report, supervisor, self._stop, self._untrusted
            )
        return self._connections

    def close(self) -> None:
        if self._thread:
            os.eventfd_write(self._stop, 1)
            self._thread.join()
        while self._listeners:
            os.close(self._listeners.popitem()[0])
        if self._connections:
            self._connections.close()
        if self._thread:
            os.close(self._stop)
        for channel in self._channels:
            channel.close()
