import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from pathguard import Guard, Journal, Policy, Sandbox, Tools
from pathguard.journal.api import ledger_of
from pathguard.sandbox.supervisor import landlock
from support import needs
from support.command import PATHGUARD, pathguard
from support.differences import NEEDING_A_HOST, NEEDING_NAMESPACES, is_among
from support.trees import build, snapshot

PYTHON = "/usr/bin/python3"  # the tests' own may lie in the real home, which the sandbox does not show
IN_A_CONTAINER = bool(os.environ.get("PATHGUARD_TEST_CONTAINER"))  # see support/container.py
PATIENCE_SECONDS = int(os.environ.get("PATHGUARD_TEST_PATIENCE", "60"))  # more under emulation
NAMESPACES = pytest.param("namespaces", marks=needs("bwrap", PYTHON))
LANDLOCK = pytest.param(
    "landlock",
    marks=[needs(PYTHON), pytest.mark.skipif(landlock.abi() < landlock.MINIMUM_ABI, reason="needs Landlock")],
)


def pytest_collection_modifyitems(items):
    def is_left_out(item):
        values = getattr(item, "callspec", None) and item.callspec.params.values()
        is_landlocked = "landlock" in (values or ())
        if IN_A_CONTAINER and (not is_landlocked or is_among(NEEDING_A_HOST, item.nodeid)):
            return True
        return is_landlocked and is_among(NEEDING_NAMESPACES, item.nodeid)

    items[:] = [item for item in items if not is_left_out(item)]


class Bench:
    """A scratch project beside a folder that is no root, and ways to run things in it."""

    def __init__(self, top, backend, stack):
        self.top = build(top, "proj/\nout/s.txt = MARK")
        self.root = top / "proj"
        self.backend = backend
        self._stack = stack
        self._sandbox = None

    def build(self, text):
        build(self.root, text.replace("{T}", str(self.top)))

    def clear(self, folder=None):
        for entry in (folder or self.root).iterdir():
            shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()

    def open(self, root=None, *, waive=(), **policy):
        self.guard = self._stack.enter_context(Guard(root or self.root, Policy(**policy)))
        self._sandbox = self._stack.enter_context(Sandbox(self.guard, backend=self.backend, waive=waive))
        return self._sandbox

    @property
    def sandbox(self):
        return self._sandbox or self.open()

    def run(self, command, **options):
        return self.sandbox.run(command, text=True, **options)

    def ok(self, command, **options):
        result = self.run(command, **options)
        assert (result.returncode, result.denials) == (0, ()), result
        return result.stdout

    def unconfined(self, command, cwd=None):
        argv = ["bash", "-c", command] if isinstance(command, str) else command
        done = subprocess.run(argv, cwd=cwd or self.root, input="", capture_output=True, text=True)
        assert done.returncode == 0, done
        return done.stdout

    def stops(self, probe):
        """The probe fails in the sandbox, though it works outside."""
        result = self.run(probe)
        assert result.returncode not in (0, 126, 127), result
        assert "MARK" not in result.stdout
        self.unconfined(probe)
        return result

    def paused(self, then="true"):
        """A command that is running, and goes on with `then` once `resume` is called."""
        process = self.sandbox.start(f"touch ready; until rm go 2>&-; do sleep .01; done; {then}", text=True)
        self.until((self.root / "ready").exists)
        (self.root / "ready").unlink()
        return process

    def resume(self, process):
        (self.root / "go").touch()
        return process.wait(PATIENCE_SECONDS)

    def with_a_secret(self):
        """Under Landlock, only a command that starts beside a denied file can have later ones hidden."""
        self.build("elsewhere/.netrc = MARK")
        return self

    def with_every_open_brokered(self):
        """Under Landlock. Settings above the project do that, and leave the project as it is."""
        (self.top / ".mise.toml").touch()
        return self

    def set_aside(self):
        """Each thing that is kept in the state folder, by the name that it was meant to have."""
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        return {
            os.path.relpath(json.loads(note.read_text())["path"], self.root): note.with_name("item")
            for note in sorted(state.glob("pathguard/projects/*/aside/*/note.json"))
            if os.path.lexists(note.with_name("item"))
        }

    def cli(self, *arguments, **options):
        """`pathguard run` and its kin, in the project. Landlock's standing notice is left out."""
        options.setdefault("stdin", subprocess.DEVNULL)
        done = pathguard(*self._with_flags(arguments), cwd=self.root, **options)
        if self.backend == "landlock" and isinstance(done.stderr, str):
            done.stderr = re.sub(
                r"pathguard: not enforced here: the Landlock (?!.*no broker).*\n", "", done.stderr
            )
        return done

    def start_cli(self, *arguments, **options):
        return subprocess.Popen([*PATHGUARD, *self._with_flags(arguments)], cwd=self.root, **options)

    def _with_flags(self, arguments):
        backend = ["--backend", self.backend] if arguments[0] in ("run", "serve", "agent") else []
        return [arguments[0], "--root", str(self.root), *backend, *arguments[1:]]

    def is_held(self, name="lock"):
        """Whether any process has this file's lock, which shows life across process namespaces."""
        with open(self.root / name) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def host_program(self, code):
        """A separate pathguard process, in which `sandbox` is open on the project."""
        start = "import pathguard as p\nsandbox = p.Sandbox(p.Guard({!r}), backend={!r})\n"
        return [sys.executable, "-c", start.format(str(self.root), self.backend) + textwrap.dedent(code)]

    @staticmethod
    def python(code, *arguments):
        return [PYTHON, "-S", "-c", textwrap.dedent(code), *map(str, arguments)]

    @staticmethod
    def until(condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.005)


