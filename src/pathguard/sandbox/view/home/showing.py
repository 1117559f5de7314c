"""Gathering the folders of a home view. Whatever names one, none may show too much or lead through a root."""

import os
from collections.abc import Iterable

from pathguard.base.links import stays_out_of, trail
from pathguard.base.paths import contains, innermost
from pathguard.policy import defaults
from pathguard.sandbox.view.home.memo import Disk
from pathguard.sandbox.view.home.model import Cache, Kept, Situation

_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")


def too_wide_to_show(home: str, roots: Iterable[str]) -> list[str]:
    """No folder that is one of these, or holds one, is shown for a program's sake. `home` is canonical."""
    shared = (os.path.realpath(f"{home}/{name}") for name in defaults.SHARED_IN_HOME)
    return [home, "/tmp", *shared, *roots]


class Showing:
    """Add the kept folders first, then the caches, and last the toolchains."""

    def __init__(self, situation: Situation, disk: Disk) -> None:
        self._situation = situation
        self._disk = disk
        self.home = os.path.realpath(situation.home)
        self.avoided = [*situation.roots, *situation.untrusted]
        self._never_hidden = [self.home, "/tmp", "/var/tmp", *situation.system]
        self.too_wide = too_wide_to_show(self.home, self.avoided)
        self.links: dict[str, str] = {}
        self.kept: dict[str, Kept] = {}
        self.caches: dict[str, Cache] = {}
        self.moved_caches: list[Cache] = []  # the table cannot say what else these hold
        self.toolchains: list[str] = []

    def real(self, path: str) -> str | None:
        """Where a path ends, if no root has a say in that. The links on the way are then shown too."""
        if not os.path.isabs(path) or not stays_out_of(self.avoided, path):
            return None
        *way, end = trail(path)
        if any(contains(folder, end) for folder in _KERNEL_FOLDERS):
            return None
        self.links |= {link: os.readlink(link) for link in way}
        return end

    def shows(self, path: str) -> bool:
        """Whether a command finds the host's own entry there."""
        shown = innermost((*self._situation.system, *self.toolchains, *self.caches), path)
        return bool(shown) and len(shown) >= len(innermost(self.kept, path))

    def places_of(self, path: str) -> set[str]:
        """Where a command finds this entry of the host's."""
        moved = (
            cache.path + path[len(cache.source) :]
            for cache in self.caches.values()
            if contains(cache.source, path)
        )
        return {*moved, *[path] * self.shows(path)}

    def keep(self, given: str, variable: str, place: str = "") -> None:
        self._disk.exists(given)
        path = self.real(given)
        if path and not any(contains(path, folder) for folder in self._never_hidden):
            self.kept.setdefault(path, Kept(path, variable, place))

    def add_cache(self, on_host: str, inside: str, variable: str, *, is_moved: bool) -> None:
        exists = self._disk.is_folder(on_host)
        if not (exists or is_moved) or (path := self.real(inside)) is None:
            return
        if any(contains(path, wide) for wide in (*self.too_wide, *self._situation.own)):
            return
        if not innermost(self.kept, path):
            self.keep(path, variable)
        if not (exists and self._situation.wants_host_caches and innermost(self.kept, path)):
            return
        source = os.path.realpath(on_host)
        is_safe = stays_out_of(self._situation.untrusted, on_host) and not any(
            contains(source, wide) for wide in (*self.too_wide, *self._situation.own)
        )
        if is_safe and not innermost(self.caches, path):
            self.caches = {other: each for other, each in self.caches.items() if not contains(path, other)}
            self.caches[path] = Cache(path, source, [])
            self.moved_caches += [self.caches[path]] * is_moved

    def add_toolchains(self, candidates: Iterable[str]) -> list[str]:
        """Returns all that are shown, also those that lie in another."""
        found = []
        for given in dict.fromkeys(candidates):
            path = self.real(given) if self._disk.exists(given) else None
            is_plain = path and (os.path.isdir(path) or os.path.isfile(path)) and path not in self.kept
            if path and is_plain and not any(contains(path, wide) for wide in self.too_wide):
                found.append(path)
        for path in sorted(set(found), key=len):
            if not self.shows(path):
                self.toolchains.append(path)
            elif (cache := self.caches.get(innermost(self.caches, path))) and cache.path == cache.source:
                cache.toolchains.extend([path] * (not innermost(cache.toolchains, path)))
        # A read-only folder has no room for a mount that the host lacks.
        for path in list(self.kept):
            if innermost((*self._situation.system, *self.toolchains), path) and not self._disk.is_folder(
                path
            ):
                del self.kept[path]
                self.caches = {
                    other: each for other, each in self.caches.items() if innermost(self.kept, other)
                }
        return [path for path in found if innermost((*self.toolchains, *self.caches), path)]
