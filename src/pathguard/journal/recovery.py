"""Taking back an entry that did not finish, because it failed or its process died."""

import errno
import os
import stat
from contextlib import suppress

from pathguard.base.display import describe
from pathguard.base.notices import warn
from pathguard.guard import atomic
from pathguard.guard.beneath import Changed
from pathguard.guard.gate import Gate
from pathguard.guard.refusal import Denied
from pathguard.journal.clearance import Judge
from pathguard.journal.disk import Disk
from pathguard.journal.errors import JournalError
from pathguard.journal.model import Step
from pathguard.journal.restoring import Restorer, can_be_made, require_intact
from pathguard.journal.store import Store
from pathguard.sandbox.keeping import State
from pathguard.sandbox.state import trees


def recover(gate: Gate, store: Store) -> None:
    """The caller holds the journal's lock."""
    for entry in store.unfinished():
        writer = store.column(entry, "writer")
        is_done = writer < 0
        # Of a change that is not kept, a spare file may be the only copy.
        if not _sweep(gate, store, entry, abs(writer), spare_files=is_done or store.column(entry, "kept")):
            continue  # left for a process whose policy allows it
        if is_done:
            release(store, entry)
            continue
        # This process may be killed too, and its temporary files must then be found.
        with suppress(JournalError), store.database.writing() as sql:
            store.update(sql, entry, writer=os.getpid())
        if take_back(gate, store, entry):
            warn("a change was interrupted, and has been taken back")


def release(store: Store, entry: int) -> None:
    """Show a change that is done and has no spare files left."""
    with suppress(JournalError), store.database.writing() as sql:  # else the next start does it
        store.update(sql, entry, writer=None)


def take_back(gate: Gate, store: Store, entry: int) -> bool:
    """It touches only names that hold what the entry put there, so it can be interrupted and run again."""
    problem = None if store.column(entry, "kept") else "it is too large"
    try:
        with gate.names.alone(), Disk(gate) as disk:
            steps = _Steps(gate, store, disk)
            is_writable = True  # each try at a locked journal is a long wait
            for row in reversed(store.rows_of(entry)):
                with suppress(Changed):  # a folder above has become a link, so the path means another file
                    steps.take_back(store.step(row))
                is_writable = is_writable and store.forget_last_steps(entry, 1)
    except Denied:
        return False  # left for a process whose policy allows it
    except OSError as error:
        problem = describe(error)
    store.has_garbage = True
    with suppress(JournalError), store.database.writing() as sql:  # else the next start tries again
        if problem:
            note = f"It may not have been taken back in full: {problem}."
            store.update(sql, entry, writer=None, summary="an unfinished change", note=note)
        else:
            sql.execute("DELETE FROM entries WHERE id = ?", (entry,))
    if problem and store.column(entry, "kept"):
        warn(f"an unfinished change could not be taken back ({problem}); try `pathguard undo {entry}`")
    elif problem:
        warn(
            f"an unfinished change may not have been taken back in full ({problem}); "
            "a file that a patch replaced may be in its folder as .pathguard-*.tmp"
        )
    return not problem


class _Steps:
    def __init__(self, gate: Gate, store: Store, disk: Disk) -> None:
        self._store = store
        self._disk = disk
        self._judge = Judge(gate)
        self._restorer = Restorer(disk, store.vault, durable=True)  # the journal is about to forget it

    def take_back(self, step: Step) -> None:
        path, before, after, origin = step[:4]
        self._judge.check(path, before.mode or after.mode, "write", step.clearance)
        current = self._disk.look(path, hash_large=after.digest is not None and not after.is_stamped)
        if origin is not None:
            # By its contents, or going over a swap for the second time would swap the files again.
            is_same = current.has_contents_of(after) or (after.is_mode_alone and stat.S_ISREG(current.mode))
            if is_same and not self._disk.mode(origin):
                self._judge.check(origin, after.mode, "write", step.clearance)
                self._restorer.move(path, origin)
        elif before.is_mode_alone:
            if current.mode == after.mode:
                self._restorer.chmod(path, before.mode)
        # An earlier try may have made a folder again, and died before giving it its mode.
        elif before.is_folder and current.is_folder:
            self._restorer.chmod(path, before.mode)
        elif current.has_contents_of(after) and not current.equals(before) and not before.is_lost:
            self._put(path, current, before)

    def _put(self, path: str, current: State, wanted: State) -> None:
        require_intact(self._store, path, wanted)
        if stat.S_ISREG(current.mode) and stat.S_ISREG(wanted.mode):
            self._restorer.replace(path, wanted)
            return
        try:
            if current.mode:
                self._restorer.remove(path, current.mode)
        except OSError as error:
            if wanted.mode or error.errno != errno.ENOTEMPTY:  # a folder that has gained entries stays
                raise
        if can_be_made(wanted.mode):
            self._restorer.make(path, wanted)


def _sweep(gate: Gate, store: Store, entry: int, writer: int, *, spare_files: bool) -> bool:
    """Remove the temporary files that the dead process left. False if some are out of the policy's reach."""

    def complain(error: OSError) -> None:
        warn(f"a temporary file was left behind: {describe(error)}")

    with Disk(gate) as disk:
        for folder in sorted({os.path.dirname(path) for path in store.paths(entry)}):
            place = gate.rulebook.as_last_found().place(folder, True)
            try:
                names = disk.names_in(folder) if place.root or place.git_folder else []
            except (OSError, Changed):
                continue
            for name in (name for name in names if atomic.is_temporary_of(name, writer)):
                if place.denied or place.read_only_root:
                    return False
                if spare_files or stat.S_ISDIR(disk.mode(f"{folder}/{name}")):
                    trees.remove(name, complain, disk.enter(folder, os.R_OK | os.W_OK | os.X_OK))
    return True
