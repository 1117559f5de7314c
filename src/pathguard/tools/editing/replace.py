"""Replacing text, such that no other byte changes."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from io import BytesIO
from itertools import islice
from typing import NamedTuple

from pathguard.lines.alignment import changes
from pathguard.lines.blocks import Lines
from pathguard.lines.spans import bare, ending, split_lines
from pathguard.tools.editing.fitting import Indenter, accepted, with_endings
from pathguard.tools.editing.matching import (
    MAX_LISTED,
    Finder,
    listed,
    longest_words,
    nearest,
    occurrences,
    with_lf,
)
from pathguard.tools.results import ToolError
from pathguard.tools.text import Document, readable

# Replacing every occurrence multiplies a text, so a small call could otherwise fill the memory.
MAX_GROWN_CHARS = 128 << 20


class Edit(NamedTuple):
    old: str
    new: str
    replace_all: bool = False


def apply_edits(
    document: Document, edits: Sequence[Edit], checkpoint: Callable[[], None]
) -> tuple[bytes, list[str]]:
    """The body after each edit in turn, and notes for the reply. `checkpoint` may raise to stop the work."""
    body = document.body
    notes = []
    for number, edit in enumerate(edits, 1):
        checkpoint()
        label = f"Edit {number} of {len(edits)}: " if len(edits) > 1 else ""
        try:
            body, note = _apply(document, document.lines(body), edit, checkpoint)
        except ToolError as error:
            error.args = (f"{label}{error}",)
            raise
        if note:
            notes.append(label + note)
    return body, notes


def _apply(document: Document, lines: Lines, edit: Edit, checkpoint: Callable[[], None]) -> tuple[bytes, str]:
    if document.format.bom and edit.old.startswith("\ufeff") and BOM_UTF8 not in lines.data:
        edit = edit._replace(old=edit.old[1:], new=edit.new.removeprefix("\ufeff"))
    if not edit.old:
        if lines:
            raise ToolError("oldText is empty. To insert, give a nearby line in both oldText and newText.")
        document.accept(edit.new)
        return lines.encode(edit.new), ""
    exact = _ExactEdit(document, lines, edit)
    found = list(islice(exact.positions(), 1 if edit.replace_all else MAX_LISTED + 1))
    if not found:
        return _apply_tolerantly(document, lines, exact.edit)
    if len(found) > 1:
        raise ToolError(
            f"oldText occurs more than once, at {listed(found)}. Give more of its context, or set replaceAll."
        )
    body, count = exact.by_bytes() if exact.is_plain() else exact.by_lines(checkpoint)
    return body, f"Replaced {count:,} occurrences." if count > 1 else ""


class _ExactEdit:
    """An edit whose old text is in the file as the model was shown it."""

    def __init__(self, document: Document, lines: Lines, edit: Edit) -> None:
        self._document = document
        self._lines = lines
        self._windows = partial(lines.windows, len(split_lines(edit.old)), longest_words(edit.old))
        # A model that spells out CR is taken at its word if the file agrees.
        self._is_literal = "\r" in edit.old and any(edit.old in window.text for window in self._windows())
        if "\r" in edit.old and not self._is_literal:
            edit = edit._replace(old=with_lf(edit.old), new=with_lf(edit.new))
        self.edit = edit
        self._hides_cr = not self._is_literal and "\n" in edit.old

    def _view(self, text: str) -> str:
        text = with_lf(text) if self._hides_cr else text
        return readable(text) if "\ufffd" in self.edit.old else text

    def positions(self) -> Iterator[int]:
        """The line of each match, as far as they would be listed."""
        for window in self._windows():
            view = self._view(window.text)
            yield from (window.first + view.count("\n", 0, at) for at in occurrences(view, self.edit.old))

    def is_plain(self) -> bool:
        """Whether the edit's own bytes can be swapped, with nothing to fit to the file."""
        old, new, _ = self.edit
        if readable(old) != old:
            return False
        if self._is_literal and with_lf(old) == with_lf(new):
            return True
        has_no_ending_to_fit = not (self._hides_cr or "\n" in new) or b"\r" not in self._lines.data
        return has_no_ending_to_fit and new.isascii() and "\ufffd" not in old

    def by_bytes(self) -> tuple[bytes, int]:
        data, old = self._lines.data, self.edit.old.encode()
        self._require_room(count := data.count(old))
        return data.replace(old, accepted(self._document, self.edit.new, self.edit.old).encode()), count

    def by_lines(self, checkpoint: Callable[[], None]) -> tuple[bytes, int]:
        lines, body = self._lines, BytesIO()
        old, new = split_lines(self.edit.old), split_lines(self.edit.new)
        rewrite = lru_cache(lambda own, usual: _rewrite(self._document, split_lines(own), old, new, usual))
        written = count = 0
        for _, offset, text in self._windows():
            body.write(memoryview(lines.data)[written:offset])
            done = len(lines.decode(offset, written))  # the last match may reach into this window
            line_stop, usual = 0, "\n"
            for start, stop in _spans(
                text, self._view(text), self.edit.old, len(self._view(text[:done])), done
            ):
                checkpoint()
                self._require_room(count := count + 1)
                if start >= line_stop:  # once per line, since one line may hold a million matches
                    line_stop = text.find("\n", start) + 1 or len(text)
                    usual = _ending_near(text, line_stop)
                body.write(lines.encode(text[done:start] + rewrite(text[start:stop], usual)))
                done = stop
            written = offset + len(lines.encode(text[:done]))
        body.write(memoryview(lines.data)[written:])
        return body.getvalue(), count

    def _require_room(self, count: int) -> None:
        size = len(self._lines.data)
        if size + count * (len(self.edit.new) - len(self.edit.old)) > max(MAX_GROWN_CHARS, size):
            raise ToolError(f"The file would grow past {MAX_GROWN_CHARS:,} characters.")


