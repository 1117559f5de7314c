"""Reading what a name holds, through the guard. So nothing from a denied file can reach the journal."""

import hashlib
import os
import stat
from collections.abc import Iterator

from pathguard.guard import beneath, files, listing, names
from pathguard.guard.gate import Gate
from pathguard.sandbox.keeping import NOTHING, State, mode_in, of_bytes

MAX_KEPT_FILE_BYTES = 64 * 1024 * 1024


def mode_of(gate: Gate, path: str) -> int:
    """0 if nothing is there."""
    try:
        return mode_in(gate.run(names.status, path, "never"))
    except (FileNotFoundError, NotADirectoryError):
        return 0


def read_state(gate: Gate, path: str, *, hash_large: bool = True, is_file: bool = False) -> State:
    """`is_file` saves a look-up, where the caller has just made one."""
    mode = stat.S_IFREG if is_file else mode_of(gate, path)
    if stat.S_ISLNK(mode):
        return of_bytes(mode, os.fsencode(gate.run(names.readlink, path)))
    if not stat.S_ISREG(mode):
        return State(mode) if mode else NOTHING
    try:
        return _of_file(files.open_for_reading(gate, path)[0], hash_large)
    except PermissionError:
        return State(mode)


def _of_file(descriptor: int, hash_large: bool) -> State:
    with beneath.Owned(descriptor):
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            return State(status.st_mode)
        if status.st_size <= MAX_KEPT_FILE_BYTES:
            return of_bytes(mode_in(status), files.read_all(os.dup(descriptor), status.st_size))
        digest = hashlib.sha256()
        for chunk in files.chunks(descriptor) if hash_large else ():
            digest.update(chunk)
        return State(mode_in(status), digest.digest() if hash_large else None)


def read_tree(gate: Gate, top: str, *, hash_large: bool) -> Iterator[tuple[str, State]]:
    """Each entry of a folder that has been judged, parents first, by its path below `top` ("" for that)."""

    def fail(error: OSError) -> None:
        raise error

    for folder in listing.folders(gate, top, fail):
        if folder.leaving:
            continue
        below = "/" + folder.prefix
        yield below[:-1], State(os.fstat(folder.descriptor).st_mode)
        for name in folder.links:
            yield (
                below + name,
                of_bytes(stat.S_IFLNK, os.fsencode(os.readlink(name, dir_fd=folder.descriptor))),
            )
        for name in folder.special:
            yield below + name, State(stat.S_IFIFO)
        for name in folder.files:
            if folder.place.child(name, False).denied:
                continue  # it has just appeared, and the change is about to be refused
            try:
                yield (
                    below + name,
                    _of_file(beneath.open_entry(folder.descriptor, name, beneath.READ), hash_large),
                )
            except (PermissionError, beneath.Changed):
                yield below + name, State(stat.S_IFREG)
