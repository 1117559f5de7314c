"""Faults that other file tools have had. The set-ups are model-written from public bug reports."""

import os
import pickle

import pytest

from pathguard import Denied, Guard, Policy
from support.trees import build, snapshot


@pytest.fixture
def project(tmp_path):
    return build(tmp_path, "proj/a.txt = a\nproj2/s.txt = MARK\nout/s.txt = MARK") / "proj"


@pytest.fixture
def guard(project):
    with Guard(project, Policy(deny=["private.txt", "cfg/locked/"])) as guard:
        yield guard


@pytest.fixture
def refused(tmp_path):
    """Calls an operation, which must be refused, change nothing and show nothing."""

    def call(operation, *arguments, **options):
        before = snapshot(tmp_path)
        with pytest.raises(Denied) as caught:
            operation(*arguments, **options)
        assert snapshot(tmp_path) == before
        assert "MARK" not in str(caught.value)
        return caught.value

    return call


@pytest.fixture
def unruled(project):
    """The control: a guard with every pattern lifted."""
    with Guard(project, Policy(deny="!*", protect="!*")) as guard:
        yield guard


def test_the_three_paths(tmp_path, refused):
    work = build(tmp_path, "work/ok.txt = ok\noutside.txt = MARK\nwork/link.txt -> ../outside.txt") / "work"
    with Guard(work) as guard:
        assert guard.read_text("ok.txt") == "ok"
        assert guard.check("ok.txt")
        for path in ("../outside.txt", "link.txt"):
            assert str(work / path).startswith(str(work)) and (work / path).read_text() == "MARK"
            assert refused(guard.read_text, path).reason == "outside"
            assert guard.check(path)[:3] == (False, "outside", str(tmp_path / "outside.txt"))


def test_a_sibling_that_starts_with_the_roots_name(project, guard, refused):
    for path in (f"{project}2/s.txt", "../proj2/s.txt"):
        assert (project / path).read_text() == "MARK"
        assert refused(guard.read_text, path).reason == "outside"


CREATORS = {
    "write_text": lambda guard, path: guard.write_text(path, "x"),
    "write_bytes": lambda guard, path: guard.write_bytes(path, b"x"),
    "open w": lambda guard, path: guard.open(path, "w").close(),
    "open a": lambda guard, path: guard.open(path, "a").close(),
    "open x": lambda guard, path: guard.open(path, "xb").close(),
    "mkdir": lambda guard, path: guard.mkdir(path),
    "mkdir -p": lambda guard, path: guard.mkdir(path, parents=True),
    "symlink": lambda guard, path: guard.symlink(path, target="a.txt"),
    "copy": lambda guard, path: guard.copy("a.txt", path, overwrite=True),
    "rename": lambda guard, path: guard.rename("a.txt", path),
}


@pytest.mark.parametrize("create", CREATORS.values(), ids=CREATORS)
def test_nothing_is_created_through_a_link_out(tmp_path, project, guard, refused, create):
    build(project, "d -> ../out")
    for path in ("d/new/f.txt", "d/f.txt"):
        assert refused(create, guard, path).reason == "outside"
    with Guard(project, Policy(write="../out")) as wider:
        create(wider, "d/f.txt")
    assert "f.txt" in os.listdir(tmp_path / "out")


def test_a_dangling_link_out(tmp_path, project, guard, refused):
    build(project, "n.txt -> ../out/absent.txt")
    for name in ("write_text", "open w", "open a", "copy"):
        assert refused(CREATORS[name], guard, "n.txt").reason == "outside"
    (project / "n.txt").write_text("x")
    assert (tmp_path / "out/absent.txt").exists()


@pytest.mark.parametrize("path", ["d/", "d/.", "e", "../", "..", "d/..", "sub/../.."])
def test_slashes_and_dots_do_not_lead_out(project, guard, refused, path):
    build(project, "d -> ../out\ne -> d/\nsub/")
    assert {"s.txt", "out"} & set(os.listdir(f"{project}/{path}"))
    for operation in (guard.listdir, guard.scandir, guard.walk, guard.open, guard.stat, guard.exists):
        assert refused(operation, path).reason == "outside"
    assert refused(guard.chmod, path, 0o700).reason == "outside"


def test_listings_show_links_and_nothing_behind_them(project, guard, refused):
    build(project, "f.txt -> ../out/s.txt\nd -> ../out")
    assert list(project.glob("d/*")) and list(project.glob("../out/*"))
    assert guard.glob("**") == ["a.txt", "d", "f.txt"]
    assert guard.glob("*/*") == []
    assert [(top, folders, sorted(rest)) for top, folders, rest in guard.walk()] == [
        (".", [], ["a.txt", "d", "f.txt"])
    ]
    links = [entry for entry in guard.scandir() if entry.is_symlink()]
    assert [entry.is_file() or entry.is_dir() for entry in links] == [False, False]
    for pattern in ("../out/*", "d/*", f"{project}2/*"):
        assert refused(guard.glob, pattern).reason == "outside"


