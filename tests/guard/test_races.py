"""A second process swaps folders, files and links under every operation. `pytest -s` shows the counts."""

import os

import pytest

from pathguard import Guard
from support.race import OPERATIONS, POLICY, SCENES, Race, ResolveThenOpen

TRIES = int(os.environ.get("PATHGUARD_RACE_TRIES", "20"))


@pytest.mark.parametrize("scene", SCENES)
def test_no_operation_escapes(tmp_path, scene):
    with Race(tmp_path, SCENES[scene]) as race, Guard(race.root, POLICY, load=False) as guard:
        for name, operation in OPERATIONS.items():
            # An operation that leaves the box as it was costs about a tenth as much to repeat.
            counts = race.run(guard, operation, tries=TRIES if operation.changes else 10 * TRIES)
            print(f"{scene}, {name}: {counts}")
            assert not counts.escaped, f"{name} escaped"
            assert counts.raced, f"the race never happened under {name}"
            assert counts.worked, f"{name} never worked"


@pytest.mark.parametrize("operation", ["read", "write"])
@pytest.mark.parametrize("scene", ["folder-outside", "file-outside"])
def test_the_harness_catches_resolve_then_open(tmp_path, scene, operation):
    with Race(tmp_path, SCENES[scene]) as race:
        counts = race.run(ResolveThenOpen(race.root), OPERATIONS[operation], tries=TRIES, until_escape=True)
    print(f"{scene}, {operation} by resolve-then-open: {counts}")
    assert counts.escaped
