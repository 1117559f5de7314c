"""What protected names lead to: a link's target, git's hooks folder and its included files."""

import os
from collections.abc import Iterable

from pathguard.base.ctimes import stamp_of
from pathguard.base.display import quoted
from pathguard.base.errors import PolicyError
from pathguard.base.links import trail
from pathguard.base.locations import config_file, config_folder, state_folder
from pathguard.base.paths import upward
from pathguard.policy import gitconfig
from pathguard.policy.rules import Place, Rules

MAX_SEARCHED_FOLDERS = 20_000  # for links, below each protected top-level name


def own_files() -> tuple[list[str], list[str]]:
    """Where pathguard's configuration and state really are, and the links on the way there."""
    trails = [trail(path) for path in (config_folder(), config_file(), state_folder())]
    return [way[-1] for way in trails], [link for way in trails for link in way[:-1]]


class Pointers:
    """One search of the writable roots, which knows when it is out of date."""

    def __init__(self, rules: Rules, nested_work_trees: Iterable[str] = ()) -> None:
        self.targets: dict[str, str] = {}  # each with the protected name that leads to it
        self._stamps: dict[str, object] = {}
        for root in rules.roots.values():
            if root.writable:
                self._search_top(rules.place(root.path, True))
                self._search_git(root.path, rules)
        for work_tree in nested_work_trees:
            self._search_git(work_tree, rules)

    def is_current(self) -> bool:
        return all(stamp_of(path) == stamp for path, stamp in self._stamps.items())

    def _depend_on(self, path: str) -> None:
        self._stamps.setdefault(path, stamp_of(path))

    def _follow(self, path: str, origin: str) -> str | None:
        """Protect what `path` leads to, and return it if it is new."""
        way = trail(path)
        is_new = way[-1] not in self.targets
        for step in way:
            self._depend_on(os.path.dirname(step))
            self.targets.setdefault(step, origin)
        return way[-1] if is_new else None

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        self._depend_on(folder)
        try:
            with os.scandir(folder) as entries:
                return [entry for entry in entries if entry.is_symlink() or entry.is_dir()]
        except OSError:
            return []

    def _search_top(self, root: Place) -> None:
        for entry in self._entries(root.path):
            if entry.name != ".git" and root.child(entry.name, True).protected:
                self._search_links(entry.path, entry.name, root.child(entry.name, True))

    def _search_links(self, top: str, origin: str, place: Place | None = None) -> None:
        """Follow `top` if it is a link, and every link below it that is still protected."""
        real_top = self._follow(top, origin) if os.path.islink(top) else top
        folders = [(real_top, place)] if real_top else []
        for folder, folder_place in folders:
            for entry in self._entries(folder):
                child = folder_place.child(entry.name, True) if folder_place else None
                if child and not child.protected:
                    continue
                below = self._follow(entry.path, origin) if entry.is_symlink() else entry.path
                if below:
                    folders.append((below, child))
            if len(folders) > MAX_SEARCHED_FOLDERS:
                raise PolicyError(
                    f"{quoted(top)} is protected and holds over {MAX_SEARCHED_FOLDERS:,} folders, too many "
                    "to search for links. Protect only the parts that need it, or make it a read-only root."
                )

    def _search_git(self, root: str, rules: Rules) -> None:
        work_tree = next((up for up in upward(root) if os.path.lexists(os.path.join(up, ".git"))), None)
        if work_tree is None:
            return
        own, common = gitconfig.git_folders(work_tree)
        local = [os.path.join(common, "config"), os.path.join(own, "config.worktree")]
        hooks = os.path.join(common, "hooks")
        for path in (own, common, hooks, *local):
            if ".git" not in trail(path)[-1].split("/") or os.path.islink(path):
                self._follow(path, ".git")
        self._search_links(hooks, ".git/hooks")
        config_files = [*gitconfig.user_config_files(), *local]
        for path in config_files:
            self._depend_on(path)
        for setting in gitconfig.read_with_includes(config_files):
            if included := gitconfig.included_file(setting):
                self._depend_on(included)
                self._follow(included, "git's include.path")
            elif setting.name == "core.hookspath" and setting.value:
                origin = "git's core.hooksPath"
                path = os.path.join(work_tree, os.path.expanduser(setting.value))
                if (real := trail(path)[-1]) in (
                    work_tree,
                    *rules.roots,
                ):  # which cannot be protected as a whole
                    for hook in gitconfig.HOOKS:
                        self._follow(os.path.join(real, hook), origin)
                elif folder := self._follow(path, origin):
                    self._search_links(folder, origin)
