"""`pathguard rewind`"""

from argparse import Namespace
from functools import partial

from pathguard.base.display import printable
from pathguard.cli.progress import Progress
from pathguard.cli.project import layers_of
from pathguard.guard.api import guard_for
from pathguard.journal.api import Journal, course_of_rewind, ledger_of
from pathguard.journal.model import Category
from pathguard.journal.rewind.plan import Operation
from pathguard.journal.store import Store


def run(options: Namespace) -> int:
    with (
        guard_for(layers_of(options)) as guard,
        Journal(guard) as journal,
        course_of_rewind(journal, options.id, options.since, force=options.force) as course,
        Progress("Rewinding") as progress,
    ):
        store = ledger_of(journal).store
        entry = course.rehearse(partial(_show, store)) if options.dry_run else course.run(progress)
        can_go_back = store.column(entry.id, "kept")
    what = entry.summary.partition(" ")[2]
    lines = [
        f"{'Would rewind' if options.dry_run else 'Rewound'} {what}",
        f"  {entry.changes or 'no file has to change'}",
        entry.note,
        can_go_back and f"To take that back: pathguard undo {entry.id}",
    ]
    print("\n".join(printable(line) for line in lines if line))
    return 0


def _show(store: Store, operation: Operation) -> None:
    """Of git's data and build output, only what would overwrite someone else's change."""
    if operation.category in (Category.GIT, Category.OUTPUT) and not operation.is_forced:
        return
    name = store.relative(operation.path) + "/" * (operation.wanted.is_folder or operation.current.is_folder)
    if operation.origin:
        verb, name = "move", f"{store.relative(operation.origin)} to {name}"
    else:
        verb = "chmod" if operation.is_chmod else "restore" if operation.wanted.mode else "remove"
    print(f"{verb:8}{printable(name)}{'  (over a later change)' * operation.is_forced}")
