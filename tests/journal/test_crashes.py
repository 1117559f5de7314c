"""A forked child sends itself SIGKILL before its Nth call that changes a file or the journal."""

import itertools
import os
import shutil
import signal
import sys
import traceback

import pytest

from pathguard import JournalError
from pathguard.guard import beneath
from pathguard.journal.database import Database
from pathguard.journal.recording import Recording
from support.project import patch

TREE = "a = A\nb = B\ngone = G\nd/f = F\nd/e/g = G\nd/l -> f"
PATCH = patch(
    *("*** Update File: a", "*** Move to: new/a", "@@", "-A", "+A2"),
    *("*** Update File: b", "@@", "-B", "+B2"),
    *("*** Delete File: gone", "*** Add File: added", "+N"),
)
CALLS = {
    "write": ("write_file", {"path": "a", "content": "new"}),
    "patch": ("apply_patch", {"patch": PATCH}),
    "delete": ("delete_file", {"path": "d", "recursive": True}),
    "copy": ("copy_file", {"source": "d", "destination": "new/d"}),
}
POINTS = {os.write, os.link, os.unlink, os.mkdir, os.rmdir, os.symlink, os.chmod, os.fchmod}
FUNCTIONS = {beneath.rename_entry.__code__, Database.writing.__wrapped__.__code__}

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def in_child(action):
    if child := os.fork():
        return child
    try:
        action()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def is_killed(project, point, action, *, while_opening=False):
    count = itertools.count()

    def watch(frame, event, function):
        is_point = function in POINTS if event == "c_call" else event == "call" and frame.f_code in FUNCTIONS
        if is_point and next(count) == point:
            os.kill(os.getpid(), signal.SIGKILL)

    def child():
        if not while_opening:
            project.open()
        sys.setprofile(watch)
        action()

    project.close()  # a connection must not cross a fork
    status = os.waitstatus_to_exitcode(os.waitpid(in_child(child), 0)[1])
    assert status in (0, -signal.SIGKILL)
    return bool(status)


def fresh(project):
    project.open()
    for path in project.root.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    project.build(TREE)
    (project.root / "d/e").chmod(0o710)
    return project.tree()


def files(tree):
    return {data for name, (mode, data) in tree.items() if mode[0] == "-" and ".pathguard-" not in name}


@pytest.mark.parametrize("is_undo", [False, True], ids=["change", "undo"])
@pytest.mark.parametrize("name", CALLS)
def test_the_next_start_finishes_or_rolls_back(project, name, is_undo):
    tool, arguments = CALLS[name]
    first = fresh(project)
    project.ok(tool, **arguments)
    second = project.tree()
    if not is_undo:
        project.journal.undo()
    start, end = (second, first) if is_undo else (first, second)
    action = (lambda: project.journal.undo()) if is_undo else (lambda: project.ok(tool, **arguments))
    for point in itertools.count():
        last = project.journal.log()[-1].id
        was_killed = is_killed(project, point, action)
        assert files(project.tree()) <= files(first) | files(second)
        project.open()
        recorded = project.journal.log(after=last)
        assert project.tree() == (end if recorded else start), point
        if recorded:
            project.journal.undo(recorded[0].id)
            assert project.tree() == start
        if not was_killed:
            break
    assert recorded
    assert point > 5


@pytest.mark.parametrize(("name", "stride"), [("patch", 2), ("delete", 1)])
def test_recovery_can_be_killed_too(project, name, stride):
    tool, arguments = CALLS[name]

    def die_before_finishing():
        Recording._finish = lambda _: os.kill(os.getpid(), signal.SIGKILL)
        project.ok(tool, **arguments)

    first = fresh(project)
    for point in itertools.count(0, stride):
        assert is_killed(project, -1, die_before_finishing)
        assert project.tree() != first
        was_killed = is_killed(project, point, project.open, while_opening=True)
        project.open()
        assert project.tree() == first, point
        if not was_killed:
            break
    assert point > 10


def test_recovery_leaves_what_the_user_has_written_since(project):
    fresh(project)
    for point in range(12):
        is_killed(project, point, lambda: project.write("a", "new"))
        project.put("a", b"mine %d" % point)
        project.open()
        assert project.get("a") == b"mine %d" % point


def test_a_swap_taken_back_while_the_journal_fails_is_not_swapped_again(project, monkeypatch):
    first = fresh(project)
    for source, destination in ("at", "ba", "tb"):
        project.ok("move_file", source=source, destination=destination)
    swapped = project.tree()

    def fail(*_, **__):
        raise JournalError("full")

    with monkeypatch.context() as patched, pytest.raises(JournalError, match="full"):
        project.journal.undo(
            since=0, progress=lambda done, total: done == total and patched.setattr(Database, "writing", fail)
        )
    project.open()
    assert project.tree() == swapped
    project.journal.undo(since=0)
    assert project.tree() == first


def test_processes_share_a_new_journal(project):
    project.build("shared = end")
    first = project.tree()
    project.close()
    project.database.unlink()

    def work():
        project.open()
        for _ in range(10):
            project.ok("edit_file", path="shared", edits=[{"oldText": "end", "newText": "x end"}])

    children = [in_child(work) for _ in range(4)]
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * 4
    project.open()
    assert len(project.journal.log()) == project.get("shared").count(b"x") == 40
    project.journal.undo(since=0)
    assert project.tree() == first
