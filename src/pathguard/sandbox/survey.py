"""Finding the denied and protected names that exist in the roots.

Each folder's result is kept with its ctime, which every change to its entries moves and no command can set.
"""

import os
import stat
from collections.abc import Callable, Collection

from pathguard.base.ctimes import UNSETTLED, settled_ctime
from pathguard.base.display import quoted
from pathguard.base.paths import fold
from pathguard.guard.beneath import LIST, Changed, Owned
from pathguard.guard.tree import Folder
from pathguard.policy import defaults, globs
from pathguard.policy.gitconfig import git_folders
from pathguard.policy.patterns import Clues
from pathguard.policy.rules import Match, Place, Rules, is_builtin, is_git_rule
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.git.entries import UnusableIndex
from pathguard.sandbox.git.gitlinks import Gitlinks
from pathguard.sandbox.host import Lender, open_canonical

# What a folder is, which decides how its entries are judged.
WORK, FROZEN = "work", "frozen"
GIT, STORE, WORKTREES, HOOKS, GIT_DATA = "git", "store of git folders", "worktrees", "hooks", "git data"
# What is found.
DENIED, UNREADABLE, LOCKED, UNLOCKED = "denied", "unreadable", "locked", "unlocked"
SPECIAL = "special"  # perhaps a socket
GIT_CONFIG, GIT_HOOKS, GIT_HOOK = "git config", "git hooks", "git hook"
GIT_POINTER, GIT_COMMON, GIT_BACK = "git pointer", "git commondir", "git back pointer"
FORGED_INDEX = "forged git index"

_GIT_FILES = {
    "config": GIT_CONFIG,
    "config.worktree": GIT_CONFIG,
    "commondir": GIT_COMMON,
    "gitdir": GIT_BACK,
}
_GIT_FOLDERS = {"hooks": HOOKS, "modules": STORE, "worktrees": WORKTREES}
# Large, and named by git and by branch names, which a user's `logs/` or `*.lock` does not mean.
_GIT_BULK = frozenset({"objects", "refs", "logs", "lfs", "annex", "rr-cache", "reftable"})

# Inode, ctime, the role it was given, the role it has, subfolders with their roles, and names found.
Node = tuple[int, int, str, str, dict[str, str], dict[str, str]]


def work_trees_in(nodes: dict[str, Node]) -> list[str]:
    return [
        path for path, node in nodes.items() if node[3] == WORK and (".git" in node[4] or ".git" in node[5])
    ]


