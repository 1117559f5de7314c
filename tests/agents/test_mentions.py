"""The statement that shows a script's commands to the agent's own rules."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathguard.agents.hooks.mentions import mention


@pytest.mark.parametrize(
    ("script", "commands"),
    [
        ("git push origin 'my branch'", "git push origin 'my branch'"),
        ("a && b | c; a\nd &", "a || b || c || d"),
        ("X=1 make -j2 >log 2>&1 <in all", "make -j2 all"),
        ("for f in *; do rm $f; done", "rm '$f'"),
        ("if ! a; then (b); else { c; }; fi", "a || b || c"),
        ('echo "$(rm x)" `mv y z`', "echo '$(rm x)' || mv y z || rm x"),
        ("cat <<'E' >f\nrm it's\nE\nls # rm x", "cat || ls"),
        ("git \\\n  push", "git push"),
    ],
)
def test_each_command_is_named(script, commands):
    assert mention(script) == f"true || {commands}; "


PIECES = ["echo x", "a", "fi", "time", "$(", "<<E", "E", *" \n\t;&|()<>{}`'\"\\#!=$"]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_it_never_acts_or_swallows_what_follows(tmp_path_factory, script):
    line = mention(script) + "echo end"
    done = subprocess.run(["bash", "-c", line], cwd=tmp_path_factory.getbasetemp(), capture_output=True)
    assert (done.stdout, done.stderr) == (b"end\n", b"")


@pytest.mark.parametrize(("has_aliases", "output"), [(False, "ran\n"), (True, "")])
def test_no_half_of_an_alias_runs(has_aliases, output):
    line = f"shopt -s expand_aliases; alias up='cd .. && echo ran'\n{mention('up', has_aliases=has_aliases)}"
    assert subprocess.run(["bash", "-c", line], capture_output=True, text=True).stdout == output
