"""`pathguard rewind`"""

from argparse import Namespace
from functools import partial

from pathguard.base.display import printable
from pathguard.cli.progress import Progress
from pathguard.cli.project import layers_of
from pathguard.guard.api import guard_for
from pathguard.journal.api import Journal, course_of_rewind, ledger_of
from pathguard.journal.ledger import Ledger
from pathguard.journal.model import Category
from pathguard.journal.rewind import git_terms
from pathguard.journal.rewind.plan import Operation


def run(options: Namespace) -> int:
    with (
        guard_for(layers_of(options)) as guard,
        Journal(guard) as journal,
        course_of_rewind(journal, options.id, options.since, force=options.force) as course,
        Progress("Rewinding") as progress,
    ):
        ledger = ledger_of(journal)
        entry = course.rehearse(partial(_show, ledger, set())) if options.dry_run else course.run(progress)
        can_go_back = ledger.store.column(entry.id, "kept")
    what = entry.summary.partition(" ")[2]
    lines = [
        f"{'Would rewind' if options.dry_run else 'Rewound'} {what}",
        f"  {entry.changes or 'no file has to change'}",
        entry.note,
        can_go_back and f"To take that back: pathguard undo {entry.id}",
    ]
    print("\n".join(printable(line) for line in lines if line))
    return 0


def _show(ledger: Ledger, terms_shown: set[str], operation: Operation) -> None:
    """Of git's data and build output, only what would overwrite someone else's change."""
    if operation.category in (Category.GIT, Category.OUTPUT) and not operation.is_forced:
        return
    if term := git_terms.term_for(ledger.gate, operation.path):
        if term not in terms_shown:
            print(f"{'rewind':8}{printable(term)}  (over a later change)")
        terms_shown.add(term)
        return
    store = ledger.store
    name = store.relative(operation.path) + "/" * (operation.wanted.is_folder or operation.current.is_folder)
    if operation.origin:
        verb, name = "move", f"{store.relative(operation.origin)} to {name}"
    else:
        verb = "chmod" if operation.is_chmod else "restore" if operation.wanted.mode else "remove"
    print(f"{verb:8}{printable(name)}{'  (over a later change)' * operation.is_forced}")
