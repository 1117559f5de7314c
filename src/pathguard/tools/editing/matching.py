"""Finding a model's lines among a file's lines, and saying why that failed."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from pathguard.lines.blocks import Lines
from pathguard.lines.spans import bare
from pathguard.tools.text import readable

MAX_LISTED = 10
_SHOWN_LINES = 20
_SHOWN_CHARS = 200
_COMPARED_LINES = 500
_COMPARED_PLACES = 50_000
_PLAIN = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u2018\u2019\u201a\u201b", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
)


class Tolerance(NamedTuple):
    ignored: str
    fold: Callable[[str], str]  # takes that out of each line of a text, and keeps every "\n"


def _each_line(key: Callable[[str], str]) -> Callable[[str], str]:
    return lambda text: "\n".join(map(key, text.split("\n")))


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n") if "\r" in text else text


def _plain(text: str) -> str:
    return "\n".join(map(" ".join, map(str.split, text.translate(_PLAIN).split("\n"))))


EXACT = Tolerance("line endings", with_lf)
TOLERANCES = (
    Tolerance("trailing whitespace", _each_line(str.rstrip)),
    Tolerance("indentation", _each_line(str.strip)),
    Tolerance("spacing and the style of quotes and dashes", _plain),
)


def _folded(text: str, tolerance: Tolerance) -> str:
    """With "\n" on both sides of each line. `str.find` on this stays linear on repetitive text."""
    return readable("\n" + tolerance.fold(text) + "\n" * (not text.endswith("\n")))


def _needle(lines: Sequence[str], tolerance: Tolerance) -> str:
    """A patch may say of any line that it has no ending."""
    return "\n" + "".join(_folded(line, tolerance)[1:] for line in lines)


class Finder:
    """Searches for runs of whole lines. Positions count from 0. U+FFFD matches an undecodable byte."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines

    def fits(self, wanted: Sequence[str], at: int, tolerance: Tolerance = EXACT) -> bool:
        if not 0 <= at <= len(self._lines) - len(wanted):
            return False
        return _needle(self._lines[at : at + len(wanted)], tolerance) == _needle(wanted, tolerance)

    def find(
        self, wanted: Sequence[str], start: int = 0, tolerance: Tolerance = EXACT, limit: int = MAX_LISTED + 1
    ) -> list[int]:
        needle = _needle(wanted, tolerance)
        found = (
            first + text.count("\n", 0, offset)
            for first, text in self._windows(wanted, tolerance, start)
            for offset in occurrences(text, needle, limit)
        )
        return list(islice(found, limit))

    def find_tolerantly(self, wanted: Sequence[str], start: int = 0) -> tuple[list[int], Tolerance]:
        """The matches under the strictest tolerance that has any."""
        for tolerance in TOLERANCES:
            if found := self.find(wanted, start, tolerance):
                break
        return found, tolerance

    def find_around(self, wanted: Sequence[str], at: int) -> list[int]:
        """The closest exact match on each side of `at`, the closer one first."""
        backwards = _needle(wanted, EXACT)[::-1]  # `str.rfind` can take quadratic time
        behind = []
        for first, text in self._windows(wanted, EXACT, 0, at):
            if (from_end := text[::-1].find(backwards)) >= 0:
                behind = [first + text.count("\n", 0, len(text) - from_end - len(backwards))]
        return sorted(self.find(wanted, at, limit=1) + behind, key=lambda position: abs(position - at))

    def _windows(
        self, wanted: Sequence[str], tolerance: Tolerance, start: int, stop: int | None = None
    ) -> Iterator[tuple[int, str]]:
        for window in self._lines.windows(len(wanted), longest_words("\n".join(wanted)), start, stop):
            yield window.first, _folded(window.text, tolerance)


def occurrences(text: str, needle: str, limit: int = MAX_LISTED + 1) -> list[int]:
    """The first few offsets of `needle`, overlapping ones too."""
    found: list[int] = []
    start = 0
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


def nearest(lines: Lines, wanted: Sequence[str]) -> str:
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


def _most_shared(lines: Lines, keys: Sequence[str]) -> int | None:
    # Lines such as "}" are everywhere, and say nothing of the place.
    telling = {key: n for n, key in reversed(list(enumerate(keys))) if len(key) > 3}
    votes: Counter[int] = Counter()
    for n, key in enumerate(map(str.strip, lines)):
        if key in telling:
            votes[n - telling[key]] += len(key)
            if len(votes) > _COMPARED_PLACES:
                votes = Counter(dict(votes.most_common(_COMPARED_PLACES // 10)))
    return votes.most_common(1)[0][0] if votes else None


def _most_alike(lines: Lines, keys: Sequence[str]) -> int | None:
    probe = max(keys, key=len)
    candidates = list(range(min(len(lines), _COMPARED_LINES)))
    for word in longest_words(probe):
        holding = (
            n
            for first, _, text in lines.windows(1, [word])
            for n, line in enumerate(text.split("\n"), first)
            if word in line
        )
        candidates += islice(holding, _COMPARED_LINES // 8)
    positions = {lines[n].strip()[:_SHOWN_CHARS]: n for n in sorted(set(candidates), reverse=True)}
    best = difflib.get_close_matches(probe[:_SHOWN_CHARS], positions, n=1, cutoff=0.3)
    return positions[best[0]] - keys.index(probe) if best else None
