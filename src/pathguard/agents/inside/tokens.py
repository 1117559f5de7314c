"""The tokens in a login file. The refreshing process uses this too, and has only the standard library."""

import time
from typing import NamedTuple

from pathguard.agents.inside import documents
from pathguard.agents.inside.documents import Document
from pathguard.agents.inside.model import OAuth
from pathguard.base.settings_files import read_or_empty
from pathguard.sandbox.secrets.shapes import objection_to

_MARGIN_SECONDS = 300  # agents refresh about this long before the end
_USUAL_SECONDS = 3600


def lifetime(seconds: object) -> int:
    """A usual one, if that is no sensible number."""
    return int(seconds) if isinstance(seconds, int | float) and abs(seconds) < 1e18 else _USUAL_SECONDS


class Tokens(NamedTuple):
    access: str
    refresh: str
    identity: str
    expiry: float | None  # in seconds since the epoch
    scope: str

    @classmethod
    def of(cls, document: Document, oauth: OAuth) -> "Tokens":
        expiry, scope = (route and documents.get(document, route) for route in (oauth.expiry, oauth.scope))
        access, refresh, identity = (
            documents.text_at(document, route) for route in (oauth.access, oauth.refresh, oauth.identity)
        )
        return cls(
            access,
            refresh,
            identity,
            expiry / 1000 if isinstance(expiry, int | float) and abs(expiry) < 1e20 else None,
            " ".join(map(str, scope)) if isinstance(scope, list) else str(scope or ""),
        )

    @classmethod
    def read(cls, path: str, oauth: OAuth) -> "Tokens | None":
        """None if the user has logged out, or the file holds no usable token for the moment."""
        try:
            tokens = cls.of(documents.parse(path, read_or_empty(path)), oauth)
        except documents.Malformed:
            return None
        return None if objection_to(tokens.access) else tokens

    @property
    def seconds_left(self) -> int:
        return lifetime(None if self.expiry is None else self.expiry - time.time())

    def replaces(self, stale: str) -> bool:
        """Whether another party has refreshed since that access token was used."""
        return self.access != stale and self.seconds_left > _MARGIN_SECONDS
