"""Pathguard's two entries: telling them from others', and renewing them with the user's own flags kept."""

import os
import re
import shlex
from typing import Any

from pathguard.agents.hooks.invocation import pathguard_argv
from pathguard.agents.setup.errors import SettingsError

SERVER = "pathguard"
_SHELL_WORD = re.compile(r"""(?:[^\s'"\\]|\\.|'[^']*'|"(?:\\.|[^"\\])*")+""", re.DOTALL)


def hook_words(handler: object) -> list[str] | None:
    """The words of a hook's command, if it is pathguard's."""
    command = handler.get("command") if isinstance(handler, dict) else None
    try:
        words = shlex.split(command) if isinstance(command, str) else []
    except ValueError:
        return None
    return words if _after(words, "hook") else None


def hook_command(agent: str, root: str | None, old: str = "") -> str:
    spelt = _SHELL_WORD.findall(old)  # as typed, since quoting again would disarm a $VARIABLE
    flags = spelt[(_after(shlex.split(old), "hook") or 0) + 1 :]
    words = [*pathguard_argv(), "hook", agent]
    if root is not None:
        words, flags = [*words, "--root", root], _without_root(flags)
    return " ".join([shlex.join(words), *flags])


def server_flags(entry: object) -> list[str] | None:
    """What follows `serve`, if the server is pathguard."""
    if not isinstance(entry, dict) or not isinstance(arguments := entry.get("args"), list):
        return None
    words: list[Any] = [entry.get("command"), *arguments]
    at = _after(words, "serve") if all(isinstance(word, str) for word in words) else None
    return None if at is None else words[at:]


def server_entry(root: str | None, old: object) -> dict[str, object]:
    flags = [] if old is None else server_flags(old)
    if flags is None:
        raise SettingsError(f"the MCP server named {SERVER} does not run `pathguard serve`; rename it")
    if root is not None:
        flags = _without_root(flags)
        flags = [root, *(flags[1:] if flags and not flags[0].startswith("-") else flags)]
    program, *arguments = pathguard_argv()
    return {"command": program, "args": [*arguments, "serve", *flags]}


def _after(words: list[str], command: str) -> int | None:
    """Where the arguments of `pathguard COMMAND` or `python -m pathguard COMMAND` start."""
    if words[1:2] == [command] and os.path.basename(words[0]) == "pathguard":
        return 2
    for at in (1, 2):
        if words[at : at + 3] == ["-m", "pathguard", command]:
            return at + 3
    return None


def _without_root(flags: list[str]) -> list[str]:
    pairs = zip(["", *flags], flags, strict=False)
    return [flag for before, flag in pairs if "--root" not in (before, flag.partition("=")[0])]
