"""New contents as what differs from the old, so that an edit syncs one copy of its file and not two."""

from pathguard.lines.spans import common_ends


def pack(old: bytes, new: bytes) -> bytes:
    """The lengths of a shared start and a shared end, 4 bytes each, and then what lies between."""
    head, tail = common_ends(old, new)
    return b"".join([head.to_bytes(4), tail.to_bytes(4), memoryview(new)[head : len(new) - tail]])


def size(old: bytes, new: bytes) -> int:
    """Of what lies between."""
    return len(new) - sum(common_ends(old, new))


def unpack(old: bytes, delta: bytes) -> bytes:
    head, tail = int.from_bytes(delta[:4]), int.from_bytes(delta[4:8])
    kept = memoryview(old)
    return b"".join([kept[:head], memoryview(delta)[8:], kept[len(old) - tail :]])
