"""The agent's own variables."""

import os
import re
from collections.abc import Iterable, Mapping

from pathguard.agents.inside import documents, spotting
from pathguard.agents.inside.model import AgentError, Profile
from pathguard.agents.inside.places import Places
from pathguard.agents.inside.settings import Loaded
from pathguard.base.display import quoted, shell_word
from pathguard.base.locations import home_folder
from pathguard.base.paths import contains, innermost
from pathguard.base.settings_files import read_or_empty
from pathguard.policy.layers import Layers
from pathguard.policy.rulebook import Rulebook
from pathguard.sandbox.secrets.declared import value_of
from pathguard.sandbox.view import envfiles

# By these an agent knows which keys and colours its terminal has.
_OF_THE_TERMINAL = r"TERM_PROGRAM(_VERSION)?|COLORFGBG|VTE_VERSION|KITTY_WINDOW_ID|WT_SESSION"


def as_outside(profile: Profile, places: Places, files: Iterable[Loaded], layers: Layers) -> dict[str, str]:
    """With what its env file and its settings add."""
    env_file = read_or_empty(places.of(profile.env_file)) if profile.env_file else b""
    found = envfiles.values_of(env_file) | dict(os.environ)
    for file, _, document in files:
        table = documents.get(document, file.variables) if file.variables else None
        found |= {name: str(value) for name, value in table.items()} if isinstance(table, dict) else {}
    for service in profile.services if profile.reads_projects_env else ():
        rules = Rulebook(layers).for_reading
        if value_of(service.base_url, rules) and not found.get(service.base_url):
            raise AgentError(
                f"The project's env file sets {service.base_url}. An agent can write such a file, so it may "
                "not say where your key goes. If that host is right, export the variable."
            )
        if not any(map(found.get, service.keys)):
            found |= {name: value_of(name, rules) for name in service.keys}
    return found


def passed(
    profile: Profile, environment: Mapping[str, str], layers: Layers, notices: list[str]
) -> dict[str, str]:
    roots = [root.path for root in (*layers.roots, *layers.files)]
    names = "|".join([profile.passed, _OF_THE_TERMINAL, *(service.base_url for service in profile.services)])
    found = {}
    for name, value in environment.items():
        if name in layers.secrets or not re.fullmatch(names, name):
            continue
        if (
            spotting.is_credential(name, value)
            or spotting.replaced_in(f"env.{name}", value, lambda _: "") != value
        ):
            notices.append(
                f"{name} is not passed, since it seems to hold a credential. --secret {name}=HOSTS passes a "
                f"stand-in, and --env {name} the value"
            )
            continue
        path = os.path.realpath(value) if value.startswith("/") and os.path.exists(value) else "/"
        if contains(home_folder(), path) and not innermost(roots, path):
            cure = f"--allow-read {shell_word(value)}"
            notices.append(f"{name} names {quoted(value)}, which is hidden unless you pass {cure}")
        found[name] = value
    return found
