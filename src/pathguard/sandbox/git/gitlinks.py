"""The nested repositories that an index names. `git status` enters each, wherever it lies."""

import os

from pathguard.policy.ctimes import UNSETTLED, settled_ctime
from pathguard.policy.gitconfig import git_folders
from pathguard.sandbox.git.index import indexes_of, read_index


class Gitlinks:
    def __init__(self) -> None:
        self._known: dict[str, tuple[tuple[int, int], list[str]]] = {}

    def of(self, work_tree: str) -> list[str]:
        """Their canonical paths."""
        folder, common = git_folders(work_tree)
        try:
            status = os.lstat(f"{folder}/index")
        except OSError:
            return []
        stamp, names = self._known.get(work_tree, (None, []))
        if stamp != (status.st_ino, status.st_ctime_ns) or settled_ctime(status) == UNSETTLED:
            stamp = status.st_ino, settled_ctime(status)
            names = [
                name for index in indexes_of(read_index(folder), folder, common) for name in index.gitlinks()
            ]
            self._known[work_tree] = stamp, names
        return [path for name in names if os.path.realpath(path := f"{work_tree}/{name}") == path]
