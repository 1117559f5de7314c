"""Carrying bytes both ways between two sockets."""

import os
import select
import sys
import threading
from socket import SHUT_WR, socket

_CHUNK = 256 * 1024


class _Direction:
    def __init__(self, source: socket, sink: socket, first: bytes) -> None:
        self.source = source
        self.sink = sink
        self.pending = memoryview(first)
        self.is_open = True

    def move(self, *, may_read: bool) -> None:
        try:
            if may_read and self.is_open and not self.pending:
                self.pending = memoryview(self.source.recv(_CHUNK))
                if not self.pending:
                    self.is_open = False
                    self.sink.shutdown(SHUT_WR)
            if self.pending:
                self.pending = self.pending[self.sink.send(self.pending) :]
        except BlockingIOError:
            pass


def relay(inner: socket, outer: socket, *, outward: bytes = b"", inward: bytes = b"", stop: int = -1) -> bool:
    """Relay until both sides are done, or one fails.

    Once the descriptor `stop` is readable it ends early, and returns True if no byte was left in between.
    """
    directions = _Direction(inner, outer, outward), _Direction(outer, inner, inward)
    inner.setblocking(False)
    outer.setblocking(False)
    is_stopping = False
    try:
        while any(way.pending or (way.is_open and not is_stopping) for way in directions):
            wanted = {stop: select.POLLIN} if stop >= 0 and not is_stopping else {}
            for way in directions:
                if way.pending or (way.is_open and not is_stopping):
                    end, event = (way.sink, select.POLLOUT) if way.pending else (way.source, select.POLLIN)
                    wanted[end.fileno()] = wanted.get(end.fileno(), 0) | event
            waiting = select.poll()
            for descriptor, events in wanted.items():
                waiting.register(descriptor, events)
            ready = dict(waiting.poll(1000 if is_stopping else None))
            if not ready:
                return False
            is_stopping = is_stopping or stop in ready
            for way in directions:
                if ready.get((way.sink if way.pending else way.source).fileno()):
                    way.move(may_read=not is_stopping)
    except OSError:
        return False
    return is_stopping


def has_hung_up(peer: socket) -> bool:
    waiting = select.poll()
    waiting.register(peer, select.POLLRDHUP)
    return bool(waiting.poll(0))


def carry_on() -> None:
    """The whole of a process that takes over pairs of sockets, named in its arguments, until they close."""
    if os.fork():
        return  # so that pathguard has no child to wait for
    sockets = [socket(fileno=int(word)) for word in sys.argv[2:]]
    for pair in zip(sockets[::2], sockets[1::2], strict=True):
        threading.Thread(target=_relay_and_close, args=pair).start()


def _relay_and_close(inner: socket, outer: socket) -> None:
    with inner, outer:
        relay(inner, outer)
