"""The HTTP and CONNECT proxy, for one client's connection."""

import re
import select
import time
from collections.abc import Callable, Iterable
from http import HTTPStatus
from socket import SHUT_WR, socket

import h11

from pathguard.guard.refusal import Verdict
from pathguard.policy.display import describe
from pathguard.policy.hosts import Endpoint, HostError, canonical_host, parse_endpoint
from pathguard.sandbox.network import tls
from pathguard.sandbox.network.decision import Refused
from pathguard.sandbox.network.dialer import Dialer, Line
from pathguard.sandbox.network.peer import Peer
from pathguard.sandbox.network.relay import relay

HEAD_SECONDS = 30  # for a request's head or a TLS hello, and between requests
IDLE_SECONDS = 600  # for a server to answer, and within a body
_HOP_BY_HOP = frozenset(
    {b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te", b"expect"}
)

Headers = list[tuple[bytes, bytes]]


class _Failure(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class ProxySession:
    """`track` is told of each socket that is opened, so that it can be shut down from another thread."""

    def __init__(
        self,
        client: socket,
        dialer: Dialer,
        report: Callable[[Verdict], None],
        track: Callable[[socket], None],
    ) -> None:
        self._client = Peer(client, h11.SERVER)
        self._dialer = dialer
        self._report = report
        self._track = track
        self._tunnel: Endpoint | None = None  # set when plain HTTP is spoken inside a tunnel
        self._origin: tuple[Endpoint, Line, Peer] | None = None
        self._is_head_request = False

    def serve(self) -> None:
        try:
            while self._serve_request():
                pass
        except Refused as refusal:
            self._report(refusal.verdict)
            self._answer(403, str(refusal))
        except _Failure as failure:
            self._answer(failure.status, str(failure))
        except HostError as error:
            self._answer(400, f"The request's host is malformed: {error}.")
        except h11.ProtocolError as error:
            self._answer(
                error.error_status_hint, f"The request is malformed or too large: {str(error)[:200]}."
            )
        except TimeoutError:
            if self._client.unread or self._client.http.their_state is not h11.IDLE:
                self._answer(408, "The request did not arrive in time.")
        except OSError:
            pass  # the client has gone
        finally:
            self._drop_origin()

    def _answer(self, status: int, message: str) -> None:
        client = self._client
        if client.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return  # a response is under way, and closing is the only way to say that it broke
        body = f"pathguard: {message}\n".encode()
        # Most clients show only the status line of a failed CONNECT.
        reason = f"{HTTPStatus(status).phrase} (pathguard: {message[:300]})".encode("ascii", "replace")
        head = b"HTTP/1.1 %d %b\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\n"
        head %= status, re.sub(rb"[^ -~]", b"?", reason), len(body)
        try:
            client.socket.settimeout(1)
            client.socket.sendall(
                head + b"Connection: close\r\n\r\n" + (b"" if self._is_head_request else body)
            )
            # Closing with bytes unread would reset the connection, and could take the answer with it.
            client.socket.shutdown(SHUT_WR)
            deadline = time.monotonic() + 1
            while client.socket.recv(65536) and time.monotonic() < deadline:
                pass
        except OSError:
            pass

    def _serve_request(self) -> bool:
        """Returns whether the connection can take another request, which is then judged anew."""
        request = self._client.next_event(HEAD_SECONDS, is_head=True)
        if not isinstance(request, h11.Request):
            return False
        self._is_head_request = request.method == b"HEAD"
        names = {name for name, _ in request.headers}
        if {b"content-length", b"transfer-encoding"} <= names:  # a server could see a second request in it
            raise _Failure(400, "A request cannot have both Content-Length and Transfer-Encoding.")
        if request.method == b"CONNECT" and self._tunnel is None:
            return self._open_tunnel(parse_endpoint(request.target.decode("ascii")))
        return self._forward(request, *self._destination(request))

    def _destination(self, request: h11.Request) -> tuple[Endpoint, bytes, bytes]:
        """Where a request goes, and the Host and path to send."""
        if self._tunnel and request.target.startswith(b"/"):
            host = dict(request.headers).get(b"host", str(self._tunnel).encode())
            named = parse_endpoint(host.decode("latin-1"), self._tunnel.port)
            self._dialer.policy.check_name(named._replace(port=self._tunnel.port))
            return self._tunnel, host, request.target
        url = re.fullmatch(rb"(?i)http://(?:[^/?#@]*@)?([^/?#@]*)([/?][^#]*)?", request.target)
        if url is None or self._tunnel:
            raise _Failure(400, "This is a proxy: it takes a full http:// URL, or CONNECT for anything else.")
        endpoint, path = parse_endpoint(url[1].decode("ascii"), 80), url[2] or b"/"
        host = (
            str(endpoint).removesuffix(":80").encode()
        )  # never the client's own, which could name another site
        return endpoint, host, path if path.startswith(b"/") else b"/" + path

    def _dial(self, endpoint: Endpoint, *, is_tunnel: bool) -> Line:
        self._drop_origin()
        try:
            line = self._dialer.dial(endpoint, is_tunnel=is_tunnel)
        except OSError as error:
            raise _unreachable(endpoint, error) from None
        self._origin = endpoint, line, Peer(line.socket, h11.CLIENT)
        self._track(line.socket)
        return line

    def _drop_origin(self) -> None:
        if self._origin:
            self._origin[1].socket.close()
            self._origin = None

    def _forward(self, request: h11.Request, endpoint: Endpoint, host: bytes, path: bytes) -> bool:
        if not (self._origin and self._origin[0] == endpoint and not _is_readable(self._origin[1].socket)):
            self._dial(endpoint, is_tunnel=False)
        assert self._origin
        _, line, origin = self._origin
        headers = [(b"Host", host), *_end_to_end(request.headers.raw_items(), also=b"host")]
        if line.upstream:
            path, headers = b"http://" + host + path, headers + line.upstream.headers
        if self._client.http.they_are_waiting_for_100_continue:
            self._client.send(h11.InformationalResponse(status_code=100, headers=[]), IDLE_SECONDS)
        self._send_request(h11.Request(method=request.method, target=path, headers=headers), origin)
        self._return_response(endpoint, origin)
        client = self._client.http
        if client.our_state is h11.SWITCHED_PROTOCOL:
            relay(self._client.socket, origin.socket, outward=self._client.unread, inward=origin.unread)
        if origin.http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE} and not origin.unread:
            origin.http.start_next_cycle()
        else:
            self._drop_origin()
        if client.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
            return False
        client.start_next_cycle()
        return True

    def _send_request(self, head: h11.Request, origin: Peer) -> None:
        event: object = head
        while isinstance(event, h11.Event):
            try:
                origin.send(
                    h11.EndOfMessage() if isinstance(event, h11.EndOfMessage) else event, IDLE_SECONDS
                )
            except OSError:
                return  # a server may answer and close before it has read the body
            if isinstance(event, h11.EndOfMessage):
                return
            event = self._client.next_event(IDLE_SECONDS)

    def _return_response(self, endpoint: Endpoint, origin: Peer) -> None:
        while True:
            try:
                event = origin.next_event(IDLE_SECONDS)
            except (OSError, h11.ProtocolError) as error:
                raise _unreachable(endpoint, error) from None
            if isinstance(event, h11.Response | h11.InformationalResponse):
                headers = _end_to_end(event.headers.raw_items())
                event = type(event)(status_code=event.status_code, reason=event.reason, headers=headers)
            elif isinstance(event, h11.EndOfMessage):
                self._client.send(h11.EndOfMessage(), IDLE_SECONDS)
                return
            elif not isinstance(event, h11.Data):
                raise _Failure(502, f"{endpoint} closed the connection without an answer.")
            self._client.send(event, IDLE_SECONDS)
            if self._client.http.our_state is h11.SWITCHED_PROTOCOL:
                return

    def _open_tunnel(self, endpoint: Endpoint) -> bool:
        if not isinstance(self._client.next_event(HEAD_SECONDS), h11.EndOfMessage):
            raise _Failure(400, "CONNECT takes no body.")
        line = self._dial(endpoint, is_tunnel=True)
        inward = _through_upstream(endpoint, line) if line.upstream else b""
        established = h11.Response(status_code=200, reason=b"Connection established", headers=[])
        self._client.send(established, HEAD_SECONDS)
        client = self._client.socket
        outward = self._client.unread or _await_client(client, line.socket, inward)
        inward = inward if self._client.unread else b""
        if outward[:1] and outward[0] in tls.RECORD_TYPES:
            outward = self._checked_hello(endpoint, outward)
        elif outward and endpoint.port == 80:
            # Some clients tunnel plain HTTP, where the Host header chooses the site as a server name does.
            self._client, self._tunnel = Peer(client, h11.SERVER, outward), endpoint
            self._origin = endpoint, Line(line.socket, None), Peer(line.socket, h11.CLIENT)
            return True
        if outward:
            relay(client, line.socket, outward=outward, inward=inward)
        return False

    def _checked_hello(self, endpoint: Endpoint, data: bytes) -> bytes:
        """The bytes so far, once every server name in them is allowed. One address may serve many sites."""
        client, deadline = self._client.socket, time.monotonic() + HEAD_SECONDS
        try:
            while (names := _names_so_far(data)) is None:
                client.settimeout(max(0.001, deadline - time.monotonic()))
                if not (more := client.recv(tls.MAX_HELLO_BYTES)):
                    return b""
                data += more
            for name in names:
                self._dialer.policy.check_name(
                    Endpoint(canonical_host(name.decode("latin-1")), endpoint.port)
                )
        except (Refused, tls.HelloError, HostError) as error:
            message = f"Closed the tunnel to {endpoint}: its TLS hello is malformed ({error})."
            malformed = Verdict(False, "network", str(endpoint), None, message)
            self._report(error.verdict if isinstance(error, Refused) else malformed)
            client.sendall(tls.ACCESS_DENIED)
            return b""
        return data


def _names_so_far(data: bytes) -> list[bytes] | None:
    try:
        return tls.server_names(data)
    except tls.Incomplete:
        return None


def _await_client(client: socket, server: socket, inward: bytes) -> bytes:
    """The client's first bytes, or none if it leaves. Meanwhile a server that speaks first is heard."""
    waiting = select.poll()
    waiting.register(client, select.POLLIN)
    waiting.register(server, select.POLLIN)
    client.settimeout(IDLE_SECONDS)
    client.sendall(inward)
    while client.fileno() not in dict(waiting.poll()):
        if not (greeting := server.recv(256 * 1024)):
            return b""
        client.sendall(greeting)
    return client.recv(tls.MAX_HELLO_BYTES)


def _through_upstream(endpoint: Endpoint, line: Line) -> bytes:
    """Ask the user's proxy for the tunnel. Returns what has already come through it."""
    assert line.upstream
    proxy, target = Peer(line.socket, h11.CLIENT), str(endpoint).encode()
    try:
        request = h11.Request(
            method=b"CONNECT", target=target, headers=[(b"Host", target), *line.upstream.headers]
        )
        proxy.send(request, HEAD_SECONDS)
        proxy.send(h11.EndOfMessage(), HEAD_SECONDS)
        response = proxy.next_event(HEAD_SECONDS, is_head=True)
    except (OSError, h11.ProtocolError) as error:
        raise _unreachable(endpoint, error) from None
    if proxy.http.our_state is not h11.SWITCHED_PROTOCOL:
        status = getattr(response, "status_code", "nothing")
        raise _Failure(502, f"The upstream proxy answered {status} for {endpoint}.")
    return proxy.unread


def _end_to_end(headers: Iterable[tuple[bytes, bytes]], also: bytes = b"") -> Headers:
    kept = [
        (name, value) for name, value in headers if name.lower() not in _HOP_BY_HOP and name.lower() != also
    ]
    return kept + [(b"Connection", b"Upgrade")] * any(name.lower() == b"upgrade" for name, _ in kept)


def _is_readable(line: socket) -> bool:
    """An idle connection has something to read only once the server has closed it."""
    waiting = select.poll()
    waiting.register(line, select.POLLIN)
    return bool(waiting.poll(0))


def _unreachable(endpoint: Endpoint, error: Exception) -> _Failure:
    status = 504 if isinstance(error, TimeoutError) else 502
    return _Failure(status, f"{endpoint} is allowed, but gave no answer: {describe(error)[:200]}.")
