"""A grep pattern: the expression that decides, and the cheap tests that rule text out before it."""

import codecs
import re
import time
from collections.abc import Iterable
from itertools import compress, count

import regex

from pathguard.tools.context import Call
from pathguard.tools.results import ToolError
from pathguard.tools.search.literals import required_literals

SEARCH_SECONDS = 30.0
LINE_SECONDS = 2.0  # a match cannot be interrupted, so this is also how long a cancelled call may run on
MAX_PATTERN_CHARS = 10_000
MAX_NEEDLE_BYTES = 64
_MAX_UNROLLED = 100_000
# UTF-32's marks contain these.
WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# The only characters outside ASCII that match an ASCII letter when case is ignored.
LOOKALIKES = {"i": "\u0130\u0131", "k": "\u212a", "s": "\u017f"}


class OutOfTime(Exception):
    """The search as a whole has had its time."""


class Clock:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._deadline = time.monotonic() + SEARCH_SECONDS

    def check(self) -> None:
        self._call.checkpoint()
        if time.monotonic() > self._deadline:
            raise OutOfTime


class Query:
    """A UTF-8 file can match only if it holds one of `needles` or `lookalikes`, when there are needles."""

    def __init__(self, pattern: str, *, literal: bool, ignore_case: bool) -> None:
        if len(pattern) > MAX_PATTERN_CHARS:
            raise ToolError(f"A pattern may have at most {MAX_PATTERN_CHARS:,} characters.")
        if "\n" in pattern:
            raise ToolError("The pattern is matched within each line, so it cannot hold a line break.")
        if literal:
            pattern = re.escape(pattern)
        self.ignore_case = ignore_case or pattern.startswith("(?i)")
        flags = regex.VERSION0 | (regex.IGNORECASE if self.ignore_case else 0)
        self._expression = _compile(pattern, flags)
        literals = required_literals(pattern.removeprefix("(?i)"), ascii_only=self.ignore_case)
        self._find_literal = regex.compile("|".join(map(re.escape, literals)), flags).search
        self.needles = [text.encode()[:MAX_NEEDLE_BYTES] for text in literals]
        self.lookalikes = []
        if self.ignore_case:
            letters = sorted(LOOKALIKES.keys() & set("".join(literals).lower()))
            self.lookalikes = [char.encode() for letter in letters for char in LOOKALIKES[letter]]
        # As fast as `bytes.find`, and it ignores case without copying the data.
        self._finders = [regex.compile(re.escape(needle), flags).search for needle in self.needles]

    def may_match(self, data: bytes) -> bool:
        if self.lookalikes and not data.isascii() and any(char in data for char in self.lookalikes):
            return True
        for find in self._finders:
            if find(data, concurrent=False):
                return True
        return not self._finders

    def likely(self, lines: list[str]) -> Iterable[int]:
        """The indexes of the lines that are worth giving to `find`."""
        return compress(count(), map(self._find_literal, lines)) if self.needles else range(len(lines))

    def find(self, line: str) -> int | None:
        """Where the first match starts."""
        try:
            match = self._expression.search(line, concurrent=True, timeout=LINE_SECONDS)
        except (TimeoutError, MemoryError):
            raise ToolError(
                f"The pattern timed out: it needs over {LINE_SECONDS:g} s, or too much memory, for one line. "
                "Avoid nested repeats such as (a+)+, or pass literal=true."
            ) from None
        return match.start() if match else None


def _compile(pattern: str, flags: int) -> "regex.Pattern[str]":
    if _unrolled_size(pattern) > _MAX_UNROLLED:
        raise ToolError("The pattern's repeat counts are too large. Use + or * instead.")
    try:
        return regex.compile(pattern, flags)
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise ToolError(
            f"The pattern is not a valid regular expression: {error}. For plain text, pass literal=true."
        ) from None


def _unrolled_size(pattern: str) -> int:
    """An estimate. `regex` compiles a copy for each required repeat, and its time-out does not cover that."""
    groups, last = [0], 0
    for token in re.finditer(r"\\.|\[(?:\\.|[^\]\\])++\]|\{\s*([0-9]{1,100})[0-9,\s]*\}|.", pattern):
        if token[0] == "(":
            groups.append(0)
        elif token[0] == ")" and len(groups) > 1:
            last = groups.pop()
            groups[-1] += last
        elif token[1] or token[0] == "+":
            groups[-1] += last * int(token[1] or 1)
        else:
            last = 1
            groups[-1] += 1
    return sum(groups)
