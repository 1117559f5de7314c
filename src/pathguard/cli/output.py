"""Colour, tables and JSON for the terminal. (`rich` would double the time that `check` takes.)"""

import os
import re
import sys

from pathguard.base.display import printable

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def paint(text: str, style: str) -> str:
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not sys.stdout.isatty():
        return text
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m"


def print_table(rows: list[list[str]], *, indent: int = 2) -> None:
    def width(cell: str) -> int:
        return len(re.sub("\x1b\\[[0-9]*m", "", cell))

    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell + " " * (full - width(cell)) for cell, full in zip(row, widths, strict=True))
        print(" " * indent + "   ".join(cells).rstrip())


def print_diff(text: str) -> None:
    in_hunk = False
    for line in text.split("\n")[:-1]:
        in_hunk = line.startswith("@@") or (in_hunk and line.startswith((" ", "+", "-", "\\")))
        style = _DIFF_STYLES.get(line[:1]) if in_hunk else None if line.startswith(" ") else "bold"
        safe = printable(line, keep="\t")
        print(paint(safe, style) if style else safe)


def print_json(value: object) -> None:
    import json

    print(json.dumps(value, indent=2))


def as_written(value: object) -> str:
    """A policy's value, as its file spells it."""
    return str(value).lower() if isinstance(value, bool) else printable(str(value))
