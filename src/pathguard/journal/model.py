"""What the journal holds."""

from enum import IntEnum
from typing import Literal, NamedTuple

from pathguard.sandbox.keeping import NOTHING, State

Kind = Literal["change", "edit", "command", "undo", "rewind", "refusal", "set aside", "restore"]
WARNING = "warning"  # the note of a "refusal" that tells of something which did happen


class _Fields(NamedTuple):
    id: int
    time: float
    kind: Kind
    source: str
    summary: str
    rule: str | None
    note: str | None
    undone: bool


class Entry(_Fields):
    """One thing that happened. `source` is the tool or command that it came through.

    `time` is in seconds since the epoch. `note` is a command's outcome, or why a change cannot be undone
    in full. `changes` says in a line what a command or a rewind changed. The texts can come from the
    agent: escape them before printing.
    """

    changes: str | None = None  # not a field, since programs may unpack the eight


class Category(IntEnum):
    """How a step is shown, and how soon it goes when room is short. The values are stored."""

    SOURCE = 0
    IGNORED = 1  # by git, but perhaps the user's work
    OUTPUT = 2  # ignored, and made by a command or in a dependency tree
    GIT = 3


class Clearance(IntEnum):
    """What let a step be taken, and so what taking it back may touch. The values are stored."""

    GUARD = 0
    COMMAND = 1  # the broker, on an ordinary name
    COMMAND_GUARDED = 2  # the broker, on a name that the guard would refuse, such as one of git's


class Step(NamedTuple):
    """`path` went from one state to another, or was moved there from `origin`. Paths are canonical."""

    path: str
    before: State = NOTHING
    after: State = NOTHING
    origin: str | None = None
    category: int = Category.SOURCE
    clearance: int = Clearance.GUARD
    began: float | None = None  # None for the time of its entry
    ended: float | None = None
    ticket: str | None = None  # by which a step that has not ended is found again
