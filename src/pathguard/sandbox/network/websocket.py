"""A WebSocket to a secret's host. The client's bytes are relayed, and the server's messages scrubbed."""

import threading
from collections.abc import Callable
from contextlib import suppress
from socket import SHUT_WR

from pathguard.sandbox.network.peer import Peer, Stream
from pathguard.sandbox.network.scrubbing import Scrubber

_FINAL, _RESERVED, _OPCODE, _MASKED, _LENGTH = 0x80, 0x70, 0x0F, 0x80, 0x7F
_CONTINUATION, _FIRST_CONTROL = 0, 8
_LONGEST_SHORT, _TWO_BYTES, _EIGHT_BYTES = 125, 126, 127
_CHUNK = 256 * 1024


def carry(client: Peer, server: Peer, scrubber: Scrubber, hang_up: Callable[[], None]) -> None:
    """`hang_up` shuts both connections down, which wakes the other direction's thread."""
    for end in (client, server):
        end.stream.settimeout(None)
    outward = threading.Thread(target=_relay, args=(client, server.stream, hang_up), daemon=True)
    outward.start()
    try:
        with suppress(EOFError):
            _scrub(_Reader(server), client.stream, scrubber)
        client.stream.shutdown(SHUT_WR)
    finally:
        hang_up()
        outward.join()


def _relay(source: Peer, sink: Stream, hang_up: Callable[[], None]) -> None:
    with suppress(OSError):
        data = source.unread or source.stream.recv(_CHUNK)
        while data:
            sink.sendall(data)
            data = source.stream.recv(_CHUNK)
    hang_up()


class _Reader:
    def __init__(self, source: Peer) -> None:
        self._stream = source.stream
        self._unread = memoryview(source.unread)

    def up_to(self, count: int) -> bytes:
        if count and not self._unread:
            self._unread = memoryview(self._stream.recv(_CHUNK))
            if not self._unread:
                raise EOFError
        data, self._unread = self._unread[:count], self._unread[count:]
        return bytes(data)

    def exactly(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            data += self.up_to(count - len(data))
        return data


def _scrub(server: _Reader, client: Stream, scrubber: Scrubber) -> None:
    """A message may be split into frames anew, which keeps memory bounded and lets a value span two."""
    opcode = _CONTINUATION  # of the next frame to send
    while True:
        first, second = server.exactly(2)
        length = second & _LENGTH
        is_control = first & _OPCODE >= _FIRST_CONTROL
        if first & _RESERVED or second & _MASKED or (is_control and length > _LONGEST_SHORT):
            return  # no extension was agreed on, so this is not a frame that can be read
        if is_control:
            client.sendall(_frame(first, scrubber.whole(server.exactly(length))))
            continue
        if length > _LONGEST_SHORT:
            length = int.from_bytes(server.exactly(2 if length == _TWO_BYTES else 8))
        opcode = first & _OPCODE or opcode
        while True:
            piece = server.up_to(length)
            length -= len(piece)
            final = 0 if length else first & _FINAL
            data = b"".join(scrubber.feed(piece)) + (scrubber.finish() if final else b"")
            if data or final:
                client.sendall(_frame(final | opcode, data))
                opcode = _CONTINUATION
            if not length:
                break


def _frame(first: int, payload: bytes) -> bytes:
    length = len(payload)
    if length <= _LONGEST_SHORT:
        return bytes([first, length]) + payload
    mark, size = (_TWO_BYTES, 2) if length < 1 << 16 else (_EIGHT_BYTES, 8)
    return bytes([first, mark]) + length.to_bytes(size) + payload
