"""Passing one request on to its server, and the reply back."""

import zlib
from collections.abc import Iterable

import h11

from pathguard.sandbox.network import peer
from pathguard.sandbox.network.exchange import Exchange
from pathguard.sandbox.network.failure import Failure, unreachable, upstream_declined
from pathguard.sandbox.network.origin import Origin
from pathguard.sandbox.network.peer import Headers, Peer
from pathguard.sandbox.network.scrubbing import GzipScrubber, Scrubber

_HOP_BY_HOP = frozenset(
    {b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te", b"expect"}
)
_WITHOUT_A_BODY = (204, 304)


def _end_to_end(headers: Iterable[tuple[bytes, bytes]], also: bytes = b"") -> Headers:
    kept = [
        (name, value) for name, value in headers if name.lower() not in _HOP_BY_HOP and name.lower() != also
    ]
    return kept + [(b"Connection", b"Upgrade")] * any(name.lower() == b"upgrade" for name, _ in kept)


class Forwarding:
    """`exchange` is given where the host has a secret."""

    def __init__(self, client: Peer, origin: Origin, exchange: Exchange | None, *, is_reused: bool) -> None:
        self._client = client
        self._origin = origin
        self._exchange = exchange
        self._is_reused = is_reused
        self._body: Scrubber | GzipScrubber | None = None

    def run(self, request: h11.Request, host: bytes, path: bytes) -> None:
        headers = _end_to_end(request.headers.raw_items(), also=b"host")
        if self._exchange:
            headers = self._exchange.request_headers(headers, is_private=self._origin.is_private)
        if upstream := self._origin.upstream:
            if request.method.upper() == b"TRACE":  # its answer would show the upstream's credentials
                raise Failure(405, "TRACE is not passed to an upstream proxy.")
            path, headers = b"http://" + host + path, headers + upstream.headers
        try:
            head = h11.Request(method=request.method, target=path, headers=[(b"Host", host), *headers])
        except h11.LocalProtocolError:  # it quotes the header, which may hold a real value by now
            raise Failure(400, "A header of the request cannot be sent, with its secret in it.") from None
        self._client.invite_body()
        self._send_request(head)
        try:
            self._return_response(is_head_request=request.method == b"HEAD")
        except zlib.error:
            raise Failure(502, f"{self._origin.endpoint} sent a broken gzip stream.") from None

    def _send_request(self, head: h11.Request) -> None:
        event: object = head
        while isinstance(event, h11.Event):
            try:
                self._origin.peer.send(
                    h11.EndOfMessage() if isinstance(event, h11.EndOfMessage) else event, peer.IDLE_SECONDS
                )
            except OSError:
                return  # a server may answer and close before it has read the body
            if isinstance(event, h11.EndOfMessage):
                return
            event = self._client.next_event(peer.IDLE_SECONDS)

    def _return_response(self, *, is_head_request: bool) -> None:
        while self._client.http.our_state is not h11.SWITCHED_PROTOCOL:
            event = self._next_from_server()
            if isinstance(event, h11.Response | h11.InformationalResponse):
                self._client.send(self._head(event, is_head_request), peer.IDLE_SECONDS)
            elif isinstance(event, h11.Data):
                self._send_data(self._body.feed(event.data) if self._body else [event.data])
            elif isinstance(event, h11.EndOfMessage):
                self._send_data([self._body.finish()] if self._body else [])
                self._client.send(h11.EndOfMessage(), peer.IDLE_SECONDS)
                return
            else:
                raise Failure(502, f"{self._origin.endpoint} closed the connection without an answer.")

    def _next_from_server(self) -> object:
        origin = self._origin
        try:
            return origin.peer.next_event(peer.IDLE_SECONDS)
        except (OSError, h11.ProtocolError) as error:
            if self._is_reused and isinstance(error, ConnectionError):
                raise  # the server dropped an idle connection: clients retry that, but not a 502
            # h11 quotes the bytes that it cannot parse, and those may hold a secret.
            is_quoting = self._exchange and isinstance(error, h11.ProtocolError)
            cause = ValueError("its reply is malformed") if is_quoting else error
            raise unreachable(origin.endpoint, cause, by_upstream=bool(origin.upstream)) from None

    def _head(self, head: h11.Response | h11.InformationalResponse, is_head_request: bool) -> h11.Event:
        if self._origin.upstream and head.status_code == 407:
            raise upstream_declined(self._origin.endpoint, 407)  # no password of the command's could help
        headers, reason = _end_to_end(head.headers.raw_items()), head.reason
        if self._exchange:
            has_body = (
                not is_head_request and head.status_code >= 200 and head.status_code not in _WITHOUT_A_BODY
            )
            reason, headers, self._body = self._exchange.reply(bytes(reason), headers, has_body=has_body)
        return type(head)(status_code=head.status_code, reason=reason, headers=headers)

    def _send_data(self, pieces: Iterable[bytes]) -> None:
        for data in filter(None, pieces):
            self._client.send(h11.Data(data), peer.IDLE_SECONDS)
