import json
import os
import shutil

from support import seccomp
from support.command import pathguard
from support.trees import build

LANDLOCK_CREATE_RULESET = 444


def test_it_counts_what_really_happened():
    result = pathguard("demo", "--json", "--tries", "5000")
    report = json.loads(result.stdout)
    assert result.returncode == 0
    assert report["paths"]["link.txt"] == {
        "string check": "escaped",
        "resolve, then open": "refused",
        "pathguard": "refused",
    }
    assert [sum(counts.values()) for counts in report["race"].values()] == [5000] * 3
    assert report["race"]["pathguard"]["escaped"] == 0
    assert report["sandbox"]["refused"] and report["sandbox"]["rewound"]
    assert [step["status"] for step in report["sandbox"]["steps"]] == [0, 1, 0, 1, 0, 0]


def test_it_neither_reads_the_users_policy_nor_leaves_anything(tmp_path, home):
    build(tmp_path, "config/pathguard/config.toml = not TOML\ntmp/\n.git/")
    before = sorted(tmp_path.rglob("*"))
    places = {"XDG_CONFIG_HOME": "config", "XDG_STATE_HOME": "state", "TMPDIR": "tmp"}
    env = os.environ | {name: str(tmp_path / folder) for name, folder in places.items()}
    result = pathguard("demo", "--tries", "10", env=env)
    assert result.returncode == 0
    assert "Refused to read '../plan.txt'" in result.stdout
    assert result.stdout.endswith("The guard held.\nThe sandbox held.\nThe accident was rewound.\n")
    assert sorted(tmp_path.rglob("*")) == before
    assert os.listdir(home) == []


def test_without_a_backend_it_says_so_and_claims_only_the_guard(tmp_path, monkeypatch):
    monkeypatch.setattr(seccomp, "OPENAT2", LANDLOCK_CREATE_RULESET)  # the call that the filter fails
    env = os.environ | {"PATH": str(tmp_path)}  # which has no bubblewrap
    result = seccomp.without_openat2(lambda: pathguard("demo", "--tries", "10", env=env))
    assert result.returncode == 0
    assert "No sandbox works on this machine" in result.stdout
    assert "bubblewrap is not installed" in " ".join(result.stdout.split())
    assert result.stdout.endswith("\n\nThe guard held.\n")


def test_an_accident_that_did_not_happen_is_no_success(tmp_path):
    build(tmp_path, f"bin/rm -> {shutil.which('true')}")
    env = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    result = pathguard("demo", "--tries", "10", env=env)
    assert result.returncode == 1
    assert result.stdout.endswith("The accident was NOT rewound.\n")
