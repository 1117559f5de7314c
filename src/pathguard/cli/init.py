"""`pathguard init`"""

from argparse import Namespace

from pathguard.agents.setup import disk, status
from pathguard.agents.setup.catalogue import AGENTS, Agent, files_of
from pathguard.agents.setup.errors import SettingsError
from pathguard.agents.setup.plan import plan
from pathguard.base.display import describe, printable, quoted
from pathguard.base.errors import PolicyError
from pathguard.cli import extra
from pathguard.cli.output import paint, print_diff
from pathguard.cli.project import root_of
from pathguard.cli.stderr import notify
from pathguard.guard.api import guard_for
from pathguard.lines.diff import unified_diff
from pathguard.policy.layers import canonical_project, gather


def run(options: Namespace) -> int:
    agent = AGENTS[options.agent]
    root = None if options.user else canonical_project(root_of(options))
    has_mcp = extra.has_mcp()
    if not (has_mcp or agent.event or options.remove):
        raise SettingsError(
            f"{agent.title} has no hook, and the tools need the `mcp` extra. {extra.HOW_TO_INSTALL}"
        )
    try:
        changes = plan(agent, root, remove=options.remove, with_server=has_mcp)
        if not options.remove:
            status.check_startable()
        if not options.dry_run:
            disk.apply(changes.receipts + changes.settings)
    except SettingsError as error:
        raise SettingsError(f"{error}. Nothing was changed.") from None
    for change in changes.settings:
        _show(change)
    print(_outcome(agent, root, options, is_changed=bool(changes.settings)), flush=True)
    if options.remove:
        return 0
    if not has_mcp:
        notify(
            "the `mcp` extra is missing, so this sets up only the hook. "
            f"For the tools too, install it and run init again. {extra.HOW_TO_INSTALL}"
        )
    for warning in _warnings(agent, root, options):
        notify(f"warning: {warning}")
    if changes.settings and not options.dry_run:
        if root is not None:
            print("These settings name this machine's paths, so keep them out of commits.")
        print(paint("Next:", "bold"), agent.user_step if root is None else agent.project_step)
    return 0


def _show(change: disk.Change) -> None:
    sides = (change.file.data, change.after)
    old, new = ("/dev/null" if data is None else printable(change.file.path) for data in sides)
    before, after = ((data or b"").decode("utf-8-sig").replace("\r\n", "\n") for data in sides)
    print_diff(f"--- {old}\n+++ {new}\n{unified_diff(before, after)}\n")


def _outcome(agent: Agent, root: str | None, options: Namespace, *, is_changed: bool) -> str:
    scope = "all of your projects" if root is None else printable(root)
    if not is_changed:
        return f"{agent.title} is {'not' if options.remove else 'already'} set up for {scope}. No change."
    if options.dry_run:
        return "This was a dry run. Nothing was changed."
    return f"{agent.title} is {'no longer' if options.remove else 'now'} set up for {scope}."


def _warnings(agent: Agent, root: str | None, options: Namespace) -> list[str]:
    try:
        project = root or root_of(options)
    except PolicyError:  # --user needs no project
        return status.obstacles(agent, root, None)
    warnings = status.obstacles(agent, root, project)
    try:
        layers = gather(project)
        with guard_for(layers) as guard:
            warnings += [
                f"the agent can write {quoted(path)}, and so change what it runs. Protect it in the policy."
                for path in dict.fromkeys(files_of(agent, root))
                if guard.check(path, "write").allowed
            ]
    except (OSError, PolicyError) as error:
        return [*warnings, f"the hook will refuse every call until this is fixed: {describe(error)}"]
    return warnings + status.exposed([each.path for each in layers.roots if each.writable])
