"""Listeners on the sandbox's loopback. The supervisor makes the first ones, and pathguard any later ones."""

import errno
import os
import struct
from _socket import (
    AF_INET,
    AF_INET6,
    AF_NETLINK,
    AF_UNIX,
    SO_REUSEADDR,
    SO_REUSEPORT,
    SOCK_DGRAM,
    SOCK_RAW,
    SOCK_STREAM,
    SOL_SOCKET,
    inet_ntoa,
    inet_pton,
    socket,
)
from collections.abc import Callable
from contextlib import suppress

from pathguard.guard.beneath import SEARCH, Owned

# 198.18.0.0/15 is reserved for benchmarks, so no real host has such an address.
_STAND_INS, _STAND_IN_PREFIX = 0xC6120000, 15
STAND_IN_PREFIXES = ("198.18.", "198.19.")
BLOCK = 512  # addresses for one command: its resolver's, and then its names'
_BLOCKS = (1 << (32 - _STAND_IN_PREFIX)) // BLOCK
BACKLOG = 1024
_RTM_NEWADDR, _RTM_NEWROUTE, _REQUEST_ACK_CREATE = 20, 24, 0x405
_RT_TABLE_LOCAL, _RTPROT_BOOT, _RT_SCOPE_HOST, _RTN_LOCAL = 255, 3, 254, 2
_RTA_DST, _RTA_OIF, _IFA_LOCAL, _LOOPBACK_INDEX = 1, 4, 2, 1
_DISCARD_ONLY = "100::1"
_NAMING_THE_PROXY = ("http_proxy", "https_proxy", "all_proxy", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY")

MakeSocket = Callable[[int, int], socket]
Address = tuple[str, int]


def _family(address: str) -> int:
    return AF_INET6 if ":" in address else AF_INET


def _make_local(make: MakeSocket, address: str) -> None:
    """`ip route add local ADDRESS dev lo`. Unlike with an address, no program then takes it for its own."""
    packed = inet_pton(family := _family(address), address)
    kinds = _RT_TABLE_LOCAL, _RTPROT_BOOT, _RT_SCOPE_HOST, _RTN_LOCAL
    route = struct.pack("8BI", family, 8 * len(packed), 0, 0, *kinds, 0) + _attribute(_RTA_DST, packed)
    _request(make, _RTM_NEWROUTE, route + _attribute(_RTA_OIF, struct.pack("I", _LOOPBACK_INDEX)))


def _add_address(address: str, prefix: int) -> None:
    """`ip address add ADDRESS/PREFIX dev lo`. On a loopback, that makes a whole IPv4 prefix local."""
    packed = inet_pton(family := _family(address), address)
    head = struct.pack("4BI", family, prefix, 0, 0, _LOOPBACK_INDEX)
    _request(socket, _RTM_NEWADDR, head + _attribute(_IFA_LOCAL, packed))


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value


def _request(make: MakeSocket, kind: int, body: bytes) -> None:
    kernel = make(AF_NETLINK, SOCK_RAW)
    try:
        kernel.send(struct.pack("IHHII", 16 + len(body), kind, _REQUEST_ACK_CREATE, 0, 0) + body)
        code = -struct.unpack_from("i", kernel.recv(1024), 16)[0]
    finally:
        kernel.close()
    if code not in (0, errno.EEXIST):
        raise OSError(code, os.strerror(code))


def listen(make: MakeSocket, address: str, port: int) -> socket:
    """Every command on this loopback may listen there too, so that the port outlives any one of them."""
    is_local = address.startswith(("127.", *STAND_IN_PREFIXES)) or address == "::1"
    if not is_local:
        _make_local(make, address)
    listener = make(_family(address), SOCK_STREAM)
    try:
        if port:
            listener.setsockopt(SOL_SOCKET, SO_REUSEADDR, 1)
            listener.setsockopt(SOL_SOCKET, SO_REUSEPORT, 1)
        if ":" in address:
            listener.setsockopt(0, 15, 1)  # IP_FREEBIND: in IPv6 a route does not make an address bindable
        listener.bind((address, port))
        listener.listen(BACKLOG)
    except OSError:
        listener.close()
        raise
    return listener


def proxy_variables(port: int) -> dict[str, str]:
    names = sorted({*_NAMING_THE_PROXY, *map(str.upper, _NAMING_THE_PROXY)})
    return dict.fromkeys(names, f"http://127.0.0.1:{port}")


def listen_at(path: str) -> int:
    """A Unix socket on the host, for a command to reach. Its whole path may be too long to bind to."""
    folder, name = os.path.split(path)
    listener = socket(AF_UNIX)
    try:
        with Owned(os.open(folder, SEARCH)) as parent:
            listener.bind(f"/proc/self/fd/{parent}/{name}")
        listener.listen(BACKLOG)
        return listener.detach()
    finally:
        listener.close()


def stand_in_address(number: int) -> str:
    return inet_ntoa(struct.pack("!I", _STAND_INS + number))


def claim_block() -> tuple[socket, int]:
    """A resolver's socket, and the number of its address. Holding it keeps the block from other commands."""
    # getaddrinfo may leave out a family of which the machine has only the loopback's usual address.
    _add_address(stand_in_address(0), _STAND_IN_PREFIX)
    with suppress(OSError):
        _add_address(_DISCARD_ONLY, 128)
    resolver, start = socket(AF_INET, SOCK_DGRAM), os.urandom(1)[0]
    for step in range(_BLOCKS):
        number = (start + step) % _BLOCKS * BLOCK + 1
        try:
            resolver.bind((stand_in_address(number), 53))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
        else:
            return resolver, number
    raise RuntimeError(f"{_BLOCKS} of this project's commands are running, or one of them holds port 53")