class Journaled(Bench):
    """Its commands and tools share a journal."""

    def open(self, *, limits=None, **policy):
        self.guard = self._stack.enter_context(Guard(self.root, Policy(**policy)))
        self.journal = self._stack.enter_context(Journal(self.guard, **limits or {}))
        self.tools = Tools(self.guard, journal=self.journal)
        sandbox = Sandbox(self.guard, backend=self.backend, journal=self.journal)
        self._sandbox = self._stack.enter_context(sandbox)
        self.state = Path(ledger_of(self.journal).store.state)
        return self._sandbox

    def tree(self):
        return snapshot(self.root)

    def last(self):
        return self.journal.log(limit=1)[0]

    def vault(self):
        return sorted((self.state / "journal.kept").iterdir())

    def stored_bytes(self):
        paths = (*self.state.glob("journal.*"), *self.state.glob("journal.*/*"))
        return b"".join(path.read_bytes() for path in paths if path.is_file())

    def says(self, *arguments, status=0):
        """What the command line prints."""
        done = self.cli(*arguments)
        assert done.returncode == status, done
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr


@pytest.fixture
def bench_on(tmp_path, home, monkeypatch):
    folders = [os.path.dirname(path) for path in map(shutil.which, ("node", "java", "bwrap")) if path]
    monkeypatch.setenv("PATH", os.pathsep.join(dict.fromkeys(["/usr/bin", "/bin", *folders])))
    for name in ("VIRTUAL_ENV", "PYENV_ROOT", "PYENV_VERSION", "NVM_DIR", "RUSTUP_HOME", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    (home / ".gitconfig").write_text(
        "[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = main\n"
    )
    with ExitStack() as stack:

        def bench_on(backend, kind=Bench):
            bench = kind(tmp_path.resolve(), backend, stack)
            return bench.with_every_open_brokered() if IN_A_CONTAINER else bench

        yield bench_on


@pytest.fixture(params=[NAMESPACES, LANDLOCK])
def either(request, bench_on):
    """For what both backends promise."""
    return bench_on(request.param)


@pytest.fixture(params=[NAMESPACES, LANDLOCK])
def kept(request, bench_on):
    """With a journal."""
    (bench := bench_on(request.param, Journaled)).open()
    return bench


@pytest.fixture(params=[LANDLOCK])
def landlocked(request, bench_on):
    return bench_on(request.param)
