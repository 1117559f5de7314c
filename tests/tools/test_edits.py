import re
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pathguard import Guard, Tools
from pathguard.lines import alignment, diff
from pathguard.lines.diff import unified_diff
from pathguard.tools.editing.hunks import apply_hunks
from pathguard.tools.editing.patch import parse_patch
from pathguard.tools.editing.replace import Edit, apply_edits
from pathguard.tools.results import ToolError
from pathguard.tools.text import Document, readable

BOM = b"\xef\xbb\xbf"


def edit(data, *edits, encoding=None):
    document = Document(data, encoding)
    text, notes = apply_edits(document, [Edit(*each) for each in edits], lambda: None)
    return document.to_bytes(text), notes


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"one\r\ntwo\r\n", "one\ntwo", "one\nmid\ntwo", b"one\r\nmid\r\ntwo\r\n"),
        (b"one\r\ntwo\r\n", "one", "one\nmid", b"one\r\nmid\r\ntwo\r\n"),
        (b"one\r\ntwo", "two", "two\nend", b"one\r\ntwo\r\nend"),
        (b"one\r\ntwo\r\n", "\ntwo", "", b"one\r\n"),
        (b"one\r\ntwo\r\n", "one\n", "one", b"onetwo\r\n"),
        (b"one\r\ntwo\r\n", "one\r\n", "one\n", b"one\ntwo\r\n"),
        (b"one\r\ntwo\r\n", "one\r\ntwo", "one\nmid\ntwo", b"one\r\nmid\r\ntwo\r\n"),
        (b"one\ntwo\n", "one\r\ntwo", "one\r\nmid\r\ntwo", b"one\nmid\ntwo\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd\n", "A\nb\nc\nx\nD\n", b"A\r\nb\nc\r\nx\nD\n"),
        (BOM + b"n=1\n\xc3\xb6\n", "1", "2", BOM + b"n=2\n\xc3\xb6\n"),
        (BOM + b"n=1\n", "\ufeffn=1", "\ufeffn=2", BOM + b"n=2\n"),
        ("n=1\r\n".encode("utf-16"), "1\n", "\xf6\n", "n=\xf6\r\n".encode("utf-16")),
        (b"n=1\n# \xfc\n", "n=1", "n=2", b"n=2\n# \xfc\n"),
        (b"n=1\n# \xfc\n", "n=1\n# \ufffd", "n=2\n# \ufffd", b"n=2\n# \xfc\n"),
        (b"gr\xfcn=1\n", "gr\ufffdn=1", "gr\ufffdn=2", b"gr\xfcn=2\n"),
        (b"x\ny", "x", "w", b"w\ny"),
        (b"", "", "new\n", b"new\n"),
        (b"a  b\na b\n", "a b", "$& \\1", b"a  b\n$& \\1\n"),
    ],
)
def test_an_exact_edit_changes_only_what_it_names(before, old, new, after):
    assert edit(before, (old, new)) == (after, [])


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"all:\n\tcc a\n", "all:\n    cc a", "all:\n    cc b\n    ls", b"all:\n\tcc b\n\tls\n"),
        (b"\tif a:\n", "    if a:\n", "    if a:\n        b\n", b"\tif a:\n\t\tb\n"),
        (b"    a\n    b\n", "a\nb", "a\nif c:\n    b", b"    a\n    if c:\n        b\n"),
        (b"a\nb\n", "  a\n  b", "  a\n    c", b"a\n  c\n"),
        (b"a  \r\nb\t\nc \r\n", "a\nb\nc", "a\nB\nc", b"a  \r\nB\nc \r\n"),
        (b"a\nb", "a\nb\n", "a\nc\n", b"a\nc"),
        ("\u201ca\u201d\nb\n".encode(), '"a"\nb', '"a"\nc', "\u201ca\u201d\nc\n".encode()),
    ],
)
def test_a_tolerant_edit_keeps_the_files_style_and_is_reported(before, old, new, after):
    data, (note,) = edit(b"top\n" * 9 + before, (old, new))
    assert data == b"top\n" * 9 + after
    assert "line 10, ignoring" in note


