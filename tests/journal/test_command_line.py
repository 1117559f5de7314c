import json
import shutil
import subprocess
import sys
import time

import pytest

from pathguard import JournalError
from pathguard.cli import main, progress
from support import needs
from support.command import PATHGUARD
from support.servers import connected

CURL = "curl -s http://refused.invalid/"  # the proxy refuses it by name, with no look-up


def on_terminal(monkeypatch, capsys, project, *arguments):
    with monkeypatch.context() as patched:
        patched.chdir(project.root)
        patched.setenv("TERM", "xterm")
        for stream in (sys.stdout, sys.stderr):
            patched.setattr(stream, "isatty", lambda: True)
        assert main(list(arguments)) == 0
    return capsys.readouterr()


def test_the_agents_text_is_escaped(project):
    name = "a\x1b[2J\r\x9b\u202e"
    project.write(name, "\x1b]0;title\x07\r\x9b\u202e\n")
    for arguments in (["log"], ["log", "--json"], ["diff"], ["undo"]):
        output = project.cli(*arguments)
        assert "[2J" in output
        assert output.replace("\n", "").isprintable()


def test_colour_and_progress_on_a_terminal(project, monkeypatch, capsys):
    project.build("a = old")
    project.write("a", "new")
    shown = on_terminal(monkeypatch, capsys, project, "diff").out
    assert "\x1b[31m-old\x1b[0m" in shown
    assert "\x1b[32m+new\x1b[0m" in shown
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    assert "Undoing: 1 of 1 steps\r" in on_terminal(monkeypatch, capsys, project, "undo").err


def test_follow_prints_each_entry_once(project):
    project.write("a", "1")
    command = [*PATHGUARD, "log", "--follow", "--json"]
    with subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE) as follower:
        try:
            for number in (1, 2, 3):
                assert json.loads(follower.stdout.readline())["id"] == number
                project.write("a", f"after {number}")
        finally:
            follower.kill()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [("undo", "no change"), ("diff 9", "no entry 9"), ("log --since never", "not a time")],
)
def test_bad_input(project, arguments, words):
    assert words in project.cli(*arguments.split(), status=2)


@needs("bwrap", "curl")
def test_run_records_the_command_and_its_refusals_without_values(project):
    script = f"OTHER=hush-two true; {CURL}; curl -s http://$NAME.invalid/; exit 3"
    variables = ["--env", "KEY=hush'one", "--env", "NAME=hush-three"]
    project.cli(
        "run", *variables, "--allow-host", "a.invalid", "--", "sh", "-c", script, "hush'one", status=3
    )
    command, refusal, _ = json.loads(project.cli("log", "--json"))
    assert (command["kind"], command["source"], command["note"]) == ("command", "run", "exit 3")
    assert "refused.invalid" in refusal["summary"]
    assert refusal["rule"]
    assert b"hush" not in project.stored_bytes()
    assert "is a command" in project.cli("undo", 1, status=2)


@needs("bwrap")
def test_no_journal(project):
    project.cli("run", "--no-journal", "--", "true")
    assert project.journal.log() == []


@needs("bwrap", "curl")
def test_serve_records_changes_commands_and_refusals(project, home):
    serve = [*PATHGUARD, "serve", project.root, "--shell", "--allow-host", "a.invalid"]
    with connected(serve, home=home) as session:
        session.text("write_file", path="a", content="1")
        session.error("read_text_file", path="../out/s.txt")
        session.call("run_command", command=CURL)
    assert [(entry.kind, entry.source) for entry in project.journal.log()] == [
        ("change", "write_file"),
        ("refusal", "read_text_file"),
        ("command", "run_command"),
        ("refusal", "run_command"),
    ]


def test_serve_without_a_journal(project, home):
    with connected([*PATHGUARD, "serve", project.root, "--no-journal"], home=home) as session:
        session.text("write_file", path="a", content="1")
    assert project.journal.log() == []


@needs("bwrap")
def test_what_was_set_aside_is_restored_and_set_aside_again(project):
    start, journal = time.time(), project.journal
    project.cli("run", "--", "sh", "-c", "echo planted > .mcp.json")
    (entry,) = journal.log(refusals=True, path=".mcp.json", since=start)
    assert entry.kind == "set aside"
    assert "+planted" in journal.diff(entry.id)
    restored = journal.undo(entry.id)
    assert project.get(".mcp.json") == b"planted\n"
    again = journal.undo(restored.id)
    assert set(project.tree()) == {"."}
    project.put(".mcp.json", b"mine\n")
    with pytest.raises(JournalError, match="--force"):
        journal.undo(again.id)
    journal.undo(again.id, force=True)
    assert project.get(".mcp.json") == b"planted\n"
    assert "+mine" in journal.diff(journal.log(refusals=True)[-1].id)


@needs("bwrap")
def test_each_offer_for_what_was_set_aside_works_as_typed(project):
    def offered(*arguments, status=0):
        return project.cli(*arguments, status=status).rpartition(": pathguard ")[2].split()

    project.cli("run", "--", "sh", "-c", "echo planted > .mcp.json")
    assert offered("undo", status=2) == ["undo", "2"]
    project.put(".mcp.json", b"mine\n")
    assert "no change to show" in project.cli("diff", status=2)
    shown = project.cli(*offered("diff", status=2))
    assert "-mine\n+planted\n" in shown and "new file" not in shown
    way_back = offered(*offered("undo", status=2))
    assert project.get(".mcp.json") == b"planted\n"
    project.cli(*way_back)
    assert project.get(".mcp.json") == b"mine\n"


@needs("bwrap")
def test_the_diff_of_what_was_set_aside_shows_no_denied_file(project):
    project.cli("run", "--", "sh", "-c", "mkdir .vscode; echo planted | tee .vscode/a .vscode/b .vscode/c")
    project.build(".env = MARK\n.vscode/a = MARK\n.vscode/b -> ../.env\n.vscode/c = mine")
    (entry,) = project.journal.log(refusals=True)
    assert "-MARK" in project.journal.diff(entry.id)
    project.open(deny=[".vscode/a"])
    shown = project.journal.diff(entry.id)
    assert "MARK" not in shown
    assert "-mine" in shown and "sets aside all of '.vscode'" in shown
    project.build("elsewhere/c = MARK")
    project.open(deny=["elsewhere"])
    shutil.rmtree(project.root / ".vscode")
    (project.root / ".vscode").symlink_to("elsewhere")
    assert "MARK" not in project.journal.diff(entry.id)


@needs("bwrap")
@pytest.mark.parametrize("path", ["relative", "/a\0", "/\ud800"])
def test_a_damaged_note_of_what_was_set_aside_is_passed_over(project, home, path):
    project.cli("run", "--no-journal", "--", "sh", "-c", "echo planted > .mcp.json")
    (note,) = home.rglob("note.json")
    whole = note.read_text()
    note.write_text(json.dumps(json.loads(whole) | {"path": path}))
    assert project.journal.log() == []
    note.write_text(whole)
    assert [entry.kind for entry in project.journal.log()] == ["set aside"]


def test_undo_names_what_is_in_the_way_and_what_it_undid(project):
    for name, text in (("a", "1"), ("a", "2"), ("b", "1"), ("c", "1")):
        project.write(name, text)
    with pytest.raises(JournalError, match="Undo entry 2 first"):
        project.journal.undo(1)
    assert "Undid 4 changes (created c; created b; changed a; ...)" in project.cli("undo", "--since", "1h")
