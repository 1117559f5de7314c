"""What the journal holds."""

import stat
from typing import Literal, NamedTuple

Kind = Literal["change", "undo", "command", "refusal", "set aside", "restore"]


class Entry(NamedTuple):
    """One thing that happened. `source` is the tool or command that it came through.

    `time` is in seconds since the epoch. `note` is a command's outcome, or why a change cannot be undone
    in full. The texts can come from the agent: escape them before printing.
    """

    id: int
    time: float
    kind: Kind
    source: str
    summary: str
    rule: str | None
    note: str | None
    undone: bool


class State(NamedTuple):
    """What a name holds. A mode of 0 is nothing; one without permission bits is not yet known in full."""

    mode: int = 0
    digest: bytes | None = None  # SHA-256 of a file's bytes or a link's target
    data: bytes | None = None  # those bytes, where they are kept

    def has_contents_of(self, other: "State") -> bool:
        return stat.S_IFMT(self.mode) == stat.S_IFMT(other.mode) and self.digest == other.digest

    def equals(self, other: "State") -> bool:
        return self[:2] == other[:2]


NOTHING = State()


class Step(NamedTuple):
    """`path` went from one state to another, or was moved there from `origin`. Paths are canonical."""

    path: str
    before: State = NOTHING
    after: State = NOTHING
    origin: str | None = None
