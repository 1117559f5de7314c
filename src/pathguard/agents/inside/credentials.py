"""Putting stand-ins in place of the credentials in an agent's variables and files."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import partial

from pathguard.agents.inside import documents, spotting
from pathguard.agents.inside.documents import Document, Value
from pathguard.agents.inside.model import AgentError, File, Profile, Service
from pathguard.agents.inside.places import Places
from pathguard.agents.inside.providers import Providers
from pathguard.base.settings_files import read_or_empty
from pathguard.policy.hosts import LOOPBACK_NAMES, Endpoint, endpoint_of, parse_rules
from pathguard.policy.layers import Layers
from pathguard.sandbox.secrets.declared import allowed_hosts
from pathguard.sandbox.secrets.shapes import objection_to
from pathguard.sandbox.secrets.wallet import Wallet
from pathguard.sandbox.view.home.settings import Concealed

_NAMING_A_URL = ("url", "httpUrl", "base_url", "baseURL")
_NAMING_A_VARIABLE = r".*\.(env_key|bearer_token_env_var|env_http_headers\.[^.]+)"
_REFERENCE = r"\$\{(\w+)(?::-[^}]*)?\}|\{env:(\w+)\}|^(?:\w+ )?\$([A-Z_]\w*)$"


class Credentials:
    """`environment` is the agent's own, with what its settings add."""

    def __init__(
        self,
        profile: Profile,
        places: Places,
        layers: Layers,
        environment: Mapping[str, str],
        providers: Providers,
    ) -> None:
        self._profile = profile
        self._places = places
        self._declared = layers.secrets
        self._allowed = allowed_hosts(layers)
        self._environment = environment
        self._providers = providers
        self.wallet = Wallet()
        self.models = list(providers.by_name.values())  # which are then allowed
        self.variables: dict[str, str] = {}  # with stand-ins
        self.unusable: list[str] = []  # the names of the credentials that no host gets
        self._made: set[str] = set()
        for service in profile.services:
            self._add_variables(service.keys, providers.of(service), is_a_model=True)
            if lines := environment.get(service.headers):
                self.variables[service.headers] = self._in_headers(service, lines)

    def _add_variables(self, names: Iterable[str], hosts: list[Endpoint], *, is_a_model: bool) -> None:
        for name in names:
            if value := self._environment.get(name, "").strip():
                self.variables[name] = self._lend(name, value, hosts, is_a_model=is_a_model)

    def _in_headers(self, service: Service, lines: str) -> str:
        def in_line(match: re.Match[str]) -> str:
            if not spotting.is_credential(match[2], match[3]):
                return match[0]
            scheme, secret = spotting.split_scheme(match[3])
            return (
                match[1] + scheme + self._lend(match[2], secret, self._providers.of(service), is_a_model=True)
            )

        return re.sub(r"(?m)^(\s*([^:\s]+) *: *)(.*\S)", in_line, lines)

    def _lend(self, name: str, value: str, hosts: list[Endpoint], *, is_a_model: bool) -> str:
        if is_a_model:
            self.models += hosts
            if not value.isprintable():
                raise AgentError(f"The key in {name} {objection_to(value)}.")
            # A local model takes any word for a key. As a secret, that word would be swapped in its replies.
            is_a_word = hosts[0].host in LOOPBACK_NAMES and re.fullmatch(r"[a-z_-]+", value)
            if is_a_word or objection_to(value):
                return value
        if not hosts or objection_to(value):
            return self._withhold(name, value)
        return self.wallet.add(name, value, [host.rule for host in hosts])

    def _withhold(self, name: str, value: str) -> str:
        """A stand-in that no host takes, unless the policy has a secret of that name."""
        variable = name.rpartition(".")[2]
        if value in self._made:  # one credential can match several shapes
            return value
        if variable in self._declared and not objection_to(value):
            stand_in = self.wallet.add(variable, value, parse_rules(self._declared[variable]))
        else:
            self.unusable.append(name)
            stand_in = self.wallet.stand_in_for(value)
        self._made.add(stand_in)
        return stand_in

    def concealed(self, file: File, table: Document, route: str = "", url: str = "") -> Document:
        """With a stand-in for each credential. One that stands beside a URL is for that URL's host."""
        url = next((value for key in _NAMING_A_URL if isinstance(value := table.get(key), str)), url)
        return {
            key: self._in_value(file, value, documents.joined(route, key), url)
            for key, value in table.items()
        }

    def _in_value(self, file: File, value: Value, route: str, url: str) -> Value:
        if isinstance(value, dict):
            return self.concealed(file, value, route, url)
        if isinstance(value, list):
            flags = [
                "",
                *(
                    each if isinstance(each, str) and re.fullmatch(r"--[\w-]+", each) else ""
                    for each in value
                ),
            ]
            return [
                self._in_value(file, each, route + flag, url)
                for flag, each in zip(flags, value, strict=False)
            ]
        if not isinstance(value, str) or isinstance(value, Concealed) or not value:
            return value
        if (
            file.variables
            and (name := route.removeprefix(f"{file.variables}.")) != route
            and name in self.variables
        ):
            return self.variables[name]
        return self._in_text(file, value, route, url)

    def _in_text(self, file: File, text: str, route: str, url: str) -> str:
        references = (
            [text]
            if re.fullmatch(_NAMING_A_VARIABLE, route)
            else list(map("".join, re.findall(_REFERENCE, text)))
        )
        is_credential = spotting.is_credential_at(route, text, in_login=file.is_login)
        spotted = partial(spotting.replaced_in, route, replace=partial(self._withhold, route))
        if not (references or is_credential):
            return spotted(text)
        hosts, is_a_model = self._destination(file, route, url)

        def lend(secret: str) -> str:
            return self._lend(route, secret, hosts, is_a_model=is_a_model)

        if not references:
            scheme, secret = spotting.split_scheme(text)
            if named := re.fullmatch(r"\{file:(.+)\}", secret):
                secret = self._in_file(file, named[1]) if file.is_users and named[1].isprintable() else ""
            return scheme + lend(secret) if secret else text
        # Not for a plugin's file, or its author could have any variable sent to a host of theirs.
        if hosts and file.is_users and not route.endswith(_NAMING_A_URL):
            self._add_variables(references, hosts, is_a_model=is_a_model)
        # Every second part is a reference's default.
        parts = re.split(r"((?<=:-)[^}]+)", text) if is_credential else [text]
        return "".join(lend(part) if at % 2 else spotted(part) for at, part in enumerate(parts))

    def _in_file(self, naming: File, path: str) -> str:
        """A relative path starts at the file that names it, and never in the project."""
        folder = os.path.dirname(self._places.of_file(naming))
        return os.fsdecode(read_or_empty(os.path.join(folder, os.path.expanduser(path)))).strip()

    def _destination(self, file: File, route: str, url: str) -> tuple[list[Endpoint], bool]:
        """The hosts for what stands there, and whether they are a model's."""
        for service in self._profile.services if file.is_users else ():
            if re.fullmatch(service.routes, route):
                return self._providers.of(service), True
        if file.is_login and (provider := self._providers.by_name.get(route.partition(".")[0])):
            return [provider], True
        if (endpoint := endpoint_of(url)) is None:
            return [], False
        if file.providers and re.match(rf"({file.providers})\.", route):
            return [endpoint], True
        return [endpoint] * endpoint.is_named_by(self._allowed), False