class Survey:
    def __init__(
        self, rules: Rules, tops: dict[str, str], known: dict[str, Node], watch: Callable[[str], object]
    ) -> None:
        self.nodes = known
        self.found: dict[str, str] = {}
        self.rescanned = 0
        self.has_command_run = False
        self._rules = rules
        self._tops = tops
        self._watch = watch
        self._gitlinks = Gitlinks()
        self._patterns = [
            pattern
            for scopes in rules.scopes.values()
            for scope in scopes
            for pattern in (*scope.deny.patterns, *scope.protect.patterns)
        ]
        self._clues = Clues(self._patterns)
        self._added = [pattern for pattern in self._patterns if not (is_builtin(pattern) or pattern.negated)]
        self._has_deep_rules = any(
            len(pattern.segments) > 1 + pattern.any_folder for pattern in self._patterns
        )

    @property
    def key(self) -> object:
        """What the nodes depend on besides the disk."""
        patterns = [(pattern.text, pattern.source) for pattern in self._patterns]
        return (
            patterns,
            list(self._rules.scopes),
            [root[:2] for root in self._rules.roots.values()],
            os.geteuid(),
        )

    def role_of(self, path: str) -> str | None:
        return self.nodes[path][3] if path in self.nodes else None

    def may_matter(self, folder: str, name: str) -> bool:
        """False only if a file or link of this name cannot be guarded."""
        path = f"{folder}/{name}"
        if self.role_of(folder) != WORK or self._clues.found_in(fold(path)):
            return True
        return self._has_deep_rules and self._rules.place(path, True).rule_below() is not None

    def refresh(self, changed: Collection[str] | None = None) -> None:
        """Look again at the `changed` folders and what is new below them, or else at every folder."""
        before, self.nodes, self.found = self.nodes, {}, {}
        with Lender() as lender:
            pending = self._descend(self._tops, before, changed, lender)
            for work_tree in pending:
                # The built-in rules stop at dependency trees and denied folders. Git does not.
                for path in (f"{link}/.git" for link in self._linked_from(work_tree)):
                    if self.role_of(path) == GIT or path in self.found or not os.path.lexists(path):
                        continue
                    mode = os.lstat(path).st_mode
                    if stat.S_ISDIR(mode):
                        self._descend({path: GIT}, before, None, lender)
                    else:
                        self.found[path] = GIT_POINTER if stat.S_ISREG(mode) else LOCKED
                    pending.append(os.path.dirname(path))

    def _linked_from(self, work_tree: str) -> list[str]:
        try:
            return self._gitlinks.of(work_tree, may_be_forged=self.has_command_run)
        except UnusableIndex as error:
            folder = os.path.realpath(git_folders(work_tree)[0])
            if not self.has_command_run:
                raise SandboxError(
                    f"Git's index {quoted(f'{folder}/index')} {error}, so nothing was run."
                ) from None
            if self.role_of(folder) is not None:  # or else it is the pointer that gets set aside
                self.found[f"{folder}/index"] = FORGED_INDEX
            return []

    def _descend(
        self, tops: dict[str, str], before: dict[str, Node], changed: Collection[str] | None, lender: Lender
    ) -> list[str]:
        """Returns the work trees that it met."""
        met: dict[str, Node] = {}
        pending = [(path, role, changed is None) for path, role in tops.items()]
        for path, role, is_suspect in pending:
            node = old = before.get(path)
            if (
                node is None
                or node[2] != role
                or node[3] == UNREADABLE
                or (changed and path in changed)
                or (is_suspect and not self._is_current(path, node))
            ):
                node = self._scan(path, role, lender)
            if node is None:
                continue
            met[path] = node
            if node[3] == UNREADABLE:
                self.found[path] = UNREADABLE
            for name, kind in node[5].items():
                self.found[f"{path}/{name}"] = kind
            for name, inner in node[4].items():
                pending.append((f"{path}/{name}", inner, changed is None or node is not old))
        self.nodes |= met
        return work_trees_in(met)

    def _is_current(self, path: str, node: Node) -> bool:
        self._watch(path)  # first, so that no change falls between the look and the watch
        try:
            status = os.lstat(path)
        except OSError:
            return False
        return status.st_ctime_ns == node[1] and status.st_ino == node[0]

    def _scan(self, path: str, role: str, lender: Lender) -> Node | None:
        self.rescanned += 1
        try:
            try:
                descriptor = open_canonical(path + "/.", LIST)
            except PermissionError:
                lender.lend_way(path, stat.S_IRUSR | stat.S_IXUSR)
                descriptor = open_canonical(path + "/.", LIST)
            with Owned(descriptor):
                self._watch(path)
                status = os.fstat(descriptor)
                ctime = settled_ctime(status)
                folder = Folder(descriptor, self._rules.place(path, True))
        except (FileNotFoundError, NotADirectoryError, Changed):
            return None
        except OSError:  # someone else's, or too deep: what it holds is unknown
            return 0, UNSETTLED, role, UNREADABLE, {}, {}
        actual = GIT if role in (STORE, WORKTREES) and _is_git_folder(folder) else role
        subfolders, found = {}, {}
        for name, mode in self._worth_judging(folder, actual):
            kind, inner = self._judge(folder.place, actual, name, mode)
            if kind:
                found[name] = kind
            if actual != role and kind is None and inner in (None, GIT_DATA):
                inner = STORE  # a folder can pose as a git folder, to hide a real one below it
            if inner and stat.S_ISDIR(mode):
                subfolders[name] = inner
        return status.st_ino, ctime, role, actual, subfolders, found

    def _worth_judging(self, folder: Folder, role: str) -> list[tuple[str, int]]:
        if role in (WORK, FROZEN) and not self._clues.found_in(fold(folder.place.path)):
            if self._clues.found_in(fold("/".join(folder.files))):
                folder.files = [name for name in folder.files if self._clues.found_in(fold(name))]
            else:
                folder.files = []
        return list(folder.entries())

    def _judge(self, folder: Place, role: str, name: str, mode: int) -> tuple[str | None, str | None]:
        """What an entry counts as, and the role with which to search it if it is a folder."""
        place = folder.child(name, stat.S_ISDIR(mode))
        # A link may stand for a file or for a folder.
        places = (place, folder.child(name, True)) if stat.S_ISLNK(mode) else (place,)
        denied = next((each.denied for each in places if each.denied), None)
        protected = next((each.protected for each in places if each.protected), None)
        if stat.S_ISLNK(mode) and not place.denied and not _leads_to_folder(place.path):
            denied = None
        if role not in (WORK, FROZEN):
            return _judge_in_git(role, name, mode, denied, protected)
        if denied:
            return DENIED, None
        if stat.S_ISFIFO(mode) and not protected:
            return SPECIAL, None
        inner = None if self._is_out_of_reach(name, place) else WORK
        if place.frozen or (protected and not is_git_rule(protected)):
            return LOCKED if role == WORK else None, inner and FROZEN
        if protected and role == FROZEN:
            return None, FROZEN
        if protected and stat.S_ISDIR(mode) and (name == ".git" or os.path.lexists(f"{place.path}/HEAD")):
            return None, GIT
        if protected:
            return GIT_POINTER if name == ".git" and stat.S_ISREG(mode) else LOCKED, FROZEN
        if role == FROZEN:
            return UNLOCKED if stat.S_ISDIR(mode) else None, inner
        return LOCKED if stat.S_ISLNK(mode) and places[-1].rule_below() else None, inner

    def _is_out_of_reach(self, name: str, place: Place) -> bool:
        """Whether this is a dependency tree, with most of a project's files, that no rule sees into."""
        if name not in defaults.DEPENDENCY_TREES or self._rules.root_within(place.path):
            return False
        way = fold(place.path).split("/")
        return all(globs.is_literal(each.segments[0]) and each.segments[0] not in way for each in self._added)


