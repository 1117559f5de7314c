"""The paths inside glob patterns."""

import os
import re

from pathguard.agents.hooks.dialects import Use
from pathguard.agents.hooks.paths import Judge, Refusal
from pathguard.base.display import quoted
from pathguard.guard import globbing
from pathguard.policy import globs
from pathguard.tools.search.wildcards import expand

_MOST_OPENED = 20_000  # judging more could outlast the hook's time limit, after which some agents go ahead


def check_glob(judge: Judge, pattern: str, use: Use, folder: str) -> None:
    for word in {pattern, *pattern.split()} if use is Use.FILTER else [pattern]:
        if use is Use.FILTER and word.startswith("!"):
            continue  # it only leaves files out
        for alternative in expand(word):
            _check_alternative(
                judge, alternative.lstrip("/") if use is Use.FILTER else alternative, use, folder
            )


def _check_alternative(judge: Judge, pattern: str, use: Use, folder: str) -> None:
    unescaped = re.sub(r"\\(.)|\[(.)\]", lambda match: match[1] or match[2], pattern)
    start, rest = globbing.split_literal_start(unescaped)
    if re.search(r"(^|[/(|])\.\.($|[/)|])", rest):
        raise Refusal(f"Refused the pattern {quoted(pattern)}: where '..' leads after a wildcard is unknown.")
    judge.check(start or "./", "read", folder)
    if use is Use.LISTED:
        return
    top = judge.absolute(start or ".", folder)
    if rest and globs.is_literal(name := rest.removeprefix("**/")):
        judge.check(name, "read", top)
    if use is Use.OPENED:
        # A tool takes a pattern that is the name of a folder for all that is in it.
        is_folder = os.path.isdir(whole := judge.absolute(pattern, folder))
        judge.check(pattern, "read", folder)
        matches = globbing.glob(judge.gate, "**" if is_folder else rest or "**", whole if is_folder else top)
        if len(matches) > _MOST_OPENED:
            raise Refusal(f"Refused the pattern {quoted(pattern)}: it matches too many files to check.")
        for path in matches:
            judge.check(path, "read")
