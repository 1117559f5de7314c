"""Carrying bytes both ways between two sockets."""

import os
import select
import struct
import sys
import threading
from contextlib import suppress
from socket import IPPROTO_TCP, MSG_PEEK, SHUT_WR, SO_LINGER, SOL_SOCKET, socket

from pathguard.sandbox.io.readiness import is_ready

_CHUNK = 256 * 1024
_SLOW_READER_SECONDS = 600
_TCP_NOTSENT_LOWAT = 25  # a Python built for an old C library lacks the name


class _Direction:
    """With `peeks`, bytes stay in the source until they are sent, so another process can take over."""

    def __init__(self, source: socket, sink: socket, first: bytes, peeks: bool) -> None:
        self.source = source
        self.sink = sink
        self.pending = memoryview(first)
        self.is_open = True
        self._flags = MSG_PEEK if peeks else 0

    def move(self) -> None:
        try:
            self.pending = self.pending or memoryview(self.source.recv(_CHUNK, self._flags))
        except BlockingIOError:
            return
        try:
            if not self.pending:
                self.is_open = False
                self.sink.shutdown(SHUT_WR)
                return
            sent = self.sink.send(self.pending)
        except BlockingIOError:
            return
        except OSError:
            self.is_open = False  # the sink has gone, but what it said first is still to be passed on
            return
        self.pending = self.pending[sent:]
        while self._flags and sent:
            sent -= len(self.source.recv(sent)) or sent


def relay(inner: socket, outer: socket, *, outward: bytes = b"", inward: bytes = b"", stop: int = -1) -> bool:
    """Relay until both sides are done, or one fails. Closing `inner` then resets it.

    Once the descriptor `stop` is readable it returns True, and holds no byte that it has read.
    """
    directions = _Direction(inner, outer, outward, stop >= 0), _Direction(outer, inner, inward, stop >= 0)
    inner.setblocking(False)
    outer.setblocking(False)
    try:
        while ways := [way for way in directions if way.is_open]:
            wanted = {stop: select.POLLIN} if stop >= 0 else {}
            for way in ways:
                end, event = (way.sink, select.POLLOUT) if way.pending else (way.source, select.POLLIN)
                wanted[end.fileno()] = wanted.get(end.fileno(), 0) | event
            waiting = select.poll()
            for descriptor, events in wanted.items():
                waiting.register(descriptor, events)
            ready = dict(waiting.poll())
            if stop in ready:
                return True
            for way in ways:
                if ready.get((way.sink if way.pending else way.source).fileno()):
                    way.move()
    except OSError:
        reset_on_close(inner)
    return False


def reset_on_close(line: socket) -> None:
    """So that a broken stream does not look complete. A reset discards unsent bytes, so those go first."""
    with suppress(OSError):
        line.setsockopt(IPPROTO_TCP, _TCP_NOTSENT_LOWAT, 1)  # now it is writable only with nothing unsent
        is_ready(line.fileno(), select.POLLOUT, _SLOW_READER_SECONDS)
        line.setsockopt(SOL_SOCKET, SO_LINGER, struct.pack("ii", 1, 0))


def has_hung_up(peer: socket) -> bool:
    return is_ready(peer.fileno(), select.POLLRDHUP)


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
