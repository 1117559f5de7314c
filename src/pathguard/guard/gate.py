"""The one way in: every operation runs in `Gate.run`, and gets its names from `Gate.admit`."""

import errno
import os
import stat
from collections.abc import Callable
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

from pathguard.base.imports import forestall_shadowing
from pathguard.base.paths import contains
from pathguard.guard import beneath
from pathguard.guard.decide import decide
from pathguard.guard.namelock import NameLock
from pathguard.guard.refusal import Access, Denied
from pathguard.guard.resolve import Follow, Landing, UntrustedPath, resolve
from pathguard.guard.roots import Roots
from pathguard.policy.layers import Layers
from pathguard.policy.pointers import OwnFiles
from pathguard.policy.rulebook import Rulebook
from pathguard.policy.rules import Place

P = ParamSpec("P")
T = TypeVar("T")

# Even against a process that does nothing but swap a name, each attempt has a fair chance.
ATTEMPTS = 32
_NOT_PLAIN = frozenset({"", ".", ".."})


class Permit(NamedTuple):
    """A name that the policy allows. It is only ever opened with the kernel following no link."""

    landing: Landing
    place: Place
    root: int
    clean_name: str

    def require_reachable(self) -> None:
        if self.landing.error:
            raise beneath.failure(self.landing.error)

    def open(self, flags: int) -> int:
        self.require_reachable()
        return beneath.open_name(self.root, os.fsencode(self.clean_name), flags)

    def open_parent(self) -> beneath.Owned:
        """The folder in which `name` is looked up."""
        self.require_reachable()
        parent = self.clean_name if self.landing.dots else self.clean_name.rpartition("/")[0]
        return beneath.Owned(beneath.open_name(self.root, os.fsencode(parent or "."), beneath.SEARCH))

    @property
    def name(self) -> str:
        return "." if self.landing.dots else self.clean_name.rpartition("/")[2]

    def lstat(self, parent: int) -> os.stat_result:
        """What the name is now, which must be the kind of thing that was judged."""
        status = os.lstat(self.name, dir_fd=parent)
        self.require_same_kind(status.st_mode)
        if self.landing.must_be_folder and not stat.S_ISDIR(status.st_mode):
            raise beneath.failure(errno.ENOTDIR)
        return status

    def require_same_kind(self, mode: int) -> None:
        if stat.S_IFMT(mode) != stat.S_IFMT(self.landing.mode):
            raise beneath.Changed


class Gate:
    def __init__(self, layers: Layers, own: OwnFiles | None = None) -> None:
        self.layers = layers
        self.project = layers.project
        writable = [root.path for root in layers.roots if root.writable]
        forestall_shadowing(writable)
        self.rulebook = Rulebook(layers, own=own)
        self.roots = Roots((root.path for root in layers.roots), (file.path for file in layers.files))
        self.names = NameLock(self.rulebook.own.state, map(self.roots.inode_of, writable))
        self.project_descriptor = self.roots.descriptors[self.project]
        self._prefix = self.project.rstrip("/") + "/"
        clues = self.rulebook.for_reading.deny_clues()
        self._telling_names = clues.names | _NOT_PLAIN
        self._find_fragment = clues.find_fragment
        self._holds_devices = contains(self.project, "/dev") or (
            contains("/dev", self.project) and not contains("/dev/shm", self.project)
        )

    def run(
        self,
        operation: Callable[Concatenate["Gate", UntrustedPath, P], T],
        path: UntrustedPath,
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run `operation` until the tree holds still for it. Errors name the path as it was given."""
        with self.roots:
            for _ in range(ATTEMPTS):
                try:
                    return operation(self, path, *args, **kwargs)
                except beneath.Changed:
                    continue
                except Denied:
                    raise
                except OSError as error:
                    raise OSError(error.errno, error.strerror, os.fsdecode(path)) from None
        raise OSError(errno.EBUSY, "The path kept changing while it was being opened", os.fsdecode(path))

    def run_pair(
        self,
        operation: Callable[..., None],
        source: UntrustedPath,
        destination: UntrustedPath,
        *,
        overwrite: bool,
    ) -> None:
        try:
            self.run(operation, source, destination, overwrite=overwrite)
        except OSError as error:
            if not isinstance(error, Denied):
                error.filename2 = os.fsdecode(destination)
            raise

    def resolve(self, path: UntrustedPath, follow: Follow) -> Landing:
        return resolve(self.roots, self.project, path, follow)

    def admit(
        self, path: UntrustedPath, access: Access, follow: Follow, *, is_folder: bool | None = None
    ) -> Permit:
        """Resolve and decide. `is_folder` is the kind that the operation needs; by default, what is there."""
        return self.judge(self.resolve(path, follow), access, is_folder=is_folder)

    def judge(self, landing: Landing, access: Access, *, is_folder: bool | None = None) -> Permit:
        if is_folder is None and (landing.lost_outside or not self.roots.locate(landing.path)):
            is_folder = landing.given.endswith("/")  # what is really there must not shape the refusal
        elif is_folder is None:
            is_folder = stat.S_ISDIR(landing.mode) if landing.mode else landing.must_be_folder
        rules = self.rulebook.for_reading if access == "read" else self.rulebook.for_changing(landing.path)
        place = decide(rules, landing, access, is_folder)
        inside = self.roots.locate(landing.path)
        assert inside is not None  # or it was refused
        return Permit(landing, place, *inside)

    def plainly_readable(self, path: UntrustedPath) -> bytes | None:
        """The clean name of a path that needs no resolving unless it holds a link, and that no rule can deny.

        None means "take the long way", never "refused".
        """
        text = path if type(path) is str else os.fspath(path)
        if type(text) is not str or not text.isascii() or "\0" in text or self._holds_devices:
            return None
        name = text.removeprefix(self._prefix)
        folded = name.lower()
        if self._telling_names.isdisjoint(folded.split("/")) and not self._find_fragment(folded):
            return name.encode()
        return None
