"""All that one command did, across the entries that it was split into."""

from typing import NamedTuple

from pathguard.journal import net
from pathguard.journal.model import Entry
from pathguard.journal.rewind import choosing
from pathguard.journal.store import Store
from pathguard.journal.tally import Tally

_NAMED = 7


class Outcome(NamedTuple):
    entry: int  # from which a rewind takes back all that is not undone
    changes: str  # in one line
    shares_its_time: bool  # with other changes, which that rewind would take back too
    destroyed: int  # see `Tally.destroyed`


def outcome_of(store: Store, entry: int) -> Outcome:
    its_own = "kind = 'command' AND id >= ?1 AND (id = ?1 OR subject = ?1)"
    own = store.select(f"entries NOT INDEXED WHERE {its_own} ORDER BY id", entry)
    live = [each.id for each in own if each.changes and not each.undone]
    if not live:
        return Outcome(entry, "", False, 0)
    tally = Tally(store, _NAMED)
    with store.database.reading() as sql:
        for change in net.of_entries(store, sql, live):
            tally.add(change)
    # Meanwhile the user may have rewound to before the command. Going back past that would undo it.
    start = min(own[0].id, live[0], key=lambda start: len(_others(store, start, live)))
    is_shared = bool(_others(store, start, live))
    return Outcome(start, tally.line(), is_shared, tally.destroyed)


def _others(store: Store, start: int, own: list[int]) -> list[Entry]:
    """What else a rewind from `start` would take back."""
    return [each for each in choosing.since(store, start - 1) if each.id not in own]
