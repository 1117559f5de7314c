"""Reading one open file for grep, in bounded memory."""

import codecs
import os
from collections.abc import Iterator
from typing import NamedTuple

from pathguard.tools import text
from pathguard.tools.search.query import MAX_NEEDLE_BYTES, WIDE_MARKS, Clock, Query

CHUNK_BYTES = 1 << 18
MAX_LINE_CHARS = 8 << 20
_WIDE_STARTS = (*WIDE_MARKS, codecs.BOM_UTF32_BE)


class Line(NamedTuple):
    number: int
    text: str
    match: int | None  # where the first match starts


def is_worth_scanning(descriptor: int, size: int, query: Query, clock: Clock) -> bool:
    """The test that ripgrep is asked to make, on raw bytes. Most files get no further."""
    data = os.read(descriptor, min(size + 1, CHUNK_BYTES))
    if data.startswith(_WIDE_STARTS):
        return True
    if data.find(b"\0", 0, text.SNIFFED_BYTES) >= 0:
        return False
    if query.may_match(data):
        return True
    if len(data) == size:
        return False
    while chunk := os.read(descriptor, CHUNK_BYTES):
        clock.check()
        data = data[-MAX_NEEDLE_BYTES:] + chunk
        if query.may_match(data):
            return True
    return False


class Scan:
    def __init__(self, descriptor: int, query: Query, clock: Clock) -> None:
        self._descriptor = descriptor
        self._query = query
        self._clock = clock
        head = os.pread(descriptor, text.SNIFFED_BYTES, 0)
        self._format = text.sniff(head)
        self.is_binary = self._format.is_binary(head)
        self.has_overlong_line = False

    def lines(self, *, matching_only: bool) -> Iterator[Line]:
        first = 1
        for lines in self._batches():
            done = 0
            for index in self._query.likely(lines):
                self._clock.check()
                if (match := self._query.find(lines[index])) is not None:
                    if not matching_only:
                        yield from (Line(first + other, lines[other], None) for other in range(done, index))
                    yield Line(first + index, lines[index], match)
                    done = index + 1
            if not matching_only:
                yield from (Line(first + other, lines[other], None) for other in range(done, len(lines)))
            first += len(lines)

    def _batches(self) -> Iterator[list[str]]:
        """Whole lines, without their endings."""
        errors = "replace" if self._format.is_wide else "surrogateescape"
        decoder = codecs.getincrementaldecoder(self._format.codec)(errors)
        os.lseek(self._descriptor, len(self._format.bom), os.SEEK_SET)
        unfinished = ""
        while chunk := os.read(self._descriptor, CHUNK_BYTES):
            self._clock.check()
            rest_of_line, newline, others = decoder.decode(chunk).partition("\n")
            room = MAX_LINE_CHARS - len(unfinished)
            self.has_overlong_line |= len(rest_of_line) > room
            unfinished += rest_of_line[:room]
            if newline:
                lines = f"{unfinished}\n{others}".replace("\r\n", "\n").split("\n")
                unfinished = lines.pop()
                yield lines
        if unfinished := unfinished + decoder.decode(b"", final=True):
            yield [unfinished]
