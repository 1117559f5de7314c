"""The kernel's inotify. (The libraries for this bring threads, and take longer to import than a sandbox
takes to start.)"""

import ctypes
import errno
import os
import struct
from collections.abc import Iterator

from pathguard.base.linux import libc

IN_ATTRIB, IN_OPEN, IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE, IN_DELETE = 0x4, 0x20, 0x40, 0x80, 0x100, 0x200
IN_Q_OVERFLOW, IN_IGNORED = 0x4000, 0x8000
IN_ONLYDIR, IN_DONT_FOLLOW, IN_ISDIR, IN_ONESHOT = 0x01000000, 0x02000000, 0x40000000, 0x80000000
_HEADER = struct.Struct("iIII")


class Inotify:
    def __init__(self) -> None:
        self.descriptor: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self.is_complete = self.descriptor >= 0  # false once there was no room for some watch

    def close(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)
            self.descriptor = -1

    def _add_watch(self, path: str, mask: int) -> int:
        """The watch's number, which is the same whenever the inode is, or -1."""
        number: int = libc.inotify_add_watch(self.descriptor, path.encode(errors="surrogateescape"), mask)
        if number < 0 and ctypes.get_errno() in (errno.ENOSPC, errno.ENOMEM):
            self.is_complete = False
        return number

    def _events(self) -> Iterator[tuple[int, int, bytes]]:
        """The next batch, as watch number, mask and name. The descriptor stays readable if there is more."""
        try:
            data = os.read(self.descriptor, 1 << 16) if self.descriptor >= 0 else b""
        except BlockingIOError:
            return
        at = 0
        while at < len(data):
            number, mask, _, length = _HEADER.unpack_from(data, at)
            at += _HEADER.size + length
            yield number, mask, data[at - length : at].rstrip(b"\0")


class Openings(Inotify):
    """Hears of the first time that each of some files is opened."""

    def __init__(self) -> None:
        super().__init__()
        self._labels: dict[int, str] = {}

    def watch(self, file: str, label: str) -> None:
        self._labels[self._add_watch(file, IN_OPEN | IN_ONESHOT | IN_DONT_FOLLOW)] = label

    def opened(self) -> list[str]:
        return [self._labels[number] for number, mask, _ in self._events() if mask & IN_OPEN]
