"""One command's ways through the network wall: the proxy, the resolver, host ports and published ports.

One thread waits on the listeners, and follows the user's grants while the command runs. Most commands never
connect to anything, so this module only listens: the router and the connections are loaded on first use.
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
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.network import listening
from pathguard.sandbox.network.inside import Inside
from pathguard.sandbox.network.route import Route, Way
from pathguard.sandbox.network.wants import Wants
from pathguard.sandbox.protocol import Routes, Started
from pathguard.sandbox.secrets.wallet import Wallet

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathguard.sandbox.network.connections import Connections
    from pathguard.sandbox.network.publishing import PublishedPorts
    from pathguard.sandbox.network.redirect import RedirectListener
    from pathguard.sandbox.network.resolver import Resolver
    from pathguard.sandbox.network.router import Router
    from pathguard.sandbox.network.unpublished import UnpublishedServers
    from pathguard.sandbox.network.upstream import Upstreams

_OWN_LOOPBACK = "localhost,127.0.0.1,::1,0.0.0.0,.localhost"
_MOST_HOST_PORTS = 100
_DRAIN_SECONDS = 5
_LOOK_SECONDS = 0.1  # between looks at the grants, and for a server to publish
_UNPUBLISHED_SECONDS = 2.0  # between looks for a server that is not published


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
        self._fixed_routes: dict[int, Route] = {}  # by listener: those that stay while the command runs
        self._inside = Inside()
        self._redirects: RedirectListener | None = None  # in place of listeners inside
        self._published: PublishedPorts | None = None
        self._questions: socket | None = None  # the resolver's
        self._socket_file: str | None = None
        self._started = Started(0, 1, [], [])
        self._grants: object = None
        self._thread: threading.Thread | None = None
        self._warming: threading.Thread | None = None
        self._upstreams: Upstreams | None = None
        self._router: Router | None = None
        self._connections: Connections | None = None
        self._unpublished: UnpublishedServers | None = None
        self._next_server_check: float | None = None

    @property
    def is_wanted(self) -> bool:
        return bool(self.wants.hosts or self.wants.host_ports or self.wants.publish or self._publish)

    @property
    def resolver(self) -> "Resolver | None":
        return self._router.resolver if self._router else None

    def prepare(self) -> dict[str, str]:
        """Listen on the published ports, and return the variables that a command needs."""
        variables = self._prepare()
        self._inside.open_channel()
        return variables

    def prepare_redirects(self) -> tuple[dict[str, str], Routes]:
        """For a command on the host's own loopback. Its servers take their ports themselves."""
        from pathguard.sandbox.network.redirect import RedirectListener

        variables = self._prepare()
        if self._published:
            self._published.close()
        self._redirects = RedirectListener(self.wallet)
        self._fixed_routes[self._redirects.listener] = Route(Way.REDIRECTED)
        # It can send no datagrams, so glibc is told to ask by TCP.
        variables |= listening.proxy_variables(self._redirects.port) | {"RES_OPTIONS": "use-vc"}
        return variables, self._redirects.offer(self.wants.routes)

    def _prepare(self) -> dict[str, str]:
        if self.wants.hosts and self._chain():
            self.unenforced = ["your own proxy resolves names again, and its answer cannot be checked"]
        if self._publish:
            self._publishing().hold(self._publish)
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
        self._fixed_routes[listening.listen_at(self._socket_file)] = Route(Way.SSH_AGENT, agent)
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

    def _publishing(self) -> "PublishedPorts":
        from pathguard.sandbox.network.publishing import PublishedPorts

        self._published = self._published or PublishedPorts(self._claims, self._warn)
        return self._published

    @property
    def socket_requests(self) -> int | None:
        """The supervisor's end of a channel, on which it lends sockets of the sandbox's network."""
        return self._inside.supervisors_end

    def open(self, started: Started, descriptors: list[int], *, is_attended: bool = False) -> None:
        """Serve the supervisor's listeners, which have queued connections since before the start.

        A command `is_attended` if it has a terminal. Only then may somebody mean to visit its servers.
        """
        self._next_server_check = time.monotonic() + _UNPUBLISHED_SECONDS if is_attended else None
        proxy, questions, *others = descriptors
        self._remove_socket_file()
        self._started, self._questions = started, socket(fileno=questions)
        self._fixed_routes[proxy] = Route(Way.PROXY)
        self._inside.adopt(dict(zip(started.listening, others, strict=True)), self.wants.routes)
        self._start()

    def start_redirects(self, tell_broker: Callable[[Routes], None]) -> None:
        if self._redirects:
            self._redirects.tell_broker = tell_broker
            self._start()

    def _start(self) -> None:
        self._stop = os.eventfd(0)
        self._thread = threading.Thread(target=self._run, name="pathguard-gateway", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        next_look = time.monotonic() + _LOOK_SECONDS
        questions = [self._questions.fileno()] if self._questions else []
        while self._stop not in (ready := self._wait(_LOOK_SECONDS, self._stop, *questions)):
            with suppress(EOFError, ConnectionError):  # the command has just ended
                if self._follow_grants():
                    continue  # a listener that was ready may be gone
                self._admit(ready)
                if self._questions and self._questions.fileno() in ready:
                    self._hear_question(self._questions)
            if (
                not self._redirects
                and (self.wants.publish or self._published)
                and time.monotonic() >= next_look
            ):
                ports = self.wants.publish - self.wants.host_ports
                self._publishing().follow_servers(ports, self._started.first_process)
                next_look = time.monotonic() + _LOOK_SECONDS
            if self._next_server_check and time.monotonic() >= self._next_server_check:
                self._point_out_servers()
        self._drain()

    def _drain(self) -> None:
        """Still queued may be the command's last words, or another command's connections to a host port."""
        deadline = time.monotonic() + _DRAIN_SECONDS
        for _ in range(listening.BACKLOG + 1):  # a full queue; others may keep refilling it
            if not (ready := self._wait(0)) or time.monotonic() > deadline:
                return
            self._admit(ready)

    def _point_out_servers(self) -> None:
        from pathguard.sandbox.network.unpublished import UnpublishedServers

        self._unpublished = self._unpublished or UnpublishedServers(self._started.first_process)
        for warning in self._unpublished.news({*self.wants.publish, *self._publish}):
            self._report(warning)
        self._next_server_check = time.monotonic() + _UNPUBLISHED_SECONDS

    def _routes(self) -> dict[int, Route]:
        return self._fixed_routes | self._inside.routes | (self._published.routes if self._published else {})

    def _wait(self, seconds: float, *others: int) -> list[int]:
        waiting = poll()
        for descriptor in (*others, *self._routes()):
            waiting.register(descriptor, POLLIN)
        return [descriptor for descriptor, _ in waiting.poll(seconds * 1000)]

    def _admit(self, ready: Iterable[int]) -> None:
        routes = self._routes()
        try:
            for listener in routes.keys() & ready:
                self._serving().accept(listener, routes[listener])
        except OSError:  # out of descriptors for now
            time.sleep(0.01)

    def _routing(self) -> "Router":
        if self._router is None:
            from pathguard.sandbox.network.router import Router

            entrance, first = self._redirects or self._inside, self._started.first_address
            self._router = Router(self.wants, self._upstreams, entrance, first, self._warn)
        return self._router

    def _serving(self) -> "Connections":
        if self._connections is None:
            from pathguard.sandbox.network.connections import Connections

            self._connections = Connections(
                self._routing(),
                self._redirects or self._inside,
                self.wallet,
                self._stop,
                self._untrusted,
                self._report,
                self._most_reported,
            )
        return self._connections

    def _hear_question(self, questions: socket) -> None:
        with suppress(OSError):
            packet, client = questions.recvfrom(512, MSG_DONTWAIT)
            self._routing().answer(packet, lambda reply: questions.sendto(reply, MSG_DONTWAIT, client))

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
        self.wants = wants
        self._routing().follow(wants, upstreams)
        return True

    def _warn(self, message: str) -> None:
        self._report(Caution(False, "network", "", None, message))

    def close(self) -> None:
        if self._warming:
            self._warming.join()
        self._remove_socket_file()
        if self._thread:
            os.eventfd_write(self._stop, 1)
            self._thread.join()
        if self._published:
            self._published.close()
        self._inside.stop_listening()
        while self._fixed_routes:
            os.close(self._fixed_routes.popitem()[0])
        if self._connections:
            self._connections.close()
        if self._thread:
            os.close(self._stop)
        if self._questions:
            self._questions.close()
        self._inside.close()
