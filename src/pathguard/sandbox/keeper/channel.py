"""Messages and descriptors between pathguard and a keeper. Both ends are trusted."""

import marshal
import os
import struct
from _socket import (
    AF_UNIX,
    CMSG_SPACE,
    MSG_CMSG_CLOEXEC,
    MSG_NOSIGNAL,
    SCM_RIGHTS,
    SOL_SOCKET,
    socket,
    socketpair,
)
from _thread import RLock
from collections.abc import Sequence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LENGTH = struct.Struct("I")
_MOST_DESCRIPTORS = 250  # the kernel passes 253


class Channel:
    """One end of a socket. (`_socket`, since `socket` spends 4 ms building enums.)"""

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

    def send(self, *message: object, descriptors: Sequence[int] = ()) -> None:
        body = marshal.dumps(message)  # type: ignore[arg-type]  # it raises on what it cannot take
        data = _LENGTH.pack(len(body)) + body
        rights = [(SOL_SOCKET, SCM_RIGHTS, struct.pack(f"{len(descriptors)}i", *descriptors))]
        with self._sending:
            sent = self._socket.sendmsg([data], rights if descriptors else [], MSG_NOSIGNAL)
            if sent < len(data):
                self._socket.sendall(data[sent:], MSG_NOSIGNAL)

    def receive(self) -> "tuple[tuple[Any, ...], list[int]]":
        """The next message and its descriptors. Raises EOFError once the other end is gone."""
        descriptors: list[int] = []
        try:
            (length,) = _LENGTH.unpack(self._read(_LENGTH.size, descriptors))
            return marshal.loads(self._read(length, descriptors)), descriptors
        except BaseException:
            for descriptor in descriptors:
                os.close(descriptor)
            raise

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
