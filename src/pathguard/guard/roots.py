"""The roots' descriptors, which threads share."""

import errno
import os
from collections.abc import Iterable

from pathguard.base.paths import contains
from pathguard.guard import beneath


class Roots:
    """The one owner of the descriptors. They are valid inside `with roots:`, even if `close` is called.

    Closing waits for the last operation, since a freed number may at once come to mean another file.
    """

    def __init__(self, paths: Iterable[str], files: Iterable[str] = ()) -> None:
        self.descriptors: dict[str, int] = {}
        self._parents: dict[str, int] = {}  # of the files that are granted one by one
        self._in_flight: list[None] = []  # append and pop are atomic, and cheaper than a lock
        self._closed = False
        self._innermost_first = sorted(paths, key=len, reverse=True)
        try:
            for path in self._innermost_first:
                self.descriptors[path] = _open_canonical(path)
            for path in files:
                self._parents[path] = _open_canonical(os.path.dirname(path))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> None:
        self._in_flight.append(None)
        if self._closed:
            self.__exit__()
            raise ValueError("the guard is closed")

    def __exit__(self, *_: object) -> None:
        self._in_flight.pop()
        if self._closed:
            self.close()

    def close(self) -> None:
        self._closed = True
        if not self._in_flight:
            for held in (self.descriptors, self._parents):
                for path in list(held):
                    if (descriptor := held.pop(path, None)) is not None:
                        os.close(descriptor)

    __del__ = close

    def inode_of(self, root: str) -> int:
        return os.fstat(self.descriptors[root]).st_ino

    def locate(self, path: str) -> tuple[int, str] | None:
        """The descriptor of the root that holds a canonical path, and the clean name below it."""
        for root in self._innermost_first:
            if contains(root, path):
                return self.descriptors[root], path[len(root) :].lstrip("/") or "."
        return (self._parents[path], os.path.basename(path)) if path in self._parents else None


def _open_canonical(path: str) -> int:
    """Open the folder that the rules were built for, not one that a link has put in its place since."""
    folder = os.open("/", beneath.SEARCH)
    try:
        for name in filter(None, path.split("/")):
            with beneath.Owned(folder) as parent:
                folder = beneath.open_entry(parent, name, beneath.SEARCH)
    except beneath.Changed:
        raise OSError(errno.ELOOP, "The root became a link while it was being opened", path) from None
    except OSError as error:
        error.filename = path
        raise
    return folder
