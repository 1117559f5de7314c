"""Looking paths up in git's index. Running git would cost more than the rest of a start."""

import os
import struct

from pathguard.guard import beneath

_STAT_BYTES = 40
_LONGEST_STATED = 0xFFF
_EXTENDED = 0x4000
_MOST_BYTES = 1 << 30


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


class Index:
    def __init__(self, data: bytes, hash_bytes: int) -> None:
        self._data = data
        self._hash_bytes = hash_bytes
        self._listed = self._decompress() if data[4:8] == b"\0\0\0\4" else None

    def entries_at(self, path: str) -> dict[str, bytes]:
        """The object id of the tracked file `path`, or of each one below that folder."""
        wanted = os.fsencode(path)
        if self._listed is not None:
            found = {
                name: oid for name, oid in self._listed if name == wanted or name.startswith(wanted + b"/")
            }
        else:
            found = dict(self._search(wanted + b"\0") + self._search(wanted + b"/"))
        return {os.fsdecode(name): oid for name, oid in found.items()}

    def _search(self, start: bytes) -> list[tuple[bytes, bytes]]:
        """Names are stored whole, each after flags that state its length, so there is no need to parse."""
        data, found = self._data, []
        at = data.find(start, 12 + _STAT_BYTES + self._hash_bytes)
        while at >= 0:
            name = data[at : data.find(b"\0", at)]
            for gap, extended in ((2, 0), (4, _EXTENDED)):
                flags = int.from_bytes(data[at - gap : at - gap + 2])
                if flags & (_LONGEST_STATED | _EXTENDED) == min(len(name), _LONGEST_STATED) | extended:
                    found.append((name, data[at - gap - self._hash_bytes : at - gap]))
            at = data.find(start, at + 1)
        return found

    def _decompress(self) -> list[tuple[bytes, bytes]]:
        """Version 4 stores each name as a change to the one before."""
        data, at, name, listed = self._data, 12, b"", []
        try:
            for _ in range(struct.unpack_from(">I", data, 8)[0]):
                at += _STAT_BYTES + self._hash_bytes
                oid = data[at - self._hash_bytes : at]
                at += 4 if struct.unpack_from(">H", data, at)[0] & _EXTENDED else 2
                dropped = data[at] & 0x7F
                while data[at] & 0x80 and dropped < len(data):
                    at += 1
                    dropped = (dropped + 1) << 7 | data[at] & 0x7F
                end = data.index(b"\0", at + 1)
                name, at = (name[: len(name) - dropped] + data[at + 1 : end])[: beneath.PATH_MAX], end + 1
                listed.append((name, oid))
        except (IndexError, ValueError, struct.error):
            pass  # git cannot use a damaged index either
        return listed
