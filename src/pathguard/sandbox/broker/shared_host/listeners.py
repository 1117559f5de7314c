"""Telling the project's listening sockets from the host's.

Commands that may talk to each other share a folder, in which each broker notes what its command has bound.
A note names something that no later socket can have, so one that a killed broker leaves is harmless.
"""

import os
import struct
from _socket import AF_INET, AF_INET6, AF_NETLINK, IPPROTO_TCP, SOCK_RAW, SOL_SOCKET, inet_ntop, socket
from collections.abc import Iterator
from contextlib import suppress

from pathguard.base.linux import identity_of
from pathguard.guard.beneath import failure

WILDCARDS = ("0.0.0.0", "::")
_SO_COOKIE = 57
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY = 4, 20
_NLM_F_REQUEST, _NLM_F_DUMP = 0x1, 0x300
_NLMSG_ERROR, _NLMSG_DONE = 2, 3
_TCP_LISTEN = 10
_HEADER = struct.Struct("IH10x")
_PORT_AND_ADDRESS, _COOKIE = struct.Struct("!4xH2x16s"), struct.Struct("=44xQ")  # in an inet_diag_msg


def text_of(family: int, packed: bytes) -> str:
    """An IPv4 address has one spelling, whichever kind of socket uses it."""
    text = inet_ntop(family, packed[:4] if family == AF_INET else packed)
    return text.removeprefix("::ffff:") if "." in text else text


class Listeners:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._own: list[str] = []
        with open("/proc/sys/kernel/random/boot_id") as file:
            self._boot = file.read().strip()

    def add_tcp(self, listener: socket) -> None:
        self._add(self._for_cookie(struct.unpack("Q", listener.getsockopt(SOL_SOCKET, _SO_COOKIE, 8))[0]))

    def add_file(self, pinned: int) -> None:
        if not identity_of(pinned, "").birth_ns:
            os.dup(pinned)  # kept for good, or a socket of the host's could get its inode's number
        self._add(self._for_file(pinned))

    def has_file(self, pinned: int) -> bool:
        return os.path.exists(self._for_file(pinned))

    def owners_at(self, address: str, port: int) -> set[bool]:
        """For each listener that could take a connection there, whether it is the project's."""
        return {
            os.path.exists(self._for_cookie(cookie))
            for family in (AF_INET, AF_INET6)
            for bound, cookie in _listening_on(family, port)
            if _overlap(bound, address)
        }

    def _for_cookie(self, cookie: int) -> str:
        return f"{self._folder}/{self._boot}-{cookie}"

    def _for_file(self, pinned: int) -> str:
        return f"{self._folder}/{self._boot}-{os.fstat(pinned).st_dev}-{identity_of(pinned, '')}"

    def _add(self, note: str) -> None:
        os.makedirs(self._folder, 0o700, exist_ok=True)
        os.close(os.open(note, os.O_WRONLY | os.O_CREAT, 0o600))
        self._own.append(note)

    def close(self) -> None:
        for note in self._own:
            with suppress(OSError):
                os.unlink(note)


def _overlap(one: str, other: str) -> bool:
    """`::` may take IPv4 too."""
    is_same_family = (":" in one) == (":" in other)
    return one == other or "::" in (one, other) or (is_same_family and "0.0.0.0" in (one, other))


def _listening_on(family: int, port: int) -> Iterator[tuple[str, int]]:
    """Each listener's address and cookie. /proc/net/tcp has no cookies, and walks every connection."""
    request = struct.pack("BB2xI", family, IPPROTO_TCP, 1 << _TCP_LISTEN) + struct.pack("!H46x", port)
    kernel = socket(AF_NETLINK, SOCK_RAW, _NETLINK_SOCK_DIAG)
    try:
        header = struct.pack("IHH8x", 16 + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST | _NLM_F_DUMP)
        kernel.send(header + request)
        while messages := kernel.recv(65536):
            at = 0
            while at < len(messages):
                length, kind = _HEADER.unpack_from(messages, at)
                if kind in (_NLMSG_ERROR, _NLMSG_DONE):
                    if code := -struct.unpack_from("i", messages, at + _HEADER.size)[0]:
                        raise failure(code)
                    return
                its_port, packed = _PORT_AND_ADDRESS.unpack_from(messages, at + _HEADER.size)
                if its_port == port:
                    yield text_of(family, packed), _COOKIE.unpack_from(messages, at + _HEADER.size)[0]
                at += (length + 3) & ~3
    finally:
        kernel.close()
