"""Which paths a tool may take for a file in the commands' own /tmp."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from pathguard import Guard
from pathguard.base.state import project_state, short_tmp
from pathguard.guard.api import gate_of
from pathguard.guard.scratch import in_commands_tmp
from support.trees import build


@pytest.fixture
def gate(tmp_path):
    with Guard(build(tmp_path, "proj/") / "proj") as guard:
        yield gate_of(guard)


@pytest.fixture
def state(gate):
    return project_state(gate.project, gate.project_descriptor)


def leave(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("left by a command")
    return path


def test_a_file_is_found_by_the_name_that_a_command_gave_it(gate, state):
    behind_a_mount, by_tmpdir = leave(f"{state}/tmp/a.png"), leave(f"{short_tmp(state)}/b.png")
    assert in_commands_tmp(gate, "/tmp/a.png") == behind_a_mount
    assert in_commands_tmp(gate, by_tmpdir) == by_tmpdir


@pytest.mark.parametrize(
    "path", [None, "/journal", "/tmp/../journal", "/var/tmp/a", "/tmp/link", "/tmp/folder", "/tmp/a\0"]
)
def test_nothing_else_in_the_state_is_found(gate, state, path):
    for name in ("journal", "var/tmp/a", "tmp/folder/a"):
        leave(f"{state}/{name}")
    os.symlink("../journal", f"{state}/tmp/link")
    assert in_commands_tmp(gate, path) is None


def test_nothing_is_found_before_the_first_command(gate):
    assert in_commands_tmp(gate, "/tmp/a") is None


@pytest.mark.parametrize("name", ["link/a", "proj/link"])
def test_a_path_into_or_through_a_root_is_left_to_the_guard(name):
    with TemporaryDirectory(dir="/tmp") as top:
        build(Path(top), "proj/a = x\nproj/link -> ../b\nlink -> proj\nb = x")
        with Guard(f"{top}/proj") as guard:
            state = project_state((gate := gate_of(guard)).project, gate.project_descriptor)
            beside, _ = leave(f"{state}{top}/b"), leave(f"{state}{top}/{name}")
            assert in_commands_tmp(gate, f"{top}/b") == beside
            assert in_commands_tmp(gate, f"{top}/{name}") is None
