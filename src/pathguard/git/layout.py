"""Where a repository keeps its git folder, and what each name in that folder is."""

import os
import re
from collections.abc import Sequence
from enum import Enum, auto

from pathguard.base.links import trail
from pathguard.base.paths import fold
from pathguard.base.settings_files import read_or_empty

# The names that git runs from its hooks folder.
HOOKS = (
    "applypatch-msg", "commit-msg", "fsmonitor-watchman", "p4-changelist", "p4-post-changelist",
    "p4-pre-submit", "p4-prepare-changelist", "post-applypatch", "post-checkout", "post-commit",
    "post-index-change", "post-merge", "post-receive", "post-rewrite", "post-update", "pre-applypatch",
    "pre-auto-gc", "pre-commit", "pre-merge-commit", "pre-push", "pre-rebase", "pre-receive",
    "prepare-commit-msg", "proc-receive", "push-to-checkout", "reference-transaction",
    "sendemail-validate", "update",
)  # fmt: skip
# `git refs migrate` builds the new refs, and a new HEAD, in a folder whose name starts so.
MIGRATION = "ref_migration."
# Large, and named by git and by branch names, which a user's rule on `logs/` does not mean.
BULK = frozenset({"objects", "refs", "logs", "lfs", "annex", "rr-cache", "reftable"})


class Part(Enum):
    DATA = auto()
    CONFIG = auto()
    HEAD = auto()
    COMMONDIR = auto()
    GITDIR = auto()  # a linked worktree's pointer back to its checkout
    LOCK = auto()  # what git renames onto a config or HEAD
    HOOK = auto()
    RERERE = auto()  # `rr-cache`. Its presence turns rerere on, which copies in any file that MERGE_RR names
    SYMLINK_PROBE = auto()  # `git init` tries a link here, and turns core.symlinks off if that fails
    UNKNOWN = auto()


_SPECIAL_FILES = {
    "config": Part.CONFIG,
    "config.worktree": Part.CONFIG,
    "head": Part.HEAD,
    "commondir": Part.COMMONDIR,
    "gitdir": Part.GITDIR,
    "config.lock": Part.LOCK,
    "config.worktree.lock": Part.LOCK,
    "head.lock": Part.LOCK,
}
_DATA_FILES = r"""(?x)
    [A-Z][A-Z_]+(\.tmp\.\w+)? | (next-|shared)?index([-._].*)? | packed-refs(\.new)? | shallow(_\w+)?
  | git-interpret-trailers-\w+ | locked | head-name | gc\.(pid|log) | gitk\.cache | fast_import_crash_\d+
  | description | .+\.(lock|patch|diff)
  | [.#].+ | .+~ | \d+    # what an editor keeps beside a commit message
"""
_DATA_FOLDERS = BULK | {
    "info", "rebase-merge", "rebase-apply", "sequencer", "lost-found", "notes_merge_worktree",
    "subtree-cache", "filter-repo", "svn",
}  # fmt: skip
# Git's template makes these. What is put in them names remotes.
_EMPTY_FOLDERS = frozenset({"branches", "remotes"})
_FOLDERS = _DATA_FOLDERS | _EMPTY_FOLDERS | {"hooks", "modules", "worktrees"}


def part_of(names: Sequence[str], is_folder: bool) -> Part:
    """What the entry is that these names lead to from a git folder. It is an allow-list.

    `worktrees` and `modules` hold further git folders. A submodule's name may have slashes, so its folder
    is taken to start wherever the next name is one of git's own.
    """
    folded = [fold(name) for name in names]
    if ".git" in folded:
        return Part.UNKNOWN
    at, in_modules = 0, False
    while at < len(names):
        name, below = folded[at], folded[at + 1 :]
        if not below and not is_folder:
            return _file_part(names[at], name)
        if name in ("worktrees", "modules"):
            in_modules |= name == "modules"
            at += 2
        elif name in _FOLDERS:
            return _part_below(name, below, is_folder, in_modules)
        elif in_modules or name.startswith(MIGRATION):
            at += 1
        else:
            return Part.UNKNOWN
    return Part.DATA if is_folder else Part.UNKNOWN


