"""The real values behind one command's stand-ins, and the hosts that may get each."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

from pathguard.base.display import printable
from pathguard.sandbox.secrets.shapes import Swap, swap_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from socket import socket
    from ssl import SSLContext

    from pathguard.policy.hosts import Endpoint, HostRule
    from pathguard.sandbox.secrets.identity import Identity
    from pathguard.sandbox.secrets.roots import Roots


class Secret:
    def __init__(self, name: str, rules: "Sequence[HostRule]", swap: Swap) -> None:
        self.name = name
        self.rules = rules
        self.swaps = [swap]  # every value that it has had. Each stand-in stands for the one of the moment
        self.was_in_basic = False

    def is_for(self, endpoint: "Endpoint") -> bool:
        return endpoint.is_named_by(self.rules)

    def follow(self) -> None:
        """Called before each request, for a value that can change."""

    def value_to_send(self) -> bytes:
        return self.swaps[-1].value


class Call(NamedTuple):
    """A request that a desk answers. `connect` gives a new connection to its host, ready for TLS."""

    endpoint: "Endpoint"
    headers: list[tuple[bytes, bytes]]
    body: bytes
    connect: "Callable[[], socket]"
    roots: "Roots"


class Answer(NamedTuple):
    status: int
    json: bytes


class Desk(Protocol):
    """Answers in the server's place, where the server's own reply would hold a new secret."""

    def watches(self, endpoint: "Endpoint") -> bool: ...

    def claims(self, endpoint: "Endpoint", target: bytes) -> bool: ...

    def answer(self, call: Call) -> Answer: ...


class Wallet:
    """The proxy's threads read it while it may still grow, so its tuples are replaced and never changed."""

    def __init__(self) -> None:
        self.secrets: tuple[Secret, ...] = ()
        self.desks: tuple[Desk, ...] = ()
        self.root_files: list[str] = []  # the user's own certificate authorities

    def __bool__(self) -> bool:
        return bool(self.secrets)

    @cached_property
    def identity(self) -> "Identity":
        from pathguard.sandbox.secrets.identity import load_or_make

        return load_or_make()

    @cached_property
    def roots(self) -> "Roots":
        from pathguard.sandbox.secrets.roots import Roots

        return Roots.read(self.root_files)

    @cached_property
    def verifying_context(self) -> "SSLContext":
        return self.roots.verifying_context()

    def swap_for(self, value: str) -> Swap:
        return swap_for(os.fsencode(value), self.identity.key_for_stand_ins)

    def stand_in_for(self, value: str) -> str:
        """No host takes it unless the value is added. So it may be any text, even one that has no bytes."""
        return os.fsdecode(self.swap_for(printable(value)).stand_in)

    def add(self, name: str, value: str, rules: "Sequence[HostRule]") -> str:
        """Returns the stand-in."""
        swap = self.swap_for(value)
        if not any(each.swaps == [swap] and each.rules == rules for each in self.secrets):
            self.secrets += (Secret(name, rules, swap),)
        return os.fsdecode(swap.stand_in)

    def opens(self, endpoint: "Endpoint") -> bool:
        """Whether the proxy looks into what is said to that host."""
        return bool(self.secrets_for(endpoint)) or any(desk.watches(endpoint) for desk in self.desks)

    def secrets_for(self, endpoint: "Endpoint") -> list[Secret]:
        return [secret for secret in self.secrets if secret.is_for(endpoint)]

    @property
    def values(self) -> list[str]:
        return [os.fsdecode(swap.value) for swap in _swaps_of(self.secrets)]

    def conceal(self, text: str) -> str:
        """With a stand-in for each real value."""
        for value, stand_in, _ in _swaps_of(self.secrets):
            text = text.replace(os.fsdecode(value), os.fsdecode(stand_in))
        return text


def _swaps_of(secrets: Iterable[Secret]) -> list[Swap]:
    """The longest first, since one value may hold another."""
    return sorted((swap for secret in secrets for swap in secret.swaps), key=lambda swap: -len(swap.value))
