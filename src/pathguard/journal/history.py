"""Several entries' steps, gathered name by name.

A move changes what other names mean, so the moves cut the steps into *segments*. Within a segment, all the
steps of one name make a *passage*, from that name's first state to its last. A move is a passage by itself.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from pathguard.journal.store import Store
from pathguard.sandbox.keeping import State

_STEPS = """
    SELECT sum(origin IS NOT NULL) OVER (ORDER BY at {order}, id {order}) AS segment, path, origin, *
    FROM (
        SELECT steps.id, entry, before_mode, before_digest, after_mode, after_digest,
            typeof(before_data) != 'null' OR before_kept IS NOT NULL, category, clearance,
            coalesce(began, time) AS at, steps.ended, path, origin
        FROM entries CROSS JOIN steps ON entry = entries.id WHERE entries.id IN ({entries})
    )
    ORDER BY segment, origin IS NULL, path, at, id
"""


class Past(NamedTuple):
    """A step without its contents, which `Store.step(row)` has."""

    row: int
    entry: int
    before: State
    after: State
    is_lost: bool  # it had earlier contents, and the journal lacks them
    category: int
    clearance: int
    began: float
    ended: float


class Passage(NamedTuple):
    segment: int
    path: str
    origin: str | None
    steps: list[Past]  # oldest first

    @property
    def before(self) -> State:
        """The first state. Where only a mode was kept, the contents are those that the next step found."""
        first = self.steps[0].before
        contents = first.is_mode_alone and self.first_with_contents
        return State(first.mode, contents.before.digest) if contents else first

    @property
    def after(self) -> State:
        if not (last := self.steps[-1].after).is_mode_alone:
            return last
        changes = (step.after for step in reversed(self.steps) if not step.before.is_mode_alone)
        return State(last.mode, next(changes, last).digest)

    @property
    def first_with_contents(self) -> Past | None:
        return next((step for step in self.steps if not step.before.is_mode_alone), None)


def passages(
    store: Store, sql: sqlite3.Connection, entries: Iterable[int], *, last_first: bool = False
) -> Iterator[Passage]:
    """Segment by segment, each with its move first. SQLite does the sorting, on disk if there is much."""
    query = _STEPS.format(order="DESC" if last_first else "ASC", entries=", ".join(map(str, entries)))
    for (segment, path, origin), rows in groupby(sql.execute(query), itemgetter(0, 1, 2)):
        steps = list(map(_past, rows))
        yield Passage(segment, store.canonical(path), origin and store.canonical(origin), steps)


def _past(row: sqlite3.Row) -> Past:
    number, entry, mode, digest, new_mode, new_digest, is_kept, category, clearance, began, ended = row[3:14]
    before, after = State(mode, digest), State(new_mode, new_digest)
    is_lost = digest is not None and not is_kept
    return Past(number, entry, before, after, is_lost, category, clearance, began, ended or began)
