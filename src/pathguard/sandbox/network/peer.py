"""One side of an HTTP/1.1 conversation: h11 on a blocking socket."""

import time
from socket import socket

import h11

MAX_HEAD_BYTES = 64 * 1024
_CHUNK = 256 * 1024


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
            self.socket.settimeout(max(0.001, deadline - time.monotonic()))
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")
            self.http.receive_data(self.socket.recv(MAX_HEAD_BYTES // 4 if is_head else _CHUNK))
        return event

    def send(self, event: h11.Event, seconds: float) -> None:
        self.socket.settimeout(seconds)
        pieces = self.http.send_with_data_passthrough(event) or []
        if data := pieces[0] if len(pieces) == 1 else b"".join(pieces):
            self.socket.sendall(data)

    @property
    def unread(self) -> bytes:
        return self.http.trailing_data[0]
