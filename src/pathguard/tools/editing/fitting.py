"""Making a model's new lines fit the file: its indentation, its line endings and its undecodable bytes."""

from collections.abc import Sequence

from pathguard.lines.spans import bare, common_ends, ending
from pathguard.tools.editing.matching import clipped
from pathguard.tools.results import ToolError
from pathguard.tools.text import Document, readable

_TAB_WIDTHS = (4, 8, 2, 3)


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


class Indenter:
    """Maps the model's indentation to the file's, as far as the matched lines show how."""

    def __init__(self, given: Sequence[str], own: Sequence[str]) -> None:
        pairs = {(_indent(a), _indent(b)) for a, b in zip(given, own, strict=True) if a.strip()}
        self._is_same = all(a == b for a, b in pairs)
        self._known: dict[str, str | None] = {}
        for a, b in pairs:
            self._known[a] = None if a in self._known else b
        outer_given, outer_own = min(pairs, key=lambda pair: (len(pair[0]), pair), default=("", ""))
        shared = common_ends(outer_given[::-1], outer_own[::-1])[0]
        self._dropped = outer_given[: len(outer_given) - shared]
        self._added = outer_own[: len(outer_own) - shared]
        self._is_shift = not (self._dropped and self._added) and all(self._shifted(a) == b for a, b in pairs)
        swaps = [swap for n in _TAB_WIDTHS for swap in ((" " * n, "\t"), ("\t", " " * n))]
        self._swap = next((swap for swap in swaps if all(a.replace(*swap) == b for a, b in pairs)), None)
        self._own_characters = {character for _, b in pairs for character in b}

    def __call__(self, line: str) -> str:
        if self._is_same or not line.strip():
            return line
        given = _indent(line)
        own = self._known[given] if given in self._known else self._inferred(given)
        if own is None:
            raise ToolError(
                "The text matches only if indentation is ignored, and it is not clear how to indent "
                f"{clipped(line)!r}. Copy the file's own tabs and spaces exactly."
            )
        return own + line[len(given) :]

    def _shifted(self, indent: str) -> str | None:
        return self._added + indent[len(self._dropped) :] if indent.startswith(self._dropped) else None

    def _inferred(self, indent: str) -> str | None:
        own = self._shifted(indent) if self._is_shift else indent.replace(*self._swap) if self._swap else None
        if own is None or not set(own) <= (self._own_characters or set(own[:1])):
            return None
        return own


def with_endings(new: Sequence[str], replaced: Sequence[str], usual: str) -> list[str]:
    """Each LF becomes the ending of the line it replaces, or of the one before. An explicit CRLF stays."""
    fitted = []
    for n, line in enumerate(new):
        if n < len(replaced):
            usual = ending(replaced[n]) or usual
        fitted.append(bare(line) + usual if ending(line) == "\n" else line)
    return fitted


def accepted(document: Document, new: str, replaced: str) -> str:
    """`new`, with the file's own bytes where it starts and ends as `replaced` does. The rest must be safe."""
    if new.isascii():
        document.accept(new)
        return new
    head, tail = common_ends(readable(replaced), new)
    inserted = new[head : len(new) - tail]
    document.accept(inserted)
    return replaced[:head] + inserted + replaced[len(replaced) - tail :]
