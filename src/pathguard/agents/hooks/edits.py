"""Telling the journal of a built-in tool's edit, before it and after it."""

import stat
from collections.abc import Iterable, Iterator

from pathguard.agents.hooks import patches
from pathguard.agents.hooks.dialects import EDITS, Use
from pathguard.agents.hooks.paths import Judge
from pathguard.base.notices import warn
from pathguard.guard.gate import Gate
from pathguard.guard.refusal import Access
from pathguard.journal.ledger import Ledger


def expect(judge: Judge, source: str, values: Iterable[tuple[str, Use]]) -> None:
    """`values` are those of the call's fields, each with its use."""
    if paths := _files(judge, values):
        with Ledger(judge.gate) as ledger:
            for note in ledger.edit_expected(source, paths):
                warn(note)


def finish(judge: Judge, values: Iterable[tuple[str, Use]]) -> None:
    if paths := _files(judge, values):
        with Ledger(judge.gate) as ledger:
            ledger.edit_finished(paths)


def _files(judge: Judge, values: Iterable[tuple[str, Use]]) -> list[str]:
    """Where each reading of each path lands, since only the tool knows which one it takes."""
    landings = [
        judge.gate.run(Gate.resolve, path, "never" if access == "delete" else "always")
        for given, access in _changes(values)
        for path in judge.readings(given)
    ]
    files = dict.fromkeys(landing.path for landing in landings if not stat.S_ISDIR(landing.mode))
    return [path for path in files if judge.gate.roots.locate(path)]


def _changes(values: Iterable[tuple[str, Use]]) -> Iterator[tuple[str, Access]]:
    for value, use in values:
        if use is Use.PATCH:
            yield from patches.changes(value)
        elif use in EDITS:
            yield value, "delete" if use is Use.DELETE else "write"
