"""The kernel's list of mounts, and whether inotify hears of every change in some folders."""

import os
import re
from collections.abc import Iterator
from select import POLLPRI, poll

from pathguard.base.paths import contains, innermost

# On NFS, FUSE, a virtual machine's shared folder or an overlay, changes can come from below the kernel.
_LOCAL = frozenset({b"btrfs", b"ext2", b"ext3", b"ext4", b"f2fs", b"tmpfs", b"xfs"})


def mounts_in(table: bytes) -> Iterator[tuple[str, bytes]]:
    """Each mount point of /proc/self/mounts, with its file system's type."""
    for line in table.split(b"\n")[:-1]:
        _, escaped, kind, *_ = line.split(b" ")  # the kernel does not escape every kind of white space
        yield os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), escaped)), kind


class MountTable:
    """This process's mounts, as they were when it was made."""

    def __init__(self) -> None:
        self._file = open("/proc/self/mounts", "rb", buffering=0)  # noqa: SIM115  # see `close`
        self._changes = poll()
        self._changes.register(self._file, POLLPRI)
        self._types: dict[str, set[bytes]] = {}
        for point, kind in mounts_in(self._file.readall()):
            self._types.setdefault(point, set()).add(kind)

    def has_changed(self) -> bool:
        """Since the last time that this was asked."""
        return bool(self._changes.poll(0))

    def is_local(self, top: str) -> bool:
        """With all that is mounted below it, and whatever those mounts may cover."""
        points = [point for point in self._types if contains(top, point)]
        holder = innermost(self._types, top)
        return bool(holder) and all(self._types[point] <= _LOCAL for point in (holder, *points))

    def close(self) -> None:
        self._file.close()
