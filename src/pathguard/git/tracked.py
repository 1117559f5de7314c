"""Whether git tracks a name, for callers that ask about many."""

import os
from bisect import bisect_left
from contextlib import suppress

from pathguard.git.layout import git_folder_of
from pathguard.git.program import Git


class TrackedNames:
    """Each index is read once, when it is first needed, so use one object for one walk."""

    def __init__(self, git: Git) -> None:
        self._git = git
        self._sorted_names: dict[str, list[str]] = {}
        self.unreadable: list[str] = []  # the work trees that git would not list, where nothing counts

    def includes(self, work_tree: str, path: str) -> bool:
        """Whether the canonical `path` is tracked, or something below it is."""
        if work_tree not in self._sorted_names:
            self._sorted_names[work_tree] = self._listed(work_tree)
        names, start = self._sorted_names[work_tree], path[len(work_tree) :].lstrip("/") + "/"
        at = bisect_left(names, start)
        return at < len(names) and names[at].startswith(start)

    def _listed(self, work_tree: str) -> list[str]:
        """Each name ends in a slash, so that one look finds a file or what is in a folder."""
        folder = git_folder_of(work_tree)
        if not os.path.isfile(f"{folder}/index"):
            return []
        with suppress(OSError):
            status, listing = self._git.ask("ls-files", "-z", git_folder=folder, work_tree=work_tree)
            if status == 0:
                return sorted(listing.replace("\0", "/\0").split("\0"))
        self.unreadable.append(work_tree)
        return []
