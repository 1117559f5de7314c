"""Finding the programs that pathguard runs outside the sandbox. The agent must not get to choose them."""

import os
from collections.abc import Collection

from pathguard.policy.locations import contains
from pathguard.policy.patterns import fold
from pathguard.policy.pointers import MAX_LINKS


def find_program(name: str, writable_roots: Collection[str]) -> str | None:
    """The first `name` on PATH that is neither in one of the canonical roots nor reached through one."""
    for folder in filter(os.path.isabs, os.get_exec_path()):
        path = os.path.join(folder, name)
        if os.path.isfile(path) and os.access(path, os.X_OK) and stays_out_of(writable_roots, path):
            return path
    return None


def stays_out_of(roots: Collection[str], path: str) -> bool:
    """Every step counts: a link in a root may lead to a harmless program now, and to another later."""
    folded_roots = [fold(root) for root in roots]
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
        if links > MAX_LINKS:
            return False
        if os.path.isabs(target):
            here = "/"
        pending += target.split("/")[::-1]
    return True
