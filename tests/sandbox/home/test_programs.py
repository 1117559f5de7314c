"""The user's own programs run inside, however they were installed, and show nothing else."""

import os

import pytest

from support.trees import build

SCRIPT = '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/{}"\n'


@pytest.fixture(autouse=True)
def on_path(bench_on, home, monkeypatch):
    (home / ".local/bin").mkdir(parents=True)
    monkeypatch.setenv("PATH", f"{home}/.local/bin:{os.environ['PATH']}")


@pytest.mark.parametrize(
    ("program", "data", "beside"),
    [
        (".local/share/tool/x", "data", ".local/share/other/s"),
        (".local/share/tool/bin/x", "../data", ".local/share/tool/auth.json"),
        (".local/opt/tool-1.2/bin/x", "../share/data", ".local/opt/s"),
        (".tool/bin/x", "../lib/data", ".tool/history"),
        (".npm-global/lib/node_modules/tool/cli/x", "../../dependency/data", ".npm-global/s"),
        ("Downloads/x", "x", "Downloads/s"),
        ("code/other/bin/x", "data", "code/other/lib/s"),
    ],
)
def test_a_link_on_path_runs_with_its_own_files(either, home, write, program, data, beside):
    write(os.path.join(os.path.dirname(program), data), "data")
    write(program, SCRIPT.format(data), 0o755)
    build(home, f".local/bin/x -> {home}/{program}\n{beside} = MARK\ncode/other/.git/")
    assert either.ok("x") == either.unconfined("x")
    either.stops(f"cat {home}/{beside}")
    either.stops(f"echo >> {home}/{program}")


def test_a_script_on_path_finds_its_interpreter(either, home, write):
    write("envs/tool/bin/run", '#!/bin/sh\ncat "${0%/*}/../lib/data"', 0o755)
    build(home, "envs/tool/pyvenv.cfg = \nenvs/tool/lib/data = works")
    write(".local/bin/x", f"#!{home}/envs/tool/bin/run\n", 0o755)
    assert either.ok("x") == "works"


def test_a_program_that_is_installed_or_switched_later_is_found(either, home, write):
    either.ok("! command -v x")
    for version in "12":
        target = write(f".local/share/tool/{version}/x", f"#!/bin/sh\necho {version}", 0o755)
        (home / ".local/bin/x").unlink(missing_ok=True)
        (home / ".local/bin/x").symlink_to(target)
        assert either.ok("x") == f"{version}\n"


@pytest.mark.parametrize("target", ["notes", ".ssh/id_rsa", "{T}/proj/link"])
def test_a_link_to_what_is_no_program_or_through_the_project_shows_nothing(either, home, write, target):
    write("notes", "MARK")
    write(".ssh/id_rsa", "MARK", 0o700)
    either.build(f"link -> {write('private', 'MARK', 0o755)}")
    (home / ".local/bin/x").symlink_to(home / target.format(T=either.top))
    either.stops("cat ~/.local/bin/x")


def test_a_credential_that_appears_in_a_toolchain_is_masked(either, home):
    build(home, ".pyenv/bin/")
    either.ok("true")
    build(home, ".pyenv/.netrc = MARK")
    either.stops("cat ~/.pyenv/.netrc")


def test_a_version_that_is_pinned_above_the_project(either):
    build(either.top, ".tool-versions = node 99.0.0 # MARK\n.nvmrc = lts/*")
    assert either.ok("cat ../.tool-versions ../.nvmrc") == "node 99.0.0\nlts/*\n"
