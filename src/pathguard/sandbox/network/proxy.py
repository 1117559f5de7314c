"""The HTTP and CONNECT proxy, for one client's connection."""

import re
import struct
from collections.abc import Callable, Iterable
from http import HTTPStatus
from socket import SO_LINGER, SOL_SOCKET, socket

import h11

from pathguard.guard.refusal import Caution, Verdict
from pathguard.policy.hosts import Endpoint, HostError, parse_endpoint
from pathguard.sandbox.io.readiness import is_ready
from pathguard.sandbox.network import peer
from pathguard.sandbox.network.decision import Refused
from pathguard.sandbox.network.dialer import Dialer, Line
from pathguard.sandbox.network.failure import Failure, unreachable, upstream_declined
from pathguard.sandbox.network.peer import Peer
from pathguard.sandbox.network.relay import relay
from pathguard.sandbox.network.tunnel import Tunnel

_HOP_BY_HOP = frozenset(
    {b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te", b"expect"}
)

Headers = list[tuple[bytes, bytes]]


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

    def serve(self, direct: Endpoint | None = None) -> None:
        """`direct` is where a client that knows of no proxy means to go. It gets what a CONNECT would."""
        try:
            is_open = direct is None or self._serve_direct(direct)
            while is_open:
                is_open = self._serve_request()
        except Refused as refusal:
            self._report(refusal.verdict)
            self._answer(403, str(refusal))
        except Failure as failure:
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
        head += b"Connection: close\r\n\r\n"
        peer.send_last(client.socket, head if self._is_head_request else head + body)

    def _serve_request(self) -> bool:
        """Returns whether the connection can take another request, which is then judged anew."""
        self._is_head_request = False
        request = self._client.next_event(peer.HEAD_SECONDS, is_head=True)
        if not isinstance(request, h11.Request):
            return False
        self._is_head_request = request.method == b"HEAD"
        names = {name for name, _ in request.headers}
        if {b"content-length", b"transfer-encoding"} <= names:  # a server could see a second request in it
            raise Failure(400, "A request cannot have both Content-Length and Transfer-Encoding.")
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
            raise Failure(400, "This is a proxy: it takes a full http:// URL, or CONNECT for anything else.")
        endpoint, path = parse_endpoint(url[1].decode("ascii"), 80), url[2] or b"/"
        # Never the client's own Host, which could name another site.
        host = str(endpoint).removesuffix(":80").encode()
        return endpoint, host, path if path.startswith(b"/") else b"/" + path

    def _dial(self, endpoint: Endpoint, *, is_tunnel: bool) -> Line:
        self._drop_origin()
        line = self._dialer.dial(endpoint, is_tunnel=is_tunnel)
        self._origin = endpoint, line, Peer(line.socket, h11.CLIENT)
        self._track(line.socket)
        return line

    def _drop_origin(self) -> None:
        if self._origin:
            self._origin[1].socket.close()
            self._origin = None

    def _forward(self, request: h11.Request, endpoint: Endpoint, host: bytes, path: bytes) -> bool:
        is_reused = bool(
            self._origin and self._origin[0] == endpoint and not _is_readable(self._origin[1].socket)
        )
        if not is_reused:
            self._dial(endpoint, is_tunnel=False)
        assert self._origin
        _, line, origin = self._origin
        headers = [(b"Host", host), *_end_to_end(request.headers.raw_items(), also=b"host")]
        if line.upstream:
            if request.method.upper() == b"TRACE":  # its answer would show the upstream's credentials
                raise Failure(405, "TRACE is not passed to an upstream proxy.")
            path, headers = b"http://" + host + path, headers + line.upstream.headers
        if self._client.http.they_are_waiting_for_100_continue:
            self._client.send(h11.InformationalResponse(status_code=100, headers=[]), peer.IDLE_SECONDS)
        self._send_request(h11.Request(method=request.method, target=path, headers=headers), origin)
        self._return_response(is_reused)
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
                    h11.EndOfMessage() if isinstance(event, h11.EndOfMessage) else event, peer.IDLE_SECONDS
                )
            except OSError:
                return  # a server may answer and close before it has read the body
            if isinstance(event, h11.EndOfMessage):
                return
            event = self._client.next_event(peer.IDLE_SECONDS)

    def _return_response(self, is_reused: bool) -> None:
        assert self._origin
        endpoint, line, origin = self._origin
        while True:
            try:
                event = origin.next_event(peer.IDLE_SECONDS)
            except (OSError, h11.ProtocolError) as error:
                if is_reused and isinstance(error, ConnectionError):
                    raise  # the server dropped an idle connection: clients retry that, but not a 502
                raise unreachable(endpoint, error, by_upstream=bool(line.upstream)) from None
            if line.upstream and isinstance(event, h11.Response) and event.status_code == 407:
                raise upstream_declined(endpoint, 407)  # no password of the command's could help
            if isinstance(event, h11.Response | h11.InformationalResponse):
                headers = _end_to_end(event.headers.raw_items())
                event = type(event)(status_code=event.status_code, reason=event.reason, headers=headers)
            elif isinstance(event, h11.EndOfMessage):
                self._client.send(h11.EndOfMessage(), peer.IDLE_SECONDS)
                return
            elif not isinstance(event, h11.Data):
                raise Failure(502, f"{endpoint} closed the connection without an answer.")
            self._client.send(event, peer.IDLE_SECONDS)
            if self._client.http.our_state is h11.SWITCHED_PROTOCOL:
                return

    def _open_tunnel(self, endpoint: Endpoint) -> bool:
        if not isinstance(self._client.next_event(peer.HEAD_SECONDS), h11.EndOfMessage):
            raise Failure(400, "CONNECT takes no body.")
        line = self._dial(endpoint, is_tunnel=True)
        tunnel = Tunnel(endpoint, line, self._client.socket)
        established = h11.Response(status_code=200, reason=b"Connection established", headers=[])
        self._client.send(established, peer.HEAD_SECONDS)
        return self._carry(tunnel, endpoint, line)

    def _serve_direct(self, endpoint: Endpoint) -> bool:
        """Its protocol is unknown, so it is told of a failure as TCP would tell it, and the user in words."""
        try:
            line = self._dial(endpoint, is_tunnel=True)
            tunnel = Tunnel(endpoint, line, self._client.socket)
        except (Refused, Failure) as error:
            warning = Caution(False, "network", str(endpoint), None, str(error))
            self._report(error.verdict if isinstance(error, Refused) else warning)
            self._client.socket.setsockopt(SOL_SOCKET, SO_LINGER, struct.pack("ii", 1, 0))
            return False
        return self._carry(tunnel, endpoint, line)

    def _carry(self, tunnel: Tunnel, endpoint: Endpoint, line: Line) -> bool:
        if plain := tunnel.carry(self._client.unread, self._dialer.policy, self._report):
            self._client, self._tunnel = Peer(self._client.socket, h11.SERVER, plain), endpoint
            self._origin = endpoint, Line(line.socket, None), Peer(line.socket, h11.CLIENT)
        return bool(plain)


def _end_to_end(headers: Iterable[tuple[bytes, bytes]], also: bytes = b"") -> Headers:
    kept = [
        (name, value) for name, value in headers if name.lower() not in _HOP_BY_HOP and name.lower() != also
    ]
    return kept + [(b"Connection", b"Upgrade")] * any(name.lower() == b"upgrade" for name, _ in kept)


def _is_readable(line: socket) -> bool:
    """An idle connection has something to read only once the server has closed it."""
    return is_ready(line.fileno())
