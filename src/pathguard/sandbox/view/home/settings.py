"""A tool's settings, less their credentials."""

import os
import re
from collections.abc import Callable, Collection, Iterator

from pathguard.base.cures import Grantable, allow_command
from pathguard.base.display import quoted
from pathguard.base.errors import PolicyError
from pathguard.base.settings_files import read_settings_file
from pathguard.sandbox.view.home import formats
from pathguard.sandbox.view.home.formats import Node, Table
from pathguard.sandbox.view.home.redaction import (
    REMOVED,
    clean_addresses,
    holds_credential,
    is_clean,
    is_credential_key,
    surely_names_credential,
)
from pathguard.sandbox.view.home.table import Format, Settings
from pathguard.sandbox.view.standins import Remark, StandIn, When

_SWITCH = r"(?i)true|false|yes|no|on|off|always|never|auto|[0-9]{0,4}"
_REFERENCE = r"\$\{?(?:env\.)?(\w+)\??\}?"
_PROXY = r"(.*[-.])?((no|https?-?)?prox(y|ies)|non-proxy-hosts)([-.].*)?"
_MOST_NAMED = 5
_EMPTY = {Format.XML: b"<settings/>\n"}


class Concealed(str):
    """A value in which each credential is a stand-in."""


class Sieve:
    """Sorts one file's keys. `given` are the variables that a command has, to which a value may refer."""

    def __init__(self, kind: Settings, given: Collection[str] = ()) -> None:
        self._kind = kind
        self._given = given
        self.carried: list[tuple[str, str]] = []
        self.had_credentials = False
        self.left_out: list[str] = []

    def sift(self, node: Node, key: str = "") -> Node | None:
        if isinstance(node, Table):
            entries = [(name, self._sift_entry(key, name, value)) for name, value in node.entries]
            kept = [(name, value) for name, value in entries if value is not None]
            return Table(kept) if kept or node.is_section or not key else None
        if isinstance(node, list):
            if holds_credential(
                " " + clean_addresses(" ".join(each for each in node if isinstance(each, str)))
            ):
                self.left_out.append(key)  # as a command's words, they may hold one together
                return None
            items = [item for each in node if (item := self.sift(each, key)) is not None]
            return items if items or not node else None
        return self._sift_value(node, key)

    def _sift_entry(self, above: str, name: str, value: Node) -> Node | None:
        if not is_clean(name) or re.match(r"//[^/]*@", name):
            self.had_credentials = True
            return None
        if isinstance(value, Table) and value.is_section:
            return self.sift(value, above)
        return self.sift(value, ".".join(filter(None, (above, normalised(name)))))

    def _sift_value(self, value: str | float, key: str) -> str | float | None:
        text = str(value)
        if isinstance(value, Concealed):
            return text
        bare = text.strip("\"'")
        if re.fullmatch(self._kind.keys, key) and not surely_names_credential(key):
            cleaned = clean_addresses(text)
            self.had_credentials |= cleaned != text
            if not holds_credential(cleaned):
                self.left_out += [key] * (REMOVED in cleaned)
                self.carried.append((key, cleaned.strip("\"'")))
                return cleaned if isinstance(value, str) else value
        elif is_proxy_key(key) or re.fullmatch(self._kind.needless, key):
            return None
        elif (reference := re.fullmatch(_REFERENCE, bare)) and reference[1] in self._given:
            return value
        elif is_credential_key(key) and bare.lower() not in ("true", "false", "yes", "no", "0", "1"):
            self.had_credentials = True
            return None
        elif re.fullmatch(r"[a-z0-9.:/@-]+", key) and (is_switch(bare) or self._is_choice(key, bare)):
            return value
        self.left_out.append(key)
        return None

    def _is_choice(self, key: str, value: str) -> bool:
        """A plain word, for one of the tool's own keys. Where users make keys up, it could be a password."""
        is_tools_own = self._kind.prefix and not key.startswith(("env.", "vars.", "bundle-"))
        return bool(is_tools_own and re.fullmatch(r"[a-z]{1,10}(-[a-z]{1,10})?", value))

    def moves(self) -> dict[str, str]:
        return {self._kind.moves[key]: value for key, value in self.carried if key in self._kind.moves}

    def named_paths(self) -> Iterator[str]:
        for key, value in self.carried:
            if re.fullmatch(self._kind.reads, key):
                yield from paths_in(value)


def is_switch(value: str) -> bool:
    return re.fullmatch(_SWITCH, value) is not None


def is_proxy_key(key: str) -> bool:
    """Commands have pathguard's proxy, which goes through the user's."""
    return re.fullmatch(_PROXY, key) is not None


def normalised(name: str) -> str:
    name = name.strip("\"'").removesuffix("[]")
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "-", name).replace("_", "-").lower().strip("-")


def paths_in(value: str) -> list[str]:
    words = [re.sub(r"^(\w+[+=])?file:(//)?", "", word) for word in (value, *re.split(r"[\s,|]+", value))]
    return [expanded for word in words if (expanded := expand(word)).startswith("/")]


def expand(path: str) -> str:
    return os.path.expanduser(re.sub(r"^\$(HOME|\{(env\.)?HOME\}|\{user\.home\})", "~", path))


def copy_of(
    source: str,
    path: str,
    sieve: Sieve,
    format: Format,
    conceal: Callable[[Table], Table] = lambda tree: tree,
) -> StandIn:
    """What a command gets at `path`, in place of the file `source`."""
    name, whole = quoted(source), allow_command(Grantable.READ, source)
    try:
        if format is Format.SCRIPT:
            cause = f"is a script, and could hold credentials. To show it, the user can run {whole}."
        else:
            tree = sieve.sift(conceal(formats.parse(format, read_settings_file(source) or b"")))
            assert isinstance(tree, Table)
            return StandIn(path, formats.dump(format, tree), tuple(_remarks(sieve, name, whole)))
    except PolicyError as error:
        cause = f"cannot be read ({str(error).rpartition(': ')[2]})."
    except (ValueError, RecursionError):
        cause = "is malformed, so its credentials cannot be told apart. The user can mend it."
    remark = Remark(When.ALWAYS, f"The command ran without the settings in {name}, which {cause}")
    return StandIn(path, _EMPTY.get(format, b""), (remark,))


def _remarks(sieve: Sieve, name: str, whole: str) -> Iterator[Remark]:
    cure = f"To show the whole file, with any credentials in it, the user can run {whole}."
    if keys := list(dict.fromkeys(sieve.left_out)):
        named = ", ".join(quoted(key) for key in keys[:_MOST_NAMED]) + " and more" * (len(keys) > _MOST_NAMED)
        yield Remark(
            When.ALWAYS,
            f"The command got {name} without all or part of {named}, which could hold credentials. {cure}",
        )
    elif sieve.had_credentials:
        lending = "A registry's login works only while its host is allowed."
        yield Remark(When.LOGIN_FAILURE, f"The command got {name} without its credentials. {lending} {cure}")
