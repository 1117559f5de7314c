"""What every command sees around the roots: system folders and toolchains, less the secrets in them."""

import os
import stat
from typing import NamedTuple

from pathguard.base.ctimes import settled_ctime
from pathguard.base.locations import config_folder, home_folder, state_folder
from pathguard.base.paths import contains
from pathguard.sandbox.view.toolchains import find_toolchains

_FOLDERS = (
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt",
    "/nix/store", "/gnu/store", "/run/current-system", "/sys/devices/system/cpu",
)  # fmt: skip
# How many levels of each are searched. Programs fill the rest, and searching it would take seconds.
_SEARCHED = {"/etc": 32, "/usr/local/etc": 32, "/opt": 2}
# Readable by all, but this is where the variables that the allow-list leaves out are often set.
_ALWAYS_SECRET = ("/etc/environment",)
_KIND_AND_READABLE = 0o170000 | stat.S_IROTH
_PUBLIC_FILE = stat.S_IFREG | stat.S_IROTH


class Surroundings(NamedTuple):
    """All of it is read-only."""

    system: list[str]
    toolchains: list[str]
    links: list[tuple[str, str]]  # on the way to toolchains
    secrets: list[str]

    def shows(self, path: str) -> bool:
        return any(contains(folder, path) for folder in (*self.system, *self.toolchains))


class Surveyor:
    def __init__(self, roots: list[str], untrusted: list[str]) -> None:
        self._avoided = [*roots, *untrusted]
        self._home = home_folder()
        self._system_secrets = SystemSecrets([*roots, self._home])

    def surroundings(self) -> Surroundings:
        system, _ = system_folders()
        toolchains = find_toolchains(self._home, self._avoided, system)
        found = Surroundings(system, toolchains.paths, toolchains.links, [])
        own = filter(os.path.exists, map(os.path.realpath, (config_folder(), state_folder())))
        secrets = filter(found.shows, (*toolchains.credentials, *own))
        return found._replace(secrets=[*self._system_secrets.find(), *secrets])


def system_folders() -> tuple[list[str], list[tuple[str, str]]]:
    """The folders, and the links that stand in for some of them."""
    folders, links = [], []
    for path in _FOLDERS:
        if os.path.islink(path):
            links.append((path, os.readlink(path)))
        elif os.path.isdir(path):
            folders.append(path)
    return folders, links


class SystemSecrets:
    """What this user can read in the system folders and others cannot. Root in a sandbox still owns those.

    Only the listings are remembered. A chmod leaves the folder's ctime alone, so each mode is read anew.
    """

    def __init__(self, skipped: list[str]) -> None:
        self._skipped = skipped
        self._listings: dict[str, tuple[int, list[str]]] = {}

    def find(self) -> list[str]:
        secrets = [path for path in _ALWAYS_SECRET if os.path.isfile(path) and os.path.getsize(path)]
        tops = [(os.path.realpath(top), levels) for top, levels in _SEARCHED.items() if os.path.isdir(top)]
        pending = [(top, os.lstat(top), levels) for top, levels in tops]
        for folder, folder_status, levels in pending:
            for path in self._listing(folder, folder_status):
                try:
                    status = os.lstat(path)
                except OSError:
                    continue
                mode = status.st_mode
                if mode & _KIND_AND_READABLE == _PUBLIC_FILE:
                    continue
                if stat.S_ISDIR(mode) and mode & stat.S_IXOTH:
                    pending += [(path, status, levels - 1)] if levels > 1 else []
                elif os.access(path, os.X_OK if stat.S_ISDIR(mode) else os.R_OK) and not stat.S_ISLNK(mode):
                    secrets.append(path)
        return [path for path in secrets if not any(contains(path, other) for other in self._skipped)]

    def _listing(self, folder: str, status: os.stat_result) -> list[str]:
        ctime, paths = self._listings.get(folder, (0, []))
        if ctime != status.st_ctime_ns:
            ctime = settled_ctime(status)
            try:
                with os.scandir(folder) as entries:
                    paths = [entry.path for entry in entries if not entry.is_symlink()]
            except OSError:
                paths = []
            paths = [path for path in paths if path not in self._skipped]
            self._listings[folder] = ctime, paths
        return paths
