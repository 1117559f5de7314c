"""The secrets that the policy names."""

import os
from collections.abc import Iterator

from pathguard.git.config import Setting
from pathguard.policy.layers import Layers
from pathguard.policy.rules import Rules
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.secrets.shapes import objection_to
from pathguard.sandbox.secrets.wallet import Wallet
from pathguard.sandbox.view import envfiles

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathguard.policy.hosts import HostRule

_ENV_FILES = (".env.local", ".env")  # the first wins, as with most loaders


def value_of(name: str, rules: Rules) -> str:
    """Empty if it is set nowhere."""
    in_files = (envfiles.values_in(rules, f"{rules.project}/{file}").get(name) for file in _ENV_FILES)
    return os.environ.get(name, "").strip() or next(filter(None, in_files), "")


def allowed_hosts(layers: Layers) -> "list[HostRule]":
    """With the host's own ports."""
    from pathguard.policy.hosts import parse_rules

    return parse_rules([*layers.hosts, *(f"localhost:{port}" for port in layers.listed("host_ports"))])


class Declared:
    def __init__(self, layers: Layers, wallet: Wallet) -> None:
        self._hosts = layers.secrets
        self._wallet = wallet

    def variables(self, rules: Rules) -> dict[str, str]:
        """Each name with its stand-in."""
        found = {}
        for name in self._hosts:
            given = (os.fsdecode(each.swaps[-1].value) for each in self._wallet.secrets if each.name == name)
            if not (value := value_of(name, rules) or next(given, "")):  # an agent's settings may hold it
                raise SandboxError(
                    f"The secret {name} is not set, so nothing was run. Export it where pathguard is "
                    f"started, or put it in the project's .env."
                )
            if objection := objection_to(value):
                raise SandboxError(f"The secret {name} {objection}. Nothing was run.")
            found[name] = self._stand_in(name, value)
        return found

    def in_env_file(self, name: str, value: str) -> str | None:
        """What a command gets for one key, if it is a secret's. Each file may have a value of its own."""
        if name not in self._hosts:
            return None
        return "" if objection_to(value) else self._stand_in(name, value)

    def conceal(self, text: str) -> str:
        return self._wallet.conceal(text)

    def _stand_in(self, name: str, value: str) -> str:
        from pathguard.policy.hosts import parse_rules

        return self._wallet.add(name, value, parse_rules(self._hosts[name]))

    def git_settings(self) -> Iterator[Setting]:
        """Git takes each as the password for its hosts. A user name in the remote's address wins."""
        for name, hosts in self._hosts.items():
            from pathguard.policy.hosts import Endpoint, parse_rules

            for host, ports in parse_rules(hosts):
                for port in ports:
                    section = f"credential.https://{Endpoint(host, port)}"
                    yield Setting(f"{section}.username", "x-access-token")
                    yield Setting(f"{section}.helper", f'!f() {{ printf "password=%s\\n" "${name}"; }}; f')
