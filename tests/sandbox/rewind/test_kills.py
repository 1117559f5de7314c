"""Whatever is killed, and whenever, nothing that was in the project is lost."""

import itertools
import os
import signal
import subprocess
import sys

import pytest

from support.command import PATHGUARD

TREE = "a = A\nb = B\nd/f = F\nd/e/g = G\nd/l -> f\nm/x = X"
WRECKING = "echo new > a; chmod 600 b; mv m n; echo more >> n/x; rm -r d large; mkdir made; echo 1 > made/1"
# It kills itself before its Nth call that changes a file or the journal.
DYING_REWIND = """
import itertools, os, signal, sys
from pathguard import Guard, Journal
from pathguard.guard import beneath
from pathguard.journal.database import Database
os.fsync = lambda _: None
points = {os.write, os.link, os.unlink, os.mkdir, os.rmdir, os.symlink, os.chmod, os.fchmod}
functions, count = {beneath.rename_entry.__code__, Database.writing.__wrapped__.__code__}, itertools.count()
def watch(frame, event, function):
    is_point = function in points if event == "c_call" else event == "call" and frame.f_code in functions
    if is_point and next(count) == int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)
journal = Journal(Guard("."))
sys.setprofile(watch)
journal.rewind()
"""


def lay_out(bench):
    bench.build(TREE)
    (bench.root / "large").write_bytes(os.urandom(300_000))
    return bench.tree()


def descendants(process):
    children = subprocess.run(["pgrep", "-P", str(process)], capture_output=True).stdout.split()
    return [each for child in map(int, children) for each in (child, *descendants(child))]


def name_of(process):
    with open(f"/proc/{process}/comm") as file:
        return file.read().strip()


@pytest.mark.parametrize("victim", ["command", "broker", "pathguard"])
def test_a_command_that_is_cut_short(kept, victim):
    """Each try kills a little later, in a command that removes files one by one."""
    kept.build("\n".join(f"d/{number:03} = {number}" for number in range(400)))
    for number in range(0, 400, 50):
        (kept.root / f"d/{number:03}").write_bytes(os.urandom(300_000))
    before = kept.tree()
    for number in (0, 49, 100, 251):
        script = "exec 3>lock; flock 3; for name in d/*; do rm $name; done; sleep 60"
        process = kept.start_cli("run", "--", "bash", "-c", script, stderr=subprocess.DEVNULL)
        kept.until(lambda number=number: not (kept.root / f"d/{number:03}").exists())
        if victim == "pathguard":
            process.kill()
        else:
            wanted = "sandbox-broker" if victim == "broker" else "bash"
            os.kill(next(each for each in lasting(process.pid) if each[1] == wanted)[0], signal.SIGKILL)
        process.wait(60)
        kept.until(lambda: not kept.is_held())
        kept.journal.rewind(force=True)  # the lock file's last state may be unknown
        assert kept.tree() == before, number


def lasting(process):
    for each in descendants(process):
        try:
            yield each, name_of(each)
        except (FileNotFoundError, ProcessLookupError):
            continue


def test_a_file_that_was_being_written_needs_force(kept):
    """Nobody saw how the command left it, so what it holds may be the user's."""
    kept.build("a = old")
    process = kept.start_cli("run", "--", "bash", "-c", "exec 3>a; echo new >&3; sleep 60")
    kept.until(lambda: (kept.root / "a").read_text() == "new\n")
    os.kill(next(each for each, name in lasting(process.pid) if name == "sandbox-broker"), signal.SIGKILL)
    process.wait(60)
    assert "did not record how it left" in kept.says("rewind", status=2)
    kept.says("rewind", "--force")
    assert (kept.root / "a").read_text() == "old"


def test_a_rewind_that_is_killed_at_each_point(kept):
    before = lay_out(kept)
    kept.ok(WRECKING)
    after = kept.tree()
    for point in itertools.count():
        status = subprocess.run([sys.executable, "-c", DYING_REWIND, str(point)], cwd=kept.root).returncode
        assert status in (0, -signal.SIGKILL)
        kept.open()
        is_done = kept.last().kind == "rewind"
        assert kept.tree() == (before if is_done else after), point
        if not status:
            break
        if is_done:
            kept.journal.undo(kept.last().id)
    assert is_done
    assert point > 20


def test_a_batch_goes_in_once_though_the_intake_is_killed(kept):
    before = lay_out(kept)
    dying = "import os, signal, sys; from pathguard.journal import intake; from pathguard.cli import main\n"
    dying += "intake.suppress = lambda *_: os.kill(os.getpid(), signal.SIGKILL)\nmain(sys.argv[1:])"
    argv = [PATHGUARD[0], "-c", dying, "run", "--root", kept.root, "--", "bash", "-c", WRECKING]
    assert subprocess.run(argv, cwd=kept.root, stdin=subprocess.DEVNULL).returncode == -signal.SIGKILL
    assert list((kept.state / "journal.pending").iterdir())
    assert [entry.kind for entry in kept.journal.log()] == ["command"]
    kept.journal.rewind()
    assert kept.tree() == before
