"""What a command may do to a name: one table, with no I/O.

The file tools get a yes or a no. A command needs more answers than that, because ordinary work touches
guarded names: git rewrites its config, a scaffold brings a `.vscode`, and `rm -rf` removes a clone. So each
name has a `Kind`, each system call makes a `Change`, and the table gives the `Outcome`.

Three invariants shape the rows:

1. Nothing that the host runs unasked comes from a command, unless its content has been checked or it is a
   copy of the user's own.
2. Git's folder holds only files and folders of known names. Git follows links there, as it writes.
3. What the user made under a guarded name stays as it is.

The broker carries the outcomes out, and supplies the facts that need the disk.
"""

import os
from enum import Enum, IntEnum, auto

from pathguard.base.paths import contains, fold
from pathguard.git import layout
from pathguard.git.layout import Part
from pathguard.policy import defaults
from pathguard.policy.patterns import Origin
from pathguard.policy.rules import Match, Place, is_builtin


class Kind(Enum):
    ORDINARY = auto()
    READ_ONLY = auto()  # in a read-only root
    DENIED = auto()  # and not made by this command, or one of pathguard's own files
    ENV_FILE = auto()  # denied, but new. Agents and shells load these
    PROTECTED = auto()
    TOP_HEAD = auto()  # a HEAD at the top of a work tree would let that folder pass for a git folder
    GIT_DATA = auto()
    GIT_CONFIG = auto()
    GIT_HEAD = auto()
    GIT_POINTER = auto()  # `.git` as a file
    GIT_COMMONDIR = auto()
    GIT_GITDIR = auto()
    GIT_LOCK = auto()
    GIT_HOOK = auto()
    GIT_RERERE = auto()
    GIT_SYMLINK_PROBE = auto()
    GIT_UNKNOWN = auto()


class Change(IntEnum):
    CREATE = 0  # a regular file, by any route: open, rename or link
    WRITE = 1  # to a file that exists, or replace it
    MKDIR = 2
    SYMLINK = 3
    MKNOD = 4  # a FIFO or a socket
    METADATA = 5  # mode, owner, times and extended attributes
    REMOVE = 6  # or move away


class Outcome(Enum):
    ALLOW = auto()
    REFUSE = auto()
    CHECK = auto()  # by content. The command writes a staged copy, which is installed if it passes
    SET_ASIDE = auto()  # the command goes on, and the host never sees the file
    IF_MADE = auto()  # only on what a command made


_YES, _NO, _CHECK, _ASIDE, _MADE = Outcome
# fmt: off
_TABLE = {
    #                        CREATE  WRITE   MKDIR   SYMLINK MKNOD METADATA REMOVE
    Kind.ORDINARY:          (_YES,   _YES,   _YES,   _YES,   _YES, _YES,    _YES),
    Kind.READ_ONLY:         (_NO,    _NO,    _NO,    _NO,    _NO,  _NO,     _NO),
    Kind.DENIED:            (_NO,    _NO,    _NO,    _NO,    _NO,  _NO,     _MADE),
    Kind.ENV_FILE:          (_CHECK, _CHECK, _YES,   _NO,    _NO,  _YES,    _YES),
    Kind.PROTECTED:         (_ASIDE, _NO,    _ASIDE, _ASIDE, _NO,  _MADE,   _MADE),
    Kind.TOP_HEAD:          (_CHECK, _CHECK, _YES,   _NO,    _NO,  _YES,    _YES),
    Kind.GIT_DATA:          (_YES,   _YES,   _YES,   _NO,    _NO,  _YES,    _YES),
    Kind.GIT_CONFIG:        (_CHECK, _CHECK, _NO,    _NO,    _NO,  _YES,    _CHECK),
    Kind.GIT_HEAD:          (_CHECK, _CHECK, _NO,    _NO,    _NO,  _YES,    _YES),
    Kind.GIT_POINTER:       (_CHECK, _CHECK, _NO,    _NO,    _NO,  _YES,    _YES),
    Kind.GIT_COMMONDIR:     (_CHECK, _CHECK, _NO,    _NO,    _NO,  _YES,    _YES),
    Kind.GIT_GITDIR:        (_CHECK, _CHECK, _NO,    _NO,    _NO,  _YES,    _YES),
    Kind.GIT_LOCK:          (_YES,   _MADE,  _NO,    _NO,    _NO,  _MADE,   _MADE),
    Kind.GIT_HOOK:          (_NO,    _NO,    _NO,    _NO,    _NO,  _NO,     _NO),
    Kind.GIT_RERERE:        (_NO,    _NO,    _CHECK, _NO,    _NO,  _YES,    _YES),
    Kind.GIT_SYMLINK_PROBE: (_YES,   _YES,   _NO,    _CHECK, _NO,  _YES,    _YES),
    Kind.GIT_UNKNOWN:       (_NO,    _NO,    _NO,    _NO,    _NO,  _NO,     _YES),
}
# fmt: on
# A command may put any bytes in these, by any route.
FREELY_WRITTEN = (Kind.ORDINARY, Kind.GIT_DATA)
_KIND_OF_PART = {part: Kind[f"GIT_{part.name}"] for part in Part}
_GIT_KINDS = frozenset({*_KIND_OF_PART.values(), Kind.GIT_POINTER})
# Without one of these a folder is no longer a repository, and git looks for another.
_SKELETON = (Kind.GIT_CONFIG, Kind.GIT_HEAD, Kind.GIT_POINTER, Kind.GIT_COMMONDIR, Kind.GIT_GITDIR)


