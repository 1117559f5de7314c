"""Changes keep what they were not asked to change, lose no one's work, and fail whole."""

import asyncio
import errno
import fcntl
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pathguard.guard import atomic
from support.project import edits, patch
from support.trees import snapshot

CHANGES = {
    "edit_file": {"path": "a", "edits": edits("n=1", "n=2")},
    "write_file": {"path": "a", "content": "n=2\n"},
    "apply_patch": {"patch": patch("*** Update File: a", "-n=1", "+n=2")},
}


@pytest.mark.parametrize("tool", ["edit_file", "apply_patch"])
@pytest.mark.parametrize(
    "data",
    [b"\xef\xbb\xbfn=1\n\xc3\xb6\n", "n=1\nö\n".encode("utf-16"), b"n=1\n# \xfc\n", b"x\r\nn=1\r\ny\nz"],
)
def test_one_byte_differs(project, tool, data):
    project.put("a", data)
    project.ok(tool, **CHANGES[tool])
    assert project.get("a") == data.replace(b"1", b"2")


@pytest.mark.parametrize("tool", CHANGES)
@pytest.mark.parametrize("mode", [0o755, 0o600])
def test_the_mode_stays(project, tool, mode):
    project.put("a", b"n=1\n")
    (project.root / "a").chmod(mode)
    project.ok(tool, **CHANGES[tool])
    assert (project.root / "a").stat().st_mode & 0o777 == mode


def test_a_new_file_follows_the_umask(project):
    old = os.umask(0o027)
    try:
        project.ok("write_file", path="d/e/a", content="")
        project.ok("apply_patch", patch=patch("*** Add File: b", "+x"))
    finally:
        os.umask(old)
    assert [(project.root / name).stat().st_mode & 0o777 for name in ("d/e/a", "b")] == [0o640] * 2


@pytest.mark.parametrize("tool", CHANGES)
def test_a_hard_link_is_split_aloud(project, tool):
    (project.top / "out/h").write_text("n=1\n")
    os.link(project.top / "out/h", project.root / "a")
    assert "link was split" in project.ok(tool, **CHANGES[tool])
    assert (project.get("a"), project.get("../out/h")) == (b"n=2\n", b"n=1\n")


@pytest.mark.parametrize("tool", CHANGES)
def test_a_link_stays_and_its_target_changes(project, tool):
    project.build("a -> AGENTS.md")
    project.put("AGENTS.md", b"n=1\n")
    project.ok(tool, **CHANGES[tool])
    assert (os.readlink(project.root / "a"), project.get("AGENTS.md")) == ("AGENTS.md", b"n=2\n")


@pytest.mark.parametrize("tool", ["edit_file", "apply_patch"])
def test_a_dry_run_and_a_binary_file_change_nothing(project, tool):
    project.put("a", b"n=1\n")
    project.ok(tool, **CHANGES[tool], dryRun=True)
    assert project.get("a") == b"n=1\n"
    project.put("a", b"n=1\n\0")
    assert "not text" in project.refused(tool, **CHANGES[tool])


def test_text_that_the_file_cannot_take(project):
    project.put("a", b"n=1\n# \xfc\n")
    assert "`encoding`" in project.refused("edit_file", path="a", edits=edits("1", "é"))
    assert "`encoding`" in project.refused("write_file", path="a", content="é")
    assert "not in cp1252" in project.refused("write_file", path="a", content="語", encoding="cp1252")
    assert "surrogate" in project.refused("write_file", path="new/b", content="\udcfc")
    assert "surrogate" in project.refused("edit_file", path="a", edits=edits("1", "\ud800"))
    project.ok("edit_file", path="a", edits=edits("1", "é"), encoding="cp1252")
    assert project.get("a") == b"n=\xe9\n# \xfc\n"


@pytest.mark.parametrize(("old", "given"), [("x".encode("utf-16"), {}), (b"x", {"encoding": "utf-16"})])
def test_an_overwrite_keeps_or_sets_the_encoding(project, old, given):
    project.put("a", old)
    project.ok("write_file", path="a", content="ö", **given)
    assert project.get("a") == "ö".encode("utf-16")


def test_a_stale_overwrite_is_a_conflict_until_the_file_is_read_again(project):
    project.put("a", b"n=1\n")
    project.ok("read_text_file", path="a")
    os.utime(project.root / "a", (1, 1))
    project.ok("write_file", path="a", content="n=1\nmine\n")
    project.put("a", b"n=1\nours\n")
    assert "Conflict" in project.refused("write_file", path="./a", content="")
    project.ok("edit_file", **CHANGES["edit_file"])
    project.ok("move_file", source="a", destination="b")
    project.ok("apply_patch", patch=patch("*** Update File: b", "*** Move to: c", "-n=2", "+n=3"))
    assert "Conflict" in project.refused("write_file", path="c", content="")
    project.ok("read_text_file", path="c")
    project.ok("edit_file", path="c", edits=edits("3", "4"))
    project.ok("write_file", path="c", content="")


