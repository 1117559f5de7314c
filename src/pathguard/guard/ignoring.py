"""What git ignores. Ignore files are read through the guard, like any other."""

import os
from contextlib import closing
from itertools import pairwise
from typing import NamedTuple

from pathguard.base.paths import contains, upward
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

    @classmethod
    def above(cls, gate: Gate, top: str) -> "Ignores":
        """The rules from the canonical `top`'s parents, as far up as the roots go.

        Whoever names an ignored folder wants to see inside it, so the rules that hide it end there.
        """
        ignores = cls(gate)
        for parent, child in pairwise(upward(top)[::-1]):
            if not any(contains(root.path, parent) for root in gate.layers.roots):
                continue
            try:
                with closing(listing.folders(gate, parent, lambda error: None)) as folders:
                    ignores = ignores.entering(next(folders))
            except OSError:
                continue
            if ignores.hides(parent, os.path.basename(child), is_folder=True):
                ignores = cls(gate)
        return ignores

    @property
    def has_rules(self) -> bool:
        return bool(self._files)

    def entering(self, folder: Folder) -> "Ignores":
        is_repository = ".git" in folder.folders or ".git" in folder.files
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
        texts = [gitignore, self._read(base + ".git/info/exclude") if is_repository else b""]
        own = tuple(_IgnoreFile(base, patterns) for patterns in map(_parse, texts) if patterns.patterns)
        return Ignores(self._gate, own if is_repository else own + self._files)

    def hides(self, folder: str, name: str, *, is_folder: bool) -> bool:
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

    def _read(self, path: str) -> bytes:
        try:
            return _whole_lines(files.open_for_reading(self._gate, path)[0])
        except OSError:
            return b""


def _whole_lines(descriptor: int) -> bytes:
    with Owned(descriptor):
        data = os.read(descriptor, _MAX_IGNORE_FILE_BYTES)
    return data if len(data) < _MAX_IGNORE_FILE_BYTES else data.rpartition(b"\n")[0]


def _parse(data: bytes) -> PatternList:
    patterns = []
    for line in os.fsdecode(data).removeprefix("\ufeff").replace("\r\n", "\n").split("\n"):
        if line and not line.startswith("#"):
            try:
                patterns.append(Pattern(line, ".gitignore", folded=False))
            except GlobError:
                pass  # as in git, it matches nothing
    return PatternList(patterns)
