"""What a name holds, and keeping that for later. The broker and the journal share this.

Small contents travel as bytes, and end up in the database. Large ones become files in the `Vault`.
"""

import os
import stat
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from pathguard.guard import atomic, beneath
from pathguard.guard.beneath import READ, Changed, Owned
from pathguard.sandbox import leases

MAX_INLINE_BYTES = 256 << 10
MAX_HASHED_BYTES = 64 << 20
MAX_COPIED_BYTES = 1 << 30
_PIECE = 1 << 20
_STAMP = struct.Struct(">Qqi")  # size, and the mtime's seconds and nanoseconds
_O_NOATIME = getattr(os, "O_NOATIME", 0)


class State(NamedTuple):
    """What a name holds. A mode of 0 is nothing; one without permission bits is not yet known in full."""

    mode: int = 0
    # SHA-256 of a file's bytes or a link's target. A file too large to read each time has a stamp instead:
    # its size and mtime. A file with neither stands for its mode alone.
    digest: bytes | None = None
    data: bytes | None = None  # the bytes, where they are at hand
    kept: str | None = None  # or their name in the vault
    size: int = 0

    def has_contents_of(self, other: "State") -> bool:
        return stat.S_IFMT(self.mode) == stat.S_IFMT(other.mode) and self.digest == other.digest

    def equals(self, other: "State") -> bool:
        return self[:2] == other[:2]

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_mode_alone(self) -> bool:
        return self.digest is None and stat.S_ISREG(self.mode)

    @property
    def is_lost(self) -> bool:
        return self.digest is not None and self.data is None and self.kept is None

    @property
    def is_stamped(self) -> bool:
        return len(self.digest or b"") == _STAMP.size


NOTHING = State()
UNKNOWN = State(0o170000)  # no file has this type. The file is still being written, or its writer was killed


def of_bytes(mode: int, data: bytes) -> State:
    from hashlib import sha256  # late: a command that changes nothing needs no OpenSSL

    return State(mode, sha256(data).digest(), data, None, len(data))


def mode_in(status: os.stat_result) -> int:
    """A restored file is ours, so someone else's set-id bits would come back granting our rights."""
    mode = status.st_mode
    if stat.S_ISLNK(mode):
        return stat.S_IFLNK  # its permission bits mean nothing
    if mode & 0o6000 and stat.S_ISREG(mode) and status[4:6] != (os.geteuid(), os.getegid()):
        return mode & ~0o6000
    return mode


def mtime_in(stamped: State) -> int:
    _, seconds, nanoseconds = _STAMP.unpack(stamped.digest or b"")
    return int(seconds * 10**9 + nanoseconds)


def _stamped(status: os.stat_result) -> State:
    stamp = _STAMP.pack(status.st_size, *divmod(status.st_mtime_ns, 10**9))
    return State(mode_in(status), stamp, size=status.st_size)


def open_file(folder: int, name: str, status: os.stat_result) -> Owned:
    """To read, leaving its access time alone, and even if a command has closed it to its owner."""
    if status.st_uid != os.geteuid():
        return Owned(beneath.open_entry(folder, name, READ))
    try:
        return Owned(beneath.open_entry(folder, name, READ | _O_NOATIME))
    except PermissionError:
        if not atomic.has_proc():
            raise
    with Owned(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)) as pinned:
        if not os.path.samestat(status, os.fstat(pinned)):
            raise Changed
        os.chmod(link := f"/proc/self/fd/{pinned}", stat.S_IMODE(status.st_mode) | stat.S_IRUSR)
        try:
            return Owned(os.open(link, READ | _O_NOATIME))
        finally:
            os.chmod(link, stat.S_IMODE(status.st_mode))


def is_being_written(folder: int, name: str, *, if_unknown: bool) -> bool:
    """Whether it is a regular file that someone has open for writing."""
    status = beneath.lstat_entry(folder, name)
    if status is None or not stat.S_ISREG(status.st_mode):
        return False
    if sys.platform != "linux":
        return if_unknown
    try:
        with open_file(folder, name, status) as file:
            leases.silence_breaks(file)
            return leases.has_writers(file, if_unknown=if_unknown)
    except (PermissionError, BlockingIOError):
        return if_unknown


def pieces(file: int, size: int) -> Iterator[bytes]:
    """No more than `size`, so that a writer cannot keep the reader here."""
    for offset in range(0, size, _PIECE):
        yield os.pread(file, min(_PIECE, size - offset), offset)


def copy_contents(file: int, to: int, size: int) -> None:
    """A run of zeros becomes a hole, so that a sparse file does not fill the disk."""
    for piece in pieces(file, size):
        if piece == bytes(len(piece)):
            os.lseek(to, len(piece), os.SEEK_CUR)
        else:
            atomic.write_all(to, [piece])
    os.ftruncate(to, os.lseek(to, 0, os.SEEK_CUR))


def _of_open_file(file: int, status: os.stat_result, *, inline: int = 0, hash_large: bool = False) -> State:
    if status.st_size <= max(inline, MAX_INLINE_BYTES):
        return of_bytes(mode_in(status), os.pread(file, status.st_size, 0))
    if status.st_size > MAX_HASHED_BYTES and not hash_large:
        return _stamped(status)
    from hashlib import sha256

    digest = sha256()
    for piece in pieces(file, status.st_size):
        digest.update(piece)
    return State(mode_in(status), digest.digest(), size=status.st_size)