def _spans(text: str, view: str, old: str, seen: int, stop: int) -> Iterator[tuple[int, int]]:
    """Where in `text` the matches in `view` lie. `view` is `text`, or lacks the CR of each CRLF.

    The search starts at `seen` in `view`, which is `stop` in `text`.
    """

    def advance(offset: int, length: int) -> int:
        while length:
            stop = offset + length
            length = text.count("\r\n", offset, stop + 1) if len(view) < len(text) else 0
            offset = stop
        return offset

    while (found := view.find(old, seen)) >= 0:
        start = advance(stop, found - seen)
        stop, seen = advance(start, len(old)), found + len(old)
        yield start, stop


def _ending_near(text: str, line_stop: int) -> str:
    """The ending of the line that stops here or, if it has none, of the line before."""
    return "\r\n" if text.endswith("\r\n", 0, text.rfind("\n", 0, line_stop) + 1) else "\n"


def _rewrite(
    document: Document,
    own: list[str],
    old: list[str],
    new: list[str],
    usual: str,
    indented: Callable[[str], str] = str,
) -> str:
    """`own`, which matched `old` line for line, with the changes that turn `old` into `new`."""
    # The last line of either may lack an ending, and is still the same line.
    old_keys, new_keys = ([line.removesuffix("\n") for line in lines] for lines in (old, new))
    pieces = []
    x = y = 0
    for change in [*changes(old_keys, new_keys), None]:
        stop = change.old_start if change else len(own)
        for kept, given in zip(own[x:stop], new[y : y + stop - x], strict=True):
            usual = ending(kept) or usual
            if not ending(given):
                pieces.append(kept.removesuffix("\n") if given.endswith("\r") else bare(kept))
            else:
                pieces.append(kept if ending(kept) else kept.removesuffix(ending(given)[:-1]) + usual)
        if change:
            _, x, first, y = change
            added = with_endings([indented(line) for line in new[first:y]], own[stop:x], usual)
            pieces.append(accepted(document, "".join(added), "".join(own[stop:x])))
    return "".join(pieces)


def _apply_tolerantly(document: Document, lines: Lines, edit: Edit) -> tuple[bytes, str]:
    old, new = split_lines(edit.old), split_lines(edit.new)
    found, tolerance = Finder(lines).find_tolerantly(old)
    if not found or edit.old.isspace():
        raise ToolError(f"Could not find oldText. {nearest(lines, old)}")
    if len(found) > 1:
        raise ToolError(
            f"oldText does not occur exactly. Ignoring {tolerance.ignored}, it fits at "
            f"{listed(found)}. Copy the file's tabs and spaces, or give more lines."
        )
    (at,) = found
    own = lines[at : at + len(old)]
    usual = ending(own[0]) or ending(lines[max(0, at - 1)]) or "\n"
    if not ending(old[-1]):
        own[-1] = bare(own[-1])
    elif not ending(own[-1]) and new:
        old[-1], new[-1] = bare(old[-1]), bare(new[-1])
    rewritten = lines.encode(_rewrite(document, own, old, new, usual, Indenter(old, own)))
    kept, start = memoryview(lines.data), lines.offset(at)
    stop = start + len(lines.encode("".join(own)))
    note = f"Matched at line {at + 1}, ignoring {tolerance.ignored}."
    return b"".join([kept[:start], rewritten, kept[stop:]]), note
