"""Running the real command line."""

import subprocess
import sys

PATHGUARD = [sys.executable, "-I", "-m", "pathguard"]


def pathguard(*arguments, cwd=None, **options):
    options.setdefault("text", True)
    return subprocess.run([*PATHGUARD, *map(str, arguments)], cwd=cwd, capture_output=True, **options)