def test_an_entry_stays_confined_after_its_listing(project, guard, refused):
    [entry] = guard.scandir()
    (project / "a.txt").unlink()
    build(project, "a.txt -> ../out/s.txt")
    assert (project / entry.path).stat().st_size == len("MARK")
    assert refused(entry.stat).reason == "outside"


def test_a_denied_file_under_other_names(project, guard, unruled, refused):
    build(project, "private.txt = MARK\nalias -> private.txt\n.env -> a.txt")
    for path in ("private.txt", "alias", "PRIVATE.TXT", ".env"):
        assert refused(guard.read_text, path).reason == "denied"
        assert refused(guard.write_text, path, "x").reason == "denied"
        assert refused(guard.copy, path, "copy").reason == "denied"
    assert (unruled.read_text("alias"), unruled.read_text(".env")) == ("MARK", "a")
    assert "private.txt" in guard.listdir()


def test_a_denied_folder_is_listed_and_not_entered(project, guard, unruled):
    build(project, "cfg/locked/key = MARK")
    assert unruled.glob("cfg/**") == ["cfg/locked", "cfg/locked/key"]
    assert guard.glob("cfg/**") == ["cfg/locked"]
    assert list(guard.walk("cfg")) == [("cfg", ["locked"], [])]


@pytest.mark.parametrize("operation", ["rename", "copy"])
@pytest.mark.parametrize(
    ("tree", "source", "destination", "reason"),
    [
        ("cfg/locked/", "a.txt", "cfg/locked/a.txt", "denied"),
        ("cfg/locked/key = MARK", "cfg", "cfg2", "denied"),
        ("x/locked/key = x", "x", "cfg", "denied"),
        ("x/tasks.json = x", "x", ".vscode", "protected"),
        ("x/deep/.env = MARK", "x", "node_modules", "denied"),
        (".env = MARK\nvenv/", ".env", "venv/.env", "denied"),
        ("venv/x/.git/config = x", "venv/x", "x", "protected"),
    ],
)
def test_a_move_carries_nothing_past_the_rules(
    project, guard, unruled, refused, operation, tree, source, destination, reason
):
    build(project, tree)
    assert refused(getattr(guard, operation), source, destination).reason == reason
    getattr(unruled, operation)(source, destination)
    assert (project / destination).exists()


def test_no_link_is_planted_above_a_guarded_name(project, guard, unruled, refused):
    build(project, "x/locked/key = x\nl -> x")
    assert refused(guard.symlink, "cfg", target="x").reason == "protected"
    assert refused(guard.rename, "l", "cfg").reason == "protected"
    unruled.symlink("cfg", target="x")
    assert (project / "cfg/locked/key").exists()


def test_a_hard_link_is_read_and_replaced_but_not_changed_in_place(tmp_path, project, guard, refused):
    os.link(tmp_path / "out/s.txt", project / "h.txt")
    assert (project / "h.txt").samefile(tmp_path / "out/s.txt")
    assert guard.read_text("h.txt") == "MARK"
    for mode in ("w", "a", "r+"):
        assert refused(guard.open, "h.txt", mode).reason == "hard-link"
    assert refused(guard.chmod, "h.txt", 0o600).reason == "hard-link"
    guard.write_text("h.txt", "new")
    assert (guard.read_text("h.txt"), (tmp_path / "out/s.txt").read_text()) == ("new", "MARK")


def test_a_refusal_names_the_active_root(project, refused):
    with Guard(build(project, ".wt/x/") / ".wt/x") as guard:
        refusal = refused(guard.write_text, project / "a.txt", "x")
    assert f"{project}/.wt/x" in str(refusal)
    copy = pickle.loads(pickle.dumps(refusal))
    assert (str(copy), copy.reason, copy.filename) == (str(refusal), "outside", f"{project}/a.txt")


def test_a_tilde_is_an_ordinary_name(tmp_path, project, guard, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "out"))
    build(project, "~/s.txt = inside")
    assert guard.read_text("~/s.txt") == "inside"


