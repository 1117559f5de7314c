"""A secret on its way out, and in what comes back. No real value may come through, however it is split."""

import gzip
import io
import re
import threading
import zlib
from base64 import b64decode, b64encode
from contextlib import suppress
from http.client import HTTPResponse
from types import SimpleNamespace

import h11

from fuzz_targets.harness import cut_up, target
from pathguard.policy.hosts import Endpoint
from pathguard.sandbox.network import websocket
from pathguard.sandbox.network.exchange import Exchange
from pathguard.sandbox.network.failure import Failure
from pathguard.sandbox.network.forwarding import Forwarding
from pathguard.sandbox.network.peer import Peer
from pathguard.sandbox.network.scrubbing import GzipScrubber, Scrubber, replacements_for
from pathguard.sandbox.secrets.shapes import objection_to, swap_for
from pathguard.sandbox.secrets.wallet import Secret

VALUE, STAND_IN, _ = SWAP = swap_for(b"R3al-v4lue", b"key")
HOST = Endpoint("a.test", 443)


class Scripted:
    """A stream that gives these pieces and then ends, or else waits for `ending`."""

    def __init__(self, pieces=(), ending=None):
        self._pieces, self._ending = iter(pieces), ending
        self.sent = b""

    def recv(self, _):
        if self._ending:
            self._ending.wait()
        return next(self._pieces, b"")

    def sendall(self, data):
        self.sent += data

    def settimeout(self, _):
        pass

    def shutdown(self, _):
        pass


def exchange_for(swap=SWAP):
    return Exchange(HOST, [Secret("TOKEN", [], swap)], lambda _: None)


def with_value(data, count):
    """The fields, with the value for each \\x02. The first gives the sizes of the pieces."""
    sizes, *rest = [*data.split(b"\x01", count - 1), *[b""] * count][:count]
    return sizes, *(each.replace(b"\x02", VALUE) for each in rest)


def through(scrubber, pieces):
    return b"".join(data for piece in pieces for data in scrubber.feed(piece)) + scrubber.finish()


@target([b'\3\x01pass/"Word\x01pass/"Word-more\x01a\x02b\x03\n\x04'], ["\x02", "\x03", "\x04", "ghp_"])
def scrubbing(_):
    """Two values of any shape, in each spelling that is known."""

    def check(data):
        sizes, *values, text = [*data.split(b"\x01", 3), b"", b"", b""][:4]
        if any(objection_to(value.decode(errors="surrogateescape")) for value in values):
            return
        secrets = [Secret("TOKEN", [], swap_for(value, b"key")) for value in values]
        secrets[0].was_in_basic = True
        replacements = replacements_for(secrets)
        assert all(len(old) == len(new) for old, new in replacements.items())
        for mark, form in zip((b"\2", b"\3", b"\4"), (*values, b64encode(b"u:" + values[0])), strict=True):
            text = text.replace(mark, form)
        scrubbed = through(Scrubber(replacements), cut_up(text, sizes))
        assert len(scrubbed) == len(text)
        # A stand-in keeps some characters, so one may by chance spell a value again: but not in every byte.
        for form in replacements:
            for found in re.finditer(b"(?=%b)" % re.escape(form), text):
                span = slice(found.start(), found.start() + len(form))
                assert scrubbed[span] != form or Scrubber(replacements).whole(text)[span] == form, scrubbed
        for value in values:
            alone = through(Scrubber(replacements), cut_up(b"\n%b\n" % value, sizes))
            assert alone == Scrubber(replacements).whole(b"\n%b\n" % value)

    return check


@target(
    [b"\3\x01" + gzip.compress(b"a" + VALUE[:4], 0) + gzip.compress(VALUE[4:] * 2)], [VALUE, b"\x1f\x8b\x08"]
)
def gzip_streams(_):
    def check(data):
        sizes, _, packed = data.partition(b"\x01")
        try:
            scrubbed = through(GzipScrubber(Scrubber({VALUE: STAND_IN})), cut_up(packed, sizes))
        except zlib.error:
            return
        assert gzip.decompress(scrubbed) == gzip.decompress(packed).replace(VALUE, STAND_IN)

    return check


@target([b"Bearer \x02", b"Basic \x03\x01user:\x02", b"basic  dTpw"], ["\x02", "\x03", "Basic ", "="])
def secret_requests(_):
    """A header changes only by the value, and an echo of it gives back what the command sent."""

    def check(data):
        header, _, login = data.replace(VALUE, b"").replace(b"\x02", STAND_IN).partition(b"\x01")
        header = header.replace(b"\x03", b64encode(login))
        exchange = exchange_for()
        (_, sent), _ = exchange.request_headers([(b"Authorization", header)], is_private=True)
        if sent != header.replace(STAND_IN, VALUE):
            old, new = (b64decode(each[len(b"Basic") :]) for each in (header, sent))
            assert new == old.replace(STAND_IN, VALUE)
        assert exchange.scrubber().whole(sent) == exchange.scrubber().whole(header)
        with suppress(Failure):
            assert exchange_for().request_headers([(b"A", header)], is_private=False)[0][1] == header

    return check


