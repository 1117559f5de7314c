"""What each release wrote still opens. Never make a fixture again."""

import gzip
import itertools
import os
import signal
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "fixtures"
# It kills itself before its Nth SQL statement.
DYING_START = """
import itertools, os, signal, sqlite3, sys
from pathguard import Guard, Journal
connect, count = sqlite3.connect, itertools.count()
def traced(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.set_trace_callback(
        lambda _: next(count) == int(sys.argv[1]) and os.kill(os.getpid(), signal.SIGKILL)
    )
    return connection
sqlite3.connect = traced
Journal(Guard("."), max_age=1e10)
"""


def put_format_1(project):
    project.close()
    project.database.write_bytes(gzip.decompress((FIXTURES / "journal-v1.sqlite.gz").read_bytes()))


def whole_of(path):
    with closing(sqlite3.connect(path)) as sql:
        return sql.execute("PRAGMA user_version").fetchone()[0], list(sql.iterdump())


def test_format_1_is_listed_diffed_and_undone(project):
    put_format_1(project)
    project.build("moved.txt = new")
    (project.root / "moved.txt").chmod(0o644)
    project.open(limits={"max_age": 1e10})
    log = project.journal.log()
    assert [entry.kind for entry in log] == [*["change"] * 4, "undo", "refusal", "command"]
    assert [entry.id for entry in log if entry.undone] == [4]
    assert [entry.id for entry in project.journal.log(path=".env", refusals=True)] == [6]
    assert {"-old", "+new"} <= set(project.journal.diff(1).splitlines())
    assert "earlier pathguard" in log[-1].changes
    project.journal.undo(since=0)
    tree = project.tree()
    del tree["."]
    assert tree == {
        "a.txt": ("-rw-r--r--", b"old"),
        "d": ("drwxr-x---", None),
        "d/run": ("-rwxr-xr-x", b"script"),
        "d/link": ("lrwxrwxrwx", "run"),
    }


def test_a_migration_that_is_killed_at_each_statement(project):
    put_format_1(project)
    before, outcomes = whole_of(project.database), []
    for point in itertools.count():
        put_format_1(project)
        status = subprocess.run([sys.executable, "-c", DYING_START, str(point)], cwd=project.root).returncode
        assert status in (0, -signal.SIGKILL)
        outcomes.append(whole_of(project.database))
        if not status:
            break
    assert (before[0], outcomes[-1][0]) == (1, 2)
    assert all(outcome in (before, outcomes[-1]) for outcome in outcomes)
    assert outcomes.count(before) > 20


def test_format_2_is_listed_diffed_and_rewound(project):
    project.close()
    with tarfile.open(FIXTURES / "journal-v2.tar.gz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (project.database.parent / member.name).write_bytes(archive.extractfile(member).read())
    project.build("a.txt = new\nb.txt = edited\ne/run = script")
    project.put("x.o", b"object\n")
    for name, mode in {"a.txt": 0o644, "b.txt": 0o644, "x.o": 0o644, "e": 0o755, "e/run": 0o755}.items():
        os.chmod(project.root / name, mode)
    project.open(limits={"max_age": 1e10})
    log = project.journal.log()
    assert [entry.kind for entry in log] == ["change", "command", "refusal", "edit", "command", "rewind"]
    assert [entry.id for entry in log if entry.undone] == [5]
    assert "+edited" in project.journal.diff(4).splitlines()
    project.journal.rewind(1)
    tree = project.tree()
    del tree["."]
    assert tree == {
        "a.txt": ("-rw-r--r--", b"old"),
        "d": ("drwxr-xr-x", None),
        "d/run": ("-rw-r--r--", b"script"),
        "large": ("-rw-r--r--", b"large" * 60_000),
        "link": ("lrwxrwxrwx", "a.txt"),
    }
