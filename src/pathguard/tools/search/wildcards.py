"""Glob patterns as minimatch reads them, matched one folder at a time."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from pathguard.guard.globbing import Glob
from pathguard.guard.tree import Folder
from pathguard.policy import globs
from pathguard.tools.results import ToolError

MAX_ALTERNATIVES = 256
MAX_GLOB_CHARS = 4096
# An escape is matched too, so that what it escapes opens no group.
_INNERMOST_GROUP = re.compile(
    r"""\\.
    | \{ (?P<list> (?:\\.|[^\\{},])*+ , (?:\\.|[^\\{}])*+ ) \}
    | \{ (?P<first> -?[0-9]{1,9} ) \.\. (?P<last> -?[0-9]{1,9} ) \}
    | \{ (?P<letters> [a-z]\.\.[a-z] | [A-Z]\.\.[A-Z] ) \}
    | (?P<kind> [@?*+!] ) \( (?P<choices> (?:\\.|[^\\()/])*+ ) \)""",
    re.VERBOSE | re.DOTALL,
)


def expand(pattern: str) -> list[str]:
    """The plain globs that `{a,b}`, `{1..3}`, `@(a|b)` and `?(a|b)` stand for."""
    if len(pattern) > MAX_GLOB_CHARS:
        raise ToolError(f"A glob may have at most {MAX_GLOB_CHARS:,} characters.")
    plain, pending = [], {pattern}
    while pending:
        text = pending.pop()
        group = next((found for found in _INNERMOST_GROUP.finditer(text) if found.lastgroup), None)
        if group is None:
            plain.append(text)
        else:
            pending.update(text[: group.start()] + choice + text[group.end() :] for choice in _choices(group))
        if len(plain) + len(pending) > MAX_ALTERNATIVES:
            raise ToolError(f"A glob may have at most {MAX_ALTERNATIVES} alternatives. Use * or [a-z].")
    return sorted(set(plain))


def _choices(group: re.Match[str]) -> list[str]:
    if group["list"]:
        return _split(group["list"], ",")
    if letters := group["letters"]:
        return [chr(code) for code in range(ord(min(letters[::3])), ord(max(letters[::3])) + 1)]
    if group["first"]:
        ends = group["first"], group["last"]
        width = max(map(len, ends)) if any(re.match("-?0.", end) for end in ends) else 0
        low, high = sorted(map(int, ends))
        return [f"{number:0{width}}" for number in range(low, high + 1)[: MAX_ALTERNATIVES + 1]]
    if group["kind"] not in "@?":
        raise ToolError(
            f"{group['kind']}(...) is not supported in a glob. Use {{a,b}} for a choice, excludePatterns "
            "to leave names out, or \\( for the character itself."
        )
    return _split(group["choices"], "|") + ([""] if group["kind"] == "?" else [])


def _split(text: str, separator: str) -> list[str]:
    parts = [""]
    for token in re.findall(r"(?s)\\?.", text):
        if token == separator:
            parts.append("")
        else:
            parts[-1] += token
    return parts


def _compile(plain: str) -> Glob:
    segments = plain.split("/")
    if ".." in segments:
        raise ToolError("A glob matches names below `path`, so it cannot hold '..'. Change `path` instead.")
    return Glob("/".join(map(_literal_if_malformed, segments)))


def _literal_if_malformed(segment: str) -> str:
    try:
        globs.tokens(segment)
    except globs.GlobError:
        return segment.replace("\\", "\\\\").replace("[", "\\[")
    return segment


class _Progress(NamedTuple):
    """How far each alternative of one pattern has got."""

    states: list[tuple[Glob, frozenset[int]]]
    negated: bool


class Selection:
    """What any of some patterns match, as seen from one folder."""

    def __init__(self, patterns: list[_Progress]) -> None:
        self._patterns = [pattern for pattern in patterns if pattern.states or pattern.negated]
        self._is_settled = all(glob.is_settled(at) for states, _ in self._patterns for glob, at in states)

    @classmethod
    def of(cls, patterns: Iterable[str]) -> "Selection":
        compiled, count = [], 0
        for pattern in patterns:
            body = pattern if pattern.startswith("!(") else pattern.lstrip("!")
            states = [(glob, glob.start) for glob in map(_compile, expand(body))]
            compiled.append(_Progress(states, negated=(len(pattern) - len(body)) % 2 == 1))
            count += len(states)
            if count > 4 * MAX_ALTERNATIVES:
                raise ToolError(f"There may be at most {4 * MAX_ALTERNATIVES:,} globs in one call.")
        return cls(compiled)

    @property
    def can_match(self) -> bool:
        return bool(self._patterns)

    def below(self, name: str) -> "Selection":
        if self._is_settled:
            return self
        return Selection(
            [
                _Progress([(glob, inner) for glob, at in states if (inner := glob.below(at, name))], negated)
                for states, negated in self._patterns
            ]
        )

    def matches(self, folder: Folder) -> set[str]:
        found: set[str] = set()
        for states, negated in self._patterns:
            names: set[str] = set()
            for glob, at in states:
                names.update(glob.matches(at, folder))
            found |= {name for name, _ in folder.entries()} - names if negated else names
        return found
