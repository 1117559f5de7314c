"""The system's git, and a newer one for what only that can do."""

import os
import shutil
import subprocess

import pytest

from support.manual import TOP

NEWEST = TOP / "peers/git/bin"  # where `.ci/recent-git` puts one, if it can


def use_git(which, monkeypatch):
    if which == "system":
        return
    if shutil.which("git", path=NEWEST):
        monkeypatch.setenv("PATH", f"{NEWEST}:{os.environ['PATH']}")
    elif b"migrate" not in subprocess.run(["git", "refs", "-h"], capture_output=True).stdout:
        pytest.skip("there is no git with `git refs migrate` here")
