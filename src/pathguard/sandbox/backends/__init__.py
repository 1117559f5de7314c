"""The two ways to carry out a plan, behind one interface."""

import os
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, Protocol

from pathguard.base.paths import innermost
from pathguard.base.state import digest
from pathguard.sandbox.network.gateway import Gateway
from pathguard.sandbox.protocol import Cover, LandlockPlan, MountPlan, OutsideRoots, Prepare
from pathguard.sandbox.secrets.wallet import Wallet
from pathguard.sandbox.view.home.model import Home
from pathguard.sandbox.view.plan import Plan

BackendName = Literal["namespaces", "landlock"]


class Walls(NamedTuple):
    """How one command is confined."""

    for_supervisor: MountPlan | LandlockPlan
    for_broker: OutsideRoots
    variables: dict[str, str]
    covers: list[Cover] | None  # None if this backend cannot cover a name
    unenforced: list[str]
    trusting: dict[str, str]  # the variables that name certificates. These always win
    moved: dict[str, str]  # the folders that the command finds elsewhere than the user does


class Backend(Protocol):
    def has_proxy(self, *, has_broker: bool) -> bool: ...

    def preparation(self, *, has_broker: bool) -> Prepare: ...

    def confine(
        self, plan: Plan, gateway: Gateway, terminal: str | None, memory: int | None
    ) -> AbstractContextManager[Walls]:
        """Raises SandboxError if the plan asks for more than this backend can enforce."""


def own_files_for(plan: Plan, wallet: Wallet, folder: str) -> tuple[dict[str, bytes], dict[str, str]]:
    """The files for a folder of pathguard's own inside, and the variables that name its certificates."""
    if not wallet:
        return plan.git.files(folder), {}
    certificates = wallet.roots.files(wallet.identity.certificate)
    return plan.git.files(folder) | certificates, wallet.roots.variables(folder)


def moved_by(moves: dict[str, str], path: str) -> str | None:
    top = innermost(moves, path)
    return moves[top] + path[len(top) :] if top else None


def private_folders(state: str, home: Home, below: str = "") -> dict[str, str]:
    """Where each kept folder really lies, ready for use. Caches go `below` a folder of the state."""
    found = {}
    for path, variable, place in home.kept:
        is_cache = variable == "XDG_CACHE_HOME" and not below
        usual = "cache" if is_cache else f"{below or 'home/kept'}/{variable.lower() or digest(path)}"
        found[path] = ready(f"{state}/{place or usual}")
    return found


def ready(folder: str) -> str:
    try:
        os.chmod(folder, 0o700)  # an earlier command may have closed it
    except FileNotFoundError:
        os.makedirs(folder, 0o700, exist_ok=True)
    return folder
