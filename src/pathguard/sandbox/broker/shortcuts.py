"""The usual calls, in as few steps as they can take.

Nearly all of a build's calls make or remove a name that no rule comes near. A plain path is its own
canonical name until the kernel says that it holds a link, and a name without the rules' clues is ordinary.
So resolving and deciding come down to two look-ups, and the act is the same as on the long way.

Each method takes its call's registers. None means "take the long way", and so does any error, for which the
long way then finds the kernel's own number. Nothing is ever refused here.
"""

import os
import stat
from collections.abc import Callable, Mapping
from typing import NamedTuple

from pathguard.base.linux import AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW, checked, libc, signed_int
from pathguard.guard import beneath
from pathguard.guard.beneath import SEARCH
from pathguard.policy.commands import Kind, kind_of
from pathguard.policy.rules import Rules
from pathguard.sandbox.broker.caller import Caller
from pathguard.sandbox.broker.changes import Context
from pathguard.sandbox.broker.listener import Answer, Opened, Reply
from pathguard.sandbox.broker.names import Target

_REMEMBERED_FOLDERS = 1024
_UNUSUAL_OPEN = os.O_PATH | os.O_TMPFILE

Shortcut = Callable[..., Answer | int | None]  # a number is an errno
Glances = Mapping[str, Shortcut]  # those that need no name lock, by the name of their call


class _Folder(NamedTuple):
    root: int
    clean_name: bytes


class Shortcuts:
    """For calls that change something. They need the name lock, as on the long way."""

    def __init__(self, context: Context) -> None:
        self._caller, self._names, self._recorder = context.caller, context.names, context.recorder
        self._live = context.judge.live
        self.last_made = ""  # an ordinary file
        self._adopt(self._live.rules)

    def _adopt(self, rules: Rules) -> None:
        self._rules = rules
        self._folders: dict[str, _Folder | None] = {}
        on_the_way_to_roots = (name for root in rules.roots for name in root.lower().split("/"))
        self._telling_names = rules.clues.names.union(("", ".", ".."), on_the_way_to_roots)
        self._find_fragment = rules.clues.find_fragment

    def _ordinary_folder(self, path: str) -> _Folder | None:
        inside = self._names.roots.locate(path)
        if inside is None or os.path.normpath(path) != path:
            return None
        place = self._rules.place(path, True)
        is_plain = kind_of(place, True) is Kind.ORDINARY and not place.denied and not place.holds_clues()
        return _Folder(inside[0], os.fsencode(inside[1])) if is_plain else None

    def _locate(self, descriptor: int, address: int) -> tuple[str, int, str] | None:
        """The path, its open folder and the name in it, if that is surely an ordinary one."""
        caller = self._caller
        path = caller.read_path(address)
        if path[:1] != "/":
            path = f"{caller.folder(signed_int(descriptor))}/{path.removeprefix('./')}"
        caller.require_waiting()
        way, _, name = path.rpartition("/")
        if self._rules is not self._live.rules or len(self._folders) > _REMEMBERED_FOLDERS:
            self._adopt(self._live.rules)
        if way not in self._folders:
            self._folders[way] = self._ordinary_folder(way)
        folder, folded = self._folders[way], name.lower()
        if not (folder and name.isascii()) or folded in self._telling_names or self._find_fragment(folded):
            return None
        return path, self._names.hold(beneath.open_name(folder.root, folder.clean_name, SEARCH)), name

    def openat(self, folder: int, path: int, flags: int, mode: int, *_: int) -> Opened | None:
        if flags & (os.O_CREAT | _UNUSUAL_OPEN) != os.O_CREAT or not (found := self._locate(folder, path)):
            return None
        self._caller.adopt_umask()
        # Exclusively: what exists may be a link, a FIFO or a device.
        with self._recorder.making_ordinary(*found):
            file = os.open(found[2], signed_int(flags) | os.O_EXCL, mode & 0o7777, dir_fd=found[1])
        self.last_made = found[0]
        return Opened(self._names.hold(file), flags)

    def mkdirat(self, folder: int, path: int, mode: int, *_: int) -> Reply | None:
        if not (found := self._locate(folder, path)):
            return None
        self._caller.adopt_umask()
        with self._recorder.making_ordinary(*found):
            os.mkdir(found[2], mode & 0o7777, dir_fd=found[1])
        return Reply.DONE

    def mkdir(self, path: int, mode: int, *_: int) -> Reply | None:
        return self.mkdirat(AT_FDCWD, path, mode)

    def unlinkat(self, folder: int, path: int, flags: int, *_: int) -> Reply | None:
        if flags not in (0, AT_REMOVEDIR) or not (found := self._locate(folder, path)):
            return None
        with self._recorder.removing(Target(*found, 0), is_ordinary=True):
            (os.rmdir if flags else os.unlink)(found[2], dir_fd=found[1])
        return Reply.DONE

    def utimensat(self, folder: int, path: int, times: int, flags: int, *_: int) -> Reply | None:
        exact = self._caller.read(times, 32) if times else None
        if flags != AT_SYMLINK_NOFOLLOW or not (found := self._locate(folder, path)):
            return None
        checked(libc.utimensat(found[1], found[2].encode(), exact, AT_SYMLINK_NOFOLLOW))
        return Reply.DONE

    def unlink(self, path: int, *_: int) -> Reply | None:
        return self.unlinkat(AT_FDCWD, path, 0)

    def rmdir(self, path: int, *_: int) -> Reply | None:
        return self.unlinkat(AT_FDCWD, path, AT_REMOVEDIR)


class Passes:
    """For the calls that can be continued at a glance, behind read-only mounts."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        # The command's namespace knows no other ids, not even the user's other groups.
        self._users, self._groups = (os.geteuid(), -1), (os.getegid(), -1)

    @property
    def glances(self) -> Glances:
        return {"fchmod": self.fchmod, "fchown": self.fchown, "utimensat": self.utimensat}

    def fchmod(self, file: int, *_: int) -> Reply | None:
        """Only the broker opens a file in a root for writing, so such a descriptor has been decided on. Any
        other that may take its place is on a read-only mount."""
        return Reply.CONTINUE if self._caller.rights_of(signed_int(file)) & stat.S_IWUSR else None

    def fchown(self, file: int, user: int, group: int, *_: int) -> Reply | None:
        is_known = signed_int(user) in self._users and signed_int(group) in self._groups
        return self.fchmod(file) if is_known else None

    def utimensat(self, file: int, path: int, *_: int) -> Reply | None:
        return None if path else self.fchmod(file)
