"""A login that expires, shared by the user's own agent and any number inside.

A refresh token often works once, so a copy that refreshed itself would log the others out. Instead the user's
file stays the only holder. Every stand-in for the access token stands for what that file holds at the moment.
When the agent inside asks to refresh, pathguard answers: from the file if another party has refreshed
already, and otherwise by refreshing the file, under a lock.
"""

import json
import os
import re
import threading
from urllib.parse import parse_qsl, unquote, urlsplit

from pathguard.agents.inside import documents
from pathguard.agents.inside.documents import Document
from pathguard.agents.inside.model import OAuth
from pathguard.agents.inside.tokens import Tokens
from pathguard.base.ctimes import stamp_of
from pathguard.base.display import describe
from pathguard.policy.hosts import Endpoint
from pathguard.sandbox.secrets.wallet import Answer, Call, Secret, Wallet
from pathguard.sandbox.view.home.settings import Concealed

# Of the agent's own request. Any other field could ask for another kind of token, or for a weaker one.
_PASSED_FIELDS = ("client_id", "client_secret")
_PASSED_HEADERS = (b"user-agent", b"originator", b"anthropic-beta")


class Login(Secret):
    """Also the desk for its token's URL."""

    def __init__(
        self,
        path: str,
        oauth: OAuth,
        tokens: Tokens,
        models: list[Endpoint],
        wallet: Wallet,
        untrusted: list[str],
    ) -> None:
        url = urlsplit(oauth.token_url)
        self._token_endpoint, self._token_path = Endpoint(url.netloc, 443), url.path
        shown_the_token = [*models, *(Endpoint(host, 443) for host in oauth.more_hosts)]
        self.endpoints = [*shown_the_token, self._token_endpoint]
        rules = [endpoint.rule for endpoint in shown_the_token]
        super().__init__("the agent's login", rules, wallet.swap_for(tokens.access))
        self._path = path
        self._oauth = oauth
        self._wallet = wallet
        self._untrusted = untrusted
        self._tokens = tokens
        self._stamp: object = None
        self._last_used = tokens.access
        self._lock = threading.Lock()
        # Not made from the token, which changes: agents that run at once read each other's copy of the file.
        _, shaped, public = self.refresh_swap = wallet.swap_for(tokens.refresh)
        self._refresh_stand_in = os.fsdecode(shaped[:public] + wallet.swap_for("x" * 64).stand_in)

    def conceal_in(self, document: Document) -> None:
        oauth, tokens = self._oauth, self._stand_ins()
        for route, text in zip((oauth.access, oauth.refresh, oauth.identity), tokens[:3], strict=True):
            if documents.text_at(document, route):
                documents.put(document, route, Concealed(text))

    def _stand_ins(self) -> Tokens:
        access, identity = map(self._wallet.stand_in_for, (self._tokens.access, self._tokens.identity))
        return self._tokens._replace(access=access, refresh=self._refresh_stand_in, identity=identity)

    def follow(self) -> None:
        with self._lock:
            if (stamp := stamp_of(self._path)) != self._stamp and (
                tokens := Tokens.read(self._path, self._oauth)
            ):
                self._stamp, self._tokens = stamp, tokens
                if (swap := self._wallet.swap_for(tokens.access)) not in self.swaps:
                    self.swaps = [*self.swaps, swap]

    def value_to_send(self) -> bytes:
        self._last_used = self._tokens.access
        return os.fsencode(self._last_used)

    def watches(self, endpoint: Endpoint) -> bool:
        return endpoint == self._token_endpoint

    def claims(self, endpoint: Endpoint, target: bytes) -> bool:
        path = unquote(unquote(target.decode("latin-1").partition("?")[0])).lower()
        # Servers differ in which spellings of a path they take for the same.
        if (
            self.watches(endpoint)
            and os.path.normpath(re.sub(r"[;#][^/]*|/(?=/)", "", path)) == self._token_path
        ):
            return True
        return bool(self._oauth.minting) and self.is_for(endpoint) and self._oauth.minting in path

    def answer(self, call: Call) -> Answer:
        fields, is_json = _fields(call.body)
        if not self.watches(call.endpoint) or fields.get("refresh_token") != self._refresh_stand_in:
            return _error(403, "pathguard lets no new login or key into the sandbox. Log in outside it.")
        self.follow()
        if not self._tokens.replaces(self._last_used):
            if failure := self._refresh(call, fields, is_json):
                return failure
            self.follow()
        self._last_used = self._tokens.access
        tokens = self._stand_ins()
        reply = {"access_token": tokens.access, "refresh_token": tokens.refresh, "token_type": "Bearer"}
        optional = {
            name: value for name, value in (("id_token", tokens.identity), ("scope", tokens.scope)) if value
        }
        return Answer(200, json.dumps({**reply, **optional, "expires_in": tokens.seconds_left}).encode())

    def _refresh(self, call: Call, fields: dict[str, str], is_json: bool) -> Answer | None:
        from pathguard.agents.inside import refresh

        job = refresh.Job(
            self._path,
            self._oauth,
            self._last_used,
            {name: fields[name] for name in _PASSED_FIELDS if name in fields},
            is_json,
            {
                name.decode(): value.decode("latin-1")
                for name, value in call.headers
                if name in _PASSED_HEADERS
            },
            call.roots,
        )
        try:
            with call.connect() as line:
                return refresh.in_own_process(job, line, self._untrusted)
        except OSError as error:
            return _error(503, f"pathguard could not refresh the login: {describe(error)}")


def _fields(body: bytes) -> tuple[dict[str, str], bool]:
    """Of a form or of JSON, and whether it was JSON."""
    if not re.match(rb"\s*\{", body):
        return dict(parse_qsl(body.decode("latin-1"))), False
    try:
        return {
            name: value for name, value in documents.parse("", body).items() if isinstance(value, str)
        }, True
    except documents.Malformed:
        return {}, True


def _error(status: int, message: str) -> Answer:
    return Answer(status, json.dumps({"error": "pathguard", "error_description": message}).encode())
