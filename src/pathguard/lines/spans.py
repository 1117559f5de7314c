"""Positions in a text, found without splitting all of it into lines."""

from typing import AnyStr

_STRIDE = 1 << 16


def ending(line: str) -> str:
    return "\r\n" if line.endswith("\r\n") else "\n" if line.endswith("\n") else ""


def bare(line: str) -> str:
    return line.removesuffix(ending(line))


def line_start(data: bytes, offset: int, lines_back: int = 0) -> int:
    start = data.rfind(b"\n", 0, offset) + 1
    for _ in range(lines_back):
        if not start:
            break
        start = data.rfind(b"\n", 0, start - 1) + 1
    return start


def line_end(data: bytes, offset: int, lines_on: int = 0) -> int:
    for _ in range(lines_on + 1):
        offset = data.find(b"\n", offset) + 1
        if not offset:
            return len(data)
    return offset


def shared_start(one: AnyStr, other: AnyStr, one_from: int = 0, other_from: int = 0) -> int:
    """How many characters the two share, from those offsets on."""
    limit = min(len(one) - one_from, len(other) - other_from)
    head, stride = 0, min(limit, _STRIDE)
    while stride:
        at = other_from + head
        if head + stride <= limit and one.startswith(other[at : at + stride], one_from + head):
            head += stride
        else:
            stride //= 2
    return head


def common_ends(one: AnyStr, other: AnyStr) -> tuple[int, int]:
    """How many characters the two share at the start, and how many of the rest at the end."""
    limit = min(len(one), len(other))
    head = shared_start(one, other)
    tail, stride = 0, min(limit - head, _STRIDE)
    while stride:
        stop = len(other) - tail
        if head + tail + stride <= limit and one.endswith(other[stop - stride : stop], 0, len(one) - tail):
            tail += stride
        else:
            stride //= 2
    return head, tail


def split_lines(text: str) -> list[str]:
    """The lines, each with its own ending."""
    lines = [line + "\n" for line in text.split("\n")]
    lines[-1] = lines[-1][:-1]
    return lines if lines[-1] else lines[:-1]
