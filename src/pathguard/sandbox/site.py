"""What the commands of one project share."""

import os
import sys
from collections.abc import Callable, Iterable

from pathguard.base import state
from pathguard.base.display import describe, quoted
from pathguard.base.locations import config_folder, home_folder, state_folder
from pathguard.base.paths import contains
from pathguard.base.programs import find_program
from pathguard.guard.gate import Gate
from pathguard.policy.layers import Layers
from pathguard.policy.rules import Rules
from pathguard.sandbox.backends import bubblewrap_command
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.git.repositories import outside_git_folder
from pathguard.sandbox.sentinel import Sentinel
from pathguard.sandbox.survey import Node, work_trees_in
from pathguard.sandbox.system import SystemSecrets, system_folders
from pathguard.sandbox.toolchains import find_toolchains

BACKENDS = ("namespaces", "landlock")
WAIVERS = ("deny", "hosts")
ASKED_FOR = "it was asked for"
_KERNEL_FOLDERS = ("/proc", "/sys", "/dev", "/run/pathguard")
# Below this many folders, a new survey is quicker than a stored one.
_WORTH_STORING = 100


class Site:
    def __init__(
        self,
        gate: Gate,
        *,
        backend: str | None = None,
        waive: str | Iterable[str] = (),
        fork_here: bool = False,
    ) -> None:
        if sys.platform != "linux":
            raise SandboxError(
                "The sandbox needs Linux (WSL2 will do). The guard and the file tools work here."
            )
        from pathguard.sandbox.launcher import Launcher

        self.waived = frozenset([waive] if isinstance(waive, str) else waive)
        if backend is not None and backend not in BACKENDS:
            raise ValueError(f"backend must be 'namespaces' or 'landlock', not {backend!r}")
        if unknown := self.waived.difference(WAIVERS):
            raise ValueError(f"only 'deny' and 'hosts' can be waived, not {min(unknown)!r}")
        self.gate = gate
        self.roots = [root.path for root in gate.layers.roots]
        self.writable_roots = [root.path for root in gate.layers.roots if root.writable]
        for root in self.roots:
            if any(contains(root, folder) for folder in _KERNEL_FOLDERS) or contains("/proc", root):
                raise SandboxError(
                    f"{quoted(root)} cannot be a root for commands: it holds the system's own folders."
                )
        self.home = home_folder()
        # Everything that a command can write, or that the agent's tools can. Nothing there is trusted.
        own_state = os.path.realpath(state_folder())
        found = (outside_git_folder(root, [*self.roots, own_state]) for root in self.writable_roots)
        self.git_folders = list(filter(None, found))
        self.untrusted = [*self.writable_roots, *self.git_folders, own_state]
        self.system, self.system_links = system_folders()
        self.bubblewrap = None if backend == "landlock" else find_program("bwrap", self.untrusted)
        self.may_fall_back = backend is None
        self.why_landlock = ASKED_FOR if backend == "landlock" else "bubblewrap is not installed"
        if backend == "namespaces" and self.bubblewrap is None:
            raise SandboxError("The namespaces backend needs bubblewrap, installed outside the project.")
        self.state = self._prepare_state()
        self._register = f"{self.state}/rooms/{state.digest(_reach(gate.layers))}"
        self.launcher = Launcher(self.untrusted, fork_here=fork_here)
        self._visible = self.system
        self._system_secrets = SystemSecrets([*self.roots, self.home])
        self._surveyed: tuple[object, dict[str, Node]] = None, {}

    def __enter__(self) -> "Site":
        return self

    def __exit__(self, *_: object) -> None:
        self.launcher.close()

    def _prepare_state(self) -> str:
        try:
            folder = state.project_state(self.gate.project)
            for name in ("runs", "tmp", "cache"):
                os.makedirs(f"{folder}/{name}", exist_ok=True)
            # Only what exists can be masked, and a command must not be the one to make this.
            if any(contains(root, os.path.realpath(config_folder())) for root in self.writable_roots):
                os.makedirs(config_folder(), exist_ok=True)
        except OSError as error:
            cure = "Set XDG_STATE_HOME to a folder that you can write."
            raise SandboxError(f"The sandbox cannot keep its state ({describe(error)}). {cure}") from None
        return folder

    def preparation(self, bubblewrap: str | None) -> tuple[object, ...]:
        """What a keeper can set up before it knows its command."""
        return bubblewrap and bubblewrap_command(bubblewrap, self.system, self.system_links), self._register

    def surroundings(self) -> tuple[list[str], list[tuple[str, str]], list[str]]:
        """The toolchains, the links on the way to them, and the secrets in those and the system folders."""
        toolchains = find_toolchains(
            self.gate.project, self.home, [*self.roots, *self.untrusted], self.system
        )
        self._visible = [*self.system, *toolchains.paths]
        own = map(os.path.realpath, (config_folder(), state_folder()))
        secrets = [*toolchains.credentials, *(path for path in own if os.path.exists(path))]
        secrets = [path for path in secrets if self.is_visible(path)]
        return toolchains.paths, toolchains.links, [*self._system_secrets.find(), *secrets]

    def is_visible(self, path: str) -> bool:
        """Whether commands can read `path` though it is in no root."""
        return any(contains(folder, path) for folder in (*self._visible, "/proc", "/dev"))

    def surveyed(self, start: Callable[[Rules], Sentinel]) -> Sentinel:
        """A sentinel from `start`, with a fresh survey, and rules that follow each repository in it."""
        file = f"{self.state}/survey"
        if self._surveyed[0] is None and isinstance(stored := state.load(file), tuple):
            self._surveyed = stored
        rulebook, sentinel = self.gate.rulebook, None
        while True:
            known_key, nodes = self._surveyed
            rulebook.note_work_trees(tree for tree in work_trees_in(nodes) if self.gate.roots.locate(tree))
            rules = rulebook.for_changing()
            if sentinel and sentinel.rules.extras == rules.extras:
                return sentinel
            sentinel = start(rules)
            survey = sentinel.survey
            survey.nodes = nodes if known_key == survey.key else {}
            survey.refresh()
            self._surveyed = survey.key, survey.nodes
            if survey.rescanned >= _WORTH_STORING:
                try:
                    state.store(file, self._surveyed)
                except OSError:
                    pass  # the next start is slower, and no less safe
            if set(work_trees_in(survey.nodes)) <= {*work_trees_in(nodes), *self.roots}:
                return sentinel


def _reach(layers: Layers) -> object:
    """All that a policy lets a command get at. Only commands with the same reach may talk to each other."""
    lists = [layers.listed(key) for key in ("deny", "protect", "env", "hosts", "host_ports")]
    above = [(folder, layer.policy.deny, layer.policy.protect) for folder, layer in layers.above.items()]
    return sorted(root[:2] for root in layers.roots), lists, above
