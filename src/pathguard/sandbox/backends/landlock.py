"""The backend for where there are no user namespaces."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from pathguard.base.display import quoted
from pathguard.base.locations import config_folder, state_folder
from pathguard.base.paths import contains, innermost
from pathguard.base.state import short_tmp
from pathguard.sandbox import unenforced
from pathguard.sandbox.backends import Walls, own_files_for, private_folders, ready
from pathguard.sandbox.backends.by_real_path import (
    needing_stand_ins,
    system_settings_with_logins,
    version_files,
)
from pathguard.sandbox.backends.moved_home import MovedHome
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.network.gateway import Gateway
from pathguard.sandbox.protocol import (
    Cover,
    CoverAgain,
    CoverType,
    LandlockPlan,
    OutsideRoots,
    Prepare,
    Routes,
    SharedHost,
)
from pathguard.sandbox.supervisor import landlock
from pathguard.sandbox.view.environment import GIT_CONFIG, host_proxy
from pathguard.sandbox.view.gitsettings import USUAL_NAMES
from pathguard.sandbox.view.granted import SSH_AGENT_INSIDE
from pathguard.sandbox.view.plan import MASKS, Plan

# In the state. Apart from the other backend's, where a link to the host's cache would lead to itself.
_FOLDER = "home/moved"
_INSTALLED = os.path.realpath(f"{__file__}/../../../..")


class LandlockBackend(NamedTuple):
    project: str
    state: str
    reach: str
    waived: frozenset[str]
    why: str  # it is in use

    def has_proxy(self, *, has_broker: bool) -> bool:
        return has_broker and "hosts" not in self.waived

    def preparation(self, *, has_broker: bool) -> Prepare:
        return Prepare(None, "", has_broker)

    @contextmanager
    def confine(
        self, plan: Plan, gateway: Gateway, terminal: str | None, memory: int | None
    ) -> Iterator[Walls]:
        import shutil

        abi, scratch = landlock.abi(), f"{self.state}/runs/{os.urandom(8).hex()}"
        self._require_enforceable(abi, plan, gateway)
        around, tmp, settings = plan.surroundings, ready(short_tmp(self.state)), f"{scratch}/settings"
        home = MovedHome(
            around.home,
            f"{scratch}/home",
            private_folders(self.state, around.home, _FOLDER),
            self.project,
            f"{self.state}/{_FOLDER}",
            has_broker=plan.has_broker,
        )
        private, files = [tmp, *home.writable], [file.path for file in plan.files]
        writable = [*plan.writable, *(file.path for file in plan.files if file.writable)]
        versions = version_files(plan, self.project)
        needs_masks = plan.secrets or needing_stand_ins(plan, self.project, versions)
        opens_network = gateway.is_wanted and "hosts" in self.waived
        variables, routes = (host_proxy() if opens_network else {}), None
        if plan.has_broker and not opens_network:
            variables, routes = gateway.prepare_redirects()
        variables |= (
            home.variables | _naming(tmp, home.variables) | {"GIT_CONFIG_SYSTEM": f"{settings}/{GIT_CONFIG}"}
        )
        own_files, trusting = own_files_for(plan, gateway.wallet, settings)
        try:
            os.makedirs(f"{settings}/empty")
            for name, data in own_files.items():
                with open(f"{settings}/{name}", "wb") as file:
                    file.write(data)
            resolver = os.path.realpath("/etc/resolv.conf")
            new_terminals = [os.path.realpath("/dev/ptmx")] * plan.has_broker
            order = LandlockPlan(
                abi,
                readable=[
                    *around.system,
                    *home.toolchains,
                    *home.caches.sources.values(),
                    *plan.tops,
                    *files,
                    settings,
                    resolver,
                    *versions,
                ],
                writable=[*([] if plan.has_broker else writable), *private, *filter(None, [terminal])],
                hidden=[
                    *around.secrets,
                    *home.hidden,
                    *home.caches.hidden,
                    *set(plan.secrets).difference(_exposed(plan)),
                ],
                opens_network=opens_network,
                devices=[*landlock.DEVICES, *new_terminals, *plan.granted.devices],
                watched=home.furnish([*files, *plan.tops], plan.links),
                traps_every_open=bool(needs_masks) and plan.has_broker and "deny" not in self.waived,
                shares_memory=not plan.has_broker and landlock.shared_memory_is_vacant(),
                # An agent starts pathguard's own hook, and Python lists the folder that it imports from.
                listable=(_INSTALLED,) * (plan.enclosure is not None),
            )
            for usual, name in USUAL_NAMES.items():
                home.link(f"$XDG_CONFIG_HOME/git/{usual}", f"{settings}/{name}")
            host = self._for_broker(plan, order, gateway, routes, home, settings)
            outside_roots = OutsideRoots([*private, "/dev", "/proc"], ["/dev/shm"], shared_host=host)
            covers = plan.covers if order.traps_every_open else None
            gaps = [
                f"the Landlock backend is in use, since {self.why}",
                *_gaps(plan, order),
                *home.unenforced,
            ]
            yield Walls(order, outside_roots, variables, covers, gaps, trusting, home.moves)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _for_broker(
        self,
        plan: Plan,
        order: LandlockPlan,
        gateway: Gateway,
        routes: Routes | None,
        home: MovedHome,
        own_folder: str,
    ) -> SharedHost:
        shown = plan.to_show([*plan.surroundings.home.covers, *plan.surroundings.home.copies])
        covers = [Cover(file.path, CoverType.STAND_IN) for file in shown]
        covers += [cover for cover in plan.covers if cover.type in MASKS]
        sockets = {path: path for path in plan.granted.sockets}
        if plan.granted.ssh_agent:
            sockets[SSH_AGENT_INSIDE] = gateway.filter_ssh_agent(plan.granted.ssh_agent)
        masks = (
            CoverAgain(covers, [*shown, *plan.env_files]) if order.traps_every_open else CoverAgain([], [])
        )
        listeners = f"{self.state}/runs/{self.reach}-listeners"
        return SharedHost(order, masks, own_folder, routes, listeners, sockets, plan.enclosure, home.caches)

    def _require_enforceable(self, abi: int, plan: Plan, gateway: Gateway) -> None:
        if abi < landlock.MINIMUM_ABI:
            raise SandboxError(
                "The Landlock backend needs Linux 6.2 or later with Landlock turned on. It was chosen since "
                f"{self.why}. Nothing was run. `pathguard doctor` tells more."
            )
        for own in map(os.path.realpath, (config_folder(), state_folder())):
            if root := next((top for top in plan.tops if contains(top, own)), None):
                raise SandboxError(
                    f"The root {quoted(root)} holds pathguard's own files, which the Landlock backend cannot "
                    f"hide. It is in use since {self.why}."
                )
        if not plan.has_broker:
            self._require_no_need_of_a_broker(plan, gateway)
        if "hosts" in self.waived and (gateway.wallet or (plan.granted.ssh_agent and gateway.is_wanted)):
            raise SandboxError(
                "Secrets, logins and ssh's agent need the proxy, which --waive hosts goes without. "
                "Nothing was run. Leave that flag out: the Landlock backend can filter by host."
            )

    def _require_no_need_of_a_broker(self, plan: Plan, gateway: Gateway) -> None:
        def refuse(what: str, waiver: str = "") -> SandboxError:
            return SandboxError(
                f"{what} needs the broker or bubblewrap. There is no broker, since {plan.why_no_broker}, and "
                f"the Landlock backend is in use, since {self.why}. Nothing was run. "
                f"`pathguard doctor` tells more.{waiver}"
            )

        if (exposed := _exposed(plan)) and "deny" not in self.waived:
            more = f" and {len(exposed) - 1:,} more" * (len(exposed) > 1)
            raise refuse(f"Hiding {quoted(exposed[0])}{more}", " To let it be read, pass --waive deny.")
        if socket := next(iter(plan.granted.sockets), plan.granted.ssh_agent):
            raise refuse(f"Granting the socket {quoted(socket)}")
        if gateway.wallet or plan.enclosure is not None:
            raise refuse("Keeping a secret or a login from a command")
        if gateway.is_wanted and "hosts" not in self.waived:
            raise refuse(
                "Allowing only some hosts or ports", " To open the whole network, pass --waive hosts."
            )


def _naming(tmp: str, variables: dict[str, str]) -> dict[str, str]:
    """The JVM heeds neither HOME nor TMPDIR."""
    for_java = f'-Djava.io.tmpdir="{tmp}" -Duser.home="{variables["HOME"]}" -XX:-UsePerfData'
    for_java = f"{for_java} {variables.get('JAVA_TOOL_OPTIONS', '')}".strip()
    return {"TMPDIR": tmp, "TMUX_TMPDIR": tmp, "JAVA_TOOL_OPTIONS": for_java}


def _exposed(plan: Plan) -> list[str]:
    """The denied names that Landlock alone cannot hide."""
    return [path for path in plan.secrets if innermost(plan.writable, path)]


def _may_be_a_program(path: str) -> bool:
    with suppress(OSError):
        mode = os.lstat(path).st_mode
        return bool(mode & 0o111) and not stat.S_ISLNK(mode)
    return False


def _gaps(plan: Plan, order: LandlockPlan) -> Iterator[str]:
    """Where this falls short of namespaces."""
    if order.traps_every_open:
        if any(map(_may_be_a_program, _exposed(plan))):
            yield "a denied file that is a program can be started"
    elif exposed := _exposed(plan):
        yield f"denied files are exposed ({len(exposed):,}, waived)"
    else:
        yield unenforced.NEW_SECRETS
    if not order.traps_every_open and (settings := system_settings_with_logins(plan)):
        yield f"{quoted(settings[0])} is shown with any login in it"
    if order.opens_network:
        yield "the whole network is open (waived)"
    elif plan.has_broker:
        yield unenforced.OPEN_PORTS
        yield unenforced.NO_UDP
    yield unenforced.VISIBLE_HOST
    yield unenforced.NO_TMP
    if order.abi < landlock.IOCTL_DEV_ABI:
        yield unenforced.DEVICE_IOCTLS
    if plan.has_broker:
        return
    yield "changes to protected files are reported, not prevented"
    yield "modes, times and extended attributes outside the roots can be changed"
    yield "no local sockets or new terminals"
    if order.shares_memory:
        yield "/dev/shm is shared with the host"
    else:
        yield "/dev/shm is in use and so closed, which breaks Python's multiprocessing"
    if order.abi < landlock.SCOPES_ABI:
        yield "the host's processes can be signalled (before Linux 6.12)"
