"""Taking back a change that did not finish, because it failed or its process died."""

import os
import stat
from contextlib import suppress

from pathguard.guard import atomic, listing
from pathguard.guard.gate import Gate
from pathguard.guard.refusal import Denied
from pathguard.guard.transaction import Transaction
from pathguard.journal import restoring
from pathguard.journal.errors import JournalError
from pathguard.journal.model import Step
from pathguard.journal.states import mode_of, read_state
from pathguard.journal.store import Store
from pathguard.policy.display import describe, notify


def recover(gate: Gate, store: Store) -> None:
    """The caller holds the journal's lock."""
    for entry in store.unfinished():
        if take_back(gate, store, entry):
            notify("a change was interrupted, and has been taken back")


def take_back(gate: Gate, store: Store, entry: int) -> bool:
    """It touches only names that hold what the change put there, so it can be interrupted and run again."""
    steps = store.steps(entry)
    is_kept, writer = store.column(entry, "kept"), store.column(entry, "writer")
    problem = None
    try:
        # A living process has cleaned up, and without the journal a spare file may be the only copy.
        if is_kept and writer != os.getpid():
            _sweep(gate, steps, writer)
        with Transaction(gate) as change:
            for step in reversed(steps):
                _take_back_step(gate, change, step)
                store.forget_last_steps(entry, 1)
    except Denied:
        return False  # left for a process whose policy allows it
    except OSError as error:
        problem = describe(error)
    with suppress(JournalError), store.database.writing() as sql:  # else the next start tries again
        if problem or not is_kept:
            note = f"It may not have been taken back in full: {problem or 'it is too large'}."
            store.update(sql, entry, writer=None, summary="an unfinished change", note=note)
        else:
            sql.execute("DELETE FROM entries WHERE id = ?", (entry,))
    if problem:
        notify(f"an unfinished change could not be taken back ({problem}); try `pathguard undo {entry}`")
    return not problem


def _take_back_step(gate: Gate, change: Transaction, step: Step) -> None:
    if not restoring.is_in_place(gate, step.path):
        return
    if step.origin is not None:
        if mode_of(gate, step.path) and not mode_of(gate, step.origin):
            change.rename(step.path, step.origin)
        return
    current = read_state(gate, step.path)
    if current.has_contents_of(step.after) and not current.equals(step.before):
        restoring.put(gate, change, step.path, current, step.before)


def _sweep(gate: Gate, steps: list[Step], writer: int) -> None:
    """Remove the temporary files that the dead process left."""
    for folder in {os.path.dirname(step.path) for step in steps}:
        try:
            left = [
                name for name in gate.run(listing.listdir, folder) if atomic.is_temporary_of(name, writer)
            ]
        except OSError:
            continue
        with Transaction(gate) as change:
            for path in (f"{folder}/{name}" for name in left):
                if stat.S_ISDIR(mode_of(gate, path)):
                    change.remove_folder(path, recursive=True)
                else:
                    change.remove(path)
