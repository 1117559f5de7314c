"""One side of an HTTP/1.1 conversation: h11 on a blocking stream."""

import time
from socket import SHUT_WR
from typing import Protocol

import h11

HEAD_SECONDS = 30  # for a request's head or a TLS hello, and between requests
IDLE_SECONDS = 600  # for a server to answer, and within a body
MAX_HEAD_BYTES = 64 * 1024
_CHUNK = 1024 * 1024  # each piece costs a turn through h11, and two wake-ups


Headers = list[tuple[bytes, bytes]]


class Stream(Protocol):
    """A socket, or TLS over one."""

    def recv(self, count: int, /) -> bytes: ...

    def sendall(self, data: bytes, /) -> None: ...

    def settimeout(self, seconds: float | None, /) -> None: ...

    def shutdown(self, how: int, /) -> None: ...


def receive(line: Stream, count: int, deadline: float) -> bytes:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError("timed out")
    line.settimeout(seconds)
    return line.recv(count)


def send_last(line: Stream, data: bytes) -> None:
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
        self, line: Stream, role: type[h11.CLIENT] | type[h11.SERVER], received: bytes = b""
    ) -> None:
        self.stream = line
        self.http = h11.Connection(role, max_incomplete_event_size=MAX_HEAD_BYTES)
        if received:
            self.http.receive_data(received)

    def next_event(self, seconds: float, *, is_head: bool = False) -> object:
        """The limit is on the whole event, so a peer cannot stretch it by trickling bytes."""
        deadline = time.monotonic() + seconds
        while (event := self.http.next_event()) is h11.NEED_DATA:
            data = receive(self.stream, MAX_HEAD_BYTES // 4 if is_head else _CHUNK, deadline)
            if not data and self.http.their_state is h11.SEND_RESPONSE:
                raise ConnectionResetError("it closed the connection")
            self.http.receive_data(data)
        return event

    def send(self, event: h11.Event, seconds: float) -> None:
        self.stream.settimeout(seconds)
        pieces = self.http.send_with_data_passthrough(event) or []
        if data := pieces[0] if len(pieces) == 1 else b"".join(pieces):
            self.stream.sendall(data)

    def invite_body(self) -> None:
        if self.http.they_are_waiting_for_100_continue:
            self.send(h11.InformationalResponse(status_code=100, headers=[]), IDLE_SECONDS)

    def start_next_cycle(self) -> bool:
        """Returns whether the connection can take another request."""
        if is_done := self.http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
            self.http.start_next_cycle()
        return is_done

    @property
    def unread(self) -> bytes:
        return self.http.trailing_data[0]
