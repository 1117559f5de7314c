"""The connections through one command's gateway, each in a thread of its own."""

import os
import resource
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakSet

from pathguard.base.cures import cure_in
from pathguard.base.programs import isolated_environment, isolated_python
from pathguard.guard.refusal import Caution, Verdict
from pathguard.policy.hosts import DEFAULT_PORTS, Endpoint, parse_endpoint
from pathguard.sandbox.network import ssh_agent
from pathguard.sandbox.network.decision import HostPolicy
from pathguard.sandbox.network.dialer import CONNECT_SECONDS, Dialer
from pathguard.sandbox.network.inside import Inside
from pathguard.sandbox.network.opener import Opener
from pathguard.sandbox.network.proxy import ProxySession
from pathguard.sandbox.network.redirect import RedirectListener
from pathguard.sandbox.network.relay import has_hung_up, relay
from pathguard.sandbox.network.route import Route, Way
from pathguard.sandbox.network.router import Router
from pathguard.sandbox.network.upstream import Upstreams
from pathguard.sandbox.secrets.wallet import Wallet

MAX_CONNECTIONS = 1024  # more wait their turn
_RESERVED_DESCRIPTORS = 128
_LINGER_SECONDS = 0.5  # for what a command wrote just before it ended
_LONGEST_LINGER_SECONDS = 5
_GREETING_SECONDS = 5
_LOOPBACKS = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))


