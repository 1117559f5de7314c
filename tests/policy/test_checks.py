"""One test for each check that the broader tests would not miss. `soak/mutate.py` finds those."""

import os
import subprocess
import sys
from unittest.mock import MagicMock

import pytest

from pathguard import Guard, Policy, PolicyError
from pathguard.base import imports, settings_files
from pathguard.base.links import stays_out_of
from pathguard.base.programs import find_program
from pathguard.git import layout
from pathguard.git.config import Configs
from pathguard.git.program import Git
from pathguard.policy import enclosure, hosts
from pathguard.policy.layers import gather
from pathguard.policy.rulebook import Rulebook
from support.trees import build


def test_a_policy_file_cannot_become_the_controlling_terminal():
    script = """
import os
from pathguard.base.settings_files import read_or_empty
_, terminal = os.openpty()
read_or_empty(os.ttyname(terminal))
print(open("/proc/self/stat").read().rpartition(")")[2].split()[4])
"""
    master, terminal = os.openpty()
    with open(master), open(terminal), pytest.raises(PolicyError, match="not a regular file"):
        settings_files.read_settings_file(os.ttyname(terminal))
    assert subprocess.check_output([sys.executable, "-c", script], start_new_session=True) == b"0\n"


def test_includes_stop_at_gits_depth(tmp_path):
    for number in range(15):
        (tmp_path / str(number)).write_text(f"[include]\npath = {number + 1}\n")
    assert list(Configs(Git([])).read([str(tmp_path / "0")]))[-1] == str(tmp_path / "10")


def test_a_file_that_includes_itself_is_read_once(tmp_path):
    (tmp_path / "config").write_text("[include]\npath = config\n")
    assert len(Configs(Git([])).read([str(tmp_path / "config")])) == 1


@pytest.mark.parametrize("text", ["something else entirely", "gitdir: ", "gitdir: a\0b"])
def test_a_malformed_pointer_leads_nowhere(tmp_path, text):
    (tmp_path / ".git").write_text(text)
    assert layout.read_pointer(str(tmp_path / ".git"), "gitdir: ") is None


@pytest.mark.parametrize(
    ("authority", "words"),
    [
        ("\u00f6" * 2000 + ":80", "too long"),
        ("example.com", "no port"),
    ],
    ids=["huge", "no port"],
)
def test_a_bad_endpoint(authority, words):
    with pytest.raises(hosts.HostError, match=words):
        hosts.parse_endpoint(authority)


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("host_ports", 80.0, "expected a port"),
        ("host_ports", True, "expected a port"),
        ("host_ports", 65536, "expected a port"),
        ("hosts", "a/b", "not a path"),
        ("processes", 1.5, "whole number"),
        ("deny", "[[:vowel:]]", "not a character class"),
        ("deny", "a//b", "did you mean '/a/b'"),
        ("deny", "/", "the root itself"),
    ],
)
def test_a_bad_value_says_what_is_wrong(key, value, words):
    with pytest.raises(PolicyError, match=words):
        Policy(**{key: value})


def test_no_program_is_taken_from_or_through_a_writable_root(tmp_path, project, monkeypatch):
    build(tmp_path, "proj/bin/tool = x\nproj/hop -> ../safe\nthrough -> proj/hop\nsafe/tool = x")
    for folder in ("proj/bin", "safe"):
        (tmp_path / folder / "tool").chmod(0o755)
    monkeypatch.setenv("PATH", ":".join(str(tmp_path / name) for name in ("proj/bin", "through", "safe")))
    assert find_program("tool", [str(project)]) == str(tmp_path / "safe/tool")


def test_a_looping_path_is_not_known_to_stay_out(tmp_path, project):
    build(tmp_path, "loop -> loop")
    assert not stays_out_of([str(project)], str(tmp_path / "loop"))


@pytest.mark.parametrize("is_searched", [True, False])
def test_late_imports_come_early_if_the_project_could_shadow_them(
    tmp_path, project, monkeypatch, is_searched
):
    Guard(project).close()  # loads the guard's own modules while the search path is whole
    build(tmp_path, "library/late_module.py = ")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "library"), *[str(project)] * is_searched])
    monkeypatch.setattr(imports, "LATE_IMPORTS", ["late_module"])
    Guard(project).close()
    assert (sys.modules.pop("late_module", None) is not None) == is_searched


def test_work_trees_are_noted_under_a_lock(project):
    rulebook, seen = Rulebook(gather(project)), []
    rulebook._lock = MagicMock()
    rulebook._lock.__enter__.side_effect = lambda: seen.append(rulebook._nested)
    rulebook._lock.__exit__.side_effect = lambda *_: seen.append(rulebook._nested)
    rulebook.note_nested([f"{project}/nested"])
    assert seen == [set(), {f"{project}/nested"}]


def test_a_link_does_not_pass_for_the_mark_of_an_enclosed_agent(tmp_path, monkeypatch):
    build(tmp_path, "mark = x\nlink -> mark")
    for name, is_enclosed in (("mark", True), ("link", False)):
        monkeypatch.setattr(enclosure, "FILE", str(tmp_path / name))
        assert enclosure.is_enclosed() == is_enclosed
