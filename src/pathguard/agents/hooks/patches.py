"""The paths inside a patch."""

import re
from collections.abc import Iterator
from itertools import pairwise

from pathguard.agents.hooks.paths import Judge, Refusal
from pathguard.guard.refusal import Access

_MOVE = "Move to"


def check_patch(judge: Judge, patch: str) -> None:
    if not (headers := _headers(patch)):
        raise Refusal("Refused the patch: it names no file. It needs lines such as '*** Update File: PATH'.")
    source = None
    for verb, path in headers:
        judge.check(path, _access(verb))
        if verb == _MOVE and source:
            judge.check(source, "delete")
        source = path


def changes(patch: str) -> Iterator[tuple[str, Access]]:
    """A link that is moved or deleted goes, so nothing is written through it from then on."""
    removed = set()
    for (verb, path), (following, _) in pairwise([*_headers(patch), ("", "")]):
        if _access(verb) == "delete" or following == _MOVE:
            removed.add(path)
        yield path, "delete" if path in removed else "write"


def _headers(patch: str) -> list[tuple[str, str]]:
    """Any line that some reading could take for a header counts as one."""
    lines = re.findall(r"(?m)^[^\S\n]*\*\*\* (Add File|Update File|Delete File|Move to):(.*)$", patch)
    return [(verb, path.strip()) for verb, path in lines]


def _access(verb: str) -> Access:
    return "delete" if verb == "Delete File" else "write"
