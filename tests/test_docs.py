"""The manual's examples are run, and its links are followed."""

import re
from typing import get_args

import pytest

from pathguard.cli.arguments import grammar
from pathguard.policy import files
from pathguard.sandbox.protocol import Message, Word
from support.manual import ADAPTERS, PAGES, TOP, blocks, check_example


@pytest.mark.parametrize("code", blocks("python", [page for page in PAGES if page != ADAPTERS]))
def test_python_example_prints_what_its_comments_say(code, tmp_path):
    check_example(code, tmp_path)


@pytest.mark.parametrize("text", blocks("toml", PAGES))
def test_policy_example_loads(text):
    assert repr(files.parse(text.encode(), "example")) != "Policy()"


def links(page):
    """Each is a file and an anchor, which may be empty."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / target).resolve() if target else page, anchor) for target, anchor in found]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [(file, anchor) for file, anchor in links(page) if anchor and anchor not in anchors(file)] == []


def test_the_readme_leads_to_every_page():
    readme = TOP / "README.md"
    assert set(PAGES) - {file for file, _ in links(readme)} == {readme}


def test_the_page_of_commands_has_every_command():
    page = (TOP / "docs/commands.md").read_text()
    assert [name for name in grammar()[1] if not re.search(rf"(?m)^\| [^|]*`{name}\b", page)] == []


def test_the_map_of_the_sandbox_has_exactly_the_protocols_messages():
    table = re.search(r"(?ms)^\| Message \|.*?^$", (TOP / "docs/architecture.md").read_text())[0]
    named = {name for cell in re.findall(r"(?m)^\| ([^|]*)", table) for name in re.findall(r"`(\w+)`", cell)}
    assert named == {kind.__name__ for kind in get_args(Message) if kind is not Word} | set(Word.__members__)


def test_each_promise_names_a_test_that_exists():
    named = re.findall(r"`(\S+\.py)::(\w+)`", (TOP / "docs/security.md").read_text())
    assert named
    assert [test for file, test in named if f"def {test}(" not in (TOP / "tests" / file).read_text()] == []
