"""`pathguard agent`"""

import os
from argparse import Namespace

from pathguard.agents.inside.arrival import Arrival
from pathguard.agents.inside.profiles import PROFILES
from pathguard.cli import summary
from pathguard.cli.project import layers_of
from pathguard.cli.run.foreground import in_foreground
from pathguard.cli.run.streams import fill_closed_descriptors
from pathguard.cli.stderr import notify
from pathguard.sandbox.api import state_of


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
        offers = command.record.set_aside() if command.record else {}
        lines = [*summary.refusals(arrival, ending.denials, offers), *arrival.changed_settings()]
        if os.isatty(0) and os.isatty(1):
            lines.append(summary.way_to_resume(arrival.profile, command.streams.outputs[0].progress.tail))
        for line in (*lines, *session.notices, *summary.changes(outcome)):
            command.streams.say(line)
    return command.exit_status(ending)
