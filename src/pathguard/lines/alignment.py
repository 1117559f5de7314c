"""Which lines differ between two lists.

The answer is the smallest one where that is cheap to find. Otherwise it is larger, and still right.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

# Myers's search takes time and memory in the square of this.
_MAX_DISTANCE = 2500
_STEPS_PER_LINE = 20
_FREE_STEPS = 200_000


class Change(NamedTuple):
    """`old[old_start:old_stop]` becomes `new[new_start:new_stop]`."""

    old_start: int
    old_stop: int
    new_start: int
    new_stop: int


def changes(old: Sequence[Hashable], new: Sequence[Hashable], *, hurried: bool = False) -> list[Change]:
    """`hurried` gives up on the smallest answer sooner, for a caller with many such lists."""
    found = _shortest(old, new, _FREE_STEPS, 1 if hurried else _STEPS_PER_LINE)
    if found is not None:
        return found
    landmarks = _landmarks(old, new)
    if not landmarks:
        return [_trimmed(old, new)]
    found = []
    x = y = 0
    for next_x, next_y in [*landmarks, (len(old), len(new))]:
        old_gap, new_gap = old[x:next_x], new[y:next_y]
        if old_gap != new_gap:
            parts = _shortest(old_gap, new_gap, 0, _STEPS_PER_LINE) or [_trimmed(old_gap, new_gap)]
            found += [Change(x + a, x + b, y + c, y + d) for a, b, c, d in parts]
        x, y = next_x + 1, next_y + 1
    return found


def _trimmed(old: Sequence[Hashable], new: Sequence[Hashable]) -> Change:
    limit = min(len(old), len(new))
    head = next((n for n in range(limit) if old[n] != new[n]), limit)
    tail = next((n for n in range(limit - head) if old[~n] != new[~n]), limit - head)
    return Change(head, len(old) - tail, head, len(new) - tail)


def _shortest(
    old: Sequence[Hashable], new: Sequence[Hashable], free_steps: int, per_line: int
) -> list[Change] | None:
    """Myers's search, or None if it would take too long."""
    width, height = len(old), len(new)
    steps = free_steps + per_line * (width + height)
    # rows[d][n] is how far into `old` one gets with n removals and d - n additions.
    rows: list[list[int]] = []
    for distance in range(_MAX_DISTANCE):
        row = []
        for removals in range(distance + 1):
            x = start = _step(rows[-1], removals)[1] if rows else 0
            y = x + distance - 2 * removals
            while x < width and y < height and old[x] == new[y]:
                x += 1
                y += 1
            if x >= width and y >= height:
                return _trace_back(rows, removals)
            row.append(x)
            steps -= 1 + x - start
            if steps < 0:
                return None
        rows.append(row)
    return None


def _step(row: list[int], removals: int) -> tuple[bool, int]:
    """Whether the best step on from `row` is a removal, and where in `old` it lands."""
    if removals == 0 or (removals < len(row) and row[removals - 1] < row[removals]):
        return False, row[removals]
    return True, row[removals - 1] + 1


def _trace_back(rows: list[list[int]], removals: int) -> list[Change]:
    found: list[Change] = []
    for row in reversed(rows):
        is_removal, x = _step(row, removals)
        y = x + len(row) - 2 * removals
        stop_x, stop_y = x, y
        if found and (found[-1].old_start, found[-1].new_start) == (x, y):
            _, stop_x, _, stop_y = found.pop()
        found.append(Change(x - is_removal, stop_x, y - (not is_removal), stop_y))
        removals -= is_removal
    return found[::-1]


def _landmarks(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The longest series of lines that occur once on each side, in the same order."""
    old_counts, new_counts = Counter(old), Counter(new)
    in_new = {line: y for y, line in enumerate(new) if new_counts[line] == 1 == old_counts[line]}
    pairs = [(x, in_new[line]) for x, line in enumerate(old) if line in in_new]
    tops: list[int] = []  # for each length, the pair that ends the best series so far
    earlier: list[int] = []
    for index, (_, y) in enumerate(pairs):
        extends = not tops or pairs[tops[-1]][1] < y
        length = len(tops) if extends else bisect_left(tops, y, key=lambda top: pairs[top][1])
        earlier.append(tops[length - 1] if length else -1)
        tops[length : length + 1] = [index]
    series = []
    index = tops[-1] if tops else -1
    while index >= 0:
        series.append(pairs[index])
        index = earlier[index]
    return series[::-1]
