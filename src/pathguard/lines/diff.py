"""Unified diffs, in memory that follows the diff's size and not the number of lines."""

import sys
from collections.abc import Iterator
from io import BytesIO
from itertools import accumulate, islice

from pathguard.lines.alignment import Change, changes
from pathguard.lines.spans import common_ends, line_end, line_start, shared_start

CONTEXT_LINES = 4
# Only so much is aligned at once. Lines that are shifted by more may show as removed and added.
_ALIGNED_LINES = 100_000
_ALIGNED_BYTES = 8 << 20


def unified_diff(before: str, after: str) -> str:
    return diff_of_utf8(before.encode(errors="surrogateescape"), after.encode(errors="surrogateescape"))


def diff_of_utf8(before: bytes, after: bytes, most: int = sys.maxsize) -> str:
    """The hunks, without file headers. Empty if nothing differs. Past `most` bytes it may stop anywhere."""
    shown = bytearray()
    old_line = new_line = done = 0  # the lines before the offset `done` in `before`
    pending = _changed_bytes(before, after)
    change = next(pending, None)
    while change and len(shown) <= most:
        start = line_start(before, change.old_start, CONTEXT_LINES)
        new_start = change.new_start - (change.old_start - start)
        skipped = before.count(b"\n", done, start)
        old_line, new_line, done, header_at = old_line + skipped, new_line + skipped, start, len(shown)
        while (
            change and len(shown) <= most and before.count(b"\n", done, change.old_start) <= 2 * CONTEXT_LINES
        ):
            _add(shown, b" ", before, done, change.old_start, most)
            _add(shown, b"-", before, change.old_start, change.old_stop, most)
            _add(shown, b"+", after, change.new_start, change.new_stop, most)
            done, new_done = change.old_stop, change.new_stop
            change = next(pending, None)
        stop = line_end(before, done, CONTEXT_LINES - 1)
        _add(shown, b" ", before, done, stop, most)
        old_count, new_count = _count(before, start, stop), _count(after, new_start, new_done + stop - done)
        header = b"@@ -%d,%d +%d,%d @@\n"
        shown[header_at:header_at] = header % (
            old_line + bool(old_count), old_count, new_line + bool(new_count), new_count,
        )  # fmt: skip
        old_line, new_line, done = old_line + old_count, new_line + new_count, stop
    return shown.decode(errors="surrogateescape")


def _count(data: bytes, start: int, stop: int) -> int:
    return data.count(b"\n", start, stop - 1) + 1 if stop > start else 0


def _add(shown: bytearray, sign: bytes, data: bytes, start: int, stop: int, most: int) -> None:
    lines = data[start : min(stop, start + max(0, most + 1 - len(shown)))]
    if lines:
        shown += sign
        shown += lines.removesuffix(b"\n").replace(b"\n", b"\n" + sign)
        shown += b"\n" if lines.endswith(b"\n") else b"\n\\ No newline at end of file\n"


def _changed_bytes(before: bytes, after: bytes) -> Iterator[Change]:
    """The changes to whole lines, by their offsets."""
    tail = len(before) - line_end(before, len(before) - common_ends(before, after)[1])
    old_end, new_end = len(before) - tail, len(after) - tail
    x = y = 0
    while True:
        same = min(shared_start(before, after, x, y), old_end - x, new_end - y)
        if (x + same, y + same) == (old_end, new_end):
            return
        same = max(0, before.rfind(b"\n", x, x + same) + 1 - x)
        x, y = x + same, y + same
        (old, old_at), (new, new_at) = _some_lines(before, x, old_end), _some_lines(after, y, new_end)
        x, y = old_at[-1], new_at[-1]
        is_cut = (x, y) != (old_end, new_end)
        found = changes(old, new, hurried=is_cut)
        if found and is_cut:
            # The last change may only be where the two were cut. Going back is worth it if it is not far.
            last = found[-1]
            if max(last.old_start, last.new_start) > max(len(old), len(new)) // 2:
                x, y = old_at[last.old_start], new_at[last.new_start]
                found.pop()
        yield from (Change(old_at[a], old_at[b], new_at[c], new_at[d]) for a, b, c, d in found)


def _some_lines(data: bytes, start: int, stop: int) -> tuple[list[bytes], list[int]]:
    """The next lines to align, and the offsets of their bounds."""
    reader = BytesIO(data)  # which shares the bytes
    reader.seek(start)
    lines = list(islice(reader, min(_ALIGNED_LINES, _count(data, start, min(stop, start + _ALIGNED_BYTES)))))
    return lines, list(accumulate(map(len, lines), initial=start))
