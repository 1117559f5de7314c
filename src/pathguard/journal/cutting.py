"""Where a command needs a new entry, because something else has written a file between two of its steps.

That version is kept only as the later step's earlier state, and a rewind can stop only between entries.
"""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing

from pathguard.git.layout import is_index
from pathguard.guard.gate import Gate
from pathguard.journal.net import Change, MovedNames, Net, changes_in
from pathguard.journal.store import Store
from pathguard.sandbox.keeping import State


class Cutter:
    """For one batch. `earlier_state` gives a change's earlier state with its contents, by its position."""

    def __init__(
        self, gate: Gate, store: Store, batch: Sequence[Change], earlier_state: Callable[[int], State]
    ) -> None:
        self._gate = gate
        self._store = store
        self._batch = batch
        self._earlier_state = earlier_state
        # Nothing matters after the last step that finds any contents.
        self._end = max((at + 1 for at, change in enumerate(batch) if change.before.digest), default=0)

    def can_follow(self, sql: sqlite3.Connection, entry: int) -> bool:
        """Whether the whole batch can join that entry."""
        if not self._end:
            return True
        # A move changes the last part of one name only. So most of a large entry need not be followed.
        sought = (each.origin or each.path for each in self._batch if each.origin or each.before.digest)
        names, moved = {name for path in sought for name in path.split("/")}, MovedNames(sql, [entry])
        earlier = (
            change
            for change in changes_in(self._store, sql, [entry])
            if os.path.basename(change.path) in names or moved.may_have(change.path)
        )
        return self._next_cut(earlier, 0) is None

    def parts(self) -> Iterator[slice]:
        """Of the batch, one for each new entry."""
        start = 0
        while (cut := self._next_cut((), start)) is not None:
            yield slice(start, cut)
            start = cut
        yield slice(start, None)

    def _next_cut(self, earlier: Iterable[Change], start: int) -> int | None:
        if start >= self._end:
            return None
        with closing(Net()) as net:
            for change in earlier:
                net.add(change)
            for at in range(start, self._end):
                change = self._batch[at]
                if net.contradicts(change.path, change.before) and not self._is_refreshed_index(net, at):
                    return at
                net.add(change)
        return None

    def _is_refreshed_index(self, net: Net, at: int) -> bool:
        """An editor runs `git status` all the time, which must not cut a rebase in two."""
        path = self._batch[at].path
        if not (is_index(path) and (left := net.get(path)) and left.last_row):
            return False
        from pathguard.journal.rewind.indexes import Staged

        staged = Staged(self._gate, self._store, path)
        return staged.of(self._store.step(left.last_row).after).equals(staged.of(self._earlier_state(at)))
