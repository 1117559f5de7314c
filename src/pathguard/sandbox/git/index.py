"""Looking paths up in git's index. Running git would cost more than the rest of a start."""

import os
import re
import struct
from functools import cached_property

from pathguard.guard import beneath
from pathguard.policy.gitconfig import read_text

_STAT_BYTES = 40
_LONGEST_STATED = 0xFFF
_EXTENDED = 0x4000
_GITLINK = (0o160000).to_bytes(4)
_MODE_OFFSET = 24
# Enough for two million files. A command can forge an index, and pathguard reads it outside the limits.
_MOST_BYTES = 256 * 1024 * 1024


def read_index(git_folder: str, name: str = "index") -> bytes:
    try:
        descriptor = os.open(f"{git_folder}/{name}", beneath.READ | os.O_NOFOLLOW)
    except OSError:
        return b""
    with beneath.Owned(descriptor):
        try:
            return os.read(descriptor, min(os.fstat(descriptor).st_size, _MOST_BYTES))
        except OSError:
            return b""


def indexes_of(data: bytes, git_folder: str, common_folder: str) -> list["Index"]:
    """The index with these bytes, then any others that it is split over."""
    hash_bytes = 32 if "objectformat = sha256" in read_text(f"{common_folder}/config").lower() else 20
    try:
        shared = [name for name in os.listdir(git_folder) if name.startswith("sharedindex.")]
    except OSError:
        shared = []
    in_use = [
        name
        for name in shared
        if re.fullmatch(r"sharedindex\.([0-9a-f]{2})+", name) and bytes.fromhex(name[12:]) in data
    ]
    return [
        Index(each, hash_bytes) for each in (data, *(read_index(git_folder, name) for name in in_use[:2]))
    ]


class Index:
    def __init__(self, data: bytes, hash_bytes: int) -> None:
        self._data = data
        self.hash_bytes = hash_bytes
        self._is_compressed = data[4:8] == b"\0\0\0\4"

    def gitlinks(self) -> list[str]:
        data = self._data
        if _GITLINK not in data:
            return []
        if self._is_compressed:
            return [os.fsdecode(name) for name, (mode, _) in self._decompressed.items() if mode == _GITLINK]
        names = []
        for match in re.finditer(_GITLINK, data):
            at = match.start() - _MODE_OFFSET + _STAT_BYTES + self.hash_bytes
            flags = int.from_bytes(data[at : at + 2])
            at += 4 if flags & _EXTENDED else 2
            name = data[at : at + beneath.PATH_MAX].partition(b"\0")[0]
            if name and len(name) == flags & _LONGEST_STATED:
                names.append(os.fsdecode(name))
        return names

    def entries_at(self, path: str) -> dict[str, bytes]:
        """The object id of the tracked file `path`, or of each one below that folder."""
        wanted = os.fsencode(path)
        if self._is_compressed:
            below = wanted + b"/"
            found = {
                name: oid
                for name, (_, oid) in self._decompressed.items()
                if name == wanted or name.startswith(below)
            }
        else:
            found = dict(self._search(wanted + b"\0") + self._search(wanted + b"/"))
        return {os.fsdecode(name): oid for name, oid in found.items()}

    def _search(self, start: bytes) -> list[tuple[bytes, bytes]]:
        """Names are stored whole, each after flags that state its length, so there is no need to parse."""
        data, found = self._data, []
        at = data.find(start, 12 + _STAT_BYTES + self.hash_bytes)
        while at >= 0:
            name = data[at : data.find(b"\0", at)]
            for gap, extended in ((2, 0), (4, _EXTENDED)):
                flags = int.from_bytes(data[at - gap : at - gap + 2])
                if flags & (_LONGEST_STATED | _EXTENDED) == min(len(name), _LONGEST_STATED) | extended:
                    found.append((name, data[at - gap - self.hash_bytes : at - gap]))
            at = data.find(start, at + 1)
        return found

    @cached_property
    def _decompressed(self) -> dict[bytes, tuple[bytes, bytes]]:
        """Each name's mode and object id. Version 4 stores a name as a change to the one before."""
        data, at, name, room, listed = self._data, 12, b"", _MOST_BYTES, {}
        try:
            for _ in range(struct.unpack_from(">I", data, 8)[0]):
                mode = data[at + _MODE_OFFSET : at + _MODE_OFFSET + 4]
                at += _STAT_BYTES + self.hash_bytes
                oid = data[at - self.hash_bytes : at]
                at += 4 if struct.unpack_from(">H", data, at)[0] & _EXTENDED else 2
                dropped = data[at] & 0x7F
                while data[at] & 0x80 and dropped < len(data):
                    at += 1
                    dropped = (dropped + 1) << 7 | data[at] & 0x7F
                end = data.index(b"\0", at + 1)
                name, at = name[: len(name) - dropped] + data[at + 1 : end], end + 1
                if (room := room - len(name)) < 0 or not any(mode):
                    break
                listed[name] = mode, oid
        except (IndexError, ValueError, struct.error):
            pass  # git cannot use a damaged index either
        return listed
