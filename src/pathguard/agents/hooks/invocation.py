"""The command lines through which an agent reaches pathguard."""

import re
import shlex
import sys

from pathguard.agents.hooks.mentions import mention

# The command's directory comes back on descriptor 3, and the agent's own shell then goes there.
_BEFORE, _AFTER = "{ pathguard_cwd=$(", ' 3>&1 >&4 4>&-); } 4>&1 && cd -- "$pathguard_cwd"'


def pathguard_argv() -> list[str]:
    """Isolated, so that neither the working directory nor PYTHONPATH can supply a module."""
    return [sys.executable, "-I", "-m", "pathguard"]


def confined(script: str, flags: list[str], *, is_users_shell: bool) -> str:
    """A shell command that runs `script` in the sandbox. One that already does exactly that stays."""
    if (inner := _inner_script(script)) is not None and _wrap(inner, flags, is_users_shell) == script:
        return script
    return _wrap(script, flags, is_users_shell)


def _wrap(script: str, flags: list[str], is_users_shell: bool) -> str:
    # The plain form is easier for the user to read when the agent asks about it.
    may_move = is_users_shell and re.search(r"\b(cd|pushd|popd|source|eval)\b|(^|[\s;&(])\.\s", script)
    report = ["--report-cwd", "3"] if may_move else []
    line = shlex.join([*pathguard_argv(), "run", *flags, "--cwd", ".", *report, "--", "bash", "-c", script])
    return mention(script, has_aliases=is_users_shell) + (_BEFORE + line + _AFTER if may_move else line)


def _inner_script(line: str) -> str | None:
    if shlex.join(pathguard_argv()) not in line:
        return None
    try:
        return shlex.split(line.removesuffix(_AFTER))[-1]
    except ValueError:
        return None
