"""Which hosts are an agent's models, by the user's own variables and settings. A project's have no say."""

import re
from collections.abc import Iterable, Mapping

from pathguard.agents.inside import documents
from pathguard.agents.inside.model import AgentError, Profile, Service
from pathguard.agents.inside.settings import Loaded
from pathguard.policy.hosts import Endpoint, endpoint_of

_NAMING_A_HOST = ("base_url", "baseURL")


class Providers:
    def __init__(self, profile: Profile, files: Iterable[Loaded], environment: Mapping[str, str]) -> None:
        self._environment = environment
        self.by_name: dict[str, Endpoint] = {}  # those that the settings add or move
        self._sharing: list[Endpoint] = []  # those that are sent the vendor's own key or login
        for file, _, document in files:
            values = dict(documents.leaves(document)) if file.providers else {}
            for route, value in values.items():
                provider = re.match(rf"({file.providers})(\.|$)", route)
                if provider and route.endswith(_NAMING_A_HOST) and (endpoint := endpoint_of(str(value))):
                    self.by_name[provider[1].rpartition(".")[2].removesuffix("_base_url")] = endpoint
                    self._sharing += [endpoint] * (
                        values.get(f"{provider[1]}.{profile.sharing_the_login}") is True
                    )

    def of(self, service: Service) -> list[Endpoint]:
        return [self.by_name.get(service.name) or self._by_variable(service), *self._sharing]

    def _by_variable(self, service: Service) -> Endpoint:
        if not (url := self._environment.get(service.base_url)):
            return Endpoint(service.host, 443)
        if (endpoint := endpoint_of(url)) is None:
            raise AgentError(f"{service.base_url} is not an http or https URL.")
        return endpoint
