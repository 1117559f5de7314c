"""The user's own proxy, if the environment names one."""

import os
from base64 import b64encode
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from pathguard.policy.hosts import canonical_host
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.view.environment import PROXY_VARIABLES


class Upstream(NamedTuple):
    host: str
    port: int
    headers: list[tuple[bytes, bytes]]  # its credentials, which the command never sees


def _parse(variables: dict[str, str], name: str) -> Upstream | None:
    name = name if variables[name] else "all_proxy"
    if not (text := variables[name]):
        return None
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        if url.scheme != "http" or not url.hostname:
            raise ValueError
        host, port = canonical_host(url.hostname), url.port or 80
    except ValueError:
        # Going direct instead could get around what the user's proxy is there for.
        raise SandboxError(f"{name.upper()} is not an http:// proxy, so it cannot be chained to.") from None
    secret = unquote_to_bytes(os.fsencode(f"{url.username}:{url.password or ''}"))
    headers = [(b"Proxy-Authorization", b"Basic " + b64encode(secret))] if url.username else []
    return Upstream(host, port, headers)


class Upstreams:
    def __init__(self, environment: Mapping[str, str]) -> None:
        variables = {
            name: environment.get(name, environment.get(name.upper(), "")).strip() for name in PROXY_VARIABLES
        }
        self._for_http, self._for_tunnels = _parse(variables, "http_proxy"), _parse(variables, "https_proxy")
        self._exempt = [
            entry if entry == "*" else entry.lstrip("*").strip(".")
            for entry in variables["no_proxy"].lower().replace(",", " ").split()
        ]

    def __bool__(self) -> bool:
        return bool(self._for_http or self._for_tunnels)

    def choose(self, host: str, port: int, *, is_tunnel: bool) -> Upstream | None:
        for entry in self._exempt:
            if entry == "*" or any(
                f".{spelling}".endswith(f".{entry}") for spelling in (host, f"{host}:{port}")
            ):
                return None
        return self._for_tunnels if is_tunnel else self._for_http
