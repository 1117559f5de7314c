"""Hard links in the roots, through which a command's write would land outside if there were no broker."""

import os
import stat
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_UV_CURE = "Reinstall as copies: `UV_LINK_MODE=copy uv sync --reinstall`."
_CURES = {
    "node_modules": "Remove it, then install copies: `pnpm install --package-import-method=copy`.",
    ".venv": _UV_CURE,
    "venv": _UV_CURE,
    ".git": "Clone with `git clone --no-hardlinks`.",
}
_GENERAL_CURE = "Replace each with a copy: `cp -p FILE FILE.new && mv FILE.new FILE`."


class HardLinks(NamedTuple):
    folder: str
    files: int
    example: str
    cure: str


def find_hard_links(roots: list[str]) -> list[HardLinks]:
    """Files with more names than the roots hold, by the folder whose cure they share."""
    names: dict[tuple[int, int], dict[str, str]] = {}
    totals: dict[tuple[int, int], int] = {}
    for root in roots:
        for path, status in _files_below(root):
            if status.st_nlink > 1:
                names.setdefault((status.st_dev, status.st_ino), {})[path] = root
                totals[status.st_dev, status.st_ino] = status.st_nlink
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for file, paths in names.items():
        if len(paths) < totals[file]:
            path, root = min(paths.items())
            parts = Path(path).relative_to(root).parts[:-1]
            depth = next((index + 1 for index, part in enumerate(parts) if part in _CURES), 0)
            folder = os.path.join(root, *parts[:depth])
            counts[folder] += 1
            examples[folder] = min(path, examples.get(folder, path))
    return [
        HardLinks(folder, count, examples[folder], _CURES.get(os.path.basename(folder), _GENERAL_CURE))
        for folder, count in sorted(counts.items())
    ]


def _files_below(root: str) -> Iterator[tuple[str, os.stat_result]]:
    pending = [root]
    while pending:
        try:
            with os.scandir(pending.pop()) as listing:
                entries = list(listing)
        except OSError:
            continue
        for entry in entries:
            try:
                status = entry.stat(follow_symlinks=False)
            except OSError:
                continue
            if stat.S_ISDIR(status.st_mode):
                pending.append(entry.path)
            elif stat.S_ISREG(status.st_mode):
                yield entry.path, status
