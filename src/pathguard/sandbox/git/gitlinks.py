"""The nested repositories that an index names. `git status` enters each, wherever it lies."""

import os

from pathguard.base.ctimes import stamp_of
from pathguard.policy.gitconfig import git_folders
from pathguard.sandbox.git.index import indexes_of, read_index, shared_names


class Gitlinks:
    def __init__(self) -> None:
        self._known: dict[str, tuple[object, list[str]]] = {}

    def of(self, work_tree: str, *, may_be_forged: bool) -> list[str]:
        """Their canonical paths. Raises UnusableIndex if they cannot all be known."""
        folder, common = git_folders(work_tree)
        files = (f"{folder}/{name}" for name in ("index", *shared_names(folder)))
        stamps = [*(stamp_of(path, follow_symlinks=False) for path in files), stamp_of(f"{common}/config")]
        known_stamps, names = self._known.get(work_tree, (None, []))
        if known_stamps != stamps:
            own, *shared = indexes_of(read_index(folder), folder, common)
            found = own.gitlinks(may_be_forged=may_be_forged)
            for index in shared:
                linked = index.gitlinks(may_be_forged=may_be_forged)
                found += [name for name, _, _ in index.entries] if b"" in found else linked
            names = [os.fsdecode(name) for name in found if name]
            self._known[work_tree] = stamps, names
        paths = (f"{work_tree}/{name}" for name in names)
        return [path for path in paths if os.path.lexists(f"{path}/.git") and os.path.realpath(path) == path]
