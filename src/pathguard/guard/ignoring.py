"""What git ignores. Ignore files in the roots are read through the guard, like any other."""

import os
from contextlib import closing
from itertools import pairwise
from typing import NamedTuple

from pathguard.base.paths import contains, upward
from pathguard.base.settings_files import read_or_empty
from pathguard.git.index import work_tree_of
from pathguard.git.layout import common_folder_of, git_folder_of
from pathguard.git.tracked import TrackedNames
from pathguard.guard import files, listing
from pathguard.guard.beneath import Owned
from pathguard.guard.contents import ListedFiles
from pathguard.guard.gate import Gate
from pathguard.guard.tree import Folder
from pathguard.policy.globs import GlobError
from pathguard.policy.patterns import Pattern, PatternList

_MAX_IGNORE_FILE_BYTES = 1 << 18


class _IgnoreFile(NamedTuple):
    base: str  # the canonical folder that its patterns start at, with a slash at the end
    patterns: PatternList


class Ignores:
    """The rules in force in one folder."""

    def __init__(self, gate: Gate, innermost_first: tuple[_IgnoreFile, ...] = ()) -> None:
        self._gate = gate
        self._files = innermost_first

    @property
    def has_rules(self) -> bool:
        return bool(self._files)

    def entering(self, folder: Folder) -> "Ignores":
        is_repository = _is_repository(folder)
        if not is_repository and ".gitignore" not in folder.files:
            return self
        return self._with(folder.place.path, self._gitignore(folder), is_repository)

    def inside(self, folder: str) -> "Ignores":
        """`entering`, for a folder that has not been listed, and may be gone."""
        has_gitignore, is_repository = (os.access(f"{folder}/{n}", os.F_OK) for n in (".gitignore", ".git"))
        if not has_gitignore and not is_repository:
            return self
        return self._with(folder, self._read(f"{folder}/.gitignore"), is_repository)

    def _with(self, folder: str, gitignore: bytes, is_repository: bool) -> "Ignores":
        base = folder.rstrip("/") + "/"
        texts = [gitignore, self._exclude_file(folder) if is_repository else b""]
        own = tuple(_IgnoreFile(base, patterns) for patterns in map(_parse, texts) if patterns.patterns)
        return Ignores(self._gate, own if is_repository else own + self._files)

    def match(self, folder: str, name: str, *, is_folder: bool) -> bool:
        for base, patterns in self._files:
            if pattern := patterns.last_match(f"{folder}/"[len(base) :].lstrip("/"), name, is_folder):
                return not pattern.negated
        return False

    def _gitignore(self, folder: Folder) -> bytes:
        try:
            for file in ListedFiles(self._gate).readable(folder, [".gitignore"]):
                if opened := file.open():
                    return _whole_lines(opened[0])
        except OSError:
            pass
        return b""

    def _exclude_file(self, work_tree: str) -> bytes:
        """Outside the roots, only a root's own repository is read: another pointer could lead anywhere."""
        path = f"{_common_folder(work_tree)}/info/exclude"
        if self._gate.roots.locate(path):
            return self._read(path)
        is_own = any(contains(_common_folder(root.path), path) for root in self._gate.layers.roots)
        return _cut(read_or_empty(path)) if is_own and os.path.realpath(path) == path else b""

    def _read(self, path: str) -> bytes:
        try:
            return _whole_lines(files.open_for_reading(self._gate, path)[0])
        except OSError:
            return b""


class Hidden:
    """What a search leaves out in one folder: what the rules match, unless git tracks it."""

    def __init__(self, rules: Ignores, tracked: TrackedNames, work_tree: str | None, *, is_all: bool) -> None:
        self._rules = rules
        self.tracked = tracked
        self._work_tree = work_tree
        self._is_all = is_all  # the folder is ignored itself, and was entered for its tracked files

    @classmethod
    def above(cls, gate: Gate, top: str) -> "Hidden":
        """From the canonical `top`'s parents, as far up as the roots go.

        Whoever names an ignored folder wants to see inside it, so the rules that hide it end there.
        """
        rules = Ignores(gate)
        for parent, child in pairwise(upward(top)[::-1]):
            if not any(contains(root.path, parent) for root in gate.layers.roots):
                continue
            try:
                with closing(listing.folders(gate, parent, lambda error: None)) as folders:
                    rules = rules.entering(next(folders))
            except OSError:
                continue
            if rules.match(parent, os.path.basename(child), is_folder=True):
                rules = Ignores(gate)
        return cls(rules, TrackedNames(gate.rulebook.find_git()), work_tree_of(top), is_all=False)

    @property
    def has_rules(self) -> bool:
        return self._rules.has_rules

    def entering(self, folder: Folder) -> "Hidden":
        rules, path = self._rules.entering(folder), folder.place.path
        if _is_repository(folder):
            return Hidden(rules, self.tracked, path, is_all=False)
        is_all = self._is_all or self._rules.match(os.path.dirname(path), folder.name, is_folder=True)
        return Hidden(rules, self.tracked, self._work_tree, is_all=is_all)

    def includes(self, folder: str, name: str, *, is_folder: bool) -> bool:
        if not (self._is_all or self._rules.match(folder, name, is_folder=is_folder)):
            return False
        return not (self._work_tree and self.tracked.includes(self._work_tree, os.path.join(folder, name)))


def _is_repository(folder: Folder) -> bool:
    return ".git" in folder.folders or ".git" in folder.files


def _common_folder(work_tree: str) -> str:
    return os.path.realpath(common_folder_of(git_folder_of(work_tree)))


def _whole_lines(descriptor: int) -> bytes:
    with Owned(descriptor):
        return _cut(os.read(descriptor, _MAX_IGNORE_FILE_BYTES))


def _cut(data: bytes) -> bytes:
    return data if len(data) < _MAX_IGNORE_FILE_BYTES else data[:_MAX_IGNORE_FILE_BYTES].rpartition(b"\n")[0]


def _parse(data: bytes) -> PatternList:
    patterns = []
    for line in os.fsdecode(data + b"\n").removeprefix("\ufeff").replace("\r\n", "\n").split("\n"):
        if line and not line.startswith("#"):
            try:
                patterns.append(Pattern(line, ".gitignore", folded=False))
            except GlobError:
                pass  # as in git, it matches nothing
    return PatternList(patterns)
