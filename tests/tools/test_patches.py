import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pathguard import Guard, Tools
from pathguard.tools.editing.hunks import apply_hunks
from pathguard.tools.editing.patch import PatchError, parse_patch
from pathguard.tools.results import ToolError
from pathguard.tools.text import Document

BOM = b"\xef\xbb\xbf"
HEADERS = "--- a/f\n+++ b/f\n"
NO_NEWLINE = "\\ No newline at end of file\n"
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def v4a(body):
    return f"*** Begin Patch\n*** Update File: f\n{body}*** End Patch\n"


def patched(data, text):
    (patch,) = parse_patch(text)
    document = Document(data)
    new, notes = apply_hunks(document, patch, lambda: None)
    return document.to_bytes(new), " ".join(notes)


def summary(text):
    return [(each.source, each.destination, each.executable, each.is_copy) for each in parse_patch(text)]


def git(folder, *arguments):
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout.decode()


@pytest.mark.parametrize(
    "wrap", [v4a, lambda body: f"{HEADERS}@@ -1,7 +1,9 @@\n{body}"], ids=["v4a", "unified"]
)
@pytest.mark.parametrize(
    ("before", "body", "after"),
    [
        (b"one\r\ntwo\r\n", " one\n+mid\n two\n", b"one\r\nmid\r\ntwo\r\n"),
        (b"a\r\nb\nc\r\n", " a\n-b\n+B\n c\n", b"a\r\nB\nc\r\n"),
        (b"a\nb\n", " a\r\n-b\r\n+c\r\n", b"a\nc\n"),
        (BOM + b"n=1\n\xc3\xb6\n", "-n=1\n+n=2\n", BOM + b"n=2\n\xc3\xb6\n"),
        ("a\r\n".encode("utf-16"), "-a\n+\xf6\n", "\xf6\r\n".encode("utf-16")),
        (b"n=1\n# \xfc\n", "-n=1\n+n=2\n # \ufffd\n", b"n=2\n# \xfc\n"),
        (b"\xfc=1\n", "-\ufffd=1\n+\ufffd=2\n", b"\xfc=2\n"),
        (b"x\ny", "-y\n+w\n", b"x\nw"),
        (b"x\r\ny", " y\n+z\n", b"x\r\ny\r\nz"),
        (b"x\ny", f"-y\n{NO_NEWLINE}+y\n", b"x\ny\n"),
        (b"all:\n\tcc a\n", " all:\n-    cc a\n+    cc b\n", b"all:\n\tcc b\n"),
        (b"a \n\nb\n", " a\n\n-b\n+c\n\n", b"a \n\nc\n"),
    ],
)
def test_only_the_asked_bytes_change(wrap, before, body, after):
    assert patched(before, wrap(body))[0] == after


@pytest.mark.parametrize(
    ("text", "after", "note"),
    [
        (v4a("-x\n+y\n"), b"a\ny\nb\nx\n", "lines 2 and 4. The first"),
        (v4a("@@ b\n-x\n+y\n"), b"a\nx\nb\ny\n", ""),
        (v4a("@@ a\n@@ b\n b\n-x\n"), b"a\nx\nb\n", ""),
        (v4a("-x\n+y\n*** End of File\n"), b"a\nx\nb\ny\n", ""),
        (v4a("@@ a\n+y\n"), b"a\ny\nx\nb\nx\n", ""),
        (v4a("+y\n@@\n-a\n"), b"x\nb\nx\ny\n", "end of the file"),
        (v4a("-b \n"), b"a\nx\nx\n", "line 3, ignoring trailing"),
        (HEADERS + "@@ -4 +4 @@\n-x\n+y\n@@ -1 +0,0 @@\n-a\n", b"x\nb\ny\n", ""),
        (HEADERS + "@@ -90,2 +90 @@\n a\n-x\n", b"a\nb\nx\n", "Applied at line 1"),
        (HEADERS + "@@ -1 +1 @@\n-a\n+A\n x\n-b\n", b"A\nx\nx\n", "counts are wrong"),
        (HEADERS + "@@ ... @@\n b\n-x\n", b"a\nx\nb\n", ""),
        (HEADERS + "@@ -1 +0,0 @@\n-a\n-- \n2.43.0\n", b"x\nb\nx\n", ""),
    ],
)
def test_where_a_hunk_goes(text, after, note):
    data, notes = patched(b"a\nx\nb\nx\n", text)
    assert data == after
    assert note in notes if note else not notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (v4a("-  x\n"), "lines 2 and 4"),
        (v4a("-alpha\n-y\n"), "!     2\tx"),
        (v4a("@@ gamma\n-x\n"), "'gamma'"),
        (v4a("-b\n@@\n-alpha\n"), "file's order"),
        (v4a("-b\n*** End of File\n"), "only earlier"),
        (v4a("-b\n+\ud800\n"), "surrogate"),
        (HEADERS + "@@ -1 +0,0 @@\n-x\n", "lines 2 and 4"),
        (HEADERS + "@@\n-x\n", "lines 2 and 4"),
        (HEADERS + "@@ -9,0 +10 @@\n+x\n", "has 4"),
        (HEADERS + "@@ -3 +2,0 @@\n-b\n" * 2, "overlaps"),
        ("--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-alpha\n", "holds more"),
        ("diff --git a/f b/f\ndeleted file mode 100644\n", "holds more"),
    ],
    ids=ascii,
)
def test_a_hunk_that_does_not_fit_says_why(text, message):
    with pytest.raises(ToolError, match=re.escape(message)):
        patched(b"alpha\nx\nb\nx\n", text)