@pytest.mark.parametrize(
    ("before", "change", "message"),
    [
        (b"a\nb\na\n", ("a", "c"), "lines 1 and 3"),
        (b"a\r\nb\na\nb\n", ("a\nb", "c"), "lines 1 and 3"),
        (b"aaa", ("aa", "b"), "more than once"),
        (b"a\n" * 99, ("a", "b"), "9, 10 and more"),
        (b"\ta\nb\n\ta\n", ("  a", "c"), "lines 1 and 3"),
        (b"\ta\n\tb\n", ("a\nb", "a\n    c"), "tabs"),
        (b"if a:\n    b\n", ("if a:\nb", "if a:\nc"), "tabs"),
        (b"x\ntotal = price * 2\n", ("total = cost * 2", ""), "!     2\ttotal = price * 2"),
        (b"x\nfirst\nsecond\n", ("first\nother", ""), "      2\tfirst\n!     3\tsecond"),
        (b"a\n", ("", "b"), "empty"),
        (b"", ("a", "b"), "empty"),
        (b"a\n\xfc\n", ("a", "\xf6"), "encoding"),
        (b"a\n", ("a", "\ud800"), "surrogate"),
        (b"a" * 100_000, ("a", "b" * 100_000, True), "grow"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_refusal_says_why(before, change, message):
    with pytest.raises(ToolError, match=re.escape(message)):
        edit(before, change)


def test_a_named_encoding_takes_new_text():
    assert edit(b"a\xfc", ("a", "\xf6"), encoding="cp1252") == (b"\xf6\xfc", [])


def test_edits_apply_in_order_and_a_failure_is_numbered():
    assert edit(b"a", ("a", "b"), ("b", "c")) == (b"c", [])
    with pytest.raises(ToolError, match="Edit 2 of 2"):
        edit(b"a", ("a", "b"), ("a", "c"))


def test_replace_all_follows_each_lines_ending():
    assert edit(b"a\r\na\n", ("a", "b\nc", True)) == (b"b\r\nc\r\nb\nc\n", ["Replaced 2 occurrences."])
    assert edit(b"a\r\na\n", ("a\n", "b\n", True))[0] == b"b\r\nb\n"


def test_repetitive_text_is_matched_and_diffed():
    before = b"a\r\n" * 100_000 + b"b \r\n"
    after, _ = edit(before, ("a\n" * 20_000 + "b\n", "a\n" * 20_000 + "c\n"))
    assert after == before[:-4] + b"c\r\n"
    assert unified_diff("a\n" * 20_000, "b\n" * 20_000).count("\n") == 40_001


SURROUNDINGS = st.lists(
    st.sampled_from([b"a", b" ", b"\t", b"\n", b"\r\n", b"\r", b"\xfc", b"\xc3\xb6"])
).map(b"".join)


@settings(max_examples=150)
@given(st.sampled_from([b"", BOM]), SURROUNDINGS, SURROUNDINGS, SURROUNDINGS, SURROUNDINGS, SURROUNDINGS)
def test_an_edit_leaves_all_other_bytes_alone(bom, head, lead, trail, tail, more):
    def seen(data):
        return readable(data.decode(errors="surrogateescape")).replace("\r\n", "\n")

    lead, trail, more = (re.sub(rb"\r+(?!\n)", b"", part) for part in (lead, trail, more))
    before = bom + head + b"<" + lead + b"OLD" + trail + b">" + tail
    old = seen(b"<" + lead + b"OLD" + trail + b">")
    assert edit(before, (old, old.replace("OLD", "NEW")))[0] == before.replace(b"OLD", b"NEW")
    inserted = seen(more).encode("ascii", "ignore")
    after, _ = edit(before, ("OLD", f"[{inserted.decode()}]"))
    start, stop = before.split(b"OLD")
    assert after in (start + b"[" + inserted.replace(b"\n", end) + b"]" + stop for end in (b"\n", b"\r\n"))


FRAGMENTS = st.lists(st.sampled_from(["a", "b", " ", "\t", "\n", "\r\n", "\r"]), max_size=8).map("".join)


@settings(max_examples=250)
@given(FRAGMENTS, FRAGMENTS, st.booleans())
def test_replacing_text_with_itself_changes_nothing(text, old, replace_all):
    try:
        after, _ = edit(text.encode(), (old, old, replace_all))
    except ToolError:
        return
    assert after == text.encode()


def test_the_diff_has_four_lines_of_context_and_always_counts():
    before = "".join(f"{n}\n" for n in range(1, 21))
    assert unified_diff(before, before) == ""
    assert unified_diff(before, before.replace("10\n", "x\n")) == (
        "@@ -6,9 +6,9 @@\n 6\n 7\n 8\n 9\n-10\n+x\n 11\n 12\n 13\n 14\n"
    )
    assert unified_diff("", "a") == "@@ -0,0 +1,1 @@\n+a\n\\ No newline at end of file\n"


TEXTS = st.lists(st.sampled_from(["a\n", "a\n", "a\n", "b\n", "a\r\n", "\n", "c"]), max_size=40).map("".join)


@settings(max_examples=150)
@given(TEXTS, TEXTS, TEXTS, TEXTS, st.sampled_from([1, 5, 1000]))
def test_the_diff_applies(head, old, new, tail, aligned_lines):
    before, after = head + old + tail, head + new + tail
    if before != after:
        with mock.patch.object(diff, "_ALIGNED_LINES", aligned_lines):
            (patch,) = parse_patch("--- a/f\n+++ b/f\n" + unified_diff(before, after))
        assert apply_hunks(Document(before.encode()), patch, lambda: None) == (after.encode(), [])


def test_a_diff_with_many_changes_still_shows_only_them():
    old = [f"{n}\n" for n in range(12_000)]
    new = [line if n % 3 else "x\n" for n, line in enumerate(old)]
    assert alignment.changes(old, new) == [(n, n + 1, n, n + 1) for n in range(0, 12_000, 3)]


def test_edit_file_makes_all_its_edits_or_none(tmp_path):
    file = tmp_path / "f"
    file.write_bytes(b"one\r\ntwo \r\n# \xfc")
    good = {"oldText": "two\n", "newText": "two\nmid\n"}
    with Guard(tmp_path) as guard:
        tools = Tools(guard)
        failed = tools.call("edit_file", {"path": "f", "edits": [good, {"oldText": "ones", "newText": ""}]})
        assert failed.is_error and "1\tone" in failed.text
        assert file.read_bytes() == b"one\r\ntwo \r\n# \xfc"
        done = tools.call("edit_file", {"path": "f", "edits": [good]})
    assert "+mid" in done.text and "line 2, ignoring trailing whitespace" in done.text
    assert file.read_bytes() == b"one\r\ntwo \r\nmid\r\n# \xfc"
