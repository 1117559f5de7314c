"""Finding the programs that pathguard runs outside the sandbox. The agent must not get to choose them."""

import os
from collections.abc import Iterable

from pathguard.policy.locations import contains
from pathguard.policy.patterns import fold

_MAX_LINKS = 40  # as in Linux


def find_program(name: str, writable_roots: Iterable[str]) -> str | None:
    """The first `name` on PATH that is neither in one of the canonical roots nor reached through one."""
    roots = [fold(root) for root in writable_roots]
    for folder in filter(os.path.isabs, os.get_exec_path()):
        path = os.path.join(folder, name)
        if os.path.isfile(path) and os.access(path, os.X_OK) and _stays_out_of(roots, path):
            return path
    return None


def _stays_out_of(folded_roots: list[str], path: str) -> bool:
    """Every step counts: a link in a root may lead to a harmless program now, and to another later."""
    here, pending, links = "/", path.split("/")[::-1], 0
    while pending:
        step = os.path.normpath(os.path.join(here, pending.pop()))
        if any(contains(root, fold(step)) for root in folded_roots):
            return False
        try:
            target = os.readlink(step)
        except OSError:
            here = step
            continue
        links += 1
        if links > _MAX_LINKS:
            return False
        if os.path.isabs(target):
            here = "/"
        pending += target.split("/")[::-1]
    return True
