"""What every command sees around the roots: system folders and the home view, less the secrets in them."""

import os
import stat
from typing import NamedTuple

from pathguard.base.ctimes import settled_ctime
from pathguard.base.locations import home_folder
from pathguard.base.paths import contains, innermost
from pathguard.git.config import Setting
from pathguard.policy.layers import Layers
from pathguard.policy.rulebook import Rulebook
from pathguard.sandbox.view import gitsettings
from pathguard.sandbox.view.granted import SSH_AGENT_INSIDE
from pathguard.sandbox.view.home.memo import Memo
from pathguard.sandbox.view.home.model import AgentHome, Home, Situation
from pathguard.sandbox.view.home.table import concerning_tools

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
    system: list[str]  # read-only
    home: Home
    secrets: list[str]

    def shows(self, path: str) -> bool:
        """Whether a command finds the host's own entry there."""
        home = self.home
        shown = innermost((*self.system, *home.toolchains, *(cache.path for cache in home.caches)), path)
        return bool(shown) and len(shown) >= len(innermost((kept.path for kept in home.kept), path))


class Surveyor:
    """`shown` are the roots, and whatever else a command sees as it is."""

    def __init__(self, rulebook: Rulebook, shown: list[str], untrusted: list[str], state: str) -> None:
        self._rulebook = rulebook
        self._shown = shown
        self._untrusted = untrusted
        self._state = state
        self._memos: dict[str, Memo] = {}
        self._system_secrets = SystemSecrets([*shown, home_folder()])

    def surroundings(
        self, layers: Layers, given: dict[str, str], agent_home: AgentHome | None
    ) -> Surroundings:
        system, _ = system_folders()
        configs = self._rulebook.configs
        git = gitsettings.user_settings(configs, layers.project)
        if os.stat(layers.project).st_uid != os.geteuid():  # inside it seems to be nobody's
            git = [*git, Setting("safe.directory", layers.project)]
        situation = Situation(
            home=os.path.abspath(os.path.expanduser("~")),
            project=layers.project,
            roots=self._shown,
            read_only=[root.path for root in layers.roots if not root.writable],
            untrusted=self._untrusted,
            own=[self._rulebook.own.config, self._rulebook.own.state],
            system=system,
            host=concerning_tools(os.environ),
            given=concerning_tools(given),
            given_names=sorted(given),
            toolchains=layers.listed("toolchains"),
            caches=layers.listed("caches"),
            wants_host_caches=layers.wants_host_caches,
            has_network=bool(layers.hosts or layers.listed("host_ports")),
            git=git,
            hooks=[
                *gitsettings.hooks_folders(
                    configs, (root.path for root in layers.roots if root.writable), git
                )
            ],
            ssh_agent=given.get("SSH_AUTH_SOCK") == SSH_AGENT_INSIDE,
            agent_home=agent_home,
        )
        file = f"{self._state}/view-{agent_home.name}" if agent_home else f"{self._state}/view"
        home = self._memos.setdefault(file, Memo(file)).home(situation)
        around = Surroundings(system, home, home.secrets)
        return around._replace(secrets=[*filter(around.shows, self._system_secrets.find()), *home.secrets])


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
