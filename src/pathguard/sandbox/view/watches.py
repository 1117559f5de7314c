"""The watches on a project's folders, and what they say about a survey.

While a command runs they bring its watcher the new names. In a large project they then stay, for the next
command. A folder is watched before it is listed, and the kernel queues an event before the call that made a
change returns. So a folder with no event is as it was listed, and the next survey need not look at it.

That holds only while no event is lost and each is told under the right path. Whatever could break either is
a doubt: about one folder, about a folder and all below it, or about everything. What is doubted is checked
on the disk, as it is in a first survey.
"""

import os
from typing import NamedTuple

from pathguard.sandbox.io.readiness import is_ready
from pathguard.sandbox.view import inotify, quota
from pathguard.sandbox.view.inotify import IN_IGNORED, IN_ISDIR, IN_Q_OVERFLOW, Inotify
from pathguard.sandbox.view.survey import Listings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathguard.sandbox.view.mounttable import MountTable

_ARRIVING = inotify.IN_CREATE | inotify.IN_MOVED_TO
_NAMING = _ARRIVING | inotify.IN_DELETE | inotify.IN_MOVED_FROM
_FOR_ARRIVALS = _ARRIVING | inotify.IN_ONLYDIR | inotify.IN_DONT_FOLLOW
_FOR_VOUCHING = _FOR_ARRIVALS | _NAMING | inotify.IN_ATTRIB
_MOST_DOUBTS = 50_000
_MOST_BATCHES = 32  # several times the kernel's queue. A program that outruns the reading holds up no start


class Arrival(NamedTuple):
    folder: str
    name: str
    is_folder: bool


class Watches(Inotify):
    """They can vouch for a survey only if they are `lasting`. `lock_file` is the quota's."""

    def __init__(self, lock_file: str, *, lasting: bool) -> None:
        super().__init__()
        self.has_overflowed = False  # for the watcher to reset
        self._quota = quota.WatchQuota(lock_file)
        self._is_lasting = lasting
        self._mask = _FOR_VOUCHING if lasting else _FOR_ARRIVALS
        self._owner = os.getpid()
        self._folders: dict[int, str] = {}
        self._mounts: MountTable | None = None
        self._vouched: tuple[list[str], Listings] | None = None
        self._changed: set[str] = set()  # folders whose entries or mode may differ
        self._replaced: set[str] = set()  # paths that may lead to another folder, as may all below them
        self._has_lost_track = False

    def close(self) -> None:
        super().close()
        self._quota.close()
        if self._mounts:
            self._mounts.close()

    __del__ = close  # for a sandbox that is dropped

    @property
    def is_worth_keeping(self) -> bool:
        """A forked copy is not: the two processes would take each other's events."""
        is_usable = self._vouched is not None and self.is_complete and self._owner == os.getpid()
        return is_usable and self._quota.may_idle

    def watch(self, folder: str) -> None:
        if len(self._folders) >= self._quota.granted and not (self.is_complete and self._quota.grow()):
            self.is_complete = False
        elif (number := self._add_watch(folder, self._mask)) < 0:
            self._changed.add(folder)
        elif (earlier := self._folders.setdefault(number, folder)) != folder:  # moved, or mounted twice
            self._replaced.add(earlier)
            self._folders[number] = folder

    def arrivals(self) -> list[Arrival]:
        """The new names in the next batch of events."""
        found = []
        for number, mask, raw_name in self._events():
            if mask & IN_Q_OVERFLOW:
                self.has_overflowed = self._has_lost_track = True
            elif (folder := self._folders.get(number)) is None:
                continue
            elif mask & IN_IGNORED:
                self._replaced.add(self._folders.pop(number))
            elif not raw_name:  # its own mode or owner
                self._replaced.add(folder)
            elif mask & _NAMING:
                self._changed.add(folder)
                if mask & IN_ISDIR:
                    self._replaced.add(f"{folder}/{os.fsdecode(raw_name)}")
                if mask & _ARRIVING:
                    found.append(Arrival(folder, os.fsdecode(raw_name), bool(mask & IN_ISDIR)))
        if len(self._replaced) + len(self._changed) > _MOST_DOUBTS:
            self._changed, self._replaced, self._has_lost_track = set(), set(), True
        return found

    def begin_survey(self, tops: list[str], known: Listings) -> set[str] | None:
        """The folders of `known` that it must check on the disk, or None for all of them."""
        vouched, self._vouched = self._vouched, None
        for _ in range(_MOST_BATCHES):
            if self.descriptor < 0 or not is_ready(self.descriptor):
                break
            self.arrivals()
        else:
            self._has_lost_track = True
        doubts = None
        is_small = 0 < len(known.folders) <= self._quota.granted == quota.BLOCK  # so they will not be kept
        if not self._is_lasting or is_small or not self._has_same_mounts():
            vouched = None
        if vouched and vouched[0] == tops and vouched[1] is known and not self._has_lost_track:
            # Nothing above a top is watched, but the kernel knows whether it is the same inode.
            moved = (top for top in tops if self._folders.get(self._add_watch(top, self._mask)) != top)
            doubts = self._changed.union(known.unreadable(), known.within([*self._replaced, *moved]))
        self._changed, self._replaced, self._has_lost_track, self.has_overflowed = set(), set(), False, False
        return doubts

    def end_survey(self, tops: list[str], listings: Listings) -> None:
        if self._mounts and self.is_complete and all(map(self._mounts.is_local, tops)):
            self._vouched = tops, listings

    def _has_same_mounts(self) -> bool:
        from pathguard.sandbox.view.mounttable import MountTable

        if self._mounts and not self._mounts.has_changed():
            return True
        if self._mounts:
            self._mounts.close()
        self._mounts = MountTable()
        return False
