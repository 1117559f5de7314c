"""What each file held when the model last saw it, so that it does not overwrite what it has not seen."""

import hashlib
import os
import threading
from typing import NamedTuple

_REMEMBERED_FILES = 100_000
# A larger file is known by its timestamps alone: hashing it would make reading its first line slow.
_HASHED_BYTES = 32 * 1024 * 1024


class Version(NamedTuple):
    size: int
    mark: bytes


def version_of_bytes(data: bytes) -> Version:
    return Version(len(data), hashlib.sha256(data).digest())


def version_of_file(descriptor: int, like: Version | None = None) -> Version:
    """The open file's version, in a form that can be compared with `like`."""
    status = os.fstat(descriptor)
    was_hashed = like is not None and like.size == status.st_size and not like.mark.startswith(b"at ")
    if status.st_size > _HASHED_BYTES and not was_hashed:
        return Version(status.st_size, b"at %d %d" % (status.st_ino, status.st_mtime_ns))
    digest, size = hashlib.sha256(), 0
    while size < status.st_size and (chunk := os.pread(descriptor, min(1 << 20, status.st_size), size)):
        digest.update(chunk)
        size += len(chunk)
    return Version(size, digest.digest())


class Versions:
    """By canonical path. The least recently seen are forgotten first."""

    def __init__(self) -> None:
        self._seen: dict[str, Version] = {}
        self._lock = threading.Lock()

    def get(self, path: str) -> Version | None:
        return self._seen.get(path)

    def set(self, path: str, version: Version | None) -> None:
        with self._lock:
            self._seen.pop(path, None)
            if version is not None:
                self._seen[path] = version
            if len(self._seen) > _REMEMBERED_FILES:
                del self._seen[next(iter(self._seen))]

    def move(self, old_path: str, new_path: str) -> None:
        """Carry what is known of a file, or of a folder's files, to the new name."""
        with self._lock:
            self._seen.pop(new_path, None)
            for path in [path for path in self._seen if path == old_path or path.startswith(old_path + "/")]:
                self._seen[new_path + path[len(old_path) :]] = self._seen.pop(path)
