"""Watching the roots while a command runs."""

import os
import time
from bisect import bisect_left
from collections.abc import Callable

from pathguard.base.display import quoted
from pathguard.guard.refusal import Verdict
from pathguard.policy.rules import Rules
from pathguard.sandbox import survey
from pathguard.sandbox.inotify import Event, Inotify
from pathguard.sandbox.readiness import is_ready
from pathguard.sandbox.review import Baseline, Review

POLL_SECONDS = 0.5
# An editor that saves by removing a file and writing it anew does both within this time.
_SAVE_SECONDS = 1.0
_CPU_SHARE = 0.2

Covers = list[tuple[str, str]]


class Sentinel:
    def __init__(self, rules: Rules, tops: dict[str, str], report: Callable[[Verdict], None]) -> None:
        self.tops = tops
        self.inotify = Inotify()
        self.survey = survey.Survey(rules, tops, {}, self._watch)
        self.rules = rules
        self._report = report
        self._changed: set[str] = set()
        self._gone_since: dict[str, float] = {}
        self._rest_until = 0.0

    def _watch(self, folder: str) -> None:
        if not self.inotify.watch(folder) and os.access(folder, os.R_OK) and not os.path.islink(folder):
            self.inotify.is_complete = False

    def begin(
        self, baseline: Baseline, covers: Covers, state: str, cover_again: Callable[[Covers], None]
    ) -> None:
        self.survey.has_command_run = True
        self._baseline = baseline
        self._covers = sorted(covers)
        self._cover_again = cover_again
        self._review = Review(self.rules, baseline, state, self._report)
        for folder in {os.path.dirname(path) for path, _ in covers} - self.survey.nodes.keys():
            self.inotify.watch(folder)

    @property
    def patience(self) -> float | None:
        """How long `attend` can wait, if no event comes."""
        if self._changed or self.inotify.has_overflowed or not self.inotify.is_complete:
            return max(0, self._rest_until - time.monotonic())
        return None

    def attend(self) -> None:
        self._listen()
        started = time.monotonic()
        if self.patience == 0:
            self._look(is_final=False)
            rest = (time.monotonic() - started) * (1 / _CPU_SHARE - 1)
            self._rest_until = time.monotonic() + (rest if self.inotify.is_complete else rest + POLL_SECONDS)

    def catch_up(self) -> None:
        self._rest_until = 0
        self.attend()

    def finish(self) -> None:
        """The command is gone, so every event that it caused is in the queue."""
        self._covers = []
        for _ in range(100):
            if self.inotify.descriptor < 0 or not is_ready(self.inotify.descriptor):
                break
            self._listen()
        else:
            self.inotify.has_overflowed = True  # someone else is busy in the project
        self._look(is_final=True)

    def _listen(self) -> None:
        for event in self.inotify.events():
            path = f"{event.folder}/{event.name}"
            if event.has_appeared and (covers := self._covers_within(path)):
                self._cover_again(covers)
            if path in self._baseline.found and not self._baseline.copies:
                self._note_replacement(path, event)
            if event.folder not in self._changed and (event.is_folder or self.survey.may_matter(*event[:2])):
                self._changed.add(event.folder)

    def _covers_within(self, path: str) -> Covers:
        itself = self._covers[bisect_left(self._covers, (path,)) : bisect_left(self._covers, (path + "\0",))]
        # "0" is the character after "/".
        return (
            itself
            + self._covers[
                bisect_left(self._covers, (path + "/",)) : bisect_left(self._covers, (path + "0",))
            ]
        )

    def _note_replacement(self, path: str, event: Event) -> None:
        """Only the host can replace or remove a locked name. Once it is gone, anyone can make it."""
        if event.has_gone:
            self._gone_since[path] = time.monotonic()
            return
        gone_for = time.monotonic() - self._gone_since.pop(path, time.monotonic())
        if not event.has_appeared or self._baseline.found[path] in (survey.DENIED, survey.SPECIAL):
            return
        if gone_for > _SAVE_SECONDS:
            del self._baseline.found[path]
            self._baseline.configs.pop(path, None)
        elif path not in self._baseline.configs:  # those are checked line by line
            message = f"{quoted(path)} is protected, and was replaced while the command ran."
            self._report(Verdict(False, "protected", path, None, f"{message} If that was not you, read it."))

    def _look(self, *, is_final: bool) -> None:
        changed, self._changed = self._changed, set()
        if self.inotify.has_overflowed or not self.inotify.is_complete:
            self.inotify.has_overflowed = False
            self._cover_again(self._covers)
            self.survey.refresh()
        elif changed or is_final:
            self.survey.refresh(changed)
        self._review.run(self.survey, is_final=is_final)
