"""All that one command did, across the entries that it was split into."""

from typing import NamedTuple

from pathguard.journal import set_aside
from pathguard.journal.history import passages
from pathguard.journal.store import Store
from pathguard.journal.tally import Tally

_NAMED = 7


class Outcome(NamedTuple):
    entry: int  # the first, from which a rewind takes it all back
    changes: str  # in one line
    set_aside: dict[str, int]  # each name, with the entry that puts it in place
    shares_its_time: bool  # with other changes, which that rewind would take back too


def outcome_of(store: Store, entry: int) -> Outcome:
    later = store.select("entries NOT INDEXED WHERE id >= ? AND NOT undone", entry)
    its_own = "kind = 'command' AND id >= ?1 AND (id = ?1 OR subject = ?1) AND NOT undone"
    own = {each.id for each in store.select(f"entries NOT INDEXED WHERE {its_own}", entry)}
    tally = Tally(store, _NAMED)
    with store.database.reading() as sql:
        for passage in passages(store, sql, own):
            tally.add_passage(passage)
    others = (
        each for each in later if each.id not in own and (each.changes or each.kind in ("change", "edit"))
    )
    return Outcome(entry, tally.line(), set_aside.since(store, entry), any(others))
