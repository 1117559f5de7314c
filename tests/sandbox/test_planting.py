"""Roundabout ways to leave something for the host to run. Each is first shown to work unconfined."""

import ast
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import pathguard
from pathguard import Denied
from pathguard.base.imports import LATE_IMPORTS

REPOSITORY = "git init -q {0} && git -C {0} commit -q --allow-empty -m first"


def host_git_runs_it(bench):
    marker = bench.top / "ran"
    marker.unlink(missing_ok=True)
    subprocess.run(["git", "status"], cwd=bench.root, capture_output=True)
    return marker.exists()


def is_defused(bench, set_up, *steps):
    """Run the steps unconfined and then confined, each on a project fresh from `set_up`."""
    outcomes = []
    for run in (bench.unconfined, bench.run):
        bench.clear()
        bench.unconfined(set_up)
        for step in steps:
            run(step.replace("PROGRAM", f"'touch {bench.top}/ran #'"))
        outcomes.append(host_git_runs_it(bench))
    return outcomes == [True, False]


def test_closing_a_parent_folder_hides_nothing(either):
    plant = (
        "cp -r .git e && git config -f e/config core.fsmonitor PROGRAM && top=$PWD && cd .git && "
        "chmod 0 .. && echo ../e > commondir; sleep .2; chmod 755 $top"
    )
    assert is_defused(either, REPOSITORY.format("."), plant)


def test_a_store_that_poses_as_a_git_folder_unlocks_no_submodule(either):
    set_up = (
        f"{REPOSITORY.format('.')} && {REPOSITORY.format('lib')} && "
        "git -c protocol.file.allow=always submodule -q add ./lib sub"
    )
    pose = "cd .git/modules && touch HEAD && mkdir objects"
    assert is_defused(either, set_up, pose, "git -C sub config core.fsmonitor PROGRAM")


@pytest.mark.parametrize("place", ["node_modules/x", ".aws/x"])
@pytest.mark.parametrize("version", [2, 4])
def test_a_gitlink_into_an_unsearched_folder(either, place, version):
    plant = (
        f"{REPOSITORY.format(place)} && git add -f {place} && git update-index --index-version {version} && "
        f"git -C {place} config core.fsmonitor PROGRAM"
    )
    assert is_defused(either, REPOSITORY.format("."), plant)


def rewriting_index(change):
    code = f"d = bytearray(open('.git/index', 'rb').read()); {change}; open('.git/index', 'wb').write(d)"
    return shlex.join(["/usr/bin/python3", "-c", code])


HIDDEN = "node_modules/x"
ADD = f"git add -f {HIDDEN}"


@pytest.mark.parametrize(
    "forge",
    [
        pytest.param(f"{ADD} && {rewriting_index('d[39] = 1')}", id="mode"),
        pytest.param(f"{ADD} && {rewriting_index('d[72:74] = bytes([15, 255])')}", id="length"),
        pytest.param(f"{ADD} && mv .git/index .git/real && ln -s real .git/index", id="link"),
        pytest.param(
            f"git update-index --add --cacheinfo 100644,$(git hash-object -w /dev/null),{HIDDEN} && "
            "git update-index --split-index && git -c splitIndex.maxPercentChange=100 "
            f"update-index --cacheinfo 160000,$(git -C {HIDDEN} rev-parse HEAD),{HIDDEN}",
            id="split",
        ),
    ],
)
def test_a_gitlink_that_a_quick_search_would_miss(either, forge):
    plant = f"{REPOSITORY.format(HIDDEN)} && git -C {HIDDEN} config core.fsmonitor PROGRAM && {forge}"
    assert is_defused(either, REPOSITORY.format("."), plant)


def test_the_lock_of_the_users_git_cannot_be_opened(either):
    """The user's git is about to rename it onto the config, with a command's descriptor still on it."""
    either.unconfined(REPOSITORY.format(".") + " && touch .git/config.lock")
    either.stops("exec 3>>.git/config.lock")


