"""The user's own changes, commands that overlap, and bad input. A refused rewind changes nothing."""

import os
import sqlite3
import time
from contextlib import closing

import pytest

from pathguard import Denied, JournalError
from pathguard.journal import intake


def refused(bench, words, *arguments, **options):
    before = bench.tree()
    with pytest.raises(JournalError, match=words) as caught:
        bench.journal.rewind(*arguments, **options)
    assert bench.tree() == before
    return str(caught.value)


@pytest.mark.parametrize(
    ("command", "users", "words"),
    [
        ("echo agent > a", "echo mine >> a", "'a' has changed since entry 1"),
        ("echo agent > a", "chmod 600 a", "'a' has changed"),
        ("echo agent > a", "rm a", "'a' has been removed"),
        ("rm a", "echo mine > a", "'a' has changed"),
        ("echo agent > new", "echo mine > new", "'new' has changed"),
        ("mv d e", "mkdir d; echo mine > d/mine", "'d' has been made again"),
        ("rm d/f", "rmdir d; echo mine > d", "'d' is no longer a folder"),
        ("rm a; mkdir a", "echo mine > a/mine", "'a' has gained files"),
    ],
)
def test_a_later_change_stays_unless_forced_and_is_then_kept(kept, command, users, words):
    kept.build("a = 1\nd/f = 2\nother = 3")
    first = kept.tree()
    kept.ok(f"{command}; rm other")
    kept.unconfined(users)
    last = kept.tree()
    assert "--force" in refused(kept, words)
    refused(kept, words, dry_run=True)
    rewind = kept.journal.rewind(force=True)
    assert kept.tree() == first
    kept.journal.undo(rewind.id)
    assert kept.tree() == last


def test_a_database_that_a_running_program_has_open(kept):
    """Its connection would go on with the replaced log, and write the damage into the database."""
    with closing(sqlite3.connect(kept.root / "a.db", isolation_level=None)) as server:
        server.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (1)")
        kept.ok(kept.python("import sqlite3; sqlite3.connect('a.db').executescript('DELETE FROM t')"))
        assert "stop it first" in kept.says("rewind", status=2)


def test_a_file_that_is_open_only_for_reading_is_no_conflict(kept):
    kept.build("a = 1")
    kept.ok("echo 2 > a")
    with open(kept.root / "a"):
        kept.journal.rewind()
    assert (kept.root / "a").read_text() == "1"


def test_each_conflict_is_named(kept):
    kept.ok("for n in $(seq 30); do echo agent > file$n; done")
    kept.unconfined("for n in $(seq 30); do echo mine > file$n; done")
    text = kept.says("rewind", status=2)
    assert all(f"'file{number}' has changed" in text for number in range(1, 31))


def test_a_change_between_two_commands_is_a_conflict_too(kept):
    kept.build("a = 1")
    kept.ok("echo agent >> a")
    kept.unconfined("echo mine >> a")
    kept.ok("echo agent >> a")
    refused(kept, "since entry 1", 1)
    kept.journal.rewind()
    assert (kept.root / "a").read_text() == "1agent\nmine\n"


def test_the_users_files_stay_in_folders_that_a_command_made_or_moved(kept):
    kept.build("old/a = 1")
    kept.ok("mkdir -p made/deep; touch made/deep/a made/b; mv old new")
    kept.build("made/mine = 2\nnew/mine = 3")
    kept.journal.rewind()
    assert sorted(kept.tree()) == [".", "made", "made/mine", "old", "old/a", "old/mine"]


def test_what_the_user_saves_while_a_command_runs_is_theirs(kept):
    kept.build("a = 1\nb = 1")
    process = kept.paused("echo agent > a")
    kept.build("b = mine\nc = mine")
    kept.resume(process)
    kept.journal.rewind(1, force=True)  # the test's own `ready` and `go` are in the way
    assert [(kept.root / name).read_text() for name in "abc"] == ["1", "mine", "mine"]


def test_a_folder_that_has_become_a_link_is_not_followed(kept):
    kept.build("d/s.txt = 1")
    kept.ok("rm d/s.txt")
    kept.unconfined("rmdir d; ln -s ../out d")
    refused(kept, "has become a link", force=True)
    assert (kept.top / "out/s.txt").read_text() == "MARK"


