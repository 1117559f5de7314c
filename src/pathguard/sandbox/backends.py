"""The two ways to carry out a plan. Each turns it into its part of the keeper's order."""

import os
from typing import NamedTuple

from pathguard.base.display import quoted
from pathguard.base.locations import config_folder, state_folder
from pathguard.base.paths import contains
from pathguard.sandbox import snapshot, survey
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.keeper import landlock
from pathguard.sandbox.keeper.mounts import OWN_FOLDER
from pathguard.sandbox.plan import Plan
from pathguard.sandbox.review import Baseline, config_texts

_SPARE_HOME = "/run/home"


class Folders(NamedTuple):
    """The command's private folders, by the paths that it knows them by."""

    home: str
    tmp: str
    cache: str
    settings: str


def bubblewrap_command(program: str, system: list[str], links: list[tuple[str, str]]) -> list[str]:
    """An empty room with the system folders. The keeper adds the options for its network."""
    command = [program, "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    command += [f"--unshare-{kind}" for kind in ("user", "pid", "ipc", "uts")]
    for folder in system:
        command += ["--ro-bind", folder, folder]
    for path, target in links:
        command += ["--symlink", target, path]
    return [*command, "--proc", "/proc", "--dev", "/dev"]


class Namespaces:
    def __init__(self, plan: Plan, home: str, state: str) -> None:
        self._plan = plan
        self._state = state
        home = _SPARE_HOME if home in ("/", "/tmp") else home
        self._shows_home = any(contains(top, home) for top in plan.tops)
        is_taken = any(
            contains(top, f"{home}/.cache") or contains(f"{home}/.cache", top) for top in plan.tops
        )
        self.folders = Folders(
            home, "/tmp", "/var/cache/pathguard" if is_taken else f"{home}/.cache", OWN_FOLDER
        )
        self.covers = [(path, "unreadable") for path in plan.secrets] + plan.covers
        self.unenforced: list[str] = []

    def baseline(self, found: dict[str, str]) -> Baseline:
        return Baseline(dict(found), {}, config_texts(found))

    def order(self, files: dict[str, bytes], terminal: str | None, memory: int | None) -> dict[str, object]:
        plan, home = self._plan, self.folders.home
        size = str(memory or "")  # files in memory belong to no process, so the watchdog would miss them
        private = [
            ("/tmp", "write", f"{self._state}/tmp"),
            (self.folders.cache, "write", f"{self._state}/cache"),
            ("/dev/shm", "memory", size),
            *([] if self._shows_home else [(home, "memory", size)]),
        ]
        layout = [
            *(mount for mount in private if not any(contains(top, mount[0]) for top in plan.tops)),
            ("/var/tmp", "link", "/tmp"),
            *((path, "scaffold", "") for path in self._scaffolds()),
            *((path, "link", target) for path, target in plan.links if not self._is_shown(path)),
            *((path, "read", path) for path in plan.toolchains),
            *((path, "root", path) for path in plan.tops),
            *([("/dev/console", "device", terminal)] if terminal else []),  # so that `tty` finds its name
        ]
        if any(contains("/var/tmp", path) and how != "link" for path, how, _ in layout):
            layout[layout.index(("/var/tmp", "link", "/tmp"))] = ("/var/tmp", "memory", size)
        layout.sort(key=lambda mount: mount[0].count("/"))
        return {"layout": layout, "files": files, "covers": self.covers}

    def _is_shown(self, path: str) -> bool:
        return any(
            contains(top, path) for top in (*self._plan.system, *self._plan.toolchains, *self._plan.tops)
        )

    def _scaffolds(self) -> set[str]:
        """The parents of roots in the private folders. A write to `../file` should fail there, not vanish."""
        private = (self.folders.home, "/tmp", "/var/tmp")
        parents = {os.path.dirname(top) for top in self._plan.tops}
        return {
            path
            for path in parents.difference(private)
            if any(contains(folder, path) for folder in private) and not self._is_shown(path)
        }

    def close(self) -> None:
        pass


class Landlock:
    def __init__(
        self,
        plan: Plan,
        state: str,
        found: dict[str, str],
        waived: frozenset[str],
        why: str,
        wants_network: bool,
    ) -> None:
        if landlock.abi() < landlock.MINIMUM_ABI:
            raise SandboxError(
                f"No sandbox backend works here: {why}, and Landlock needs Linux 6.2 or later with Landlock "
                "turned on. Nothing was run. `pathguard doctor` tells more."
            )
        self._plan = plan
        self._writable = [path for path, role in plan.tops.items() if role != survey.FROZEN]
        self._writable += [
            path for path, how in plan.covers if how == "unlock" and not self._is_writable(path)
        ]
        for own in map(os.path.realpath, (config_folder(), state_folder())):
            if root := next((top for top in plan.tops if contains(top, own)), None):
                raise SandboxError(
                    f"The root {quoted(root)} holds pathguard's own files, which the Landlock backend cannot "
                    f"hide. It is in use since {why}."
                )
        denied = [path for path, kind in found.items() if kind == survey.DENIED]
        exposed = [path for path in denied if self._is_writable(path)]
        if exposed and "deny" not in waived:
            more = f" and {len(exposed) - 1:,} more" * (len(exposed) > 1)
            raise SandboxError(
                f"{quoted(exposed[0])}{more} would be readable: the Landlock backend cannot hide a file "
                f"inside a root. It is in use since {why}. Nothing was run. Move it out of the project, "
                "make bubblewrap work (see `pathguard doctor`), or accept this with --waive deny."
            )
        if wants_network and "hosts" not in waived:
            raise SandboxError(
                "The policy allows some hosts or ports, and the Landlock backend can only close the network "
                f"or open all of it. It is in use since {why}. Nothing was run. Make bubblewrap work "
                "(see `pathguard doctor`), or open the whole network with --waive hosts."
            )
        self._opens_network = wants_network
        self._hidden = [*plan.secrets, *(path for path in denied if not self._is_writable(path))]
        self._scratch = f"{state}/runs/{os.urandom(8).hex()}"
        self.folders = Folders(
            f"{self._scratch}/home", f"{state}/tmp", f"{state}/cache", f"{self._scratch}/settings"
        )
        self.covers: list[tuple[str, str]] = []
        self.unenforced = [
            f"the Landlock backend is in use, since {why}",
            *([f"denied files are exposed ({len(exposed):,}, waived)"] if exposed else []),
            *(["the whole network is open (waived)"] if wants_network else []),
            "protected files are restored after a change, not locked",
            *landlock.unenforced(),
        ]

    def _is_writable(self, path: str) -> bool:
        return any(contains(top, path) for top in self._writable)

    def baseline(self, found: dict[str, str]) -> Baseline:
        locked = [path for path, how in self._plan.covers if how == "lock" and self._is_writable(path)]
        bare = Baseline(dict(found), {}, {})
        # Another worktree's folder is locked only against pruning; its owner is free to use it.
        return bare._replace(copies=snapshot.take(found.keys() & locked, bare.left_out))

    def order(self, files: dict[str, bytes], terminal: str | None, memory: int | None) -> dict[str, object]:
        plan, folders = self._plan, self.folders
        os.makedirs(folders.home)
        os.mkdir(folders.settings)
        for name, data in files.items():
            with open(f"{folders.settings}/{name}", "wb") as file:
                file.write(data)
        return {
            "readable": [
                *plan.system,
                *plan.toolchains,
                *plan.tops,
                folders.settings,
                os.path.realpath("/etc/resolv.conf"),
            ],
            "writable": [
                *self._writable,
                folders.home,
                folders.tmp,
                folders.cache,
                *filter(None, [terminal]),
            ],
            "hidden": self._hidden,
            "open_network": self._opens_network,
        }

    def close(self) -> None:
        import shutil

        shutil.rmtree(self._scratch, ignore_errors=True)
