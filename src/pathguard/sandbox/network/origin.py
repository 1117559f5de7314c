"""The proxy's connection to one server, which a client's next request may use again."""

from socket import socket
from typing import TYPE_CHECKING

import h11

from pathguard.base.display import printable
from pathguard.policy.hosts import Endpoint
from pathguard.sandbox.io.readiness import is_ready
from pathguard.sandbox.network.dialer import Line
from pathguard.sandbox.network.failure import Failure, unreachable
from pathguard.sandbox.network.opener import Opener
from pathguard.sandbox.network.peer import Peer

if TYPE_CHECKING:
    from pathguard.sandbox.network.secured import Secured


class Unverified(Failure):
    """The server's certificate does not hold."""


class Origin:
    def __init__(self, endpoint: Endpoint, line: Line, *, is_tunnel: bool) -> None:
        self.endpoint = endpoint
        self.socket: socket = line.socket
        self.upstream = None if is_tunnel else line.upstream  # to which requests are addressed
        self.peer = Peer(line.socket, h11.CLIENT)
        self._line = line
        self._greeted: Secured | None = None
        self._secured: Secured | None = None  # only once the server is verified

    @property
    def is_private(self) -> bool:
        return self._secured is not None or self._line.stays_on_this_machine

    def is_idle(self) -> bool:
        """An idle connection has something to read only once the server has closed it."""
        return self._secured.is_idle() if self._secured else not is_ready(self.socket.fileno())

    def say_hello(self, opener: Opener) -> "Secured":
        if self._greeted is None:
            self._greeted = opener.toward_server(self.socket, self.endpoint)
            self._greeted.advance()
        return self._greeted

    def secure(self, opener: Opener) -> None:
        if self._secured:
            return
        from ssl import SSLCertVerificationError

        try:
            (secured := self.say_hello(opener)).handshake()
        except SSLCertVerificationError as error:
            cause = printable(error.verify_message).rstrip(".")
            raise Unverified(
                502,
                f"Nothing was sent to {self.endpoint}, since its certificate is not valid: {cause}. "
                "If it comes from an authority of the user's own, SSL_CERT_FILE can name that for pathguard.",
            ) from None
        except OSError as error:
            raise unreachable(self.endpoint, error) from None
        self._secured, self.peer = secured, Peer(secured, h11.CLIENT)
