"""What `run`, `log`, `diff`, `undo` and `rewind` say about commands' changes."""

import json
import subprocess
import sys

import pytest

from support import needs

SOURCES = "\n".join(f"src/{number:02}.py = line {number}" for number in range(12))


@needs("git")
def test_log_names_source_files_and_counts_the_rest(kept):
    kept.build(f"{SOURCES}\n.gitignore = build/\nREADME = old\nbuild/old.o = 1")
    kept.unconfined("git init -q")
    kept.ok("rm -r src; echo new > README; touch build/a.o build/b.o; git tag -l; git add README")
    line = (
        "deleted src/00.py, src/01.py and 10 more; changed README; 2 ignored files, 2 files in git's folder"
    )
    assert kept.says("log").splitlines()[1].strip() == line
    assert json.loads(kept.says("log", "--json"))[0]["changes"] == line


def test_a_cache_that_ignores_itself_is_only_counted(kept):
    kept.build("mine/a = 1")
    fill = "mkdir {0}; echo '*' > {0}/.gitignore; touch {0}/data".format
    kept.ok(f"{fill('.cache')}; {fill('passing')}; mv passing .other_cache; touch new.py")
    assert kept.last().changes == "created new.py; 4 ignored files"
    kept.ok("mv mine .cache/")
    assert kept.last().changes == "moved mine to .cache/mine"
    kept.says("rewind", "1")
    assert [path.name for path in kept.root.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("command", "changes", "rewound"),
    [
        ("mv a a~; echo new > a; rm a~", "changed a", "restored a"),
        ("mv a b; mv b c; echo new >> c", "changed c; moved a to c", "moved c to a; restored a"),
        ("mv d e; rm -r e", "deleted d/f", "restored d/f"),
        (
            "mv d e; mv e/f e/g; echo new > e/f; rm e/g",
            "changed e/f; moved d to e",
            "moved e to d; restored d/f",
        ),
        ("mkdir t; echo new > t/f; rm -r d; mv t d", "changed d/f", "restored d/f"),
        ("mv a b; mv b a", "moved files, and left all as it was", "moved files, and left all as it was"),
    ],
)
def test_a_summary_tells_the_net_effect(kept, command, changes, rewound):
    kept.build(".gitignore = *~\na = old\nd/f = old")
    before = kept.tree()
    kept.ok(command)
    assert kept.last().changes == changes
    diff = kept.journal.diff()
    assert ("-old" in diff and "new\n" in diff) == ("changed" in changes)
    assert "new file" not in diff
    assert kept.journal.rewind(dry_run=True).changes == (rewound if diff else None)
    assert (kept.journal.rewind().changes, kept.tree()) == (rewound, before)


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("mv src src.bak; mkdir src; echo new > src/b", "created src/b"),
        ("mv src src.bak; cp -r src.bak src; echo new > src/a; rm -r src.bak", "src/a"),
        ("mv src src.bak; echo new > src.bak/a; mv src.bak src", "src.bak to src"),
        ("mkdir new.bak; echo new > new.bak/a; rm -r src; mv new.bak src", "moved new.bak to src"),
        ("mv src src.bak; rm -r src.bak", "moved src to src.bak"),
    ],
)
def test_a_way_through_an_ignored_folder_does_not_hide_a_change_to_source_files(kept, command, named):
    kept.build(".gitignore = *.bak\nsrc/a = old")
    kept.ok(command)
    assert named in kept.last().changes


def test_log_finds_commands_by_path(kept):
    kept.build("src/a = 1\ndocs/b = 2")
    for command in ("rm src/a", "echo 3 > docs/b", "cat docs/b", "mv docs manual"):
        kept.ok(command)
    found = {path: [entry.id for entry in kept.journal.log(path=path)] for path in ("src", "src/a", "docs")}
    assert found == {"src": [1], "src/a": [1], "docs": [2, 4]}


def test_diff_of_one_command_and_since_a_time(kept):
    kept.build(".gitignore = *.o\na = one\ngone = bye")
    kept.ok("echo two > a; rm gone; touch x.o")
    kept.ok("echo three > a")
    first = kept.says("diff", "1").splitlines()
    assert {"-one", "+two", "-bye", "Not shown: 1 ignored file"} <= set(first)
    both = kept.says("diff", "--since", "1h").splitlines()
    assert {"-one", "+three"} <= set(both)
    assert "+two" not in both
    assert "+three" in kept.says("diff").splitlines()
    assert kept.says("diff", "1", "--stat").splitlines()[:3] == [
        " a    | +1 -1",
        " gone | +0 -1, deleted file mode 100644",
        " 2 names changed, +1 -2",
    ]


