"""A CONNECT tunnel. One address may serve many sites, so its first bytes must not ask for a refused one."""

import re
import select
import time
from collections.abc import Callable
from socket import socket
from typing import NamedTuple

import h11

from pathguard.guard.refusal import Verdict
from pathguard.policy.hosts import Endpoint, HostError, canonical_host
from pathguard.sandbox.network import peer, tls
from pathguard.sandbox.network.decision import HostPolicy, Refused
from pathguard.sandbox.network.dialer import Line
from pathguard.sandbox.network.failure import unreachable, upstream_declined
from pathguard.sandbox.network.relay import relay, reset_on_close

_REQUEST_LINE = re.compile(rb"[\r\n]*[A-Z-]+ \S+ HTTP/1\.")
# MySQL and MongoDB, whose first byte can by chance be that of a TLS record.
_STARTING_WITH_A_LENGTH = (3306, 27017)


class Opening(NamedTuple):
    """The first bytes of a client whose requests the proxy is to read."""

    data: bytes
    is_tls: bool


class Tunnel:
    def __init__(self, endpoint: Endpoint, line: Line, client: socket) -> None:
        self._endpoint = endpoint
        self._server = line.socket
        self._client = client
        self._inward = through_upstream(endpoint, line)

    def carry(
        self, outward: bytes, policy: HostPolicy, report: Callable[[Verdict], None], *, ends_tls: bool
    ) -> Opening | None:
        """Relay to the end, unless the client speaks plain HTTP, or TLS that is to be ended."""
        outward = outward or self._await_client()
        if self._may_be_tls(outward):
            try:
                outward, names = self._read_hello(outward)
                for name in names:
                    policy.check_name(self._endpoint._replace(host=canonical_host(name.decode("latin-1"))))
            except (Refused, tls.HelloError, HostError) as error:
                report(error.verdict if isinstance(error, Refused) else self._malformed(error))
                peer.send_last(self._client, tls.ACCESS_DENIED)
                return None
            if ends_tls:
                return Opening(outward, is_tls=True)
        elif outward and (self._endpoint.port == 80 or _REQUEST_LINE.match(outward)):
            return Opening(outward, is_tls=False)
        relay(self._client, self._server, outward=outward, inward=self._inward)
        return None

    def _may_be_tls(self, first: bytes) -> bool:
        is_database = self._endpoint.port in _STARTING_WITH_A_LENGTH and first[1:2] not in (b"", b"\x03")
        return bool(first) and first[0] in tls.RECORD_TYPES and not is_database

    def _await_client(self) -> bytes:
        """The client's first bytes, or none if it has none. Meanwhile a server that speaks first is heard."""
        waiting = select.poll()
        waiting.register(self._client, select.POLLIN)
        waiting.register(self._server, select.POLLIN)
        self._client.settimeout(peer.IDLE_SECONDS)
        self._client.sendall(self._inward)
        self._inward = b""
        while self._client.fileno() not in dict(waiting.poll()):
            try:
                greeting = self._server.recv(256 * 1024)
            except OSError:
                reset_on_close(self._client)
                raise
            if not greeting:
                raise ConnectionAbortedError
            self._client.sendall(greeting)
        return self._client.recv(tls.MAX_HELLO_BYTES)

    def _read_hello(self, data: bytes) -> tuple[bytes, list[bytes]]:
        deadline = time.monotonic() + peer.HEAD_SECONDS
        while True:
            try:
                return data, tls.server_names(data)
            except tls.Incomplete:
                if not (more := peer.receive(self._client, tls.MAX_HELLO_BYTES, deadline)):
                    raise ConnectionAbortedError from None
                data += more

    def _malformed(self, error: Exception) -> Verdict:
        message = f"Closed the tunnel to {self._endpoint}: its TLS hello is malformed ({error})."
        return Verdict(False, "network", str(self._endpoint), None, message)


def through_upstream(endpoint: Endpoint, line: Line) -> bytes:
    """Ask the user's proxy for the tunnel, if the line leads there. Returns what has already come through."""
    if line.upstream is None:
        return b""
    proxy, target = peer.Peer(line.socket, h11.CLIENT), str(endpoint).encode()
    headers = [(b"Host", target), *line.upstream.headers]
    try:
        proxy.send(h11.Request(method=b"CONNECT", target=target, headers=headers), peer.HEAD_SECONDS)
        proxy.send(h11.EndOfMessage(), peer.HEAD_SECONDS)
        response = proxy.next_event(peer.HEAD_SECONDS, is_head=True)
    except (OSError, h11.ProtocolError) as error:
        raise unreachable(endpoint, error, by_upstream=True) from None
    if proxy.http.our_state is not h11.SWITCHED_PROTOCOL:
        assert isinstance(response, h11.Response | h11.InformationalResponse)
        raise upstream_declined(endpoint, response.status_code)
    return proxy.unread
