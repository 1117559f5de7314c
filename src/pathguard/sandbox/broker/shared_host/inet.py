"""Binding and connecting a command's IPv4 and IPv6 sockets, on the host's own loopback.

A connection goes to a listener of the project's, to a port that the policy names, or to the gateway.
The socket reaches the gateway in place of the address that was asked for, so the broker says first which that
was. The gateway then decides, as if it had been listening there.
"""

import errno
import struct
from _socket import (
    AF_INET,
    AF_INET6,
    IPPROTO_IPV6,
    IPPROTO_TCP,
    IPV6_V6ONLY,
    MSG_DONTWAIT,
    MSG_NOSIGNAL,
    SHUT_RDWR,
    SOCK_DGRAM,
    TCP_INFO,
    inet_pton,
    socket,
)
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from pathguard.guard.beneath import failure
from pathguard.sandbox import refusals
from pathguard.sandbox.broker.caller import Caller
from pathguard.sandbox.broker.judge import Refusal
from pathguard.sandbox.broker.listener import Reply
from pathguard.sandbox.broker.shared_host.listeners import WILDCARDS, Listeners, text_of
from pathguard.sandbox.broker.shared_host.sockets import Held, Sockets
from pathguard.sandbox.network.listening import STAND_IN_PREFIXES, Address
from pathguard.sandbox.network.redirect import DNS_PORT, greeting
from pathguard.sandbox.protocol import MOST_UNANSWERED, Message, SharedHost, Unanswered

TEND_SECONDS = 0.005
_SOCKADDR = {AF_INET: struct.Struct("!2xH4s8x"), AF_INET6: struct.Struct("!2xH4x16s")}
_TCP_SYN_SENT, _TCP_CLOSE = 2, 7
_UNDER_WAY = (errno.EINPROGRESS, errno.EALREADY)


class _Dial(NamedTuple):
    sockaddr: bytes
    greeting: bytes = b""  # for the gateway
    listener: Address | None = None  # if it is one of the project's


