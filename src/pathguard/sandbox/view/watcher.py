"""Keeping the masks in place while a command runs. The watcher only ever looks: it changes no file."""

import os
import stat
import time
from bisect import bisect_left
from typing import NamedTuple

from pathguard.policy.commands import Kind
from pathguard.sandbox.protocol import Cover
from pathguard.sandbox.view.survey import Found, Listings, Survey, kind_at, nested_folders
from pathguard.sandbox.view.watches import Watches

# Between whole surveys, where some folder has no watch. A slow survey gets a longer pause.
_POLL_SECONDS, _POLL_PAUSES = 0.5, 4
_BATCH_SECONDS = 0.003  # a busy command would otherwise wake the watcher for each file that it makes


class News(NamedTuple):
    uncovered: list[Cover]  # replacing a file on the host takes its mount away
    secrets: list[str]  # denied names with no mask yet
    nested: list[str]


class Watcher:
    def __init__(
        self, watches: Watches, survey: Survey, tops: list[str], listings: Listings, covers: list[Cover]
    ) -> None:
        self.watches = watches
        self._survey = survey
        self._tops = tops
        self._listings = listings
        self._covers = dict(covers)
        self._covered = sorted(self._covers)
        self._rest_until = 0.0
        self._poll_at = time.monotonic() + _POLL_SECONDS
        for folder in {os.path.dirname(path) for path in self._covers} - listings.folders.keys():
            watches.watch(folder)

    def add(self, covers: list[Cover]) -> None:
        self._covers |= dict(covers)
        self._covered = sorted(self._covers)

    @property
    def rest(self) -> float | None:
        """How long to leave the descriptor alone, or None if there is `news` as soon as it is readable."""
        left = self._rest_until - time.monotonic()
        return left if left > 0 else None

    @property
    def until_poll(self) -> float | None:
        """How long until there is `news` in any case."""
        return None if self.watches.is_complete else max(0, self._poll_at - time.monotonic())

    def news(self) -> News:
        started = time.monotonic()
        rules, found, paths = self._survey.rules, Found(), []
        files: dict[str, list[str]] = {}
        for folder, name, is_folder in self.watches.arrivals():
            paths.append(f"{folder}/{name}")
            if is_folder:
                found |= self._in_new_folder(folder, name)
            else:
                files.setdefault(folder, []).append(name)
        for folder, names in files.items():
            for name in self._survey.telling(rules.place(folder, True), names):
                found[f"{folder}/{name}"] = (
                    stat.S_IFLNK if os.path.islink(f"{folder}/{name}") else stat.S_IFREG
                )
        covered = [each for path in paths for each in self._covered_within(path)]
        self._rest_until = started + _BATCH_SECONDS
        if self.watches.has_overflowed or self.until_poll == 0:
            self.watches.has_overflowed = False
            self._listings = self._survey.of(self._tops, self._listings)
            found, covered = self._listings.found(), self._covered
            ended = time.monotonic()
            self._poll_at = ended + max(_POLL_SECONDS, _POLL_PAUSES * (ended - started))
        secrets = [path for path, mode in found.items() if kind_at(rules, path, mode)[0] is Kind.DENIED]
        return News(
            [Cover(path, self._covers[path]) for path in covered],
            [path for path in secrets if path not in self._covers],
            list(nested_folders(rules, found)),
        )

    def _in_new_folder(self, parent: str, name: str) -> Found:
        path, folder = f"{parent}/{name}", self._survey.rules.place(parent, True)
        itself = {path: stat.S_IFDIR} if self._survey.is_notable(folder, name, stat.S_IFDIR) else {}
        return itself | (self._survey.explore(path) if self._survey.enters(folder.child(name, True)) else {})

    def _covered_within(self, path: str) -> list[str]:
        paths = self._covered  # "0" is the character after "/"
        below = paths[bisect_left(paths, path + "/") : bisect_left(paths, path + "0")]
        return [path, *below] if path in self._covers else below
