"""The rules as a broker holds them: fresh enough, without a look at the disk for every call."""

import os
import time
from collections.abc import Iterable

from pathguard.git import notes, targets
from pathguard.git.config import last_value
from pathguard.guard.namelock import RootLocks
from pathguard.policy.commands import Kind
from pathguard.policy.rulebook import Rulebook
from pathguard.sandbox.broker.names import Names
from pathguard.sandbox.checks import ContentChecks

_REST_PER_LOOK = 50  # looking takes 2% of a busy broker's time
_USUAL_LONGEST_REST = 0.05


class LiveRules:
    """What a command changes, every broker sees before its next call, by the lock file's generation.

    What the user changes, such as a new hooks folder, is seen a few milliseconds later. That loses nothing:
    the command could as well have acted just before.
    """

    def __init__(self, rulebook: Rulebook, locks: RootLocks, names: Names) -> None:
        self._rulebook = rulebook
        self._locks = locks
        self._names = names
        self._generation = -1
        self._next_look = 0.0
        self.rules = rulebook.for_reading
        self.work_trees: set[str] = set()  # also those that have lost their `.git` since

    def refresh(self) -> None:
        """Call it with the name lock held."""
        generation, started = self._locks.generation(), time.monotonic()
        if generation == self._generation and started < self._next_look:
            return
        # Pointers are found by path. Once the user has moved a root, the rules stay as they were.
        is_moved = bool(self._names.moved_roots())
        self.rules = self._rulebook.as_last_found() if is_moved else self._rulebook.for_changing()
        self.work_trees |= self.rules.pointed.work_trees
        took = time.monotonic() - started
        self._generation = generation
        self._next_look = started + min(took * _REST_PER_LOOK, max(_USUAL_LONGEST_REST, took * 10))

    def note_nested(self, folders: Iterable[str]) -> None:
        self._rulebook.note_nested(folders)
        self.look_again()

    def look_again(self) -> None:
        """Before the next call."""
        self._next_look = 0

    def checks(self) -> ContentChecks:
        has_own_tmp = self._names.outside_roots.has_mounts
        return ContentChecks(self.rules, self._rulebook.configs, has_own_tmp, bool(self._names.moved_roots()))

    def note_change(self, kind: Kind, path: str, old: bytes, new: bytes) -> None:
        """A checked file is about to change, and with it perhaps what must be guarded."""
        if kind is Kind.GIT_POINTER:
            self.note_nested([os.path.dirname(path)])
        if kind is not Kind.GIT_CONFIG:
            return
        before, after = (config.settings for config in self._rulebook.configs.parse([old, new]))
        former = targets.remote_names(before) - targets.remote_names(after) if new else set()
        is_redirected = last_value(before, "core.worktree") != last_value(after, "core.worktree")
        if former or is_redirected or targets.local_paths(after) - targets.local_paths(before):
            notes.add(os.path.dirname(path), former)
            self._locks.advance()
