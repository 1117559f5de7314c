"""The files in git's folder, in the words that git's users know: branches, tags, the stash and HEAD."""

import os
import re
from typing import NamedTuple

from pathguard.base.display import quoted
from pathguard.git.layout import common_folder_of, git_folder_of
from pathguard.guard.gate import Gate

# Git overwrites these without asking, so a later one is nobody's work, and an earlier one is of no use.
_SCRATCH = ("COMMIT_EDITMSG", "ORIG_HEAD", "FETCH_HEAD", "AUTO_MERGE")
_NAME = re.compile(
    r"(?s)((?:/modules/.+?)?(?:/worktrees/[^/]+)?)/((?:logs/)?(?:refs/.+|HEAD)|packed-refs|index(?:\.lock)?|"
    + "|".join(_SCRATCH)
    + ")"
)
_KINDS = {"refs/heads/": "branch", "refs/tags/": "tag", "refs/remotes/": "remote branch", "": "ref"}
_TERMS = {
    "HEAD": "HEAD",
    "refs/stash": "the stash",
    "logs/refs/stash": "the stash",  # which is where git lists its entries
    "index": "what is staged in git",
    "packed-refs": "git's packed list of branches and tags",
}
_REFLOG = "git's reflog"
_SHORT_ID = 10


class GitName(NamedTuple):
    folder: str  # the git folder, perhaps a submodule's or a linked worktree's
    name: str


def parse(gate: Gate, path: str) -> GitName | None:
    top = gate.rulebook.as_last_found().place(path, False).git_folder
    found = _NAME.fullmatch(path[len(top) :]) if top else None
    return GitName(top + found[1], found[2]) if top and found else None


def _name(gate: Gate, path: str) -> str:
    return gits.name if (gits := parse(gate, path)) else ""


def is_scratch(gate: Gate, path: str) -> bool:
    return _name(gate, path) in _SCRATCH


def is_ref(gate: Gate, path: str) -> bool:
    return _name(gate, path).startswith(("refs/", "HEAD"))


def is_reflog(gate: Gate, path: str) -> bool:
    return (name := _name(gate, path)).startswith("logs/") and name not in _TERMS


def term_for(gate: Gate, path: str) -> str | None:
    """None for a file that is best known by its path. A lock stands for what git renames it to."""
    if not (gits := parse(gate, path)) or gits.name in _SCRATCH:
        return None
    own = git_folder_of(gate.project)
    is_own = gits.folder in map(os.path.realpath, (own, common_folder_of(own)))
    where = "" if is_own else f" in {quoted(gits.folder.removeprefix(gate.project + '/'))}"
    return _term(gits.name.removesuffix(".lock")) + where


def _term(name: str) -> str:
    if name in _TERMS or name.startswith("logs/"):
        return _TERMS.get(name, _REFLOG)
    prefix = next(prefix for prefix in _KINDS if name.startswith(prefix))
    return f"{_KINDS[prefix]} {quoted(name.removeprefix(prefix))}"


def deed(term: str, old: bytes | None, new: bytes | None) -> str:
    """What is done to a ref. The commit that it leaves is named, since nothing else may lead there."""
    if old is None:
        return f"restores {term}"
    if new is None:
        return f"deletes {term} (was {_value(old)})"
    return f"moves {term} from {_value(old)} to {_value(new)}"


def _value(contents: bytes) -> str:
    text = os.fsdecode(contents)
    return _term(text.removeprefix("ref: ")) if text.startswith("ref: ") else text[:_SHORT_ID]
