import pytest

from pathguard import Guard, Journal, Tools
from pathguard.agents.text_editor import handle
from support.trees import build, snapshot


@pytest.fixture
def file(tmp_path):
    build(tmp_path, "proj/d/e.txt = e\nproj/.env = MARK\nproj/link -> ../s.txt\ns.txt = MARK")
    (tmp_path / "proj/f").write_bytes(b"one\r\ntwo\r\nthree")
    return tmp_path / "proj/f"


@pytest.fixture
def journal(file):
    with Guard(file.parent) as guard, Journal(guard) as journal:
        yield journal


@pytest.fixture
def editor(file, journal):
    with Guard(file.parent) as guard:
        tools = Tools(guard, journal=journal)
        yield lambda command, path="f", **more: handle(tools, {"command": command, "path": path, **more})


def test_view_numbers_lines_and_lists_folders(editor):
    assert editor("view", view_range=[2, 2]).text == "     2\ttwo\r\n"
    assert editor("view", view_range=[3, -1]).text == "     3\tthree"
    assert editor("view").text.count("\t") == 3
    assert "e.txt" in editor("view", ".").text


def test_a_cut_view_says_how_to_go_on_in_this_tools_terms(editor, file):
    file.write_text("line\n" * 20_000)
    assert editor("view").text.endswith("view it with view_range=[8251, -1].]")


def test_create_and_replace(editor, file):
    editor("str_replace", old_str="one\ntwo", new_str="1\n2")
    editor("str_replace", old_str="three")
    editor("create", "new/g", file_text="made")
    assert (file.read_bytes(), (file.parent / "new/g").read_text()) == (b"1\r\n2\r\n", "made")


@pytest.mark.parametrize("key", ["insert_text", "new_str"])
@pytest.mark.parametrize(
    ("before", "line", "text", "after"),
    [
        (b"a\r\nb\r\n", 0, "x", b"x\r\na\r\nb\r\n"),
        (b"a\r\n\xff\n", 1, "x\ny\n", b"a\r\nx\r\ny\r\n\xff\n"),
        (b"a\r\nb", 2, "x\n", b"a\r\nb\r\nx"),
        (b"\xef\xbb\xbfa\n", 0, "x", b"\xef\xbb\xbfx\na\n"),
        (b"a\n", 1, "", b"a\n\n"),
        (b"", 0, "x", b"x\n"),
    ],
)
def test_insert_keeps_every_other_byte_and_can_be_undone(
    editor, file, journal, key, before, line, text, after
):
    file.write_bytes(before)
    assert not editor("insert", insert_line=line, **{key: text}).is_error
    assert file.read_bytes() == after
    journal.undo()
    assert file.read_bytes() == before


@pytest.mark.parametrize("path", ["link", ".env", "../s.txt"])
@pytest.mark.parametrize("command", ["view", "create", "str_replace", "insert"])
def test_a_refusal_is_a_result_and_is_recorded_once(editor, journal, tmp_path, command, path):
    before = snapshot(tmp_path)
    result = editor(command, path, file_text="x", old_str="MA", new_str="x", insert_line=0)
    assert result.is_error and result.text.startswith("Access denied") and "MARK" not in result.text
    assert [entry.kind for entry in journal.log()] == ["refusal"]
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("command", "more", "complaint"),
    [
        ("undo_edit", {}, "must be one of view"),
        ("view", {"path": None}, "`path` is required"),
        ("view", {"path": "absent"}, "ENOENT"),
        ("view", {"view_range": [0, 2]}, "counting from 1"),
        ("view", {"view_range": [2]}, "[first, last]"),
        ("view", {"view_range": [3, 2]}, "end of `view_range`"),
        ("create", {}, "`file_text` is required"),
        ("str_replace", {"old_str": "o"}, "old_str occurs more than once"),
        ("insert", {"insert_line": 1}, "`insert_text` is required"),
        ("insert", {"insert_line": 4, "insert_text": "x"}, "has 3 lines"),
        ("insert", {"insert_line": 1, "insert_text": "\ud800"}, "surrogate"),
    ],
)
def test_a_mistake_is_explained(editor, tmp_path, command, more, complaint):
    before = snapshot(tmp_path)
    result = editor(command, **more)
    assert result.is_error and complaint in result.text
    assert snapshot(tmp_path) == before
