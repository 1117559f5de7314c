import os
import sqlite3
import time
from contextlib import closing

import pytest

from pathguard import JournalError
from pathguard.journal import database
from pathguard.journal.api import ledger_of
from support.project import patch


def alter(project, statement):
    project.close()
    with closing(sqlite3.connect(project.database, isolation_level=None)) as sql:
        sql.execute(statement)


def test_filters(project):
    project.write("src/a", "1")
    project.write("src2/a", "1")
    middle = time.time()
    project.refused("write_file", path="src/.env", content="1")
    project.ok("move_file", source="src/a", destination="b")

    def ids(**filters):
        return [entry.id for entry in project.journal.log(**filters)]

    assert ids(path="src") == [1, 3, 4]
    assert ids(path="src", refusals=True) == ids(refusals=True) == [3]
    assert ids(since=middle) == ids(limit=2) == ids(after=2) == [3, 4]
    assert ids(since="1h") == ids(path=".") == [1, 2, 3, 4]


def test_it_is_private_and_out_of_reach(project):
    project.write("a", "1")
    for path in (project.database.parent, *project.database.parent.glob("journal.*")):
        assert path.stat().st_mode & 0o077 == 0
    project.open(write=[str(project.database.parents[4])])
    for tool in ("read_text_file", "delete_file"):
        assert "denied" in project.refused(tool, path=str(project.database))


def test_nothing_from_a_denied_file_is_stored(project):
    project.build("d/.env = HUSH-HUSH\nd/a = 1\nlink -> d/.env")
    project.refused("delete_file", path="d", recursive=True)
    project.refused("copy_file", source="d", destination="e")
    project.refused("move_file", source="d/.env", destination="e")
    project.refused("write_file", path="link", content="HUSH-HUSH")
    project.ok("delete_file", path="link")
    assert len(project.journal.log(refusals=True)) == 4
    assert b"HUSH" not in project.stored_bytes()


def test_the_oldest_go_past_the_size(project):
    project.open(limits={"max_size": 400_000})
    for number in range(40):
        project.write("a", f"{number:20000}")
    ids = [entry.id for entry in project.journal.log()]
    assert ids == list(range(ids[0], 41))
    assert 1 < ids[0] < 38
    project.journal.undo()
    assert int(project.get("a")) == 38
    project.close()
    assert project.database.stat().st_size < 500_000


def test_the_oldest_go_past_the_age(project):
    project.write("a", "1")
    project.write("a", "2")
    alter(project, "UPDATE entries SET time = time - 31 * 86400 WHERE id = 1")
    project.open()
    project.write("a", "3")
    assert [entry.id for entry in project.journal.log()] == [2, 3]


@pytest.mark.parametrize("number", [0, -1, 7, 10**30])
def test_an_unknown_id(project, number):
    for action in (project.journal.diff, project.journal.undo):
        with pytest.raises(JournalError, match="no entry"):
            action(number)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: b"junk" * 999, "damaged"),
        (lambda data: data[:5000], "damaged"),
        (lambda data: data[:4096] + b"\xff" * (len(data) - 4096), "damaged"),
        (lambda data: data[:60] + (3).to_bytes(4) + data[64:], "newer pathguard"),
        (lambda data: data[:68] + b"else" + data[72:], "not a pathguard journal"),
    ],
)
def test_a_damaged_or_newer_database_is_left_alone(project, damage, words):
    project.write("a", "1")
    project.close()
    project.database.write_bytes(data := damage(project.database.read_bytes()))
    assert words in project.cli("undo", status=2)
    assert (project.get("a"), project.database.read_bytes()) == (b"1", data)


def test_a_damaged_copy_is_not_restored(project):
    project.build("a = old")
    project.write("a", "new")
    alter(project, "UPDATE steps SET before_data = x'00'")
    assert "damaged" in project.cli("undo", status=2)
    assert project.get("a") == b"new"


def test_a_locked_database_stops_changes_but_not_the_log(project, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.01)
    project.open()
    project.write("a", "1")
    with closing(sqlite3.connect(project.database, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert "locked" in project.refused("delete_file", path="a")
        with pytest.raises(JournalError, match="locked"):
            project.journal.undo()
        assert len(project.journal.log()) == 1
    assert project.get("a") == b"1"


def test_a_database_that_fills_up_halfway_through_a_patch(project):
    project.build(f"small = 1\nlarge = {'x' * 200_000}")
    with ledger_of(project.journal).store.database.reading() as sql:
        sql.execute("PRAGMA max_page_count = 20")
    both = patch("*** Delete File: small", "*** Delete File: large")
    assert "Free some space" in project.refused("apply_patch", patch=both)
    assert project.journal.log() == []


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write anywhere")
def test_a_read_only_state_folder(project):
    project.write("a", "1")
    project.close()
    project.database.parent.chmod(0o500)
    assert "can be written" in project.cli("undo", status=2)
    project.database.parent.chmod(0o700)
    assert project.get("a") == b"1"


def test_a_state_folder_that_cannot_be_made(project, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(project.top / "out/s.txt"))
    assert "XDG_STATE_HOME" in project.cli("log", status=2)
