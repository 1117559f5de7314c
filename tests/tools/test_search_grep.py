"""`grep`, with and without ripgrep."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import tracemalloc

import pytest
import regex

from pathguard import Guard, Policy, Tools
from pathguard.base.programs import find_program
from pathguard.tools.results import MAX_REPLY_CHARS
from pathguard.tools.search import query, ripgrep, scanning
from pathguard.tools.search.literals import required_literals
from support import needs
from support.trees import build

NOTHING = "No matches found"
GIT = shutil.which("git")  # before a test empties PATH


@pytest.fixture
def root(tmp_path):
    return build(tmp_path.resolve(), "proj/\nout/s.txt = k=MARK") / "proj"


@pytest.fixture
def tools(root):
    with Guard(root, Policy(deny=["private.txt", "cfg/locked/", "/keys/*"])) as guard:
        yield Tools(guard)


@pytest.fixture(params=["own", pytest.param("ripgrep", marks=needs("rg"))])
def grep(request, tools, monkeypatch):
    if request.param == "own":
        monkeypatch.setenv("PATH", "")

    def call(pattern, *, fails=False, **arguments):
        result = tools.call("grep", {"pattern": pattern, **arguments})
        assert result.is_error == fails, result.text
        assert len(result.text) <= MAX_REPLY_CHARS
        return result.text

    return call


@pytest.fixture
def ripgrep_answers(monkeypatch):
    answers, ask = [], ripgrep.candidates
    monkeypatch.setattr(ripgrep, "candidates", lambda *given: answers.append(ask(*given)) or answers[-1])
    return answers


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def test_lines_files_and_counts(grep, root):
    build(root, "z.txt = a.c\n.hid/x.py = abc\nsrc/deep/y.ts = ABC\nbinary = abc\0")
    assert grep("a.c") == "z.txt:1:a.c\n.hid/x.py:1:abc"
    assert grep("a.c", literal=True, output="counts") == "z.txt:1"
    assert grep("abc", ignoreCase=True, output="files") == ".hid/x.py\nsrc/deep/y.ts"
    assert grep("ABC", path=str(root / "src")) == "src/deep/y.ts:1:ABC"
    assert grep("absent") == NOTHING
    assert "binary file" in grep("abc", path="binary")
    assert "absent" in grep("a", path="absent", fails=True)


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("*.py", "a.py src/b.py"),
        ("src/**/*.{ts,tsx}", "src/c/d.tsx"),
        ("!*.py", "src/c/d.tsx"),
        ("!src", "a.py"),
    ],
)
def test_glob(grep, root, glob, expected):
    build(root, "a.py = hit\nsrc/b.py = hit\nsrc/c/d.tsx = hit")
    assert grep("hit", glob=glob, output="files").split() == expected.split()


@needs("grep")
@pytest.mark.parametrize("context", [1, 2, 5])
def test_context_is_laid_out_as_by_gnu_grep(root, tools, monkeypatch, context):
    monkeypatch.setattr(scanning, "CHUNK_BYTES", 16)
    chance = random.Random(context)
    for name in "ab":
        (root / name).write_text("\n".join(chance.choices(["hit", "no", ""], [1, 5, 1], k=80)))
    expected = subprocess.check_output(["grep", f"-nC{context}", "hit", "a", "b"], cwd=root, text=True)
    assert tools.call("grep", {"pattern": "hit", "context": context}).text + "\n" == expected


def test_nothing_comes_from_outside_or_from_denied_files(grep, root):
    build(root, "f.txt -> ../out/s.txt\nd -> ../out\nalias -> private.txt\nok = k=1")
    for name in ("private.txt", "sub/PRIVATE.TXT", "\u00e9/.env", "cfg/locked/a", "keys/a"):
        build(root, f"{name} = k=MARK")
    assert grep("k=", includeIgnored=True) == "ok:1:k=1"
    assert grep(".", output="counts") == "ok:1"
    assert grep("MARK") == NOTHING
    for path in ("f.txt", "d", "alias", "private.txt", "cfg/locked", "../out"):
        assert "MARK" not in grep("k=", path=path, fails=True)


def test_fifos_and_loops(grep, root):
    build(root, ".gitignore |\n.git/info/exclude |\np |\nd/again -> .\nm -> n\nn -> m\nd/f = hit")
    assert grep("hit") == grep("hit", path="d") == "d/f:1:hit"
    assert "FIFO" in grep("hit", path="p", fails=True)
    assert "link" in grep("hit", path="m", fails=True)


def test_ignore_files(grep, root):
    build(root, ".git/info/exclude = local\n.git/x = hit\nsub/.gitignore = !keep.log\nrepo/.git/")
    (root / ".gitignore").write_bytes(b"# note\r\n*.log\r\n/sub/build/\r\n[broken\r\nplan.md")
    (root.parent / ".gitignore").write_text("*")
    names = ["PLAN.md", "local", "plan.md", "repo/a.log", "sub/a.log", "sub/keep.log", "sub/build/b"]
    build(root, "\n".join(f"{name} = hit" for name in names))
    assert grep("hit", output="files").split() == ["PLAN.md", "repo/a.log", "sub/keep.log"]
    assert grep("hit", output="files", includeIgnored=True).split() == names
    assert grep("hit", output="files", path="sub") == "sub/keep.log"
    assert grep("hit", output="files", path="sub/build") == "sub/build/b"
    assert grep("hit", path="plan.md") == "plan.md:1:hit"
    assert "includeIgnored" in grep("hit", glob="plan.md")


def git(folder, *words):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    return subprocess.check_output([GIT, *identity, *words], cwd=folder, text=True, stderr=subprocess.DEVNULL)


@pytest.fixture
def repository(root):
    """Of its ignored files, those with "kept" in their names are tracked."""
    names = ["a.log", "kept.log", "kept", "kept-not", "dist/a", "dist/in/a", "dist/in/kept", "dist/out/a"]
    build(root, "\n".join(f"sub/{name} = hit" for name in names))
    (root / "sub/.gitignore").write_text("*.log\ndist/\nkept*\n!dist/a\n")
    git(root, "init")
    git(root, "add", "-f", "sub/kept.log", "sub/kept", "sub/dist/in/kept")
    return root


@needs("git")
def test_a_tracked_file_is_searched_even_if_it_is_ignored(grep, repository):
    expected = git(repository, "grep", "-l", "hit").split()
    assert len(expected) == 3
    for path in (".", "sub"):
        assert sorted(grep("hit", output="files", path=path).split()) == expected
    assert len(grep("hit", output="files", path="sub/dist").split()) == 4


@needs("git")
def test_tracked_files_count_in_a_root_below_the_repositorys_top(repository):
    with Guard(repository / "sub") as guard:
        found = Tools(guard).call("grep", {"pattern": "hit", "output": "files"}).text
    assert found.split() == ["kept", "kept.log", "dist/in/kept"]


@needs("git")
def test_the_tree_opens_an_ignored_folder_only_towards_tracked_files(tools, repository):
    nodes = json.loads(tools.call("directory_tree", {"path": "sub"}).text)
    (dist,) = [node for node in nodes if node["name"] == "dist"]
    assert [node["name"] for node in dist["children"] if "omitted" not in node] == ["a", "in"]


@needs("git")
def test_an_index_that_git_cannot_read_is_named(grep, repository):
    (repository / ".git/index").write_text("damaged" * 20)
    assert "Git could not list what it tracks" in grep("hit")


@needs("git")
def test_a_linked_worktree_obeys_the_shared_exclude_file(grep, root):
    main = build(root.parent / "main", "a = hit")
    for words in ("init", "add a", "commit -m a", f"worktree add {root}"):
        git(main, *words.split(maxsplit=2))
    build(root, "local = hit")
    assert grep("hit", output="files").split() == ["a", "local"]
    build(main, ".git/info/exclude = local")
    assert (
        grep("hit", output="files").split() == git(root, "grep", "--untracked", "-l", "hit").split() == ["a"]
    )


@pytest.mark.parametrize("lead", [".git = gitdir: ../../out", ".git/info -> ../../../out/info"])
def test_a_nested_repository_cannot_have_an_outside_file_read_as_its_exclude_file(grep, root, lead):
    build(root.parent, f"out/info/exclude = guess\nproj/nested/guess = hit\nproj/nested/{lead}")
    assert grep("hit", output="files") == "nested/guess"


def test_bytecode_is_skipped_by_its_name_unless_that_is_given(grep, root):
    build(root, "a.pyc = hit\nb.pyc/c = hit")
    assert grep("hit", output="files") == "b.pyc/c"
    assert grep("hit", output="files", path="a.pyc") == "a.pyc"


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_marked_encodings_and_crlf(grep, root, codec):
    (root / "f").write_bytes("\ufeffsch\u00f6n\r\nx\r\nsch\u00f6n".encode(codec))
    assert grep("^sch\u00f6n$") == "f:1:sch\u00f6n\nf:3:sch\u00f6n"


def test_odd_bytes_in_names_and_contents(grep, root):
    (root / os.fsdecode(b"-\xff\n")).write_bytes(b"x" * 9000 + b"\0\nhit \xfc\x0c\r.")
    assert grep("hit") == '"-\\udcff\\n":2:hit \ufffd\x0c\r.'


def test_a_long_line_gives_a_snippet(grep, root):
    (root / "f").write_text("x" * 1_500_000 + "needle" + "y" * 1_500_000)
    text = grep("needle")
    assert "xneedley" in text
    assert "[cut to column 1499851]" in text
    assert len(text) < 1000


def test_a_huge_file_is_streamed(grep, root, monkeypatch):
    monkeypatch.setattr(scanning, "MAX_LINE_CHARS", 1 << 19)
    with open(root / "f", "wb") as file:
        file.write(b"x" * 9000)
        file.seek(128 * scanning.CHUNK_BYTES - 4)
        file.write(b"\nneedle\n")
    tracemalloc.start()
    try:
        text = grep("needle")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert text.startswith("f:2:needle\n\n[Only the first")
    assert peak < 10 << 20


@pytest.mark.parametrize("context", [0, 3])
def test_pages_add_up(grep, root, context):
    (root / "f").write_text(f"hit {'x' * 300}\nother\n" * 700)
    numbers, text = [], "offset=0"
    while more := re.search(r"offset=(\d+)", text):
        text = grep("hit", context=context, offset=int(more[1]))
        numbers += map(int, re.findall(r"(?m)^f:(\d+):", text))
    assert numbers == list(range(1, 1400, 2))


@pytest.mark.parametrize(
    "pattern", ["(", "a\nb", "x" * 20_000, "((a{999}){999}){999}", "(" * 3000 + ")" * 3000]
)
def test_a_bad_pattern_is_an_error(grep, pattern):
    assert "pattern" in grep(pattern, fails=True)


def test_runaway_patterns_end(grep, root, monkeypatch):
    monkeypatch.setattr(query, "LINE_SECONDS", 0.05)
    build(root, f"f = {'w' * 50}!")
    assert "timed out" in grep(r"^(w|ww|\w)+$", fails=True)
    monkeypatch.setattr(query, "SEARCH_SECONDS", -1)
    assert "Incomplete" in grep("w")


def test_what_cannot_be_read_is_named(grep, root):
    build(root, "a = hit\nb = hit")
    (root / "a").chmod(0)
    refused = "b:1:hit\n\n[Could not read a (Permission denied).]"
    assert grep("hit") == ("a:1:hit\nb:1:hit" if os.geteuid() == 0 else refused)


@needs("rg")
def test_both_engines_find_what_a_plain_loop_finds(tools, root, monkeypatch, ripgrep_answers):
    chance = random.Random(3)
    pieces = [*"abkKs .{\u212a\u017f\u00e9\u00c9", "ab", "ka"]
    lines = {f"d{n % 3}/f{n:02}": "".join(chance.choices(pieces, k=6)) for n in range(30)}
    for name, line in lines.items():
        build(root, f"{name} = ").joinpath(name).write_bytes(line.encode(chance.choice(["utf-8", "utf-16"])))
    atoms = [
        *"abks\u00e9.|",
        "ab",
        r"\.",
        r"\w",
        r"\b",
        "[ab]",
        "[^]a]",
        "(a|ks)",
        "(?!b)",
        "(?:b|)",
        r"\x61",
    ]
    repeats = ["", "", "", "", "?", "*", "+", "{2}", "{0,1}", "{,2}"]
    search_path = os.environ["PATH"]
    for _ in range(80):
        chosen = chance.choices(atoms, k=chance.randint(1, 3))
        pattern = "".join(atom if atom == "|" else atom + chance.choice(repeats) for atom in chosen)
        ignore_case = chance.random() < 0.5
        search = regex.compile(pattern, regex.IGNORECASE if ignore_case else 0).search
        expected = "\n".join(f"{name}:1:{line}" for name, line in sorted(lines.items()) if search(line))
        for path in (search_path, ""):
            monkeypatch.setenv("PATH", path)
            result = tools.call("grep", {"pattern": pattern, "ignoreCase": ignore_case})
            assert result.text == (expected or NOTHING), pattern
    assert sum(answer is not None for answer in ripgrep_answers) > 20


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (r"def \w+_test\(", ["_test("]),
        ("colou?r", ["colo"]),
        ("(TODO|FIXME):", ["FIXME", "TODO"]),
        ("(?!long)ab+c", ["ab"]),
        ("[[:alpha:]]x", ["x"]),
        ("abc|", []),
        ("abc{e<=1}", []),
        ("(?x)a b", []),
        ("a(?i)bc", []),
    ],
)
def test_required_literals(pattern, expected):
    assert required_literals(pattern, ascii_only=False) == expected


def test_the_lookalikes_are_all_there_are():
    others = "".join(map(chr, range(128, sys.maxunicode + 1)))
    assert set(regex.findall("(?i)[\0-\x7f]", others)) <= set("".join(query.LOOKALIKES.values()))


@needs("rg")
def test_ripgrep_is_kept_out_of_ignored_folders(tools, root, ripgrep_answers):
    build(root, ".gitignore = /build\nbuild/a = hit\n.git/a = hit\nsrc/build/a = hit")
    assert tools.call("grep", {"pattern": "hit"}).text == "src/build/a:1:hit"
    assert ripgrep_answers == [{"": [], "src/": [], "src/build/": ["a"]}]


def test_an_ignored_name_with_wildcards_hides_only_itself(grep, root):
    build(root, ".gitignore = \\[a]\n[a]/f = hit\na/f = hit")
    assert grep("hit") == "a/f:1:hit"


@pytest.mark.parametrize("script", [r"printf 'a\0../out/s.txt\0private.txt\0'", "echo MARK >&2; exit 2"])
def test_ripgrep_is_not_believed(tools, root, monkeypatch, script):
    build(root, "a = k=1\nprivate.txt = k=MARK")
    monkeypatch.setenv("PATH", os.path.dirname(program(root.parent / "bin/rg", script)))
    assert tools.call("grep", {"pattern": "k="}).text == "a:1:k=1"


def test_a_stuck_ripgrep_is_ended(tools, root, monkeypatch):
    stuck = program(root.parent / "bin/rg", f"exec {shutil.which('sleep')} 1000")
    monkeypatch.setenv("PATH", os.path.dirname(stuck))
    started, start = [], subprocess.Popen

    def check(clock):
        if started:
            raise query.OutOfTime

    monkeypatch.setattr(query.Clock, "check", check)
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[0])
    assert "Incomplete" in tools.call("grep", {"pattern": "hit"}).text
    assert started[0].returncode == -9


def test_no_program_is_taken_from_where_the_agent_can_write(root, monkeypatch):
    base = root.parent
    program(root / "bin/rg", "")
    trusted = program(base / "safe/rg", "")
    build(base, "into/rg -> ../proj/bin/rg\nproj/hop -> ../safe\nthrough -> proj/hop\nalias -> {T}/safe")
    monkeypatch.chdir(base / "safe")
    unsafe = f":.:{root}/bin:{base}/into:{root}/hop:{base}/through:{root}/bin/../../safe"
    monkeypatch.setenv("PATH", unsafe)
    assert find_program("rg", [str(root)]) is None
    monkeypatch.setenv("PATH", f"{unsafe}:{base}/alias")
    assert os.path.samefile(find_program("rg", [str(root)]), trusted)
