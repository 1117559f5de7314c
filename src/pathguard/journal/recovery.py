"""Taking back a change that did not finish, because it failed or its process died."""

import os
import stat
from contextlib import suppress

from pathguard.base.display import describe, notify
from pathguard.guard import atomic, listing
from pathguard.guard.gate import Gate
from pathguard.guard.refusal import Denied
from pathguard.guard.transaction import Transaction
from pathguard.journal import restoring
from pathguard.journal.errors import JournalError
from pathguard.journal.model import Step
from pathguard.journal.states import mode_of, read_state
from pathguard.journal.store import Store


def recover(gate: Gate, store: Store) -> None:
    """The caller holds the journal's lock."""
    for entry in store.unfinished():
        writer = store.column(entry, "writer")
        is_done = writer < 0
        try:
            # Of a change that is not kept, a spare file may be the only copy.
            _sweep(gate, store, entry, abs(writer), spare_files=is_done or store.column(entry, "kept"))
        except Denied:
            continue  # left for a process whose policy allows it
        if is_done:
            release(store, entry)
            continue
        # This process may be killed too, and its temporary files must then be found.
        with suppress(JournalError), store.database.writing() as sql:
            store.update(sql, entry, writer=os.getpid())
        if take_back(gate, store, entry):
            notify("a change was interrupted, and has been taken back")


def release(store: Store, entry: int) -> None:
    """Show a change that is done and has no spare files left."""
    with suppress(JournalError), store.database.writing() as sql:  # else the next start does it
        store.update(sql, entry, writer=None)


def take_back(gate: Gate, store: Store, entry: int) -> bool:
    """It touches only names that hold what the change put there, so it can be interrupted and run again."""
    steps = store.steps(entry)
    problem = None if store.column(entry, "kept") else "it is too large"
    try:
        with Transaction(gate) as change:
            opened = restoring.open_up(gate, change, steps)
            is_writable = True  # each try at a locked journal is a long wait
            for step in reversed(steps):
                _take_back_step(gate, change, step)
                is_writable = is_writable and store.forget_last_steps(entry, 1)
            restoring.close_again(gate, change, opened)
    except Denied:
        return False  # left for a process whose policy allows it
    except OSError as error:
        problem = describe(error)
    with suppress(JournalError), store.database.writing() as sql:  # else the next start tries again
        if problem:
            note = f"It may not have been taken back in full: {problem}."
            store.update(sql, entry, writer=None, summary="an unfinished change", note=note)
        else:
            sql.execute("DELETE FROM entries WHERE id = ?", (entry,))
    if problem and store.column(entry, "kept"):
        notify(f"an unfinished change could not be taken back ({problem}); try `pathguard undo {entry}`")
    elif problem:
        notify(
            f"an unfinished change may not have been taken back in full ({problem}); "
            "a file that a patch replaced may be in its folder as .pathguard-*.tmp"
        )
    return not problem


def _take_back_step(gate: Gate, change: Transaction, step: Step) -> None:
    if not restoring.is_in_place(gate, step.path):
        return
    current = read_state(gate, step.path, hash_large=step.origin is None)
    if step.origin is not None:
        # By its contents, or going over a swap for the second time would swap the files again.
        is_free = restoring.is_in_place(gate, step.origin) and not mode_of(gate, step.origin)
        if is_free and current.has_contents_of(step.after):
            change.rename(step.path, step.origin)
        return
    # An earlier try may have made a folder again, and died before giving it its mode.
    is_half_made = stat.S_ISDIR(step.before.mode) and stat.S_ISDIR(current.mode)
    if (current.has_contents_of(step.after) or is_half_made) and not current.equals(step.before):
        restoring.put(gate, change, step.path, current, step.before)


def _sweep(gate: Gate, store: Store, entry: int, writer: int, *, spare_files: bool) -> None:
    """Remove the temporary files that the dead process left."""
    for folder in {os.path.dirname(path) for path in store.paths(entry)}:
        try:
            left = [
                name for name in gate.run(listing.listdir, folder) if atomic.is_temporary_of(name, writer)
            ]
        except OSError:
            continue
        for path in (f"{folder}/{name}" for name in left):
            try:
                with Transaction(gate) as change:
                    if stat.S_ISDIR(mode_of(gate, path)):
                        _discard_copy(gate, change, path)
                    elif spare_files:
                        change.remove(path)
            except Denied:
                raise
            except OSError as error:
                notify(f"a temporary file was left behind: {describe(error)}")


def _discard_copy(gate: Gate, change: Transaction, top: str) -> None:
    folders = [top]
    for folder in folders:
        change.chmod_folder(folder, 0o700)  # it may be a copy of a read-only one
        below = (f"{folder}/{name}" for name in gate.run(listing.listdir, folder))
        folders += [path for path in below if stat.S_ISDIR(mode_of(gate, path))]
    change.remove_folder(top, recursive=True)
