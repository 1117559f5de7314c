"""Editing a file of many short lines: the memory that it takes, and the seams between its blocks."""

import random
import subprocess
import sys
import tracemalloc

import pytest

from pathguard import Guard, Journal, Tools
from pathguard.agents import text_editor
from pathguard.journal import diffs, recording
from pathguard.journal.errors import JournalError
from pathguard.lines import blocks, diff
from support.project import edits, patch

FILLER = "".join(f"short line {number % 997}\n" for number in range(20_000))
LARGE = f"first\n{FILLER}the middle \U0001f600\n{FILLER}last\n"


def hunk(old):
    return "apply_patch", {"patch": patch("*** Update File: f", "@@", f"-{old}", "+new")}


def edit(*pairs, **more):
    return "edit_file", {"path": "f", "edits": [edits(old, new)[0] | more for old, new in pairs]}


@pytest.fixture
def small_blocks(monkeypatch):
    """So that a file which is quick to test is as large, beside them, as one at the limit."""
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 8000)
    monkeypatch.setattr(diff, "_ALIGNED_LINES", 500)


def peak_of(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("call", "codec", "fails"),
    [
        (hunk("the middle \U0001f600"), "utf-8", False),
        (hunk("the middle \U0001f600"), "utf-16", False),
        (hunk("the   middle \U0001f600"), "utf-8", False),
        (hunk("muddle"), "utf-8", True),
        (("apply_patch", {"patch": "--- a/f\n+++ b/f\n@@ -9 +9 @@\n-last\n+new\n"}), "utf-8", False),
        (edit(("the middle", "\xf6\n")), "utf-8", False),
        (edit(("the middle", "new")), "utf-8-sig", False),
        (edit(("first", "new"), ("last", "new")), "utf-8", False),
        (edit(("  last", "  new")), "utf-8", False),
        (edit(("e 5\n", "\xf6\n"), replaceAll=True), "utf-8", False),
    ],
)
def test_an_edit_and_its_diff_take_at_most_five_times_the_file(project, small_blocks, call, codec, fails):
    project.put("f", data := LARGE.encode(codec))
    with Journal(project.guards[0]) as journal:
        tools = Tools(project.guards[0], journal=journal)
        result, peak = peak_of(lambda: tools.call(*call))
        assert (result.is_error, project.get("f") == data) == (fails, fails)
        if not fails:
            shown, diff_peak = peak_of(journal.diff)
            assert "\n+" in shown.partition("@@")[2]
            peak = max(peak, diff_peak)
    assert peak < 5 * len(data)


def test_an_insertion_takes_at_most_five_times_the_file(project, small_blocks):
    project.put("f", data := LARGE.encode())
    arguments = {"command": "insert", "path": "f", "insert_line": 20_001, "insert_text": "new"}
    _, peak = peak_of(lambda: text_editor.handle(project.tools, arguments))
    assert project.get("f") == data.replace(b"the middle", b"new\nthe middle")
    assert peak < 5 * len(data)


CAPPED = """
import resource, sys
from pathguard import Guard, Tools
with Guard(sys.argv[1]) as guard:
    tools = Tools(guard)
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (24 << 20),) * 2)
    print(tools.call("apply_patch", {"patch": sys.argv[2]}).text)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_running_out_of_memory_is_explained_and_changes_nothing(project):
    project.put("f", data := b"a\n" * (8 << 20) + b"last\n")
    command = [sys.executable, "-c", CAPPED, project.root, hunk("last")[1]["patch"]]
    assert "not enough memory" in subprocess.check_output(command, text=True)
    assert [file.read_bytes() for file in project.root.iterdir()] == [data]


def test_a_diff_that_runs_out_of_memory_is_explained(project, monkeypatch):
    monkeypatch.setattr(diffs, "diff_of_utf8", lambda *_: bytes(sys.maxsize // 2))
    with Journal(project.guards[0]) as journal:
        Tools(project.guards[0], journal=journal).call("write_file", {"path": "f", "content": "a"})
        with pytest.raises(JournalError, match="not enough memory"):
            journal.diff()


def test_a_delta_too_large_to_keep_is_shown_from_the_project_and_can_be_undone(project, monkeypatch):
    monkeypatch.setattr(recording, "_LARGEST_ROW_BYTES", 15)
    project.put("f", b"first\nlast\n")
    with Journal(project.guards[0]) as journal:
        Tools(project.guards[0], journal=journal).call(*edit(("first", "one"), ("last", "two")))
        assert "+one\n+two\n" in journal.diff(1)
        journal.undo()
        assert "The new contents are not kept" in journal.diff(1)
    assert project.get("f") == b"first\nlast\n"


def test_the_size_of_a_block_changes_no_result(tmp_path, monkeypatch):
    chance = random.Random(1)
    file = tmp_path / "f"
    applied = 0
    with Guard(tmp_path) as guard:
        for _ in range(80):
            lines = chance.choices(["a\n", "a\r\n", " a\n", "\xf6\n", "b\r\n", "\n"], k=12) + [
                "c"
            ] * chance.randrange(2)
            old = [line.strip("\r\n") for line in lines[chance.randrange(12) :][: chance.randint(1, 3)]]
            removed = "".join(f"-{line}\n" for line in old)
            call = chance.choice(
                [
                    edit(("\n".join(old), "x\ny"), replaceAll=chance.random() < 0.7),
                    hunk("\n-".join(old)),
                    ("apply_patch", {"patch": f"--- a/f\n+++ b/f\n@@ -6 +6 @@\n{removed}+x\n"}),
                ]
            )
            outcomes = set()
            for size in (0, 4, 1000):
                monkeypatch.setattr(blocks, "_BLOCK_BYTES", size)
                file.write_bytes("".join(lines).encode())
                outcomes.add((result := Tools(guard).call(*call), file.read_bytes()))
            assert len(outcomes) == 1
            applied += not result.is_error
    assert applied > 40


def test_a_diff_finds_its_place_again_after_each_part_that_it_aligns(monkeypatch):
    before = "".join(f"{number}\n" for number in range(2000))
    after = before.replace("7\n", "7\nadded\n").replace("50\n", "").replace("\n1999", "")
    whole = diff.unified_diff(before, after)
    monkeypatch.setattr(diff, "_ALIGNED_LINES", 64)
    assert diff.unified_diff(before, after) == whole
