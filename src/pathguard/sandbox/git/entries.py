"""Reading every entry of git's index. A command can forge one, so whatever git might read in another way
than we do is refused."""

import struct

from pathguard.sandbox.errors import SandboxError

# Enough for two million files. pathguard reads an index outside the command's limits.
MAX_INDEX_BYTES = 256 * 1024 * 1024
STAT_BYTES = 40
MODE_OFFSET = 24
LONGEST_STATED = 0xFFF
EXTENDED = 0x4000
GITLINK = 0o160000

Entry = tuple[bytes, int, bytes]  # name, mode and object id


class UnusableIndex(SandboxError):
    """Says what is wrong, as in "is a link"."""


def read_entries(data: bytes, hash_bytes: int) -> list[Entry]:
    """Of a file that is still being written, those so far. In a split index some have no name."""
    if len(data) < 12 or not data.startswith(b"DIRC"):
        return []  # git cannot use it either
    version, count = struct.unpack_from(">II", data, 4)
    head = struct.Struct(f">{MODE_OFFSET}xI12x{hash_bytes}sH")
    size, padded = len(data), data + bytes(128)  # git maps the file, so it too finds zeros after the end
    entries: list[Entry] = []
    whole_at: dict[int, int] = {}  # where an entry can be read without the one before, with its number
    at, name, room = 12, b"", MAX_INDEX_BYTES
    while len(entries) < count and at < size:
        mode, object_id, flags = head.unpack_from(padded, at)
        start = at + head.size + (2 if flags & EXTENDED else 0)
        kept = b""
        if version == 4:
            kept, start = _kept_of(name, padded, start)
        if not kept:
            whole_at[at] = len(entries)
        end = padded.index(0, start)
        name = kept + padded[start:end]
        at = end + 1 if version == 4 else at + (end - at + 8 & ~7)
        if (room := room - len(name)) < 0:
            raise UnusableIndex(f"unpacks to over {MAX_INDEX_BYTES >> 20} MiB")
        stated, length = flags & LONGEST_STATED, min(len(name), LONGEST_STATED)
        if start >= size:  # the file ends before this name
            is_sound = True
        elif end >= size:  # or within it
            is_sound = stated >= length
        else:
            is_sound = mode != 0 and stated == length
        if not is_sound or _is_odd_gitlink(mode, name):
            raise UnusableIndex("has an entry that git did not write")
        entries.append((name, mode, object_id))
    _check_offsets(data, hash_bytes, at, whole_at, len(entries))
    return entries


def _kept_of(previous: bytes, data: bytes, at: int) -> tuple[bytes, int]:
    """Version 4 starts a name with how much to drop from the end of the one before."""
    dropped = data[at] & 0x7F
    while data[at] & 0x80 and dropped <= len(previous):
        at += 1
        dropped = (dropped + 1) << 7 | data[at] & 0x7F
    if previous and dropped > len(previous):
        raise UnusableIndex("has an entry that git did not write")
    return previous[: len(previous) - dropped], at + 1


def _is_odd_gitlink(mode: int, name: bytes) -> bool:
    """Git would enter it, though a quick search for gitlinks would not find it."""
    if mode & 0o170000 != GITLINK:
        return False
    is_plain = not name or {b"", b".", b".."}.isdisjoint(name.split(b"/"))
    return mode != GITLINK or not is_plain


def _check_offsets(data: bytes, hash_bytes: int, end: int, whole_at: dict[int, int], count: int) -> None:
    """Two extensions tell git's threads where to read. They must point at what we have read."""
    last = len(data) - 2 * hash_bytes - 12
    if last < 12 or not data.startswith(b"EOIE", last):
        return
    is_true, at = int.from_bytes(data[last + 8 : last + 12]) == end, end
    while is_true and at < last:
        kind, start, at = data[at : at + 4], at + 12, at + 8 + int.from_bytes(data[at + 4 : at + 8])
        if kind == b"IEOT":
            done = 0
            for block in range(start, min(at, last), 8):
                is_true &= whole_at.get(int.from_bytes(data[block : block + 4])) == done
                done += int.from_bytes(data[block + 4 : block + 8])
            is_true &= done == count
    if not is_true:
        raise UnusableIndex("has offsets that git did not write")
