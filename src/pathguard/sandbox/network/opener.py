"""Ending TLS for a secret's hosts. Most commands have no secret, so `ssl` is loaded on first use."""

import threading
from socket import socket
from typing import TYPE_CHECKING

from pathguard.base.linux import memfd_create
from pathguard.policy.hosts import Endpoint
from pathguard.sandbox.secrets.identity import certificate_for
from pathguard.sandbox.secrets.wallet import Wallet

if TYPE_CHECKING:
    from ssl import SSLContext

    from pathguard.sandbox.network.secured import Secured

_MOST_CERTIFICATES = 256  # a wildcard has any number of hosts


class Opener:
    """For all of one command's connections."""

    def __init__(self, wallet: Wallet) -> None:
        self.wallet = wallet
        self._lock = threading.Lock()
        self._serving: dict[str, SSLContext] = {}

    def toward_client(self, line: socket, endpoint: Endpoint, hello: bytes) -> "Secured":
        from pathguard.sandbox.network.secured import Secured

        with self._lock:
            if endpoint.host not in self._serving:
                if len(self._serving) >= _MOST_CERTIFICATES:
                    self._serving.clear()
                self._serving[endpoint.host] = self._posing_as(endpoint)
            return Secured(line, self._serving[endpoint.host], None, hello)

    def toward_server(self, line: socket, endpoint: Endpoint) -> "Secured":
        from pathguard.sandbox.network.secured import Secured

        with self._lock:
            return Secured(line, self.wallet.verifying_context, endpoint.host)

    def _posing_as(self, endpoint: Endpoint) -> "SSLContext":
        import ssl

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        context.num_tickets = 0
        # A command chooses the names below a wildcard, so those are not stored.
        is_named = any(rule.host == endpoint.host for secret in self.wallet.secrets for rule in secret.rules)
        certificate = certificate_for(
            self.wallet.identity, [host for host, _ in endpoint.spellings], is_kept=is_named
        )
        with open(memfd_create("certificate"), "wb", buffering=0) as file:  # `ssl` takes only a path
            file.write(b"".join(certificate))
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        return context
