"""Finding the credentials in an agent's variables and files, and the hosts that each one is for."""

import os
import re
from collections.abc import Iterable, Mapping

from pathguard.agents.inside import documents
from pathguard.agents.inside.documents import Document, Value
from pathguard.agents.inside.model import AgentError, File, Profile, Service
from pathguard.policy.hosts import Endpoint, HostRule, endpoint_of, parse_rules
from pathguard.policy.layers import Layers
from pathguard.sandbox.secrets.shapes import objection_to
from pathguard.sandbox.secrets.wallet import Wallet
from pathguard.sandbox.view.home import redaction
from pathguard.sandbox.view.home.settings import Concealed

_NAMING_A_URL = ("url", "httpUrl", "base_url", "baseURL")
_NAMING_A_VARIABLE = r".*\.(env_key|bearer_token_env_var|env_http_headers\.[^.]+)"
_OF_VARIABLES_OR_HEADERS = r"(.*\.)?(env|environment|set|headers|http_headers)\.[^.]+"
_ALSO_A_CREDENTIAL_THERE = r"(?i)(^|[-_])(key|pat|auth|authorization|cookie|headers)$"
_IN_A_LOGIN = ("key", "access", "refresh")
_REFERENCE = r"\$\{(\w+)(?::-[^}]*)?\}|\{env:(\w+)\}|^(?:\w+ )?\$([A-Z_]\w*)$|\{file:.+\}"
# A URL's password, a query's or a flag's value, and a bearer token.
_AFTER_A_LABEL = (
    r"(?i)(://[^/:@\s]*:(?=[^/\s]+@)|(?:[?&]|--)[\w-]*(?:key|token|secret|password)=|\bbearer +(?=\S{16}))"
    r"""([^\s$&@"'*][^\s&@"']*)"""
)


def is_credential(name: str, value: str) -> bool:
    """For a variable or a header. A number, a switch or a path is none."""
    if re.fullmatch(r"(?i)\d{0,7}|true|false|~?/\S*", value):
        return False
    is_named = redaction.surely_names_credential(name) or re.search(_ALSO_A_CREDENTIAL_THERE, name)
    return bool(is_named) or redaction.holds_credential(value)


