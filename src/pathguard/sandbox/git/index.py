"""Looking paths up in git's index. Running git would cost more than the rest of a start."""

import errno
import os
import re
from functools import cached_property

from pathguard.guard import beneath
from pathguard.policy import gitconfig
from pathguard.sandbox.git.entries import (
    EXTENDED,
    GITLINK,
    LONGEST_STATED,
    MAX_INDEX_BYTES,
    MODE_OFFSET,
    STAT_BYTES,
    Entry,
    UnusableIndex,
    read_entries,
)


def read_index(git_folder: str, name: str = "index") -> bytes:
    try:
        with beneath.Owned(os.open(f"{git_folder}/{name}", beneath.READ | os.O_NOFOLLOW)) as descriptor:
            if (size := os.fstat(descriptor).st_size) <= MAX_INDEX_BYTES:
                return os.read(descriptor, size)
    except OSError as error:
        if error.errno != errno.ELOOP:
            return b""
        raise UnusableIndex("is a link") from None
    raise UnusableIndex(f"is over {MAX_INDEX_BYTES >> 20} MiB")


def shared_names(git_folder: str) -> list[str]:
    """The files that a split index may keep most of its entries in."""
    try:
        return [name for name in os.listdir(git_folder) if re.fullmatch(r"sharedindex\.([0-9a-f]{2})+", name)]
    except OSError:
        return []


def indexes_of(data: bytes, git_folder: str, common_folder: str) -> list["Index"]:
    """The index with these bytes, then the shared one if it is split."""
    settings = gitconfig.parse(gitconfig.read_text(f"{common_folder}/config"), "")
    formats = [setting.value for setting in settings if setting.name == "extensions.objectformat"]
    hash_bytes = 32 if formats[-1:] == ["sha256"] else 20
    in_use = [name for name in shared_names(git_folder) if _links_to(data, name.partition(".")[2])]
    if len(in_use) > 1:
        raise UnusableIndex("is split over more than two files")
    return [Index(each, hash_bytes) for each in (data, *(read_index(git_folder, name) for name in in_use))]


def _links_to(data: bytes, object_id: str) -> bool:
    wanted, at = bytes.fromhex(object_id), 7
    while (at := data.find(wanted, at + 1)) >= 0:
        if data.startswith(b"link", at - 8):
            return True
    return False


class Index:
    def __init__(self, data: bytes, hash_bytes: int) -> None:
        self._data = data
        self.hash_bytes = hash_bytes
        self._is_compressed = data[4:8] == b"\0\0\0\4"

    @cached_property
    def entries(self) -> list[Entry]:
        return read_entries(self._data, self.hash_bytes)

    def gitlinks(self, *, may_be_forged: bool) -> list[bytes]:
        """Their names. An empty one stands for some name in the shared index."""
        data, mode = self._data, GITLINK.to_bytes(4)[:3]  # the last byte is 0, as is all past the end
        if not may_be_forged and mode not in data:
            return []
        if may_be_forged or self._is_compressed:
            return [name for name, kind, _ in self.entries if kind == GITLINK]
        names, found = [], 0
        while (found := data.find(mode, found + 1)) >= 0:
            at = found - MODE_OFFSET + STAT_BYTES + self.hash_bytes
            flags = int.from_bytes(data[at : at + 2])
            at += 4 if flags & EXTENDED else 2
            name = data[at : at + beneath.PATH_MAX].partition(b"\0")[0]
            if min(len(name), LONGEST_STATED) <= flags & LONGEST_STATED:
                names.append(name)
        return names

    def entries_at(self, path: str) -> dict[str, bytes]:
        """The object id of the tracked file `path`, or of each one below that folder."""
        wanted = os.fsencode(path)
        below = wanted + b"/"
        if self._is_compressed:
            found = [(name, oid) for name, _, oid in self.entries if name == wanted or name.startswith(below)]
        else:
            found = self._search(wanted + b"\0") + self._search(below)
        return {os.fsdecode(name): oid for name, oid in found}

    def _search(self, start: bytes) -> list[tuple[bytes, bytes]]:
        """Names are stored whole, each after flags that state its length, so there is no need to parse."""
        data, found = self._data, []
        at = data.find(start, 12 + STAT_BYTES + self.hash_bytes)
        while at >= 0:
            name = data[at : data.find(b"\0", at)]
            for gap, extended in ((2, 0), (4, EXTENDED)):
                flags = int.from_bytes(data[at - gap : at - gap + 2])
                if flags & (LONGEST_STATED | EXTENDED) == min(len(name), LONGEST_STATED) | extended:
                    found.append((name, data[at - gap - self.hash_bytes : at - gap]))
            at = data.find(start, at + 1)
        return found
