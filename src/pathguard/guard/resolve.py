"""Step one: from an untrusted path to a canonical name, as the kernel would get there."""

import errno
import os
import stat
from typing import Literal, NamedTuple, Protocol

from pathguard.base.links import MAX_LINKS
from pathguard.base.paths import contains
from pathguard.guard import beneath
from pathguard.guard.beneath import PATH_MAX, Changed
from pathguard.guard.roots import Roots

UntrustedPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]
# Whether a link in the last place is followed: as by open, by lstat, or by unlink.
Follow = Literal["always", "before a slash", "never"]


class Link(NamedTuple):
    path: str
    target: str


class Landing(NamedTuple):
    given: str
    path: str  # canonical and absolute. Past a missing name, it is what the path would mean if that existed
    mode: int  # of what was there, or 0
    must_be_folder: bool  # a trailing slash, which is never passed to the kernel: it turns O_NOFOLLOW off
    slash_reached: bool  # the walk got as far as that slash, where creating a file fails at once
    dots: str  # the last component, if that was "." or ".."
    error: int  # the errno at which the kernel would have stopped short, or 0
    lost_outside: bool  # it stopped outside the roots, so the errno would tell what exists there
    links: list[Link]
    aliases: list[str]  # the other names that it went by, through links inside the roots
    apparent: str  # where it leads if nothing outside is a link: safe to show to the agent


class View(Protocol):
    """The file system outside the roots, as whoever gave the path sees it."""

    def lstat(self, path: str, /) -> os.stat_result: ...
    def readlink(self, path: str, /) -> str: ...


def as_text(untrusted: UntrustedPath) -> str:
    """One spelling for each string of bytes, so that escaped bytes cannot dodge a rule on the same name."""
    raw = os.fsencode(untrusted)
    if b"\0" in raw:
        raise ValueError("a path cannot hold a NUL character")
    if not raw:
        raise beneath.failure(errno.ENOENT, "The path is empty")
    if len(raw) >= PATH_MAX:
        raise beneath.failure(errno.ENAMETOOLONG)
    return os.fsdecode(raw)


def resolve(roots: Roots, start: str, untrusted: UntrustedPath, follow: Follow, view: View = os) -> Landing:
    """A relative path begins at the canonical folder `start`."""
    walker = _Walker(roots, start, as_text(untrusted), view)
    try:
        return walker.run(follow)
    finally:
        walker.jump("/")


class _Walker:
    def __init__(self, roots: Roots, start: str, given: str, view: View) -> None:
        self._view = view
        self._roots = roots
        self._given = given
        self._here = "/" if given.startswith("/") else start
        self._folder: int | None = None  # `_here`, opened when first needed
        self._pending = _components(given)
        self._must_be_folder = given.endswith("/")
        self._unreachable = 0  # how many names at the end of `_here` are not folders
        self._error = 0
        self._lost_outside = False
        self._links: list[Link] = []
        self._aliases: list[str] = []
        self._apparent = _lexical(self._here, given)

    def run(self, follow: Follow) -> Landing:
        mode, name, slash_reached = stat.S_IFDIR, "", False
        while self._pending:
            name = self._pending.pop()
            if name in (".", ".."):
                mode = self._dots(name)
                continue
            mode = self._look(name)
            slash_reached |= self._must_be_folder and not (self._pending or self._error)
            slash_follows = follow == "before a slash" and self._must_be_folder
            if stat.S_ISLNK(mode) and (self._pending or follow == "always" or slash_follows):
                self._link(name)
                mode, name = stat.S_IFDIR, ""
            else:
                self._plain(name, mode)
        dots = name if name in (".", "..") else ""
        return Landing(
            self._given,
            self._here,
            0 if self._error else mode,
            self._must_be_folder or bool(dots),
            slash_reached,
            dots,
            self._error,
            self._lost_outside,
            self._links,
            self._aliases,
            self._apparent,
        )

    def _dots(self, name: str) -> int:
        self._look(".")  # needs the right to search this folder, as any name does
        if name == "..":
            self._unreachable = max(0, self._unreachable - 1)
            self.jump(os.path.dirname(self._here))
        return stat.S_IFDIR

    def _plain(self, name: str, mode: int) -> None:
        path = os.path.join(self._here, name)
        if self._pending and stat.S_ISDIR(mode) and self._folder is not None:
            with beneath.Owned(self._folder) as parent:
                self._folder = None
                if path not in self._roots.descriptors:
                    self._folder = beneath.open_entry(parent, name, beneath.SEARCH)
        if self._pending and not stat.S_ISDIR(mode):
            self._stop(errno.ENOTDIR if mode else errno.ENOENT)
            self._unreachable += 1
        self._here = path
        if len(path) >= PATH_MAX // 4 and len(os.fsencode(self._name_below_root())) >= PATH_MAX:
            self._stop(errno.ENAMETOOLONG)
            self._pending.clear()

    def _link(self, name: str) -> None:
        path = os.path.join(self._here, name)
        if len(self._links) == MAX_LINKS:
            self._stop(errno.ELOOP)
            self._pending.clear()
            self._here = path
            return
        try:
            target = (
                self._view.readlink(path) if self._folder is None else os.readlink(name, dir_fd=self._folder)
            )
        except OSError:
            raise Changed from None
        self._links.append(Link(path, target))
        if self._roots.locate(path):
            rest = "/".join(reversed(self._pending))
            if contains(path, alias := _lexical(path, rest)):
                self._aliases.append(alias)
            self._apparent = _lexical(self._here, f"{target}/{rest}")
        if not self._pending and target.endswith("/"):
            self._must_be_folder = True
        self._pending += _components(target)
        if target.startswith("/"):
            self.jump("/")

    def _look(self, name: str) -> int:
        """The mode of a name in the current folder, or 0. Inside the roots this goes by descriptor."""
        path = os.path.join(self._here, name)
        if self._unreachable:
            return 0
        if path in self._roots.descriptors:
            return stat.S_IFDIR
        try:
            if self._folder is None and (inside := self._roots.locate(self._here)):
                self._folder = _open_folder(*inside)
            status = self._view.lstat(path) if self._folder is None else os.lstat(name, dir_fd=self._folder)
            return status.st_mode
        except FileNotFoundError:
            return 0
        except OSError as error:
            self._stop(error.errno or errno.EIO)
            return 0

    def _stop(self, code: int) -> None:
        """Note where the kernel would give up. The walk goes on by name, so the rules get their say."""
        if not self._error:
            self._error = code
            self._lost_outside = not self._roots.locate(self._here)

    def _name_below_root(self) -> str:
        inside = self._roots.locate(self._here)
        return inside[1] if inside else self._here

    def jump(self, path: str) -> None:
        self._here = path
        if self._folder is not None:
            folder, self._folder = self._folder, None
            os.close(folder)


def _open_folder(root: int, clean_name: str) -> int:
    if clean_name == ".":
        return os.dup(root)
    return beneath.open_name(root, os.fsencode(clean_name), beneath.SEARCH)


def _components(path: str) -> list[str]:
    """Last first, so that the next one is popped."""
    return [name for name in reversed(path.split("/")) if name]


def _lexical(folder: str, path: str) -> str:
    return "/" + os.path.normpath(os.path.join(folder, path)).lstrip("/")
