"""Hearing of changes to folders. (The libraries for this bring threads, and take longer to import than a
sandbox takes to start.)"""

import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from pathguard.base.linux import libc

_WRITTEN, _MOVED_FROM, _MOVED_TO, _CREATED, _DELETED = 0x8, 0x40, 0x80, 0x100, 0x200
_OVERFLOW, _UNWATCHED, _IS_FOLDER = 0x4000, 0x8000, 0x40000000
_ONLY_A_FOLDER_ITSELF = 0x01000000 | 0x02000000
_WANTED = _WRITTEN | _MOVED_FROM | _MOVED_TO | _CREATED | _DELETED | _ONLY_A_FOLDER_ITSELF
_HEADER = struct.Struct("iIII")


class Event(NamedTuple):
    folder: str
    name: str
    is_folder: bool
    has_appeared: bool
    has_gone: bool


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

    def watch(self, folder: str) -> bool:
        number = libc.inotify_add_watch(self.descriptor, folder.encode(errors="surrogateescape"), _WANTED)
        self._folders[number] = folder
        return bool(number >= 0)

    def events(self) -> Iterator[Event]:
        """The next batch. The descriptor stays readable while there is more."""
        try:
            data = os.read(self.descriptor, 1 << 18) if self.descriptor >= 0 else b""
        except BlockingIOError:
            return
        at = 0
        while at < len(data):
            number, mask, _, length = _HEADER.unpack_from(data, at)
            at += _HEADER.size + length
            if mask & _OVERFLOW:
                self.has_overflowed = True
            elif mask & _UNWATCHED:
                self._folders.pop(number, None)
            elif length and number in self._folders:
                name = os.fsdecode(data[at - length : at].rstrip(b"\0"))
                came, went = mask & (_CREATED | _MOVED_TO), mask & (_DELETED | _MOVED_FROM)
                yield Event(self._folders[number], name, bool(mask & _IS_FOLDER), bool(came), bool(went))
