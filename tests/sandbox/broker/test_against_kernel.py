"""Random calls give the same results, errors and tree through the broker as on an unconfined twin."""

import json
import os
from pathlib import Path

import pytest

from pathguard.sandbox.syscalls import TRAPPED, machine_named
from support import random_calls

CALLS = 700  # in each thread
NUMBERS = {
    name: both[machine_named().column] for name, both in TRAPPED.items() if both[machine_named().column]
}
SEEDS = range(int(os.environ.get("PATHGUARD_TEST_SEEDS", "8")))


def play(bench, seed, count=CALLS):
    program = bench.python(Path(random_calls.__file__).read_text(), seed, count, json.dumps(NUMBERS))
    # The broker can hand over no O_PATH descriptor, so where it makes these opens it says ENOSYS.
    program += ["--no-path-by-openat2"] * (bench.backend == "landlock")
    program += ["--empty-attribute-names"] * random_calls.checks_attribute_names_first()
    (bench.top / "twin").mkdir()
    expected = json.loads(bench.unconfined(program, bench.top / "twin"))
    assert [len(log) for log in expected["logs"]] == [count] * random_calls.THREADS
    return expected, json.loads(bench.ok(program)), NUMBERS


def agree(theirs, ours):
    name, paths, outcome = theirs
    if name.startswith("rename") and outcome == "ENOTDIR" and ours[2] in ("ENOTEMPTY", "EINVAL"):
        has_slash = any(path.endswith("/") for path in paths)
        return ours[:2] == theirs[:2] and has_slash and random_calls.checks_a_renames_slash_first()
    return ours == theirs


def require_agreement(expected, found):
    for theirs, ours in zip(expected["logs"], found["logs"], strict=True):
        first = next((pair for pair in zip(theirs, ours, strict=True) if not agree(*pair)), None)
        assert first is None
    assert found["tree"] == expected["tree"]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_broker_agrees_with_the_kernel(either, seed):
    expected, found, _ = play(either.with_every_open_brokered() if seed % 2 else either, seed)
    require_agreement(expected, found)


def test_every_trapped_call_both_works_and_fails_in_the_sequences(either):
    expected, found, numbers = play(either, "long", 6000)
    require_agreement(expected, found)
    outcomes = {(name, outcome.startswith("ok")) for log in found["logs"] for name, _, outcome in log}
    possible = {(name, ok) for name in numbers for ok in (True, False) if not name.startswith("exec")}
    if any((name, outcome) == ("fchmodat2", "ENOSYS") for name, _, outcome in expected["logs"][0]):
        possible.remove(("fchmodat2", True))  # before Linux 6.6
    assert outcomes == possible
