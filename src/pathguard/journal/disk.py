"""Reaching canonical paths for the journal, by descriptor and through no link. Callers apply the policy."""

import os
import stat
from typing import Self

from pathguard.guard import beneath
from pathguard.guard.beneath import LIST, SEARCH, Owned
from pathguard.guard.gate import Gate
from pathguard.sandbox import keeping
from pathguard.sandbox.hostfiles import OwnerRights, open_canonical
from pathguard.sandbox.keeping import NOTHING, State, Vault

_ABSENT = (FileNotFoundError, NotADirectoryError)


class Disk:
    """A context manager. It stays in one folder for as long as it can, since paths come sorted.

    A folder that is closed to its owner is opened for the stay. Each method raises `Changed` if a folder on
    the way is a link.
    """

    def __init__(self, gate: Gate) -> None:
        self._roots = gate.roots
        self._folder: str | None = None
        self._descriptor = -1
        self._access = 0
        self._rights = OwnerRights()

    def __enter__(self) -> Self:
        self._roots.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.leave()
        self._roots.__exit__()

    def leave(self) -> None:
        if self._folder is not None:
            os.close(self._descriptor)
        self._folder = None
        self._rights.give_back()

    def enter(self, folder: str, access: int = os.X_OK) -> int:
        """The descriptor is valid until another folder is entered."""
        if folder != self._folder or access & ~self._access:
            self.leave()
            self._descriptor = self.open(folder, access, self._rights)
            self._folder, self._access = folder, access
        return self._descriptor

    def open(self, folder: str, access: int, rights: OwnerRights) -> int:
        try:
            descriptor = self._open(folder)
            if os.access(".", access, dir_fd=descriptor):
                return descriptor
            os.close(descriptor)
        except PermissionError:
            pass
        rights.lend_way(folder, stat.S_IRWXU)
        return self._open(folder)

    def _open(self, folder: str) -> int:
        if inside := self._roots.locate(folder):
            return beneath.open_name(inside[0], os.fsencode(inside[1]), SEARCH)
        return open_canonical(folder, SEARCH)  # a git folder, which may lie outside the roots

    def parent_of(self, path: str, access: int = os.X_OK) -> tuple[int, str]:
        folder, name = (path, ".") if path in self._roots.descriptors else path.rsplit("/", 1)
        return self.enter(folder or "/", access), name

    def status(self, path: str) -> os.stat_result | None:
        try:
            return beneath.lstat_entry(*self.parent_of(path))
        except _ABSENT:
            return None

    def mode(self, path: str) -> int:
        return keeping.mode_in(status) if (status := self.status(path)) else 0

    def look(self, path: str, *, inline: int = 0, hash_large: bool = False) -> State:
        try:
            return keeping.look(*self.parent_of(path), inline=inline, hash_large=hash_large)
        except _ABSENT:
            return NOTHING

    def is_being_written(self, path: str) -> bool:
        try:
            return keeping.is_being_written(*self.parent_of(path), if_unknown=False)
        except _ABSENT:
            return False

    def keep(self, path: str, vault: Vault, *, is_going: bool) -> State:
        return vault.keep(*self.parent_of(path), lambda: os.urandom(8).hex(), is_going=is_going)

    def names_in(self, folder: str) -> list[str]:
        try:
            with Owned(os.open(".", LIST, dir_fd=self.enter(folder, os.R_OK | os.X_OK))) as listing:
                return os.listdir(listing)
        except _ABSENT:
            return []
