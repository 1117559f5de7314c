"""Following the links on a path of the user's or of pathguard's own. An agent's path is the guard's job."""

import os
from collections.abc import Collection
from typing import NamedTuple

from pathguard.base.paths import contains, fold

MAX_LINKS = 40  # as in Linux


class _Way(NamedTuple):
    steps: list[str]  # every name that is looked up
    links: list[str]
    end: str | None  # None for a loop


def _follow(path: str) -> _Way:
    steps: list[str] = []
    links: list[str] = []
    here, pending = "/", path.split("/")[::-1]
    while pending:
        steps.append(step := os.path.normpath(os.path.join(here, pending.pop())))
        try:
            target = os.readlink(step)
        except OSError:
            here = step
            continue
        links.append(step)
        if len(links) > MAX_LINKS:
            return _Way(steps, links, None)
        here = "/" if target.startswith("/") else here
        pending += target.split("/")[::-1]
    return _Way(steps, links, here)


def trail(path: str) -> list[str]:
    """Each link on the way along an absolute path, then where it ends. All are canonical."""
    _, links, end = _follow(path)
    return links if end is None else [*links, end]


def stays_out_of(roots: Collection[str], path: str) -> bool:
    """Every step counts: a link in a root may lead to a harmless program now, and to another later."""
    steps, _, end = _follow(path)
    if end is None:
        return False
    folded_roots = [fold(root) for root in roots]
    return not any(contains(root, step) for step in map(fold, steps) for root in folded_roots)
