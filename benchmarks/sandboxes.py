"""The peers' sandboxes, set up as pathguard's defaults are: a writable project with its secrets denied."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pathguard

PEERS = Path(__file__).resolve().parent.parent / "peers" / "node_modules"
PATHGUARD = str(Path(sys.executable).parent / "pathguard")
BARE_BUBBLEWRAP = ["bwrap", "--ro-bind", "/", "/", "--unshare-all", "--proc", "/proc", "--dev", "/dev"]
_DENIED = ("**/.env", "**/.env.*", "**/.netrc", "**/.pypirc", "**/.git-credentials", "**/id_rsa")


@contextmanager
def scratch_home() -> Iterator[Path]:
    """Not under /tmp, where Codex refuses to keep its helpers."""
    compileall.compile_dir(Path(pathguard.__file__).parent, quiet=1)  # as an installation would
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        for name in [name for name in os.environ if name.startswith("XDG_")]:
            del os.environ[name]
        os.environ["HOME"] = folder
        yield Path(folder)


def wall_time(command: Sequence[str], cwd: Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=cwd, check=True, stdin=subprocess.DEVNULL, capture_output=True)
    return time.perf_counter() - start


def sandbox_runtime(home: Path, hosts: Sequence[str] = ()) -> list[str]:
    settings = {
        "network": {"allowedDomains": list(hosts), "deniedDomains": []},
        "filesystem": {"denyRead": list(_DENIED), "allowWrite": ["."], "denyWrite": []},
    }
    (home / "srt.json").write_text(json.dumps(settings))
    return [str(PEERS / ".bin/srt"), "--settings", str(home / "srt.json")]


def codex(home: Path, *, native: bool) -> list[str]:
    (home / ".codex").mkdir(exist_ok=True)
    (home / ".codex/config.toml").write_text(
        "check_for_update_on_startup = false\n"
        'default_permissions = "project"\n'
        "[analytics]\nenabled = false\n"
        '[permissions.project.filesystem]\n":root" = "read"\n'
        '[permissions.project.filesystem.":workspace_roots"]\n"." = "write"\n'
        + "".join(f'"{pattern}" = "deny"\n' for pattern in _DENIED)
    )
    program = next(PEERS.glob("@openai/codex-linux-*/vendor/*/bin/codex")) if native else PEERS / ".bin/codex"
    return [str(program), "sandbox", "--"]
