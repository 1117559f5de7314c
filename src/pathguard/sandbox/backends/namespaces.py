"""The backend that gives a command its own mounts, processes and network."""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from pathguard.base.paths import contains
from pathguard.sandbox.backends import Walls
from pathguard.sandbox.network.gateway import Gateway
from pathguard.sandbox.protocol import (
    OWN_FOLDER,
    Cover,
    CoverType,
    Mount,
    MountPlan,
    MountType,
    Outskirts,
    Prepare,
)
from pathguard.sandbox.view.environment import PrivateFolders
from pathguard.sandbox.view.plan import Plan
from pathguard.sandbox.view.system import system_folders

_SPARE_HOME = "/run/home"


class NamespacesBackend(NamedTuple):
    bubblewrap: str
    home: str
    state: str
    register: str

    def preparation(self, *, has_broker: bool) -> Prepare:
        """Empty namespaces with the system folders. The supervisor adds the options for the network."""
        command = [self.bubblewrap, "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
        command += [f"--unshare-{kind}" for kind in ("user", "pid", "ipc", "uts")]
        folders, links = system_folders()
        for folder in folders:
            command += ["--ro-bind", folder, folder]
        for path, target in links:
            command += ["--symlink", target, path]
        return Prepare([*command, "--proc", "/proc", "--dev", "/dev"], self.register, has_broker)

    def confine(
        self, plan: Plan, gateway: Gateway, terminal: str | None, memory: int | None
    ) -> AbstractContextManager[Walls]:
        home = _SPARE_HOME if self.home in ("/", "/tmp") else self.home
        cache = f"{home}/.cache"
        if any(contains(top, cache) or contains(cache, top) for top in plan.tops):
            cache = "/var/cache/pathguard"
        folders = PrivateFolders(home, "/tmp", cache, OWN_FOLDER)
        mounts = self._mounts(plan, folders, terminal, memory)
        covers = [Cover(path, CoverType.UNREADABLE) for path in plan.surroundings.secrets] + plan.covers
        writable = [path for path, kind, _ in mounts if kind in (MountType.WRITABLE, MountType.TMPFS)]
        sealed = [path for path, kind, _ in mounts if kind in (MountType.READ_ONLY, MountType.SCAFFOLD)]
        variables = gateway.prepare()
        order = MountPlan(mounts, plan.git.files(OWN_FOLDER), covers, sorted(gateway.host_ports))
        outskirts = Outskirts([*writable, "/dev", "/proc"], sealed, has_mounts=True)
        unenforced = ["new protected names are reported, not prevented; new denied files are not masked"]
        return nullcontext(
            Walls(order, outskirts, folders, variables, covers, [] if plan.has_broker else unenforced)
        )

    def _mounts(
        self, plan: Plan, folders: PrivateFolders, terminal: str | None, memory: int | None
    ) -> list[Mount]:
        size = str(memory or "")  # files in memory belong to no process, so the watchdog would miss them
        private = [
            Mount("/tmp", MountType.WRITABLE, f"{self.state}/tmp"),
            Mount(folders.cache, MountType.WRITABLE, f"{self.state}/cache"),
            Mount("/dev/shm", MountType.TMPFS, size),
            Mount(folders.home, MountType.TMPFS, size),
        ]
        links = ((path, target) for path, target in plan.surroundings.links if not _is_shown(plan, path))
        root_type = MountType.READ_ONLY if plan.has_broker else MountType.LOCKABLE
        mounts = [
            *(mount for mount in private if not any(contains(top, mount.path) for top in plan.tops)),
            *(Mount(path, MountType.SCAFFOLD) for path in _scaffolds(plan, folders.home)),
            *(Mount(path, MountType.SYMLINK, target) for path, target in links),
            *(Mount(path, MountType.READ_ONLY, path) for path in plan.surroundings.toolchains),
            *(Mount(path, root_type, path) for path in plan.tops),
        ]
        if terminal:  # so that `tty` finds its name
            mounts.append(Mount("/dev/console", MountType.DEVICE, terminal))
        if any(contains("/var/tmp", path) and kind is not MountType.SYMLINK for path, kind, _ in mounts):
            mounts.insert(0, Mount("/var/tmp", MountType.TMPFS, size))
        else:
            mounts.insert(0, Mount("/var/tmp", MountType.SYMLINK, "/tmp"))
        return sorted(mounts, key=lambda mount: mount.path.count("/"))


def _is_shown(plan: Plan, path: str) -> bool:
    return plan.surroundings.shows(path) or any(contains(top, path) for top in plan.tops)


def _scaffolds(plan: Plan, home: str) -> set[str]:
    """The parents of roots in the private folders. A write to `../file` should fail there, not vanish."""
    private = (home, "/tmp", "/var/tmp")
    parents = {os.path.dirname(top) for top in plan.tops}.difference(private)
    return {
        path
        for path in parents
        if any(contains(each, path) for each in private) and not _is_shown(plan, path)
    }