class Connections:
    """`stop` becomes readable when the command has ended."""

    def __init__(
        self,
        router: Router,
        entrance: RedirectListener | Inside,
        wallet: Wallet,
        stop: int,
        untrusted: list[str],
        report: Callable[[Verdict], None],
        most_reported: int,
    ) -> None:
        self._router = router
        self._entrance = entrance
        self._report = report
        self._most_reported = most_reported
        self._opener = Opener(wallet)
        self._untrusted = untrusted
        self._stop = os.dup(stop)
        self._lock = threading.Lock()
        self._thread_ended = threading.Condition(self._lock)
        self._reported: set[object] = set()
        self._threads: set[threading.Thread] = set()
        self._sockets: WeakSet[socket.socket] = WeakSet()
        self._others: list[socket.socket] = []
        self._is_closed = False
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _RESERVED_DESCRIPTORS
        self._slots = threading.Semaphore(max(8, min(MAX_CONNECTIONS, descriptors // 2)))

    def accept(self, listener: int, route: Route) -> None:
        if not self._slots.acquire(timeout=0.05):
            return
        server, client = socket.socket(fileno=listener), None
        try:
            server.setblocking(False)  # the program may have set a default timeout
            client = server.accept()[0]
            thread = threading.Thread(target=self._serve, args=(client, route), daemon=True)
            with self._lock:
                thread.start()
                self._threads.add(thread)
        except (OSError, RuntimeError):  # out of descriptors or threads for now, or the client has gone
            if client:
                client.close()
            self._slots.release()
            time.sleep(0.01)
        finally:
            server.detach()

    def _serve(self, client: socket.socket, route: Route) -> None:
        try:
            with client, suppress(OSError, EOFError):
                self._track(client)
                if route.way is Way.SSH_AGENT:
                    ssh_agent.serve(client, route.host, self._report_once, self._track)
                    return
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                port = client.getsockname()[1]
                if isinstance(self._entrance, RedirectListener):
                    client.settimeout(_GREETING_SECONDS)
                    route, port = self._entrance.arrival(client)
                    client.settimeout(None)
                if route.way in (Way.PROXY, Way.DIRECT):
                    direct = Endpoint(route.host, port) if route.host else None
                    self._proxy(client, self._router.dialer, direct)
                elif route.way is Way.HOST_PORT:
                    self._reach_host(client, port)
                elif route.way is Way.RESOLVER:
                    self._resolve(client)
                else:
                    with self._connect(self._socket_inside, port) as inside:
                        relay(inside, client)
        finally:
            self._slots.release()
            with self._lock:
                self._threads.discard(threading.current_thread())
                self._thread_ended.notify()

    def _proxy(self, client: socket.socket, dialer: Dialer, direct: Endpoint | None) -> None:
        ProxySession(client, dialer, self._opener, self._report_once, self._track).serve(direct)

    def _track(self, line: socket.socket) -> None:
        with self._lock:
            self._sockets.add(line)
            if self._is_closed:
                _shut(line)

    def _report_once(self, verdict: Verdict) -> None:
        key: object = verdict.message
        if not isinstance(verdict, Caution):
            host, port = parse_endpoint(verdict.path)
            # Once a host is allowed, a refusal of the address that it leads to is news.
            key = host, port * (port not in DEFAULT_PORTS), cure_in(verdict.message)
        with self._lock:
            if self._is_closed or key in self._reported or len(self._reported) >= self._most_reported:
                return
            self._reported.add(key)
        self._report(verdict)

    def _connect(self, make: Callable[[int], socket.socket], port: int) -> socket.socket:
        """A server on "localhost" may be listening on either of its addresses."""
        for family, address in _LOOPBACKS:
            line = make(family)
            line.settimeout(CONNECT_SECONDS)
            if line.connect_ex((address, port)) == 0:
                line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._track(line)
                return line
            line.close()
        raise ConnectionRefusedError

    def _socket_inside(self, family: int) -> socket.socket:
        assert isinstance(self._entrance, Inside)  # only a command with its own network publishes
        return socket.socket(fileno=self._entrance.make_socket(family, socket.SOCK_STREAM).detach())

    def _resolve(self, client: socket.socket) -> None:
        """Over TCP, each message has its length in front."""
        with client.makefile("rb") as questions:
            while length := int.from_bytes(questions.read(2)):
                self._router.answer(
                    questions.read(length), lambda reply: client.sendall(len(reply).to_bytes(2) + reply)
                )

    def _reach_host(self, client: socket.socket, port: int) -> None:
        local = Endpoint("localhost", port)
        if self._opener.wallet.opens(local):
            only_there = HostPolicy(each.rule for each in local.spellings)
            self._proxy(client, Dialer(only_there, Upstreams({})), local)
            return
        with self._connect(socket.socket, local.port) as host:
            if not relay(client, host, stop=self._stop):
                return
            if has_hung_up(client):
                relay(client, host)
                return
            # The command has ended and this is still open, so it is another's on the shared loopback.
            with self._lock:
                if not self._is_closed:
                    self._others += (socket.socket(fileno=end.detach()) for end in (client, host))

    def close(self) -> None:
        self._await_threads()
        with self._lock:
            self._is_closed = True
            for line in self._sockets:
                _shut(line)
        self._await_threads()
        os.close(self._stop)
        if self._others:
            _hand_over(self._others, self._untrusted)

    def _await_threads(self) -> None:
        """For as long as they keep ending, since on a busy machine they wait for one another."""
        deadline = time.monotonic() + _LONGEST_LINGER_SECONDS
        with self._lock:
            while self._threads and time.monotonic() < deadline and self._thread_ended.wait(_LINGER_SECONDS):
                pass


def _shut(line: socket.socket) -> None:
    with suppress(OSError):
        line.shutdown(socket.SHUT_RDWR)


def _hand_over(ends: list[socket.socket], untrusted: list[str]) -> None:
    """Pass other commands' connections to a process that lives as long as they do, since ours may not."""
    descriptors = [end.fileno() for end in ends]
    command = [*isolated_python("pathguard.sandbox.network.relay", "carry_on"), *map(str, descriptors)]
    nowhere = subprocess.DEVNULL
    with suppress(OSError):
        subprocess.run(
            command,
            pass_fds=descriptors,
            stdin=nowhere,
            stdout=nowhere,
            stderr=nowhere,
            cwd="/",
            env=isolated_environment(untrusted),
            start_new_session=True,
        )
    for end in ends:
        end.close()
