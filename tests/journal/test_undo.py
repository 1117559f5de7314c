import os
import random
import time

import pytest

from pathguard import Denied, JournalError
from pathguard.journal import deltas, recording, states
from pathguard.sandbox import keeping
from support.project import edits, patch

NAMES = ["a", "b.txt", "d", "e", "with space", "é\u202e", "-n", "esc\x1b[2J"]
TREE = """
    a = one
    b.txt = two
    empty =
    d/a = three
    d/e/b.txt = four
    d/e/hollow/
    d/up -> ../a
    d/dangling -> nowhere
    d/outward -> {T}/out
    to-d -> d
    e/run = five
"""


def random_call(chance, tree):
    def old(kinds="-dl"):
        return chance.choice(sorted(n for n in tree if n != "." and tree[n][0][0] in kinds) or ["a"])

    def new():
        return "/".join([*chance.choice([[], [old("dl")]]), *chance.choices(NAMES, k=chance.randint(1, 2))])

    def move(source, destination):
        return [f"diff --git a/{source} b/{destination}", f"rename from {source}", f"rename to {destination}"]

    text, one, two = f"text {chance.random()}", old("-"), old("-")
    swap = [f"*** Delete File: {one}", f"*** Add File: {one}", f"+{text}", f"*** Add File: {new()}", "+new"]
    return chance.choice(
        [
            ("write_file", {"path": new(), "content": text}),
            ("write_file", {"path": old("-l"), "content": chance.choice([text, ""])}),
            ("edit_file", {"path": one, "edits": edits("text", "more text")}),
            ("create_directory", {"path": new()}),
            ("move_file", {"source": old(), "destination": new()}),
            ("copy_file", {"source": old(), "destination": new()}),
            ("delete_file", {"path": old(), "recursive": chance.random() < 0.8}),
            ("apply_patch", {"patch": patch(*swap)}),
            ("apply_patch", {"patch": "\n".join([*move(one, new()), *move(two, new()), ""])}),
            ("apply_patch", {"patch": f"diff --git a/{one} b/{one}\nold mode 100644\nnew mode 100755\n"}),
        ]
    )


@pytest.mark.parametrize("seed", range(12))
def test_random_calls_are_undone_and_redone_exactly(project, seed):
    project.build(TREE)
    project.put(os.fsdecode(b"d/\xff\n"), bytes(range(256)))
    for name, mode in {"e/run": 0o4751, "d/a": 0o400, "d/e": 0o2750, "d/e/hollow": 0o500}.items():
        (project.root / name).chmod(mode)
    chance, start, journal = random.Random(seed), time.time(), project.journal
    trees, last = [project.tree()], 0
    for _ in range(35):
        result = project.tools.call(*random_call(chance, trees[-1]))
        changes = [entry for entry in journal.log(after=last) if entry.kind == "change"]
        if changes:
            assert not result.is_error
            last = changes[-1].id
            assert journal.diff().startswith("diff ")
            trees.append(project.tree())
        assert project.tree() == trees[-1], result.text
    assert len(trees) > 8
    undos = []
    for tree in trees[-2::-1]:
        undos.append(journal.undo())
        assert project.tree() == tree
    for tree in trees[1:]:
        journal.undo(undos.pop().id)
        assert project.tree() == tree
    everything = journal.undo(since=start)
    assert project.tree() == trees[0]
    journal.undo(everything.id)
    assert project.tree() == trees[-1]


def test_new_contents_survive_being_stored_as_a_difference():
    chance = random.Random(0)
    for _ in range(300):
        old = bytes(chance.choices(chance.choice([b"a", b"ab"]), k=chance.randrange(2000)))
        new = old[: chance.randrange(2000)] + chance.choice([b"", b"a", b"c"]) + old[chance.randrange(2000) :]
        assert deltas.unpack(old, deltas.pack(old, new)) == new
    assert len(deltas.pack(b"a" * 99_999, b"a" * 50_000 + b"b" + b"a" * 49_999)) < 600