def test_a_commands_names_and_contents_stay_text(kept):
    kept.ok(kept.python(r"open('a\x1b[2J\nb', 'w').write('\x1b]0;title\x07')"))
    for arguments in (["log"], ["diff"], ["diff", "--stat"], ["rewind", "--dry-run"]):
        text = kept.says(*arguments)
        assert "\x1b" not in text
        assert "[2J\nb" not in text
        assert "[2J" in text
    kept.unconfined("echo mine | tee a*")
    assert "[2J\nb" not in kept.says("rewind", status=2)
    assert "\x1b" not in kept.says("rewind", "--force")


@pytest.mark.parametrize(
    ("command", "is_pointed_out"),
    [
        ("rm -r src", True),
        ("sed -i s/line/row/ src/*", True),
        ("rm src/00.py", False),
        ("cp -r src copy; rm -r copy", False),
        ("mv src lib", False),
        ("touch src/*", False),
    ],
)
def test_the_way_back_is_pointed_out_after_much_damage(kept, command, is_pointed_out):
    kept.build(SOURCES)
    hint = (
        "pathguard: this command removed or overwrote 12 files. "
        "To go back to before it, the user can run: pathguard rewind 1\n"
    )
    assert kept.cli("run", "--", "sh", "-c", command).stderr == hint * is_pointed_out


def test_cleaning_out_build_output_is_no_accident(kept):
    kept.build(".gitignore = build/")
    kept.ok("mkdir build; seq 20 | split -l 1 - build/")
    assert kept.says("run", "--", "rm", "-r", "build") == ""


def test_a_dry_run_lists_the_work_and_changes_nothing(kept):
    kept.build("a = 1\nb = 2\nd/f = 3")
    kept.ok("rm a; chmod 700 b; touch c; mv d e")
    after = kept.tree()
    lines = kept.says("rewind", "--dry-run").splitlines()
    assert lines[:4] == ["move    e to d/", "remove  c", "restore a", "chmod   b"]
    assert lines[4].startswith("Would rewind 1: rm a;")
    assert (kept.tree(), len(kept.journal.log())) == (after, 1)
    assert kept.journal.rewind(dry_run=True).id == 0


def test_a_dry_run_names_ignored_files_but_not_build_output(kept):
    kept.build(".gitignore = *.o\nmine.o = 1")
    kept.ok("rm mine.o; touch built.o")
    assert kept.says("rewind", "--dry-run").splitlines()[:-2] == ["restore mine.o"]


def test_a_diff_on_a_terminal_that_lacks_its_characters(kept, monkeypatch):
    kept.ok(r"printf 'caf\303\251' > a")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert rb"+caf\xe9" in subprocess.check_output([sys.executable, "-m", "pathguard", "diff"], cwd=kept.root)


def test_rewind_again_goes_further_back_and_says_how_to_return(kept):
    kept.ok("touch a")
    kept.tools.call("write_file", {"path": "b", "content": ""})
    kept.ok("touch c")
    assert "pathguard undo 4" in kept.says("rewind")
    kept.says("rewind")
    assert sorted(kept.tree()) == [".", "a"]
    kept.says("rewind", "--since", "1h")
    assert sorted(kept.tree()) == ["."]
    kept.says("rewind", "4")  # to how things were before the first rewind
    assert sorted(kept.tree()) == [".", "a", "b", "c"]


def test_bare_undo_keeps_to_the_file_tools_and_names_rewind(kept):
    kept.ok("touch a")
    assert "pathguard rewind" in kept.says("undo", status=2)
    kept.tools.call("write_file", {"path": "b", "content": ""})
    assert "rewind" not in kept.says("undo")
    kept.tools.call("write_file", {"path": "b", "content": ""})
    kept.ok("touch c")
    assert "pathguard rewind" in kept.says("undo", "--since", "1h")
    assert sorted(kept.tree()) == [".", "a", "c"]
    kept.says("undo", "1")
    assert sorted(kept.tree()) == [".", "c"]


def test_progress(kept):
    kept.build(SOURCES)
    kept.ok("rm -r src")
    calls = []
    kept.journal.rewind(progress=lambda *call: calls.append(call))
    assert calls == [(done, 13) for done in range(1, 14)]


def test_an_interrupted_rewind_is_taken_back(kept):
    kept.build(SOURCES)
    kept.ok("rm -r src; touch new")
    after = kept.tree()

    def interrupt(done, _):
        if done == 7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kept.journal.rewind(progress=interrupt)
    assert (kept.tree(), len(kept.journal.log())) == (after, 1)


def test_the_shell_tool_is_journaled_and_tells_the_agent(kept):
    kept.build(SOURCES)
    before = kept.tree()
    tools = type(kept.tools)(kept.guard, sandbox=kept.sandbox, journal=kept.journal)
    assert "pathguard rewind 1" in tools.call("run_command", {"command": "rm -r src"}).text
    assert [(entry.source, entry.summary) for entry in kept.journal.log()] == [("run_command", "rm -r src")]
    kept.journal.rewind()
    assert kept.tree() == before
