"""The paths that git's settings lead to: programs, other repositories and work trees. No I/O."""

import os
import re
from collections.abc import Iterable

from pathguard.git.config import Setting

# What git runs in the course of other work. An alias runs only when it is asked for.
_NAMING_A_PROGRAM = r"""(?x)
    core\.(fsmonitor|editor|pager|sshcommand|askpass|gitproxy|alternaterefscommand) | sequence\.editor
  | hook\..+\.command | filter\..+\.(clean|smudge|process) | diff\.(external|.+\.(command|textconv))
  | merge\..+\.driver | credential\.(.+\.)?helper | gpg\.(.+\.)?program | pager\..+ | interactive\.difffilter
  | remote\..+\.(uploadpack|receivepack) | trailer\..+\.(cmd|command)
"""
_RUN_WITHOUT_A_SHELL = r"core\.askpass|gpg\.(.+\.)?program"
_INTERPRETER = r"(.*/)?(env|exec|\.|source|(ba|da|z)?sh|python[\d.]*|node|bun|perl|ruby|php)"
URL = r"(remote|submodule)\..+\.(url|pushurl)"
# Where no remote has the name that one of these gives, git takes the name for an address.
REMOTE_NAME = r"branch\..+\.(remote|pushremote)|remote\.pushdefault|extensions\.partialclone"


def names_a_program(name: str) -> bool:
    return re.fullmatch(_NAMING_A_PROGRAM, name) is not None


def programs_of(setting: Setting) -> list[str]:
    """The files that a setting's shell line runs: each command's program, or its interpreter's script."""
    if set(setting.value).isdisjoint("/ ") or not names_a_program(setting.name):
        return []
    import shlex

    if re.fullmatch(_RUN_WITHOUT_A_SHELL, setting.name):
        return [os.path.expanduser(setting.value)] if "/" in setting.value else []
    script = setting.value.removeprefix("!").replace("\n", " ; ")
    line = shlex.shlex(script, posix=True, punctuation_chars=True)
    line.whitespace_split, line.commenters = True, ""
    try:
        words = list(line)
    except ValueError:
        words = setting.value.split()
    found: list[str] = []
    is_awaited, is_interpreted = True, False
    for word in words:
        if word in (";", "&", "&&", "|", "||", "("):
            is_awaited, is_interpreted = True, False
        elif is_awaited and not re.match(r"-|\w+=", word):
            is_awaited = re.fullmatch(_INTERPRETER, word) is not None
            if "/" in word or (is_interpreted and not is_awaited):
                found.append(os.path.expanduser(word))
            is_interpreted = True
    return found


def remote_names(settings: Iterable[Setting]) -> set[str]:
    return {name[7:-4] for name, _ in settings if name.startswith("remote.") and name.endswith(".url")}


def local_paths(settings: list[Setting], former_names: Iterable[str] = ()) -> set[str]:
    """The paths on this machine that a fetch or a push may go to. Relative ones start at the work tree."""
    names = {value for name, value in settings if re.fullmatch(REMOTE_NAME, name)}.union(former_names)
    urls = {value for name, value in settings if re.fullmatch(URL, name)}
    return set(filter(None, map(_local_path, urls | (names - remote_names(settings) - {"."}))))


def _local_path(address: str) -> str | None:
    if address.startswith("file://"):
        return "/" + address[7:].partition("/")[2]
    return None if ":" in address.partition("/")[0] else os.path.expanduser(address)


def spellings(path: str) -> list[str]:
    """Where git looks for the repository at a path."""
    return [path, path.rstrip("/") + ".git"]
