import subprocess

import pytest

from support.command import PATHGUARD


@pytest.fixture
def write(home):
    def write(name, text, mode=0o644):
        (path := home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        path.chmod(mode)
        return path

    return write


@pytest.fixture
def after_mounting(either):
    """Run a command through the command line, on a machine that has these mounts."""

    def run(mounts, command):
        wrapper = ["unshare", "-Urm", "sh", "-ec", f'{mounts}; exec "$@"', "sh"]
        argv = [*wrapper, *PATHGUARD, "run", "--backend", "namespaces", "--", "sh", "-ec", command]
        return subprocess.run(argv, cwd=either.root, input="", capture_output=True, text=True)

    return run
