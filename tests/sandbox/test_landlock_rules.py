"""The ruleset in the kernel. Each probe runs on a fresh scratch tree, once without it and once with."""

import os
import subprocess
import sys

import pytest

from pathguard.sandbox.protocol import LandlockPlan
from pathguard.sandbox.supervisor import landlock

pytestmark = pytest.mark.skipif(landlock.abi() < landlock.MINIMUM_ABI, reason="needs Landlock")

FILES = ["outside/file", "work/file", "work/sub/file", "system/file", "system/secret", "system/deep/file"]
FILES += ["system/deep/keys/key", "single", "beside"]
SCRIPT = """
import ctypes, os, socket, sys
from pathguard.sandbox.supervisor import landlock
from pathguard.sandbox.protocol import LandlockPlan
from pathguard.base.linux import prctl

def here(*names):
    return [os.path.join(os.getcwd(), name) for name in names]

confined, *probes = sys.argv[1:]
lifeline, held = os.pipe()
if not (other := os.fork()):
    os.close(held); os.read(lifeline, 1); os._exit(0)
terminal = os.ttyname(os.openpty()[1])
abstract = socket.socket(socket.AF_UNIX)
abstract.bind("")
abstract.listen()
landlock._SHARED_MEMORY, = here("shm")
if confined:
    readable = here("system", "single", "missing", "link", "link/file")
    hidden, shares_memory = here("system/secret", "system/deep/keys"), landlock.shared_memory_is_vacant()
    rest = False, landlock.DEVICES, {}, False, shares_memory
    ruleset = landlock.ruleset(
        LandlockPlan(landlock.abi(), readable, here("work"), hidden, *rest)
    )
    prctl(38, 1)
    landlock.restrict(ruleset)
for probe in probes:
    try:
        exec(probe)
        print("ok")
    except OSError:
        print("refused")
"""


@pytest.fixture
def attempt(tmp_path_factory):
    def run(probes, *, confined, more_files=(), **options):
        top = tmp_path_factory.mktemp("tree").resolve()
        (top / "shm").mkdir()
        for name in (*FILES, *more_files):
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text(name)
        for name in ("link", "work/link", "system/link"):
            (top / name).symlink_to(top / "outside")
        command = [sys.executable, "-I", "-c", SCRIPT, "yes" if confined else "", *probes]
        answers = subprocess.check_output(command, cwd=top, text=True, start_new_session=True, **options)
        return dict(zip(probes, answers.split(), strict=True))

    return run


def assert_closed(attempt, probes, **options):
    assert attempt(probes, confined=False, **options) == dict.fromkeys(probes, "ok")
    assert attempt(probes, confined=True, **options) == dict.fromkeys(probes, "refused")


def test_what_is_granted_works(attempt):
    probes = [
        *(
            f"open({name!r}).read()"
            for name in ("system/file", "system/deep/file", "single", "/proc/self/stat")
        ),
        "os.listdir('system')",
        "open('work/file', 'w'); os.mkdir('work/new'); os.rename('work/sub/file', 'work/new/file')",
        "os.symlink('file', 'work/alias'); os.mkfifo('work/fifo')",
        "os.remove('work/file'); os.rmdir('work/sub')",
        "open('/dev/null', 'w'); open('/dev/urandom', 'rb').read(1)",
        "open('shm/new', 'w+'); os.link('shm/new', 'shm/semaphore'); os.remove('shm/new')",
    ]
    assert attempt(probes, confined=True) == dict.fromkeys(probes, "ok")


def test_the_outside_is_closed_even_through_links(attempt):
    names = ("outside/file", "beside", "link/file", "work/link/file", "system/link/file")
    changes = ["open('outside/new', 'w')", "os.truncate('beside', 0)", "os.link('beside', 'work/stolen')"]
    assert_closed(attempt, [*(f"open({name!r})" for name in names), "os.listdir('outside')", *changes])


def test_readable_is_not_writable(attempt):
    changes = ["open('single', 'a')", "os.mkdir('system/new')", "os.rename('system/file', 'work/moved')"]
    assert_closed(attempt, [*changes, "open('/proc/self/comm', 'w')"])


def test_hidden_contents_stay_unreadable(attempt):
    reads = ["open('system/secret')", "open('system/deep/keys/key')"]
    assert_closed(attempt, [*reads, "os.link('system/secret', 'work/stolen')"])


def test_other_terminals_are_closed(attempt):
    assert_closed(attempt, ["os.open(terminal, os.O_RDWR | os.O_NOCTTY)"])


def test_shared_memory_is_closed_while_in_use(attempt):
    assert_closed(attempt, ["open('shm/theirs')", "open('shm/new', 'w')"], more_files=["shm/theirs"])


@pytest.mark.skipif(landlock.abi() < 6, reason="scopes came with Linux 6.12")
def test_signals_and_abstract_sockets_are_scoped(attempt):
    assert_closed(
        attempt, ["os.kill(other, 0)", "socket.socket(socket.AF_UNIX).connect(abstract.getsockname())"]
    )


def test_a_stream_opens_again_only_as_it_was_given(attempt, tmp_path):
    (tmp_path / "input").touch()
    with open(tmp_path / "input") as stdin, open(tmp_path / "errors", "w") as stderr:
        allowed = ["open('/dev/stdin')", "open('/dev/stderr', 'w')"]
        assert attempt(allowed, confined=True, stdin=stdin, stderr=stderr) == dict.fromkeys(allowed, "ok")
        assert_closed(attempt, ["open('/dev/stdin', 'a')", "open('/dev/stderr')"], stdin=stdin, stderr=stderr)


def test_building_leaves_one_descriptor(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    before = len(os.listdir("/proc/self/fd"))
    readable, hidden = [str(tmp_path), f"{tmp_path}/no/such"], [f"{tmp_path}/a/b"]
    os.close(
        landlock.ruleset(LandlockPlan(landlock.abi(), readable, [], hidden, False, [], {}, False, False))
    )
    assert len(os.listdir("/proc/self/fd")) == before
