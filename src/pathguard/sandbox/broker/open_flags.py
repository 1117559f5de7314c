"""The flags of `open`, in the groups that the broker asks about."""

import os

from pathguard.guard.resolve import Follow

O_TMPFILE_BIT = os.O_TMPFILE & ~os.O_DIRECTORY
WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
EXCLUSIVE = os.O_CREAT | os.O_EXCL
# These are about the name. A new file is made with all of them, and one that is pinned is opened with none.
BY_NAME = EXCLUSIVE | os.O_NOFOLLOW
PIN = os.O_PATH | os.O_NOFOLLOW


def is_exclusive(flags: int) -> bool:
    return flags & EXCLUSIVE == EXCLUSIVE


def follow_for(flags: int) -> Follow:
    return "before a slash" if is_exclusive(flags) or flags & os.O_NOFOLLOW else "always"
