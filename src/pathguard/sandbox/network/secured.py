"""TLS over a socket whose first bytes have been read already, which `ssl.wrap_socket` cannot do."""

import ssl
import threading
import time
from contextlib import suppress
from socket import socket

from pathguard.sandbox.io.readiness import is_ready
from pathguard.sandbox.network import peer

_CHUNK = 256 * 1024
_RECORD = 16 * 1024

# Once glibc has seen a block of this size freed, it stops handing smaller ones back to the kernel. Otherwise
# each piece of a large body is copied into fresh pages, which costs a quarter of the time.
bytes(8 << 20)


class Secured:
    """Without a `hostname` it is the server. One thread may receive while another sends."""

    def __init__(
        self, line: socket, context: ssl.SSLContext, hostname: str | None, received: bytes = b""
    ) -> None:
        self._line = line
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, hostname is None, hostname)
        self._incoming.write(received)
        self._lock = threading.Lock()
        self._has_ended = False

    def advance(self) -> bool:
        """Take the handshake as far as it goes without waiting. Returns whether it is done."""
        is_done = False
        with suppress(ssl.SSLWantReadError):
            self._tls.do_handshake()
            is_done = True
        if self._outgoing.pending:
            self._line.settimeout(peer.HEAD_SECONDS)
            self._line.sendall(self._outgoing.read())
        return is_done

    def handshake(self) -> None:
        deadline = time.monotonic() + peer.HEAD_SECONDS
        while not self.advance():
            if not (data := peer.receive(self._line, _CHUNK, deadline)):
                raise ConnectionResetError("it closed the connection")
            self._incoming.write(data)

    def settimeout(self, seconds: float | None) -> None:
        self._line.settimeout(seconds)

    def recv(self, count: int) -> bytes:
        """All that has come, which may be a record more than `count`."""
        data = self._decrypt(b"")
        while not (data or self._has_ended):
            received = self._line.recv(count)
            self._has_ended = not received
            data = self._decrypt(received)
        return data

    def _decrypt(self, received: bytes) -> bytes:
        pieces = []
        with self._lock, suppress(ssl.SSLWantReadError):
            self._incoming.write(received)
            while not self._has_ended:
                try:
                    pieces.append(self._tls.read(_RECORD))
                except ssl.SSLZeroReturnError:
                    pieces.append(b"")
                self._has_ended = not pieces[-1]
        return b"".join(pieces)

    def sendall(self, data: bytes) -> None:
        with self._lock:
            self._tls.write(data)
            records = self._outgoing.read()
        self._line.sendall(records)

    def shutdown(self, how: int) -> None:
        with self._lock:
            with suppress(ssl.SSLError):  # it would wait for the other side's notice
                self._tls.unwrap()
            notice = self._outgoing.read()
        self._line.sendall(notice)
        self._line.shutdown(how)

    def is_idle(self) -> bool:
        """Whether it is open and has nothing to say. Session tickets do not count."""
        try:
            while is_ready(self._line.fileno()):
                if not (received := self._line.recv(_CHUNK)) or self._decrypt(received):
                    return False
        except OSError:
            return False
        return not self._has_ended
