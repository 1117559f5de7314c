"""`pathguard run`"""

import os
from argparse import Namespace

from pathguard.cli import RUN_FAILED
from pathguard.cli.project import layers_of, ports_at_once
from pathguard.cli.run.streams import fill_closed_descriptors
from pathguard.cli.stderr import notify
from pathguard.policy.values import ports
from pathguard.sandbox.supervisor.launcher import fork_here
from pathguard.sandbox.unenforced import in_brief

_NOT_FOUND = 127


def run(options: Namespace) -> int:
    fill_closed_descriptors()
    argv = options.argv[1:] if options.argv[:1] == ["--"] else options.argv
    if not argv:
        notify("run needs a command, as in: pathguard run -- make test")
        return RUN_FAILED
    layers = layers_of(options)
    forked = fork_here(has_broker=layers.wants_broker)
    # Only now, so that the helpers import their code while this process does.
    from pathguard.cli.run.directory import DirectoryReport
    from pathguard.cli.run.foreground import in_foreground
    from pathguard.sandbox.api import tmp_of

    with in_foreground(options, layers, argv, forked=forked) as command:
        say = command.streams.say
        cwd = command.starting_folder if options.cwd is None else os.path.join(os.getcwd(), options.cwd)
        report = DirectoryReport(command.gate, tmp_of(command.sandbox)) if options.report_cwd else None
        request = command.request(report.instrument(argv) if report else argv, cwd)
        session = command.start(
            request._replace(publish=ports(ports_at_once(options))), lambda denial: say(denial.message)
        )
        if session.unenforced:
            say(f"not enforced here: {in_brief(session.unenforced)}")
        ending = command.wait(session)
        for notice in (*session.notices, *command.ways_to_put_back(ending)):
            say(notice)
        if report:
            report.send(options.report_cwd, session.cwd)
    if ending.returncode == _NOT_FOUND and len(argv) == 1 and " " in argv[0]:
        say("give each word separately, or use a shell: pathguard run -- sh -c 'COMMAND'")
    return command.exit_status(ending)
