"""The manual's examples, and how one is run."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.trees import build

TOP = Path(__file__).parents[2]
PAGES = sorted([TOP / "README.md", TOP / "CHANGELOG.md", *TOP.glob("docs/*.md")])
ADAPTERS = TOP / "docs/adapters.md"  # its examples need the frameworks, so tests/frameworks runs them


def blocks(language, pages):
    return [
        pytest.param(code, id=f"{page.name}-{number}")
        for page in pages
        for number, code in enumerate(re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text()))
    ]


def check_example(code, tmp_path):
    """It must print what its comments say."""
    build(tmp_path, "work/ok.txt = hello\nwork/link.txt -> ../outside.txt\noutside.txt = secret")
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.strip().splitlines() == re.findall(r"(?m)^ *print\(.*\)  # (.*)$", code)