def _file_part(name: str, folded: str) -> Part:
    if folded in _SPECIAL_FILES:
        return _SPECIAL_FILES[folded]
    if folded in _FOLDERS:
        return Part.UNKNOWN
    if re.fullmatch(_DATA_FILES, name):
        return Part.DATA
    return Part.SYMLINK_PROBE if re.fullmatch(r"t[A-Za-z0-9]{6}", name) else Part.UNKNOWN


def _part_below(folder: str, below: list[str], is_folder: bool, in_modules: bool) -> Part:
    if not below:
        return Part.RERERE if folder == "rr-cache" else Part.DATA
    if folder == "hooks":
        return Part.DATA if len(below) == 1 and below[0].endswith(".sample") and not is_folder else Part.HOOK
    if folder in _EMPTY_FOLDERS or ([folder, *below][-2] == "info" and below[-1].endswith("alternates")):
        return Part.UNKNOWN
    if in_modules:
        # .gitmodules can name any folder below `modules`, so none of the data may take a git folder's shape.
        rest = below[1:] if (folder, below[0]) == ("lfs", "objects") else below
        if "objects" in rest or "commondir" in rest or (folder, below[0]) == ("lfs", "head"):
            return Part.UNKNOWN
    return Part.DATA


def is_index(path: str) -> bool:
    """By its name alone. A repository that is kept elsewhere usually has a name that ends in `.git` too."""
    return path.endswith("/index") and ".git/" in path and "/refs/" not in path[path.rindex(".git/") :]


def object_store_of(path: str, git_folder: str) -> str | None:
    """The folder of objects that is `path` or holds it: the repository's, a submodule's or git-lfs's."""
    names = path[len(git_folder) :].split("/")
    for at, name in enumerate(names):
        if name in ("objects", "refs", "logs"):
            return git_folder + "/".join(names[: at + 1]) if name == "objects" else None
    return None


def ref_of(path: str, git_folder: str) -> tuple[str, str] | None:
    """For a ref, HEAD or packed-refs: its own git folder, perhaps a submodule's, and its name there."""
    found = re.fullmatch(r"(?s)(/modules/.+?)?(?<!/logs)/(refs/.+|HEAD|packed-refs)", path[len(git_folder) :])
    return (git_folder + (found[1] or ""), found[2]) if found else None


def misread_modules(git_folder: str) -> list[str]:
    """The git folders of submodules such as `libs/info`, which `part_of` would take for another's data."""
    found, pending = [], [["modules"]]
    for names in pending:
        try:
            with os.scandir("/".join([git_folder, *names])) as entries:
                folders = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
        except OSError:
            continue
        if "objects" in folders and part_of([*names, "config"], False) is not Part.CONFIG:
            found.append("/".join([git_folder, *names]))
        if names[-2:] not in (["lfs", "objects"], ["annex", "objects"]):
            pending += [[*names, name] for name in folders]
    return [folder for folder in found if os.path.lexists(f"{folder}/HEAD")]


def read_pointer(path: str, prefix: str = "") -> str | None:
    """Where a one-line file such as `.git`, `commondir` or `gitdir` points, not yet resolved.

    Git would not say if the target is missing, which is when a command could make it.
    """
    text = os.fsdecode(read_or_empty(path)).rstrip("\r\n")
    if not text.startswith(prefix) or text == prefix or "\0" in text:
        return None
    return os.path.join(os.path.dirname(path), text[len(prefix) :])


def git_folder_of(work_tree: str) -> str:
    dot_git = os.path.join(work_tree, ".git")
    return read_pointer(dot_git, "gitdir: ") or dot_git


def common_folder_of(git_folder: str) -> str:
    """The folder that a linked worktree shares with the others. For any other, the git folder itself."""
    return read_pointer(os.path.join(git_folder, "commondir")) or git_folder


def config_files_of(git_folder: str) -> list[str]:
    return [f"{trail(common_folder_of(git_folder))[-1]}/config", f"{git_folder}/config.worktree"]
