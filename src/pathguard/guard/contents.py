"""Opening the files that a traversal has listed, without resolving each one's path again."""

import os
import stat
from collections.abc import Iterable

from pathguard.guard import beneath
from pathguard.guard.gate import Gate
from pathguard.guard.tree import Folder


class ListedFiles:
    def __init__(self, gate: Gate) -> None:
        self._clues = gate.rulebook.for_reading.deny_clues()

    def readable(self, folder: Folder, names: Iterable[str]) -> list["ListedFile"]:
        """Those of `names` that are regular files in the listing and are not denied, sorted."""
        allowed = sorted(set(folder.files).intersection(names))
        # In most folders no name holds any text from a deny rule, and one look settles them all.
        everything = "/".join([folder.place.path, *allowed])
        if not everything.isascii() or self._clues.found_in(everything.lower()):
            allowed = [name for name in allowed if not folder.place.child(name, False).denied]
        return [ListedFile(folder, name) for name in allowed]


class ListedFile:
    """A file that may be read. It can be opened for as long as its folder's descriptor is valid."""

    __slots__ = ("_folder", "name")

    def __init__(self, folder: Folder, name: str) -> None:
        self._folder = folder
        self.name = name

    def open(self) -> tuple[int, int] | None:
        """A descriptor and the size, or None if the name no longer stands for a regular file."""
        try:
            descriptor = beneath.open_entry(self._folder.descriptor, self.name, beneath.READ)
        except (beneath.Changed, FileNotFoundError):
            return None
        try:
            status = os.fstat(descriptor)
        except BaseException:
            os.close(descriptor)
            raise
        if stat.S_ISREG(status.st_mode):
            return descriptor, status.st_size
        os.close(descriptor)
        return None
