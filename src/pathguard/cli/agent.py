"""`pathguard agent`"""

import os
import re
from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pathguard.agents.inside.arrival import Arrival
from pathguard.agents.inside.profiles import PROFILES
from pathguard.base.display import quoted
from pathguard.base.paths import contains
from pathguard.cli.project import layers_of
from pathguard.cli.run.foreground import in_foreground
from pathguard.cli.run.streams import fill_closed_descriptors
from pathguard.cli.stderr import notify
from pathguard.guard.refusal import Verdict
from pathguard.sandbox.api import state_of

if TYPE_CHECKING:
    from pathguard.journal.outcome import Outcome

_MOST_LISTED = 8


def run(options: Namespace) -> int:
    fill_closed_descriptors()
    arrival = Arrival(PROFILES[options.agent], layers_of(options), options.argv)
    words = [options.agent, *options.argv]
    with in_foreground(options, arrival.layers, words, arrival.guest.wallet.values) as command:
        arrival.furnish(state_of(command.sandbox), command.starting_folder)
        request = command.request(arrival.argv, command.starting_folder)
        session = command.start(request._replace(env=arrival.variables, guest=arrival.guest))
        # The agent's output is not relayed yet. From then until it ends, the screen is its own.
        for notice in arrival.notices:
            notify(notice)
        if session.unenforced:
            notify(f"not enforced here: {'; '.join(session.unenforced)}")
        if not options.timeout and (limit := arrival.layers.limit("timeout")):
            notify(f"process.timeout ends the whole agent after {limit:g} s. --timeout gives it longer")
        ending = command.wait(session)
        outcome = command.record.outcome() if command.record else None
        refused = _refusals(arrival, ending.denials, outcome)
        for line in (*refused, *arrival.changed_settings(), *session.notices, *_changes(outcome)):
            command.streams.say(line)
    return command.exit_status(ending)


def _refusals(arrival: Arrival, denials: list[Verdict], outcome: "Outcome | None") -> Iterator[str]:
    own = [os.path.realpath(folder) for folder in arrival.places.folders.values()]
    lines, idle, its_own = [], [], []
    for denial in denials:
        if any(contains(folder, denial.path) for folder in own):
            its_own += [denial.path] * (denial.kind == "refused")
        elif denial.kind == "refused" and re.fullmatch(arrival.profile.idle, denial.path):
            idle.append(denial.path.removesuffix(":443").removeprefix(f"{arrival.layers.project}/"))
        elif outcome and denial.kind == "set aside" and (entry := outcome.set_aside.get(denial.path)):
            name = quoted(os.path.relpath(denial.path, arrival.layers.project))
            lines.append(f"set aside {name}, which is protected. To put it in place: pathguard undo {entry}")
        else:
            lines.append(denial.message)
    if its_own:
        yield f"refused the use or change of some of the agent's own files, such as {quoted(its_own[0])}"
    if idle:
        yield f"refused what the agent also tries unasked: {', '.join(idle)}. `pathguard allow` offers hosts"
    listed = list(dict.fromkeys(lines))
    yield from listed[:_MOST_LISTED]
    if rest := listed[_MOST_LISTED:]:
        yield f"and {len(rest):,} more, which `pathguard log --refusals` lists and `pathguard allow` offers"


def _changes(outcome: "Outcome | None") -> Iterator[str]:
    if outcome is None:
        yield "no journal was kept, so this run cannot be rewound"
    elif not outcome.changes:
        yield "the agent changed no files"
    else:
        yield f"the agent {'changed ' * outcome.changes[0].isdigit()}{outcome.changes}"
        also = ", and what other agents have changed since" * outcome.shares_its_time
        yield f"to take the whole run back{also}: pathguard rewind {outcome.entry}"
