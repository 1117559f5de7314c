"""Putting stand-ins in place of the real values in what a server sends. No I/O."""

import zlib
from base64 import b64encode
from collections.abc import Iterable, Iterator
from urllib.parse import quote_from_bytes

from pathguard.sandbox.secrets.shapes import SHORTEST
from pathguard.sandbox.secrets.wallet import Secret

_IN_TOKENS = b"-_.~+/=%:\\0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_IN_PASSWORDS = bytes(range(0x20, 0x100))
_CHUNK = 256 * 1024
_GZIP = 16 + zlib.MAX_WBITS

Replacements = dict[bytes, bytes]  # each as long as what it replaces


def replacements_for(secrets: Iterable[Secret]) -> Replacements:
    """Each value as it is, and as a URL, JSON and Basic authentication spell it."""
    found = {}
    for secret in secrets:
        for value, stand_in, public in secret.swaps:
            hidden, shown = value[public:], stand_in[public:]
            in_json = hidden.replace(b"\\", b"\\\\").replace(b'"', b'\\"')
            for form in (
                hidden,
                quote_from_bytes(hidden, "").encode(),
                in_json,
                in_json.replace(b"/", b"\\/"),
            ):
                found[form] = shown.ljust(len(form), b"x")
            for offset in range(3) if secret.was_in_basic else ():
                if len(form := _in_base64(hidden, offset)) >= SHORTEST:
                    found[form] = _in_base64(shown, offset)
    return found


def _in_base64(data: bytes, offset: int) -> bytes:
    """The characters that depend on `data` alone, where it comes `offset` bytes into a group of three."""
    return b64encode(bytes(offset) + data)[(offset * 4 + 2) // 3 : (offset + len(data)) * 4 // 3]


class Scrubber:
    """For a stream, in which a value may be split between two pieces.

    So the end of each piece is held back. How much must not depend on the value: were only a true beginning
    held, a command could learn the value letter by letter, from files of its own on that host. Instead all
    that could be part of any token is held. A line or an event ends in a newline, and so goes on at once.
    """

    def __init__(self, replacements: Replacements) -> None:
        self._replacements = sorted(replacements.items(), key=lambda pair: -len(pair[0]))
        self._most_held = max(map(len, replacements), default=1) - 1
        is_plain = not b"".join(replacements).translate(None, _IN_TOKENS)
        self._alphabet = _IN_TOKENS if is_plain else _IN_PASSWORDS
        # Both as they came. A value that is replaced too early would hide a longer one that starts with it.
        self._sent = b""  # the last bytes, in which a value that goes on may have begun
        self._held = b""

    def whole(self, data: bytes) -> bytes:
        for value, stand_in in self._replacements:
            data = data.replace(value, stand_in)
        return data

    def feed(self, piece: bytes) -> Iterator[bytes]:
        data = self._held + piece
        tail = data[max(0, len(data) - self._most_held) :]
        self._held = tail[len(tail.rstrip(self._alphabet)) :]
        end = len(data) - len(self._held)
        scrubbed = self._after_sent(data)[:end]
        last = self._sent + data[max(0, end - self._most_held) : end]
        self._sent = last[max(0, len(last) - self._most_held) :]
        yield scrubbed

    def _after_sent(self, data: bytes) -> bytes:
        """A large piece is copied only if a value lies at the seam."""
        if self.whole(seam := self._sent + data[: self._most_held]) == seam:
            return self.whole(data)
        return self.whole(self._sent + data)[len(self._sent) :]

    def finish(self) -> bytes:
        rest = self._after_sent(self._held)
        self._sent = self._held = b""
        return rest


class GzipScrubber:
    """What comes out is gzip again, though not compressed: it has only the loopback to cross."""

    def __init__(self, plain: Scrubber) -> None:
        self._plain = plain
        self._unpacker = zlib.decompressobj(_GZIP)
        self._packer = zlib.compressobj(0, wbits=_GZIP)
        self._has_begun = False

    def feed(self, piece: bytes) -> Iterator[bytes]:
        """Raises zlib.error. The pieces are bounded, however well the stream is compressed."""
        self._has_begun = True
        while True:
            if self._unpacker.eof and piece:  # a stream may have several members
                self._unpacker = zlib.decompressobj(_GZIP)
            unpacked = self._unpacker.decompress(piece, _CHUNK)
            for data in filter(None, self._plain.feed(unpacked)):
                yield self._packer.compress(data) + self._packer.flush(zlib.Z_SYNC_FLUSH)
            piece = self._unpacker.unused_data if self._unpacker.eof else self._unpacker.unconsumed_tail
            if not piece and (self._unpacker.eof or len(unpacked) < _CHUNK):
                return

    def finish(self) -> bytes:
        if not self._has_begun:
            return b""
        if not self._unpacker.eof:
            raise zlib.error("the stream is cut short")
        return self._packer.compress(self._plain.finish()) + self._packer.flush()
