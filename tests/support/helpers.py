"""Finding the helper processes of a running command."""

import os
from pathlib import Path


def helper_named(name, bench):
    """The one that serves the bench's running command."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.path.samefile(process / "cwd", bench.root) and (process / "comm").read_text() == "bash\n":
                while (process / "comm").read_text() != f"{name}\n":
                    process = Path("/proc", (process / "stat").read_text().rpartition(")")[2].split()[1])
                return int(process.name)
        except OSError:
            continue
    raise LookupError(name)
