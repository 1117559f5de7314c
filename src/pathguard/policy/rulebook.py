"""A project's rules, kept up to date with what its protected names point to."""

import os
from _thread import allocate_lock
from collections.abc import Iterable
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from pathguard.base.notices import warn
from pathguard.base.paths import contains, upward
from pathguard.git.config import Configs
from pathguard.git.program import Git
from pathguard.policy.layers import Layers
from pathguard.policy.pointers import OwnFiles, Pointers
from pathguard.policy.rules import Rules


class Search(NamedTuple):
    pointers: Pointers
    nested: frozenset[str]


class Rulebook:
    """`latest` is another rulebook's last search, which then need not be made again."""

    def __init__(self, layers: Layers, latest: Search | None = None, own: OwnFiles | None = None) -> None:
        self.layers = layers
        self.own = own or OwnFiles()
        self.for_reading = Rules(layers, own=self.own.paths, pinned=self.own.links)
        self._lock = allocate_lock()
        self._nested = latest.nested if latest else frozenset()
        self._latest = (latest, self._rules_for(latest.pointers)) if latest else None

    def find_git(self) -> Git:
        """One that no command can have written."""
        return Git([*(root.path for root in self.layers.roots if root.writable), self.own.state])

    @cached_property
    def configs(self) -> Configs:
        git = self.find_git()
        if git.path is None and os.path.lexists(f"{self.layers.project}/.git"):
            warn("git is not installed, so the hooks and programs that its config names are not protected")
        return Configs(git)

    @property
    def latest(self) -> Search | None:
        return self._latest[0] if self._latest else None

    def note_nested(self, folders: Iterable[str]) -> None:
        """Follow the protected names in these folders too, from now on: a repository's, or a `.claude`."""
        found = frozenset(folders).difference(self.for_reading.roots)
        with self._lock:
            self._nested |= found

    def for_changing(self, path: str = "/") -> Rules:
        """The rules with today's pointers, including those of any repository around `path`.

        The user may set up git hooks while an agent is running.
        """
        roots = self.for_reading.roots
        if any(contains(root, path) for root in roots) and path not in roots:
            below_roots = takewhile(lambda folder: folder not in roots, upward(path)[1:])
            self.note_nested(folder for folder in below_roots if os.path.lexists(f"{folder}/.git"))
        latest, nested = self._latest, self._nested
        if latest and latest[0].nested >= nested and latest[0].pointers.is_current():
            return latest[1]
        pointers = Pointers(self.for_reading, self.configs, sorted(nested))
        rules = latest[1] if latest and latest[1].pointed == pointers.found else self._rules_for(pointers)
        self._latest = Search(pointers, nested), rules
        return rules

    def as_last_found(self) -> Rules:
        return self._latest[1] if self._latest else self.for_changing()

    def _rules_for(self, pointers: Pointers) -> Rules:
        return Rules(self.layers, own=self.own.paths, pinned=self.own.links, pointed=pointers.found)
