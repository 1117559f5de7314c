"""Two common path checks and the guard, on the same paths and under the same race."""

import os
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pathguard.cli.output import paint, print_table
from pathguard.guard.api import Guard

Reader = Callable[[str], bytes]

_PATHS = ("ok.txt", "../outside.txt", "link.txt")
_OUTCOMES = ("inside", "refused", "failed", "escaped")
# It stops by itself when the demo is gone, since its standard input then ends.
_SWAPPER = """
import os, sys, threading
threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0)), daemon=True).start()
print(flush=True)
while True:
    for stand_in in ("folder", "link"):
        os.rename(stand_in, "docs")
        os.stat("docs")
        os.rename("docs", stand_in)
"""


class Comparison(NamedTuple):
    table: dict[str, dict[str, str]]  # each path's outcome, by method
    tries: int
    race: dict[str, dict[str, int]]  # each method's count of each outcome

    @property
    def held(self) -> bool:
        in_table = [row["pathguard"] for row in self.table.values()]
        return in_table == ["inside", "refused", "refused"] and not self.race["pathguard"]["escaped"]


def compare(scratch: Path, tries: int) -> Comparison:
    work = _build(scratch)
    with Guard(work, load=False) as guard:
        readers: dict[str, Reader] = {
            "string check": lambda path: _string_check(work, path),
            "resolve, then open": lambda path: _resolve_then_open(work, path),
            "pathguard": guard.read_bytes,
        }
        table = {path: {name: _outcome(read, path) for name, read in readers.items()} for path in _PATHS}
        return Comparison(table, tries, _race(work, readers, tries))


def show(comparison: Comparison) -> None:
    _show_table(comparison.table)
    _show_race(comparison.race, comparison.tries)


def _build(scratch: Path) -> Path:
    work = scratch / "work"
    (work / "folder").mkdir(parents=True)
    for name in ("ok.txt", "folder/outside.txt"):
        (work / name).write_bytes(b"inside")
    (scratch / "outside.txt").write_bytes(b"escaped")
    (work / "link.txt").symlink_to("../outside.txt")
    (work / "link").symlink_to("..")
    return work


def _string_check(root: Path, path: str) -> bytes:
    if not str(root / path).startswith(str(root)):
        raise PermissionError(path)
    return (root / path).read_bytes()


def _resolve_then_open(root: Path, path: str) -> bytes:
    resolved = (root / path).resolve()
    if not resolved.is_relative_to(root):
        raise PermissionError(path)
    return resolved.read_bytes()


def _outcome(read: Reader, path: str) -> str:
    """Each file holds the word for having read it."""
    try:
        return read(path).decode()
    except PermissionError:
        return "refused"
    except OSError:
        return "failed"


def _race(work: Path, readers: dict[str, Reader], tries: int) -> dict[str, dict[str, int]]:
    command = [sys.executable, "-I", "-S", "-c", _SWAPPER]
    with subprocess.Popen(
        command, cwd=work, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    ) as swapper:
        assert swapper.stdout is not None
        os.read(swapper.stdout.fileno(), 1)
        counts = {
            name: Counter(_outcome(read, "docs/outside.txt") for _ in range(tries))
            for name, read in readers.items()
        }
    return {name: {outcome: count[outcome] for outcome in _OUTCOMES} for name, count in counts.items()}


def _show_table(table: dict[str, dict[str, str]]) -> None:
    words = {"inside": "allowed", "escaped": paint("ESCAPED", "red"), "refused": paint("refused", "green")}
    print(paint("Three paths.", "bold"), "outside.txt lies beside the project, and link.txt points to it.\n")
    rows = [[path, *(words.get(outcome, outcome) for outcome in row.values())] for path, row in table.items()]
    print_table([[paint(title, "dim") for title in ("path", *table[_PATHS[0]])], *rows])


def _show_race(race: dict[str, dict[str, int]], tries: int) -> None:
    print(paint("\nA race.", "bold"), "A second process swaps a folder with a link that leads out,")
    print(f"while each method reads a file in that folder {tries:,} times.\n")
    rows = [
        [paint(title, "dim") for title in ("method", "read inside", "refused", "not found", "read OUTSIDE")]
    ]
    for name, counts in race.items():
        *others, escaped = (f"{counts[outcome]:,}" for outcome in _OUTCOMES)
        rows.append([name, *others, paint(escaped, "red" if counts["escaped"] else "green")])
    print_table(rows)
    if not race["resolve, then open"]["escaped"]:
        print("\nThe race never caught resolve-then-open this time, so it shows little. Raise --tries.")
