"""The host's package caches, copy-on-write (Linux 5.11).

Two overlays with one upper folder do not see each other's changes, so all of a project's running commands
must use the same mount. The first makes it. Each then sends copies of its mounts to later ones, over a socket
in the state folder, and the overlay goes away with the last. A new one sees what the host has added since.

Mounting takes a millisecond. So where the kernel allows it, one overlay of the whole home serves every cache
in there: only the caches are cloned from it, and it is itself never attached.
"""

import fcntl
import os
from _socket import AF_UNIX, socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pathguard.base.paths import contains
from pathguard.base.state import digest
from pathguard.guard.beneath import LIST, Changed, Owned
from pathguard.sandbox.channel import Channel
from pathguard.sandbox.protocol import Caches, SharedOverlays
from pathguard.sandbox.supervisor import mounts

_HOLDER_SECONDS = 10


class Overlays:
    """Made while the host's files are still in view."""

    def __init__(self, caches: Caches, host: int) -> None:
        self._caches = caches
        self._host = host
        self.trees: dict[str, int] = {}  # by their source. They are kept open, to be shared
        self.failure = ""
        os.makedirs(caches.register, exist_ok=True)
        self._folder = os.open(caches.register, LIST)
        fcntl.flock(self._folder, fcntl.LOCK_EX)
        try:
            self._mount_the_rest(is_alone=not self._borrow())
            self._name = os.urandom(8).hex()
            self.listener = socket(AF_UNIX)
            self.listener.bind(f"/proc/self/fd/{self._folder}/{self._name}")  # the whole path may be too long
            self.listener.listen(64)
        finally:
            fcntl.flock(self._folder, fcntl.LOCK_UN)

    def _borrow(self) -> bool:
        """Returns whether any command is running with an overlay."""
        is_shared = False
        for name in os.listdir(self._folder):
            line = socket(AF_UNIX)
            try:
                line.connect(f"/proc/self/fd/{self._folder}/{name}")
            except (ConnectionRefusedError, FileNotFoundError):
                line.close()
                self._remove(name)
                continue
            holder = Channel(line.detach())
            try:
                if not holder.has_news(_HOLDER_SECONDS):
                    raise TimeoutError("another of the project's commands does not share its caches")
                shared, trees = holder.expect(SharedOverlays)
            except EOFError:
                continue  # its command has ended
            finally:
                holder.close()
            is_shared = True
            for source, tree in zip(shared.sources, trees, strict=True):
                if source not in self._caches.private or self.trees.setdefault(source, tree) != tree:
                    os.close(tree)
            if len(self.trees) == len(self._caches.private):
                break
        return is_shared

    def _mount_the_rest(self, *, is_alone: bool) -> None:
        home = self._caches.home
        missing = [source for source in self._caches.private if source not in self.trees]
        for source in missing:
            self._make_upper(source)
        in_home = [source for source in missing if contains(home, source)]
        if is_alone and in_home[1:]:
            # It fails if something is mounted in the home, since an overlay would lay bare what that covers.
            with suppress(OSError, Changed), self._attached(home) as whole:
                for source in in_home:
                    with Owned(mounts.open_folder(whole, source[len(home) :])) as folder:
                        self.trees[source] = mounts.clone(folder)
        for source in missing:
            try:
                if source not in self.trees:
                    self.trees[source] = self._overlay(source)
            except OSError as error:
                self.failure = error.strerror or "it failed"

    @contextmanager
    def _attached(self, source: str) -> Iterator[int]:
        """Before Linux 6.15 only an attached mount can be cloned from. This namespace is about to be left."""
        with Owned(self._overlay(source)) as tree, Owned(self._open(self._caches.register)) as spot:
            mounts.attach(tree, spot)
            yield tree

    def _open(self, path: str) -> int:
        return mounts.open_folder(self._host, path)

    def _make_upper(self, source: str) -> None:
        """What commands have downloaded before the host had this cache moves in."""
        upper = f"{self._caches.layers}/upper{source}"
        if os.path.isdir(upper):
            return
        os.makedirs(os.path.dirname(upper), exist_ok=True)
        folder, _, name = self._caches.private[source].rpartition("/")
        with suppress(OSError, Changed), Owned(self._open(folder)) as parent:
            os.rename(name, upper, src_dir_fd=parent)
        if os.path.islink(upper) or os.path.isfile(upper):
            os.unlink(upper)
        os.makedirs(upper, exist_ok=True)

    def _overlay(self, source: str) -> int:
        work = f"{self._caches.layers}/work/{digest(source)}"
        try:
            os.unlink(f"{work}/work/incompat/volatile/dirty")
            os.rmdir(f"{work}/work/incompat/volatile")
            os.rmdir(f"{work}/work/incompat")
        except FileNotFoundError:
            os.makedirs(work, exist_ok=True)
        with (
            Owned(self._open(source)) as lower,
            Owned(self._open(f"{self._caches.layers}/upper{source}")) as upper,
            Owned(self._open(work)) as workdir,
        ):
            layers = {"lowerdir": lower, "upperdir": upper, "workdir": workdir}
            options = {key: f"/proc/self/fd/{folder}" for key, folder in layers.items()} | {"index": "off"}
            # Without `volatile`, every unmount would wait until the whole disk is synced.
            return mounts.new_file_system("overlay", options, ("userxattr", "volatile"))

    def share(self) -> None:
        """To a command that is starting."""
        borrower = Channel(self.listener._accept()[0])  # type: ignore[attr-defined]  # `socket` is slow to import
        copies = {}
        try:
            for source, tree in self.trees.items():
                with suppress(OSError):  # its mount point has been removed
                    copies[source] = mounts.clone(tree, is_recursive=False)
            with suppress(OSError):
                borrower.send(SharedOverlays(list(copies)), list(copies.values()))
        finally:
            borrower.close()
            for copy in copies.values():
                os.close(copy)

    def close(self) -> None:
        """Only once the command's processes are gone may another mount take this one's place."""
        self._remove(self._name)
        self.listener.close()

    def _remove(self, name: str) -> None:
        with suppress(OSError):
            os.unlink(name, dir_fd=self._folder)
