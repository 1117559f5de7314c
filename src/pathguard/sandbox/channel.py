"""Messages and descriptors between pathguard and its helpers. Both ends are trusted."""

import os
import struct
from _pickle import dumps, loads
from _socket import (
    AF_UNIX,
    CMSG_SPACE,
    MSG_CMSG_CLOEXEC,
    MSG_NOSIGNAL,
    SCM_RIGHTS,
    SHUT_WR,
    SOL_SOCKET,
    socket,
    socketpair,
)
from _thread import RLock
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from pathguard.sandbox.io.readiness import is_ready
from pathguard.sandbox.protocol import Message

M = TypeVar("M", bound=Message)

_LENGTH = struct.Struct("I")
_MOST_DESCRIPTORS = 250  # the kernel passes 253


class Received(NamedTuple):
    message: Message
    descriptors: list[int]


class Channel:
    """One end of a socket. (`_socket` and `_pickle`, since their wrappers take 6 ms to import.)"""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket(fileno=descriptor)
        self._sending = RLock()  # re-entrant for signal handlers, whose messages take one system call

    @classmethod
    def pair(cls) -> "tuple[Channel, Channel]":
        first, second = socketpair(AF_UNIX)
        return cls(first.detach()), cls(second.detach())

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        with self._sending:
            self._socket.close()

    def stop_sending(self) -> None:
        self._socket.shutdown(SHUT_WR)

    def has_news(self, seconds: float = 0) -> bool:
        """Whether `receive` would not wait."""
        return is_ready(self.fileno(), seconds=seconds)

    def send(self, message: Message, descriptors: Sequence[int] = ()) -> None:
        body = dumps(message)
        data = _LENGTH.pack(len(body)) + body
        rights = [(SOL_SOCKET, SCM_RIGHTS, struct.pack(f"{len(descriptors)}i", *descriptors))]
        with self._sending:
            sent = self._socket.sendmsg([data], rights if descriptors else [], MSG_NOSIGNAL)
            if sent < len(data):
                self._socket.sendall(data[sent:], MSG_NOSIGNAL)

    def receive(self) -> Received:
        """Raises EOFError once the other end is gone."""
        descriptors: list[int] = []
        try:
            (length,) = _LENGTH.unpack(self._read(_LENGTH.size, descriptors))
            return Received(loads(self._read(length, descriptors)), descriptors)
        except BaseException:
            for descriptor in descriptors:
                os.close(descriptor)
            raise

    def expect(self, kind: type[M]) -> tuple[M, list[int]]:
        message, descriptors = self.receive()
        if not isinstance(message, kind):
            raise TypeError(f"expected {kind.__name__}, not {type(message).__name__}")
        return message, descriptors

    def _read(self, count: int, descriptors: list[int]) -> bytes:
        data = b""
        while len(data) < count:
            try:
                room = CMSG_SPACE(4 * _MOST_DESCRIPTORS)
                piece, extras, _, _ = self._socket.recvmsg(count - len(data), room, MSG_CMSG_CLOEXEC)
            except ConnectionResetError:
                raise EOFError from None
            for _, _, packed in extras:
                descriptors += memoryview(packed).cast("i")
            if not piece:
                raise EOFError
            data += piece
        return data


def tell(helper: Channel, message: Message) -> None:
    try:
        helper.send(message)
    except OSError:
        pass  # it is gone, which the session has heard or is about to
