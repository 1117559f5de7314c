"""In a container, process 1 is often a program that reaps nothing. There, each orphan stays a zombie."""

import subprocess
import sys

from support import needs
from support.command import PATHGUARD

ADOPTER = """
import ctypes, os, sys
from pathguard import Guard, Sandbox

ctypes.CDLL(None).prctl(36, *map(ctypes.c_ulong, (1, 0, 0, 0)))  # PR_SET_CHILD_SUBREAPER
with Guard(sys.argv[1]) as guard, Sandbox(guard, backend=sys.argv[2]) as sandbox:
    for _ in range(10):
        sandbox.run(["true"])
try:
    sys.exit(f"an orphan is left: {os.waitpid(-1, os.WNOHANG)}")
except ChildProcessError:
    pass
"""


def test_no_helper_is_orphaned(either):
    command = [sys.executable, "-c", ADOPTER, either.root, either.backend]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@needs("unshare")
def test_run_leaves_nothing_to_a_containers_first_process(either):
    first = "import os, subprocess, sys; subprocess.run(sys.argv[1:], check=True); os.wait()"
    container = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", sys.executable, "-c", first]
    run = [*PATHGUARD, "run", "--backend", either.backend, "--", "true"]
    done = subprocess.run([*container, *run], cwd=either.root, input="", capture_output=True, text=True)
    assert "ChildProcessError" in done.stderr
