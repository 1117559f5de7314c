"""While a command races its own calls, a watcher on the host never sees a guarded name change."""

import pytest

from support import racing_command
from support.racing_host import behind_the_control, race, require_held


def test_no_guarded_name_changes(either):
    require_held(either, "change")


@pytest.mark.parametrize("job", racing_command.JOBS)
def test_a_broker_that_checks_and_then_continues_holds_only_without_a_race(bench_on, job):
    bench = bench_on(None)
    control = behind_the_control(bench.root)
    assert race(bench.root, job, control, "--still", tries=300).escapes == set()
    bench.until(lambda: race(bench.root, job, control, tries=300).escapes)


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
