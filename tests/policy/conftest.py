import shutil
import subprocess

import pytest

from pathguard import Guard


@pytest.fixture
def project(tmp_path):
    (tmp_path / "proj").mkdir()
    return tmp_path / "proj"


@pytest.fixture
def reason(project):
    """Why a fresh guard refuses a path, or None if it allows it."""

    def ask(path, access="read", policy=None, *, root=project, load=True):
        with Guard(root, policy, load=load) as guard:
            return guard.check(path, access).reason

    return ask


@pytest.fixture
def git(project, monkeypatch):
    """Runs git in the project, which is a new repository, and returns its output."""
    if shutil.which("git") is None:
        pytest.skip("needs git")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")

    def run(*arguments, input=None):
        done = subprocess.run(["git", *arguments], cwd=project, input=input, capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr  # 1 is "nothing matched"
        return done.stdout

    run("init", "-q")
    return run
