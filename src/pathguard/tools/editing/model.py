"""A parsed patch, whichever format it came in."""

from typing import NamedTuple

from pathguard.tools.editing.matching import clipped
from pathguard.tools.results import ToolError


class PatchError(ToolError):
    """The text is not a patch that can be applied."""

    def __init__(self, index: int, problem: str, line: str | None = None) -> None:
        shown = "" if line is None else f" It reads: {clipped(line)!r}"
        super().__init__(f"Invalid patch, line {index + 1}: {problem}{shown}")


class Line(NamedTuple):
    sign: str  # " ", "-" or "+"
    text: str  # with its ending, unless the patch says that the file has none there


class Hunk(NamedTuple):
    lines: tuple[Line, ...]
    is_unified: bool = False
    start: int | None = None  # how many of the file's lines come before it, if the patch says
    anchors: tuple[str, ...] = ()  # lines to pass first, in order
    at_end: bool = False
    is_from_git: bool = False
    is_miscounted: bool = False

    @property
    def old(self) -> list[str]:
        return [text for sign, text in self.lines if sign != "+"]


class FilePatch(NamedTuple):
    source: str | None  # None: the file is added
    destination: str | None  # None: it is deleted
    hunks: tuple[Hunk, ...] = ()
    executable: bool | None = None  # None: the patch does not say
    is_copy: bool = False


def checked_name(name: str, index: int) -> str:
    if not name or "\0" in name:
        raise PatchError(index, "The file's name is empty or holds a NUL.")
    return name
