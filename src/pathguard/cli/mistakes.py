"""What the user may have meant by a command line that the grammar does not take."""

import os
import re
from argparse import Action
from collections.abc import Collection, Iterable
from difflib import get_close_matches

from pathguard.base.cures import Grantable, allow_command

_AGENTS_FLAGS = "The agent's own arguments go after its name."


def about_choice(
    action: Action, word: str, argv: list[str], run_inside: Collection[str], with_hooks: Collection[str]
) -> str | None:
    """None where the list of choices is the best answer."""
    is_command = action.dest == "command"
    is_agent = action.dest == "agent" and argv[0] == "agent"
    if is_command and word in run_inside:
        return f"Did you mean `pathguard agent {word}`?"
    if (is_command or is_agent) and word in with_hooks:
        return f"That agent does not run inside the sandbox. `pathguard init {word}` gives it the hook."
    if is_agent and any(name in argv for name in run_inside):
        return _AGENTS_FLAGS
    if action.dest == "kind" and (kind := _kind_by_shape(word)):
        return f"Did you mean {allow_command(kind, word)}?"
    return _closest(word, [*(action.choices or ()), *["--version"] * is_command])


def about_unknown(words: list[str], flags: Iterable[str], command: str) -> str:
    flag = words[0].partition("=")[0]
    advice = _closest(flag, flags) if flag.startswith("--") else None
    advice = advice or (_AGENTS_FLAGS if command == "agent" else None)
    return f"unrecognized arguments: {' '.join(words)}{f'. {advice}' if advice else ''}"


def _closest(word: str, choices: Iterable[str]) -> str | None:
    """Dashes are left out of the comparison, or they would make all short flags alike."""
    by_letters = {choice.lstrip("-"): choice for choice in choices}
    close = get_close_matches(word.lstrip("-").lower(), by_letters, n=1, cutoff=0.7)
    return f"Did you mean `{by_letters[close[0]]}`?" if close else None


def _kind_by_shape(value: str) -> Grantable | None:
    if value.isdecimal():
        return Grantable.PORT
    if re.fullmatch(r"[A-Z][A-Z0-9_]*", value):
        return Grantable.ENV
    if value.startswith(("/", ".", "~")) or ("/" in value and os.path.exists(value)):
        return Grantable.READ
    return Grantable.HOST if re.fullmatch(r"@\w+|[\w*-]+(\.[\w-]+)+(:\d+)?", value) else None
