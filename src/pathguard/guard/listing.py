"""Listing folders: `scandir`, `walk` and `glob`."""

import errno
import os
import re
import stat
from collections.abc import Callable, Generator, Iterator

from pathguard.guard import names
from pathguard.guard.beneath import LIST, Owned
from pathguard.guard.gate import Gate
from pathguard.guard.resolve import UntrustedPath, as_text
from pathguard.guard.tree import Descent, Folder, traverse
from pathguard.policy import globs
from pathguard.policy.display import quoted
from pathguard.policy.rules import Place


class Entry:
    """As `os.DirEntry`, but whatever it looks up later goes through the guard.

    It is not path-like, so that it cannot be handed to an unguarded function by accident.
    """

    __slots__ = ("_gate", "_kind", "name", "path")

    def __init__(self, gate: Gate, folder: str, name: str, kind: int) -> None:
        self._gate = gate
        self._kind = kind
        self.name = name
        self.path = os.path.join(folder, name)

    def __repr__(self) -> str:
        return f"<Entry {self.name!r}>"

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return stat.S_ISDIR(self._mode(follow_symlinks))

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return stat.S_ISREG(self._mode(follow_symlinks))

    def is_symlink(self) -> bool:
        return stat.S_ISLNK(self._kind)

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return self._gate.run(names.status, self.path, "always" if follow_symlinks else "before a slash")

    def _mode(self, follow_symlinks: bool) -> int:
        """A link that leads nowhere, or somewhere refused, is neither a file nor a folder."""
        try:
            return self.stat().st_mode if follow_symlinks and self.is_symlink() else self._kind
        except OSError:
            return 0


class Entries(list[Entry]):
    """A list that, like the result of `os.scandir`, also works in a `with` statement."""

    def __enter__(self) -> "Entries":
        return self

    def __exit__(self, *_: object) -> None:
        pass


def open_folder(gate: Gate, path: UntrustedPath) -> tuple[int, Place]:
    permit = gate.admit(path, "read", "always", is_folder=True)
    return permit.open(LIST), permit.place


def listdir(gate: Gate, path: UntrustedPath) -> list[str]:
    with Owned(open_folder(gate, path)[0]) as descriptor:
        return os.listdir(descriptor)


def scandir(gate: Gate, path: UntrustedPath) -> Entries:
    descriptor, place = open_folder(gate, path)
    with Owned(descriptor):
        folder = Folder(descriptor, place)
    return Entries(Entry(gate, os.fsdecode(path), name, kind) for name, kind in folder.entries())


def folders(
    gate: Gate, path: UntrustedPath, on_error: Callable[[OSError], object]
) -> Generator[Folder, None, None]:
    """`traverse`, from an untrusted path. It stops with an error if the guard is closed meanwhile."""
    descriptor, place = gate.run(open_folder, path)
    with Descent(descriptor) as descent:
        for folder in traverse(descent, place, on_error):
            with gate.roots:
                pass
            yield folder


def walk(
    gate: Gate, top: str, topdown: bool, onerror: Callable[[OSError], object] | None
) -> Iterator[tuple[str, list[str], list[str]]]:
    def report(error: OSError) -> None:
        error.filename = os.path.join(top, error.filename)
        if onerror:
            onerror(error)

    for folder in folders(gate, top, report):
        if folder.leaving == topdown:
            continue
        path = os.path.join(top, folder.prefix[:-1]) if folder.depth else top
        to_folders = {name for name in folder.links if Entry(gate, path, name, stat.S_IFLNK).is_dir()}
        folder_names = [*folder.folders, *(name for name in folder.links if name in to_folders)]
        other_names = [
            name for name in (*folder.files, *folder.links, *folder.special) if name not in to_folders
        ]
        yield path, folder_names, other_names
        listed = set(folder.folders)  # a name that the caller added, such as "..", is not entered
        folder.folders = [name for name in folder_names if name in listed]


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
