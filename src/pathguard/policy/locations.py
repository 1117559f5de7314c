"""Where the project, the user's configuration and pathguard's state are."""

import os

from pathguard.policy.defaults import PROJECT_FILE
from pathguard.policy.display import quoted
from pathguard.policy.model import PolicyError


def config_folder() -> str:
    return os.path.join(xdg_folder("XDG_CONFIG_HOME", "~/.config"), "pathguard")


def config_file() -> str:
    return os.path.join(config_folder(), "config.toml")


def state_folder() -> str:
    return os.path.join(xdg_folder("XDG_STATE_HOME", "~/.local/state"), "pathguard")


def xdg_folder(variable: str, default: str) -> str:
    # A relative value would point into the working directory, which the agent may write.
    for folder in (os.environ.get(variable, ""), os.path.expanduser(default)):
        if os.path.isabs(folder):
            return folder
    raise PolicyError(f"the home folder is unknown: set HOME or {variable} to an absolute path")


def home_folder() -> str:
    return os.path.realpath(os.path.expanduser("~"))


def contains(folder: str, path: str) -> bool:
    """Whether `path` is `folder` or lies below it. Both are canonical."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def upward(folder: str) -> list[str]:
    """A canonical folder, then each of its parents."""
    chain = [folder]
    while chain[-1] != "/":
        chain.append(os.path.dirname(chain[-1]))
    return chain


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
