"""What protected names lead to: a link's target, and all that git's folders and settings name."""

import os
from collections.abc import Iterable

from pathguard.base.ctimes import stamp_of
from pathguard.base.display import quoted
from pathguard.base.errors import PolicyError
from pathguard.base.links import trail
from pathguard.base.locations import config_file, config_folder, state_folder
from pathguard.base.paths import contains
from pathguard.git import layout, notes, targets
from pathguard.git.config import Configs, Setting, included_file, last_value
from pathguard.git.index import work_tree_of
from pathguard.policy.rules import Place, Pointed, Rules

MAX_SEARCHED_FOLDERS = 20_000  # for links, below each protected name


class OwnFiles:
    """Where pathguard's configuration and state really are, and the links on the way there."""

    def __init__(self) -> None:
        trails = [trail(path) for path in (config_folder(), config_file(), state_folder())]
        self.paths = [way[-1] for way in trails]
        self.links = [link for way in trails for link in way[:-1]]
        self.config, _, self.state = self.paths


def work_tree_for(git_folder: str, settings: list[Setting]) -> str:
    """Where git runs when it uses this folder, and so where the relative paths in its settings start."""
    if tree := last_value(settings, "core.worktree"):
        return os.path.normpath(os.path.join(git_folder, tree))
    folder, name = os.path.split(git_folder)
    return folder if name == ".git" else git_folder


def possible_configs_of(git_folder: str) -> list[str]:
    """With the one that a linked worktree will share, since its `commondir` may be yet to come."""
    above, name = os.path.split(os.path.dirname(git_folder))
    shared = [f"{above}/config"] if name == "worktrees" else []
    return list(dict.fromkeys([*shared, *layout.config_files_of(git_folder)]))