def kind_of(place: Place, is_folder: bool, *, is_new_secret: bool = False) -> Kind:
    """`is_new_secret` says that a denied name does not exist yet, or that this command made it."""
    denied = denial_of(place)
    if denied and (not is_new_secret or denied.pattern.origin is Origin.OWN_FILES):
        return Kind.DENIED
    if place.read_only_root:
        return Kind.READ_ONLY
    if protection_of(place):
        return Kind.PROTECTED
    if place.git_folder:
        names = names_in_git(place)
        if not names and not is_folder and fold(place.name) == ".git":
            return Kind.GIT_POINTER
        return _KIND_OF_PART[layout.part_of(names, is_folder)]
    if is_folder:
        return Kind.ORDINARY
    if denied and is_env_file(place.name):
        return Kind.ENV_FILE
    if len(place.name) == 4 and place.name.lower() == "head":
        return Kind.TOP_HEAD if place.rules.is_work_tree(os.path.dirname(place.path)) else Kind.ORDINARY
    return Kind.ORDINARY


def outcome_of(change: Change, kind: Kind, place: Place) -> Outcome:
    """The table's answer, with the exceptions that depend on where the name is."""
    outcome = _TABLE[kind][change]
    if change is Change.SYMLINK and outcome is Outcome.ALLOW and place.rule_below():
        return Outcome.REFUSE  # its target's contents would appear under a guarded name
    if change is Change.REMOVE and place.rules.root_within(place.path):
        return Outcome.REFUSE
    if change is Change.MKDIR and kind is Kind.PROTECTED and fold(place.name) in defaults.PROTECTED_FILES:
        return Outcome.REFUSE  # whoever reads this name would stop at a folder
    if kind is Kind.GIT_POINTER and change is not Change.REMOVE and is_skeleton_of_a_root(place, kind):
        return Outcome.REFUSE
    if change is Change.REMOVE and place.git_folder and kind in _GIT_KINDS:
        if is_unseen_worktree(place) and not place.name.endswith(".lock"):
            return Outcome.REFUSE
        if is_skeleton_of_a_root(place, kind):
            return Outcome.IF_MADE
        if place.protected is None and place.root:
            return Outcome.ALLOW  # in a dependency tree
    if change is Change.CREATE and kind is Kind.GIT_HEAD and _is_a_remote(os.path.dirname(place.path), place):
        return Outcome.REFUSE  # without its HEAD it is no repository, and other brokers may have seen that
    return outcome


def _is_a_remote(folder: str, place: Place) -> bool:
    """Whether this is a git folder only because a remote leads to it."""
    return folder in place.rules.pointed.bare_remotes and not folder.endswith("/.git")


def is_skeleton_of_a_root(place: Place, kind: Kind) -> bool:
    """The project is found by its `.git`, so a command that removed it could widen the next one's root."""
    folder, rules = place.git_folder, place.rules
    if folder is None or not (folder in rules.pointed.kept or os.path.dirname(folder) in rules.roots):
        return False
    is_vital = kind in _SKELETON or place.name in ("objects", "refs", "hooks")
    return place.path == folder or (is_vital and os.path.dirname(place.path) == folder)


def is_unseen_worktree(place: Place) -> bool:
    """Its checkout is outside the roots, so `git worktree prune` would take it for abandoned."""
    return any(contains(folder, place.path) for folder in place.rules.pointed.unseen_worktrees)


def must_stay_readable(place: Place, kind: Kind) -> bool:
    """The rules are drawn from these, so closing one to its owner would hide what it protects."""
    if place.git_folder:
        return kind in _SKELETON or layout.BULK.isdisjoint(names_in_git(place))
    return place.rules.is_work_tree(place.path)


def is_regenerated(place: Place) -> bool:
    """Husky writes these anew at each `npm install`, nearly always with the same bytes."""
    match = protection_of(place)
    return bool(match and is_builtin(match.pattern) and os.path.dirname(place.path).endswith("/.husky/_"))


def is_env_file(name: str) -> bool:
    folded = fold(name)
    return folded.startswith(".env") or folded.endswith(".env")


def denial_of(place: Place) -> Match | None:
    """The deny rule that holds for commands. One on `logs/` or `*.lock` does not mean git's own."""
    match = place.denied
    if match and _is_by_chance(match, place):
        names = names_in_git(place)
        if not layout.BULK.isdisjoint(names) or "modules" in names or match.path.endswith(".lock"):
            return None
    return match


def protection_of(place: Place) -> Match | None:
    """The protect rule that holds for commands. The built-in one on `.git` gives way to git's rows."""
    match = place.protected
    return None if not match or match.pattern.origin is Origin.GIT or _is_by_chance(match, place) else match


def _is_by_chance(match: Match, place: Place) -> bool:
    """Whether a pattern that does not speak of git's folder has matched a name inside it."""
    pattern = match.pattern
    if not place.git_folder or pattern.origin not in (Origin.USER, Origin.BUILT_IN):
        return False
    is_inside = match.path.startswith(f"{place.git_folder}/") or "/.git/" in match.path
    return is_inside and ".git" not in pattern.segments


def names_in_git(place: Place) -> list[str]:
    return place.path[len(place.git_folder or "") :].split("/")[1:]
