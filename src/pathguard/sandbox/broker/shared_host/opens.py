"""Opening for a command whatever Landlock would let it open, except what is denied."""

import errno
import os
import re
import stat
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from fcntl import F_GETFL, F_SETFL, fcntl
from typing import NamedTuple

from pathguard.base.links import stays_out_of
from pathguard.base.paths import contains, innermost
from pathguard.guard import beneath
from pathguard.guard.beneath import NO_WAIT, SEARCH, Changed, failure
from pathguard.guard.resolve import Landing
from pathguard.sandbox.broker.caller import DELETED
from pathguard.sandbox.broker.changes import Context
from pathguard.sandbox.broker.listener import Opened, Reply
from pathguard.sandbox.broker.names import Outside, Target, Unreachable
from pathguard.sandbox.broker.open_flags import BY_NAME, PIN, WRITING, follow_for, is_exclusive
from pathguard.sandbox.broker.shared_host import procfs
from pathguard.sandbox.broker.shared_host.fifos import Fifos
from pathguard.sandbox.broker.shared_host.masks import Masks
from pathguard.sandbox.broker.shared_host.procfs import HostCaller
from pathguard.sandbox.protocol import LandlockPlan

_KNOWN_FLAGS = 0o37777703  # `openat` ignores the others, and `openat2` would refuse them
_DESCRIPTOR = r"/proc/[^/]+(/task/[0-9]+)?/fd/[0-9]+"
_REMEMBERED_FOLDERS, _REMEMBERED_SECONDS = 4096, 1.0


class _Folder(NamedTuple):
    """A folder that holds nothing but what a command may read, unless an entry's own name says otherwise."""

    start: int
    below: str  # the clean name, with a slash if it is not empty
    path: str
    is_fixed: bool  # the system's, where nothing lies whose open could wait


