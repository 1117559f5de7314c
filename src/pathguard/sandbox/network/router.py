"""Keeping a running command's listeners in step with its policy, and with the names that it looks up."""

import threading
from collections.abc import Callable
from contextlib import suppress

from pathguard.policy.hosts import parse_rules
from pathguard.sandbox.network import dns
from pathguard.sandbox.network.decision import HostPolicy
from pathguard.sandbox.network.dialer import Dialer
from pathguard.sandbox.network.dns import Code
from pathguard.sandbox.network.inside import Inside
from pathguard.sandbox.network.listening import Address
from pathguard.sandbox.network.redirect import RedirectListener
from pathguard.sandbox.network.resolver import Resolver
from pathguard.sandbox.network.route import Route, Way
from pathguard.sandbox.network.upstream import Upstreams
from pathguard.sandbox.network.wants import Wants

_MOST_LOOKUPS = 128


class Router:
    """`first_address` is the number of the resolver's own."""

    def __init__(
        self,
        wants: Wants,
        upstreams: Upstreams | None,
        entrance: RedirectListener | Inside,
        first_address: int,
        warn: Callable[[str], None],
    ) -> None:
        self.dialer = Dialer(HostPolicy(parse_rules(wants.hosts)), upstreams or Upstreams({}))
        self.resolver = Resolver(first_address, lambda: self.dialer.policy)
        self._wants = wants
        self._entrance = entrance
        self._warn = warn
        self._lock = threading.Lock()  # when redirected, questions come in on many threads
        self._lookups = threading.Semaphore(_MOST_LOOKUPS)

    def follow(self, wants: Wants, upstreams: Upstreams | None) -> None:
        """From the next request on, also on connections that are open."""
        with self._lock:
            self._wants = wants
            self.dialer.upstreams = upstreams or Upstreams({})
            self.dialer.policy = HostPolicy(parse_rules(wants.hosts))
            self._match_listeners()

    def answer(self, packet: bytes, reply: Callable[[bytes], object]) -> None:
        """A DNS query. `reply` may be called later, on another thread."""
        if (question := dns.parse(packet)) is None:
            return
        with self._lock:
            code, address, name = self.resolver.answer(question)
            failed = self._match_listeners() if name else []

        def send(code: Code) -> None:
            with suppress(OSError):
                reply(dns.reply(question, code, None if code else address))

        if name is None:
            send(code)
        elif any(each == address for each, _ in failed):
            send(Code.SERVFAIL)  # or the connection would reach whoever holds that port
        else:
            self._look_up(name, send)

    def _look_up(self, allowed_name: str, send: Callable[[Code], None]) -> None:
        def work() -> None:
            try:
                send(Code.NXDOMAIN if self.dialer.is_unknown(allowed_name) else Code.NOERROR)
            finally:
                self._lookups.release()

        # A redirected question has a thread already, and over TCP it is never asked again.
        if isinstance(self._entrance, RedirectListener):
            self._lookups.acquire()
            work()
        elif self._lookups.acquire(blocking=False):  # otherwise the program asks again
            try:
                threading.Thread(target=work, daemon=True).start()
            except RuntimeError:
                self._lookups.release()

    def _match_listeners(self) -> list[Address]:
        """Returns where none could be offered."""
        by_name = {address: Route(Way.DIRECT, name) for address, name in self.resolver.wanted().items()}
        wanted = self._wants.routes | by_name
        if isinstance(self._entrance, RedirectListener):
            self._entrance.offer(wanted)
            return []
        failures = self._entrance.offer(wanted)
        for address, error in failures.items():
            subject = f"{wanted[address].host or 'localhost'}:{address[1]}"
            self._warn(f"{subject} is allowed, but its port cannot be offered inside: {error.strerror}.")
        return list(failures)
