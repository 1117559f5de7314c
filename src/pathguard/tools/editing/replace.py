"""Replacing text, such that no other byte changes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from pathguard.lines.alignment import changes
from pathguard.lines.spans import bare, ending, line_end, line_start, split_lines
from pathguard.tools.editing.fitting import Indenter, accepted, with_endings
from pathguard.tools.editing.matching import Finder, listed, longest_words, nearest, occurrences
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
) -> tuple[str, list[str]]:
    """The text after each edit in turn, and notes for the reply. `checkpoint` may raise to stop the work."""
    text = document.text
    notes = []
    for number, edit in enumerate(edits, 1):
        checkpoint()
        label = f"Edit {number} of {len(edits)}: " if len(edits) > 1 else ""
        try:
            text, note = _apply(document, text, edit, checkpoint)
        except ToolError as error:
            error.args = (f"{label}{error}",)
            raise
        if note:
            notes.append(label + note)
    return text, notes


def _apply(document: Document, text: str, edit: Edit, checkpoint: Callable[[], None]) -> tuple[str, str]:
    if document.format.bom and edit.old.startswith("\ufeff") and "\ufeff" not in text:
        edit = edit._replace(old=edit.old[1:], new=edit.new.removeprefix("\ufeff"))
    if not edit.old:
        if text:
            raise ToolError("oldText is empty. To insert, give a nearby line in both oldText and newText.")
        document.accept(edit.new)
        return edit.new, ""
    # A model that spells out CR is taken at its word if the file agrees.
    is_literal = "\r" in edit.old and edit.old in text
    if "\r" in edit.old and not is_literal:
        edit = edit._replace(old=_with_lf(edit.old), new=_with_lf(edit.new))
    view = text if is_literal or "\n" not in edit.old else _with_lf(text)
    if "\ufffd" in edit.old:
        view = readable(view)
    found = occurrences(view, edit.old, limit=1) if edit.replace_all else occurrences(view, edit.old)
    if not found:
        return _apply_tolerantly(document, text, edit)
    if len(found) > 1:
        places = listed([view.count("\n", 0, offset) for offset in found])
        raise ToolError(
            f"oldText occurs more than once, at {places}. Give more of its context, or set replaceAll."
        )
    count = view.count(edit.old) if edit.replace_all else 1
    if len(text) + count * (len(edit.new) - len(edit.old)) > max(MAX_GROWN_CHARS, len(text)):
        raise ToolError(f"The file would grow past {MAX_GROWN_CHARS:,} characters.")
    note = f"Replaced {count:,} occurrences." if count > 1 else ""
    only_endings_change = is_literal and _with_lf(edit.old) == _with_lf(edit.new)
    is_plain = view is text and edit.new.isascii() and ("\n" not in edit.new or "\r" not in text)
    if only_endings_change or is_plain:
        return text.replace(edit.old, accepted(document, edit.new, edit.old), count), note
    spans = _spans(text, view, edit.old, found[0], count)
    return "".join(_pieces(document, text, edit, spans, checkpoint)), note


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n") if "\r" in text else text


def _spans(text: str, view: str, old: str, first: int, count: int) -> Iterator[tuple[int, int]]:
    """Where in `text` the matches in `view` lie. `view` is `text`, or lacks the CR of each CRLF."""

    def advance(offset: int, length: int) -> int:
        while length:
            stop = offset + length
            length = text.count("\r\n", offset, stop + 1) if len(view) < len(text) else 0
            offset = stop
        return offset

    stop = seen = 0
    for _ in range(count):
        found = view.find(old, max(seen, first))
        start = advance(stop, found - seen)
        stop, seen = advance(start, len(old)), found + len(old)
        yield start, stop


def _pieces(
    document: Document,
    text: str,
    edit: Edit,
    spans: Iterable[tuple[int, int]],
    checkpoint: Callable[[], None],
) -> Iterator[str]:
    old, new = split_lines(edit.old), split_lines(edit.new)
    rewritten: dict[tuple[str, str], str] = {}
    done = line_stop = 0
    usual = "\n"
    for start, stop in spans:
        checkpoint()
        if start >= line_stop:  # once per line, since one line may hold a million matches
            line_stop = line_end(text, start)
            usual = _ending_near(text, line_stop)
        own = text[start:stop]
        if (own, usual) not in rewritten:
            rewritten[own, usual] = _rewrite(document, split_lines(own), old, new, usual)
        yield text[done:start]
        yield rewritten[own, usual]
        done = stop
    yield text[done:]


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


def _apply_tolerantly(document: Document, text: str, edit: Edit) -> tuple[str, str]:
    old, new = split_lines(edit.old), split_lines(edit.new)
    start, stop = _window(text, edit.old, len(old))
    lines = split_lines(text[start:stop])
    found, tolerance = Finder(lines).find_tolerantly(old)
    if not found or edit.old.isspace():
        raise ToolError(f"Could not find oldText. {nearest(split_lines(text), old)}")
    skipped = text.count("\n", 0, start)
    if len(found) > 1:
        raise ToolError(
            f"oldText does not occur exactly. Ignoring {tolerance.ignored}, it fits at "
            f"{listed([skipped + n for n in found])}. Copy the file's tabs and spaces, or give more lines."
        )
    own = lines[found[0] : found[0] + len(old)]
    start += sum(map(len, lines[: found[0]]))
    if not ending(old[-1]):
        own[-1] = bare(own[-1])
    elif not ending(own[-1]) and new:
        old[-1], new[-1] = bare(old[-1]), bare(new[-1])
    usual = _ending_near(text, line_end(text, start))
    rewritten = _rewrite(document, own, old, new, usual, Indenter(old, own))
    note = f"Matched at line {skipped + found[0] + 1}, ignoring {tolerance.ignored}."
    return text[:start] + rewritten + text[start + sum(map(len, own)) :], note


def _window(text: str, old: str, line_count: int) -> tuple[int, int]:
    """Whole lines that hold every tolerant match, which saves folding all of a large file for each edit."""
    start, stop = 0, len(text)
    for word in longest_words(old):
        first = text.find(word, start, stop)
        if first < 0:
            return 0, 0
        last = text.rfind(word, first, stop)
        start = max(start, line_start(text, first, line_count))
        stop = min(stop, line_end(text, last, line_count))
    return start, stop
