"""`pathguard run`"""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pathguard.base.display import describe, notify
from pathguard.cli import RUN_FAILED
from pathguard.cli.project import layers_of, ports_at_once
from pathguard.cli.run.directory import DirectoryReport
from pathguard.cli.run.job import Job
from pathguard.cli.run.streams import Streams, fill_closed_descriptors
from pathguard.guard.api import gate_of, guard_for
from pathguard.guard.gate import Gate
from pathguard.policy.values import ports
from pathguard.sandbox.api import launch, sandbox_for_one_command, tmp_of
from pathguard.sandbox.session import GRACE_SECONDS, Observer
from pathguard.sandbox.startup import Request

if TYPE_CHECKING:
    from pathguard.journal.commands import CommandRecord

TIMED_OUT = 124
_NOT_FOUND = 127


def run(options: Namespace) -> int:
    fill_closed_descriptors()
    argv = options.argv[1:] if options.argv[:1] == ["--"] else options.argv
    if not argv:
        notify("run needs a command, as in: pathguard run -- make test")
        return RUN_FAILED
    with (
        guard_for(layers_of(options)) as guard,
        sandbox_for_one_command(guard, options.backend, options.waive) as sandbox,
        _recorded(gate := gate_of(guard), argv, is_on=options.journal) as record,
    ):
        cwd = _starting_folder(gate) if options.cwd is None else os.path.join(os.getcwd(), options.cwd)
        report = DirectoryReport(gate, tmp_of(sandbox)) if options.report_cwd else None
        streams = Streams()
        job = Job(streams)
        terminal = streams.terminal.slave if streams.terminal else None
        words = report.instrument(argv) if report else argv
        request = Request(words, cwd, {}, streams.stdio, terminal, publish=ports(ports_at_once(options)))
        observer = Observer(lambda denial: streams.say(denial.message), job.suspend)
        session = launch(sandbox, request, observer, record)
        if session.unenforced:
            streams.say(f"not enforced here: {'; '.join(session.unenforced)}")
        try:
            ending = job.wait(session)
        except BaseException:
            streams.finish(GRACE_SECONDS)
            raise
        for notice in session.notices:
            streams.say(notice)
        if report:
            report.send(options.report_cwd, session.cwd)
    if ending.returncode == _NOT_FOUND and len(argv) == 1 and " " in argv[0]:
        streams.say("give each word separately, or use a shell: pathguard run -- sh -c 'COMMAND'")
    if streams.failure:
        streams.say(f"the command's output was lost: {describe(streams.failure)}")
    elif ending.timed_out:
        limit = gate.layers.limit("timeout")
        streams.say(f"the command was ended at its time limit of {limit:g} s (--timeout or process.timeout)")
    streams.finish(GRACE_SECONDS if gate.layers.limit("timeout") else None)
    if streams.failure or ending.timed_out:
        return RUN_FAILED if streams.failure else TIMED_OUT
    if ending.returncode < 0:
        job.die_by(-ending.returncode)
        return 128 - ending.returncode  # a container's first process outlives its own signals
    return ending.returncode


@contextmanager
def _recorded(gate: Gate, argv: list[str], *, is_on: bool) -> Iterator["CommandRecord | None"]:
    if not is_on:
        yield None
        return
    from pathguard.journal.ledger import Ledger

    with Ledger(gate) as ledger:
        yield ledger.command("run", argv, ())


def _starting_folder(gate: Gate) -> str:
    try:
        here = os.getcwd()
    except FileNotFoundError:
        return gate.project
    return here if gate.roots.locate(here) else gate.project
