"""The repositories whose remotes a command has changed, noted in pathguard's state.

Where a remote leads is guarded. So every guard and broker must find such a repository at once, even in a
dependency tree, where nothing searches. And a name that is no longer a remote's stays guarded as a path,
which is what git takes it for when the user types `git push origin`.
"""

import os
from collections.abc import Iterable

from pathguard.base import state
from pathguard.base.locations import state_folder

FORMAT = 1


def folder() -> str:
    return os.path.join(state_folder(), "remotes")


def read() -> dict[str, list[str]]:
    """The names of its former remotes, for each git folder."""
    notes: dict[str, list[str]] = {}
    for name in os.listdir(folder()) if os.access(folder(), os.R_OK) else ():
        match state.load(f"{folder()}/{name}", FORMAT):
            case (str(git_folder), list(former_names)):
                notes[git_folder] = former_names
    return notes


def add(git_folder: str, former_names: Iterable[str]) -> None:
    os.makedirs(folder(), mode=0o700, exist_ok=True)
    notes = read()
    for gone in (path for path in notes if path != git_folder and not os.path.isdir(path)):
        try:
            os.remove(f"{folder()}/{state.digest(gone)}")
        except FileNotFoundError:
            pass
    names = sorted({*notes.get(git_folder, ()), *former_names})
    state.store(f"{folder()}/{state.digest(git_folder)}", FORMAT, (git_folder, names))
