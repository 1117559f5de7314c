"""`pathguard log`"""

import json
import os
import sys
import time
from argparse import Namespace

from pathguard.base.display import printable
from pathguard.cli.output import paint
from pathguard.cli.project import layers_of
from pathguard.cli.stderr import notify
from pathguard.guard.api import guard_for
from pathguard.journal.api import Journal
from pathguard.journal.model import WARNING, Entry

_STYLES = {"change": "green", "edit": "green", "command": "cyan", "refusal": "red", "set aside": "red"}
_FOLLOW_SECONDS = 0.2
_DEFAULT_LIMIT = 50


def run(options: Namespace) -> int:
    path = options.path and os.path.abspath(options.path) if options.root is None else options.path
    limit = options.limit or (None if options.since else _DEFAULT_LIMIT)
    with guard_for(layers_of(options)) as guard, Journal(guard) as journal:
        entries = journal.log(refusals=options.refusals, since=options.since, path=path, limit=limit)
        if not entries and not options.follow and not options.json:
            notify(f"the journal of {guard.root} has no such entries")
        if options.json and not options.follow:
            print(json.dumps(list(map(_as_json, entries)), indent=2))
            return 0
        shown: dict[int, str | None] = {}
        floor = entries[0].id - 1 if entries else max([0, *(entry.id for entry in journal.log(limit=1))])
        while True:
            for entry in entries:
                if options.json and entry.id not in shown:
                    print(json.dumps(_as_json(entry)))
                elif not options.json and shown.get(entry.id, "") != entry.changes:  # again, as they come in
                    print(line(entry))
            if not options.follow:
                return 0
            sys.stdout.flush()
            # A change gets its id when it starts and shows when it ends, so look a little way back.
            shown = {entry.id: entry.changes for entry in entries}
            floor = entries[-_DEFAULT_LIMIT].id if len(entries) > _DEFAULT_LIMIT else floor
            time.sleep(_FOLLOW_SECONDS)
            entries = journal.log(refusals=options.refusals, path=path, after=floor, limit=None)


def _as_json(entry: Entry) -> dict[str, object]:
    return {**entry._asdict(), "changes": entry.changes}


def line(entry: Entry) -> str:
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(entry.time))
    summary = entry.summary.partition(" To allow it")[0] if entry.kind == "refusal" else entry.summary
    label, note = (WARNING, None) if entry.note == WARNING else (entry.kind, entry.note)
    remarks = "".join(f" [{printable(remark)}]" for remark in (note, entry.undone and "undone") if remark)
    kind = paint(label.ljust(9), _STYLES.get(label, "yellow"))
    source = printable(entry.source).ljust(16)
    first = (
        f"{entry.id:5}  {paint(when, 'dim')}  {kind}  {source}  {printable(summary)}{paint(remarks, 'dim')}"
    )
    return f"{first}\n{'':7}{printable(entry.changes)}" if entry.changes and entry.kind != "undo" else first
