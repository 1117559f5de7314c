"""Making a name hold a stored state again, through the guard."""

import stat

from pathguard.base.display import quoted
from pathguard.guard import listing, names
from pathguard.guard.gate import Gate
from pathguard.guard.transaction import Transaction
from pathguard.journal.errors import JournalError
from pathguard.journal.model import State, Step
from pathguard.journal.states import mode_of, of_bytes


def is_in_place(gate: Gate, path: str) -> bool:
    """Whether a canonical path still is one. If a folder on it has become a link, it means another file."""
    return gate.run(Gate.resolve, path, "never").path == path


def open_up(gate: Gate, change: Transaction, steps: list[Step]) -> list[tuple[str, int]]:
    """A read-only copy of a folder could not be emptied. Returns the modes for `close_again`."""
    opened = []
    for path, before, after, origin in steps:
        is_closed = stat.S_ISDIR(after.mode) and stat.S_IMODE(after.mode) and not after.mode & stat.S_IWUSR
        if (
            is_closed
            and not (origin or before.mode)
            and is_in_place(gate, path)
            and mode_of(gate, path) == after.mode
        ):
            change.chmod_folder(path, stat.S_IMODE(after.mode) | stat.S_IWUSR)
            opened.append((path, stat.S_IMODE(after.mode)))
    return opened


def close_again(gate: Gate, change: Transaction, opened: list[tuple[str, int]]) -> None:
    for path, mode in opened:
        if stat.S_ISDIR(mode_of(gate, path)):
            change.chmod_folder(path, mode)


def put(gate: Gate, change: Transaction, path: str, current: State, wanted: State) -> None:
    """A FIFO, socket or device is not made again, and a folder that has gained entries is not removed."""
    kind = stat.S_IFMT(wanted.mode)
    has_contents = kind in (stat.S_IFREG, stat.S_IFLNK)
    if has_contents and (wanted.data is None or of_bytes(kind, wanted.data).digest != wanted.digest):
        raise JournalError(f"The journal's copy of {quoted(path)} is damaged.")
    stays = kind == stat.S_IFMT(current.mode) and kind != stat.S_IFLNK
    if stat.S_ISDIR(current.mode) and not stays:
        if not wanted.mode and gate.run(listing.listdir, path):
            return
        change.remove_folder(path, recursive=bool(wanted.mode))
    elif current.mode and not stays:
        change.remove(path)
    if kind == stat.S_IFREG:
        replacing = gate.run(names.status, path, "never") if stays else None
        change.write(path, wanted.data or b"", replacing=replacing, mode=stat.S_IMODE(wanted.mode))
    elif kind == stat.S_IFLNK:
        change.symlink(path, wanted.data or b"")
    elif kind == stat.S_IFDIR:
        if not stays:
            change.make_folder(path)
        change.chmod_folder(path, stat.S_IMODE(wanted.mode))
