"""Lists of gitignore patterns: the last line that matches decides."""

import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import cached_property

from pathguard.base.paths import fold
from pathguard.policy import globs
from pathguard.policy.globs import ANY_DEPTH, GlobError


class Origin(Enum):
    """Why a pattern is there. Decisions go by this, and `Pattern.source` is only for showing."""

    USER = auto()
    BUILT_IN = auto()
    GIT = auto()  # the built-in rule on a git folder, whose data commands may write
    POINTED = auto()  # a protected name leads there
    OWN_FILES = auto()


class Pattern:
    """One gitignore line, and where it was written. With `folded`, it matches names given to `fold`."""

    __slots__ = ("folded", "folders_only", "negated", "origin", "segments", "source", "text")

    def __init__(self, text: str, source: str, origin: Origin = Origin.USER, *, folded: bool = True) -> None:
        self.origin = origin
        self.text = text
        self.source = source
        self.folded = folded
        body = _strip_unescaped_spaces(text)
        self.negated = body.startswith("!")
        self.folders_only = body.endswith("/")
        body = body.removeprefix("!").removesuffix("/")
        segments = globs.segments(body.removeprefix("/"))
        if "" in segments:
            raise GlobError("it has an empty name")
        if "/" not in body:
            segments.insert(0, ANY_DEPTH)
        if globs.is_any_depth(segments[-1]):
            segments[-1:] = [ANY_DEPTH, "*"]
        self.segments = [self._normal(segment) for segment in segments]

    def _normal(self, segment: str) -> str:
        if globs.is_any_depth(segment):
            return ANY_DEPTH
        if globs.is_literal(segment):
            return fold(segment) if self.folded else segment
        globs.segment_regex(segment)  # a malformed pattern fails now, not on first use
        if not self.folded:
            return segment
        # Folding the ends of a range would change it; brackets ignore case by a flag.
        return _fold_outside_brackets(segment)

    def regex(self, start: int = 0, end: int | None = None) -> str:
        return globs.path_regex(self.segments[start:end], ignore_case=self.folded)

    @property
    def any_folder(self) -> bool:
        """Whether only the last component of a path matters."""
        return len(self.segments) == 2 and self.segments[0] == ANY_DEPTH

    def __str__(self) -> str:
        return f"{self.text} ({self.source})"


def _strip_unescaped_spaces(text: str) -> str:
    body = text.rstrip(" ")
    escaped = (len(body) - len(body.rstrip("\\"))) % 2 == 1
    return body + " " if escaped and body != text else body


def _fold_outside_brackets(segment: str) -> str:
    done, run = "", ""
    for token in globs.tokens(segment):
        if token[0] == "[":
            done, run = done + fold(run) + _composed(token), ""
        else:
            run += token if token.isascii() else token[-1]  # folding could drop what a backslash escapes
    return done + fold(run)


def _composed(text: str) -> str:
    if text.isascii():
        return text
    from unicodedata import normalize

    return normalize("NFC", text)


class _Wildcards:
    """Expressions that are tried all at once, and one by one only if one of them matches."""

    def __init__(self, expressions: dict[int, str]) -> None:
        self._expressions = expressions
        self._compiled: dict[int, re.Pattern[str]] = {}
        self.any_match = re.compile("|".join(expressions.values()) or "(?!)").fullmatch

    def matching(self, subject: str) -> list[int]:
        if not self._compiled:
            self._compiled = {index: re.compile(text) for index, text in self._expressions.items()}
        return [index for index, regex in self._compiled.items() if regex.fullmatch(subject)]


class PatternList:
    def __init__(self, patterns: Iterable[Pattern]) -> None:
        self.patterns = list(patterns)
        self._names: dict[str, list[int]] = {}
        self._paths: dict[str, list[int]] = {}
        self._wild: list[int] = []
        for index, pattern in enumerate(self.patterns):
            if pattern.any_folder and globs.is_literal(pattern.segments[1]):
                self._names.setdefault(pattern.segments[1], []).append(index)
            elif all(map(globs.is_literal, pattern.segments)):
                self._paths.setdefault("/".join(pattern.segments), []).append(index)
            else:
                self._wild.append(index)

    @cached_property
    def _wildcards(self) -> tuple[_Wildcards, _Wildcards]:
        wild = [(index, self.patterns[index]) for index in self._wild]
        return (
            _Wildcards({index: pattern.regex(1) for index, pattern in wild if pattern.any_folder}),
            _Wildcards({index: pattern.regex() for index, pattern in wild if not pattern.any_folder}),
        )

    def last_match(self, folder: str, name: str, is_folder: bool) -> Pattern | None:
        """The line that decides on `folder + name`. `folder` is empty or ends in a slash.

        The caller deals with parents: what lies in a matched folder is matched, whatever this says.
        """
        path = folder + name
        found = self._names.get(name, []) + self._paths.get(path, [])
        if self._wild:
            on_names, on_paths = self._wildcards
            if on_names.any_match(name + "/"):
                found += on_names.matching(name + "/")
            if on_paths.any_match(path + "/"):
                found += on_paths.matching(path + "/")
        for index in sorted(found, reverse=True) if found else ():
            if is_folder or not self.patterns[index].folders_only:
                return self.patterns[index]
        return None

    @cached_property
    def _parents(self) -> list[tuple[re.Pattern[str], Pattern]]:
        parents: list[tuple[re.Pattern[str], Pattern]] = []
        for pattern in self.patterns:
            if pattern.negated and not pattern.folders_only:  # which may lift earlier ones whole
                parents = [
                    each for each in parents if pattern.segments not in ([ANY_DEPTH, "*"], each[1].segments)
                ]
            ends = range(2 if pattern.segments[0] == ANY_DEPTH else 1, len(pattern.segments))
            if ends and not pattern.negated:
                parents.append((re.compile("|".join(pattern.regex(0, end) for end in ends)), pattern))
        return parents

    def reaching_below(self, path: str) -> Pattern | None:
        """A line that names `path` as a folder on the way to what it matches."""
        return next((pattern for regex, pattern in self._parents if regex.fullmatch(path + "/")), None)


class Clues:
    """Text that a path must hold for any of some patterns to match it, or one of its parents."""

    def __init__(self, patterns: Iterable[Pattern]) -> None:
        names, fragments = set(), set()
        for pattern in patterns:
            if pattern.negated:
                continue
            telling = [segment for segment in pattern.segments if globs.longest_literal(segment)]
            if telling and globs.is_literal(telling[-1]):
                names.add(telling[-1])
            else:
                fragments.add(globs.longest_literal(telling[-1]) if telling else "")
        self.names = frozenset(names)
        self.find_fragment = re.compile(
            "|".join(map(re.escape, sorted(fragments))) if fragments else "\0"
        ).search

    def found_in(self, folded_path: str) -> bool:
        return not self.names.isdisjoint(folded_path.split("/")) or bool(self.find_fragment(folded_path))