class Pointers:
    """One search of the writable roots, which knows when it is out of date.

    It starts at each root, and at the `nested` folders, which hold a repository or other protected names.
    """

    def __init__(self, rules: Rules, configs: Configs, nested: Iterable[str] = ()) -> None:
        self.found = Pointed.nothing()
        self._stamps: dict[str, object] = {}
        self._writable = [root.path for root in rules.roots.values() if root.writable]
        self._depend_on(notes.folder())
        self._former_remotes = {path: names for path, names in notes.read().items() if self._is_inside(path)}
        pending = [(folder, "") for folder in self._former_remotes]
        for folder in (*self._writable, *filter(os.path.isdir, nested)):
            self._search_top(rules.place(folder, True))
            if work_tree := work_tree_of(folder):
                pending.append((self._search_work_tree(work_tree, is_kept=folder in rules.roots), work_tree))
        self._search_repositories(pending, configs)

    def is_current(self) -> bool:
        return all(stamp_of(path) == stamp for path, stamp in self._stamps.items())

    def _depend_on(self, path: str) -> None:
        self._stamps.setdefault(path, stamp_of(path))

    def _is_inside(self, path: str) -> bool:
        return any(contains(root, path) for root in self._writable)

    def _protect_way(self, path: str, origin: str) -> str:
        """Protect the links on the way along `path`, and return where it ends."""
        *links, end = trail(path)
        for step in (*links, end):
            self._depend_on(os.path.dirname(step))
        for link in links:
            self.found.protected.setdefault(link, origin)
        return end

    def _follow(self, path: str, origin: str) -> str | None:
        """Protect what `path` leads to, and return it if it is new."""
        is_new = (end := self._protect_way(path, origin)) not in self.found.protected
        self.found.protected.setdefault(end, origin)
        return end if is_new else None

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        self._depend_on(folder)
        try:
            with os.scandir(folder) as entries:
                return [entry for entry in entries if entry.is_symlink() or entry.is_dir()]
        except OSError:
            return []

    def _search_top(self, top: Place) -> None:
        for entry in self._entries(top.path):
            place = top.child(entry.name, True)
            if entry.name != ".git" and place.protected and not top.protected:
                self._search_links(entry.path, entry.name, place)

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

    def _search_work_tree(self, work_tree: str, *, is_kept: bool) -> str:
        """Returns its git folder."""
        self.found.work_trees.add(work_tree)
        own = self._protect_way(layout.git_folder_of(work_tree), ".git")
        holder = own.partition("/.git/")[0].removesuffix("/.git")
        if holder != own and not contains(holder, work_tree):  # or a link there would bend the pointer
            self._keep_a_folder(holder, ".git")
        if is_kept:
            self.found.kept.update((own, trail(layout.common_folder_of(own))[-1]))
        return own

    def _search_repositories(self, pending: list[tuple[str, str]], configs: Configs) -> None:
        """Each is a git folder, with its work tree if that is known. Their remotes may lead to more."""
        user = configs.of_user() if pending else {}
        seen: set[tuple[str, str]] = set()
        while pending := [each for each in dict.fromkeys(pending) if each not in seen]:
            seen.update(pending)
            files = [self._search_git_folder(own) for own, _ in pending]
            configs.read(path for paths in files for path in paths)  # so that one git reads them all
            repositories, pending = pending, []
            for (own, work_tree), paths in zip(repositories, files, strict=True):
                bare = self._search_settings(own, work_tree, user | configs.read(paths))
                self.found.bare_remotes.update(bare)
                pending += [(folder, folder) for folder in bare]

    def _search_git_folder(self, own: str) -> list[str]:
        """Returns its config files."""
        common = self._protect_way(layout.common_folder_of(own), ".git")
        self.found.git_folders.update((own, common, *layout.misread_modules(common)))
        self._search_links(f"{common}/hooks", ".git/hooks")
        for entry in self._entries(f"{common}/worktrees"):
            self._depend_on(pointer := f"{entry.path}/gitdir")
            checkout = layout.read_pointer(pointer)
            if checkout and not self._is_inside(os.path.normpath(checkout)):
                self._depend_on(checkout)
                if os.path.lexists(checkout):  # one that a command made in its own /tmp does not
                    self.found.unseen_worktrees.add(entry.path)
        files = possible_configs_of(own)
        for path in files:
            self._depend_on(path)
            if os.path.islink(path):
                self._follow(path, ".git/config")
        return files

    def _search_settings(self, own: str, work_tree: str, files: dict[str, list[Setting]]) -> list[str]:
        """Returns the bare repositories in the roots that are remotes of this one."""
        settings = [setting for each in files.values() for setting in each]
        work_tree = work_tree or work_tree_for(own, settings)
        # Git runs hooks where core.worktree says, which need not be where its `.git` is.
        chosen = work_tree_for(own, settings) if last_value(settings, "core.worktree") else None
        for file, its_settings in files.items():
            if file and os.path.dirname(file) not in self.found.git_folders:
                self._depend_on(file)
                self._follow(file, "git's config")
            for setting in its_settings:
                for tree in dict.fromkeys((work_tree, chosen or work_tree)):
                    self._search_setting(setting, file, tree)
        if chosen:
            self._keep_a_folder(chosen, "git's core.worktree")
        remotes = targets.local_paths(settings, self._former_remotes.get(own, ()))
        paths = [os.path.join(work_tree, path) for path in sorted(remotes)]
        bare = []
        for path in (spelling for each in paths for spelling in targets.spellings(each)):
            self._depend_on(path)
            end = trail(path)[-1]
            if self._is_inside(end) and os.path.lexists(f"{end}/HEAD") and not os.path.lexists(f"{end}/.git"):
                bare.append(self._protect_way(path, "a git remote"))
            else:
                self._keep_a_folder(path, "a git remote")
        return bare

    def _keep_a_folder(self, path: str, origin: str) -> None:
        if self._is_inside(end := self._protect_way(path, origin)):
            self.found.plain_folders.setdefault(end, origin)

    def _search_setting(self, setting: Setting, file: str, work_tree: str) -> None:
        if included := included_file(setting, file):
            self._follow(os.path.join(work_tree, included), "git's include.path")
        for program in targets.programs_of(setting):
            self._follow(os.path.join(work_tree, program), f"git's {setting.name}")
        if setting.name in ("core.hookspath", "init.templatedir") and setting.value:
            origin = "git's core.hooksPath" if setting.name == "core.hookspath" else "git's init.templateDir"
            path = os.path.join(work_tree, os.path.expanduser(setting.value))
            if (real := trail(path)[-1]) in (work_tree, *self._writable):  # which cannot be protected whole
                for hook in layout.HOOKS:
                    self._follow(os.path.join(real, hook), origin)
            elif folder := self._follow(path, origin):
                self._search_links(folder, origin)
