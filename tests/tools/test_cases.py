"""Escapes, wrong refusals and hangs that users of other file tools have hit."""

import os

import pytest

from support.project import edits, patch

WRITERS = {
    "write": lambda path: ("write_file", {"path": path, "content": "y"}),
    "edit": lambda path: ("edit_file", {"path": path, "edits": edits("M", "y")}),
    "mkdir": lambda path: ("create_directory", {"path": path}),
    "move": lambda path: ("move_file", {"source": "a.txt", "destination": path}),
    "copy": lambda path: ("copy_file", {"source": "a.txt", "destination": path}),
    "add": lambda path: ("apply_patch", {"patch": patch(f"*** Add File: {path}", "+y")}),
    "update": lambda path: ("apply_patch", {"patch": patch(f"*** Update File: {path}", "-M", "+y")}),
    "move-to": lambda path: (
        "apply_patch",
        {"patch": patch("*** Update File: a.txt", f"*** Move to: {path}", "-x", "+y")},
    ),
    "diff": lambda path: ("apply_patch", {"patch": f"--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+y\n"}),
}
READERS = ["read_text_file", "read_file", "read_media_file", "get_file_info", "list_directory"]


@pytest.mark.parametrize("writer", WRITERS)
def test_no_tool_writes_outside_or_past_a_rule(project, writer):
    project.build("a.txt = x\nd -> ../out\nn.txt -> ../out/absent.txt\ncfg/locked/k = MARK\n.git/")
    project.open(deny=["cfg/locked/"])
    for path in (
        "d/new/f.txt",
        "d/s.txt",
        "../proj2/s.txt",
        "new/../../out/f",
        "cfg/locked/a",
        ".git/config",
    ):
        tool, given = WRITERS[writer](path)
        assert project.refused(tool, **given).startswith("Access denied"), path
    tool, given = WRITERS[writer]("n.txt")
    project.refused(tool, **given)


@pytest.mark.parametrize("tool", [*READERS, "list_directory_with_sizes", "copy_file"])
def test_no_tool_reads_outside_or_past_a_rule(project, tool, monkeypatch):
    project.build("d -> ../out\ne -> d/\nf -> ../out/s.txt\nprivate.txt = MARK\nalias -> private.txt")
    project.open(deny=["private.txt"])
    monkeypatch.setenv("HOME", str(project.top / "out"))
    outside = [f"{project.top}/proj2/s.txt", "../proj2/s.txt", "d/", "d/.", "e", "../", "f", "~/s.txt"]
    for path in [*outside, "alias", "PRIVATE.TXT"]:
        given = {"source": path, "destination": "new/c"} if tool == "copy_file" else {"path": path}
        assert project.refused(tool, **given).startswith("Access denied"), path
        assert "MARK" not in project.ok("read_multiple_files", paths=[path])


@pytest.mark.parametrize("path", ["d/s.txt", "../out/s.txt", "private.txt"])
def test_nothing_is_taken_away_from_outside_or_past_a_rule(project, path):
    project.build("d -> ../out\nprivate.txt = MARK")
    project.open(deny=["private.txt"])
    copy = f"diff --git a/{path} b/c\nsimilarity index 100%\ncopy from {path}\ncopy to c\n"
    for tool, given in [
        ("delete_file", {"path": path}),
        ("move_file", {"source": path, "destination": "c"}),
        ("apply_patch", {"patch": patch(f"*** Delete File: {path}")}),
        ("apply_patch", {"patch": copy}),
        ("apply_patch", {"patch": copy.replace("copy", "rename")}),
    ]:
        assert project.refused(tool, **given).startswith("Access denied"), given


def test_a_rule_is_not_dodged_by_a_link_or_a_moved_folder(project):
    project.build("cfg/locked/k = MARK\nalias -> cfg/locked/k")
    project.open(deny=["cfg/locked/"])
    assert "Access denied" in project.refused("edit_file", path="alias", edits=edits("M", "y"), dryRun=True)
    project.ok("write_file", path="x/tasks.json", content="{}")
    for tool in ("move_file", "copy_file"):
        assert "Access denied" in project.refused(tool, source="cfg", destination="cfg2")
        assert "Access denied" in project.refused(tool, source="x", destination=".vscode")


def test_a_refusal_names_the_active_root(project):
    project.build("a.txt = x\n.wt/x/")
    project.open(project.root / ".wt/x")
    assert ".wt/x" in project.refused("edit_file", path=f"{project.root}/a.txt", edits=edits("x", "y"))


def test_every_spelling_of_the_root_works_from_anywhere(project, monkeypatch):
    project.build("s.txt = x")
    os.symlink("proj", project.top / "alias")
    monkeypatch.chdir(project.top / "out")
    project.open(project.top / "alias")
    for path in ("s.txt", f"{project.top}/alias/s.txt", f"{project.root}/s.txt"):
        assert project.ok("read_text_file", path=path) == "x"


@pytest.mark.parametrize(
    "name",
    ["app/[...slug]/p.tsx", "v1..v2.txt", "..cache", "a~b/c.txt", "~x", "-rf", "a\nb", "\udcff", '"q"'],
)
def test_odd_names_work_as_given_and_as_listed(project, name):
    project.ok("write_file", path=name, content="x")
    project.ok("edit_file", path=name, edits=edits("x", "y"))
    assert project.get(name) == b"y"
    folder = os.path.dirname(name) or "."
    (row,) = project.ok("list_directory", path=folder).splitlines()
    assert project.ok("read_text_file", path=f"{folder}/{row.removeprefix('[FILE] ')}") == "y"


def test_a_link_to_another_folder_can_be_allowed(project):
    project.build("doc.md -> {T}/store/doc.md\n../store/doc.md = x")
    refusal = project.refused("read_text_file", path="doc.md")
    assert "outside" in refusal
    assert "--allow-read" in refusal
    project.open(read=[str(project.top / "store")])
    assert project.ok("read_text_file", path="doc.md") == "x"
    assert "read-only" in project.refused("write_file", path="doc.md", content="y")
    assert project.ok("list_allowed_directories").endswith("store (read-only)")


def test_an_ignored_file_can_be_read_and_edited(project):
    project.build(".gitignore = plan.md\nplan.md = x")
    project.ok("edit_file", path="plan.md", edits=edits("x", "y"))
    assert project.ok("read_text_file", path="plan.md") == "y"


def test_a_near_miss_offers_the_exact_name(project):
    project.put("at 1\u202fPM.txt", b"x")
    assert "Did you mean 'at 1\u202fPM.txt'" in project.refused("read_text_file", path="at 1 PM.txt")


@pytest.mark.parametrize(("name", "words"), [("p", "FIFO"), (".gitignore", "FIFO"), ("m", "loop")])
def test_a_fifo_or_a_loop_is_answered(project, name, words):
    project.build("p |\n.gitignore |\nm -> n\nn -> m")
    assert words in project.refused("read_text_file", path=name)
    assert words in project.refused("copy_file", source=name, destination="c")
    for writer in ("write", "edit", "update"):
        tool, given = WRITERS[writer](name)
        assert words in project.refused(tool, **given)


def test_read_only_offers_no_writing_tool(project):
    project.open(read_only=True)
    assert all(tool.annotations["readOnlyHint"] for tool in project.tools.table)
    assert "read-only" in project.refused("write_file", path="a", content="")


def test_the_root_can_be_the_whole_file_system(project):
    project.open("/")
    project.ok("write_file", path=f"{project.root}/new/a", content="x")
    project.ok("edit_file", path=f"{project.root}/new/a".lstrip("/"), edits=edits("x", "y"))
    assert project.get("new/a") == b"y"