@pytest.mark.parametrize("text", [v4a("-a\n+b\n"), HEADERS + "@@ -1 +1 @@\n-a\n+b\n"])
@pytest.mark.parametrize(
    "wrapper", ["Here:\n```diff\n{}```\n- done\n", "apply_patch <<'EOF'\n{}EOF", "\n{}\n\n"]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_wrappers_are_skipped(text, wrapper, newline):
    assert patched(b"a\n", wrapper.format(text).replace("\n", newline)) == (b"b\n", "")


def test_v4a_operations():
    text = (
        " *** Begin Patch\n*** Environment ID: x\n *** Add File: new \n+a\n+\n*** Delete File: gone\n"
        "*** Update File: from\n*** Move to: to\n *** End Patch "
    )
    assert [each[:2] for each in summary(text)] == [(None, "new"), ("gone", None), ("from", "to")]
    assert apply_hunks(Document(b""), parse_patch(text)[0], lambda: None) == (b"a\n\n", [])


@pytest.mark.parametrize(
    ("old", "new", "names"),
    [
        ("f.orig\t2024-01-01 10:00:00", "f\t2024-01-01 10:00:00", ("f", "f")),
        ("f", "f.new", ("f", "f")),
        ("old/d/f", "new/d/f", ("d/f", "d/f")),
        ("a/f", "a/f", ("a/f", "a/f")),
        ("/d/f", "/d/f", ("/d/f", "/d/f")),
        ("a/f", "b/g", ("f", "g")),
        ("/dev/null", "b/f", (None, "f")),
        ("a/f\t1970-01-01 00:00:00", "b/f", (None, "f")),
        ('"a/\\374\\n"', '"b/\\374\\n"', ("\udcfc\n", "\udcfc\n")),
    ],
    ids=ascii,
)
def test_names_without_a_git_header(old, new, names):
    # The first hunk's counts would swallow the next file's headers.
    text = f"{HEADERS}@@ -1,2 +1,2 @@\n-a\n+b\n--- {old}\n+++ {new}\n@@ -0,0 +1 @@\n+a\n"
    assert [each[:2] for each in summary(text)] == [("f", "f"), names]


@needs_git
@pytest.mark.parametrize("option", ["--no-color", "--no-prefix"])
def test_gits_own_headers(tmp_path, option):
    odd = 'a/\xf6 "q"\t'
    (tmp_path / "a").mkdir()
    for name in ("old name", "model", "a/run me", "gone", odd):
        (tmp_path / name).write_text(f"{name}\n")
    git(tmp_path, "init")
    git(tmp_path, "add", ".")
    tree = git(tmp_path, "write-tree").strip()
    (tmp_path / "old name").rename(tmp_path / "new name")
    shutil.copy(tmp_path / "model", tmp_path / "twin")
    (tmp_path / "a/run me").chmod(0o755)
    (tmp_path / "gone").unlink()
    (tmp_path / "an empty").touch()
    (tmp_path / odd).write_text("other\n")
    git(tmp_path, "add", "-A")
    assert set(summary(git(tmp_path, "diff", "--cached", "-C", "-C", option, tree))) == {
        ("old name", "new name", None, False),
        ("model", "twin", None, True),
        ("a/run me", "a/run me", True, False),
        ("gone", None, None, False),
        (None, "an empty", False, False),
        (odd, odd, None, False),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: No file"),
        ("*** Add File: f\n+a\n", "line 1: .*Begin Patch"),
        ("*** Begin Patch\n*** Add File: f\n+a\n", "line 3: .*End Patch"),
        ("*** Begin Patch\n*** Add File: f\n+a\nb\n*** End Patch", "line 4"),
        ("*** Begin Patch\n*** End Patch", "no file"),
        (v4a("-a\n") + "*** Delete File: g\n", "line 5"),
        (v4a(""), "line 2"),
        (v4a("-a\nb\n"), "line 4"),
        (HEADERS, "line 1"),
        (HEADERS + "@@ -1,3 +1,3 @@\n-a\nb\n+c\n", "line 5"),
        ("diff --git a/f b/f\nindex 1..2 100644\nGIT binary patch\n", "line 3: Binary"),
        ("Binary files a/f and b/f differ\n", "line 1: Binary"),
        ("diff --git a/f b/f\nnew file mode 120000\n", "line 2: .*symlink"),
        ("diff --git a/f b/f\nindex 1..2 160000\n", "line 2: .*submodule"),
    ],
)
def test_a_broken_patch_names_the_line(text, message):
    with pytest.raises(PatchError, match=message):
        parse_patch(text)


