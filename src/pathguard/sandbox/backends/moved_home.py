"""The home view without mounts: a folder of one command's own, to which HOME and its kin point."""

import os
import re
from contextlib import suppress

from pathguard.base import state
from pathguard.base.paths import innermost
from pathguard.base.settings_files import read_or_empty
from pathguard.guard.beneath import Changed
from pathguard.sandbox.backends import moved_by
from pathguard.sandbox.hostfiles import parent_of
from pathguard.sandbox.linked_caches import LinkedCaches
from pathguard.sandbox.view.home.model import Home
from pathguard.sandbox.view.home.places import Places
from pathguard.sandbox.view.home.table import PLACES

_FORMAT = 1


class MovedHome:
    """`private` says where each kept folder really lies. Variables name those, as `folder` is fleeting."""

    def __init__(
        self, home: Home, folder: str, private: dict[str, str], project: str, record: str, *, has_broker: bool
    ) -> None:
        self._home = home
        self._folder = folder
        self._private = private
        self.moves = {home.folder: folder} | private
        self.writable = [folder, *private.values()]
        in_caches = (path for cache in home.caches if not has_broker for path in cache.toolchains)
        self.toolchains = [*home.toolchains, *in_caches]
        # Only the broker can put anything in their place.
        self.hidden = [file.path for file in home.covers if innermost(self.toolchains, file.path)]
        self.unenforced = ["the host's package caches are not shown"] * bool(home.caches and not has_broker)
        self._record = record
        self._staying = _pnpms_store(home, project)
        shown = {cache.path: cache.source for cache in home.caches if has_broker}
        closed = (*home.secrets, *(file.path for file in home.covers))
        self.caches = LinkedCaches(
            {copy: source for path, source in shown.items() if (copy := self._moved(path))},
            [source for path in closed if (source := moved_by(shown, path))],
            f"{record}/linked",
        )

    def _moved(self, path: str) -> str | None:
        return moved_by(self.moves, path)

    def _naming_moved(self, settings: bytes) -> bytes:
        """A copy of the user's settings may say where a cache is."""

        def moved(found: re.Match[bytes]) -> bytes:
            path = os.fsdecode(found[0])
            is_moved = innermost(self._private, path) and path != self._staying
            return os.fsencode((is_moved and self._moved(path)) or path)

        return re.sub(rb"(?<![\w/.~$}-])/[^\s\"'<>,]+", moved, settings)

    @property
    def variables(self) -> dict[str, str]:
        found = {}
        for name, value in self._home.variables.items():
            is_place = (
                name.upper() in PLACES
                and value != self._staying
                and not innermost(self.toolchains, os.path.realpath(value))
            )
            found[name] = (is_place and self._moved(os.path.realpath(value))) or value
        kept = {variable: self._private[path] for path, variable, _ in self._home.kept if variable}
        return (
            {name: value for name, value in found.items() if name.upper() not in kept}
            | kept
            | {"HOME": self._folder}
        )

    def furnish(self, granted: list[str], links: dict[str, str]) -> dict[str, str]:
        """Returns the files whose reading is to be told, each with its usual path."""
        record = f"{self._record}/copies"  # of those in the folders that last: each goes when the user's does
        os.makedirs(self._folder)
        for path, target in self._private.items():
            if above := self._moved(os.path.dirname(path)):
                self._put(f"{above}/{os.path.basename(path)}", target)
        if self.caches.sources:
            self.caches.prepare()
        shown = [*self._home.toolchains, *granted]
        for path in (*self.toolchains, *granted):
            if not innermost(shown, os.path.dirname(path)) and path not in self.moves:
                self._put(self._moved(path), path)
        for link, target in links.items():
            end = os.path.realpath(os.path.join(os.path.dirname(link), target))
            self._put(self._moved(link), end if innermost(shown, end) else self._moved(end) or end)
        lasting = [
            self._moved(file.path) for file in self._home.copies if innermost(self._private, file.path)
        ]
        if (earlier := state.load(record, _FORMAT) or []) != lasting and isinstance(earlier, list):
            for path in set(earlier).difference(lasting):
                with suppress(OSError, Changed), parent_of(path) as (parent, name):
                    os.unlink(name, dir_fd=parent)
            state.store(record, _FORMAT, lasting)
        watched = {}
        for path, content, remarks, _ in self._home.copies:
            if self._put(moved := self._moved(path), self._naming_moved(content)) and remarks and moved:
                watched[moved] = path
        return watched

    def link(self, template: str, target: str) -> None:
        path = Places(self._home.folder, self._home.variables).of(template)
        self._put(path and self._moved(os.path.realpath(path)), target)

    def _put(self, path: str | None, content: str | bytes) -> bool:
        """A link or a file. Other commands can change a kept folder meanwhile, so no link is followed."""
        if path is None:
            return False
        with suppress(OSError, Changed), parent_of(path, changing=True) as (parent, name):
            new = f".{os.urandom(8).hex()}"
            if isinstance(content, str):
                os.symlink(content, new, dir_fd=parent)
            else:
                with open(
                    os.open(new, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb"
                ) as file:
                    file.write(content)
            with suppress(OSError):
                os.rmdir(name, dir_fd=parent)  # a mount point that the other backend has left
            try:
                os.rename(new, name, src_dir_fd=parent, dst_dir_fd=parent)
            except OSError:
                os.unlink(new, dir_fd=parent)
                raise
            return True
        return False


def _pnpms_store(home: Home, project: str) -> str | None:
    """If the project was installed from it. Given another, pnpm would want to purge `node_modules`."""
    store = home.variables.get("pnpm_config_store_dir", "")
    is_in_use = store and os.fsencode(store) in read_or_empty(f"{project}/node_modules/.modules.yaml")
    return store if is_in_use else None
