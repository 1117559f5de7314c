"""Lines are typed into each real shell, with Tabs, and a stub named pathguard tells what they became."""

import os
import pty
import select
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from pathguard.cli.arguments import grammar
from support import needs
from support.command import pathguard
from support.trees import build

BASH_COMPLETION = "/usr/share/bash-completion/bash_completion"
EVERYWHERE = {
    "rew\t": "rewind",
    "rewind --dr\t": "rewind --dry-run",
    "agent cod\t": "agent codex",
    "agent --allow-host @npm --ssh-agent gem\t": "agent --allow-host @npm --ssh-agent gemini",
    "agent --secret A=@npm,b:1 --root . gem\t": "agent --secret A=@npm,b:1 --root . gemini",
    "allow dot\t": "allow dotenv",
    "allow host @py\t": "allow host @pypi",
    "run --allow-host @gi\t": "run --allow-host @github",
    "allow read notes.\t": "allow read notes.txt",
    "undo notes.\t": "undo notes.",
    "undo --allow-read notes.\t": "undo --allow-read notes.txt",
    "run --backend lan\t": "run --backend landlock",
    "run --root notes-\t": "run --root notes-folder",
    "run --allow-read notes.\t": "run --allow-read notes.txt",
    "check with\t": "check with space.txt",
    "run frobn\t": "run frobnicate",
    "run -- frobn\t": "run -- frobnicate",
    "run --env A --read-only -- frobn\t": "run --env A --read-only -- frobnicate",
    "run -- cat notes.\t": "run -- cat notes.txt",
    "run -- frobnicate --ssh-a\t": "run -- frobnicate --ssh-a",  # pathguard's own flags end at the dashes
}
BY_THE_COMMAND = {"run -- frobnicate tho\t": "run -- frobnicate thoroughly"}
WITH_EQUALS = {"agent --root=. gem\t": "agent --root=. gemini"}  # shtab's script for zsh lacks this form
# The set-up lines are the manual's.
BASH = 'complete -W thoroughly frobnicate; eval "$(pathguard completion bash)"'
ZSH = (
    "autoload compinit; compinit -u -D; _frob() { compadd thoroughly }; compdef _frob frobnicate; "
    'eval "$(pathguard completion zsh)"'
)
FISH = "complete -c frobnicate -a thoroughly; pathguard completion fish | source"
STUB = f"""#!/bin/sh
[ "$1" != completion ] || exec {sys.executable} -I -m pathguard "$@"
echo "became<$*>"
"""


@contextmanager
def terminal(argv, folder):
    """Gives a function that types a line and returns the arguments that the stub got."""
    ours, theirs = pty.openpty()
    env = {"HOME": str(folder), "PATH": f"{folder}/bin:/usr/bin:/bin", "TERM": "dumb", "LANG": "C.UTF-8"}
    env |= {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    shell = subprocess.Popen(
        ["setsid", "--ctty", shutil.which(argv[0]), *argv[1:]], cwd=folder, env=env, **streams
    )

    def enter(line):
        os.write(ours, f"{line}\n".encode())
        screen = b""
        while b">\r\n" not in screen.partition(b"became<")[2]:
            assert select.select([ours], [], [], 30)[0], screen
            screen += os.read(ours, 4096)
        return screen.partition(b"became<")[2].partition(b">")[0].decode()

    try:
        yield enter
    finally:
        shell.kill()
        shell.wait()
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize(
    ("argv", "set_up", "cases"),
    [
        pytest.param(["bash", "--norc"], BASH, EVERYWHERE | WITH_EQUALS, id="bash alone"),
        pytest.param(
            ["bash", "--norc"],
            f". {BASH_COMPLETION}; {BASH}",
            EVERYWHERE | BY_THE_COMMAND | WITH_EQUALS,
            id="bash",
            marks=pytest.mark.skipif(not os.path.exists(BASH_COMPLETION), reason="needs bash-completion"),
        ),
        pytest.param(["zsh", "-f"], ZSH, EVERYWHERE | BY_THE_COMMAND, id="zsh", marks=needs("zsh")),
        pytest.param(
            ["fish", "--no-config"],
            FISH,
            EVERYWHERE | BY_THE_COMMAND | WITH_EQUALS,
            id="fish",
            marks=needs("fish"),
        ),
    ],
)
def test_tab_completes(tmp_path, argv, set_up, cases):
    build(tmp_path, "bin/\nnotes-folder/\nnotes.txt = x\nnotes-file = x")
    (tmp_path / "with space.txt").touch()
    for name in ("pathguard", "frobnicate"):
        (tmp_path / "bin" / name).write_text(STUB)
        (tmp_path / "bin" / name).chmod(0o755)
    with terminal(argv, tmp_path) as enter:
        assert enter(f"{set_up}; pathguard ready") == "ready"
        assert {typed: enter(f"pathguard {typed}").rstrip("/") for typed in cases} == cases


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_the_script_has_every_command_and_no_hidden_flag(shell):
    script = pathguard("completion", shell).stdout
    assert [name for name in grammar()[1] if name not in script] == []
    assert "report-cwd" not in script


def test_no_other_command_loads_the_library(tmp_path):
    code = (
        "import sys; from pathguard.cli import main; main(['check', 'a']); sys.exit('shtab' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-I", "-c", code], cwd=tmp_path).returncode == 0