CONTENT = st.sampled_from(
    ["a", "a", "b", "", " ", "\tc", "\xf6", "-- x", "++ y", "@@", "\\ z", "d\re", "```", "- "]
)
LINES = st.lists(st.tuples(CONTENT, st.sampled_from(["\n", "\r\n"])).map("".join), max_size=6).map("".join)
ENDS = st.tuples(st.sampled_from(["", "\ufeff"]), st.sampled_from(["", "a", "z\r"]))


@needs_git
@settings(max_examples=100)
@given(st.lists(st.tuples(LINES, LINES, LINES), max_size=3), ENDS, ENDS, st.sampled_from([0, 1, 3]))
def test_a_diff_from_git_gives_the_new_file(parts, old_ends, new_ends, context):
    before = "".join(same + old for same, old, _ in parts).join(old_ends).encode()
    after = "".join(same + new for same, _, new in parts).join(new_ends).encode()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "old").write_bytes(before)
        Path(folder, "new").write_bytes(after)
        diff = git(folder, "diff", "--no-index", f"-U{context}", "old", "new")
    assert (patched(before, diff) if diff else (before, "")) == (after, "")


PIECES = st.sampled_from(
    [
        *v4a("@@ a\n a\n-b\n+c\n*** End of File\n*** Move to: g\n*** Add File: \n*** Delete File: f\n").split(
            "\n"
        ),
        *("diff --git a/f b/f", 'diff --git "a/\\777" "', "diff --git ", "rename from f", "copy to g"),
        *(
            "new file mode 1",
            "deleted file mode 1",
            "index 1..2",
            "--- /dev/null",
            "+++ /dev/null",
            "--- ",
            "+++ ",
        ),
        *("@@ -1 +1 @@", "@@ -0,0 +0,0 @@", f"@@ -{'9' * 5000} +1 @@", "@@", "\\ x", "-- ", "\r", "+\ud800"),
    ]
)
FRAMES = st.sampled_from(["{}", v4a("{}\n"), HEADERS + "@@ -1 +1 @@\n{}", "diff --git a/f b/f\n{}"])


@settings(max_examples=300)
@given(FRAMES, st.lists(PIECES | st.text(max_size=4), max_size=8))
def test_any_input_parses_or_fails_with_a_patch_error(frame, lines):
    try:
        patches = parse_patch(frame.format("\n".join(lines)))
    except PatchError as error:
        assert re.match(r"Invalid patch, line \d+: ", str(error))
        return
    assert patches
    for patch in patches:
        assert patch.source or patch.destination
        try:
            apply_hunks(Document(b"a\nb"), patch, lambda: None)
        except ToolError as error:
            assert str(error)


def test_apply_patch_changes_all_its_files_or_none(tmp_path):
    before = {"a": b"a\n", "f": b"one\r\ntwo\r\n"}
    for name, data in before.items():
        (tmp_path / name).write_bytes(data)
    text = v4a(" {}\n+mid\n").replace("*** Update", "*** Delete File: a\n*** Add File: new/b\n+b\n*** Update")
    with Guard(tmp_path) as guard:
        tools = Tools(guard)
        assert tools.call("apply_patch", {"patch": text.format("absent")}).is_error
        assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before
        assert not tools.call("apply_patch", {"patch": text.format("one")}).is_error
    assert not (tmp_path / "a").exists()
    assert (tmp_path / "new/b").read_bytes() == b"b\n"
    assert (tmp_path / "f").read_bytes() == b"one\r\nmid\r\ntwo\r\n"
