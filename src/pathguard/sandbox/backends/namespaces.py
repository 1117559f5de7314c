"""The backend that gives a command its own mounts, processes and network."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from pathguard.base.links import trail
from pathguard.base.paths import contains, innermost
from pathguard.policy import enclosure
from pathguard.sandbox.backends import Walls, own_files_for, private_folders
from pathguard.sandbox.network.gateway import Gateway
from pathguard.sandbox.protocol import (
    OWN_FOLDER,
    Caches,
    Cover,
    CoverType,
    Mount,
    MountPlan,
    MountType,
    OutsideRoots,
    Prepare,
)
from pathguard.sandbox.view.environment import GIT_CONFIG
from pathguard.sandbox.view.gitsettings import USUAL_NAMES
from pathguard.sandbox.view.granted import SSH_AGENT_INSIDE
from pathguard.sandbox.view.home.places import Places
from pathguard.sandbox.view.plan import Plan
from pathguard.sandbox.view.system import system_folders

_RESOLV_CONF = "/etc/resolv.conf"
# Where drivers describe their devices.
_DEVICE_FOLDERS = ("/sys/bus", "/sys/class", "/sys/dev", "/sys/devices", "/sys/module")
_WRITABLE = (MountType.WRITABLE, MountType.TMPFS, MountType.CACHE)


class NamespacesBackend(NamedTuple):
    bubblewrap: str
    state: str
    register: str

    def has_proxy(self, *, has_broker: bool) -> bool:
        return True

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
        around, home = plan.surroundings, plan.surroundings.home
        private = private_folders(self.state, home)
        mounts = self._mounts(plan, private, terminal, memory)
        if plan.granted.ssh_agent:
            mounts.append(
                Mount(SSH_AGENT_INSIDE, MountType.SPECIAL, gateway.filter_ssh_agent(plan.granted.ssh_agent))
            )
        own_files, trusting = own_files_for(plan, gateway.wallet, OWN_FOLDER)
        if plan.enclosure is not None:
            own_files[os.path.basename(enclosure.FILE)] = plan.enclosure
        covers = [Cover(path, CoverType.UNREADABLE) for path in around.secrets]
        shown = plan.to_show(home.covers)
        covers += [Cover(file.path, CoverType.STAND_IN) for file in shown] + plan.covers
        if os.path.isfile(resolver := os.path.realpath(_RESOLV_CONF)) and around.shows(resolver):
            covers.append(Cover(resolver, CoverType.STAND_IN))
        order = MountPlan(
            mounts,
            self._caches(plan, private),
            own_files,
            [file for file in home.copies if not plan.holds(file.path)],
            [*shown, *plan.env_files],
            resolver,
            covers,
            list(gateway.wants.routes),
        )
        outside_roots = OutsideRoots(
            [*(path for path, kind, _ in mounts if kind in _WRITABLE), "/dev", "/proc"],
            [path for path, kind, _ in mounts if kind in (MountType.READ_ONLY, MountType.SCAFFOLD)],
            caches=(*private, *(cache.path for cache in home.caches)),
        )
        variables = (
            home.variables
            | gateway.prepare()
            | {"TMPDIR": "/tmp", "GIT_CONFIG_SYSTEM": f"{OWN_FOLDER}/{GIT_CONFIG}"}
        )
        unenforced = ["new protected names are reported, not prevented; new denied files are not masked"]
        return nullcontext(
            Walls(
                order, outside_roots, variables, covers, [] if plan.has_broker else unenforced, trusting, {}
            )
        )

    def _caches(self, plan: Plan, private: dict[str, str]) -> Caches:
        home, before = plan.surroundings.home, {}
        for path, source, _ in home.caches:
            kept = innermost(private, path)
            before[source] = private[kept] + path[len(kept) :] if kept != path else ""
        instead = {cache.source: cache.toolchains for cache in home.caches}
        return Caches(home.folder, f"{self.state}/home", f"{self.state}/overlays", before, instead)

    def _mounts(
        self, plan: Plan, private: dict[str, str], terminal: str | None, memory: int | None
    ) -> list[Mount]:
        home, granted = plan.surroundings.home, plan.granted
        size = str(memory or "")  # files in memory belong to no process, so the watchdog would miss them
        own = [
            Mount("/tmp", MountType.WRITABLE, f"{self.state}/tmp"),
            Mount("/dev/shm", MountType.TMPFS, size),
            Mount(home.folder, MountType.TMPFS, size),
            *(Mount(path, MountType.WRITABLE, source) for path, source in private.items()),
            *(Mount(cache.path, MountType.CACHE, cache.source) for cache in home.caches),
        ]
        described = filter(os.path.isdir, _DEVICE_FOLDERS if granted.devices else ())
        links = plan.links | {link: os.readlink(link) for link in trail(_RESOLV_CONF)[:-1]}
        if git := Places(home.folder, home.variables).of("$XDG_CONFIG_HOME/git"):
            folder = os.path.realpath(git)
            links |= {f"{folder}/{usual}": f"{OWN_FOLDER}/{name}" for usual, name in USUAL_NAMES.items()}
        root_type = MountType.READ_ONLY if plan.has_broker else MountType.LOCKABLE
        mounts = [
            *(mount for mount in own if not plan.holds(mount.path)),
            *(Mount(path, MountType.SCAFFOLD) for path in _scaffolds(plan, [home.folder, *private])),
            *(
                Mount(path, MountType.SYMLINK, target)
                for path, target in links.items()
                if not _is_shown(plan, path)
            ),
            *(Mount(path, MountType.READ_ONLY, path) for path in (*home.toolchains, *described)),
            *(Mount(path, root_type, path) for path in plan.tops),
            *_single_files(plan),
            *(Mount(path, MountType.SPECIAL, path) for path in (*granted.sockets, *granted.devices)),
        ]
        if terminal:  # so that `tty` finds its name
            mounts.append(Mount("/dev/console", MountType.SPECIAL, terminal))
        if any(contains("/var/tmp", path) and kind is not MountType.SYMLINK for path, kind, _ in mounts):
            mounts.insert(0, Mount("/var/tmp", MountType.TMPFS, size))
        else:
            mounts.insert(0, Mount("/var/tmp", MountType.SYMLINK, "/tmp"))
        return sorted(mounts, key=lambda mount: mount.path.count("/"))


def _single_files(plan: Plan) -> Iterator[Mount]:
    for path, is_writable, _ in plan.files:
        yield Mount(
            path, MountType.WRITABLE if is_writable and not plan.has_broker else MountType.READ_ONLY, path
        )


def _is_shown(plan: Plan, path: str) -> bool:
    return plan.surroundings.shows(path) or plan.holds(path)


def _scaffolds(plan: Plan, homely: list[str]) -> set[str]:
    """The parents of roots in the private folders. A write to `../file` should fail there, not vanish."""
    private = (*homely, "/tmp", "/var/tmp")
    parents = {os.path.dirname(top) for top in plan.tops}.difference(private)
    return {
        path
        for path in parents
        if any(contains(each, path) for each in private) and not _is_shown(plan, path)
    }
