"""Starting one command: from the plan to the supervisor's word that it runs."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from pathguard.git.program import user_variables
from pathguard.guard.refusal import Verdict
from pathguard.policy.layers import Layer, Layers
from pathguard.policy.model import Policy
from pathguard.sandbox.backends import Walls, moved_by, ready
from pathguard.sandbox.channel import Channel, tell
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.network.gateway import Gateway
from pathguard.sandbox.project import NO_BROKER, Project
from pathguard.sandbox.protocol import (
    AGENTS_ALLOWANCE,
    MAX_REPORTED_HOSTS,
    MAX_REPORTS,
    Extra,
    Failed,
    Journaling,
    Launch,
    Limits,
    Problem,
    Serve,
    Started,
)
from pathguard.sandbox.secrets.wallet import Wallet
from pathguard.sandbox.supervisor.launcher import Helpers
from pathguard.sandbox.view.environment import environment
from pathguard.sandbox.view.home.model import AgentHome
from pathguard.sandbox.view.plan import Plan
from pathguard.sandbox.view.planner import Planned
from pathguard.sandbox.view.watcher import Watcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathguard.sandbox.signing import UnsignedCommits

_ATTEMPTS = 5
_TOO_FEW_WATCHES = (
    "there are too few inotify watches for every folder, so a new denied file can stay readable for some "
    "seconds (raise the sysctl fs.inotify.max_user_watches)"
)


class Guest(NamedTuple):
    """An agent that runs inside, with its logins."""

    agent_home: AgentHome
    wallet: Wallet


class Request(NamedTuple):
    """The descriptors stay the caller's. `terminal` becomes the command's controlling terminal."""

    argv: list[str]
    cwd: str
    env: Mapping[str, str]
    stdio: tuple[int, int, int]
    terminal: int | None = None
    timeout: float | None = None
    publish: Sequence[int] = ()
    guest: Guest | None = None

    @property
    def most_reports(self) -> int:
        return MAX_REPORTS * (AGENTS_ALLOWANCE if self.guest else 1)

    @property
    def most_reported_hosts(self) -> int:
        return MAX_REPORTED_HOSTS * (AGENTS_ALLOWANCE if self.guest else 1)


class Running(NamedTuple):
    helpers: Helpers
    planned: Planned
    watcher: Watcher
    gateway: Gateway
    masker: Channel | None  # the helper that can mask a name
    moved: dict[str, str]
    unenforced: tuple[str, ...]
    review: Callable[[], None] | None  # to be called at the end, where there is no broker
    unsigned: "UnsignedCommits | None"
    held: ExitStack  # all that must be closed afterwards


def start(
    project: Project,
    request: Request,
    report: Callable[[Verdict], None],
    begin_record: Callable[[], Journaling | None],
) -> Running:
    """If `begin_record` raises, nothing is run."""
    for _ in range(_ATTEMPTS):
        with ExitStack() as held:
            outcome = _attempt(project, request, report, begin_record, held)
            if isinstance(outcome, Running):
                project.note_start()
                return outcome._replace(held=held.pop_all())
        if outcome.problem is Problem.HELPER_DIED:
            raise SandboxError(f"The sandbox failed as it started: {outcome.text}. The command may have run.")
        if outcome.problem is not Problem.TREE_CHANGED and not project.fall_back(outcome):
            hint = " `pathguard doctor` tells more." * (outcome.problem is Problem.NO_NAMESPACES)
            raise SandboxError(f"The sandbox could not be set up, so nothing was run: {outcome.text}{hint}")
    raise SandboxError("The project kept changing while the sandbox was being set up, so nothing was run.")


def _attempt(
    project: Project,
    request: Request,
    report: Callable[[Verdict], None],
    begin_record: Callable[[], Journaling | None],
    held: ExitStack,
) -> Running | Failed:
    layers, backend, why_no_broker = (
        project.gate.layers.with_current_grants(),
        project.backend,
        project.why_no_broker,
    )
    # First, so that the helpers make the namespaces while this process plans.
    helpers = project.launcher.start(backend.preparation(has_broker=why_no_broker is None))
    held.callback(helpers.close)
    agent_home, wallet = request.guest or (None, Wallet())
    runs = f"{project.state}/runs/{project.reach}"
    gateway = Gateway(
        layers, request.publish, report, project.planner.untrusted, runs, wallet, request.most_reported_hosts
    )
    held.callback(gateway.close)
    watches = project.planner.take_watches()
    held.callback(project.planner.put_back, watches)
    ready(f"{project.state}/tmp")

    plan, survey, listings = planned = project.planner.plan(
        layers,
        watches,
        wallet,
        agent_home,
        why_no_broker=why_no_broker,
        has_proxy=backend.has_proxy(has_broker=why_no_broker is None),
    )
    terminal = None if request.terminal is None else os.ttyname(request.terminal)
    walls = held.enter_context(backend.confine(plan, gateway, terminal, layers.limit("memory")))
    watcher = Watcher(watches, survey, plan.tops, listings, walls.covers or [])
    unenforced = [*walls.unenforced, *gateway.unenforced, *plan.granted.warnings]
    review = None
    if why_no_broker:
        from pathguard.sandbox.unbrokered import Review

        review = Review(project, planned, report, has_locks=walls.covers is not None).run
        unenforced.append(NO_BROKER + why_no_broker)
    unsigned = None
    if plan.surroundings.home.leaves_unsigned:
        from pathguard.sandbox.signing import UnsignedCommits

        unsigned = UnsignedCommits({f"{layers.project}/.git", *survey.rules.pointed.git_folders})
    if not watches.is_complete:
        unenforced.append(_TOO_FEW_WATCHES)

    extras = {
        Extra.TERMINAL: request.terminal,
        Extra.SOCKETS: gateway.socket_requests,
        Extra.INOTIFY: watches.descriptor if watches.descriptor >= 0 else None,
    }
    given = {extra: descriptor for extra, descriptor in extras.items() if descriptor is not None}
    variables = (
        environment(layers.project, walls.variables, plan.given) | _spelt(request.cwd) | dict(request.env)
    )
    overridden = set(map(str.upper, walls.trusting))
    # The user's shell may have put a value in a word, and a pattern may pass it under another name.
    variables = {
        name: wallet.conceal(value) for name, value in variables.items() if name.upper() not in overridden
    }
    variables |= walls.trusting
    for name, path in agent_home.places.items() if agent_home else ():
        variables[name] = moved_by(walls.moved, os.path.realpath(path)) or path
    argv = list(map(wallet.conceal, request.argv))
    limits = Limits(layers.limit("memory"), layers.limit("processes"), layers.limit("file_size"))
    launch = Launch(argv, request.cwd, variables, limits, walls.for_supervisor, list(given))
    if not helpers.broker:
        begin_record()
    _order(helpers, helpers.supervisor, launch, [*request.stdio, *given.values()])
    if helpers.broker:  # the command's process waits for the broker's first answer, which needs this order
        serve = _order_for_broker(project, plan, walls, begin_record(), request)
        _order(helpers, helpers.broker, serve)
    try:
        answer, listeners = helpers.supervisor.receive()
    except EOFError:
        return Failed(Problem.HELPER_DIED, "a helper process died")
    if not isinstance(answer, Started):
        assert isinstance(answer, Failed)
        return _brokers_failure(helpers) or answer
    if listeners:
        gateway.open(answer, listeners, is_attended=request.terminal is not None)
    elif helpers.broker:
        gateway.start_redirects(partial(tell, helpers.broker))
    unenforced += answer.unenforced
    return Running(
        helpers,
        planned,
        watcher,
        gateway,
        None
        if walls.covers is None
        else helpers.supervisor
        if walls.for_broker.has_mounts
        else helpers.broker,
        walls.moved,
        tuple(unenforced),
        review,
        unsigned,
        held,
    )


def _order(helpers: Helpers, helper: Channel, order: Launch | Serve, descriptors: Sequence[int] = ()) -> None:
    try:
        helper.send(order, descriptors)
    except (BrokenPipeError, ConnectionResetError):
        helpers.supervisor.stop_sending()  # a helper has given up, and may have said why


def _spelt(cwd: str) -> dict[str, str]:
    """A shell keeps PWD as the user spells it, if it does lead there."""
    spelling = os.environ.get("PWD", "")
    return {"PWD": spelling} if spelling != cwd and os.path.realpath(spelling or "/") == cwd else {}


def _brokers_failure(helpers: Helpers) -> Failed | None:
    """If the broker could not start, that is why the command could not."""
    try:
        message = helpers.broker.receive().message if helpers.broker and helpers.broker.has_news() else None
    except EOFError:
        return None
    return message if isinstance(message, Failed) else None


def _order_for_broker(
    project: Project, plan: Plan, walls: Walls, journaling: Journaling | None, request: Request
) -> Serve:
    gate = project.gate
    roots = [*(root.path for root in gate.layers.roots), *project.planner.git_folders]
    variables = user_variables() | {
        name: os.environ[name] for name in ("PATH", "XDG_STATE_HOME") if name in os.environ
    }
    return Serve(
        _file_rules(gate.layers),
        gate.rulebook.latest,
        gate.rulebook.own,
        roots,
        project.state,
        walls.for_broker,
        variables,
        journaling,
        plan.committed,
        request.most_reports,
        request.guest is not None,
    )


def _file_rules(layers: Layers) -> Layers:
    """The broker has only the standard library, and reading a host rule can take more."""

    def reduced(layer: Layer) -> Layer:
        return layer._replace(policy=Policy(deny=layer.policy.deny, protect=layer.policy.protect))

    above = {folder: reduced(layer) for folder, layer in layers.above.items()}
    return Layers(
        layers.project, list(map(reduced, layers.stack)), above, layers.roots, [], files=layers.files
    )