class Credentials:
    """`environment` is the agent's own, with what its settings add."""

    def __init__(self, profile: Profile, layers: Layers, environment: Mapping[str, str]) -> None:
        self._profile = profile
        self._declared = layers.secrets
        self._allowed = parse_rules(
            [*layers.hosts, *(f"localhost:{port}" for port in layers.listed("host_ports"))]
        )
        self._environment = environment
        self._moved: dict[Service, Endpoint] = {}  # by the agent's settings
        self.wallet = Wallet()
        self.models: list[Endpoint] = []  # which are then allowed
        self.variables: dict[str, str] = {}  # with stand-ins
        self.unusable: list[str] = []  # the names of the credentials that no host gets

    def endpoint_of(self, service: Service) -> Endpoint:
        if not (url := self._environment.get(service.base_url)):
            return self._moved.get(service) or Endpoint(service.host, 443)
        if (endpoint := endpoint_of(url)) is None:
            raise AgentError(f"{service.base_url} is not an http or https URL.")
        return endpoint

    def note_providers(self, file: File, document: Document) -> None:
        """The hosts that the user's settings name for models. They come first, since keys follow them."""
        for route, value in documents.leaves(document) if file.providers else ():
            provider = re.match(rf"({file.providers})(\.|$)", route)
            is_url = route.rpartition(".")[2].endswith(_NAMING_A_URL[2:]) and isinstance(value, str)
            if provider and is_url and (endpoint := endpoint_of(str(value))):
                self.models.append(endpoint)
                key_there = f"{provider[1]}.options.apiKey"
                for service in self._profile.services:
                    if route == service.base_url.lower() or re.fullmatch(service.routes, key_there):
                        self._moved[service] = endpoint

    def add_keys_from_variables(self) -> None:
        for service in self._profile.services:
            for name in service.keys:
                self._add_variable(name, self.endpoint_of(service), is_a_model=True)

    def _add_variable(self, name: str, endpoint: Endpoint, *, is_a_model: bool) -> None:
        if value := self._environment.get(name, "").strip():
            self.variables[name] = self._lend(name, value, endpoint, is_a_model=is_a_model)

    def _lend(self, name: str, value: str, endpoint: Endpoint, *, is_a_model: bool) -> str:
        if is_a_model:
            self.models.append(endpoint)
        if not (objection := objection_to(value)):
            return self.wallet.add(name, value, [HostRule(endpoint.host, (endpoint.port,))])
        if is_a_model and not value.isprintable():
            raise AgentError(f"The key in {name} {objection}.")
        return value if is_a_model else self._withhold(name, value)  # a local model takes any word for a key

    def _withhold(self, name: str, value: str) -> str:
        """Unless the policy has a secret of that name."""
        variable = name.rpartition(".")[2]
        if variable in self._declared and not objection_to(value):
            return self.wallet.add(variable, value, parse_rules(self._declared[variable]))
        self.unusable.append(name)
        return os.fsdecode(self.wallet.swap_for(value).stand_in)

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
            flags = ["", *(each if isinstance(each, str) and each.startswith("--") else "" for each in value)]
            return [
                self._in_value(file, each, route + flag, url)
                for flag, each in zip(flags, value, strict=False)
            ]
        if not isinstance(value, str) or isinstance(value, Concealed) or not value:
            return value
        if re.fullmatch(_NAMING_A_VARIABLE, route):
            self._add_references(file, [value], route, url)
            return value
        if references := re.findall(_REFERENCE, value):
            self._add_references(file, map("".join, references), route, url)
        elif self._is_credential_at(file, route, value):
            scheme, secret = re.findall(r"(?si)\A((?:bearer|basic|token) +)?(.*)", value)[0]
            endpoint, is_a_model = self._destination(file, route, url)
            stand_in = (
                self._lend(route, secret, endpoint, is_a_model=is_a_model)
                if endpoint
                else self._withhold(route, secret)
            )
            return str(scheme + stand_in)
        return self._in_text(route, value)

    def _is_credential_at(self, file: File, route: str, value: str) -> bool:
        key = route.rpartition(".")[2]
        if re.fullmatch(_OF_VARIABLES_OR_HEADERS, route):
            return is_credential(key, value) and "://" not in value
        return redaction.surely_names_credential(key) or (file.is_login and key in _IN_A_LOGIN)

    def _in_text(self, route: str, text: str) -> str:
        """A command or an address, in which a credential is known only by its shape."""
        text = re.sub(_AFTER_A_LABEL, lambda match: match[1] + self._withhold(route, match[2]), text)
        return redaction.with_tokens_replaced(text, lambda token: self._withhold(route, token))

    def _destination(self, file: File, route: str, url: str) -> tuple[Endpoint | None, bool]:
        """The host for what stands there, and whether that is a model's."""
        variable = route.removeprefix(f"{file.variables}.") if file.variables else ""
        for service in self._profile.services:
            if re.fullmatch(service.routes, route) or variable in service.keys:
                return self.endpoint_of(service), True
        if (endpoint := endpoint_of(url)) is None:
            return None, False
        if file.providers and re.match(rf"({file.providers})\.", route):
            return endpoint, True
        is_allowed = any(rule.names(each) for rule in self._allowed for each in endpoint.spellings)
        return endpoint if is_allowed else None, False

    def _add_references(self, file: File, names: Iterable[str], route: str, url: str) -> None:
        endpoint, is_a_model = self._destination(file, route, url)
        if endpoint and not route.endswith(_NAMING_A_URL):
            for name in names:
                self._add_variable(name, endpoint, is_a_model=is_a_model)
