"""The logins in registries' settings. Each becomes a stand-in for its own registry, if that is allowed."""

import os
import re
from base64 import b64decode, b64encode
from urllib.parse import quote, unquote

from pathguard.base.display import quoted
from pathguard.policy.hosts import LOOPBACK_NAMES, Endpoint, HostRule, endpoint_of
from pathguard.policy.layers import Layers
from pathguard.sandbox.secrets.declared import allowed_hosts
from pathguard.sandbox.secrets.shapes import SHORTEST, objection_to
from pathguard.sandbox.secrets.wallet import Wallet
from pathguard.sandbox.view.home import settings
from pathguard.sandbox.view.home.formats import Node, Table
from pathguard.sandbox.view.home.model import Home
from pathguard.sandbox.view.home.redaction import clean_addresses, holds_credential, is_clean
from pathguard.sandbox.view.home.settings import Concealed, normalised
from pathguard.sandbox.view.standins import StandIn

_LOGIN_IN_ADDRESS = r"(?P<scheme>https?://)(?P<login>[^/\s]+)@(?P<host>[^/@\s,|\"']+)"
_NAMING_THE_REGISTRY = ("npm-registry-server", "registry", "url", "index")
_TOKEN_KEYS = ("auth-token", "npm-auth-token", "token", "password")
_VARIABLE = r"\$\{(\w+)\??\}|^\$(\w+)$"


def with_stand_ins(home: Home, layers: Layers, given: list[str], wallet: Wallet) -> Home:
    """The survey is stored, so it holds no login. These files are read again for each command."""
    allowed = allowed_hosts(layers)

    def renewed(file: StandIn) -> StandIn:
        if (sifted := home.with_logins.get(file.path)) is None:
            return file
        logins = _Logins(f"the login in {quoted(sifted.source)}", allowed, wallet)
        sieve = settings.Sieve(sifted.kind, given)
        copy = settings.copy_of(sifted.source, file.path, sieve, sifted.kind.format, logins.in_table)
        return copy._replace(content=file.content[: len(file.content) - sifted.size] + copy.content)

    variables = {
        name: _Logins(f"the login in {name}", allowed, wallet).in_addresses(os.environ[name])
        for name, cleaned in home.variables.items()
        if "@" in os.environ.get(name, "")
        and name not in given
        and clean_addresses(os.environ[name]) == cleaned
    }
    return home._replace(
        copies=list(map(renewed, home.copies)),
        covers=list(map(renewed, home.covers)),
        variables=home.variables
        | {name: str(text) for name, text in variables.items() if isinstance(text, Concealed)},
    )


class _Logins:
    """Turns each login that it can into `Concealed` text. The sieve then takes the others out."""

    def __init__(self, name: str, allowed: list[HostRule], wallet: Wallet) -> None:
        self._name = name
        self._allowed = allowed
        self._wallet = wallet

    def in_table(self, table: Table, registry: str = "") -> Table:
        named = (value for key, value in table.entries if normalised(key) in _NAMING_THE_REGISTRY)
        registry = next((value for value in named if isinstance(value, str)), registry)
        return table._replace(
            entries=[(key, self._in_entry(key, value, registry)) for key, value in table.entries]
        )

    def _in_entry(self, key: str, value: Node, registry: str) -> Node:
        if isinstance(value, Table):
            return self.in_table(value, key)  # Yarn names a table for its registry
        if isinstance(value, list):
            return [self._in_entry("", item, "") for item in value]
        if not isinstance(value, str):
            return value
        if key.startswith("//"):  # npm's //host/path/:_authToken
            registry, _, key = key.rpartition(":")
        elif re.fullmatch(r"BUNDLE_\w+__[A-Z]+", key):
            registry, key = "//" + key[7:].replace("___", "-").replace("__", "."), "ident"
        endpoint = self._usable(registry.strip("\"'"))
        made = endpoint and self._login(key, _expanded(value.strip("\"'")), endpoint)
        return Concealed(made) if made else self.in_addresses(value)

    def _login(self, key: str, text: str, endpoint: Endpoint) -> str | None:
        if key in ("_auth", "_password"):  # npm keeps these in base64
            try:
                plain = b64decode(text, validate=True).decode()
            except ValueError:
                return None
            made = self._pair(plain, endpoint) if key == "_auth" else self._stand_in(plain, endpoint)
            return made and b64encode(made.encode()).decode()
        if normalised(key) in _TOKEN_KEYS:
            return self._stand_in(text, endpoint)
        if normalised(key) in ("ident", "npm-auth-ident"):
            return self._pair(text, endpoint)
        return self._user(text, endpoint) if key == "username" else None

    def in_addresses(self, text: str) -> str:
        """Only if the logins are all that the text hides."""
        bare = re.sub(_LOGIN_IN_ADDRESS, r"\g<scheme>\g<host>", text)
        if bare == text or not is_clean(bare):
            return text
        made = re.sub(_LOGIN_IN_ADDRESS, self._in_address, text)
        return text if made == bare else Concealed(made)

    def _in_address(self, match: re.Match[str]) -> str:
        endpoint = self._usable(match[0])
        login = endpoint and self._pair(
            unquote(_expanded(match["login"]), errors="surrogateescape"), endpoint
        )
        return match["scheme"] + (f"{quote(os.fsencode(login), safe=':')}@" if login else "") + match["host"]

    def _usable(self, address: str) -> Endpoint | None:
        endpoint = endpoint_of(address)
        if endpoint is None or ("http://" in address and endpoint.host not in LOOPBACK_NAMES):
            return None
        return endpoint if endpoint.is_named_by(self._allowed) else None

    def _pair(self, login: str, endpoint: Endpoint) -> str | None:
        """`user:password`, or a token in the user's place."""
        user, colon, password = login.partition(":")
        if not password or (holds_credential(user) and len(password) < SHORTEST):
            return (token := self._stand_in(user, endpoint)) and token + colon + password
        hidden = self._stand_in(password, endpoint)
        shown = hidden and self._user(user, endpoint)
        return None if hidden is None or shown is None else f"{shown}:{hidden}"

    def _user(self, user: str, endpoint: Endpoint) -> str | None:
        return user if is_clean(user) else self._stand_in(user, endpoint)

    def _stand_in(self, value: str, endpoint: Endpoint) -> str | None:
        if objection_to(value):
            return None
        return self._wallet.add(self._name, value, [endpoint.rule])


def _expanded(text: str) -> str:
    return re.sub(_VARIABLE, lambda match: os.environ.get(match[1] or match[2], ""), text)
