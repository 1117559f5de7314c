"""The journal is opened while the walls are built, and the command still waits for it."""

import pytest

PROBE = ["--", "sh", "-c", "echo ran"]


@pytest.mark.parametrize("flags", [[], ["--no-broker"]])
def test_nothing_runs_if_the_journal_cannot_be_opened(kept, flags):
    kept.journal.close()
    (kept.state / "journal.sqlite").write_text("not a database, and long enough to be taken for one" * 10)
    done = kept.cli("run", *flags, *PROBE)
    assert (done.returncode, done.stdout, "It is damaged" in done.stderr) == (125, "", True)
    assert kept.cli("run", "--no-journal", *flags, *PROBE).stdout == "ran\n"


def test_a_command_that_is_refused_before_its_start_is_recorded(kept):
    assert kept.cli("run", "--cwd", "../out", *PROBE).returncode == 125
    assert (kept.last().kind, kept.last().note) == ("command", "not run to its end")
