"""The look at what a command left, for where there is no broker.

Nothing then says who made a change, so this reports and does not repair. It takes away only what neither a
user nor git would make: a new link among git's data.
"""

import os
import stat
from collections.abc import Callable

from pathguard.base.ctimes import change_of
from pathguard.base.display import describe
from pathguard.guard.beneath import Changed
from pathguard.guard.refusal import Verdict
from pathguard.policy import commands
from pathguard.policy.commands import Change, Kind, Outcome
from pathguard.policy.rules import Place
from pathguard.sandbox import refusals
from pathguard.sandbox.aside_store import AsideStore
from pathguard.sandbox.checks import MAX_CHECKED_BYTES, ContentChecks
from pathguard.sandbox.hostfiles import read_entry
from pathguard.sandbox.project import Project
from pathguard.sandbox.view.planner import Planned
from pathguard.sandbox.view.survey import kind_at

_REPORTED = (Kind.PROTECTED, Kind.GIT_HOOK, Kind.GIT_RERERE, Kind.GIT_UNKNOWN)
_NEVER_A_LINK = (Kind.GIT_DATA, Kind.GIT_HEAD, Kind.GIT_LOCK, Kind.GIT_COMMONDIR, Kind.GIT_GITDIR)


class Review:
    """Made before the command starts. Without `has_locks`, the names that exist can be changed too."""

    def __init__(
        self, project: Project, planned: Planned, report: Callable[[Verdict], None], *, has_locks: bool
    ) -> None:
        self._project = project
        self._planned = planned
        self._report = report
        self._rules = planned.survey.rules
        self._before = planned.listings.found()
        unlocked = [] if has_locks else [path for path in self._before if self._is_guarded(path)]
        self._stamps = {path: _stamps_within(path) for path in unlocked}

    def _is_guarded(self, path: str) -> bool:
        kind = kind_at(self._rules, path, self._before[path])[0]
        return kind in (*_REPORTED, Kind.GIT_CONFIG, Kind.GIT_POINTER, Kind.GIT_COMMONDIR)

    def run(self) -> None:
        plan, survey, listings = self._planned
        for path, mode in survey.of(plan.tops, listings).found().items():
            if path not in self._before or (stat.S_ISLNK(mode) and not stat.S_ISLNK(self._before[path])):
                try:
                    self._examine(path, mode)
                except (FileNotFoundError, Changed):
                    continue  # the user has moved it on
        for path, stamps in self._stamps.items():
            if _stamps_within(path) != stamps:
                self._report(refusals.unattributed(self._rules.place(path, True), "was changed"))

    def _examine(self, path: str, mode: int) -> None:
        kind, place = kind_at(self._rules, path, mode)
        if kind is Kind.DENIED:
            kind = commands.kind_of(place, stat.S_ISDIR(mode), is_new_secret=True)
        if stat.S_ISLNK(mode) and kind in _NEVER_A_LINK:
            self._take_away(place)
        elif kind in _REPORTED or (not stat.S_ISDIR(mode) and self._fails_its_check(kind, place, mode)):
            self._report(refusals.unattributed(place, "appeared"))

    def _fails_its_check(self, kind: Kind, place: Place, mode: int) -> bool:
        if commands.outcome_of(Change.CREATE, kind, place) is not Outcome.CHECK:
            return kind is Kind.GIT_POINTER
        checks = ContentChecks(self._rules, self._project.gate.rulebook.configs, has_own_tmp=False)
        content = read_entry(place.path, MAX_CHECKED_BYTES)[1] if stat.S_ISREG(mode) else None
        return checks.objection(kind, place.path, b"", content) is not None

    def _take_away(self, link: Place) -> None:
        why = refusals.by_table(Change.SYMLINK, Kind.GIT_DATA, link).message
        try:
            kept = AsideStore(self._project.state, self._rules.project).take(link.path)
        except PermissionError as error:
            self._report(refusals.unattributed(link, f"became a link, which stays ({describe(error)}),"))
        else:
            self._report(refusals.set_aside(link, kept, why, is_gits=False))


def _stamps_within(top: str) -> list[object]:
    below = () if os.path.islink(top) else os.walk(top)
    return [change_of(top), *(change_of(f"{folder}/{name}") for folder, _, names in below for name in names)]
