"""A little of everything, with an installed pathguard: search, edit, patch, run, commit, hook and undo."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from pathguard import Guard, Journal, Sandbox, Tools

PATCH = "*** Begin Patch\n*** Add File: check.py\n+import app\n+assert app.VALUE == 2\n*** End Patch"
COMMIT = "git add -A && git -c user.name=Test -c user.email=test@example.com commit -qm work && git ls-files"


def pathguard(*arguments, status=0, given=""):
    program = Path(sys.executable).parent / "pathguard"
    done = subprocess.run([program, *arguments], cwd=project, input=given, capture_output=True, text=True)
    assert done.returncode == status, done
    return done.stdout + done.stderr


def call(name, **arguments):
    result = tools.call(name, arguments)
    assert not result.is_error, result
    return result.text


with tempfile.TemporaryDirectory(dir=Path.home()) as folder:
    project = Path(folder)
    subprocess.run(["git", "init", "-q", project], check=True)
    (project / "app.py").write_text("VALUE = 1\n")
    (project / ".env").write_text("VALUE = secret\n")
    with Guard(project) as guard, Journal(guard) as journal, Sandbox(guard) as sandbox:
        tools = Tools(guard, sandbox=sandbox, journal=journal)
        assert call("grep", pattern="VALUE") == "app.py:1:VALUE = 1"
        call("edit_file", path="app.py", edits=[{"oldText": "1", "newText": "2"}])
        call("apply_patch", patch=PATCH)
        call("run_command", command="python3 -B check.py")
    assert pathguard("run", "--", "sh", "-c", COMMIT).split() == ["app.py", "check.py"]
    assert "--allow-read" in pathguard("run", "--", "cat", "../elsewhere", status=1)
    read = json.dumps({"tool_name": "Read", "tool_input": {"file_path": ".env"}})
    assert "deny" in pathguard("hook", "claude", "--root", folder, given=read)
    assert "PreToolUse" in pathguard("init", "claude", "--dry-run")
    assert pathguard("run", "--backend", "landlock", "--", "cat", "app.py", ".env").count("VALUE") == 1
    assert "namespaces" in pathguard("doctor")
    assert "mcp" in pathguard("serve", folder, status=2)
    pathguard("undo", "--since", "1h")
    assert (project / "app.py").read_text() == "VALUE = 1\n"
    assert "held" in pathguard("demo", "--tries", "500")