def test_a_swap_is_undone(project):
    project.build("a = A\nb = B")
    first, start = project.tree(), time.time()
    for source, destination in ("at", "ba", "tb"):
        project.ok("move_file", source=source, destination=destination)
    assert project.get("a") == b"B"
    project.journal.undo(since=start)
    assert project.tree() == first


def test_a_copy_of_a_read_only_folder_is_undone_and_redone(project):
    project.build("d/e/f = x")
    (project.root / "d/e").chmod(0o555)
    first = project.tree()
    project.ok("copy_file", source="d", destination="c")
    second = project.tree()
    undo = project.journal.undo()
    assert project.tree() == first
    project.journal.undo(undo.id)
    assert project.tree() == second


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("write_file", {"path": "a", "content": "new"}),
        ("delete_file", {"path": "a"}),
        ("move_file", {"source": "a", "destination": "b"}),
    ],
)
def test_a_later_change_needs_force_and_is_kept(project, tool, arguments):
    project.build("a = old")
    first = project.tree()
    project.ok(tool, **arguments)
    project.put("a", b"mine")
    mine = project.tree()
    with pytest.raises(JournalError, match="--force"):
        project.journal.undo()
    assert project.tree() == mine
    forced = project.journal.undo(force=True)
    assert project.tree() == first
    project.journal.undo(forced.id)
    assert project.tree() == mine


def test_a_conflict_met_halfway_takes_the_undo_back(project):
    start = time.time()
    project.write("a", "new")
    project.write("d/b", "new")
    project.ok("move_file", source="d", destination="e")
    project.put("a", b"mine")
    mine = project.tree()
    with pytest.raises(JournalError, match="has changed"):
        project.journal.undo(since=start)
    assert project.tree() == mine
    assert [entry.undone for entry in project.journal.log()] == [False] * 3


def test_a_folder_that_gained_files_stays(project):
    project.write("d/a", "new")
    project.put("d/mine", b"mine")
    project.journal.undo()
    assert set(project.tree()) == {".", "d", "d/mine"}


def test_undo_goes_through_the_guard(project):
    project.write("d/s.txt", "new")
    project.open(deny=["d"])
    with pytest.raises(Denied):
        project.journal.undo(force=True)
    project.open()
    (project.root / "d").rename(project.root / "e")
    project.build("d -> {T}/out")
    with pytest.raises(JournalError, match="become a link"):
        project.journal.undo(force=True)
    assert (project.top / "out/s.txt").read_text() == "MARK"


@pytest.mark.parametrize(
    ("module", "limit"),
    [(states, "MAX_KEPT_FILE_BYTES"), (recording, "MAX_CHANGE_BYTES"), (recording, "MAX_CHANGE_STEPS")],
)
def test_a_change_too_large_says_so(project, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    project.build("d/a = large\nd/b = large")
    assert "cannot be undone" in project.ok("delete_file", path="d", recursive=True)
    with pytest.raises(JournalError, match="cannot be undone"):
        project.journal.undo()
    assert set(project.tree()) == {"."}


def make_too_large_to_keep(project, monkeypatch, name):
    """With a second name it has to be copied."""
    monkeypatch.setattr(keeping, "MAX_INLINE_BYTES", 10)
    monkeypatch.setattr(keeping, "MAX_COPIED_BYTES", 10)
    (project.top / "out/twin").hardlink_to(project.root / name)


def test_force_never_overwrites_a_later_change_that_it_cannot_keep(project, monkeypatch):
    project.write("a", "small")
    project.put("a", b"mine, and too large")
    make_too_large_to_keep(project, monkeypatch, "a")
    with pytest.raises(JournalError, match="Nothing was undone"):
        project.journal.undo(force=True)
    assert project.get("a") == b"mine, and too large"


def test_undoing_a_write_too_large_to_redo_needs_force(project, monkeypatch):
    project.build("a = old")
    project.write("a", "far too large to keep")
    make_too_large_to_keep(project, monkeypatch, "a")
    with pytest.raises(JournalError, match="--force"):
        project.journal.undo()
    assert project.get("a") == b"far too large to keep"
    assert "cannot be undone" in project.journal.undo(force=True).note
    assert project.get("a") == b"old"
