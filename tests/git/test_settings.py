import pytest

from pathguard.git.config import Configs, Setting
from pathguard.git.harmless import harmful_changes
from pathguard.git.program import Git
from pathguard.git.targets import local_paths, programs_of
from support import needs


def settings(*lines):
    return [Setting(*line.split("=", 1)) for line in lines]


@pytest.mark.parametrize(
    "line",
    [
        "user.name=x",
        "branch.a.b.merge=refs/heads/a",
        "remote.o.url=https://example.com/a.git",
        "remote.o.url=git@example.com:a.git",
        "remote.o.url=ssh://git@example.com:2222/a",
        "remote.o.url=../store",
        "extensions.refstorage=reftable",
        "submodule.a.update=rebase",
    ],
)
def test_harmless(line):
    assert harmful_changes([], settings(line)) == harmful_changes(settings(line), []) == []


@pytest.mark.parametrize(
    "line",
    [
        "core.fsmonitor=x",
        "core.unheardof=x",
        "alias.x=status",
        "include.path=x",
        "remote.o.vcs=x",
        "remote.o.url=helper://x",
        "remote.o.url=ext::sh -c x",
        "remote.o.url=-oProxyCommand=x:a",
        "remote.o.url=ssh://-oProxyCommand=x/a",
        "remote.o.url=localhost:/a",
        "remote.o.url=file:///a%2f",
        "remote.o.url=[a]x",
        "remote.o.url=a\nb",
        "remote.o.url=a/b@[c]x",
        "branch.a.pushremote=helper::x",
        "extensions.refstorage=files:///a",
        "submodule.a.update=!x",
    ],
)
def test_harmful_unless_it_was_there(line):
    assert harmful_changes([], settings(line)) == [line.partition("=")[0]]
    assert harmful_changes(settings(line), settings("user.name=x", line)) == []


def test_removing_or_reordering_the_users_settings_is_harmful():
    both = settings("core.hookspath=a", "core.hookspath=b")
    assert harmful_changes(both, both[::-1]) == harmful_changes(both, []) == ["core.hookspath"]


@pytest.mark.parametrize(
    ("line", "programs"),
    [
        ("core.editor=vim", []),
        ("core.editor=./edit --wait data/x", ["./edit"]),
        ("core.fsmonitor=A=1 env python3 -u watch.py", ["watch.py"]),
        ("filter.x.clean=tools/a %f | sh 'b c'", ["tools/a", "b c"]),
        ("credential.helper=!bin/login", ["bin/login"]),
        ("core.pager=./a#b\n./c", ["./a#b", "./c"]),
        ("gpg.program=/my tools/gpg", ["/my tools/gpg"]),
        ("user.name=./x", []),
    ],
)
def test_the_programs_that_a_setting_runs(line, programs):
    assert programs_of(*settings(line)) == programs


def test_a_name_that_is_no_remotes_is_a_path():
    some = settings("remote.o.url=file:///a", "remote.p.url=host:b", "branch.x.remote=o", "branch.y.remote=q")
    assert local_paths(some, ["gone", "p"]) == {"/a", "q", "gone"}


@needs("git")
@pytest.mark.parametrize("first", [b"[a]\nb = c\\", b"[a]\nb = c", b"# a", b"[a"])
@pytest.mark.parametrize("start", [b"", b"x\n", b"\xef\xbb\xbf"])
def test_no_file_hides_another_in_one_batch(first, start):
    found = Configs(Git([])).parse([first, start + b"[core]\nfsmonitor = x\n"])[1]
    assert not found.is_valid or Setting("core.fsmonitor", "x") in found.settings
    assert found.is_valid or start == b"x\n"
