import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from pathguard import Guard, Journal, Policy, Tools
from pathguard.base.state import project_state
from pathguard.guard.beneath import Owned
from support.command import pathguard
from support.project import Project
from support.trees import snapshot


class Journaled(Project):
    def __init__(self, top):
        self._held = ExitStack()
        super().__init__(top)

    def open(self, *, limits=None, **policy):
        self.close()
        self.guard = self._held.enter_context(Guard(self.root, Policy(**policy)))
        self.journal = self._held.enter_context(Journal(self.guard, **limits or {}))
        self.tools = Tools(self.guard, journal=self.journal)

    def close(self):
        self._held.close()

    @property
    def database(self):
        with Owned(os.open(self.root, os.O_PATH)) as folder:
            return Path(project_state(str(self.root), folder), "journal.sqlite")

    def stored_files(self):
        state = self.database.parent
        return [path for path in (*state.glob("journal.*"), *state.glob("journal.*/*")) if path.is_file()]

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in self.stored_files())

    def tree(self):
        return snapshot(self.root)

    def write(self, path, content):
        return self.ok("write_file", path=path, content=content)

    def cli(self, *arguments, status=0):
        done = pathguard(*arguments, cwd=self.root, input="")
        assert done.returncode == status, done
        assert "Traceback" not in done.stderr
        return done.stderr if status else done.stdout


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # only a power cut would show it, and it is slow
    made = Journaled(tmp_path.resolve())
    yield made
    made.close()
