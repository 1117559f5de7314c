"""The kinds of value that a policy key takes. Each parser raises ValueError with the cure."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pathguard.base.display import quoted
from pathguard.policy.globs import GlobError
from pathguard.policy.patterns import Pattern


def nearest(word: str, choices: Iterable[str]) -> str:
    from difflib import get_close_matches

    return get_close_matches(word.lower().replace("-", "_"), list(choices), n=1, cutoff=0)[0]


def items(value: object) -> tuple[object, ...]:
    """A list, where one item alone means a list of one."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return tuple(value)
    return (value,)


def strings(value: object) -> tuple[str, ...]:
    found = []
    for item in items(value):
        text = os.fspath(item) if isinstance(item, os.PathLike) else item
        if not isinstance(text, str):
            raise ValueError(f'expected a list of strings, such as ["a", "b"], but found {item!r:.80}')
        if not text.strip():
            raise ValueError("an entry is empty")
        if "\0" in text:
            raise ValueError(f"{quoted(text)} holds a NUL character")
        found.append(text)
    return tuple(found)


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"expected true or false, without quotes, but found {value!r:.80}")
    return value


def variable_names(value: object) -> tuple[str, ...]:
    found = strings(value)
    for name in found:
        if not re.fullmatch(r"[\w*]+", name):
            # What follows "=" may be a secret.
            shown = quoted(name.partition("=")[0] + "=..." * ("=" in name))
            raise ValueError(f'{shown} is not a variable\'s name, such as "DATABASE_URL" or "NODE_*"')
    return found


class Assignment(NamedTuple):
    name: str
    value: str

    def __str__(self) -> str:
        return f"{self.name}=..."  # the value may be a secret


def assignments(value: object) -> tuple[Assignment, ...]:
    if isinstance(value, list | tuple) and all(isinstance(item, Assignment) for item in value):
        value = dict(value)
    if not isinstance(value, Mapping):
        raise ValueError('expected a table, such as {NAME = "value"}')
    for name, text in value.items():
        if not isinstance(name, str) or not name or "=" in name or "\0" in name:
            raise ValueError(f"{quoted(str(name).partition('=')[0])} is not a variable's name")
        if not isinstance(text, str) or "\0" in text:
            raise ValueError(f"the value of {quoted(name)} must be a string in quotes, without NUL")
    return tuple(map(Assignment._make, value.items()))


def full_paths(value: object) -> tuple[str, ...]:
    found = strings(value)
    for path in found:
        if not path.startswith(("/", "~/")):
            raise ValueError(f"{quoted(path)} must start with / or ~/")
    return found


def hosts(value: object) -> tuple[str, ...]:
    if found := strings(value):
        from pathguard.policy.hosts import parse_rules

        parse_rules(found)
    # A pasted URL may hold a password, which the policy's listings and records must not.
    return tuple(re.sub(r"//[^/]*@", "//", entry) if "@" in entry[1:] else entry for entry in found)


class SecretRule(NamedTuple):
    name: str
    hosts: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.name}={','.join(self.hosts)}"


def secret_rules(value: object) -> tuple[SecretRule, ...]:
    """No error quotes an entry, since people put the secret itself there by mistake."""
    if isinstance(value, list | tuple) and all(isinstance(item, SecretRule) for item in value):
        value = dict(value)
    if not isinstance(value, Mapping):
        raise ValueError('expected a table of names and their hosts, such as {GITHUB_TOKEN = ["@github"]}')
    if not all(isinstance(name, str) and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name in value):
        raise ValueError("a secret is named by its variable, such as GITHUB_TOKEN")
    return tuple(SecretRule(name, _hosts_for_secret(name, entries)) for name, entries in value.items())


def _hosts_for_secret(name: str, entries: object) -> tuple[str, ...]:
    from pathguard.policy.hosts import PRESETS, parse_rules

    cure = f'Name the hosts that may get it, such as "api.example.com", or one of {", ".join(PRESETS)}'
    try:
        rules = parse_rules(found := hosts(entries))
    except ValueError:
        rules = []
    if any(re.fullmatch(r"\*(\.[^.]+)?", rule.host) for rule in rules):
        raise ValueError(
            f"{name} cannot be for every host, since a command could then send it anywhere. {cure}"
        )
    # A token is a valid name too, but has neither a dot nor a port.
    if not rules or not all(re.search(r"[.:@]|^localhost$", entry) for entry in found):
        raise ValueError(f"{name} needs a list of hosts, and takes its value from the environment. {cure}")
    return found


