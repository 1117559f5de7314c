"""The other names of a file that is about to be changed in place, since they change with it."""

import os
import stat
from collections.abc import Iterator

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
        if self._paths is None:
            self._paths = {}
            for inode, path in self._search():
                self._paths.setdefault(inode, []).append(path)
        for path in self._paths.get(status.st_ino, ()):
            try:
                target = self._names.at(path)
                if os.path.samestat(status, os.lstat(target.name, dir_fd=target.parent)):
                    yield target
            except (OSError, Changed):
                continue

    def _search(self) -> Iterator[tuple[int, str]]:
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
                elif status and status.st_nlink > 1:
                    yield status.st_ino, f"{path}/{name}"
