import os

import pytest

from pathguard import Guard, Journal, Tools


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_undo_makes_no_program_that_runs_as_root(tmp_path):
    program = tmp_path / "program"
    program.write_text("#!/bin/sh\n")
    os.chown(program, 65534, 65534)
    program.chmod(0o6755)
    with Guard(tmp_path) as guard, Journal(guard) as journal:
        Tools(guard, journal=journal).call("delete_file", {"path": "program"})
        journal.undo()
    assert (program.stat().st_uid, program.stat().st_mode & 0o7777) == (0, 0o755)
