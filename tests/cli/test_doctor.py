import json
import os
import re
import shutil
import socket
from types import SimpleNamespace

import pytest

from pathguard.cli import doctor
from pathguard.cli.doctor import fixes, network, walls
from pathguard.sandbox.network.decision import HostPolicy
from pathguard.sandbox.network.dialer import Dialer
from pathguard.sandbox.supervisor import landlock
from support.command import pathguard

needs_landlock = pytest.mark.skipif(landlock.abi() < landlock.MINIMUM_ABI, reason="needs Landlock")
needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return (tmp_path / "project").resolve()


@needs_bubblewrap
def test_every_wall_holds_with_namespaces():
    report = doctor.examine("namespaces", [])
    assert report.works, report
    assert set(report.walls.values()) <= {"holds", "works", "untested"}
    assert report.walls["reading a denied file"] == report.walls["outliving the command"] == "holds"


@needs_bubblewrap
@pytest.mark.parametrize(
    ("setting", "broker", "wall"), [("true", "in use", "holds"), ("false", "process.broker", "known gap")]
)
def test_it_says_whether_the_broker_is_in_use(project, home, setting, broker, wall):
    (home / ".config/pathguard").mkdir(parents=True)
    (home / ".config/pathguard/config.toml").write_text(f"process.broker = {setting}")
    report = json.loads(pathguard("doctor", "--json", "--root", project).stdout)["backends"]["namespaces"]
    assert (broker in report["broker"], report["walls"]["making a protected file"]) == (True, wall)


def network_states(report):
    return [report.walls[wall] for wall in network.PROBES]


