"""Step one for a command: from a path or a descriptor, as its caller means it, to a canonical name."""

import errno
import os
import re
import stat
from typing import NamedTuple

from pathguard.base.paths import contains, innermost
from pathguard.guard import beneath
from pathguard.guard.beneath import SEARCH, Changed, failure
from pathguard.guard.resolve import Follow, Landing, resolve
from pathguard.guard.roots import Roots
from pathguard.sandbox.broker.caller import DELETED, Caller
from pathguard.sandbox.broker.open_flags import PIN
from pathguard.sandbox.protocol import OutsideRoots

_OWN_DESCRIPTOR = r"/proc/self/fd/(0|[1-9][0-9]*)"


class Target(NamedTuple):
    """A name in a root. Its descriptors are valid until the call has been answered."""

    path: str  # canonical
    parent: int
    name: str
    mode: int  # of what is there, or 0
    landing: Landing | None = None  # unless the path was plain: no link, dots or trailing slash
    pinned: int | None = None  # the file itself, if it was given by descriptor
    is_set_aside: bool = False  # then `parent` is in the state folder

    @property
    def must_be_folder(self) -> bool:
        return self.landing is not None and self.landing.must_be_folder

    @property
    def dots(self) -> str:
        return self.landing.dots if self.landing else ""


class Outside(NamedTuple):
    path: str
    landing: Landing | None = None  # None if the kernel lets the command change it, or it is a descriptor's
    pinned: int | None = None


class Unreachable(OSError):
    """The path stops short, inside a root."""

    def __init__(self, landing: Landing) -> None:
        super().__init__(landing.error, os.strerror(landing.error))
        self.landing = landing


class Names:
    def __init__(self, roots: Roots, outside_roots: OutsideRoots, caller: Caller) -> None:
        self.roots = roots
        self.outside_roots = outside_roots
        self._caller = caller
        self._held: list[int] = []

    def hold(self, descriptor: int) -> int:
        """Keep a descriptor until the call has been answered."""
        self._held.append(descriptor)
        return descriptor

    def release(self) -> None:
        while self._held:
            os.close(self._held.pop())

    def resolve(self, folder: int, path: str, follow: Follow) -> Target | Outside:
        """`folder` is the caller's descriptor, or AT_FDCWD."""
        if not path:
            raise failure(errno.ENOENT)
        if follow == "always" and (own := re.fullmatch(_OWN_DESCRIPTOR, path)):  # how libc does `lchmod`
            try:
                return self.of_descriptor(int(own[1]))
            except OSError:
                pass
        try:
            start = "/" if path[0] == "/" else self._caller.folder(folder)
        except FileNotFoundError:
            if not path.startswith("../"):
                raise
            start, path = self._caller.above_removed(folder), path[3:].lstrip("/") or "."
        self._caller.require_waiting()
        whole = path if path[0] == "/" else f"{start}/{path.removeprefix('./')}"
        if "//" not in whole and os.path.normpath(whole) == whole:
            try:
                if found := self._resolve_plain(whole, follow):
                    return found
            except (OSError, Changed):
                pass
        return self._walk(start, path, follow)

    def _resolve_plain(self, path: str, follow: Follow) -> Target | Outside | None:
        """A plain path is its own canonical name, until the kernel says that it holds a link."""
        if self.roots.locate(path):
            target = self.at(path)
            return None if follow == "always" and stat.S_ISLNK(target.mode) else target
        if not self.is_writable_outside(path):
            return None
        try:
            os.close(beneath.open_name(self._caller.root, os.fsencode(path[1:]), os.O_PATH))
        except FileNotFoundError:
            pass
        return Outside(path)

    def _walk(self, start: str, path: str, follow: Follow) -> Target | Outside:
        landing = resolve(self.roots, start, path, follow, self._caller)
        if landing.links and landing.links[-1].target == landing.path and landing.path.endswith(DELETED):
            link = self._caller.in_view(landing.links[-1].path)
            if landing.links[-1].path.startswith("/proc/"):  # the only way to a file that has no name
                return self._of_pinned(self.hold(os.open(link, os.O_PATH, dir_fd=self._caller.root)))
        if not self.roots.locate(landing.path) and (renamed := self._in_a_moved_root(landing.path)):
            landing = resolve(self.roots, "/", renamed + "/" * landing.must_be_folder, follow, self._caller)
        if landing.lost_outside or not self.roots.locate(landing.path):
            return Outside(landing.path, landing)
        if landing.error:
            raise Unreachable(landing)
        target = self.at(landing.path)
        if stat.S_IFMT(target.mode) != stat.S_IFMT(landing.mode):
            raise Changed
        return target._replace(landing=landing)

    def at(self, path: str) -> Target:
        """The entry at a canonical path in a root."""
        root, clean_name = self.roots.locate(path) or (-1, "")
        folder, _, name = clean_name.rpartition("/")
        parent = self.hold(beneath.open_name(root, os.fsencode(folder), SEARCH)) if folder else root
        try:
            return Target(path, parent, name, os.lstat(name, dir_fd=parent).st_mode)
        except FileNotFoundError:
            return Target(path, parent, name, 0)

    def of_descriptor(self, descriptor: int) -> Target | Outside:
        pinned = self.hold(self._caller.pin(descriptor))
        self._caller.require_waiting()
        return self._of_pinned(pinned)

    def _of_pinned(self, pinned: int) -> Target | Outside:
        """A file that has lost its name is judged by the one that it had."""
        seen, status = os.readlink(f"/proc/self/fd/{pinned}"), os.fstat(pinned)
        path = seen if self.roots.locate(seen) else self._in_a_moved_root(seen)
        if path is None:
            return Outside(seen, pinned=pinned)
        try:
            target = self.at(path)
            if os.path.samestat(status, os.lstat(target.name, dir_fd=target.parent)):
                return target  # to be opened anew: the caller's descriptor may be on the read-only mount
        except (FileNotFoundError, NotADirectoryError, Changed):
            pass
        return Target(path.removesuffix(DELETED), -1, "", status.st_mode, pinned=pinned)

    def pin(self, target: Target) -> str:
        """A path that leads to the very file that was judged, and no further if that is a link."""
        pinned = target.pinned
        if pinned is None:
            pinned = self.hold(os.open(target.name, PIN, dir_fd=target.parent))
            if stat.S_IFMT(os.fstat(pinned).st_mode) != stat.S_IFMT(target.mode):
                raise Changed
        return f"/proc/self/fd/{pinned}"

    def is_writable_outside(self, path: str) -> bool:
        """Whether the kernel lets the command change a name that is in no root."""
        writable, sealed, *_ = self.outside_roots
        return innermost((*writable, *sealed), path) in writable

    def moved_roots(self) -> dict[str, str]:
        """Where the user has moved a root to, and the path that its rules still go by."""
        places = {os.readlink(f"/proc/self/fd/{held}"): root for root, held in self.roots.descriptors.items()}
        return {place: root for place, root in places.items() if place != root}

    def _in_a_moved_root(self, path: str) -> str | None:
        """A mount stays at its path. Without mounts, the command sees the move."""
        for place, root in () if self.outside_roots.has_mounts else self.moved_roots().items():
            if contains(place, path):
                return root + path[len(place) :]
        return None
