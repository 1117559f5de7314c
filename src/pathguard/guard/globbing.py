"""Finding names by a wildcard pattern."""

import errno
import os
import re

from pathguard.base.display import quoted
from pathguard.guard.gate import Gate
from pathguard.guard.listing import folders, listdir
from pathguard.guard.resolve import as_text
from pathguard.guard.tree import Folder
from pathguard.policy import globs


class Glob:
    """A wildcard pattern, matched one folder at a time so that a walk goes only where a match can be."""

    def __init__(self, pattern: str) -> None:
        segments = [segment for segment in pattern.split("/") if segment not in ("", ".")]
        if ".." in segments:
            raise ValueError(f"in the pattern {quoted(pattern)}, '..' cannot follow a wildcard")
        if segments[-1:] == [globs.ANY_DEPTH]:
            segments.append("*")
        self._folders_only = pattern.endswith("/")
        try:
            self._steps = [
                None if segment == globs.ANY_DEPTH else re.compile(globs.segment_regex(segment)).fullmatch
                for segment in segments
            ]
        except globs.GlobError as error:
            raise ValueError(f"{quoted(pattern)} is not a valid pattern: {error}") from None
        self.start = self._with_skips({0} if segments else set())

    def _with_skips(self, states: set[int]) -> frozenset[int]:
        """A state is the index of the next segment to match. `**` may match no folder at all."""
        for index, step in enumerate(self._steps):
            if step is None and index in states:
                states.add(index + 1)
        return frozenset(states)

    def below(self, states: frozenset[int], name: str) -> frozenset[int]:
        """The states inside the folder `name`. None left means that nothing in it can match."""
        found = set()
        for index in states:
            if (step := self._steps[index]) is None:
                found.add(index)
            elif index + 1 < len(self._steps) and step(name):
                found.add(index + 1)
        return self._with_skips(found)

    def is_settled(self, states: frozenset[int]) -> bool:
        """Whether every folder below has these same states, as with `**/*.py`."""
        last = len(self._steps) - 1
        return last - 1 in states and all(index == last or self._steps[index] is None for index in states)

    def matches(self, states: frozenset[int], folder: Folder) -> list[str]:
        if len(self._steps) - 1 not in states:
            return []
        others = () if self._folders_only else (*folder.files, *folder.links, *folder.special)
        return list(filter(self._steps[-1], (*folder.folders, *others)))


def split_literal_start(pattern: str) -> tuple[str, str]:
    """The plain folders that a pattern starts with, which are a path like any other, and the rest."""
    segments = pattern.rstrip("/").split("/")
    wild = next((index for index, name in enumerate(segments) if not globs.is_literal(name)), None)
    if wild is None:
        wild = len(segments) - (segments[-1] not in ("", ".", ".."))
    start = "".join(f"{name}/" for name in segments[:wild])
    return start, pattern[len(start) :]


def glob(gate: Gate, pattern: str, path: str) -> list[str]:
    start, rest = split_literal_start(as_text(pattern))
    matcher = Glob(rest)
    top = os.path.join("" if path == "." else as_text(path), start)
    found = [] if rest else [top.rstrip("/") or "/"]
    states = {"": matcher.start}
    try:
        for folder in folders(gate, top or ".", lambda error: None):
            if not folder.leaving:
                here = states.pop(folder.prefix)
                found += [top + folder.prefix + name for name in matcher.matches(here, folder)]
                below = {name: inner for name in folder.folders if (inner := matcher.below(here, name))}
                states.update((f"{folder.prefix}{name}/", inner) for name, inner in below.items())
                folder.folders = list(below)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR):
            raise
        gate.run(listdir, path)  # a pattern that matches nothing is no error, but a missing `path` is
        return []
    return sorted(found)
