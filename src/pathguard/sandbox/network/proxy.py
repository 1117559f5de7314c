"""The HTTP and CONNECT proxy, for one client's connection."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from socket import SHUT_RDWR, SHUT_WR, socket

import h11

from pathguard.guard.refusal import Caution, Verdict
from pathguard.policy.hosts import Endpoint, HostError, parse_endpoint
from pathguard.sandbox.network import peer, websocket
from pathguard.sandbox.network.decision import HostPolicy, Refused
from pathguard.sandbox.network.dialer import Dialer, Line
from pathguard.sandbox.network.exchange import Exchange
from pathguard.sandbox.network.failure import Failure
from pathguard.sandbox.network.forwarding import Forwarding
from pathguard.sandbox.network.opener import Opener
from pathguard.sandbox.network.origin import Origin, Unverified
from pathguard.sandbox.network.peer import Peer
from pathguard.sandbox.network.relay import relay, reset_on_close
from pathguard.sandbox.network.tunnel import Tunnel, through_upstream
from pathguard.sandbox.secrets.wallet import Call, Desk


class ProxySession:
    """`track` is told of each socket that is opened, so that it can be shut down from another thread."""

    def __init__(
        self,
        client: socket,
        dialer: Dialer,
        opener: Opener,
        report: Callable[[Verdict], None],
        track: Callable[[socket], None],
    ) -> None:
        self._socket = client
        self._client = Peer(client, h11.SERVER)
        self._dialer = dialer
        self._opener = opener
        self._wallet = opener.wallet
        self._report = report
        self._track = track
        self._tunnel: Endpoint | None = None  # set when the HTTP inside a tunnel is read
        self._ends_tls = False
        self._origin: Origin | None = None
        self._dialled_under: HostPolicy | None = None
        self._is_head_request = False

    def serve(self, direct: Endpoint | None = None) -> None:
        """`direct` is where a client that knows of no proxy means to go. It gets what a CONNECT would."""
        try:
            is_open = direct is None or self._serve_direct(direct)
            while is_open:
                is_open = self._serve_request()
            if self._ends_tls:
                self._client.stream.shutdown(SHUT_WR)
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
        peer.send_last(client.stream, head if self._is_head_request else head + body)

    def _serve_request(self) -> bool:
        """Returns whether the connection can take another request, which is then judged anew."""
        self._is_head_request = False
        # Without its secret that tunnel would have no limit, and not every client expects one.
        is_patient = self._tunnel is not None and self._wallet.opens(self._tunnel)
        request = self._client.next_event(
            peer.IDLE_SECONDS if is_patient else peer.HEAD_SECONDS, is_head=True
        )
        if not isinstance(request, h11.Request):
            return False
        self._is_head_request = request.method == b"HEAD"
        names = {name for name, _ in request.headers}
        if {b"content-length", b"transfer-encoding"} <= names:  # a server could see a second request in it
            raise Failure(400, "A request cannot have both Content-Length and Transfer-Encoding.")
        if request.method == b"CONNECT" and self._tunnel is None:
            return self._open_tunnel(parse_endpoint(request.target.decode("ascii")))
        endpoint, host, path = self._destination(request)
        if desk := next((desk for desk in self._wallet.desks if desk.claims(endpoint, path)), None):
            self._ask(desk, request, endpoint)
        else:
            self._forward(request, endpoint, host, path)
        return self._client.start_next_cycle()

    def _destination(self, request: h11.Request) -> tuple[Endpoint, bytes, bytes]:
        """Where a request goes, and the Host and path to send."""
        if self._tunnel and request.target.startswith(b"/") and request.method != b"CONNECT":
            host = dict(request.headers).get(b"host", str(self._tunnel).encode())
            named = parse_endpoint(host.decode("latin-1"), self._tunnel.port)
            self._dialer.policy.check_name(named._replace(port=self._tunnel.port))
            # One address may serve many sites, and the server would hand the secret to the one that is named.
            if self._wallet.opens(self._tunnel) and named not in self._tunnel.spellings:
                raise Failure(
                    421, f"This connection is to {self._tunnel}, which has a secret, so Host must name that."
                )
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
        self._dialled_under = self._dialer.policy
        line = self._dialer.dial(endpoint, is_tunnel=is_tunnel)
        self._track(line.socket)
        self._origin = Origin(endpoint, line, is_tunnel=is_tunnel)
        return line

    def _can_reuse_origin(self, endpoint: Endpoint) -> bool:
        """Not once the grants have changed, since dialling is what judges the name and the address."""
        is_judged = self._dialled_under is self._dialer.policy
        return bool(
            self._origin and self._origin.endpoint == endpoint and is_judged and self._origin.is_idle()
        )

    def _drop_origin(self) -> None:
        if self._origin:
            self._origin.socket.close()
            self._origin = None

    def _warn(self, endpoint: Endpoint, message: str) -> None:
        self._report(Caution(False, "network", str(endpoint), None, message))

    def _forward(self, request: h11.Request, endpoint: Endpoint, host: bytes, path: bytes) -> None:
        if not (is_reused := self._can_reuse_origin(endpoint)):
            line = self._dial(endpoint, is_tunnel=self._ends_tls)
            if self._ends_tls:
                through_upstream(endpoint, line)
        origin, exchange = self._origin, None
        assert origin
        if self._ends_tls:
            try:
                origin.secure(self._opener)
            except Unverified as failure:
                self._warn(endpoint, str(failure))
                raise
        if self._wallet.opens(endpoint):
            exchange = Exchange(endpoint, self._wallet.secrets_for(endpoint), partial(self._warn, endpoint))
        Forwarding(self._client, origin, exchange, is_reused=is_reused).run(request, host, path)
        if self._client.http.our_state is h11.SWITCHED_PROTOCOL:
            if exchange:
                websocket.carry(
                    self._client,
                    origin.peer,
                    exchange.scrubber(),
                    partial(_hang_up, self._socket, origin.socket),
                )
            else:
                relay(self._socket, origin.socket, outward=self._client.unread, inward=origin.peer.unread)
        if origin.peer.unread or not origin.peer.start_next_cycle():
            self._drop_origin()

    def _ask(self, desk: Desk, request: h11.Request, endpoint: Endpoint) -> None:
        def connect() -> socket:
            """Not tracked: what a desk has begun must not be cut off because the command ends."""
            line = self._dialer.dial(endpoint, is_tunnel=True)
            with line.socket:
                through_upstream(endpoint, line)
                return line.socket.dup()

        self._client.invite_body()
        body = b""
        while isinstance(event := self._client.next_event(peer.HEAD_SECONDS), h11.Data):
            if len(body := body + event.data) > peer.MAX_HEAD_BYTES:
                raise Failure(413, "The request is too large.")
        status, json = desk.answer(Call(endpoint, list(request.headers), body, connect, self._wallet.roots))
        headers = [(b"Content-Type", b"application/json"), (b"Content-Length", b"%d" % len(json))]
        for event in (h11.Response(status_code=status, headers=headers), h11.Data(json), h11.EndOfMessage()):
            self._client.send(event, peer.HEAD_SECONDS)

    def _open_tunnel(self, endpoint: Endpoint) -> bool:
        if not isinstance(self._client.next_event(peer.HEAD_SECONDS), h11.EndOfMessage):
            raise Failure(400, "CONNECT takes no body.")
        line = self._dial(endpoint, is_tunnel=True)
        tunnel = Tunnel(endpoint, line, self._socket)
        established = h11.Response(status_code=200, reason=b"Connection established", headers=[])
        self._client.send(established, peer.HEAD_SECONDS)
        return self._carry(tunnel, endpoint)

    def _serve_direct(self, endpoint: Endpoint) -> bool:
        """Its protocol is unknown, so it is told of a failure as TCP would tell it, and the user in words."""
        try:
            line = self._dial(endpoint, is_tunnel=True)
            tunnel = Tunnel(endpoint, line, self._socket)
        except (Refused, Failure) as error:
            warning = Caution(False, "network", str(endpoint), None, str(error))
            self._report(error.verdict if isinstance(error, Refused) else warning)
            reset_on_close(self._socket)
            return False
        return self._carry(tunnel, endpoint)

    def _carry(self, tunnel: Tunnel, endpoint: Endpoint) -> bool:
        """Returns whether there are requests to read in it."""
        has_secret = self._wallet.opens(endpoint)
        opening = tunnel.carry(self._client.unread, self._dialer.policy, self._report, ends_tls=has_secret)
        if opening is None:
            return False
        self._tunnel = endpoint
        if not opening.is_tls:
            self._client = Peer(self._socket, h11.SERVER, opening.data)
            return True
        return self._end_tls(endpoint, opening.data)

    def _end_tls(self, endpoint: Endpoint, hello: bytes) -> bool:
        """The two handshakes take turns, so that each side computes while the other is waited for."""
        assert self._origin
        with suppress(OSError):
            self._origin.say_hello(self._opener)
        secured = self._opener.toward_client(self._socket, endpoint, hello)
        try:
            secured.advance()
            try:
                self._origin.secure(self._opener)
            except Failure:
                self._drop_origin()  # the first request tries again, and can be told why
            secured.handshake()
        except (ConnectionError, TimeoutError):
            return False
        except OSError:  # an alert
            self._warn(
                endpoint,
                f"A program would not talk to {endpoint}, for which pathguard answers since it has a "
                "secret. The program has to trust the certificates in $SSL_CERT_FILE, and speak HTTP/1.1.",
            )
            return False
        self._client, self._ends_tls = Peer(secured, h11.SERVER), True
        return True


def _hang_up(*lines: socket) -> None:
    for line in lines:
        with suppress(OSError):
            line.shutdown(SHUT_RDWR)
