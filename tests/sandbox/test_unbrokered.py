"""Without a broker, what exists is locked, and what is new is reported. Nothing of the user's moves."""

import os
import sys

import pytest

from support import check_then_continue, needs


@pytest.fixture
def bench(either):
    either.open(broker=False)
    return either


def test_it_is_said(bench):
    assert any("no broker" in line and "--no-broker" in line for line in bench.run("touch a").unenforced)
    assert "there is no broker" in bench.cli("run", "--no-broker", "true").stderr
    assert "no broker" not in bench.cli("run", "true").stderr


@pytest.mark.parametrize(
    "probe", ["echo x >> .mcp.json", "touch .vscode/new", "git config user.name x", "touch .git/hooks/x"]
)
@needs("git")
def test_existing_names_are_locked(either, probe):
    either.unconfined("git init -q; mkdir .vscode; touch .mcp.json")
    either.open(broker=False)
    assert either.stops(probe).denials


def test_under_landlock_a_change_is_reported_and_stays(landlocked):
    landlocked.build(".mcp.json = {}")
    landlocked.open(broker=False)
    result = landlocked.run("echo x > .mcp.json")
    assert [(denial.kind, "was changed" in denial.message) for denial in result.denials] == [
        ("warning", True)
    ]
    assert any("reported, not prevented" in line for line in result.unenforced)
    assert (landlocked.root / ".mcp.json").read_text() == "x\n"


@pytest.mark.parametrize(
    ("script", "name"),
    [
        ("touch .envrc", ".envrc"),
        ("mkdir -p a/.claude/skills", "a/.claude"),
        ("mkdir new; touch new/pathguard.toml; chmod 0 new", "new/pathguard.toml"),
        ("echo BASH_ENV=x > .env", ".env"),
        ("git init -q a; git -C a config core.fsmonitor x", "a/.git/config"),
    ],
)
@needs("git")
def test_a_new_protected_name_is_reported_and_stays(bench, script, name):
    result = bench.run(script)
    bench.unconfined("chmod -R u+rwx .")
    assert [(denial.kind, denial.path) for denial in result.denials] == [("warning", str(bench.root / name))]
    assert ((bench.root / name).exists(), bench.set_aside()) == (True, {})


@needs("git")
def test_only_a_new_link_in_gits_data_is_taken_away(bench):
    bench.unconfined("git init -q; ln -s ../description .git/info/mine")
    result = bench.run(
        "ln -s ../../out/s.txt .git/COMMIT_EDITMSG; git commit -q --allow-empty -m x 2>&-; true"
    )
    assert list(bench.set_aside()) == [".git/COMMIT_EDITMSG"]
    assert "set aside" in {denial.kind for denial in result.denials}
    assert not os.path.lexists(bench.root / ".git/COMMIT_EDITMSG")
    assert (bench.root / ".git/info/mine").is_symlink()


@needs("git")
def test_a_commit_works(bench):
    bench.unconfined("git init -q")
    bench.ok("touch a && git add a && git commit -qm a && git switch -qc b")


def test_under_another_listener_it_falls_back_and_says_why(either):
    program = either.host_program("print(sandbox.run('touch made').unenforced)")
    output = either.unconfined([sys.executable, check_then_continue.__file__, *program])
    assert "there is no broker, since another program already supervises" in output
    assert (either.root / "made").exists()


def test_an_untrusted_file_cannot_turn_the_broker_off(either):
    either.build("pathguard.toml = process.broker = false")
    assert "there is no broker" not in either.cli("run", "true").stderr
    assert "process.broker" in either.cli("trust").stdout
    assert "there is no broker" in either.cli("run", "true").stderr
