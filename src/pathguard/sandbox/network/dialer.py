"""Resolve once, check the addresses, and connect to an address that was checked."""

import socket
from collections.abc import Callable
from typing import NamedTuple

from pathguard.policy.hosts import Endpoint, address_of, canonical_host
from pathguard.sandbox.network.decision import HostPolicy, not_public
from pathguard.sandbox.network.failure import unreachable
from pathguard.sandbox.network.upstream import Upstream, Upstreams

CONNECT_SECONDS = 10
_MOST_ADDRESSES = 4


class Line(NamedTuple):
    """An open connection, to the host itself or to the proxy that leads there."""

    socket: socket.socket
    upstream: Upstream | None

    @property
    def stays_on_this_machine(self) -> bool:
        return self.upstream is None and _is_loopback(self.socket.getpeername()[0])


def look_up(name: str) -> list[str]:
    answers = socket.getaddrinfo(name.encode(), None, type=socket.SOCK_STREAM)
    return [str(answer[4][0]).partition("%")[0] for answer in answers]


def connect(host: str, port: int) -> socket.socket:
    line = socket.create_connection((host, port), CONNECT_SECONDS)
    line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return line


def is_own(address: str) -> bool:
    """Whether this machine has the address, which then leads to the same services as its loopback."""
    family, folder = (socket.AF_INET6, "ipv6") if ":" in address else (socket.AF_INET, "ipv4")
    try:
        with socket.socket(family) as probe:
            probe.bind((address, 0))
        with open(f"/proc/sys/net/{folder}/ip_nonlocal_bind", "rb") as setting:
            return setting.read(1) == b"0"  # otherwise any address can be bound
    except OSError:
        return False


class Dialer:
    def __init__(
        self,
        policy: HostPolicy,
        upstreams: Upstreams,
        resolver: Callable[[str], list[str]] = look_up,
        connector: Callable[[str, int], socket.socket] = connect,
    ) -> None:
        self.policy = policy
        self.upstreams = upstreams
        self._resolver = resolver
        self._connector = connector

    def dial(self, endpoint: Endpoint, *, is_tunnel: bool) -> Line:
        """Raises `Refused` for the policy's sake, or `Failure` if the host cannot be reached."""
        self.policy.check_name(endpoint)
        upstream = self.upstreams.choose(*endpoint, is_tunnel=is_tunnel)
        try:
            answers = [endpoint.host] if address_of(endpoint.host) else self._resolver(endpoint.host)
        except OSError as error:
            if upstream is None or not isinstance(error, socket.gaierror):
                raise unreachable(endpoint, error) from None
            answers = []  # behind a proxy there is often no DNS, and only the proxy can resolve
        addresses = list(dict.fromkeys(map(canonical_host, answers)))
        usable = self.policy.usable_addresses(endpoint, addresses) if addresses else []
        for address in usable:
            if not self.policy.names_address(address, endpoint.port) and is_own(address):
                raise not_public(endpoint, address)
        if upstream and not any(map(_is_loopback, usable)):
            if usable != addresses:  # the proxy might pick the other one
                raise not_public(endpoint, next(each for each in addresses if each not in usable))
            try:
                return Line(self._connector(upstream.host, upstream.port), upstream)
            except OSError as error:
                raise unreachable(endpoint, error, by_upstream=True) from None
        return Line(self._connect_to_any(endpoint, usable), None)

    def is_unknown(self, name: str) -> bool:
        """Whether an allowed name surely has no address, so that a command should hear the same."""
        try:
            return not (self.upstreams or self._resolver(name))
        except OSError as error:
            return error.errno in (socket.EAI_NONAME, socket.EAI_NODATA)

    def _connect_to_any(self, endpoint: Endpoint, addresses: list[str]) -> socket.socket:
        failure = OSError("it has no address")
        for address in _alternating(addresses)[:_MOST_ADDRESSES]:
            try:
                line = self._connector(address, endpoint.port)
            except OSError as error:
                failure = error
                continue
            # For machines on which `is_own` cannot tell.
            if line.getsockname()[0] == address and not self.policy.names_address(address, endpoint.port):
                line.close()
                raise not_public(endpoint, address)
            return line
        raise unreachable(endpoint, failure)


def _is_loopback(text: str) -> bool:
    address = address_of(text)
    return address is not None and address.is_loopback


def _alternating(addresses: list[str]) -> list[str]:
    """IPv6 and IPv4 in turn, so that a broken route for one costs a single wait."""
    seen = {True: 0, False: 0}

    def turn(address: str) -> int:
        seen[":" in address] += 1
        return seen[":" in address]

    return sorted(addresses, key=turn)
