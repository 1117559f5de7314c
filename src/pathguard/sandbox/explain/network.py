"""Why a program that knows of no proxy could not connect."""

import os
import re
from collections.abc import Iterator

from pathguard.base.cures import Grantable, cure
from pathguard.guard.refusal import Verdict
from pathguard.policy.hosts import Endpoint, HostError, address_of, canonical_host
from pathguard.sandbox.network.decision import Refused
from pathguard.sandbox.network.gateway import Gateway

_MOST_PORTS = 3
# A look-up has no port. These programs do not print it either, but their words tell them apart.
_USUAL_PORTS = {
    "Could not resolve hostname {}": 22,
    'could not translate host name "{}"': 5432,
    "Unknown (?:MySQL )?server host '{}'": 3306,
}
_UNREACHABLE = (
    r"(?m)^(?=.*(?:is unreachable|ENETUNREACH)).*?\b(\d+\.\d+\.\d+\.\d+)(?:\W{1,8}port |:)(\d{1,5})\b"
)


def denials(gateway: Gateway, unanswered: dict[int, str], output: bytes) -> Iterator[Verdict]:
    text, resolver = os.fsdecode(output), gateway.resolver
    cause = "the policy does not list it" if gateway.wants.hosts else "the network is off"
    while resolver and resolver.refused:
        name = resolver.refused.pop(0)
        if port := _port_of(name, text):
            yield Refused(Endpoint(name, port), cause, Endpoint(name, port)).verdict
        else:
            advice = (
                f"To allow it on ports 80 and 443, {cure(Grantable.HOST, name)} For another port, add :PORT."
            )
            yield Verdict(False, "network", name, None, f"Refused to look up {name}: {cause}. {advice}")
    for port, address in list(unanswered.items())[:_MOST_PORTS]:
        if host := resolver and resolver.name_at(address):
            yield Refused(
                Endpoint(host, port), "the policy does not list that port", Endpoint(host, port)
            ).verdict
        elif address not in ("127.0.0.1", "::1"):
            yield from _by_address(address, port)
        elif port not in gateway.wants.host_ports:
            # Said whether or not the host listens there, which is not the command's to learn.
            start = f"Nothing answered on port {port} of the sandbox's own localhost. If it is on the host"
            yield Verdict(
                False, "network", f"localhost:{port}", None, f"{start}, {cure(Grantable.PORT, port)}"
            )
    for address, digits in re.findall(_UNREACHABLE, text)[:_MOST_PORTS]:
        yield from _by_address(address, int(digits))


def _port_of(name: str, text: str) -> int | None:
    escaped = re.escape(name)
    if match := re.search(rf"(?i)(?<![\w.-]){escaped}(?::|\W{{1,8}}port[ =])([1-9]\d{{0,4}})\b", text):
        return int(match[1]) if int(match[1]) < 1 << 16 else None
    return next(
        (port for words, port in _USUAL_PORTS.items() if re.search(words.format(escaped), text)), None
    )


def _by_address(address: str, port: int) -> Iterator[Verdict]:
    try:
        endpoint = Endpoint(canonical_host(address), port)
    except HostError:
        return
    if address_of(endpoint.host) and 0 < port < 1 << 16:
        yield Refused(endpoint, "without the proxy, an address needs a rule of its own", endpoint).verdict
