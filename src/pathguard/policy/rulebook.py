"""A project's rules, kept up to date with what its protected names point to."""

import os
from _thread import allocate_lock
from collections.abc import Iterable
from itertools import takewhile

from pathguard.base.paths import contains, upward
from pathguard.policy.layers import Layers
from pathguard.policy.pointers import Pointers, own_files
from pathguard.policy.rules import Rules


class Rulebook:
    def __init__(self, layers: Layers) -> None:
        self.layers = layers
        self.own, self._pinned = own_files()
        self.for_reading = Rules(layers, own=self.own, pinned=self._pinned)
        self._lock = allocate_lock()
        self._work_trees: frozenset[str] = frozenset()
        self._latest: tuple[Pointers, Rules, frozenset[str]] | None = None

    def note_work_trees(self, folders: Iterable[str]) -> None:
        """Follow these nested repositories' pointers too, from now on."""
        found = frozenset(folders).difference(self.for_reading.roots)
        with self._lock:
            self._work_trees |= found

    def for_changing(self, path: str = "/") -> Rules:
        """The rules with today's pointers, including those of any repository around `path`.

        The user may set up git hooks while an agent is running.
        """
        below_roots = takewhile(lambda folder: folder not in self.for_reading.roots, upward(path)[1:])
        if (
            any(contains(root, path) for root in self.for_reading.roots)
            and path not in self.for_reading.roots
        ):
            self.note_work_trees(folder for folder in below_roots if os.path.lexists(f"{folder}/.git"))
        latest, work_trees = self._latest, self._work_trees
        if latest and latest[2] >= work_trees and latest[0].is_current():
            return latest[1]
        pointers = Pointers(self.for_reading, sorted(work_trees))
        if latest and latest[0].targets == pointers.targets:
            rules = latest[1]
        elif pointers.targets:
            rules = Rules(self.layers, own=self.own, pinned=self._pinned, pointed=pointers.targets)
        else:
            rules = self.for_reading
        self._latest = pointers, rules, work_trees
        return rules

    def pointed(self) -> dict[str, str]:
        """What protected names lead to now, each with the name that leads there."""
        return Pointers(self.for_reading).targets
