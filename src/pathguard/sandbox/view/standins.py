"""Files that a command gets in place of the user's, and what is said if it opens one."""

from enum import Enum, auto
from typing import NamedTuple


class When(Enum):
    ALWAYS = auto()
    FAILURE = auto()
    LOGIN_FAILURE = auto()  # the output speaks of one


class Remark(NamedTuple):
    when: When
    message: str


class StandIn(NamedTuple):
    path: str
    content: bytes
    remarks: tuple[Remark, ...] = ()
    # libgit2 expects as many bytes as `stat` has told it, and without mounts that is the user's file's size.
    is_for_git: bool = False
