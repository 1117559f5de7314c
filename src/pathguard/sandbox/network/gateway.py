"""One command's ways through the network wall: the proxy, the resolver, host ports and published ports.

One thread owns the listeners. It follows the user's grants while the command runs, and opens and closes
listeners to match. Most commands never connect to anything, so the code that serves connections is loaded on
first use.
"""

import os
import threading
import time
from _socket import MSG_DONTWAIT, socket
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from select import POLLIN, poll

from pathguard.base.ctimes import stamp_of
from pathguard.base.display import describe
from pathguard.guard.refusal import Caution, Verdict
from pathguard.policy.layers import Layers
from pathguard.sandbox.channel import Channel
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.network import listening
from pathguard.sandbox.network.door import Door
from pathguard.sandbox.network.listening import Address
from pathguard.sandbox.network.route import Route, Way
from pathguard.sandbox.network.wants import Wants
from pathguard.sandbox.protocol import Routes, SocketWanted, Started
from pathguard.sandbox.secrets.wallet import Wallet

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathguard.sandbox.network.connections import Connections
    from pathguard.sandbox.network.publishing import Publication
    from pathguard.sandbox.network.resolver import Resolver
    from pathguard.sandbox.network.upstream import Upstreams

_OWN_LOOPBACK = "localhost,127.0.0.1,::1,0.0.0.0,.localhost"
_MOST_HOST_PORTS = 100
_DRAIN_SECONDS = 0.5
LOOK_SECONDS = 0.1  # between looks at the grants, and for a server to publish


