"""The way out for programs that ignore the proxy's variables.

An allowed name gets a stand-in address on the sandbox's own loopback, with a listener on each allowed port.
The address that a connection arrives at then tells the name, and the proxy's one decision follows. A refused
name gets no address, and is never looked up outside.
"""

import os
from collections.abc import Callable
from typing import NamedTuple

from pathguard.policy.hosts import HostError, address_of, canonical_host
from pathguard.sandbox.network import dns
from pathguard.sandbox.network.decision import HostPolicy
from pathguard.sandbox.network.dns import Code, Question
from pathguard.sandbox.network.listening import BLOCK, Address, stand_in_address

MOST_NAMES = 100  # with listeners at one time
_MOST_REFUSED = 20
# Outside too, these lead nowhere.
_RESERVED = (".invalid", ".arpa")


class Answer(NamedTuple):
    code: Code
    address: str | None = None
    allowed_name: str | None = None  # whose existence is still to be checked


class Resolver:
    """`first` is the number of the resolver's own address, which the names' follow."""

    def __init__(self, first: int, policy: Callable[[], HostPolicy]) -> None:
        self._first = first
        self._policy = policy
        self._addresses: dict[str, str] = {}  # the one that was asked for last comes last
        self._given = 0
        self.refused: list[str] = []

    def answer(self, question: Question) -> Answer:
        name = _host_name(question.name)
        if name is None or name.endswith(_RESERVED):
            return Answer(Code.NXDOMAIN)
        if name in ("localhost", os.uname().nodename.lower()) or name.endswith(".localhost"):
            return Answer(Code.NOERROR, "127.0.0.1")
        if not self._policy().ports_of(name):
            is_news = question.type in (dns.A, dns.AAAA) and name not in self.refused
            self.refused += [name] * (is_news and len(self.refused) < _MOST_REFUSED)
            return Answer(Code.NXDOMAIN)
        if question.type != dns.A:
            return Answer(Code.NOERROR)
        return Answer(Code.NOERROR, self._address_for(name), name)

    def _address_for(self, name: str) -> str:
        """Addresses go round, so that one which a program has remembered does not soon mean another name."""
        address = self._addresses.pop(name, None)
        while address is None or address in self._addresses.values():
            address = stand_in_address(self._first + 1 + self._given % (BLOCK - 3))
            self._given += 1
        if len(self._addresses) >= MOST_NAMES:
            del self._addresses[next(iter(self._addresses))]
        self._addresses[name] = address
        return address

    def name_at(self, address: str) -> str | None:
        return next((name for name, its in list(self._addresses.items()) if its == address), None)

    def wanted(self) -> dict[Address, str]:
        """Where to listen, and the name that is meant there."""
        policy = self._policy()
        return {
            (address, port): name
            for name, address in self._addresses.items()
            for port in policy.ports_of(name)
        }


def _host_name(name: str | None) -> str | None:
    try:
        return name if name and canonical_host(name) == name and not address_of(name) else None
    except HostError:
        return None