class Opens:
    """`as_the_command` takes away whatever rights the broker has that the command lacks."""

    def __init__(
        self,
        context: Context,
        caller: HostCaller,
        walls: LandlockPlan,
        masks: Masks,
        streams: Sequence[int],
        as_the_command: AbstractContextManager[object],
    ) -> None:
        self._caller, self._names, self._live = caller, context.names, context.judge.live
        self._walls = walls
        self._masks = masks
        self._as_the_command = as_the_command
        self.fifos = Fifos(caller, context.names)
        self._other_procs = procfs.other_mounts()
        self._hidden = frozenset((*walls.hidden, *self._other_procs))
        self._changeable = [*context.names.roots.descriptors, *walls.writable, "/proc", "/dev"]
        self._streams = {_identity(each): fcntl(each, F_GETFL) & os.O_ACCMODE for each in streams}
        self._own_descriptors = os.open("/proc/self/fd", SEARCH)
        self._folders: dict[str, _Folder | None] = {}
        self._folders_expire = 0.0

    # The usual read, in as few steps as it can take.

    def at_a_glance(
        self, descriptor: int, path: str, flags: int, hops: int = 2
    ) -> Reply | Opened | int | None:
        """None means "take the long way", and so does any error. A number is an errno."""
        if path[0] != "/":
            start = self._caller.folder(descriptor)
            while path.startswith("../"):
                start, path = os.path.dirname(start), path[3:]
            path = f"{start}/{path.removeprefix('./')}"
        way, _, name = path.rpartition("/")
        if (now := time.monotonic()) > self._folders_expire or len(self._folders) > _REMEMBERED_FOLDERS:
            self._folders, self._folders_expire = {}, now + _REMEMBERED_SECONDS
        if way not in self._folders:
            self._folders[way] = self._plain_folder(way)
        if not (folder := self._folders[way]) or name == "..":
            return None
        if name not in ("", ".") and not self._is_plain_entry(folder, f"{folder.path}/{name}"):
            return None
        clean_name, flags = os.fsencode(folder.below + (name or ".")), flags & _KNOWN_FLAGS
        with self._as_the_command:
            try:
                if folder.is_fixed or flags & os.O_DIRECTORY:
                    file = beneath.open_name(folder.start, clean_name, flags | os.O_NOCTTY)
                    return Opened(self._names.hold(file), flags)
                pinned = self._names.hold(beneath.open_name(folder.start, clean_name, os.O_PATH))
            except FileNotFoundError:
                return errno.ENOENT
            except Changed:  # most often a library's link to its own version, beside it
                if not folder.is_fixed or flags & os.O_NOFOLLOW:
                    raise
                target = os.readlink(clean_name, dir_fd=folder.start).decode("ascii", "replace")
                is_beside = re.fullmatch(r"[\w+.-]+", target, re.ASCII) and hops
            else:
                is_fifo = stat.S_ISFIFO(mode := os.fstat(pinned).st_mode)
                return None if is_fifo else self._reopen(pinned, mode, flags)
        return self.at_a_glance(descriptor, f"{folder.path}/{target}", flags, hops - 1) if is_beside else None

    def _plain_folder(self, path: str) -> _Folder | None:
        if not path:
            return None
        if is_fixed := not innermost(self._changeable, path) and stays_out_of(self._changeable, path):
            path = os.path.realpath(path)
        if os.path.normpath(path) != path or innermost(self._hidden, path):
            return None
        if inside := self._names.roots.locate(path):
            is_denied = self._live.rules.place(path, True).denied
            return None if is_denied else _Folder(inside[0], f"{inside[1]}/".removeprefix("./"), path, False)
        if not innermost(self._walls.readable if is_fixed else self._walls.writable, path):
            return None
        is_fixed = is_fixed and contains("/usr", path) and not innermost(self._changeable, path)
        return None if contains("/dev", path) else _Folder(self._caller.root, f"{path[1:]}/", path, is_fixed)

    def _is_plain_entry(self, folder: _Folder, path: str) -> bool:
        if path in self._hidden or path in self._masks.covers:
            return False
        if folder.start == self._caller.root:
            return not self._names.roots.locate(path)
        rules = self._live.rules
        return not (rules.place(path, False).denied or rules.place(path, True).denied)

    # The long way.

    def open(self, folder: int, path: str, flags: int, mode: int) -> Reply | Opened:
        """In a root it only reads. Any change there has been dealt with before."""
        if flags & os.O_CREAT and flags & os.O_DIRECTORY:
            raise failure(errno.EINVAL)
        with self._as_the_command:
            try:
                found = self._names.resolve(folder, path, follow_for(flags))
            except Unreachable as error:
                if self._live.rules.place(os.path.dirname(error.landing.path), True).denied:
                    self._masks.pin_for(error.landing.path, is_folder=False)
                raise
            if isinstance(found, Outside):
                return self._open_outside(found, flags & _KNOWN_FLAGS, mode)
            if flags & WRITING:
                raise Changed
            return self._read_in_a_root(found, flags & _KNOWN_FLAGS)

    def _read_in_a_root(self, target: Target, flags: int) -> Reply | Opened:
        flags |= os.O_DIRECTORY * target.must_be_folder
        if hidden := self._masks.hiding(target):
            return self._open_pinned(self._masks.pin_for(hidden, is_folder=stat.S_ISDIR(target.mode)), flags)
        if not target.mode or innermost(self._other_procs, target.path):
            raise failure(errno.EACCES if target.mode else errno.ENOENT)
        pinned = self._names.hold(os.open(self._names.pin(target), os.O_PATH))
        return self._open_pinned(pinned, flags, is_granted_device=target.path in self._walls.devices)

    def _open_outside(self, outside: Outside, flags: int, mode: int) -> Reply | Opened:
        path, landing, pinned = outside
        if landing and (link := _last_descriptor(landing)):
            pinned = self._names.hold(
                os.open(self._caller.in_view(link), os.O_PATH, dir_fd=self._caller.root)
            )
            path = os.readlink(f"/proc/self/fd/{pinned}")
            if self._names.roots.locate(path):
                raise Changed
        if pinned is not None and self._is_at_hand(path, pinned, flags):
            return self._open_pinned(pinned, flags, is_granted_device=True, is_nameless=path[0] != "/")
        if landing and pinned is None and (landing.error or not (landing.mode or flags & os.O_CREAT)):
            raise failure(landing.error or errno.ENOENT)
        flags |= os.O_DIRECTORY * bool(landing and landing.must_be_folder)
        if path in self._masks.covers and not flags & WRITING:
            return self._open_pinned(self._masks.pin_for(path, is_folder=False), flags)
        if contains("/proc", path) and not flags & WRITING:
            return self._open_pinned(self._names.hold(self._caller.pin_in_proc(path)), flags)
        path = path if pinned is None else path.removesuffix(DELETED)
        is_device = bool(innermost(self._walls.devices, path))
        is_writable = bool(innermost(self._walls.writable, path))
        is_readable = bool(innermost(self._walls.readable, path)) and not innermost(self._hidden, path)
        is_readable = is_readable or bool(flags & os.O_DIRECTORY and innermost(self._walls.listable, path))
        if not (is_device or is_writable or (is_readable and not flags & WRITING)):
            raise failure(errno.EACCES if flags & os.O_CREAT or os.path.lexists(path) else errno.ENOENT)
        if pinned is not None:
            return self._open_pinned(pinned, flags, is_granted_device=is_device)
        way, name = os.path.split(path)
        parent = self._names.hold(beneath.open_name(self._caller.root, os.fsencode(way[1:] or "."), SEARCH))
        self._caller.adopt_umask()
        if flags & os.O_CREAT and not beneath.lstat_entry(parent, name):
            if not is_writable:
                raise failure(errno.EACCES)
            try:
                return Opened(self._names.hold(os.open(name, flags | BY_NAME, mode, dir_fd=parent)), flags)
            except FileExistsError:
                raise Changed from None
        pinned = self._names.hold(os.open(name, PIN, dir_fd=parent))
        return self._open_pinned(pinned, flags, mode, is_granted_device=is_device)

    def _is_at_hand(self, path: str, pinned: int, flags: int) -> bool:
        """Whether it is a pipe or the like, which Landlock does not govern, or a standard stream."""
        if path[0] != "/" or path.startswith("/memfd:"):
            return True
        wanted = flags & os.O_ACCMODE if flags & os.O_ACCMODE or not flags & os.O_TRUNC else os.O_RDWR
        is_file = stat.S_ISREG(os.fstat(pinned).st_mode)
        return is_file and self._streams.get(_identity(pinned)) in (wanted, os.O_RDWR)

    def _open_pinned(
        self,
        pinned: int,
        flags: int,
        mode: int = 0,
        *,
        is_granted_device: bool = False,
        is_nameless: bool = False,
    ) -> Reply | Opened:
        kind = os.fstat(pinned).st_mode
        if is_exclusive(flags):
            raise failure(errno.EEXIST)
        if flags & os.O_CREAT and stat.S_ISDIR(kind):
            raise failure(errno.EISDIR)
        if stat.S_ISLNK(kind) and not flags & os.O_NOFOLLOW:
            raise Changed
        if stat.S_ISFIFO(kind) and not is_nameless and not flags & (os.O_NONBLOCK | os.O_RDWR):
            return self.fifos.open(pinned, flags & ~BY_NAME)
        return self._reopen(pinned, kind, flags, mode, is_granted_device=is_granted_device)

    def _reopen(
        self, pinned: int, kind: int, flags: int, mode: int = 0, *, is_granted_device: bool = False
    ) -> Reply | Opened:
        if not is_granted_device and (stat.S_ISCHR(kind) or stat.S_ISBLK(kind)):
            raise failure(errno.EACCES)
        try:
            file = os.open(str(pinned), flags & ~BY_NAME | NO_WAIT, mode, dir_fd=self._own_descriptors)
        except BlockingIOError:  # a staged file's lease, which this very broker may have to release
            if flags & os.O_NONBLOCK:
                raise
            return Reply.LATER
        fcntl(self._names.hold(file), F_SETFL, flags)
        return Opened(file, flags)


def _identity(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino


def _last_descriptor(landing: Landing) -> str | None:
    """The link in /proc that a path ends with. Its text may name nothing, as a pipe's does."""
    if not landing.links or not re.fullmatch(_DESCRIPTOR, (link := landing.links[-1]).path):
        return None
    return link.path if os.path.join(os.path.dirname(link.path), link.target) == landing.path else None
