"""Finding the programs that pathguard runs outside the sandbox. The agent must not get to choose them."""

import os
from collections.abc import Collection

from pathguard.base.links import stays_out_of


def find_program(name: str, writable_roots: Collection[str]) -> str | None:
    """The first `name` on PATH that is neither in one of the canonical roots nor reached through one."""
    for folder in filter(os.path.isabs, os.get_exec_path()):
        path = os.path.join(folder, name)
        if os.path.isfile(path) and os.access(path, os.X_OK) and stays_out_of(writable_roots, path):
            return path
    return None