EDITOR = """
import sys
from pathguard import Guard, Tools
with Guard(sys.argv[1]) as guard:
    tools = Tools(guard)
    print(flush=True)
    sys.stdin.read()
    for n in range(int(sys.argv[2]), 20, 2):
        result = tools.call("edit_file", {"path": "a", "edits": [{"oldText": f"<{n}>", "newText": f"[{n}]"}]})
        assert not result.is_error, result.text
"""


@pytest.mark.parametrize("workers", ["threads", "processes"])
def test_no_concurrent_edit_is_lost(project, workers):
    project.put("a", "".join(f"<{n}>\n" for n in range(20)).encode())
    if workers == "threads":
        with ThreadPoolExecutor(20) as pool:
            list(
                pool.map(
                    lambda n: project.ok("edit_file", path="a", edits=edits(f"<{n}>", f"[{n}]")), range(20)
                )
            )
    else:
        command = [sys.executable, "-c", EDITOR, project.root]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with (
            subprocess.Popen([*command, "0"], **pipes) as one,
            subprocess.Popen([*command, "1"], **pipes) as two,
        ):
            for process in (one, two):
                process.stdout.readline()
            for process in (one, two):
                process.stdin.close()
        assert (one.returncode, two.returncode) == (0, 0)
    assert project.get("a").decode() == "".join(f"[{n}]\n" for n in range(20))


def test_a_call_cancelled_while_it_waits_changes_nothing(project):
    project.put("a", b"n=1\n")
    folder = os.open(project.root, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)

    async def cancel():
        task = asyncio.create_task(project.tools.acall("edit_file", CHANGES["edit_file"]))
        await project.tools.acall("read_text_file", {"path": "a"})
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel())
    os.close(folder)
    for thread in threading.enumerate():
        if thread.name == "pathguard-call":
            thread.join()
    assert project.get("a") == b"n=1\n"


@pytest.fixture
def full_disk(monkeypatch):
    """Writing fails halfway through any content that holds "n=2"."""
    write_all = atomic.write_all

    def failing(descriptor, content):
        data = b"".join(content)
        if b"n=2" in data:
            os.write(descriptor, data[:2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write_all(descriptor, [data])

    monkeypatch.setattr(atomic, "write_all", failing)


@pytest.mark.parametrize(
    ("tool", "given"),
    [
        *CHANGES.items(),
        ("write_file", {"path": "new/deep/b", "content": "n=2"}),
        ("copy_file", {"source": "d", "destination": "new/d"}),
        (
            "apply_patch",
            {"patch": patch("*** Add File: new/b", "+x", "*** Update File: new/b", "-x", "+n=2")},
        ),
    ],
)
def test_a_full_disk_leaves_everything_as_it_was(project, full_disk, tool, given):
    project.put("a", b"n=1\n")
    project.build("d/f = n=2")
    assert "disk is full" in project.refused(tool, **given)


@pytest.mark.parametrize(("old", "words"), [("-absent", "Nothing was changed"), ("-n=1", "disk is full")])
def test_a_patch_that_fails_late_is_taken_back(project, full_disk, old, words):
    project.build("a = x\nc = n=1\nm = y")
    steps = ["*** Delete File: a", "*** Add File: new/b", "+b", "*** Update File: m", "*** Move to: to/m"]
    text = patch(*steps, "-y", "+z", "*** Update File: c", old, "+n=2")
    assert words in project.refused("apply_patch", patch=text)


def test_a_patch_does_every_kind_of_change(project):
    project.build("a = x\nm = y")
    steps = ["*** Delete File: a", "*** Add File: new/b", "+b", "*** Update File: m", "*** Move to: to/m"]
    reply = project.ok("apply_patch", patch=patch(*steps, "-y", "+z"))
    assert reply == "Success. Updated the following files:\nD a\nA new/b\nM to/m"
    left = {name: data for name, (_, data) in snapshot(project.root).items() if data}
    assert left == {"new/b": b"b\n", "to/m": b"z"}


def test_nothing_is_moved_copied_or_added_onto_a_file(project):
    project.build("a = x\nb = y")
    for tool in ("move_file", "copy_file"):
        assert "EEXIST" in project.refused(tool, source="a", destination="b")
        assert "ENOENT" in project.refused(tool, source="absent", destination="new/c")
    for steps in (["*** Add File: b", "+z"], ["*** Update File: a", "*** Move to: b", "-x", "+z"]):
        assert "exists" in project.refused("apply_patch", patch=patch(*steps))


@pytest.mark.parametrize("name", ["k", "k/"])
def test_a_link_is_moved_and_deleted_as_a_link(project, name):
    project.build("d/f = x\nl -> d")
    project.ok("move_file", source="l", destination="k")
    project.ok("delete_file", path=name, recursive=True)
    assert sorted(snapshot(project.root)) == [".", "d", "d/f"]


def test_deleting_a_folder(project):
    project.build("d/f = x\ne/.env = k=MARK\ne/f = x")
    assert "`recursive`" in project.refused("delete_file", path="d")
    assert "Access denied" in project.refused("delete_file", path="e", recursive=True)
    assert "Access denied" in project.refused("delete_file", path=".", recursive=True)
    project.ok("delete_file", path="d", recursive=True)
    assert os.listdir(project.root) == ["e"]
