"""One reply's worth of results, and its notes."""

from collections.abc import Sequence

from pathguard.tools.results import MAX_REPLY_CHARS, noted
from pathguard.tools.spelling import shown

_ROOM = MAX_REPLY_CHARS - 5000  # the rest is for notes
_NAMED_IN_A_NOTE = 3


def brief(path: str) -> str:
    """A path that is short enough for a note."""
    text = shown(path)
    return text if len(text) <= 300 else "..." + text[-300:]


class Page:
    def __init__(self, offset: int) -> None:
        self._offset = offset
        self._skipped = 0
        self._lines: list[str] = []
        self._room = _ROOM
        self.results = 0
        self.is_full = False

    def skips(self) -> bool:
        """Whether an earlier page had the next result. Asking counts it."""
        if self._skipped == self._offset:
            return False
        self._skipped += 1
        return True

    def add_result(self, line: str, before: Sequence[str] = ()) -> bool:
        """False once the page is full. The first result always fits, so that paging gets somewhere."""
        if not self.results and _size([*before, line]) > self._room:
            line, before = line[1 - self._room :], ()
        self.results += self.add_lines([*before, line])
        return not self.is_full

    def add_lines(self, lines: list[str]) -> bool:
        self._room -= _size(lines)
        self.is_full = self._room < 0
        if not self.is_full:
            self._lines += lines
        return not self.is_full

    @property
    def found_nothing(self) -> bool:
        return not self.results and not self._skipped

    def reply(self, *notes: str) -> str:
        if self.is_full:
            more = f"For the rest, call again with offset={self._offset + self.results}, or search for less."
            notes = (f"Cut after {self.results:,} results. {more}", *notes)
        elif self._skipped and not self.results:
            notes = (f"The offset skipped all {self._skipped:,} results.", *notes)
        return noted("\n".join(self._lines) or "No matches found", *notes)


def _size(lines: list[str]) -> int:
    return sum(map(len, lines)) + len(lines)


class Unreadable:
    """What the system would not let a search read."""

    def __init__(self) -> None:
        self._failures: list[str] = []

    def add(self, path: str, error: OSError) -> None:
        self._failures.append(f"{brief(path)} ({error.strerror})")

    def notes(self) -> list[str]:
        if not self._failures:
            return []
        rest = len(self._failures) - _NAMED_IN_A_NOTE
        named = ", ".join(sorted(self._failures)[:_NAMED_IN_A_NOTE])
        return [f"Could not read {named}" + (f" and {rest:,} more." if rest > 0 else ".")]
