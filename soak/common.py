"""What the soak scripts share. Importing it puts the tests' `support` package on the path."""

import os
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
sys.stdout.reconfigure(line_buffering=True)

_STARTED = time.monotonic()
_SETTINGS = ("XDG_", "GIT_", "CLAUDE_", "CODEX_", "GEMINI_", "CURSOR_")


@contextmanager
def scratch(*, in_memory=True):
    """A scratch folder that holds a scratch home, so that the user's own settings are never used."""
    parent = "/dev/shm" if in_memory and os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="pathguard-soak-", dir=parent) as folder:
        top = Path(folder).resolve()
        (top / "home").mkdir()
        os.environ["HOME"] = str(top / "home")
        for name in [name for name in os.environ if name.startswith(_SETTINGS)]:
            del os.environ[name]
        yield top


def finish(failures):
    for failure in failures:
        print(f"FAILED: {failure}")
    print(f"{'Failed' if failures else 'Passed'} in {time.monotonic() - _STARTED:.0f} s")
    sys.exit(bool(failures))
