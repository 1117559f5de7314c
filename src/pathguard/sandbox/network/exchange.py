"""One request to a secret's host, and its reply. No I/O."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import NamedTuple

from pathguard.policy.hosts import Endpoint
from pathguard.sandbox.network.failure import Failure
from pathguard.sandbox.network.peer import Headers
from pathguard.sandbox.network.scrubbing import GzipScrubber, Replacements, Scrubber, replacements_for
from pathguard.sandbox.secrets.wallet import Secret

# Besides the standard's own word, what servers put in Content-Encoding for a body that is as it was.
_NO_ENCODING = rb"|identity|none|binary|[78]bit|utf-?8|aws-chunked"
_GZIP = ([b"gzip"], [b"x-gzip"])


class Reply(NamedTuple):
    """The head for the command, and what the body has to go through."""

    reason: bytes
    headers: Headers
    body: Scrubber | GzipScrubber


class Exchange:
    def __init__(self, endpoint: Endpoint, secrets: list[Secret], warn: Callable[[str], None]) -> None:
        self._endpoint = endpoint
        self._secrets = secrets
        self._warn = warn
        self._sent_in_basic: Replacements = {}
        self._takes_gzip = False

    def request_headers(self, headers: Headers, *, is_private: bool) -> Headers:
        """With the real values, and asking for nothing that would hide them in the reply.

        `is_private` says that the connection has verified TLS, or does not leave this machine.
        """
        for secret in self._secrets:
            secret.follow()
        named = {name.lower(): value.lower() for name, value in headers}
        self._takes_gzip = bool(
            re.search(rb"gzip(?! *; *q=0(\.0*)? *(,|$))", named.get(b"accept-encoding", b""))
        )
        dropped = [b"accept-encoding", b"sec-websocket-extensions"]
        if not all(value.lower() == b"websocket" for name, value in headers if name.lower() == b"upgrade"):
            dropped += [b"upgrade", b"connection", b"http2-settings"]
        # The proxy itself acts on a length, so a command could measure a value of digits by it.
        kept = [
            (name, value if name.lower() == b"content-length" else self._reveal(value, is_private))
            for name, value in headers
            if name.lower() not in dropped
        ]
        return [
            *kept,
            (b"Accept-Encoding", b"gzip" if self._takes_gzip and b"range" not in named else b"identity"),
        ]

    def _reveal(self, text: bytes, is_private: bool) -> bytes:
        if (swapped := self._swap(text, is_private, is_basic=False)) != text:
            return swapped
        if not (
            basic := re.fullmatch(rb"(?i)(basic +)((?:[a-z0-9+/]{4})*(?:[a-z0-9+/]{2}[a-z0-9+/=]=)?)", text)
        ):
            return text
        login = b64decode(basic[2])
        if (real := self._swap(login, is_private, is_basic=True)) == login:
            return text
        if len(encoded := b64encode(real)) == len(basic[2]):
            self._sent_in_basic[encoded] = basic[2]
        return basic[1] + encoded

    def _swap(self, text: bytes, is_private: bool, *, is_basic: bool) -> bytes:
        found = (
            (swap.stand_in, secret)
            for secret in self._secrets
            for swap in secret.swaps
            if swap.stand_in in text
        )
        for stand_in, secret in list(found):
            if not is_private:
                self._warn(
                    message := f"Refused to send {secret.name} to {self._endpoint} in plain text. Use https."
                )
                raise Failure(403, message)
            secret.was_in_basic |= is_basic
            text = text.replace(stand_in, secret.value_to_send())
        return text

    def scrubber(self) -> Scrubber:
        return Scrubber(replacements_for(self._secrets) | self._sent_in_basic)

    def reply(self, reason: bytes, headers: Headers, *, has_body: bool) -> Reply:
        plain = self.scrubber()
        reason = plain.whole(reason)
        encodings = _encodings_in(headers) if has_body else []
        headers = [(plain.whole(name), plain.whole(value)) for name, value in headers]
        if encodings and encodings not in _GZIP:
            message = f"{self._endpoint} has a secret, and its reply's encoding cannot be checked."
            self._warn(message)
            raise Failure(502, message)
        if not encodings:
            return Reply(reason, headers, plain)
        if not self._takes_gzip:
            self._warn(
                f"{self._endpoint} has a secret, so its gzip reply was unpacked, checked and packed anew."
            )
        unsized = [(name, value) for name, value in headers if name.lower() != b"content-length"]
        return Reply(reason, unsized, GzipScrubber(plain))


def _encodings_in(headers: Headers) -> list[bytes]:
    listed = b",".join(value.lower() for name, value in headers if name.lower() == b"content-encoding")
    return [each for each in map(bytes.strip, listed.split(b",")) if not re.fullmatch(_NO_ENCODING, each)]
