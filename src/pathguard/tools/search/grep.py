"""`grep`: lines by a pattern. ripgrep may name the files, but the guard reads and `Query` matches them."""

import os
import stat

from pathguard.guard import files
from pathguard.guard.beneath import Owned
from pathguard.guard.gate import Gate, Permit
from pathguard.guard.resolve import UntrustedPath
from pathguard.tools.context import Call
from pathguard.tools.search import ripgrep
from pathguard.tools.search.page import Unreadable, brief
from pathguard.tools.search.query import SEARCH_SECONDS, Clock, OutOfTime, Query
from pathguard.tools.search.report import Report
from pathguard.tools.search.scanning import Scan, is_worth_scanning
from pathguard.tools.search.scope import Scope


def grep(
    call: Call,
    *,
    pattern: str,
    path: str = ".",
    literal: bool = False,
    ignore_case: bool = False,
    glob: str | None = None,
    context: int = 0,
    output: str = "lines",
    include_ignored: bool = False,
    offset: int = 0,
) -> str:
    query = Query(pattern, literal=literal, ignore_case=ignore_case)
    search = Search(call.gate, query, Clock(call), Report(output, context, offset))
    landing = call.gate.run(admit, path).landing
    try:
        if stat.S_ISDIR(landing.mode):
            search.in_folder(Scope(call.gate, landing.path, glob, include_ignored, search.clock))
        else:
            search.in_file(path, landing.path)
    except OutOfTime:
        search.notes.append(
            f"Incomplete: the search timed out after {SEARCH_SECONDS:g} s. "
            "Narrow it with `path` or `glob`, or put some plain text in the pattern."
        )
    return search.report.page.reply(*search.notes, *search.report.notes(), *search.unreadable.notes())


def admit(gate: Gate, path: UntrustedPath) -> Permit:
    permit = gate.admit(path, "read", "always")
    permit.require_reachable()
    return permit


class Search:
    def __init__(self, gate: Gate, query: Query, clock: Clock, report: Report) -> None:
        self._gate = gate
        self._query = query
        self.clock = clock
        self.report = report
        self.unreadable = Unreadable()
        self.notes: list[str] = []

    def in_file(self, given: str, canonical: str) -> None:
        with Owned(files.open_for_reading(self._gate, given)[0]) as descriptor:
            scan = Scan(descriptor, self._query, self.clock)
            if scan.is_binary:
                self.notes.append(f"{brief(given)} is a binary file, and was not searched.")
            else:
                self.report.add(self._from_project(canonical), scan)

    def in_folder(self, scope: Scope) -> None:
        query, clock = self._query, self.clock
        top = self._from_project(scope.top.rstrip("/") + "/")
        candidates = ripgrep.candidates(scope, query, clock)
        listed = scope.files(candidates, lambda error: self.unreadable.add(top + error.filename, error))
        for prefix, file in listed:
            clock.check()
            try:
                if (opened := file.open()) is None:
                    continue
                descriptor, size = opened
                try:
                    if is_worth_scanning(descriptor, size, query, clock):
                        scan = Scan(descriptor, query, clock)
                        if not scan.is_binary:
                            self.report.add(top + prefix + file.name, scan)
                finally:
                    os.close(descriptor)
            except OSError as error:
                self.unreadable.add(top + prefix + file.name, error)
            if self.report.page.is_full:
                return
        self.notes += [
            f"Git could not list what it tracks in {brief(work_tree)}, so all that is ignored was skipped."
            for work_tree in scope.unreadable_indexes[:1]
        ]
        if scope.has_ignore_rules and self.report.page.found_nothing:
            self.notes.append("What .gitignore lists was skipped. To search it, pass includeIgnored=true.")

    def _from_project(self, canonical: str) -> str:
        return canonical.removeprefix(self._gate.project.rstrip("/") + "/")
