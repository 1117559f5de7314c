"""Finding the programs that pathguard runs outside the sandbox. The agent must not get to choose them."""

import os
from collections.abc import Collection

from pathguard.base.links import stays_out_of


def find_program(name: str, writable_roots: Collection[str], path: str | None = None) -> str | None:
    """The first `name` on PATH that is neither in one of the canonical roots nor reached through one."""
    for folder in filter(os.path.isabs, path.split(os.pathsep) if path else os.get_exec_path()):
        program = os.path.join(folder, name)
        if os.path.isfile(program) and os.access(program, os.X_OK) and stays_out_of(writable_roots, program):
            return program
    return None
