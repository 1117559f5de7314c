"""The MCP server in Codex's config.toml."""

import re
import tomllib
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from pathguard.agents.setup import entries
from pathguard.agents.setup.errors import SettingsError
from pathguard.agents.setup.jsonc import Route, newline_of
from pathguard.agents.setup.receipts import Receipt

_TABLE = "mcp_servers"
_FLOAT = str  # values are only compared, and as a float nan differs from itself
_HEADER = f"[{_TABLE}.{entries.SERVER}]"
# The table or one below it, with the blank line above and its keys.
_BLOCK = re.compile(
    rf"(?:\r?\n){{0,2}}^\[{_TABLE}\.{entries.SERVER}(?:\.[\w.-]+)?\](?:\r?\n[^\r\n#\[][^\r\n]*)*",
    re.MULTILINE,
)


class TomlSettings:
    """The table comes and goes as plain text where it can: tomlkit would take the comments below with it."""

    def __init__(self, text: str, receipt: Receipt) -> None:
        self.text = self._original = text
        self._receipt = receipt
        try:
            self._values = tomllib.loads(text, parse_float=_FLOAT)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise SettingsError(f"not valid TOML: {error}") from None

    def get(self, route: Route) -> object:
        value: object = self._values
        for key in route:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def add_server(self, root: str | None) -> None:
        if not isinstance(self._values.get(_TABLE, {}), dict):
            raise SettingsError(f"{_TABLE} must be a table")
        old = self.get((_TABLE, entries.SERVER))
        entry = entries.server_entry(root, old)

        def change(values: Any) -> None:
            servers = values.setdefault(_TABLE, {})
            if old is None:
                servers[entries.SERVER] = entry
            for key, value in entry.items():
                if servers[entries.SERVER][key] != value:
                    servers[entries.SERVER][key] = value

        newline = newline_of(self.text)
        block = f"{_HEADER}\n{tomlkit.dumps(entry).rstrip()}".replace("\n", newline)
        body = re.sub(r"\r?\n\Z", "", self.text)
        appended = body + newline * 2 + block + self.text[len(body) :] if self.text else block + newline
        self._become(change, self.text, appended)

    def has_server(self) -> bool:
        return entries.server_flags(self.get((_TABLE, entries.SERVER))) is not None

    def remove_server(self) -> None:
        if self.has_server():
            self._become(lambda values: values[_TABLE].pop(entries.SERVER), _BLOCK.sub("", self.text))

    def remainder(self) -> str | None:
        """The text after a removal, or None if the file held nothing else."""
        return self.text if self.text.strip() or self.text == self._original else self._receipt.get("blank")

    def note_blank(self) -> None:
        if not self._original.strip():
            self._receipt["blank"] = self._original

    def _become(self, change: Callable[[Any], object], *candidates: str) -> None:
        """Take the first text that means just what `change` asks for, with tomlkit's as the last."""
        wanted = deepcopy(self._values)
        change(wanted)
        text = next((text for text in candidates if _means(text, wanted)), None)
        if text is None:
            try:
                document = tomlkit.parse(self.text)
                change(document)
                text = document.as_string()
            except (TOMLKitError, ValueError):
                text = self.text
            if not _means(text, wanted):
                raise SettingsError(f"cannot edit {_TABLE} as it is laid out; give each server a [table]")
        self.text, self._values = text, wanted


def _means(text: str, wanted: dict[str, Any]) -> bool:
    try:
        found = tomllib.loads(text, parse_float=_FLOAT)
    except tomllib.TOMLDecodeError:
        return False
    return {_TABLE: {}} | found == {_TABLE: {}} | wanted
