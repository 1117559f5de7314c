"""Where the user's home, configuration and pathguard's state are."""

import os

from pathguard.base.errors import PolicyError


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
