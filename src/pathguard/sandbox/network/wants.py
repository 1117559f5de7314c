"""What the policy asks of the network wall at one moment."""

from typing import NamedTuple

from pathguard.policy.layers import Layers
from pathguard.sandbox.network.listening import Address
from pathguard.sandbox.network.route import Route, Way


class Wants(NamedTuple):
    hosts: list[str]
    host_ports: set[int]
    addresses: list[Address]  # that rules name, so that no resolver is asked
    publish: set[int]

    @classmethod
    def of(cls, layers: Layers) -> "Wants":
        wants = cls(layers.hosts, set(layers.listed("host_ports")), [], set(layers.listed("publish")))
        if wants.hosts:
            from pathguard.policy.hosts import LOOPBACK_NAMES, address_of, parse_rules

            for host, ports in parse_rules(wants.hosts):
                # Clients go around the proxy for these, so that they find the command's own servers.
                if host in LOOPBACK_NAMES:
                    wants.host_ports.update(ports)
                elif (address := address_of(host)) and not (address.is_unspecified or address.is_multicast):
                    wants.addresses.extend((host, port) for port in ports)
        return wants

    @property
    def routes(self) -> dict[Address, Route]:
        """Where to listen inside."""
        local = ((address, port) for port in sorted(self.host_ports) for address in ("127.0.0.1", "::1"))
        direct = {address: Route(Way.DIRECT, address[0]) for address in self.addresses}
        return dict.fromkeys(local, Route(Way.HOST_PORT)) | direct
