"""Questions about a work tree's files, which git answers from its index."""

import os
from collections.abc import Iterable

from pathguard.base.ctimes import stamp_of
from pathguard.base.paths import upward
from pathguard.git.layout import git_folder_of
from pathguard.git.program import Git

_NAMES_AT_ONCE = 500


def work_tree_of(path: str) -> str | None:
    return next((folder for folder in upward(path) if os.path.lexists(f"{folder}/.git")), None)


class Indexes:
    def __init__(self, git: Git) -> None:
        self._git = git
        self._known: dict[str, tuple[object, set[str]]] = {}

    def tracked(self, paths: Iterable[str]) -> set[str]:
        """Those that git may track, or track something below. If git cannot say, all do."""
        names: dict[str, list[str]] = {}
        for path in paths:
            if work_tree := work_tree_of(os.path.dirname(path)):
                names.setdefault(work_tree, []).append(os.path.relpath(path, work_tree))
        return {os.path.join(tree, name) for tree in names for name in self._tracked_in(tree, names[tree])}

    def _tracked_in(self, work_tree: str, names: list[str]) -> set[str]:
        folder = git_folder_of(work_tree)
        if (stamp := stamp_of(f"{folder}/index")) is None:
            return set()
        question, found = self._known.get(work_tree, (None, set()))
        if question != (stamp, names):
            found = set()
            for start in range(0, len(names), _NAMES_AT_ONCE):
                some = names[start : start + _NAMES_AT_ONCE]
                words = "--literal-pathspecs", "ls-files", "-z", "--", *some
                status, listing = self._git.ask(*words, git_folder=folder, work_tree=work_tree)
                listed = {way[1:] for name in listing.split("\0") for way in upward(f"/{name}")}
                found.update(listed.intersection(some) if status == 0 else some)
            self._known[work_tree] = (stamp, names), found
        return found

    def would_add(self, path: str) -> bool:
        """Whether `git add -A` may take this file in, since it is tracked or not ignored."""
        if (work_tree := work_tree_of(os.path.dirname(path))) is None:
            return False
        words = "check-ignore", "-q", "--", f"./{os.path.relpath(path, work_tree)}"
        return self._git.ask(*words, git_folder=git_folder_of(work_tree), work_tree=work_tree).status != 0
