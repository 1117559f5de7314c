"""The git settings that a command gets: the user's name and habits, and none of their credentials."""

import os
import re
from collections.abc import Iterable

from pathguard.base.links import stays_out_of
from pathguard.base.locations import xdg_folder
from pathguard.base.programs import find_program
from pathguard.policy import gitconfig, globs

_CARRIED = (
    "user.name", "user.email", "init.defaultbranch", "core.autocrlf", "core.eol", "core.quotepath",
    "pull.rebase", "pull.ff", "merge.conflictstyle", "safe.directory",
)  # fmt: skip
CONFIG, EXCLUDES = "gitconfig", "gitexcludes"


def git_files(project: str, roots: list[str], masked: Iterable[str], folder: str) -> dict[str, bytes]:
    """A system-level config, and its excludes, to be put in `folder`. With the `masked` names among the
    excludes, `git add -A` passes over them."""
    settings = _user_settings(project, roots)
    own_excludes = os.path.join(xdg_folder("XDG_CONFIG_HOME", "~/.config"), "git", "ignore")
    lines = ["[include]", "path = /etc/gitconfig"] if os.access("/etc/gitconfig", os.R_OK) else []
    for name, value in settings:
        if name == "core.excludesfile":
            own_excludes = os.path.expanduser(value)
        elif name in _CARRIED or (re.fullmatch(r"alias\.[a-z][a-z0-9-]*", name) and _is_plain_alias(value)):
            lines += _setting(name, value)
    lines += _setting("core.excludesFile", f"{folder}/{EXCLUDES}")
    # A file in a root could be swapped for a link to a secret, which would then be copied in.
    is_safe = os.path.isabs(own_excludes) and stays_out_of(roots, own_excludes)
    excludes = [gitconfig.read_text(own_excludes) if is_safe else ""]
    excludes += ["/" + globs.escape(name).replace("\n", "?").replace("\r", "?") for name in masked]
    return {CONFIG: os.fsencode("\n".join(lines) + "\n"), EXCLUDES: os.fsencode("\n".join(excludes) + "\n")}


def _is_plain_alias(value: str) -> bool:
    """A shell line, a setting or an address could hold a token."""
    return not value.lstrip().startswith(("!", "-")) and "://" not in value


def _setting(name: str, value: str) -> list[str]:
    section, key = name.split(".")
    escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return [f"[{section}]", f'{key} = "{escaped}"']


def _user_settings(project: str, roots: list[str]) -> list[tuple[str, str]]:
    settings = gitconfig.read_with_includes(gitconfig.user_config_files()[1:])
    if not any(setting.name.startswith("includeif.") for setting in settings):
        return [(setting.name, setting.value) for setting in settings]
    # Which address applies to this project is then git's to say. `git config` runs no other program.
    import subprocess

    if (git := find_program("git", roots)) is None:
        return []
    command = [git, "-C", project, "config", "--global", "--includes", "--null", "--list"]
    environment = {name: os.environ[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in os.environ}
    try:
        listed = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=5
        )
    except subprocess.TimeoutExpired:
        return []
    return re.findall(r"([^\0\n]+)\n([^\0]*)\0", os.fsdecode(listed.stdout))
