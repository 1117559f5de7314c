import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A scratch home, so that no test reads or writes the user's own settings."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    for name in list(os.environ):
        if name.startswith(("XDG_", "GIT_", "CLAUDE_", "CODEX_", "GEMINI_", "CURSOR_")) or name in (
            "NO_COLOR",
            "FORCE_COLOR",
        ):
            monkeypatch.delenv(name)
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every program that a test needs, so there a missing one is a failure."""
    report = yield
    if report.skipped and os.environ.get("PATHGUARD_TEST_ALL") and "needs " in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"skipped, though PATHGUARD_TEST_ALL is set: {report.longrepr}"
    return report
