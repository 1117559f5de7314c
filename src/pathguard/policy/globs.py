"""Wildcards as regular expressions that cannot run away.

Every wildcard but the last commits to its first match. That loses no match, and leaves nothing to
backtrack into. (`fnmatch` knows no `**` or escapes, and `pathspec` is slow to import and backtracks.)
"""

import re
from collections.abc import Iterator, Sequence

ANY_DEPTH = "**"
_FOLDERS = "(?:[^/]+/)*"
_NOTHING = "(?!)"
_MEMBER = r"(?:\\.|[^\]\\])"  # one character in brackets
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


class GlobError(ValueError):
    """A wildcard pattern is malformed."""


def is_literal(segment: str) -> bool:
    return not ("*" in segment or "?" in segment or "[" in segment or "\\" in segment)


def is_any_depth(segment: str) -> bool:
    """Git reads any longer run of stars as two."""
    return len(segment) > 1 and not segment.strip("*")


def has_malformed_class(pattern: str) -> bool:
    """Such as `[[:Alpha:]]`, which keeps the whole pattern from matching."""
    return "[:" in pattern and any(
        token[0] == "[" and _bracket_regex(token) == _NOTHING for token in _each_token(pattern)
    )


def escape(text: str) -> str:
    """A pattern that matches exactly `text`."""
    return "".join(f"\\{char}" if char in "*?[\\ {" else char for char in text)


def segments(pattern: str) -> list[str]:
    """Split at each slash, escaped or not, except one in brackets, as in `[^/]*`."""
    if "[" not in pattern and "\\" not in pattern:
        return pattern.split("/")
    found = [""]
    for token in _each_token(pattern):
        if token == "\\/" and is_any_depth(found[-1]):
            found[-1:] = ["*", ANY_DEPTH, ""]  # git then wants at least one folder
        elif token in ("/", "\\/"):
            found.append("")
        else:
            found[-1] += token
    return found


def tokens(segment: str) -> list[str]:
    """Split one segment into runs of stars and tokens that each match one character."""
    found: list[str] = []
    for token in _each_token(segment):
        if token != "*" or found[-1:] != ["*"]:
            found.append(token)
    return found


def _each_token(pattern: str) -> Iterator[str]:
    start = 0
    while start < len(pattern):
        end = start + 1
        if pattern[start] == "\\":
            end += 1
            if end > len(pattern):
                raise GlobError("it ends in a backslash that escapes nothing")
        elif pattern[start] == "[":
            end = _bracket_end(pattern, start)
        yield pattern[start:end]
        start = end


def _bracket_end(segment: str, start: int) -> int:
    members = rf"(?:\](?:-{_MEMBER})?)?+(?:\[:[a-z]+:\]|{_MEMBER}(?:-{_MEMBER})?)*+"
    match = re.compile(rf"(?s)\[[!^]?+{members}\]").match(segment, start)
    if match is None:
        raise GlobError("a [ is never closed (write \\[ for the character itself)")
    return match.end()


def longest_literal(segment: str) -> str:
    """The longest text that every match of `segment` contains."""
    runs = [""]
    for token in tokens(segment):
        if token[0] in "*?[":
            runs.append("")
        else:
            runs[-1] += token[-1]
    return max(runs, key=len)


def segment_regex(segment: str, *, ignore_case: bool = False) -> str:
    """The expression for one component of a path."""
    pieces = [""]
    for token in tokens(segment):
        if token == "*":
            pieces.append("")
        elif token == "?":
            pieces[-1] += "[^/]"
        elif token[0] == "[":
            pieces[-1] += f"(?i:{_bracket_regex(token)})" if ignore_case else _bracket_regex(token)
        else:
            pieces[-1] += re.escape(token[-1])
    return _join(pieces, "[^/]*")


def path_regex(segments: Sequence[str], *, ignore_case: bool = False) -> str:
    """The expression for a whole path, which must be given with a slash after its last component."""
    pieces = [""]
    for segment in segments:
        if segment == ANY_DEPTH:
            pieces.append("")
        else:
            pieces[-1] += segment_regex(segment, ignore_case=ignore_case) + "/"
    return _join(pieces, _FOLDERS)


def _join(pieces: list[str], wildcard: str) -> str:
    if len(pieces) == 1:
        return pieces[0]
    middle = "".join(f"(?>{wildcard}?{piece})" for piece in pieces[1:-1])
    return f"{pieces[0]}{middle}{wildcard}{pieces[-1]}"


def _bracket_regex(token: str) -> str:
    negated = token[1] in "!^"
    members = ""
    for member in re.compile(r"(?s)\[:([a-z]+):\]|(\\?.)(?:-(\\?.))?").finditer(
        token, 1 + negated, len(token) - 1
    ):
        name, low, high = member.groups()
        if low == "[" and _opens_a_class(token, member.start()):
            return _NOTHING  # as in git
        if name:
            if name not in _CLASSES:
                raise GlobError(f"[:{name}:] is not a character class")
            members += _CLASSES[name]
        elif high and high[-1] >= low[-1]:
            members += f"{re.escape(low[-1])}-{re.escape(high[-1])}"
        else:
            members += re.escape(low[-1])
    return f"[^/{members}]" if negated else f"(?!/)[{members}]"


def _opens_a_class(token: str, at: int) -> bool:
    return token.startswith("[:", at) and token.endswith(":]", at + 2, token.index("]", at) + 1)