@needs_bubblewrap
def test_the_network_wall_holds_and_the_users_proxy_is_left_alone(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as theirs:
        for name in ("http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{theirs.getsockname()[1]}")
        assert network_states(doctor.examine("namespaces", [])) == ["works", "holds", "holds", "holds"]
        theirs.setblocking(False)
        with pytest.raises(BlockingIOError):
            theirs.accept()
    assert os.environ["http_proxy"] == os.environ["ALL_PROXY"]


@needs_bubblewrap
def test_a_proxy_that_refuses_nothing_is_found_out(monkeypatch):
    monkeypatch.setattr(HostPolicy, "check_name", lambda *_: None)
    monkeypatch.setattr(HostPolicy, "names_address", lambda *_: True)
    report = doctor.examine("namespaces", [])
    assert network_states(report) == ["works", "OPEN", "holds", "holds"]
    assert not report.works


@needs_bubblewrap
def test_a_proxy_that_passes_nothing_is_found_out(monkeypatch):
    def dial(*_, **__):
        raise ConnectionRefusedError

    monkeypatch.setattr(Dialer, "dial", dial)
    report = doctor.examine("namespaces", [])
    assert network_states(report) == ["BROKEN", "untested", "holds", "holds"]
    assert "--allow-host" in report.fixes[0]


@needs_landlock
def test_every_wall_holds_under_landlock():
    report = doctor.examine("landlock", [])
    assert (set(report.walls.values()), report.fixes) == ({"holds", "works"}, [])
    assert "the host's programs can reach a command's ports" in report.unenforced


@needs_landlock
def test_without_a_broker_filtering_by_host_is_a_known_gap_under_landlock():
    report = doctor.examine("landlock", [], wants_broker=False)
    assert network_states(report) == ["works", "known gap", "known gap", "known gap"]
    assert report.works and report.walls["the host's TCP ports"] == "holds"
    assert any("--waive hosts" in fix for fix in report.fixes)


def test_the_backends_columns_line_up(capsys):
    for state in ("holds", "known gap"):
        doctor._print_report("backend", doctor.Report(True, {"a wall": state}, [], None, []))
    first, second = (line for line in capsys.readouterr().out.splitlines() if "a wall" in line)
    assert first.index("a wall") == second.index("a wall")


@needs_landlock
def test_without_bubblewrap_landlock_is_chosen_and_nothing_is_left(project, home, tmp_path):
    (tmp_path / "temporary").mkdir()
    planted = project / "bwrap"
    planted.write_text(f"#!/bin/sh\n: > {project}/ran\n")
    planted.chmod(0o755)
    environment = {**os.environ, "PATH": str(project), "TMPDIR": str(tmp_path / "temporary")}
    result = pathguard("doctor", "--json", "--root", project, env=environment)
    found = json.loads(result.stdout)
    assert (result.returncode, found["backend"]) == (0, "landlock")
    assert "install bubblewrap" in found["backends"]["namespaces"]["fixes"][0]
    assert found["backends"]["landlock"]["walls"]["reading outside the roots"] == "holds"
    assert found["backends"]["landlock"]["walls"]["reading a denied file"] == "holds"
    assert [*home.iterdir(), *(tmp_path / "temporary").iterdir(), *project.iterdir()] == [planted]


def test_a_sandbox_that_confines_nothing_is_found_out(monkeypatch, capsys, home):
    def unconfined(_, project, command, *__):
        return *walls._run_free(project, command), []

    monkeypatch.setattr(walls, "_run_confined", unconfined)
    monkeypatch.chdir(home)
    assert doctor.run(SimpleNamespace(root=None, json=False)) == 1
    output = capsys.readouterr().out
    assert "OPEN" in output and "No backend works" in output
    assert "holds" not in output


@pytest.mark.parametrize(("name", "value"), [setting[:2] for setting in fixes._SETTINGS])
def test_a_forbidding_setting_is_named(monkeypatch, name, value):
    monkeypatch.setattr(fixes, "_kernel_setting", {name: value}.get)
    (fix,) = [fix for fix in fixes.fixes_for("namespaces", []) if "sysctl" in fix]
    assert name.replace("/", ".") in fix


def test_apparmors_cures_come_narrowest_first_each_with_its_cost(monkeypatch):
    monkeypatch.setattr(fixes, "_kernel_setting", {"kernel/apparmor_restrict_unprivileged_userns": "1"}.get)
    (fix,) = [fix for fix in fixes.fixes_for("namespaces", []) if "AppArmor" in fix]
    _, profile, unconfined, lifted = re.split(r"\(\d\)", fix)
    assert "bwrap-userns-restrict" in profile and "can break" in profile
    assert "flags=(unconfined)" in unconfined and "undoes the restriction" in unconfined
    assert "sysctl" in lifted and "every program" in lifted


def test_a_container_and_an_old_kernel_are_named(monkeypatch, tmp_path):
    monkeypatch.setattr(fixes, "_CONTAINER_MARKERS", [tmp_path])
    monkeypatch.setattr(landlock, "abi", lambda: 0)
    assert "Containers" in fixes.fixes_for("namespaces", [])[-1]
    assert "Linux 6.2" in fixes.fixes_for("landlock", [])[0]


@needs_bubblewrap
def test_apparmor_is_named_where_nothing_else_explains_it(monkeypatch, tmp_path):
    monkeypatch.setattr(fixes, "_CONTAINER_MARKERS", [])
    monkeypatch.setattr(fixes, "_kernel_setting", lambda name: None)
    monkeypatch.setattr(fixes, "_APPARMOR", tmp_path / "apparmor")
    assert fixes.fixes_for("namespaces", []) == []
    (tmp_path / "apparmor").mkdir()
    assert "AppArmor" in fixes.fixes_for("namespaces", [])[0]


def test_hard_links_count_only_if_they_lead_outside(project, tmp_path):
    for index, name in enumerate([".venv/lib/a.py", ".venv/lib/b.py", "web/node_modules/c.js"]):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).touch()
        os.link(project / name, tmp_path / f"store-{index}")
    (project / "inside").touch()
    os.link(project / "inside", project / "twin")
    (project / "link").symlink_to(tmp_path)
    uv, pnpm = doctor.find_hard_links([str(project)])
    assert (uv.folder, uv.files, "UV_LINK_MODE" in uv.cure) == (f"{project}/.venv", 2, True)
    assert (pnpm.folder, pnpm.files, "pnpm" in pnpm.cure) == (f"{project}/web/node_modules", 1, True)


@pytest.mark.parametrize(("value", "advised"), [("all", True), ("explicit", False)])
def test_bare_repository_advice(home, value, advised):
    (home / ".gitconfig").write_text(f"[safe]\n\tbareRepository = {value}\n")
    assert bool(doctor._git_advice([])) == advised
