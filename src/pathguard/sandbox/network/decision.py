"""Which connections the policy allows. No I/O."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_network

from pathguard.base.cures import Grantable, cure
from pathguard.guard.refusal import Verdict
from pathguard.policy.hosts import (
    DEFAULT_PORTS,
    PRESETS,
    Endpoint,
    HostRule,
    address_of,
    bracketed,
    parse_rules,
)

# A table of our own: what `is_global` says differs between Python releases.
_NOT_PUBLIC = tuple(
    map(ip_network, (
        "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12",
        "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15",
        "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3",
        "168.63.129.16/32",  # Azure's platform endpoint, which only looks public
        "2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20",
    ))
)  # fmt: skip
_GLOBAL_IPV6 = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")


class Refused(Exception):
    def __init__(self, endpoint: Endpoint, cause: str, missing: Endpoint) -> None:
        entry = bracketed(missing.host) if missing.port in DEFAULT_PORTS else str(missing)
        message = f"Refused to connect to {endpoint}: {cause}. To allow it, {cure(Grantable.HOST, entry)}"
        if presets := [name for name in PRESETS if any(rule.names(missing) for rule in parse_rules([name]))]:
            message += f" The preset {presets[0]} covers it and that service's other hosts."
        super().__init__(message)
        self.verdict = Verdict(False, "network", str(endpoint), None, message)


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if address in _NAT64:
        address = IPv4Address(int(address) & 0xFFFFFFFF)
    elif address.version == 6 and address not in _GLOBAL_IPV6:
        return False
    return not any(address in network for network in _NOT_PUBLIC)


class HostPolicy:
    def __init__(self, rules: Iterable[HostRule]) -> None:
        self._rules = list(rules)

    def check_name(self, endpoint: Endpoint) -> None:
        """Comes before any look-up, since a refused name could itself carry data to a DNS server."""
        if not any(rule.names(endpoint) for rule in self._rules):
            cause = "the policy does not list it" if self._rules else "the network is off"
            raise Refused(endpoint, cause, endpoint)

    def ports_of(self, name: str) -> list[int]:
        return sorted(
            {port for rule in self._rules for port in rule.ports if rule.names(Endpoint(name, port))}
        )

    def names_address(self, address: str, port: int) -> bool:
        return any(rule.host == address and port in rule.ports for rule in self._rules)

    def usable_addresses(self, endpoint: Endpoint, addresses: list[str]) -> list[str]:
        """Those of a name's canonical addresses that may be dialled, of which there must be one."""
        usable = [
            text
            for text in addresses
            if self.names_address(text, endpoint.port)
            or ((address := address_of(text)) and is_public(address))
        ]
        if not usable:
            raise not_public(endpoint, addresses[0])
        return usable


def not_public(endpoint: Endpoint, address: str) -> Refused:
    subject = "it is" if address == endpoint.host else f"it leads to {address}, which is"
    cause = f"{subject} a local or private address that the policy does not name"
    return Refused(endpoint, cause, Endpoint(address, endpoint.port))
