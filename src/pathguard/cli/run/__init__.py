"""`pathguard run`"""

import os
import shlex
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from pathguard.base.display import describe, notify
from pathguard.cli import RUN_FAILED
from pathguard.cli.project import assigned_variables, layers_of
from pathguard.cli.run.directory import DirectoryReport
from pathguard.cli.run.job import Job
from pathguard.cli.run.streams import Streams, fill_closed_descriptors
from pathguard.guard.api import gate_of, guard_for
from pathguard.guard.refusal import Verdict
from pathguard.policy.values import ports
from pathguard.sandbox.command import Command, Ending
from pathguard.sandbox.site import Site

TIMED_OUT = 124
_NOT_FOUND = 127


def run(options: Namespace) -> int:
    fill_closed_descriptors()
    argv = options.argv[1:] if options.argv[:1] == ["--"] else options.argv
    if not argv:
        notify("run needs a command, as in: pathguard run -- make test")
        return RUN_FAILED
    env = assigned_variables(options)
    with (
        guard_for(layers_of(options)) as guard,
        Site(gate_of(guard), backend=options.backend, waive=options.waive, fork_here=True) as site,
        _recorded(site, argv, env, is_on=options.journal) as endings,
    ):
        cwd = _starting_folder(site) if options.cwd is None else os.path.join(os.getcwd(), options.cwd)
        report = DirectoryReport(site) if options.report_cwd else None
        streams = Streams()
        job = Job(streams)
        command = Command(
            site,
            report.instrument(argv) if report else argv,
            cwd=cwd,
            env=env,
            stdio=streams.stdio,
            terminal=streams.terminal.slave if streams.terminal else None,
            publish=ports(options.publish),
            on_notice=streams.say,
            on_stop=job.suspend,
        )
        if command.unenforced:
            streams.say(f"not enforced here: {'; '.join(command.unenforced)}")
        ending = job.wait(command)
        streams.finish()
        for verdict in _denials(site, command.cwd, streams, ending.returncode):
            streams.say(verdict.message)
            ending.denials.append(verdict)
        if ending.returncode == _NOT_FOUND and len(argv) == 1 and " " in argv[0]:
            streams.say("give each word separately, or use a shell: pathguard run -- sh -c 'COMMAND'")
        endings.append(ending)
        if report:
            report.send(options.report_cwd, command.cwd)
    if streams.failure:
        streams.say(f"the command's output was lost: {describe(streams.failure)}")
        return RUN_FAILED
    if ending.timed_out:
        limit = site.gate.layers.limit("timeout")
        streams.say(f"the command was ended at its time limit of {limit:g} s (--timeout or process.timeout)")
        return TIMED_OUT
    if ending.returncode < 0:
        job.die_by(-ending.returncode)
        return 128 - ending.returncode  # a container's first process outlives its own signals
    return ending.returncode


@contextmanager
def _recorded(site: Site, argv: list[str], env: dict[str, str], *, is_on: bool) -> Iterator[list[Ending]]:
    """Put the command in the journal, and then the ending that the block adds to the list."""
    if not is_on:
        yield []
        return
    from pathguard.journal.ledger import Ledger

    with Ledger(site.gate) as ledger:
        entry = ledger.command_started("run", shlex.join(argv), env.values())
        endings: list[Ending] = []
        try:
            yield endings
        finally:
            ledger.command_ended(entry, "run", endings[0] if endings else None)


def _starting_folder(site: Site) -> str:
    try:
        here = os.getcwd()
    except FileNotFoundError:
        return site.gate.project
    return here if site.gate.roots.locate(here) else site.gate.project


def _denials(site: Site, cwd: str, streams: Streams, returncode: int) -> list[Verdict]:
    if returncode < 0 or not any(streams.tails):
        return []
    from pathguard.sandbox.explain import denials

    found = (
        denials(site.gate, site.is_visible, cwd, tail, has_failed=returncode > 0) for tail in streams.tails
    )
    return list({verdict.path: verdict for verdicts in found for verdict in verdicts}.values())
