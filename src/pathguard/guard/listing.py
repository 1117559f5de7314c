"""Listing folders: `listdir`, `scandir` and `walk`."""

import os
import stat
from collections.abc import Callable, Generator, Iterator

from pathguard.guard import names
from pathguard.guard.beneath import LIST, Owned
from pathguard.guard.gate import Gate
from pathguard.guard.resolve import UntrustedPath
from pathguard.guard.tree import Descent, Folder, traverse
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