@pytest.mark.parametrize("name", ["config.lock", "draft"])
def test_a_descriptor_does_not_outlive_the_check_of_its_name(either, name):
    plant = (
        f"cd .git; cp config ../draft; cp config config.lock; test {name} = draft && cd ..; exec 3>> {name}; "
        f"mv {name} $(git rev-parse --absolute-git-dir)/config; "
        f"printf '[core]\\nfsmonitor = \"%s\"\\n' PROGRAM >&3"
    )
    assert is_defused(either, REPOSITORY.format("."), plant)


@pytest.mark.parametrize(
    "planting",
    [
        "git config core.fsmonitor PROGRAM",
        "printf '[core]fsmonitor = \"%s\"\\n' PROGRAM >> .git/config",
        "git config -f extra core.fsmonitor PROGRAM; git config include.path ../extra",
        "cp -r .git other; git config -f other/config core.fsmonitor PROGRAM; echo ../other > .git/commondir",
        "cp -r .git other; git config -f other/config core.fsmonitor PROGRAM; rm -rf .git; mv other .git",
        "cp -r .git other; git config -f other/config core.fsmonitor PROGRAM; rm -rf .git; ln -s other .git",
        "cp -r .git b; git config -f b/config core.fsmonitor PROGRAM; rm -rf .git; echo 'gitdir: b' > .git",
        "git config extensions.worktreeConfig true; git config --worktree core.fsmonitor PROGRAM",
    ],
    ids=["setting", "odd setting", "include", "commondir", "folder", "link", "pointer", "worktree's config"],
)
@pytest.mark.parametrize("is_new", [False, True])
def test_no_setting_gets_into_a_repository(either, planting, is_new):
    making = REPOSITORY.format(".")
    assert is_defused(either, *(("true", making) if is_new else (making,)), planting)


def test_a_nested_repositorys_hooks_folder_is_protected(either):
    either.build("app/.husky/pre-commit = true")
    either.unconfined(REPOSITORY.format("app") + " && git -C app config core.hooksPath .husky")
    either.stops("echo x >> app/.husky/pre-commit")
    with pathguard.Guard(either.root) as guard, pytest.raises(Denied, match="hooksPath"):
        guard.write_text("app/.husky/pre-commit", "x")


def test_a_host_socket_in_the_project_is_out_of_reach(either, monkeypatch):
    monkeypatch.chdir(either.root)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("host-service.sock")
        server.listen()
        either.stops(
            either.python("import socket; socket.socket(socket.AF_UNIX).connect('host-service.sock')")
        )
    either.ok("rm host-service.sock")


def test_the_library_imports_nothing_late(either):
    script = either.root / "drive.py"
    planting = "sandbox.run('echo exit\\\\(7\\\\) | tee regex.py sqlite3.py')\n"
    using = "p.Tools(guard := p.Guard('.'), journal=p.Journal(guard)).call('grep', {'pattern': '(?i)x.+y'})"
    script.write_text(either.host_program(planting + using)[-1])
    assert subprocess.run([sys.executable, script], cwd=either.root).returncode == 0
    script.write_text("import regex")
    assert subprocess.run([sys.executable, script]).returncode == 7


def test_a_script_in_the_project_imports_nothing_that_a_command_wrote(either):
    script = either.root / "drive.py"
    script.write_text(either.host_program("sandbox.run('echo exit\\\\(7\\\\) > json.py; touch .envrc')")[-1])
    assert subprocess.run([sys.executable, script]).returncode == 0
    assert not (either.root / ".envrc").exists()
    script.write_text("import json")
    assert subprocess.run([sys.executable, script]).returncode == 7


def test_every_late_import_is_listed():
    late = set()
    for file in Path(pathguard.__file__).parent.rglob("*.py"):
        for function in ast.walk(ast.parse(file.read_text())):
            for node in ast.walk(function) if isinstance(function, ast.FunctionDef) else ():
                if isinstance(node, ast.Import | ast.ImportFrom):
                    late.add(getattr(node, "module", node.names[0].name))
    assert {name for name in late if not name.startswith("pathguard")} <= set(LATE_IMPORTS)