def ports(value: object) -> tuple[int, ...]:
    found = []
    for item in items(value):
        port = int(item) if isinstance(item, str) and re.fullmatch(r"\s*[0-9]{1,5}\s*", item) else item
        if not isinstance(port, int) or isinstance(port, bool) or not 0 < port < 65536:
            raise ValueError(f"expected a port, which is a number from 1 to 65535, but found {item!r:.80}")
        found.append(port)
    return tuple(found)


def duration(value: object) -> float | None:
    units = {"": 1, "s": 1, "sec": 1, "ms": 0.001, "m": 60, "min": 60, "h": 3600, "d": 86400}
    return _quantity(value, units, 'a time above zero, such as 30, "90s", "10m" or "2h"')


def size(value: object) -> int | None:
    units = {
        letter + ending: 1024.0**power for power, letter in enumerate("kmgt", 1) for ending in ("", "b", "ib")
    }
    number = _quantity(value, units | {"": 1, "b": 1}, 'a size above zero, such as "512M" or "4G"')
    return None if number is None else max(1, int(number))


def count(value: object) -> int | None:
    number = _quantity(value, {"": 1}, "a whole number above zero")
    if number is not None and not number.is_integer():
        raise ValueError(f"expected a whole number, but found {value!r}")
    return None if number is None else int(number)


def _quantity(value: object, units: Mapping[str, float], expected: str) -> float | None:
    if value is None:
        return None
    number = 0.0
    if isinstance(value, int | float) and not isinstance(value, bool) and value < 2**62:
        number = float(value)
    elif isinstance(value, str) and (
        match := re.fullmatch(r"\s*([0-9]*\.?[0-9]+)\s*([a-z]*)\s*", value.lower())
    ):
        number = float(match[1]) * units.get(match[2], 0)
    if not 0 < number < 2**62:
        raise ValueError(f"expected {expected}, but found {value!r:.80}")
    return number


def patterns(value: object) -> tuple[str, ...]:
    found = strings(value)
    for text in found:
        try:
            _refuse_likely_mistake(text)
            Pattern(text, "")
        except GlobError as error:
            raise ValueError(f"{quoted(text)} is not a valid pattern: {error}") from None
    return found


def _refuse_likely_mistake(text: str) -> None:
    """Git takes all of these, and silently matches nothing, which in a deny list exposes the file."""
    sign, body = ("!", text[1:]) if text.startswith("!") else ("", text)

    def mistake(cause: str, cure: str) -> GlobError:
        return GlobError(f"{cause}; did you mean {quoted(sign + cure)}?")

    if not body.isprintable() and re.search(r"[\x00-\x1f]", body):
        raise GlobError("it holds a control character; write one pattern a string, with / between folders")
    if body != body.lstrip():
        raise mistake("it starts with a space", body.lstrip())
    if text.startswith("#"):
        raise mistake("# starts a comment", "\\" + body)
    if body.startswith("~/"):
        raise mistake("patterns start at each root, not at the home folder", body[2:])
    if ".." in body.split("/"):
        raise GlobError("patterns start at each root, and cannot hold '..'")
    if "." in body.split("/") or "//" in body:
        cure = os.path.normpath("/" + body.lstrip("/")).rstrip("/") or "/*"
        raise mistake("no path has '.' or '' as a name", cure + "/" * body.endswith("/"))
    if body == "/":
        raise mistake("it names the root itself", "/*")
    if "\\" in body and re.search(r"\\\w", body.replace("\\\\", "")):
        raise mistake("folders are separated by /", body.replace("\\", "/"))
    if "{" in body and (braces := re.search(r"(?<!\\)\{([^{}]*,[^{}]*)\}", body)):
        each = [sign + body[: braces.start()] + word + body[braces.end() :] for word in braces[1].split(",")]
        raise GlobError(f"gitignore syntax has no braces; did you mean {', '.join(map(quoted, each))}?")
