"""Hearing of new names in folders, and of files being opened. (The libraries for this bring threads, and
take longer to import than a sandbox takes to start.)"""

import ctypes
import errno
import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from pathguard.base.linux import libc

_IN_MOVED_TO, _IN_CREATE, _IN_Q_OVERFLOW, _IN_IGNORED = 0x80, 0x100, 0x4000, 0x8000
_IN_ONLYDIR, _IN_DONT_FOLLOW, _IN_ISDIR = 0x01000000, 0x02000000, 0x40000000
_IN_OPEN, _IN_ONESHOT = 0x20, 0x80000000
_WANTED = _IN_MOVED_TO | _IN_CREATE | _IN_ONLYDIR | _IN_DONT_FOLLOW
_HEADER = struct.Struct("iIII")


class Arrival(NamedTuple):
    folder: str
    name: str
    is_folder: bool


class Inotify:
    def __init__(self) -> None:
        self.descriptor: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self.is_complete = self.descriptor >= 0  # false once some folder could not be watched
        self.has_overflowed = False
        self._folders: dict[int, str] = {}

    def close(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)
            self.descriptor = -1

    def watch(self, folder: str) -> None:
        self._add(folder, _WANTED, folder)

    def watch_opening(self, file: str, label: str) -> None:
        """Its first opening then arrives as `label`, with no name."""
        self._add(file, _IN_OPEN | _IN_ONESHOT | _IN_DONT_FOLLOW, label)

    def _add(self, path: str, mask: int, label: str) -> None:
        number = libc.inotify_add_watch(self.descriptor, path.encode(errors="surrogateescape"), mask)
        if number >= 0:
            self._folders[number] = label
        elif ctypes.get_errno() in (errno.ENOSPC, errno.ENOMEM):
            self.is_complete = False

    def arrivals(self) -> Iterator[Arrival]:
        """The next batch. The descriptor stays readable while there is more."""
        try:
            data = os.read(self.descriptor, 1 << 16) if self.descriptor >= 0 else b""
        except BlockingIOError:
            return
        at = 0
        while at < len(data):
            number, mask, _, length = _HEADER.unpack_from(data, at)
            at += _HEADER.size + length
            if mask & _IN_Q_OVERFLOW:
                self.has_overflowed = True
            elif mask & _IN_IGNORED:
                self._folders.pop(number, None)
            elif (length or mask & _IN_OPEN) and number in self._folders:
                name = os.fsdecode(data[at - length : at].rstrip(b"\0"))
                yield Arrival(self._folders[number], name, bool(mask & _IN_ISDIR))
