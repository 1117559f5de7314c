"""Reading the server name from a TLS ClientHello. Nothing is decrypted."""

RECORD_TYPES = range(0x14, 0x19)
ACCESS_DENIED = b"\x15\x03\x03\x00\x02\x02\x31"  # a fatal alert
MAX_HELLO_BYTES = 65536
_HANDSHAKE, _CLIENT_HELLO, _SERVER_NAME = 0x16, 1, 0


class HelloError(ValueError):
    """The bytes are not a ClientHello that every server would read in one way."""


class Incomplete(Exception):
    """More bytes are needed."""


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def __bool__(self) -> bool:
        return self._at < len(self._data)

    def take(self, count: int) -> bytes:
        self._at += count
        if self._at > len(self._data):
            raise HelloError("a length goes past the end")
        return self._data[self._at - count : self._at]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size))

    def vector(self, size: int) -> bytes:
        return self.take(self.number(size))


def server_names(data: bytes) -> list[bytes]:
    """Every name in the hello that `data` starts with. There may be none."""
    hello = _Reader(_reassemble(data))
    hello.take(2 + 32)  # version and random
    for size in (1, 2, 1):  # session, cipher suites, compression methods
        hello.vector(size)
    extensions = _Reader(hello.vector(2) if hello else b"")
    if hello:
        raise HelloError("there are bytes after the extensions")
    names = []
    while extensions:
        kind, body = extensions.number(2), _Reader(extensions.vector(2))
        while kind == _SERVER_NAME and body:
            listed = _Reader(body.vector(2))
            while listed:
                listed.take(1)
                names.append(listed.vector(2))
    return names


def _reassemble(data: bytes) -> bytes:
    """A hello may be split over any number of records, which is a known way to hide its name."""
    message, at = bytearray(), 0
    while len(message) < 4 or len(message) < 4 + int.from_bytes(message[1:4]):
        length = int.from_bytes(data[at + 3 : at + 5])
        if data[at : at + 1] not in (b"", bytes([_HANDSHAKE])):
            raise HelloError("it is not a handshake")
        if len(data) < at + 5 + length:
            if len(data) >= MAX_HELLO_BYTES:
                raise HelloError("it is too long")
            raise Incomplete
        message += data[at + 5 : at + 5 + length]
        at += 5 + length
        if not length or message[0] != _CLIENT_HELLO:
            raise HelloError("it is not a ClientHello")
    return bytes(message[4 : 4 + int.from_bytes(message[1:4])])
