"""Comparing canonical paths. No I/O."""

import os
from collections.abc import Iterable

# HFS+ and case-folding ext4 skip these when they compare names.
_IGNORABLE = dict.fromkeys([*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070), 0xFEFF])


def fold(text: str) -> str:
    """One spelling for all the names that some disk takes to be the same."""
    if text.isascii():
        return text.lower()
    from unicodedata import normalize

    # An empty result would be no name at all, and wildcards would not match across it.
    return normalize("NFC", normalize("NFD", text.translate(_IGNORABLE)).casefold()) or text


def contains(folder: str, path: str) -> bool:
    """Whether `path` is `folder` or lies below it. Both are canonical."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def innermost(folders: Iterable[str], path: str) -> str:
    """The deepest of the folders that holds `path`, or "" if none does."""
    holders = [folder for folder in folders if path.startswith(folder) and contains(folder, path)]
    return max(holders, key=len, default="")


def upward(folder: str) -> list[str]:
    """A canonical folder, then each of its parents."""
    chain = [folder]
    while chain[-1] != "/":
        chain.append(os.path.dirname(chain[-1]))
    return chain
