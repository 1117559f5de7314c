"""`before` has the installed release store one of everything, in a scratch home. `after` checks it all with
the pathguard that was installed over it."""

import json
import os
import subprocess
import sys
from pathlib import Path

from pathguard import Guard, Journal, Tools

HOME = Path.home()
PROJECT, DATA, SEEN = HOME / "project", HOME / "data", HOME / "seen.json"
SETTINGS = {
    "claude": (".claude/settings.local.json", '{\n\t"model": "mine"\n}\n'),
    "codex": (".codex/config.toml", '# mine\nmodel = "mine"\n'),
    "gemini": (".gemini/settings.json", '{\n  // mine\n  "theme": "dark"\n}'),
    "cursor": (".cursor/mcp.json", '{"mcpServers": {}}\r\n'),
}
EMPTY_PART = '{"mcpServers": {}}'
FILES = {"app.py": "VALUE = 1\n", "old/notes.txt": "kept\r\n", "café.txt": "é", "private.txt": "MARK"}


def pathguard(*arguments, status=0):
    program = Path(sys.executable).parent / "pathguard"
    done = subprocess.run(
        [program, *map(str, arguments)], cwd=PROJECT, input="", capture_output=True, text=True
    )
    assert done.returncode == status, done
    return done.stdout


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def log():
    return json.loads(pathguard("log", "--json"))


def before():
    for name, text in (*FILES.items(), *SETTINGS.values()):
        write(PROJECT / name, text)
    for number in range(150):  # enough for the survey to be stored
        (PROJECT / f"folders/{number}").mkdir(parents=True)
    subprocess.run(["git", "init", "-q", PROJECT], check=True)
    write(PROJECT / ".mcp.json", EMPTY_PART)  # only the receipt tells that it was there before
    write(DATA / "table.csv", "1,2\n")
    write(HOME / ".config/pathguard/config.toml", '[files]\ndeny = ["private.txt"]\n')
    write(PROJECT / "pathguard.toml", f'[files]\nread = ["{DATA}"]\n')
    pathguard("check", DATA / "table.csv", status=1)
    pathguard("trust")
    for agent in SETTINGS:
        pathguard("init", agent)
    pathguard("init", "claude", "--user")
    with Guard(PROJECT) as guard, Journal(guard) as journal:
        call = Tools(guard, journal=journal).call
        assert not call("write_file", {"path": "taken back.txt", "content": "x"}).is_error
        journal.undo()
        assert not call("edit_file", {"path": "app.py", "edits": [{"oldText": "1", "newText": "2"}]}).is_error
        assert not call("move_file", {"source": "old", "destination": "new"}).is_error
        assert not call("delete_file", {"path": "café.txt"}).is_error
        assert call("read_text_file", {"path": "private.txt"}).is_error
    pathguard("run", "--", "sh", "-c", "echo use nix > draft; mv draft .envrc; echo left > /tmp/note")
    entries = log()
    assert {entry["kind"] for entry in entries} == {"change", "undo", "refusal", "command", "set aside"}
    diffs = {entry["id"]: pathguard("diff", entry["id"]) for entry in entries if entry["kind"] == "change"}
    SEEN.write_text(json.dumps({"log": entries, "diffs": diffs}))


def after():
    seen = json.loads(SEEN.read_text())
    for old, new in zip(seen["log"], log(), strict=True):
        assert old.items() <= new.items(), (old, new)
    for entry, text in seen["diffs"].items():
        assert pathguard("diff", entry) == text

    pathguard("check", "private.txt", status=1)
    assert pathguard("run", "--", "cat", DATA / "table.csv", "/tmp/note") == "1,2\nleft\n"
    assert pathguard("run", "--", "cat", "private.txt", status=1) == ""

    (aside,) = (entry["id"] for entry in seen["log"] if entry["kind"] == "set aside")
    assert not (PROJECT / ".envrc").exists()
    pathguard("undo", "--since", "1h")
    pathguard("undo", aside)
    assert (PROJECT / ".envrc").read_text() == "use nix\n"

    (hook,) = json.loads((PROJECT / ".claude/settings.local.json").read_text())["hooks"]["PreToolUse"][0][
        "hooks"
    ]
    read = json.dumps({"tool_name": "Read", "tool_input": {"file_path": "private.txt"}, "cwd": str(PROJECT)})
    variables = os.environ | {"CLAUDE_PROJECT_DIR": str(PROJECT)}
    answer = subprocess.check_output(hook["command"], shell=True, input=read, env=variables, text=True)
    assert json.loads(answer)["hookSpecificOutput"]["permissionDecision"] == "deny"

    pathguard("init", "claude")  # brought up to date, and still removed without a trace
    for agent in SETTINGS:
        pathguard("init", agent, "--remove")
    pathguard("init", "claude", "--user", "--remove")
    assert not (HOME / ".claude/settings.json").exists()
    assert (PROJECT / ".mcp.json").read_text() == EMPTY_PART
    for name, text in (*FILES.items(), *SETTINGS.values()):
        assert (PROJECT / name).read_bytes() == text.encode(), name


{"before": before, "after": after}[sys.argv[1]]()
