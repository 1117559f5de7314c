"""The manual's shell examples, run on a machine with no network. `.ci/run` runs the README's set-up lines."""

import json
import os
import sys

import pytest
from real_agents.machine import HOME, Machine

from support import needs
from support.manual import PAGES, TOP, blocks

pytestmark = needs("bwrap", "git", "unshare", "/usr/bin/npm")

SOME_HISTORY = """
from pathguard import Guard, Journal, Tools
with Guard(".") as guard, Journal(guard) as journal:
    for number in range(12):
        Tools(guard, journal=journal).call("write_file", {"path": "src/app.py", "content": f"{number}"})
"""


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    machine.env["PATH"] = f"{os.path.dirname(sys.executable)}:{machine.env['PATH']}"
    machine.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
    for name in ("claude", "codex"):
        machine.write(f"home/bin/{name}", "#!/bin/sh\n")
        (machine.home / "bin" / name).chmod(0o755)
    machine.env["PATH"] += f":{HOME}/bin"
    machine.env |= dict.fromkeys(
        ("ANTHROPIC_API_KEY", "CODEX_API_KEY", "GITHUB_TOKEN"), "made-up-for-the-test"
    )
    machine.write("project/src/app.py", "")
    machine.write("project/requirements.txt", "")
    machine.write("project/package.json", {"scripts": {"dev": "echo serving"}})
    machine.write("project/.npmrc", "audit=false\nupdate-notifier=false\n")
    machine.write("project/test_app.py", "def test_it():\n    assert open('src/app.py').read()\n")
    machine.run("sh", "-ec", "git init -q; git add src; git commit -qm first")
    machine.run(sys.executable, "-c", SOME_HISTORY)
    return machine


@pytest.mark.parametrize(
    "script", [one for one in blocks("sh", PAGES) if one.values[0].startswith("pathguard")]
)
def test_each_line_works(machine, script):
    for line in script.splitlines():
        if "--follow" in line:
            assert json.loads(machine.run("bash", "-c", f"head -1 <({line})"))["id"]
        else:
            machine.run("bash", "-c", line)  # which must succeed


def test_only_the_set_up_lines_are_left_to_ci():
    starts = [one.values[0].split()[0] for one in blocks("sh", PAGES)]
    assert [start for start in starts if start != "pathguard"] == ["python3", "make", "python3"]


def test_the_first_run_installs_as_the_readme_does():
    readme, first_run = (
        blocks("sh", [TOP / page])[0].values[0] for page in ("README.md", "docs/first-run.md")
    )
    assert readme.startswith(first_run)
