"""New contents as what differs from the old, so that an edit syncs one copy of its file and not two."""

from collections.abc import Callable

_BLOCK = 256


def pack(old: bytes, new: bytes) -> bytes:
    """The lengths of a shared start and a shared end, 4 bytes each, and then what lies between."""
    view, most = memoryview(new), min(len(old), len(new))
    head = _longest(most, lambda size: old.startswith(view[:size]))
    tail = _longest(most - head, lambda size: old.endswith(view[len(new) - size :]))
    return head.to_bytes(4) + tail.to_bytes(4) + view[head : len(new) - tail]


def unpack(old: bytes, delta: bytes) -> bytes:
    head, tail = int.from_bytes(delta[:4]), int.from_bytes(delta[4:8])
    return old[:head] + delta[8:] + old[len(old) - tail :]


def _longest(most: int, is_shared: Callable[[int], bool]) -> int:
    low, high = 0, most
    while high - low > _BLOCK:
        middle = (low + high) // 2
        low, high = (middle, high) if is_shared(middle) else (low, middle)
    return low
