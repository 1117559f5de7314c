"""The manual's examples are run, and its links are followed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from pathguard.policy import files
from support.trees import build

TOP = Path(__file__).parent.parent
PAGES = sorted([TOP / "README.md", *TOP.glob("docs/*.md")])


def blocks(language):
    return [
        pytest.param(code, id=f"{page.name}-{number}")
        for page in PAGES
        for number, code in enumerate(re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text()))
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_python_example_prints_what_its_comments_say(code, tmp_path):
    build(tmp_path, "work/ok.txt = hello\nwork/link.txt -> ../outside.txt\noutside.txt = secret")
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.strip().splitlines() == re.findall(r"(?m)^ *print\(.*\)  # (.*)$", code)


@pytest.mark.parametrize("text", blocks("toml"))
def test_policy_example_loads(text):
    assert repr(files.parse(text.encode(), "example")) != "Policy()"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