def forwarded(reply, sizes):
    """All that the command gets, and whether the reply was passed on to its end."""
    client = Peer(Scripted(), h11.SERVER, b"GET / HTTP/1.1\r\nHost: a.test\r\nAccept-Encoding: gzip\r\n\r\n")
    server = Peer(Scripted(cut_up(reply, sizes)), h11.CLIENT)
    origin = SimpleNamespace(endpoint=HOST, peer=server, upstream=None, is_private=True)
    try:
        Forwarding(client, origin, exchange_for(), is_reused=False).run(client.next_event(1), b"a.test", b"/")
    except (Failure, h11.ProtocolError) as error:
        return client.stream.sent + str(error).encode(), False
    return client.stream.sent, True


def body_of(reply):
    response = HTTPResponse(SimpleNamespace(makefile=lambda _: io.BytesIO(reply)))
    response.begin()
    return gzip.decompress(response.read()) if response.getheader("Content-Encoding") else response.read()


REPLIES = [
    b"\7\x01HTTP/1.1 200 \x02\r\nX-\x02: \x02\r\n \x02\r\nContent-Length: 10\r\n\r\n\x02",
    b"\2\x01HTTP/1.1 103 \x02\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
    b"a;\x02\r\n\x02\r\n0\r\nA: \x02\r\n\r\n",
]


@target(REPLIES, ["\x02", "\r\n", "Content-Encoding: gzip\r\n", "Content-Length: ", "HTTP/1.0 304 ", "101"])
def secret_replies(_):
    """The input as a whole reply, and as the body of one in each framing. http.client reads the result."""

    def check(data):
        sizes, text = with_value(data, 2)
        assert VALUE not in forwarded(text, sizes)[0]
        is_packed, framing = divmod(len(data) % 6, 3)
        body = gzip.compress(text) if is_packed else text
        chunks = b"".join(b"%x\r\n%b\r\n" % (len(each), each) for each in [*cut_up(body, sizes[::-1]), b""])
        reply = b"HTTP/1.1 200 OK\r\n" + b"Content-Encoding: gzip\r\n" * is_packed
        reply += (
            b"\r\n" + body,
            b"Content-Length: %d\r\n\r\n%b" % (len(body), body),
            b"Transfer-Encoding: chunked\r\n\r\n" + chunks,
        )[framing]
        got, is_whole = forwarded(reply, sizes)
        assert is_whole and body_of(got) == text.replace(VALUE, STAND_IN)

    return check


def messages_in(frames):
    """By RFC 6455: the opcode and payload of each whole one, and the payload of one that has begun."""
    stream, whole, opcode, begun = io.BytesIO(frames), [], 0, b""
    while len(head := stream.read(2)) == 2 and not (head[0] & 0x70 or head[1] & 0x80):
        size = {126: 2, 127: 8}.get(head[1], 0)
        length = int.from_bytes(digits := stream.read(size)) if size else head[1]
        payload, is_control = stream.read(min(length, len(frames))), head[0] & 8
        if len(payload) < length or (size and (is_control or len(digits) < size)):
            break
        if is_control:
            whole.append((head[0] & 15, payload))
            continue
        opcode, begun = head[0] & 15 or opcode, begun + payload
        if head[0] & 0x80:
            whole.append((opcode, begun))
            opcode, begun = 0, b""
    return whole, begun


@target([b"\3\x01\x81\x0a\x02\x89\x0a\x02\x02\x7e\0\x0a\x02\x80\0"], ["\x02", b"\x80\x7e\0", b"\x88\2"])
def websocket_frames(_):
    """The input as a server's frames, and as one message in many, with pings between them."""

    def carried(frames, sizes):
        hung_up = threading.Event()
        client = Peer(Scripted(ending=hung_up), h11.SERVER)
        server = Peer(Scripted(cut_up(frames, sizes)), h11.CLIENT)
        websocket.carry(client, server, Scrubber({VALUE: STAND_IN}), hung_up.set)
        return messages_in(client.stream.sent)

    def check(data):
        sizes, text = with_value(data, 2)
        whole, begun = carried(text, sizes)
        assert [payload for _, payload in whole] == [
            payload.replace(VALUE, STAND_IN) for _, payload in messages_in(text)[0]
        ]
        assert VALUE not in begun
        pieces = (b"\0\x7e%b%b\x89\0" % (len(each).to_bytes(2), each) for each in cut_up(text, sizes[::-1]))
        whole, _ = carried(b"\2\0" + b"".join(pieces) + b"\x80\0", sizes)
        assert whole[-1] == (2, text.replace(VALUE, STAND_IN))

    return check
