"""Small trees described in text, and snapshots to compare them by."""

import os
import stat
from pathlib import Path


def build(base: Path, text: str) -> Path:
    """Make one entry for each line of `text`, with any folders above it, and return `base`.

    d/                a folder
    f.txt = content   a file
    l -> target       a link; {T} in the target stands for `base`
    p |               a FIFO
    """
    for line in filter(None, map(str.strip, text.splitlines())):
        name, is_file, content = f"{line} ".partition(" = ")
        if not is_file:
            name, is_link, target = line.removesuffix(" |").partition(" -> ")
        path = base / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if is_file:
            path.write_bytes(os.fsencode(content[:-1]))
        elif is_link:
            os.symlink(target.replace("{T}", str(base)), path)
        elif line.endswith(" |"):
            os.mkfifo(path)
        elif line.endswith("/"):
            path.mkdir(exist_ok=True)
        else:
            raise ValueError(f"not a tree entry: {line!r}")
    return base


def snapshot(path) -> dict[str, tuple[str, bytes | str | None]]:
    """Map each relative name, and ".", to its mode as `ls` shows it and its bytes or link target.

    No link is followed. What its owner may not read is opened up for a moment.
    """
    found = {}
    closed = []
    pending = [(".", os.fspath(path))]
    while pending:
        name, full = pending.pop()
        mode = os.lstat(full).st_mode
        needed = 0o500 if stat.S_ISDIR(mode) else 0o400
        if not stat.S_ISLNK(mode) and mode & needed != needed:
            os.chmod(full, stat.S_IMODE(mode) | needed)
            closed.append((full, stat.S_IMODE(mode)))
        content = None
        if stat.S_ISDIR(mode):
            prefix = "" if name == "." else f"{name}/"
            pending += [(prefix + child, f"{full}/{child}") for child in os.listdir(full)]
        elif stat.S_ISLNK(mode):
            content = os.readlink(full)
        elif stat.S_ISREG(mode):
            with open(full, "rb") as file:
                content = file.read()
        found[name] = (stat.filemode(mode), content)
    for full, mode in reversed(closed):
        os.chmod(full, mode)
    return found
