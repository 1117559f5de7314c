"""Finding the project around a folder."""

import os

from pathguard.base.display import quoted
from pathguard.base.errors import PolicyError
from pathguard.base.locations import home_folder
from pathguard.base.paths import upward
from pathguard.policy.defaults import PROJECT_FILE


def find_root(start: str) -> str:
    """The project that a command started in `start` means."""
    start = os.path.realpath(start)
    too_wide = upward(home_folder())
    for folder in upward(start):
        if folder in too_wide:
            break
        if any(os.path.lexists(os.path.join(folder, marker)) for marker in (PROJECT_FILE, ".git")):
            return folder
    if start in too_wide:
        raise PolicyError(
            f"{quoted(start)} holds your whole home folder, so it is not taken as the project. "
            "Change to a project folder, or name one with --root DIR."
        )
    return start
