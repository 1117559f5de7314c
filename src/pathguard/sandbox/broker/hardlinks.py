"""The other names of a file that is about to be changed in place, since they change with it."""

import os
import stat
from collections.abc import Iterable, Iterator

from pathguard.guard import beneath
from pathguard.guard.beneath import LIST, Changed, Owned
from pathguard.sandbox.broker.names import Names, Target


class HardLinks:
    """The kernel cannot list a file's names, so the roots are searched. That is rarely needed, and then
    often for many files in a row, so one search serves until a name is added or moved."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._paths: dict[int, list[str]] | None = None  # by inode, of the files that have several names

    def forget(self) -> None:
        self._paths = None

    def names_of(self, status: os.stat_result) -> Iterator[Target]:
        for path in self._candidates(status):
            try:
                target = self._names.at(path)
                if os.path.samestat(status, os.lstat(target.name, dir_fd=target.parent)):
                    yield target
            except (OSError, Changed):
                continue

    def _candidates(self, status: os.stat_result) -> Iterable[str]:
        if status.st_nlink == 1:  # reached by a descriptor, whose own name has been removed
            return (path for found, path in self._search() if found.st_ino == status.st_ino)
        if self._paths is None:
            self._paths = {}
            for found, path in self._search():
                if found.st_nlink > 1:
                    self._paths.setdefault(found.st_ino, []).append(path)
        return self._paths.get(status.st_ino, ())

    def _search(self) -> Iterator[tuple[os.stat_result, str]]:
        folders = list(self._names.roots.descriptors)
        while folders:
            root, clean_name = self._names.roots.locate(path := folders.pop()) or (-1, "")
            try:
                with Owned(beneath.open_name(root, os.fsencode(clean_name), LIST)) as folder:
                    found = [(name, beneath.lstat_entry(folder, name)) for name in os.listdir(folder)]
            except (OSError, Changed):
                continue
            for name, status in found:
                if status and stat.S_ISDIR(status.st_mode):
                    if f"{path}/{name}" not in self._names.roots.descriptors:
                        folders.append(f"{path}/{name}")
                elif status:
                    yield status, f"{path}/{name}"
