"""What the commands of one project share: its state folder, its backend, and the helpers' launcher."""

import os
from collections.abc import Iterable
from typing import get_args

from pathguard.base.display import describe, printable, quoted
from pathguard.base.locations import config_folder
from pathguard.base.paths import contains
from pathguard.base.programs import find_program
from pathguard.base.state import digest
from pathguard.guard.gate import Gate
from pathguard.policy import grants
from pathguard.policy.layers import Layers
from pathguard.sandbox.backends import Backend, BackendName
from pathguard.sandbox.backends.namespaces import NamespacesBackend
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.protocol import OWN_FOLDER, Failed, Prepare, Problem
from pathguard.sandbox.state.lease import Lease
from pathguard.sandbox.supervisor.launcher import Forked, Launcher
from pathguard.sandbox.view.planner import Planner

WAIVERS = ("deny", "hosts")
ASKED_FOR = "it was asked for"
NO_BROKER = "there is no broker, since "
TURNED_OFF = "--no-broker or process.broker turns it off"
_KERNEL_FOLDERS = ("/proc", "/sys", "/dev", OWN_FOLDER)


class Project:
    def __init__(
        self, gate: Gate, backend: str | None, waive: str | Iterable[str], forked: Forked | None
    ) -> None:
        self.waived = frozenset([waive] if isinstance(waive, str) else waive)
        if backend is not None and backend not in get_args(BackendName):
            raise ValueError(f"backend must be 'namespaces' or 'landlock', not {backend!r}")
        if unknown := self.waived.difference(WAIVERS):
            raise ValueError(f"only 'deny' and 'hosts' can be waived, not {min(unknown)!r}")
        for root, _, _ in gate.layers.roots:
            if any(contains(root, folder) for folder in _KERNEL_FOLDERS) or contains("/proc", root):
                raise SandboxError(
                    f"{quoted(root)} cannot be a root for commands: it holds the system's own folders."
                )
        self.gate = gate
        self.lease = _prepare_state(gate)
        self.state = self.lease.folder
        self.reach = digest(_reach(gate.layers))  # names the commands that share a loopback
        self.planner = Planner(gate, self.state, is_for_one_command=forked is not None)
        self.launcher = Launcher(self.planner.untrusted, forked)
        self.backend = self._choose(backend)
        self.why_no_broker = None if gate.layers.wants_broker else TURNED_OFF
        self._may_give_up = {Problem.NO_LISTENER, *([] if backend else [Problem.NO_NAMESPACES])}

    def close(self) -> None:
        self.planner.close()
        self.launcher.close()
        self.lease.close()

    def _choose(self, name: str | None) -> Backend:
        if name == "landlock":
            return self._landlock(ASKED_FOR)
        if bubblewrap := find_program("bwrap", self.planner.untrusted):
            return NamespacesBackend(bubblewrap, self.state, f"{self.state}/rooms/{self.reach}")
        if name:
            raise SandboxError("The namespaces backend needs bubblewrap, installed outside the project.")
        return self._landlock("bubblewrap is not installed")

    def _landlock(self, why: str) -> Backend:
        from pathguard.sandbox.backends.landlock import LandlockBackend

        return LandlockBackend(self.gate.layers.project, self.state, self.reach, self.waived, why)

    @property
    def preparation(self) -> Prepare:
        return self.backend.preparation(has_broker=self.why_no_broker is None)

    def fall_back(self, failure: Failed) -> bool:
        """Do without what this machine lacks, if that is allowed. `unenforced` then says so."""
        if failure.problem not in self._may_give_up:
            return False
        if failure.problem is Problem.NO_LISTENER:
            self.why_no_broker = failure.text
        else:
            cause = failure.text.partition(", likely")[0]  # it is said at each run, and `doctor` has the rest
            self.backend = self._landlock(f"bubblewrap failed ({printable(cause)})")
        return True

    def note_start(self) -> None:
        self._may_give_up = set()  # a later failure may be the agent's doing


def _prepare_state(gate: Gate) -> Lease:
    try:
        lease = Lease(gate)
        for name in ("runs", "tmp", "made"):
            os.makedirs(f"{lease.folder}/{name}", exist_ok=True)
        # Only what exists can be masked, and a command must not be the one to make this.
        if any(
            root.writable and contains(root.path, os.path.realpath(config_folder()))
            for root in gate.layers.roots
        ):
            os.makedirs(config_folder(), exist_ok=True)
    except OSError as error:
        cure = "Set XDG_STATE_HOME to a folder that you can write."
        raise SandboxError(f"The sandbox cannot keep its state ({describe(error)}). {cure}") from None
    return lease


def _reach(layers: Layers) -> object:
    """All that a policy lets a command get at. Only commands with the same reach may talk to each other.

    The project's grants do not count, so that a server stays in reach when the user adds one.
    """
    stack = [layer.policy for layer in layers.stack if layer.source != grants.SOURCE]
    keys = (
        "deny",
        "protect",
        "env",
        "hosts",
        "host_ports",
        "dotenv",
        "sockets",
        "devices",
        "toolchains",
        "caches",
        "secrets",
    )
    lists = [[item for policy in stack for item in getattr(policy, key)] for key in keys]
    above = [(folder, layer.policy.deny, layer.policy.protect) for folder, layer in layers.above.items()]
    roots = sorted(root[:2] for root in (*layers.roots, *layers.files) if root.source != grants.SOURCE)
    has_grants = layers.grants_file is not None
    return roots, lists, above, layers.wants_broker, layers.wants_host_caches, has_grants
