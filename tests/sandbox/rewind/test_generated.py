"""Seeded random commands and tool calls, with the user at work in between, rewound to every point."""

import os
import random
from contextlib import suppress
from pathlib import Path

import pytest

from pathguard import JournalError
from support import random_changes

PROGRAM = Path(random_changes.__file__).read_text()
SEEDS = range(int(os.environ.get("PATHGUARD_TEST_SEEDS", "12")))


def lay_out(bench, chance):
    bench.build("a/a = 1\na/b/c = 2\na/c -> b\nb/b/\nd = 3\nmine.txt = 0")
    for name in ("a/d", "b/a", "c"):
        (bench.root / name).write_bytes(chance.randbytes(300_000))
    os.link(bench.root / "b/a", bench.root / "b/c")
    (bench.root / "work").mkdir()
    for name in "abcd":
        (bench.root / name).rename(bench.root / "work" / name)


def call_a_tool(bench, chance):
    def name():
        return "work/" + random_changes.Changer(chance.random()).any_name()

    tool, arguments = chance.choice(
        [
            ("write_file", {"path": name(), "content": str(chance.random())}),
            ("delete_file", {"path": name(), "recursive": True}),
            ("move_file", {"source": name(), "destination": name()}),
            ("copy_file", {"source": name(), "destination": name()}),
            ("create_directory", {"path": name()}),
        ]
    )
    has_fifo = any(mode[0] == "p" for mode, _ in bench.tree().values())  # which the tools do not keep
    has_links = any(path.lstat().st_nlink > 1 for path in bench.root.rglob("*") if not path.is_dir())
    if not (has_fifo and tool in ("delete_file", "copy_file")) and not (has_links and tool == "write_file"):
        bench.tools.call(tool, arguments)


def parted(tree):
    """The agent's part, and the user's."""
    mine = {name: tree[name] for name in tree if "mine" in name}
    return {name: tree[name] for name in tree.keys() - mine.keys()}, mine


def history(bench, chance):
    """Returns each point's last entry and tree."""
    lay_out(bench, chance)
    points = []
    for turn in range(8):
        points.append((max([0, *(entry.id for entry in bench.journal.log())]), parted(bench.tree())[0]))
        if chance.random() < 0.35:
            call_a_tool(bench, chance)
        else:
            done = bench.run(bench.python(PROGRAM, chance.random(), chance.choice([2, 8, 30])), cwd="work")
            assert (done.returncode, done.denials) == (0, ()), done
        (bench.root / chance.choice(["mine.txt", f"mine-{turn}.txt"])).write_text(str(turn))
    assert "continues" not in str(bench.journal.log(limit=None))  # nobody else wrote the agent's files
    return points


def rewind_to(bench, last):
    with suppress(IndexError):
        try:
            return bench.journal.rewind(bench.journal.log(after=last, limit=None)[0].id)
        except JournalError as error:
            assert "no change since" in str(error)
    return None


@pytest.mark.parametrize("seed", SEEDS)
def test_any_point_comes_back_exactly_and_so_does_the_end(kept, seed):
    chance = random.Random(seed)
    points = history(kept, chance)
    end, mine = parted(kept.tree())
    assert end != points[0][1]
    for last, tree in chance.sample(points, len(points)):
        rewind = rewind_to(kept, last)
        assert parted(kept.tree()) == (tree, mine), last
        if rewind:
            kept.journal.undo(rewind.id)
        assert parted(kept.tree()) == (end, mine), last


@pytest.mark.parametrize(
    "move", ["libc.renameat2(-100, b'd', -100, b'a', 2)", "libc.rename(b'd', b'a')"], ids=["swap", "failure"]
)
def test_a_file_that_is_written_after_a_move_has_touched_it(kept, move):
    kept.build("a = 1\nd/f = 2")
    before = kept.tree()
    kept.ok(
        kept.python(
            f"import ctypes; libc = ctypes.CDLL(None); a = open('a', 'w'); {move}; a.write('x'); a.close()"
        )
    )
    kept.journal.rewind()
    assert kept.tree() == before


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_going_back_a_point_at_a_time(kept, seed):
    points = history(kept, random.Random(f"stepwise {seed}"))
    mine = parted(kept.tree())[1]
    for last, tree in reversed(points):
        rewind_to(kept, last)
        assert parted(kept.tree()) == (tree, mine), last
