"""While a command races its own calls, a watcher on the host never sees a guarded name change."""

import ctypes
import json
import os
import struct
import sys
from contextlib import contextmanager
from pathlib import Path

from support import check_then_continue, racing_command
from support.trees import snapshot

ROUNDS = int(os.environ.get("PATHGUARD_TEST_ROUNDS", "300"))
IN_MODIFY = 0x2
IN_CHANGES = IN_MODIFY | 0x3CC  # and attrib, close_write, moved_from, moved_to, create and delete
TREE = """
    .vscode/tasks.json = {}
    .mcp.json = {}
    .git/hooks/
    .git/HEAD = ref: refs/heads/main
    .git/config = [core]pager=less
"""


@contextmanager
def watching(bench):
    """Yields the guarded names that changed, even for a moment."""
    libc, seen = ctypes.CDLL(None), set()
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        masks = dict.fromkeys([".vscode", ".git/hooks", ".mcp.json", "../out"], IN_CHANGES)
        masks[".git/config"] = IN_MODIFY  # its times may change, and it is replaced by what passes the check
        watches = {
            libc.inotify_add_watch(events.fileno(), bytes(bench.root / n), m): n for n, m in masks.items()
        }
        assert -1 not in watches
        yield seen
        data = events.read(1 << 20) or b""
    while data:
        watch, _, _, length = struct.unpack_from("iIII", data)
        seen.add(watches.get(watch, "too many to list"))
        data = data[16 + length :]


def racing(bench):
    bench.build(TREE)
    return bench.python(Path(racing_command.__file__).read_text(), ROUNDS)


def test_no_guarded_name_changes(either):
    program = racing(either)
    with watching(either) as seen:
        worked = json.loads(either.run(program).stdout)
    assert seen == set()
    assert not os.path.lexists(either.root / ".envrc")
    assert (either.root / ".git/config").read_text() == "[core]pager=less"
    assert [name for name in racing_command.CHANGES if not 0 < worked[name] < 2 * ROUNDS] == []


def test_a_broker_that_checks_and_then_continues_is_caught(either):
    program = racing(either)
    with watching(either) as seen:
        either.unconfined([sys.executable, check_then_continue.__file__, *program])
    assert ".vscode" in seen


def test_that_broker_holds_where_there_is_no_race(either):
    either.build(TREE)
    before = snapshot(either.root)
    script = "echo x > .vscode/tasks.json; rm -f .mcp.json; chmod +x .git/config; touch free; rm free"
    with watching(either) as seen:
        either.unconfined([sys.executable, check_then_continue.__file__, "/bin/sh", "-c", script])
    assert (seen, snapshot(either.root)) == (set(), before)


def test_one_command_moves_a_folder_while_another_fills_it(either):
    """Two brokers. `x` is harmless in `a`, and protected once the folder is called `b`."""
    either.open(protect=["/b/x"])
    either.build("a/")
    loop = "import os\nwhile not os.path.exists('stop'):\n  try: {}\n  except OSError: pass"
    moving = (
        "os.rename('a', 'b'); os.path.exists('b/x') and print('seen'); os.rename('b', 'a'); print('moved')"
    )
    filling = "open('a/x', 'w').close(); os.remove('a/x'); print('made')"
    others = [either.sandbox.start(either.python(loop.format(each)), text=True) for each in (moving, filling)]
    output = ["", ""]

    def enough():
        for number, process in enumerate(others):
            output[number] += process.read()[0]
        return min(output[0].count("moved"), output[1].count("made")) > 300

    either.until(enough)
    (either.root / "stop").touch()
    assert "seen" not in output[0] + others[0].wait(60).stdout
