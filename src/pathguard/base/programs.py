"""Finding the programs that pathguard runs outside the sandbox. The agent must not get to choose them."""

import os
import sys
from collections.abc import Collection

from pathguard.base.links import stays_out_of


def find_program(name: str, writable_roots: Collection[str], path: str | None = None) -> str | None:
    """The first `name` on PATH that is neither in one of the canonical roots nor reached through one."""
    for folder in filter(os.path.isabs, path.split(os.pathsep) if path else os.get_exec_path()):
        program = os.path.join(folder, name)
        if os.path.isfile(program) and os.access(program, os.X_OK) and stays_out_of(writable_roots, program):
            return program
    return None


def isolated_python(module: str, function: str) -> list[str]:
    """A command that calls one of our functions, free of the working directory and of PYTHON* variables."""
    # By its real path: a virtualenv in the project, which the agent can rewrite, has no say.
    python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    packages = os.path.abspath(f"{__file__}/../../..")
    code = f"import sys; sys.path.append(sys.argv[1]); from {module} import {function}; {function}()"
    return [python, "-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}", "-c", code, packages]


def isolated_environment(untrusted: list[str]) -> dict[str, str]:
    """The variables for `isolated_python`."""
    kept = {name: value for name, value in os.environ.items() if name in ("LANG", "LC_ALL", "LC_CTYPE")}
    # Some Pythons need this to find their own library.
    folders = filter(os.path.isabs, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    if trusted := [folder for folder in folders if stays_out_of(untrusted, folder)]:
        kept["LD_LIBRARY_PATH"] = ":".join(trusted)
    return kept
