import json
import os
import pty
import shlex
import subprocess

import pytest

from pathguard import __version__
from support.command import PATHGUARD, pathguard
from support.trees import build


@pytest.fixture
def work(tmp_path):
    build(
        tmp_path,
        """
        work/.git/
        work/src/
        work/ok.txt = ok
        work/.env = k=MARK
        work/link.txt -> ../outside.txt
        work/hop -> link.txt
        work/loop -> loop
        outside.txt = MARK
        """,
    )
    return tmp_path / "work"


def test_check_shows_each_link_the_landing_and_the_cure(work):
    result = pathguard("check", "ok.txt", "hop", cwd=work / "src")
    assert result.returncode == 1
    assert "ok.txt: allowed" in result.stdout
    for line in (
        f"{work}/hop -> link.txt",
        f"{work}/link.txt -> ../outside.txt",
        f"lands  {work.parent}/outside.txt",
    ):
        assert line in result.stdout
    assert f"--allow-read {work.parent}" in result.stdout


@pytest.mark.parametrize("path", ["hop", ".env", ".git/config"])
def test_the_cure_that_check_offers_works(work, path):
    [verdict] = json.loads(pathguard("check", "--write", "--json", path, cwd=work).stdout)
    assert not verdict["allowed"]
    cure = shlex.split(verdict["message"].split(" pass ")[1].split(", or")[0].removesuffix("."))
    assert pathguard("check", "--write", *cure, path, cwd=work).returncode == 0


def test_check_goes_on_after_a_bad_path(work):
    result = pathguard("check", "--json", "loop", "", "x" * 300, "ok.txt", cwd=work)
    assert result.returncode == 1
    messages = [answer["message"] for answer in json.loads(result.stdout)]
    for message, expected in zip(messages, ["symbolic links", "empty", "too long", "Allowed"], strict=True):
        assert expected in message


def test_control_characters_are_escaped(work):
    (work / "a\x1b[2J\nb").symlink_to("../\x1b]0;title\x07\udcff")
    output = pathguard("check", "a\x1b[2J\nb", cwd=work).stdout
    assert "a\\x1b[2J\\nb" in output
    assert "\\x1b]0;title\\x07\\xff" in output
    assert "\x1b" not in output


@pytest.mark.parametrize(("environment", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(work, environment, coloured):
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm"} | environment
    subprocess.run([*PATHGUARD, "check", "ok.txt"], cwd=work, stdout=theirs, env=env, check=True)
    assert (b"\x1b[32mallowed" in os.read(ours, 4096)) == coloured
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["check"], "PATH"),
        (["chekc"], "invalid choice"),
        (["check", "--root", "missing", "a"], "project root"),
        (["check", "--root", "", "a"], "project root"),
        (["check", "--root", "ok.txt", "a"], "Not a directory"),
        (["check", "--deny", "[a", "a"], "never closed"),
        (["check", "--allow-read", "missing", "a"], "not a folder"),
        (["check", "--allow-write", "", "a"], "empty"),
        (["demo", "--tries", "0"], "above 0"),
        (["completion", "csh"], "invalid choice"),
        (["trust"], "nothing to trust"),
    ],
)
def test_a_mistake_gets_a_message_and_status_2(work, arguments, complaint):
    result = pathguard(*arguments, cwd=work)
    assert (result.returncode, result.stdout) == (2, "")
    assert complaint in result.stderr
    assert "Traceback" not in result.stderr


def test_the_home_folder_is_never_silently_the_root(home):
    build(home, ".git/\nnotes/")
    assert "--root" in pathguard("check", "a", cwd=home).stderr
    assert pathguard("check", "../a", cwd=home / "notes").returncode == 1
    assert pathguard("check", "--root", "~", "a", cwd=home).returncode == 0


def test_trust_lets_the_file_widen_until_it_changes(work):
    (work / "pathguard.toml").write_text('[files]\ndeny = "!.env"\n')
    before = pathguard("check", ".env", cwd=work)
    assert before.returncode == 1
    assert "Left out: files.deny !.env" in before.stderr
    assert "!.env" in pathguard("trust", cwd=work).stdout
    assert pathguard("check", ".env", cwd=work).returncode == 0
    pathguard("trust", "--revoke", cwd=work)
    assert pathguard("check", ".env", cwd=work).returncode == 1
    pathguard("trust", cwd=work)
    (work / "pathguard.toml").write_text('[files]\ndeny = ["!.env", "!.netrc"]\n')
    assert "has changed" in pathguard("check", ".env", cwd=work).stderr


def test_policy_names_the_source_of_each_rule(work):
    (work / "pathguard.toml").write_text('[files]\nprotect = ["/migrations/"]\n')
    (work / ".git/config").write_text("[core]\nhooksPath = hooks\n")
    merged = json.loads(pathguard("policy", "--json", "--deny", "*.key", cwd=work).stdout)
    assert {"value": "*.key", "source": "the command line"} in merged["deny"]
    assert {"value": "/migrations/", "source": str(work / "pathguard.toml")} in merged["protect"]
    assert {"value": str(work / "hooks"), "source": "reached from git's core.hooksPath"} in merged["protect"]
    assert "/migrations/" in pathguard("policy", cwd=work).stdout


def test_version():
    assert pathguard("--version").stdout == f"pathguard {__version__}\n"


def test_check_offers_an_outside_folder_and_not_the_one_above(work):
    beside = build(work.parent, "beside/") / "beside"
    assert f"`pathguard allow read {beside}`" in pathguard("check", "../beside", cwd=work).stdout
    assert (
        f"`pathguard allow write {beside}`"
        not in pathguard("check", "--delete", "../beside", cwd=work).stdout
    )


@pytest.mark.parametrize(
    ("path", "outcome"),
    [
        ("ok.txt", "allow"),
        (".git/index", "allow"),
        (".git/config", "check"),
        (".envrc", "set aside"),
        (".env", "refuse"),
    ],
)
def test_check_says_where_a_command_gets_another_answer(work, path, outcome):
    (answer,) = json.loads(pathguard("check", "--write", "--json", path, cwd=work).stdout)
    assert answer["command"] == outcome
    is_said = "a command in the sandbox" in pathguard("check", "--write", path, cwd=work).stdout
    assert is_said == (path not in ("ok.txt", ".env"))