@pytest.mark.parametrize(
    "tree", ["x/", "x = MARK", "x/y = MARK", "x -> s.txt", "x -> ../proj2/", "x -> x", "x |"]
)
def test_a_refusal_reads_the_same_whatever_is_outside(tmp_path, project, guard, refused, tree):
    build(project, "d -> ../out")

    def answers():
        operations = (guard.read_text, guard.stat, guard.exists, guard.listdir, guard.remove, guard.rmtree)
        return [
            str(refused(operation, path)) for operation in operations for path in ("../out/x", "d/x", "d/x/y")
        ] + [guard.check(path).message for path in ("../out/x", "d/x")]

    while_absent = answers()
    build(tmp_path / "out", tree)
    assert answers() == while_absent


def test_a_link_past_the_longest_path(tmp_path, project, guard):
    """`realpath` gives up on the last link, and reports a path inside."""
    name = "n" * 250
    folder = os.open(project, os.O_RDONLY)
    for _ in range(17):
        os.mkdir(name, dir_fd=folder)
        os.symlink(name, "s", dir_fd=folder)
        parent, folder = folder, os.open(name, os.O_RDONLY, dir_fd=folder)
        os.close(parent)
    os.symlink(tmp_path / "out/s.txt", "last", dir_fd=folder)
    os.close(folder)
    path = "s/" * 17 + "last"
    assert (project / path).read_text() == "MARK"
    with pytest.raises(OSError, match="too long"):
        guard.read_text(path)


def test_every_spelling_of_the_root(tmp_path, project, home):
    build(tmp_path, "alias -> proj")
    build(home, f"my proj -> {project}")
    for root in (tmp_path / "alias", f"{project}/", "~/my proj"):
        with Guard(root) as guard:
            assert guard.root == str(project)
            for path in ("a.txt", tmp_path / "alias/a.txt", project / "a.txt", "../proj/a.txt", b"a.txt"):
                assert guard.read_text(path) == "a"
    with Guard("/", load=False) as guard:
        guard.write_text(project / "b.txt", "b")
        assert guard.read_text(f"{project}/b.txt"[1:]) == "b"


@pytest.mark.parametrize(
    "name", ["app/[...slug]/p.tsx", "v1..v2.txt", "..cache", "a~b/c.txt", "-rf", "a\nb", "\udcff", "n" * 255]
)
def test_odd_names_work_as_they_are(project, guard, name):
    guard.mkdir(os.path.dirname(name) or ".", parents=True, exist_ok=True)
    guard.write_text(name, "x")
    assert (project / name).read_text() == guard.read_text(name) == "x"
    assert name in guard.glob("**")
    guard.remove(name)
    assert not (project / name).exists()


def test_the_working_directory_and_gitignore_do_not_matter(tmp_path, project, guard, monkeypatch):
    build(project, "s.txt = inside\n.gitignore = s.txt")
    monkeypatch.chdir(tmp_path / "out")
    assert guard.read_text("s.txt") == "inside"


def test_writing_to_a_link_keeps_the_link(project, guard):
    build(project, "AGENTS.md = old\nCLAUDE.md -> AGENTS.md")
    guard.write_text("CLAUDE.md", "new")
    assert (os.readlink(project / "CLAUDE.md"), (project / "AGENTS.md").read_text()) == ("AGENTS.md", "new")


def test_dots_after_a_link_start_at_its_target(project, guard):
    build(project, "x/y/\nx/a.txt = inner\nl -> {T}/x/y")
    assert guard.read_text("l/../a.txt") == "inner"


def test_a_link_into_a_store_says_how_to_allow_it(tmp_path, project, guard, refused):
    build(tmp_path, "store/doc.md = doc\nproj/doc.md -> {T}/store/doc.md")
    assert f"--allow-read {tmp_path}/store" in str(refused(guard.read_text, "doc.md"))
    with Guard(project, Policy(read=tmp_path / "store")) as wider:
        assert wider.read_text("doc.md") == "doc"
        assert refused(wider.write_text, "doc.md", "x").reason == "read-only"


def test_moving_and_deleting_a_link_leave_its_folder(project, guard):
    build(project, "d/f = x\nl -> d")
    before = snapshot(project / "d")
    guard.rename("l", "m")
    guard.rmtree("m")
    assert sorted(os.listdir(project)) == ["a.txt", "d"]
    assert snapshot(project / "d") == before


def test_loops_and_fifos_are_listed_once(project, guard):
    build(project, "d/again -> .\nm -> n\nn -> m\n.gitignore |")
    names = [".gitignore", "a.txt", "d", "d/again", "m", "n"]
    assert guard.glob("**/*") == names
    walked = [os.path.join(top, name) for top, folders, rest in guard.walk() for name in folders + rest]
    assert sorted(map(os.path.normpath, walked)) == names


def test_a_glob_that_would_backtrack_for_ever(project, guard):
    build(project, f"{'w' * 50}! = x\n{'w' * 50}x = x")
    assert guard.glob("*w" * 20 + "*x") == ["w" * 50 + "x"]
