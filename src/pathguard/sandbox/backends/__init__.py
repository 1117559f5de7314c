"""The two ways to carry out a plan, behind one interface."""

from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, Protocol

from pathguard.sandbox.network.gateway import Gateway
from pathguard.sandbox.protocol import Cover, LandlockPlan, MountPlan, Outskirts, Prepare
from pathguard.sandbox.view.environment import PrivateFolders
from pathguard.sandbox.view.plan import Plan

BackendName = Literal["namespaces", "landlock"]


class Walls(NamedTuple):
    """How one command is confined."""

    for_supervisor: MountPlan | LandlockPlan
    for_broker: Outskirts
    folders: PrivateFolders
    variables: dict[str, str]
    covers: list[Cover] | None  # None if this backend cannot cover a name
    unenforced: list[str]


class Backend(Protocol):
    def preparation(self, *, has_broker: bool) -> Prepare: ...

    def confine(
        self, plan: Plan, gateway: Gateway, terminal: str | None, memory: int | None
    ) -> AbstractContextManager[Walls]:
        """Raises SandboxError if the plan asks for more than this backend can enforce."""
