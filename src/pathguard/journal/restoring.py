"""Making a name hold a stored state again. The caller has judged the name, and knows what it holds now."""

import os
import stat
from collections.abc import Callable
from functools import partial

from pathguard.base.display import quoted
from pathguard.guard import atomic, beneath
from pathguard.guard.beneath import READ, Changed, Owned
from pathguard.journal.disk import Disk
from pathguard.journal.errors import JournalError
from pathguard.journal.store import Store
from pathguard.sandbox import keeping
from pathguard.sandbox.hostfiles import OwnerRights
from pathguard.sandbox.keeping import State, Vault

_CHANGING = os.W_OK | os.X_OK


def can_be_made(mode: int) -> bool:
    """Not a socket or a device. The file tools note either as a FIFO without permission bits."""
    kinds = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
    return stat.S_IFMT(mode) in kinds or (stat.S_ISFIFO(mode) and mode != stat.S_IFIFO)


def require_intact(store: Store, path: str, state: State) -> None:
    if state.digest is None:
        return
    if state.kept:
        found = store.vault.look(state.kept, hash_large=not state.is_stamped)
    else:
        found = keeping.NOTHING if state.data is None else keeping.of_bytes(state.mode, state.data)
    if found.digest != state.digest:
        fault = "damaged" if found.mode else "missing"
        raise JournalError(f"The journal's copy of {quoted(store.relative(path))} is {fault}.")


class Restorer:
    def __init__(self, disk: Disk, vault: Vault, *, durable: bool) -> None:
        self._disk = disk
        self._vault = vault
        self._durable = durable

    def remove(self, path: str, mode: int) -> None:
        folder, name = self._disk.parent_of(path, _CHANGING)
        (os.rmdir if stat.S_ISDIR(mode) else os.unlink)(name, dir_fd=folder)

    def make(self, path: str, state: State) -> None:
        folder, name = self._disk.parent_of(path, _CHANGING)
        kind, mode = stat.S_IFMT(state.mode), stat.S_IMODE(state.mode)
        if kind == stat.S_IFREG and self._durable:
            atomic.put(folder, name, partial(self._fill, state), None, overwrite=False, mode=mode)
        elif kind == stat.S_IFREG:
            atomic.create(folder, name, partial(self._fill, state), mode)
        elif kind == stat.S_IFLNK:
            os.symlink(state.data or b"", name, dir_fd=folder)
        else:
            (os.mkdir if kind == stat.S_IFDIR else os.mkfifo)(name, 0o700, dir_fd=folder)
            self.chmod(path, state.mode)

    def replace(self, path: str, state: State, last_check: Callable[[], None] | None = None) -> None:
        """One regular file by another, which takes over its owner and attributes."""
        folder, name = self._disk.parent_of(path, _CHANGING)
        atomic.put(
            folder,
            name,
            partial(self._fill, state),
            os.lstat(name, dir_fd=folder),
            overwrite=True,
            mode=stat.S_IMODE(state.mode),
            last_check=last_check,
            durable=self._durable,
        )

    def _fill(self, state: State, file: int) -> None:
        if state.kept:
            with self._vault.open(state.kept) as kept:
                keeping.copy_contents(kept, file, os.fstat(kept).st_size)
        else:
            atomic.write_all(file, [state.data or b""])
        if state.is_stamped:  # by which the journal knows it
            os.utime(file, ns=(keeping.mtime_in(state),) * 2)

    def chmod(self, path: str, mode: int) -> None:
        by_proc = atomic.has_proc()  # only so can an entry be changed that may not be read
        with Owned(beneath.open_entry(*self._disk.parent_of(path), os.O_PATH if by_proc else READ)) as pinned:
            if stat.S_IFMT(os.fstat(pinned).st_mode) != stat.S_IFMT(mode):
                raise Changed
            os.chmod(f"/proc/self/fd/{pinned}" if by_proc else pinned, stat.S_IMODE(mode))

    def move(self, source: str, to: str) -> None:
        mode = self._disk.mode(source)
        is_closed = stat.S_ISDIR(mode) and not mode & stat.S_IWUSR  # its ".." has to change
        if is_closed:
            self.chmod(source, mode | stat.S_IWUSR)
        self._disk.leave()
        (old_folder, old), (new_folder, new) = os.path.split(source), os.path.split(to)
        try:
            with (
                OwnerRights() as rights,
                Owned(self._disk.open(old_folder, _CHANGING, rights)) as old_parent,
                Owned(self._disk.open(new_folder, _CHANGING, rights)) as new_parent,
            ):
                beneath.rename_entry(old_parent, old, new_parent, new, overwrite=False)
                source = to
        finally:
            if is_closed:
                self.chmod(source, mode)
