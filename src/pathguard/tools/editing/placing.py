"""Deciding where in a file each hunk belongs."""

from pathguard.lines.blocks import Lines
from pathguard.tools.editing.matching import EXACT, TOLERANCES, Finder, clipped, listed, nearest
from pathguard.tools.editing.model import Hunk, Line
from pathguard.tools.results import ToolError


class Placer:
    """Places the hunks of one file, in the patch's order. Positions are in the file as it was."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._finder = Finder(lines)
        self._cursor = 0  # past the previous hunk or anchor
        self._drift = 0  # how far the previous hunk was from its stated line
        self._notes: list[str] = []

    def place(self, hunk: Hunk) -> tuple[int, Hunk, list[str]]:
        """Where the hunk starts, the hunk as it fits there, and what to tell the model."""
        self._notes = ["Its line counts are wrong, and were ignored."] if hunk.is_miscounted else []
        for anchor in hunk.anchors:
            self._pass_anchor(anchor)
        if not hunk.old:
            return self._insertion_point(hunk), hunk, self._notes
        forms = [hunk]
        if hunk.lines[-1] == Line(" ", "\n") and len(hunk.old) > 1:
            forms.append(hunk._replace(lines=hunk.lines[:-1]))  # the blank line may only be a separator
        for search in (self._exactly, self._tolerantly):
            for form in forms:
                at = search(form)
                if at is not None:
                    self._cursor = at + len(form.old)
                    self._drift = 0 if hunk.start is None else at - hunk.start
                    return at, form, self._notes
        raise ToolError(self._miss(hunk.old, "its context and '-' lines", at_end=hunk.at_end))

    def _pass_anchor(self, anchor: str) -> None:
        # An anchor is usually given without its indentation, and only narrows the search.
        found = (
            self._finder.find([anchor], self._cursor)
            or self._finder.find_tolerantly([anchor], self._cursor)[0]
        )
        if not found:
            raise ToolError(self._miss([anchor], f"the line {clipped(anchor)!r} that follows '@@'"))
        if len(found) > 1:
            self._notes.append(f"Its '@@' line fits at {listed(found)}. The first was used.")
        self._cursor = found[0] + 1

    def _insertion_point(self, hunk: Hunk) -> int:
        end = len(self._lines)
        if hunk.start is not None:
            if not 0 <= hunk.start + self._drift <= end:
                raise ToolError(
                    f"It adds after line {hunk.start}, but the file has {end}. Give context lines."
                )
            return hunk.start + self._drift
        if hunk.anchors and not hunk.at_end:
            return self._cursor
        if end and not hunk.at_end:
            self._notes.append("It has no context, so it was added at the end of the file.")
        return end

    def _exactly(self, hunk: Hunk) -> int | None:
        old = hunk.old
        last = len(self._lines) - len(old)
        if hunk.at_end:
            return last if self._finder.fits(old, last) else None
        if hunk.start is not None:
            return self._near(hunk, max(0, hunk.start + self._drift))
        found = self._finder.find(old, self._cursor)
        if not found and hunk.anchors and self._finder.fits(old, self._cursor - 1):
            return self._cursor - 1  # the anchor is repeated as the first line
        if hunk.is_unified:
            found = found or self._finder.find(old)
            _require_one(found, "It has no line number, and")
        elif len(found) > 1:
            self._notes.append(f"Its context fits at {listed(found)}. The first was used.")
        return found[0] if found else None

    def _near(self, hunk: Hunk, expected: int) -> int | None:
        old = hunk.old
        for at in (expected, hunk.start):
            if at is not None and self._finder.fits(old, at):
                return at
        found = self._finder.find_around(old, expected)
        if not found:
            return None
        everywhere = self._finder.find(old)
        is_tie = len(found) > 1 and found[0] + found[1] == 2 * expected
        if is_tie or all(line.sign != " " for line in hunk.lines):
            _require_one(everywhere, "It is not at its stated line, and")
        others = f" It fits at {listed(everywhere)}, and the closest was used." if len(everywhere) > 1 else ""
        self._notes.append(f"Applied at line {found[0] + 1}, not at its stated line.{others}")
        return found[0]

    def _tolerantly(self, hunk: Hunk) -> int | None:
        old = hunk.old
        if hunk.at_end:
            last = len(self._lines) - len(old)
            tolerance = next((each for each in TOLERANCES if self._finder.fits(old, last, each)), EXACT)
            found = [] if tolerance is EXACT else [last]
        else:
            start = 0 if hunk.is_unified else self._cursor - bool(hunk.anchors)
            found, tolerance = self._finder.find_tolerantly(old, start)
        if not found:
            return None
        _require_one(found, f"It does not match exactly. Ignoring {tolerance.ignored}, it")
        self._notes.append(f"Matched at line {found[0] + 1}, ignoring {tolerance.ignored}.")
        return found[0]

    def _miss(self, wanted: list[str], what: str, *, at_end: bool = False) -> str:
        elsewhere = self._finder.find_tolerantly(wanted)[0]
        if elsewhere and at_end:
            return f"It is marked as the end of the file, but fits only earlier, at line {elsewhere[0] + 1}."
        if elsewhere:
            return (
                f"Found {what} only at line {elsewhere[0] + 1}, and the patch had already passed line "
                f"{self._cursor}. Put the changes in the file's order, without overlap."
            )
        return f"Could not find {what}. {nearest(self._lines, wanted)}"


def _require_one(found: list[int], subject: str) -> None:
    if len(found) > 1:
        raise ToolError(
            f"{subject} fits at {listed(found)}. Give more context, with the file's own tabs and spaces."
        )
