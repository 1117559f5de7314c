"""One side of an HTTP/1.1 conversation: h11 on a blocking socket."""

import time
from socket import SHUT_WR, socket

import h11

HEAD_SECONDS = 30  # for a request's head or a TLS hello, and between requests
IDLE_SECONDS = 600  # for a server to answer, and within a body
MAX_HEAD_BYTES = 64 * 1024
_CHUNK = 256 * 1024


def receive(line: socket, count: int, deadline: float) -> bytes:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError("timed out")
    line.settimeout(seconds)
    return line.recv(count)


def send_last(line: socket, data: bytes) -> None:
    """Closing with bytes unread would reset the connection, and could take these with it."""
    deadline = time.monotonic() + 1
    try:
        line.settimeout(1)
        line.sendall(data)
        line.shutdown(SHUT_WR)
        while receive(line, _CHUNK, deadline):
            pass
    except OSError:
        pass


class Peer:
    def __init__(
        self, line: socket, role: type[h11.CLIENT] | type[h11.SERVER], received: bytes = b""
    ) -> None:
        self.socket = line
        self.http = h11.Connection(role, max_incomplete_event_size=MAX_HEAD_BYTES)
        if received:
            self.http.receive_data(received)

    def next_event(self, seconds: float, *, is_head: bool = False) -> object:
        """The limit is on the whole event, so a peer cannot stretch it by trickling bytes."""
        deadline = time.monotonic() + seconds
        while (event := self.http.next_event()) is h11.NEED_DATA:
            data = receive(self.socket, MAX_HEAD_BYTES // 4 if is_head else _CHUNK, deadline)
            if not data and self.http.their_state is h11.SEND_RESPONSE:
                raise ConnectionResetError("it closed the connection")
            self.http.receive_data(data)
        return event

    def send(self, event: h11.Event, seconds: float) -> None:
        self.socket.settimeout(seconds)
        pieces = self.http.send_with_data_passthrough(event) or []
        if data := pieces[0] if len(pieces) == 1 else b"".join(pieces):
            self.socket.sendall(data)

    @property
    def unread(self) -> bytes:
        return self.http.trailing_data[0]