class Gateway:
    """`claims` starts the names of the files by which commands take turns to publish a port."""

    def __init__(
        self,
        layers: Layers,
        publish: Sequence[int],
        report: Callable[[Verdict], None],
        untrusted: list[str],
        claims: str,
        wallet: Wallet,
        most_reported: int,
    ) -> None:
        self.wallet = wallet
        self._most_reported = most_reported
        self.wants = Wants.of(layers)
        self.unenforced: list[str] = []
        self._layers = layers
        self._publish = publish
        self._report = report
        self._untrusted = untrusted
        self._claims = claims
        if len(self.wants.host_ports) > _MOST_HOST_PORTS:
            raise SandboxError(f"At most {_MOST_HOST_PORTS} of the host's ports can be reached.")
        if both := self.wants.host_ports.intersection([*publish, *self.wants.publish]):
            raise SandboxError(f"Port {min(both)} cannot be both published and a host port.")
        self._routes: dict[int, Route] = {}  # by listener
        self._inside: dict[Address, int] = {}
        self._published: dict[int, Publication] = {}
        self._grants: object = None
        self._socket_file: str | None = None
        self._lending = threading.Lock()
        self._thread: threading.Thread | None = None
        self._warming: threading.Thread | None = None
        self._connections: Connections | None = None
        self._upstreams: Upstreams | None = None
        self.resolver: Resolver | None = None
        self._channels: tuple[Channel, ...] = ()
        self._door: Door | None = None
        self._questions: socket | None = None
        self._started = Started(0, 1, [], [])
        self._routing = threading.Lock()  # behind a door, questions come in on other threads

    @property
    def is_wanted(self) -> bool:
        return bool(self.wants.hosts or self.wants.host_ports or self.wants.publish or self._publish)

    def prepare(self) -> dict[str, str]:
        """Listen on the published ports, and return the variables that a command needs."""
        variables = self._prepare()
        self._channels = Channel.pair()
        return variables

    def prepare_door(self) -> tuple[dict[str, str], Routes]:
        """For a command on the host's own loopback. Its servers take their ports themselves."""
        variables = self._prepare()
        for port in list(self._published):
            self._withdraw(port)
        self._door = Door(self.wallet)
        self._routes[self._door.listener] = Route(Way.DOOR)
        # It can send no datagrams, so glibc is told to ask by TCP.
        variables |= listening.proxy_variables(self._door.port) | {"RES_OPTIONS": "use-vc"}
        return variables, self._door.offer(self.wants.routes)

    def _prepare(self) -> dict[str, str]:
        if self.wants.hosts and self._chain():
            self.unenforced = ["your own proxy resolves names again, and its answer cannot be checked"]
        for port in dict.fromkeys(self._publish):
            try:
                self._publish_port(port)
            except OSError as error:
                cause = "Address already in use" if isinstance(error, BlockingIOError) else error.strerror
                raise SandboxError(f"Cannot publish port {port}: {cause}. Nothing was run.") from None
        if self.wallet and self._layers.secrets:
            self._warming = threading.Thread(target=self._warm_up, name="pathguard-warm-up")
            self._warming.start()
        return {"no_proxy": _OWN_LOOPBACK, "NO_PROXY": _OWN_LOOPBACK}

    def _warm_up(self) -> None:
        """While the walls are built, load what a command that was given a secret is about to need."""
        with suppress(OSError):  # its first connection then says why
            __import__("pathguard.sandbox.network.connections")
            _ = self.wallet.verifying_context

    def filter_ssh_agent(self, agent: str) -> str:
        """Returns the socket to put in the agent's place. Once it is mounted, its name is not needed."""
        self._socket_file = f"{os.path.dirname(self._claims)}/ssh-agent-{os.urandom(8).hex()}"
        self._routes[listening.listen_at(self._socket_file)] = Route(Way.SSH_AGENT, agent)
        return self._socket_file

    def _remove_socket_file(self) -> None:
        if self._socket_file:
            with suppress(FileNotFoundError):
                os.unlink(self._socket_file)

    def _chain(self) -> "Upstreams":
        from pathguard.sandbox.network.upstream import Upstreams

        if self._upstreams is None:
            self._upstreams = Upstreams(os.environ)
        return self._upstreams

    @property
    def socket_requests(self) -> int | None:
        """The supervisor's end of a channel, on which it lends sockets of the sandbox's network."""
        return self._channels[1].fileno() if self._channels else None

    def _socket_inside(self, family: int, type: int) -> socket:
        with self._lending:
            self._channels[0].send(SocketWanted(int(family), int(type)))
            descriptors = self._channels[0].receive().descriptors
        if not descriptors:
            raise ConnectionRefusedError
        return socket(fileno=descriptors[0])

    def open(self, started: Started, descriptors: list[int]) -> None:
        """Serve the supervisor's listeners, which have queued connections since before the start."""
        proxy, questions, *others = descriptors
        self._remove_socket_file()
        self._started, self._questions = started, socket(fileno=questions)
        self._inside = dict(zip(started.listening, others, strict=True))
        routes = self.wants.routes
        self._routes |= {proxy: Route(Way.PROXY)} | {each: routes[at] for at, each in self._inside.items()}
        for channel in self._channels[1:]:
            channel.close()
        self._start()

    def open_door(self, tell_broker: Callable[[Routes], None]) -> None:
        if self._door:
            self._door.tell_broker = tell_broker
            self._start()

    def _start(self) -> None:
        self._stop = os.eventfd(0)
        self._thread = threading.Thread(target=self._run, name="pathguard-gateway", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        next_look = time.monotonic() + LOOK_SECONDS
        questions = [self._questions.fileno()] if self._questions else []
        while self._stop not in (ready := self._wait(LOOK_SECONDS, self._stop, *questions)):
            with suppress(EOFError, ConnectionError):  # the command has just ended
                if self._follow_grants():
                    continue  # a listener that was ready may be gone
                self._admit(each for each in ready if each in self._routes)
                if self._questions and self._questions.fileno() in ready:
                    self._hear_question(self._questions)
            if not self._door and (self.wants.publish or self._published) and time.monotonic() >= next_look:
                self._follow_servers()
                next_look = time.monotonic() + LOOK_SECONDS
        # Still queued may be the command's last words, or another command's connections to a host port.
        deadline = time.monotonic() + _DRAIN_SECONDS
        while (ready := self._wait(0)) and time.monotonic() < deadline:
            self._admit(ready)

    def _wait(self, seconds: float, *others: int) -> list[int]:
        waiting = poll()
        for descriptor in (*others, *self._routes):
            waiting.register(descriptor, POLLIN)
        return [descriptor for descriptor, _ in waiting.poll(seconds * 1000)]

    def _admit(self, listeners: Iterable[int]) -> None:
        try:
            for listener in listeners:
                self._serving().accept(listener, self._routes[listener])
        except OSError:  # out of descriptors for now
            time.sleep(0.01)

    def _serving(self) -> "Connections":
        if self._connections is None:
            from pathguard.sandbox.network.connections import Connections

            self._connections = Connections(
                self._report,
                self._socket_inside,
                self._stop,
                self._untrusted,
                self.wallet,
                self._most_reported,
                self._door,
                self._answer,
            )
            self._connections.allow(self.wants.hosts, self._upstreams)
        return self._connections

    def _hear_question(self, questions: socket) -> None:
        with suppress(OSError):
            packet, client = questions.recvfrom(512, MSG_DONTWAIT)
            self._answer(packet, lambda reply: questions.sendto(reply, MSG_DONTWAIT, client))

    def _answer(self, packet: bytes, reply: Callable[[bytes], object]) -> None:
        from pathguard.sandbox.network import dns
        from pathguard.sandbox.network.resolver import Resolver

        connections = self._serving()
        if (question := dns.parse(packet)) is None:
            return
        with self._routing:
            self.resolver = self.resolver or Resolver(self._started.first_address, lambda: connections.policy)
            code, address, name = self.resolver.answer(question)
            failed = self._match_listeners() if name else []

        def send(code: dns.Code) -> None:
            with suppress(OSError):
                reply(dns.reply(question, code, None if code else address))

        if name is None:
            send(code)
        elif any(each == address for each, _ in failed):
            send(dns.Code.SERVFAIL)  # or the connection would reach whoever holds that port
        else:
            connections.look_up(name, send)

    def _follow_grants(self) -> bool:
        """Returns whether they have changed."""
        if not self._layers.grants_file or (stamp := stamp_of(self._layers.grants_file)) == self._grants:
            return False
        self._grants = stamp
        try:
            wants = Wants.of(self._layers.with_current_grants())
            if wants == self.wants:
                return False
            upstreams = self._chain() if wants.hosts else None
        except (OSError, ValueError) as error:
            self._warn(f"The running command keeps its earlier grants: {describe(error)}")
            return False
        with self._routing:
            self.wants = wants
            self._serving().allow(wants.hosts, upstreams)
            self._match_listeners()
        return True

    def _match_listeners(self) -> list[Address]:
        """Listen inside wherever the policy wants it, and nowhere else. Returns where that failed."""
        names = self.resolver.wanted() if self.resolver else {}
        wanted = self.wants.routes | {address: Route(Way.DIRECT, name) for address, name in names.items()}
        if self._door:
            self._door.offer(wanted)
            return []
        for address, listener in list(self._inside.items()):
            if wanted.get(address) != self._routes[listener]:
                del self._inside[address], self._routes[listener]
                os.close(listener)
        failed = []
        for address in (address for address in wanted if address not in self._inside):
            try:
                self._inside[address] = listening.listen(self._socket_inside, *address).detach()
                self._routes[self._inside[address]] = wanted[address]
            except OSError as error:
                if ":" not in address[0] and not isinstance(error, ConnectionError):  # IPv6 may be missing
                    failed.append(address)
                    subject = f"{wanted[address].host or 'localhost'}:{address[1]}"
                    self._warn(
                        f"{subject} is allowed, but its port cannot be offered inside: {error.strerror}."
                    )
        return failed

    def _follow_servers(self) -> None:
        from pathguard.sandbox.network.publishing import listened_on

        served = listened_on(self.wants.publish - self.wants.host_ports, self._started.first_process)
        for port in self._published.keys() - served - set(self._publish):
            self._withdraw(port)
        for port in served - self._published.keys():
            try:
                self._publish_port(port)
            except BlockingIOError:
                continue
            except OSError as error:
                self._warn(f"Port {port} is not published, since the host cannot offer it: {error.strerror}.")

    def _publish_port(self, port: int) -> None:
        from pathguard.sandbox.network.publishing import Publication

        self._published[port] = Publication(port, self._claims)
        self._routes |= dict.fromkeys(self._published[port].listeners, Route(Way.PUBLISHED))

    def _withdraw(self, port: int) -> None:
        for listener in self._published[port].listeners:
            del self._routes[listener]
        self._published.pop(port).close()

    def _warn(self, message: str) -> None:
        self._report(Caution(False, "network", "", None, message))

    def close(self) -> None:
        if self._warming:
            self._warming.join()
        self._remove_socket_file()
        if self._thread:
            os.eventfd_write(self._stop, 1)
            self._thread.join()
        for port in list(self._published):
            self._withdraw(port)
        while self._routes:
            os.close(self._routes.popitem()[0])
        if self._connections:
            self._connections.close()
        if self._thread:
            os.close(self._stop)
        if self._questions:
            self._questions.close()
        for channel in self._channels:
            channel.close()
