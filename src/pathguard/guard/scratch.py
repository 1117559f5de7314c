"""The files that commands have left in their own /tmp, such as a screenshot, for the tools to read."""

import os

from pathguard.base.state import existing_state, short_tmp
from pathguard.guard.gate import Gate


def in_commands_tmp(gate: Gate, path: object) -> str | None:
    """Where a regular file of a command's /tmp lies on the host, with no link on the way. Roots go first."""
    if not isinstance(path, str) or "/tmp/" not in path or os.path.normpath(path) != path or "\0" in path:
        return None
    if gate.roots.locate(os.path.realpath(path)) or gate.roots.locate(path):
        return None
    if not (state := existing_state(gate.project, gate.project_descriptor)):
        return None
    if not (is_as_given := path.startswith(f"{short_tmp(state)}/")) and not path.startswith("/tmp/"):
        return None
    file = path if is_as_given else f"{state}{path}"
    return file if os.path.isfile(file) and os.path.realpath(file) == file else None
