"""The backend for where there are no user namespaces."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pathguard.base.display import quoted
from pathguard.base.locations import config_folder, state_folder
from pathguard.base.paths import contains
from pathguard.sandbox.backends import Walls, private_folders
from pathguard.sandbox.backends.moved_home import MovedHome
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.network.gateway import Gateway
from pathguard.sandbox.protocol import LandlockPlan, Outskirts, Prepare
from pathguard.sandbox.supervisor import landlock
from pathguard.sandbox.view.environment import GIT_CONFIG, host_proxy
from pathguard.sandbox.view.plan import Plan


class LandlockBackend(NamedTuple):
    state: str
    waived: frozenset[str]
    why: str  # it is in use

    @property
    def has_proxy(self) -> bool:
        return False

    def preparation(self, *, has_broker: bool) -> Prepare:
        return Prepare(None, "", has_broker)

    @contextmanager
    def confine(
        self, plan: Plan, gateway: Gateway, terminal: str | None, memory: int | None
    ) -> Iterator[Walls]:
        import shutil

        exposed = [path for path in plan.secrets if any(contains(top, path) for top in plan.writable)]
        self._require_enforceable(plan, exposed, gateway)
        scratch = f"{self.state}/runs/{os.urandom(8).hex()}"
        around, tmp, settings = plan.surroundings, f"{self.state}/tmp", f"{scratch}/settings"
        home = MovedHome(around.home, f"{scratch}/home", private_folders(self.state, around.home))
        private, files = [tmp, *home.writable], [file.path for file in plan.files]
        writable = [*plan.writable, *(file.path for file in plan.files if file.writable)]
        unenforced = [
            f"the Landlock backend is in use, since {self.why}",
            *([f"denied files are exposed ({len(exposed):,}, waived)"] if exposed else []),
            *(["the whole network is open (waived)"] if gateway.is_wanted else []),
            *([] if plan.has_broker else ["changes to protected files are reported, not prevented"]),
            *home.unenforced,
            *landlock.unenforced(has_broker=plan.has_broker),
        ]
        variables = home.variables | (host_proxy() if gateway.is_wanted else {})
        variables |= {"TMPDIR": tmp, "GIT_CONFIG_SYSTEM": f"{settings}/{GIT_CONFIG}"}
        try:
            os.makedirs(settings)
            for name, data in plan.git.files(settings).items():
                with open(f"{settings}/{name}", "wb") as file:
                    file.write(data)
            order = LandlockPlan(
                readable=[
                    *around.system,
                    *home.toolchains,
                    *plan.tops,
                    *files,
                    settings,
                    os.path.realpath("/etc/resolv.conf"),
                ],
                writable=[*([] if plan.has_broker else writable), *private, *filter(None, [terminal])],
                hidden=[*around.secrets, *home.hidden, *set(plan.secrets).difference(exposed)],
                opens_network=gateway.is_wanted,
                devices=plan.granted.devices,
                watched=home.furnish(files, f"{self.state}/home/copies"),
            )
            outskirts = Outskirts([*private, "/dev", "/proc"], [], has_mounts=False)
            yield Walls(order, outskirts, variables, None, unenforced, {})
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _require_enforceable(self, plan: Plan, exposed: list[str], gateway: Gateway) -> None:
        if landlock.abi() < landlock.MINIMUM_ABI:
            raise SandboxError(
                f"No sandbox backend works here: {self.why}, and Landlock needs Linux 6.2 or later with "
                "Landlock turned on. Nothing was run. `pathguard doctor` tells more."
            )
        for own in map(os.path.realpath, (config_folder(), state_folder())):
            if root := next((top for top in plan.tops if contains(top, own)), None):
                raise SandboxError(
                    f"The root {quoted(root)} holds pathguard's own files, which the Landlock backend cannot "
                    f"hide. It is in use since {self.why}."
                )
        if exposed and "deny" not in self.waived:
            more = f" and {len(exposed) - 1:,} more" * (len(exposed) > 1)
            raise SandboxError(
                f"{quoted(exposed[0])}{more} would be readable: the Landlock backend cannot hide a file "
                f"inside a root. It is in use since {self.why}. Nothing was run. Move it out of the project, "
                "make bubblewrap work (see `pathguard doctor`), or accept this with --waive deny."
            )
        if socket := next(iter(plan.granted.sockets), plan.granted.ssh_agent):
            raise SandboxError(
                f"The Landlock backend cannot grant the socket {quoted(socket)}. "
                f"It is in use since {self.why}. Nothing was run."
            )
        if gateway.wallet:
            raise SandboxError(
                f"Secrets and logins need the proxy, which the Landlock backend lacks. It is in use since "
                f"{self.why}. Nothing was run. Make bubblewrap work (see `pathguard doctor`)."
            )
        if gateway.is_wanted and "hosts" not in self.waived:
            raise SandboxError(
                "The policy allows some hosts or ports, and the Landlock backend can only close the network "
                f"or open all of it. It is in use since {self.why}. Nothing was run. Make bubblewrap work "
                "(see `pathguard doctor`), or open the whole network with --waive hosts."
            )