def _is_git_folder(folder: Folder) -> bool:
    names = {fold(name) for name, _ in folder.entries()}
    return "head" in names and not names.isdisjoint(("objects", "commondir"))


def _leads_to_folder(link: str) -> bool:
    """A dangling link counts, since a command could make the folder."""
    return os.path.isdir(link) or not os.path.exists(link)


def _judge_in_git(
    role: str, name: str, mode: int, denied: Match | None, protected: Match | None
) -> tuple[str | None, str | None]:
    is_bulk = role == STORE or (role == GIT and name in _GIT_BULK)
    if denied and (not is_bulk or _means_git(denied)):
        return DENIED, None
    if protected and not is_git_rule(protected) and _means_git(protected):
        return LOCKED, FROZEN
    folded = fold(name)
    if role == GIT and folded in _GIT_FILES:
        return _GIT_FILES[folded] if stat.S_ISREG(mode) else LOCKED, None
    if role == GIT and folded in _GIT_FOLDERS:
        kind = LOCKED if not stat.S_ISDIR(mode) else GIT_HOOKS if folded == "hooks" else None
        return kind, _GIT_FOLDERS[folded]
    if role in (STORE, WORKTREES):
        return LOCKED if stat.S_ISLNK(mode) else None, GIT if role == WORKTREES else STORE
    if role == HOOKS:
        return None if name.endswith(".sample") and stat.S_ISREG(mode) else GIT_HOOK, GIT_DATA
    return None, None if is_bulk else GIT_DATA


def _means_git(match: Match) -> bool:
    return ".git" in match.pattern.segments or "reached from" in match.pattern.source
