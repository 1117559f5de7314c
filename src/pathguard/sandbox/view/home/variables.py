"""The host's variables that concern tools, less their credentials."""

import re
from collections.abc import Iterator

from pathguard.base.paths import contains
from pathguard.sandbox.view.home import table
from pathguard.sandbox.view.home.redaction import clean_addresses, is_credential_key, without_credentials
from pathguard.sandbox.view.home.settings import is_proxy_key, is_switch, paths_in


def carried(host: dict[str, str], home: str) -> dict[str, str]:
    found = {}
    for name, value in host.items():
        if table.names_a_place(name):
            found[name] = value
        elif name in table.VARIABLES or _is_a_setting(name, value):
            cleaned = without_credentials(clean_addresses(value))
            found |= {name: cleaned} if cleaned or not value else {}
    for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME"):  # elsewhere, programs could not write there
        if not contains(home, found.get(name, "")):
            found.pop(name, None)
    return found


def _keys(name: str) -> Iterator[tuple[table.Settings, str]]:
    for kind in (kind for tool in table.TOOLS.values() for kind in tool.settings):
        if kind.prefix and name.upper().startswith(kind.prefix):
            yield kind, name[len(kind.prefix) :].lower().replace("_", "-")


def _is_a_setting(name: str, value: str) -> bool:
    """Unlike a file's keys, a variable's name says what it holds. Only Bundler names a login for its host."""
    for kind, key in _keys(name):
        if is_proxy_key(key) or re.fullmatch(kind.needless, key):
            return False
        if "--" in key and not re.fullmatch(kind.keys, key):
            return is_switch(value)
        return not is_credential_key(key) or value.lower() in ("true", "false", "yes", "no", "0", "1")
    return False


def named_paths(variables: dict[str, str]) -> Iterator[str]:
    for name, value in variables.items():
        if name in table.SEARCH_PATHS:
            yield from value.split(":")
        elif name == "GOPROXY" or any(
            re.fullmatch(kind.reads.replace(r"\.", "-"), key) for kind, key in _keys(name)
        ):
            yield from paths_in(value)
