"""The manual's examples are run, and its links are followed."""

import re

import pytest

from pathguard.policy import files
from support.manual import ADAPTERS, PAGES, TOP, blocks, check_example


@pytest.mark.parametrize("code", blocks("python", [page for page in PAGES if page != ADAPTERS]))
def test_python_example_prints_what_its_comments_say(code, tmp_path):
    check_example(code, tmp_path)


@pytest.mark.parametrize("text", blocks("toml", PAGES))
def test_policy_example_loads(text):
    assert repr(files.parse(text.encode(), "example")) != "Policy()"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_each_promise_names_a_test_that_exists():
    named = re.findall(r"`(\S+\.py)::(\w+)`", (TOP / "docs/security.md").read_text())
    assert named
    assert [test for file, test in named if f"def {test}(" not in (TOP / "tests" / file).read_text()] == []
