"""The user saves files, uses git and rewinds while one command is still running."""

import os

import pytest

from pathguard.journal import intake
from support import needs

SOURCES = "\n".join(f"src/{number:02}.py = line {number}" for number in range(12))


def interrupted(bench, first, then, *, is_busy=False):
    """A command that has done `first`, and does `then` once `go_on` is called. A busy one never pauses."""
    wait = "touch busy; rm busy" if is_busy else ":"
    script = f"{first}; mkdir ready; until [ -e go ]; do {wait}; sleep .01; done; {then}"
    process = bench.sandbox.start(script, text=True)
    bench.until((bench.root / "ready").exists)
    if not is_busy:
        bench.until(lambda: bench.journal.log(path="ready"))
    (bench.root / "ready").rmdir()
    return process


def go_on(bench, process):
    done = bench.resume(process)
    assert done.returncode == 0, done
    (bench.root / "go").unlink()


@pytest.mark.parametrize(
    ("first", "users", "then", "is_busy"),
    [
        ("echo agent >> d/f", "d/f", "rm d/a d/f", False),
        ("echo agent >> d/f", "d/f", "printf old > d/f", False),
        ("echo agent >> d/f; mv d e", "e/f", "echo again > e/f", False),
        ("rm d/f", "d/f", "rm d/f", True),
        ("mv d e", "d/mine", "rm d/mine", True),
    ],
    ids=["removed", "as it was at first", "in a moved folder", "within a batch", "where a folder was"],
)
def test_a_version_that_the_user_saved_in_between_comes_back(kept, first, users, then, is_busy):
    kept.build("d/a = 1\nd/f = old")
    process = interrupted(kept, first, then, is_busy=is_busy)
    kept.build(f"{users} = mine")
    saved = kept.tree() | {"busy": None}
    go_on(kept, process)
    assert [entry.note for entry in kept.journal.log()] == ["exit 0", "continues 1"]
    assert "-mine" in kept.journal.diff(2)
    kept.journal.rewind()
    assert kept.tree() | {"busy": None} == saved


@pytest.mark.parametrize(
    ("first", "users", "then"),
    [
        ("echo agent >> f", "f", "rm f"),
        ("echo agent >> f; sleep .4; mv f g", "g", "rm g"),
        ("mv f g", "f", "rm f"),
    ],
)
def test_a_wider_rewind_says_where_that_version_is(kept, first, users, then):
    kept.build("f = old")
    process = interrupted(kept, first, then)
    kept.build(f"{users} = mine")
    go_on(kept, process)
    assert "`pathguard rewind 2`" in kept.says("rewind", "1", status=2)
    assert "`pathguard rewind 2`" in kept.journal.rewind(1, force=True).note
    assert (kept.root / "f").read_text() == "old"
    kept.journal.rewind(2)
    assert (kept.root / users).read_text() == "mine"


def test_the_reply_names_such_a_version_of_a_file_that_has_come_and_gone(kept):
    process = interrupted(kept, "echo agent > f", "rm f")
    kept.build("f = mine")
    go_on(kept, process)
    assert "`pathguard rewind 2`" in kept.journal.rewind(1).note


@needs("git")
@pytest.mark.parametrize(("users", "entries"), [("git status", 1), ("git add c", 2)])
def test_only_what_is_staged_in_between_cuts_the_entry(kept, users, entries):
    kept.build("a = 1\nb = 2\nc = 3")
    kept.unconfined("git init -q")
    process = interrupted(kept, "git add a", "git add b")
    index = (kept.root / ".git/index").read_bytes()
    os.utime(kept.root / "a", (1, 1))
    kept.unconfined(users)
    assert (kept.root / ".git/index").read_bytes() != index
    go_on(kept, process)
    assert len(kept.journal.log()) == entries


def ended(bench, process):
    go_on(bench, process)
    record = process._session._record
    return record.outcome(), record.notices


def test_what_has_been_rewound_meanwhile_is_left_out_of_the_summary(kept):
    kept.build(SOURCES)
    before = kept.tree()
    process = interrupted(kept, "rm -r src", "touch new")
    kept.journal.rewind()
    outcome, notices = ended(kept, process)
    assert (outcome.changes, outcome.shares_its_time, notices) == ("created new", False, [])
    kept.journal.rewind(outcome.entry)
    assert kept.tree() == before


def test_the_way_back_does_not_undo_a_rewind_to_before_the_command(kept):
    kept.build(SOURCES)
    before = kept.tree()
    kept.ok("touch unwanted")
    process = interrupted(kept, "touch first", "rm -r src")
    kept.journal.rewind(1)
    outcome, (notice,) = ended(kept, process)
    assert notice.endswith(f"pathguard rewind {outcome.entry}")
    kept.journal.rewind(outcome.entry)
    assert kept.tree() == before


def test_a_file_counts_once_however_many_entries_change_it(kept, monkeypatch):
    monkeypatch.setattr(intake, "ENTRY_SECONDS", 0)
    kept.build(SOURCES)
    edit = "sed -i s/$/x/ src/0[0-5].py"
    outcome, notices = ended(kept, interrupted(kept, edit, f"mv src lib; mv lib src; {edit}"))
    assert outcome.changes.startswith(f"changed {', '.join(f'src/0{n}.py' for n in range(6))};")
    assert notices == []
