"""Each page's `console` blocks are replayed in one shell, on a machine with no network, and must print what
the page shows. There, `...` stands for any text, and a long notice goes on in indented lines."""

import os
import re
import sys

import pytest
from real_agents.machine import HOME, Machine

from support import needs
from support.manual import PAGES

pytestmark = needs("bwrap", "git", "unshare")

SHOWN_HOME = "/home/dev"
NOTICE = re.compile(r"pathguard: .*\n(?:  .*\n)*")
TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")


def steps(page):
    """Each command with its output. One in a comment prepares the next block, and must print nothing."""
    for block, hidden in re.findall(r"(?ms)^```console\n(.*?)^```|^<!-- (\$ [^\n]*) -->", page.read_text()):
        for step in re.split(r"(?m)^\$ ", block or hidden)[1:]:
            command, _, output = step.partition("\n")
            yield command, output


def parts(output):
    """pathguard's notices apart from the rest, since they race with the command's own output."""
    output = TIME.sub("TIME", output)
    return [" ".join(text.split()) for text in ("".join(NOTICE.findall(output)), NOTICE.sub("", output))]


def agrees(shown, printed):
    patterns = (".*".join(re.escape(piece.strip()) for piece in part.split("...")) for part in parts(shown))
    return all(map(re.fullmatch, patterns, parts(printed)))


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=lambda page: page.name)
def test_the_page_shows_what_is_really_printed(page, tmp_path):
    machine = Machine(tmp_path)
    machine.env["PATH"] += f":{os.path.dirname(sys.executable)}"
    machine.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
    machine.write("home/notes/plan.txt", "a plan\n")
    machine.write("home/app/src/app.py", "pass\n")
    machine.write("home/app/.env", "KEY=value\n")
    commands, shown = zip(*steps(page), strict=True)
    script = "\nprintf '\\0'\n".join(["git init -q; git add src; git commit -qm first", *commands, ""])
    outputs = machine.run("bash", "-c", script, cwd=f"{HOME}/app").replace(HOME, SHOWN_HOME).split("\0")[1:-1]
    compared = zip(commands, shown, outputs, strict=True)
    assert {command: printed for command, text, printed in compared if not agrees(text, printed)} == {}


@pytest.mark.parametrize(
    "printed", ["one\n", "one\npathguard: No, since b.\n", "two\npathguard: No, since a.\n"]
)
def test_a_changed_output_is_noticed(printed):
    shown = "pathguard: No,\n  since a ...\none\n"
    assert agrees(shown, "one\npathguard: No, since a and b.\n")
    assert not agrees(shown, printed)
