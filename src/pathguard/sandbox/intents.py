"""The intent log: how a broker tells the journal what a command changes.

A database commit for each change would cost more than the change itself. So the broker appends a record to
a plain file before it acts, which survives any kill. One file is one batch. The broker holds a lock on it
until the batch is settled, and whoever next uses the journal takes in each batch that is not locked.
"""

import fcntl
import os
import struct
import time
from collections.abc import Iterator
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from pathguard.guard.atomic import write_all
from pathguard.sandbox.keeping import State
from pathguard.sandbox.protocol import Journaling

if TYPE_CHECKING:
    from mmap import mmap

FOLDER = "journal.pending"
BATCH_SECONDS = 10.0  # at most, for a command that does not pause
MAGIC = b"PGintents2"
# type, whether the name is guarded, whether the data names a file in the vault, the step's number, mode,
# time, size, and the lengths of the path, the digest and the data
_HEAD = struct.Struct("<B??QIdQIBI")


class Type(IntEnum):
    BEFORE = 1  # begins a step
    MOVE = 2  # begins a step. Its data is the path that is moved from
    AFTER = 3  # ends one. A file that stays open for writing gets this in a later batch
    CANCEL = 4  # the call failed
    DENIED = 5  # this denied name was changed, and so has no step


def uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Batch(NamedTuple):
    """Its file's name. Such names sort by time."""

    began_us: int
    entry: int
    run: str  # tells apart the step numbers of different brokers

    def __str__(self) -> str:
        return f"{self.began_us:020}-{self.entry}-{self.run}"

    @classmethod
    def named(cls, name: str) -> "Batch":
        began, entry, run = name.split("-")
        return cls(int(began), int(entry), run)


class Record(NamedTuple):
    type: int
    number: int
    time: float
    is_guarded: bool
    path: bytes
    mode: int
    digest: bytes | None
    size: int
    is_in_vault: bool
    data_at: int  # in the file
    data_length: int


def pack(type: Type, number: int, when: float, path: bytes, state: State, is_guarded: bool = False) -> bytes:
    mode, digest, data, kept, size = state
    digest, data = digest or b"", kept.encode() if kept else data or b""
    head = _HEAD.pack(
        type, is_guarded, kept is not None, number, mode, when, size, *map(len, (path, digest, data))
    )
    return b"".join((head, path, digest, data))


def records(content: "mmap") -> Iterator[Record]:
    """A last record that was cut short belongs to a change that was never made. A power cut leaves zeros."""
    offset, end = len(MAGIC), len(content) if content[: len(MAGIC)] == MAGIC else 0
    while offset + _HEAD.size <= end:
        type, is_guarded, is_in_vault, number, mode, when, size, path_length, digest_length, data_length = (
            _HEAD.unpack_from(content, offset)
        )
        digest_at = offset + _HEAD.size + path_length
        data_at = digest_at + digest_length
        if data_at + data_length > end or not type:
            return
        path, digest = content[offset + _HEAD.size : digest_at], content[digest_at:data_at]
        yield Record(
            type,
            number,
            when,
            is_guarded,
            path,
            mode,
            digest or None,
            size,
            is_in_vault,
            data_at,
            data_length,
        )
        offset = data_at + data_length


class IntentLog:
    """The writing end."""

    def __init__(self, state: str, order: Journaling) -> None:
        self.size = 0
        self._folder = f"{state}/{FOLDER}"
        self._order = order
        self._run = os.urandom(4).hex()
        self._file: int | None = None
        self._batch = ""
        self._deferred: list[bytes] = []

    def now(self) -> float:
        return self._order.epoch + uptime()

    @property
    def batch(self) -> str:
        """The present one's name. It is begun if there is none."""
        if self._file is None:
            name = str(Batch(int(self.now() * 1e6), self._order.entry, self._run))
            file = os.open(f"{self._folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            try:
                os.fchmod(file, 0o600)  # whatever the command's umask
                fcntl.flock(file, fcntl.LOCK_EX)  # before the first byte: readers pass over an empty file
                write_all(file, [MAGIC])
            except OSError:
                os.close(file)
                os.unlink(f"{self._folder}/{name}")
                raise
            self._file, self._batch, self.size = file, name, len(MAGIC)
        return self._batch

    def defer(self, record: bytes) -> None:
        """For a record that may wait for the next write, since without it the step only lacks its end."""
        self._deferred.append(record)

    def write(self, record: bytes = b"") -> None:
        """Wholly, or not at all."""
        data = b"".join((*self._deferred, record))
        if self._file is None and not (data and self.batch):
            return
        assert self._file is not None
        try:
            if (written := os.write(self._file, data)) < len(data):
                write_all(self._file, [data[written:]])
        except OSError:
            os.ftruncate(self._file, self.size)
            raise
        self.size += len(data)
        self._deferred.clear()

    def seal(self) -> None:
        try:
            self.write()
        finally:
            if self._file is not None:
                os.close(self._file)
                self._file, self.size = None, 0
