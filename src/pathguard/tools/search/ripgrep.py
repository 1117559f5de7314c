"""Asking ripgrep which files are worth reading.

It never sees the pattern, only byte strings that a match must contain, so its dialect does not matter.
Its answer only narrows our own walk: a name that the guard does not list and allow goes nowhere.
"""

import os
import re
import subprocess
from itertools import islice

from pathguard.base.programs import find_program
from pathguard.tools.search.query import WIDE_MARKS, Clock, Query
from pathguard.tools.search.scope import BYTECODE, Candidates, Scope, as_candidates

# Its own ignore handling would read files outside the roots, and wait on a FIFO named .gitignore.
_OPTIONS = (
    *("--no-config", "--no-ignore", "--hidden", "--no-follow", "--no-mmap", "--no-messages"),
    *("--text", "--encoding=none", "--files-with-matches", "--null"),
)
_MAX_EXCLUDED = 500
_POLL_SECONDS = 0.05


def candidates(scope: Scope, query: Query, clock: Clock) -> Candidates | None:
    """None if ripgrep is missing, cannot help, or had any trouble. Then every file is a candidate."""
    writable = [root.path for root in scope.gate.layers.roots if root.writable]
    program = find_program("rg", [scope.gate.project, *writable]) if query.needles else None
    if program is None:
        return None
    top = scope.top.rstrip("/") + "/"
    excluded = (top + folder for folder in scope.left_out_near_top() if (top + folder).isprintable())
    command = [
        program,
        *_OPTIONS,
        f"--regexp={_expression(query)}",
        *(f"--glob=*{ending}" for ending in scope.endings),
        "--glob=!.git/",
        f"--type-add=bytecode:*{BYTECODE}",  # unlike a glob, a type leaves out no folder
        "--type-not=bytecode",
        *(f"--glob=!{_as_glob(folder)}/" for folder in islice(excluded, _MAX_EXCLUDED)),
        top,
    ]
    output = _run(command, clock)
    if output is None:
        return None
    return as_candidates(path.removeprefix(os.fsencode(top)) for path in output.split(b"\0")[:-1])


def _as_glob(path: str) -> str:
    return re.sub(r"[*?\[\]{}\\]", r"\\\g<0>", path)


def _expression(query: Query) -> str:
    needles = "|".join(map(_escaped, query.needles))
    others = "|".join(map(_escaped, [*query.lookalikes, *WIDE_MARKS]))
    return f"(?-u)(?i:{needles})|{others}" if query.ignore_case else f"(?-u){needles}|{others}"


def _escaped(data: bytes) -> str:
    return "".join(f"\\x{byte:02x}" for byte in data)


def _run(command: list[str], clock: Clock) -> bytes | None:
    try:
        # Not in the project: a version manager's shim would obey the settings that it finds there.
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
        )
    except OSError:
        return None
    with process:
        try:
            while True:
                clock.check()
                try:
                    output = process.communicate(timeout=_POLL_SECONDS)[0]
                except subprocess.TimeoutExpired:
                    continue
                return output if process.returncode in (0, 1) else None
        finally:
            process.kill()