def _of_entry(folder: int, name: str, status: os.stat_result | None) -> State:
    """Anything but a regular file."""
    if status and stat.S_ISLNK(status.st_mode):
        return of_bytes(stat.S_IFLNK, os.fsencode(os.readlink(name, dir_fd=folder)))
    return State(status.st_mode) if status else NOTHING


def look(folder: int, name: str, *, inline: int = 0, hash_large: bool = False) -> State:
    """With the bytes of a link, a small file, or a file of up to `inline` bytes."""
    status = beneath.lstat_entry(folder, name)
    if status is None or not stat.S_ISREG(status.st_mode):
        return _of_entry(folder, name, status)
    try:
        with open_file(folder, name, status) as file:
            return _of_open_file(file, status, inline=inline, hash_large=hash_large)
    except (PermissionError, BlockingIOError):
        return _stamped(status)


class Vault:
    """The large contents: one file for each, in the state folder. Nothing may change such a file.

    A file that is about to lose its only name, and that nobody has open, is kept by a hard link. Any other
    is copied, since its other name or an open descriptor could still alter it.
    """

    def __init__(self, state: str) -> None:
        self.folder = f"{state}/journal.kept"
        self._linked: set[str] = set()  # and not yet confirmed

    def keep(self, folder: int, name: str, new_name: Callable[[], str], *, is_going: bool) -> State:
        """The state is lost if the file cannot be read, or is too large to copy. Raises if the disk is full.

        With `is_going`, call `confirm` once the name has gone. Call `discard` if nothing came of the change.
        """
        status = beneath.lstat_entry(folder, name)
        if status is None or not stat.S_ISREG(status.st_mode):
            return _of_entry(folder, name, status)
        try:
            opened = open_file(folder, name, status)
        except (PermissionError, BlockingIOError):
            return _stamped(status)
        with opened as file:
            if status.st_size <= MAX_INLINE_BYTES:
                return _of_open_file(file, status)
            kept = new_name()
            if not (is_going and self._link(file, kept)):
                if status.st_size > MAX_COPIED_BYTES:
                    return _stamped(status)
                self._copy(file, status, kept)
        # What counts is what the vault holds, since someone may be writing the file.
        return self.look(kept)._replace(mode=mode_in(status), data=None, kept=kept)

    def _link(self, file: int, kept: str) -> bool:
        if os.fstat(file).st_nlink > 1 or leases.is_open_elsewhere(file):
            return False
        try:
            with Owned(self._open()) as vault:
                os.link(f"/proc/self/fd/{file}", kept, dst_dir_fd=vault, follow_symlinks=True)
        except OSError:
            return False  # the state folder is on another disk
        self._linked.add(kept)
        return True

    def confirm(self, kept: str) -> None:
        """Someone may have opened or linked the file in the moment before it lost its name."""
        if kept in self._linked:
            self._linked.remove(kept)
            self.make_private(kept)

    def make_private(self, kept: str) -> None:
        with suppress(OSError):  # the disk is full. If the file does change, its digest will tell
            if not self._is_private(kept):
                self._detach(kept)

    def discard(self, kept: str) -> None:
        self._linked.discard(kept)
        with suppress(FileNotFoundError):
            os.unlink(f"{self.folder}/{kept}")

    def let_go_of(self, status: os.stat_result) -> None:
        """Something is using a file that may be kept by a link, in a way that no lease reveals."""
        with suppress(FileNotFoundError), os.scandir(self.folder) as entries:
            for name in [entry.name for entry in entries if entry.inode() == status.st_ino]:
                if os.path.samestat(status, os.lstat(f"{self.folder}/{name}")):
                    self._detach(name)

    def look(self, kept: str, *, inline: int = 0, hash_large: bool = False) -> State:
        with Owned(self._open()) as folder:
            return look(folder, kept, inline=inline, hash_large=hash_large)

    def open(self, kept: str) -> Owned:
        with Owned(self._open()) as folder:
            return open_file(folder, kept, os.lstat(kept, dir_fd=folder))

    def _open(self) -> int:
        return os.open(self.folder, beneath.SEARCH)

    def _is_private(self, kept: str) -> bool:
        with self.open(kept) as file:
            return os.fstat(file).st_nlink == 1 and not leases.is_open_elsewhere(file)

    def _detach(self, kept: str) -> None:
        with self.open(kept) as file:
            self._copy(file, os.fstat(file), f"{kept}.new")
        os.rename(f"{self.folder}/{kept}.new", f"{self.folder}/{kept}")

    def _copy(self, file: int, status: os.stat_result, kept: str) -> None:
        path = f"{self.folder}/{kept}"
        with Owned(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)) as copy:
            try:
                os.fchmod(copy, 0o600)  # whatever the umask, which in the broker is a command's
                copy_contents(file, copy, status.st_size)
                os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
            except OSError:
                os.unlink(path)
                raise
