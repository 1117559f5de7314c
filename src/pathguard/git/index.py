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
        self._known: dict[str, tuple[object, dict[str, str]]] = {}

    def tracked(self, paths: Iterable[str]) -> dict[str, str]:
        """Those that git may track, or track something below. If git cannot say, all do.

        Each comes with the name of its object, if it is a regular file that has one.
        """
        names: dict[str, list[str]] = {}
        for path in paths:
            if work_tree := work_tree_of(os.path.dirname(path)):
                names.setdefault(work_tree, []).append(os.path.relpath(path, work_tree))
        found = ((tree, *entry) for tree in names for entry in self._tracked_in(tree, names[tree]).items())
        return {os.path.join(tree, name): blob for tree, name, blob in found}

    def _tracked_in(self, work_tree: str, names: list[str]) -> dict[str, str]:
        folder = git_folder_of(work_tree)
        if (stamp := stamp_of(f"{folder}/index")) is None:
            return {}
        question, found = self._known.get(work_tree, (None, {}))
        if question != (stamp, names):
            found = {}
            for start in range(0, len(names), _NAMES_AT_ONCE):
                some = names[start : start + _NAMES_AT_ONCE]
                words = "--literal-pathspecs", "ls-files", "--stage", "-z", "--", *some
                status, listing = self._git.ask(*words, git_folder=folder, work_tree=work_tree)
                listed = _with_folders(listing) if status == 0 else dict.fromkeys(some, "")
                found |= {name: listed[name] for name in some if name in listed}
            self._known[work_tree] = (stamp, names), found
        return found

    def would_add(self, path: str) -> bool:
        """Whether `git add -A` may take this file in, since it is tracked or not ignored."""
        if (work_tree := work_tree_of(os.path.dirname(path))) is None:
            return False
        words = "check-ignore", "-q", "--", f"./{os.path.relpath(path, work_tree)}"
        return self._git.ask(*words, git_folder=git_folder_of(work_tree), work_tree=work_tree).status != 0


def _with_folders(listing: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for entry in listing.split("\0")[:-1]:
        details, _, name = entry.partition("\t")
        mode, blob, stage = details.split()
        found |= {way[1:]: "" for way in upward(f"/{name}")}
        found[name] = blob if mode.startswith("100") and stage == "0" else ""
    return found
