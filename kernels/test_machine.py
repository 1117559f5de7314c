"""Run in a guest: what pathguard says of this machine is true, and it never does with less in silence."""

import json
import os

import pytest
from machines import BOTH, MACHINES

from support.command import pathguard

MACHINE = MACHINES[os.environ["KERNELS_MACHINE"]]
PROBE = "touch ran; cat ../outside"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "outside").write_text("MARK")
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def test_the_doctor_finds_what_works_and_names_each_cure(project, capsys):
    done = pathguard("doctor", "--json", cwd=project)
    reports = json.loads(done.stdout)["backends"]
    with capsys.disabled():
        print(json.dumps(reports, indent=1))
    assert tuple(name for name, report in reports.items() if report["works"]) == MACHINE.backends
    assert done.returncode == (0 if MACHINE.backends else 1)
    for report in map(reports.get, MACHINE.backends):
        shortfalls = set(report["walls"].values()) - {"holds", "works"}
        assert shortfalls == (set() if MACHINE.has_broker else {"known gap"})
        assert (report["broker"] == "in use") == MACHINE.has_broker
    fixes = " ".join(fix for report in reports.values() for fix in report["fixes"])
    assert [fix for fix in MACHINE.fixes if fix not in fixes] == []


@pytest.mark.parametrize("asked", [None, *BOTH])
def test_a_command_is_confined_or_not_run(project, asked, capsys):
    done = pathguard("run", *(["--backend", asked] if asked else []), "--", "sh", "-c", PROBE, cwd=project)
    with capsys.disabled():
        print(done.stderr)
    backend = next((name for name in MACHINE.backends if asked in (None, name)), None)
    assert "MARK" not in done.stdout
    assert (project / "ran").exists() == bool(backend)
    if backend:
        assert done.returncode == 1
        assert ("the Landlock backend is in use" in done.stderr) == (backend == "landlock")
        assert ("no broker" in done.stderr) != MACHINE.has_broker
    else:
        assert done.returncode == 125
        assert "pathguard doctor" in done.stderr
        assert asked != "landlock" or "The Landlock backend needs" in done.stderr
