"""Finding a model's lines among a file's lines, and saying why that failed."""

import difflib
import re
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, islice
from typing import NamedTuple

from pathguard.lines.spans import bare
from pathguard.tools.text import readable

MAX_LISTED = 10
_SHOWN_LINES = 20
_SHOWN_CHARS = 200
_COMPARED_LINES = 500
_PLAIN = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u2018\u2019\u201a\u201b", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
)


class Tolerance(NamedTuple):
    ignored: str
    key: Callable[[str], str]


EXACT = Tolerance("line endings", bare)
INDENTATION = Tolerance("indentation", str.strip)
TOLERANCES = (
    Tolerance("trailing whitespace", str.rstrip),
    INDENTATION,
    Tolerance(
        "spacing and the style of quotes and dashes", lambda line: " ".join(line.translate(_PLAIN).split())
    ),
)


class _Index:
    """Lines joined again after folding, since `str.find` stays linear on repetitive text."""

    def __init__(self, lines: Sequence[str], tolerance: Tolerance) -> None:
        keys = list(map(tolerance.key, lines))
        self.text = _joined(keys)
        self.offsets = array("q", accumulate((len(key) + 1 for key in keys), initial=0))

    @cached_property
    def backwards(self) -> str:
        return self.text[::-1]  # `str.rfind` can take quadratic time


def _joined(keys: Sequence[str]) -> str:
    return readable("\n".join(["", *keys, ""]))


class Finder:
    """Searches for runs of whole lines. Positions count from 0. U+FFFD matches an undecodable byte."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.lines = lines
        self._indexes: dict[Tolerance, _Index] = {}

    def fits(self, wanted: Sequence[str], at: int, tolerance: Tolerance = EXACT) -> bool:
        if not 0 <= at <= len(self.lines) - len(wanted):
            return False
        key = tolerance.key
        return all(readable(key(self.lines[n])) == readable(key(line)) for n, line in enumerate(wanted, at))

    def find(
        self, wanted: Sequence[str], start: int = 0, tolerance: Tolerance = EXACT, limit: int = MAX_LISTED + 1
    ) -> list[int]:
        index = self._index(tolerance)
        needle = _joined([tolerance.key(line) for line in wanted])
        offsets = occurrences(index.text, needle, index.offsets[min(start, len(self.lines))], limit)
        return [bisect_left(index.offsets, offset) for offset in offsets]

    def find_tolerantly(self, wanted: Sequence[str], start: int = 0) -> tuple[list[int], Tolerance]:
        """The matches under the strictest tolerance that has any."""
        for tolerance in TOLERANCES:
            if found := self.find(wanted, start, tolerance):
                break
        return found, tolerance

    def find_around(self, wanted: Sequence[str], at: int) -> list[int]:
        """The closest exact match on each side of `at`, the closer one first."""
        index = self._index(EXACT)
        needle = _joined([bare(line) for line in wanted])
        last = len(index.text) - len(needle)
        start = max(0, last - index.offsets[min(at, len(self.lines))] + 1)
        behind = occurrences(index.backwards, needle[::-1], start, 1)
        found = self.find(wanted, at, limit=1) + [bisect_left(index.offsets, last - n) for n in behind]
        return sorted(found, key=lambda position: abs(position - at))

    def _index(self, tolerance: Tolerance) -> _Index:
        if tolerance not in self._indexes:
            self._indexes[tolerance] = _Index(self.lines, tolerance)
        return self._indexes[tolerance]


def occurrences(text: str, needle: str, start: int = 0, limit: int = MAX_LISTED + 1) -> list[int]:
    """The first few offsets of `needle`, overlapping ones too."""
    found: list[int] = []
    while len(found) < limit and (offset := text.find(needle, start)) >= 0:
        found.append(offset)
        start = offset + 1
    return found


def listed(positions: Sequence[int]) -> str:
    numbers = [str(position + 1) for position in positions[:MAX_LISTED]]
    if len(positions) > MAX_LISTED:
        numbers.append("more")
    return f"lines {', '.join(numbers[:-1])} and {numbers[-1]}"


def longest_words(text: str) -> list[str]:
    """A few pieces of `text` that no tolerance alters, so every match holds them."""
    return sorted(dict.fromkeys(re.findall(r"[A-Za-z0-9_]{1,64}", text)), key=len, reverse=True)[:8]


def nearest(lines: Sequence[str], wanted: Sequence[str]) -> str:
    """For an error: the part of the file that is most like `wanted`, with `!` on the lines that differ."""
    if not lines:
        return "The file is empty."
    keys = [line.strip() for line in wanted]
    start = _most_shared(lines, keys)
    if start is None:
        start = _most_alike(lines, keys)
    if start is None:
        return "Nothing in the file is like it. Read the file again."
    span = range(max(start, 0), min(start + len(keys), len(lines)))
    differing = {n for n in span if readable(lines[n].strip()) != keys[n - start]}
    first = max(span.start, min(differing, default=0) - _SHOWN_LINES // 2)
    shown = [
        f"{'!' if n in differing else ' '}{n + 1:>6}\t{clipped(lines[n])}"
        for n in range(first, min(first + _SHOWN_LINES, span.stop))
    ]
    return "\n".join(["The nearest text, with ! where it differs:", *shown])


def clipped(line: str) -> str:
    line = readable(bare(line))
    return line if len(line) <= _SHOWN_CHARS else line[:_SHOWN_CHARS] + " [cut]"


def _most_shared(lines: Sequence[str], keys: Sequence[str]) -> int | None:
    # Lines such as "}" are everywhere, and say nothing of the place.
    telling = {key: n for n, key in reversed(list(enumerate(keys))) if len(key) > 3}
    votes: Counter[int] = Counter()
    for n, key in enumerate(map(str.strip, lines)):
        if key in telling:
            votes[n - telling[key]] += len(key)
    return votes.most_common(1)[0][0] if votes else None


def _most_alike(lines: Sequence[str], keys: Sequence[str]) -> int | None:
    probe = max(keys, key=len)
    candidates = list(range(min(len(lines), _COMPARED_LINES)))
    for word in longest_words(probe):
        candidates += islice((n for n, line in enumerate(lines) if word in line), _COMPARED_LINES // 8)
    positions = {lines[n].strip()[:_SHOWN_CHARS]: n for n in sorted(set(candidates), reverse=True)}
    best = difflib.get_close_matches(probe[:_SHOWN_CHARS], positions, n=1, cutoff=0.3)
    return positions[best[0]] - keys.index(probe) if best else None
