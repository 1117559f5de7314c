"""`pathguard undo`"""

from argparse import Namespace

from pathguard.base.display import printable, quoted
from pathguard.cli.progress import Progress
from pathguard.cli.project import layers_of
from pathguard.cli.stderr import notify
from pathguard.guard.api import guard_for
from pathguard.journal.api import Journal, ledger_of
from pathguard.journal.moments import seconds_since_epoch
from pathguard.journal.rewind import choosing


def run(options: Namespace) -> int:
    with guard_for(layers_of(options)) as guard, Journal(guard) as journal:
        if options.id is None:
            _point_to_rewind(journal, options.since)
        with Progress("Undoing") as progress:
            entry = journal.undo(options.id, since=options.since, force=options.force, progress=progress)
        # The note of a forced restore has its own way back.
        can_go_back = ledger_of(journal).store.column(entry.id, "kept") and not (
            entry.kind == "restore" and entry.note
        )
    summary = f"set aside {entry.summary}" if entry.kind == "set aside" else entry.summary
    way_back = f"To take that back: pathguard undo {entry.id}" if can_go_back else None
    print(printable(" ".join(filter(None, [f"{summary[:1].upper()}{summary[1:]}.", entry.note, way_back]))))
    return 0


def _point_to_rewind(journal: Journal, since: str | None) -> None:
    ledger = ledger_of(journal)
    ledger.catch_up()
    if since is None:
        start = latest.id if (latest := choosing.latest_of_tools(ledger.store)) else 0
    else:
        start = ledger.store.last_before(seconds_since_epoch(since))
    if newer := choosing.beyond_tools(ledger.store, start):
        notify(
            f"undo takes back only the file tools' changes, and so leaves entry {newer.id}, "
            f"{quoted(newer.summary)}. For commands' changes and edits too, use `pathguard rewind`."
        )
