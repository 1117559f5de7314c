"""The command lines through which an agent reaches pathguard."""

import re
import shlex
import sys

# The command's directory comes back on descriptor 3, and the agent's own shell then goes there.
_KEEPING_DIRECTORY = '{{ pathguard_cwd=$({} 3>&1 >&4 4>&-); }} 4>&1 && cd -- "$pathguard_cwd"'


def pathguard_argv() -> list[str]:
    """Isolated, so that neither the working directory nor PYTHONPATH can supply a module."""
    return [sys.executable, "-I", "-m", "pathguard"]


def confined(script: str, flags: list[str], *, shell: tuple[str, str], keeps_directory: bool) -> str:
    """A shell command that runs `script` in the sandbox. One that already does exactly that stays."""
    if (inner := _inner_script(script)) and _wrap(inner, flags, shell, keeps_directory) == script:
        return script
    return _wrap(script, flags, shell, keeps_directory)


def _wrap(script: str, flags: list[str], shell: tuple[str, str], keeps_directory: bool) -> str:
    # The plain form is easier for the user to read when the agent asks about it.
    may_move = keeps_directory and re.search(r"\b(cd|pushd|popd|source|eval)\b|(^|[\s;&(])\.\s", script)
    report = ["--report-cwd", "3"] if may_move else []
    line = shlex.join([*pathguard_argv(), "run", *flags, "--cwd", ".", *report, "--", *shell, script])
    return _KEEPING_DIRECTORY.format(line) if may_move else line


def _inner_script(line: str) -> str | None:
    head, _, tail = _KEEPING_DIRECTORY.format("\0").partition("\0")
    bare = line.removeprefix(head).removesuffix(tail)
    try:
        return shlex.split(bare)[-1] if bare.startswith(shlex.join(pathguard_argv())) else None
    except ValueError:
        return None