class Inet:
    def __init__(
        self,
        caller: Caller,
        sockets: Sockets,
        listeners: Listeners,
        host: SharedHost,
        tell: Callable[[Message], None],
    ) -> None:
        self.routes = host.routes
        self.under_way: dict[int, _Dial] = {}  # by inode: those that a full backlog keeps waiting
        self._caller = caller
        self._sockets = sockets
        self._listeners = listeners
        self._tell = tell
        self._unanswered: dict[int, str] = {}

    def bind(self, held: Held, sockaddr: bytes) -> Reply:
        address, port = _parse(held, sockaddr)
        if self.routes:
            if address not in WILDCARDS and _stands_for_localhost(address):
                sockaddr = _packed(held, address := _localhost_for(address), port)
            if port and held.socket.type != SOCK_DGRAM:
                self._require_free(address, port)
            elif port:  # without the caller's SO_REUSEADDR, which could take the host's datagrams
                self._sockets.with_address_freed(lambda: _try_binding(address, port))
        self._sockets.with_address_freed(lambda: held.bind(sockaddr))
        return Reply.DONE

    def _require_free(self, address: str, port: int) -> None:
        """The kernel would let SO_REUSEPORT take a share of the host's connections."""
        # At any loopback address: the proxy would take the command for the host, and send it a secret.
        routed = (*self.routes.direct, *self.routes.redirected) if self.routes else ()
        if any(its_port == port and _is_loopback(its_address) for its_address, its_port in routed):
            raise Refusal(refusals.port_taken(port, is_host_port=True), errno.EADDRINUSE)
        if False in self._owners_at(address, port):
            raise Refusal(refusals.port_taken(port, is_host_port=False), errno.EADDRINUSE)

    def _owners_at(self, address: str, port: int) -> set[bool]:
        try:
            return self._listeners.owners_at(address, port)
        except OSError as error:
            raise Refusal(refusals.listeners_unknown(error)) from None

    def listen(self, held: Held, backlog: int) -> Reply:
        address, port = held.socket.getsockname()[:2]
        if self.routes and port:
            self._require_free(text_of(held.socket.family, inet_pton(held.socket.family, address)), port)
        self._listeners.add_tcp(held.socket)  # first, so that it is never taken for the host's
        self._sockets.listen(held, backlog)
        return Reply.DONE

    def connect(self, held: Held, sockaddr: bytes) -> Reply:
        if sockaddr[:2] == b"\0\0":  # AF_UNSPEC, which disconnects
            self.under_way.pop(held.inode, None)
            is_tied = self.routes and held.socket.type == SOCK_DGRAM  # it would also leave the loopback
            return Reply.DONE if is_tied else _outcome(held.connect(sockaddr))
        address, port = _parse(held, sockaddr)
        if held.socket.type == SOCK_DGRAM:
            if self.routes and not _is_loopback(address):
                raise failure(errno.ENETUNREACH)
            return _outcome(held.connect(sockaddr))
        dial = self.under_way.pop(held.inode, None) or self._route(held, sockaddr, address, port)
        code = held.connect(dial.sockaddr)
        must_wait = held.is_blocking or bool(dial.greeting)
        if code in _UNDER_WAY and _state_of(held) == _TCP_SYN_SENT:
            self.under_way[held.inode] = dial
            return self._caller.keep_waiting() if must_wait else _outcome(code)
        if code in _UNDER_WAY and must_wait:
            code = held.connect(dial.sockaddr)
        if code in (0, *_UNDER_WAY) and _state_of(held) != _TCP_CLOSE:
            self._establish(held, dial)
        return _outcome(code)

    def _route(self, held: Held, sockaddr: bytes, address: str, port: int) -> _Dial:
        if self.routes is None:
            return _Dial(sockaddr)
        if (address, port) not in self.routes.redirected and _stands_for_localhost(address):
            sockaddr = _packed(held, address := _localhost_for(address), port)
        if (address, port) in self.routes.direct:
            return _Dial(sockaddr)
        if (address, port) not in self.routes.redirected:
            if _is_loopback(address) and self._owners_at(address, port) == {True}:
                self._note_answer(port, None)
                return _Dial(sockaddr, listener=(address, port))
            if port != DNS_PORT:
                if not _is_loopback(address) and not address.startswith(STAND_IN_PREFIXES):
                    raise failure(errno.ENETUNREACH)
                self._note_answer(port, address)
                raise failure(errno.ECONNREFUSED)
        if held.socket.family == AF_INET6:
            with suppress(OSError):  # once it is bound, it is too late
                held.socket.setsockopt(IPPROTO_IPV6, IPV6_V6ONLY, 0)
        gateway = _packed(held, "127.0.0.1", self.routes.redirect_port)
        return _Dial(gateway, greeting(self.routes.password, address, port))

    def _establish(self, held: Held, dial: _Dial) -> None:
        try:
            if dial.greeting:
                held.socket.send(dial.greeting, MSG_DONTWAIT | MSG_NOSIGNAL)
            # The project's listener may have closed since the look, and one of the host's taken its port.
            if dial.listener and False in self._owners_at(*dial.listener):
                held.socket.shutdown(SHUT_RDWR)
        finally:
            self._sockets.release(held)

    def tend(self) -> None:
        """A connection that is under way goes to whoever listens at its next try. So it is watched."""
        for inode, dial in list(self.under_way.items()):
            held = self._sockets.held.get(inode)
            with suppress(OSError, Refusal):
                if held is None or _state_of(held) == _TCP_CLOSE:
                    del self.under_way[inode]
                elif _state_of(held) != _TCP_SYN_SENT:
                    if not (held.is_blocking or dial.greeting):  # otherwise its caller is still waiting
                        self._establish(held, self.under_way.pop(inode))
                elif dial.listener and self._owners_at(*dial.listener) != {True}:
                    held.socket.shutdown(SHUT_RDWR)

    def _note_answer(self, port: int, refused_at: str | None) -> None:
        if refused_at is None and port in self._unanswered:
            del self._unanswered[port]
        elif refused_at and port not in self._unanswered and len(self._unanswered) < MOST_UNANSWERED:
            self._unanswered[port] = refused_at
        else:
            return
        self._tell(Unanswered(self._unanswered))


def _outcome(code: int) -> Reply:
    if code:
        raise failure(code)
    return Reply.DONE


def _parse(held: Held, sockaddr: bytes) -> Address:
    layout = _SOCKADDR[family := held.socket.family]
    if len(sockaddr) < layout.size:
        raise failure(errno.EINVAL)
    if struct.unpack_from("H", sockaddr)[0] != family:
        raise failure(errno.EAFNOSUPPORT)
    port, packed = layout.unpack_from(sockaddr)
    return text_of(family, packed), port


def _packed(held: Held, address: str, port: int) -> bytes:
    if (family := held.socket.family) == AF_INET6 and ":" not in address:
        address = f"::ffff:{address}"
    return struct.pack("H", family) + _SOCKADDR[family].pack(port, inet_pton(family, address))[2:] + bytes(4)


def _state_of(held: Held) -> int:
    return held.socket.getsockopt(IPPROTO_TCP, TCP_INFO, 1)[0]


def _is_loopback(address: str) -> bool:
    return address == "::1" or address.startswith("127.")


def _localhost_for(address: str) -> str:
    return "::1" if ":" in address else "127.0.0.1"


def _try_binding(address: str, port: int) -> None:
    probe = socket(AF_INET6 if ":" in address else AF_INET, SOCK_DGRAM)
    try:
        probe.bind((address, port))
    finally:
        probe.close()


def _stands_for_localhost(address: str) -> bool:
    """A wildcard, or another address of this machine's, such as the one that a container's name has."""
    if _is_loopback(address):
        return False
    try:
        _try_binding(address, 0)
    except OSError:
        return False
    return True
