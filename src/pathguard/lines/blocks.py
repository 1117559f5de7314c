"""A text as lines, without a string for each.

A short line takes some twenty times its size as a string, and one emoji makes a whole string four times as
large. So a text stays in UTF-8, and is decoded a block of whole lines at a time.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple, overload

from pathguard.lines.spans import line_end, split_lines

_BLOCK_BYTES = 1 << 16


class Window(NamedTuple):
    first: int  # the position of its first line
    start: int  # in bytes
    text: str


class Lines(Sequence[str]):
    """Each line has its own ending. Positions count from 0."""

    def __init__(self, data: bytes, errors: str) -> None:
        self.data = data
        self._errors = errors
        # Where each block starts, as an offset and as a position. The last of each is the text's end.
        self._offsets, self._positions = [0], [0]
        while (start := self._offsets[-1]) < len(data):
            stop = line_end(data, start + _BLOCK_BYTES)
            if data.find(b"\n", stop) < 0:  # a line with no ending stays with one that shows the usual ending
                stop = len(data)
            self._offsets.append(stop)
            self._positions.append(self._positions[-1] + data.count(b"\n", start, stop - 1) + 1)
        self._latest: tuple[int, list[str]] = -1, []

    def __len__(self) -> int:
        return self._positions[-1]

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(map(self._block, range(len(self._offsets) - 1)))

    @overload
    def __getitem__(self, position: int) -> str: ...
    @overload
    def __getitem__(self, position: slice) -> list[str]: ...
    def __getitem__(self, position: int | slice) -> str | list[str]:
        found = range(len(self))[position]
        if isinstance(found, range):
            return [self[each] for each in found]
        block = self._block_of(found)
        return self._block(block)[found - self._positions[block]]

    def decode(self, start: int, stop: int) -> str:
        return str(memoryview(self.data)[start:stop], "utf-8", self._errors)

    def encode(self, text: str) -> bytes:
        return text.encode("utf-8", self._errors)

    def offset(self, position: int) -> int:
        """Where a line starts in `data`. Past the last line, the end."""
        if position >= len(self):
            return len(self.data)
        block = self._block_of(position)
        earlier = position - self._positions[block]
        start = self._offsets[block]
        return start + len(self.encode("".join(self._block(block)[:earlier]))) if earlier else start

    def windows(
        self, span: int, words: Sequence[str] = (), start: int = 0, stop: int | None = None
    ) -> Iterator[Window]:
        """Texts that overlap, such that each run of `span` lines is whole in exactly one.

        Only runs that begin from line `start` and before line `stop` count. A window that lacks one of
        `words` is left out, which saves decoding it.
        """
        stop = len(self) if stop is None else min(stop, len(self))
        needles = [word.encode() for word in words]
        offset = self.offset(start)
        while start < stop:
            # It gains at least as many lines as it overlaps, so that the work stays in proportion.
            block = self._block_of(min(start + span, stop) - 1) + 1
            following = min(self._positions[block], stop)
            boundary = self._offsets[block] if following == self._positions[block] else self.offset(stop)
            reach = line_end(self.data, boundary, span - 2) if span > 1 else boundary
            if all(self.data.find(needle, offset, reach) >= 0 for needle in needles):
                yield Window(start, offset, self.decode(offset, reach))
            start, offset = following, boundary

    def _block_of(self, position: int) -> int:
        return bisect_right(self._positions, position) - 1

    def _block(self, block: int) -> list[str]:
        if self._latest[0] != block:
            self._latest = block, split_lines(self.decode(*self._offsets[block : block + 2]))
        return self._latest[1]
