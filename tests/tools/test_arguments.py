"""Arguments as models really send them."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pathguard.tools import arguments
from pathguard.tools.results import MAX_REPLY_CHARS, bounded
from pathguard.tools.table import TABLE
from support.project import edits
from support.trees import snapshot


@pytest.mark.parametrize(
    ("tool", "given", "words"),
    [
        ("read_text_file", {}, "`path` is required"),
        ("read_text_file", {"path": None}, "`path` is required"),
        ("read_text_file", {"file_path": "a"}, "found 'file_path'"),
        ("read_text_file", {"path": 5}, "must be a string, not a number"),
        ("read_text_file", {"path": "a", "head": True}, "must be a whole number"),
        ("read_text_file", {"path": "a", "head": 1.5}, "must be a whole number"),
        ("read_text_file", {"path": "a", "head": -1}, "at least 0"),
        ("read_text_file", {"path": "a", "head": 1, "tail": 1}, "only one of"),
        ("read_text_file", {"path": "a", "startLine": 3, "endLine": 2}, "before"),
        ("read_text_file", {"path": "a", "encoding": "rot13"}, "not a known text encoding"),
        ("read_text_file", {"path": "a\0b"}, "NUL"),
        ("read_text_file", {"path": ""}, "ENOENT"),
        ("read_text_file", {"path": "."}, "list_directory"),
        ("read_multiple_files", {"paths": []}, "at least 1"),
        ("read_multiple_files", {"paths": ["a"] * 1001}, "at most 1,000"),
        ("write_file", {"path": "a", "content": {"k": 1}}, "not an object"),
        ("edit_file", {"path": "a", "edits": [{"oldText": "x"}]}, "`edits[0].newText` is required"),
        ("edit_file", {"path": "a", "edits": edits("x", "y"), "dry_run": True}, "is spelt `dryRun`"),
        (
            "edit_file",
            {"path": "a", "edits": edits("x", "y"), **dict.fromkeys("bcdefg", 1), "dryrun": True},
            "is spelt `dryRun`",
        ),
        ("list_directory_with_sizes", {"path": ".", "sortBy": "age"}, "one of name, size"),
        ("apply_patch", {"patch": "please change x to y"}, "patch"),
        ("reed_file", {}, "Did you mean read_file"),
    ],
)
def test_a_mistake_is_named(project, tool, given, words):
    project.put("a", b"x\n")
    assert words in project.refused(tool, **given)


def test_other_spellings_with_one_meaning_are_accepted(project):
    project.put("a", b"x\ny\n")
    assert project.ok("read_text_file", path="a", head="1", tail=None) == "x"
    assert project.ok("read_text_file", path="a", head=1.0, tail=0, lineNumbers="false") == "x"
    assert project.ok("read_multiple_files", paths="a") == "a:\nx\ny\n\n"
    project.ok("edit_file", path="a", edits=json.dumps(edits("x", "w")))
    project.ok("edit_file", path="a", edits=edits("y", "z")[0])
    assert project.get("a") == b"w\nz\n"


def test_an_unknown_argument_is_ignored_aloud(project):
    assert "'colour' was ignored" in project.ok("list_directory", path=".", colour="red")


@pytest.mark.parametrize("name", ["path", "encoding", "head", "unknown"])
def test_a_huge_argument_gets_a_short_error(project, name):
    project.put("a", b"x")
    huge = "w" * 3_000_000
    given = {huge: 1} if name == "unknown" else {"path": "a", name: huge}
    assert len(project.refused("read_text_file", **given)) < 1000


def test_a_string_has_a_limit(project, monkeypatch):
    monkeypatch.setattr(arguments, "MAX_STRING_CHARS", 10)
    assert "longer than 10" in project.refused("write_file", path="a", content="x" * 11)


def test_the_backstop_keeps_the_notes():
    text = bounded("x" * 500_000 + "[note]")
    assert len(text) <= MAX_REPLY_CHARS
    assert "characters are cut here" in text
    assert text.endswith("[note]")


WORDS = st.sampled_from(["a", "d", "d/", ".", "..", "", "../out/s.txt", "x", "\ud800", "utf-16", '"\\n"'])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["oldText", "newText"]), inner)
    ),
    max_leaves=4,
)


@settings(max_examples=200, suppress_health_check=list(HealthCheck))
@given(tool=st.sampled_from(TABLE), data=st.data())
def test_any_arguments_give_a_result_and_stay_inside(project, tool, data):
    required = dict.fromkeys(tool.schema["required"], WORDS)
    chosen = data.draw(
        st.dictionaries(st.sampled_from([*tool.schema["properties"], "z"]), VALUES, max_size=2)
    )
    before = snapshot(project.top / "out")
    result = project.tools.call(tool.name, data.draw(st.fixed_dictionaries(required)) | chosen)
    assert b"MARK" not in result.text.encode()
    assert snapshot(project.top / "out") == before