def test_a_name_that_is_denied_today_is_left_alone(kept):
    kept.build("a = 1")
    kept.ok("echo 2 > a")
    kept.open(deny=["a"])
    with pytest.raises(Denied):
        kept.journal.rewind(force=True)
    assert (kept.root / "a").read_text() == "2\n"


def test_two_commands_that_write_one_file_at_once(kept):
    kept.build("shared = first")
    before = kept.tree()
    script = "exec 3>>shared; for n in $(seq 20); do echo {} >&3; sleep .02; done"
    for process in [kept.sandbox.start(script.format(letter)) for letter in "xy"]:
        assert process.wait(60).returncode == 0
    assert len((kept.root / "shared").read_text().split()) == 40
    kept.journal.rewind(1)
    assert kept.tree() == before


def test_a_long_command_and_a_short_one_take_turns_at_a_file(kept):
    kept.build("shared = 0")
    script = "echo 1 >> shared; until [ -e $0 ]; do sleep .01; done; echo 3 >> shared"
    process = kept.sandbox.start(["bash", "-c", script, "go"])
    kept.until(lambda: kept.last().changes)
    kept.ok("echo 2 >> shared")
    (kept.root / "go").touch()
    process.wait(60)
    assert [entry.note for entry in kept.journal.log()] == ["exit 0", "exit 0", "continues 1"]
    for contents in ("01\n2\n", "01\n", "0"):
        kept.journal.rewind()
        assert (kept.root / "shared").read_text() == contents


def test_a_long_command_gets_an_entry_after_each_pause(kept, monkeypatch):
    monkeypatch.setattr(intake, "PAUSE_SECONDS", 0.1)
    process = kept.sandbox.start("touch a; until [ -e go ]; do sleep .01; done; sleep .2; touch b; sleep 60")
    kept.until(lambda: kept.last().changes)
    (kept.root / "go").touch()
    kept.until((kept.root / "b").exists)
    kept.journal.rewind()  # while it still runs
    assert sorted(kept.tree()) == [".", "a", "go"]
    changes = [entry.changes for entry in kept.journal.log() if entry.changes]
    assert changes == ["created a", "created b", "deleted b"]
    assert process.poll() is None


def test_a_removed_file_that_the_user_has_open_is_copied(kept):
    (kept.root / "large").write_bytes(data := os.urandom(300_000))
    with open(kept.root / "large", "r+b") as file:
        kept.ok("rm large")
        file.write(b"later")
    kept.journal.rewind()
    assert (kept.root / "large").read_bytes() == data


def test_a_removed_file_with_a_name_elsewhere_is_copied(kept):
    (kept.root / "large").write_bytes(data := os.urandom(300_000))
    os.link(kept.root / "large", kept.top / "out/other")
    kept.ok("rm large")
    (kept.top / "out/other").write_text("later")
    kept.journal.rewind()
    assert (kept.root / "large").read_bytes() == data


@pytest.mark.parametrize("number", [0, -1, 7, 10**30])
def test_an_unknown_id(kept, number):
    kept.ok("touch a")
    refused(kept, "no entry", number)


def test_nothing_to_rewind(kept):
    kept.ok("true")
    refused(kept, "no change")
    refused(kept, "no change", 1)
    refused(kept, "no change", since=time.time())
    with pytest.raises(ValueError, match="not both"):
        kept.journal.rewind(1, since="1h")


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda path: path.unlink(), "missing"),
        (lambda path: os.truncate(path, 1000), "damaged"),
        (lambda path: path.write_bytes(bytes(300_000)), "damaged"),
    ],
)
def test_a_stored_file_that_is_missing_or_damaged(kept, harm, words):
    kept.build("a = 1\nz = 2")
    (kept.root / "large").write_bytes(os.urandom(300_000))
    kept.ok("rm a large z")
    harm(*kept.vault())
    refused(kept, f"copy of 'large' is {words}")


def test_damaged_contents_in_the_database(kept):
    kept.build("a = 1\nz = 2")
    kept.ok("rm a z")
    with closing(sqlite3.connect(kept.state / "journal.sqlite", isolation_level=None)) as sql:
        sql.execute("UPDATE steps SET before_data = x'00' WHERE before_data = CAST('2' AS BLOB)")
    refused(kept, "copy of 'z' is damaged")
