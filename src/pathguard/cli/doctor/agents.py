"""The doctor's report of which agents are set up."""

from argparse import Namespace

from pathguard.agents.setup.status import Status, survey
from pathguard.base.display import printable
from pathguard.base.errors import PolicyError
from pathguard.cli.output import paint, print_table
from pathguard.cli.project import root_of
from pathguard.policy.layers import canonical_project


def examine(options: Namespace) -> list[Status]:
    try:
        project = canonical_project(root_of(options))
    except PolicyError:  # outside any project there are still the user's settings
        project = None
    return survey(project)


def print_report(statuses: list[Status]) -> None:
    print(f"{paint('agents', 'bold')} (`pathguard agent` needs none of this set-up):")
    rows = []
    for agent in dict.fromkeys(status.agent for status in statuses):
        found = [_summary(each) for each in statuses if each.agent == agent and (each.hook or each.mcp)]
        rows.append([agent, "; ".join(found) or paint(f"not set up (pathguard init {agent})", "dim")])
    print_table(rows)
    for status in statuses:
        for label, lines in (("Problem", status.problems), ("Advice", status.advice)):
            for line in lines:
                print(f"  {paint(label, 'yellow')} ({status.agent}, {status.scope}): {printable(line)}")
    print()


def _summary(status: Status) -> str:
    parts = " and ".join(["hook"] * status.hook + ["MCP tools"] * status.mcp)
    scope = "this project" if status.scope == "project" else "all projects"
    return paint(f"{parts} for {scope}", "green" if status.hook and not status.problems else "yellow")
