"""One command on pathguard's own terminal and streams, for `run` and `agent`."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from pathguard.base.display import describe, quoted
from pathguard.cli import RUN_FAILED
from pathguard.cli.run.job import Job
from pathguard.cli.run.streams import Streams
from pathguard.guard.api import gate_of, guard_for
from pathguard.guard.gate import Gate
from pathguard.guard.refusal import Verdict
from pathguard.policy.layers import Layers
from pathguard.sandbox.api import Sandbox, launch, sandbox_for_one_command
from pathguard.sandbox.session import GRACE_SECONDS, Ending, Observer, Session
from pathguard.sandbox.startup import Request
from pathguard.sandbox.supervisor.launcher import Forked, fork_here

if TYPE_CHECKING:
    from pathguard.journal.commands import CommandRecord

TIMED_OUT = 124
_MOST_NAMED = 8


class Foreground:
    def __init__(
        self, gate: Gate, sandbox: Sandbox, open_record: Callable[[], "CommandRecord"] | None
    ) -> None:
        self.gate = gate
        self.sandbox = sandbox
        self._open_record = open_record
        self.streams = Streams()

    @cached_property
    def record(self) -> "CommandRecord | None":
        return self._open_record() if self._open_record else None

    @property
    def starting_folder(self) -> str:
        try:
            here = os.getcwd()
        except FileNotFoundError:
            return self.gate.project
        return here if self.gate.roots.locate(here) else self.gate.project

    def request(self, argv: list[str], cwd: str) -> Request:
        terminal = self.streams.terminal
        return Request(argv, cwd, {}, self.streams.stdio, terminal.slave if terminal else None)

    def start(self, request: Request, on_denial: Callable[[Verdict], None] = lambda _: None) -> Session:
        self._job = Job(self.streams)
        return launch(self.sandbox, request, Observer(on_denial, self._job.suspend), lambda: self.record)

    def wait(self, session: Session) -> Ending:
        try:
            return self._job.wait(session)
        except BaseException:
            self.streams.finish(GRACE_SECONDS)
            raise

    def ways_to_put_back(self, ending: Ending) -> Iterator[str]:
        """The broker tells of what it sets aside at once, before the journal has given that a number."""
        paths = dict.fromkeys(denial.path for denial in ending.denials if denial.kind == "set aside")
        offers = self.record.set_aside() if paths and self.record else {}
        for path in [path for path in paths if path in offers][:_MOST_NAMED]:
            name, (entry, command) = quoted(os.path.relpath(path, self.gate.project)), offers[path]
            yield f"for {name}, that is `{command}`. `pathguard diff {entry}` shows it first"

    def exit_status(self, ending: Ending) -> int:
        """After the last notices. If the command died by a signal, so does pathguard."""
        streams, limit = self.streams, self.gate.layers.limit("timeout")
        if streams.failure:
            streams.say(f"the command's output was lost: {describe(streams.failure)}")
        elif ending.timed_out:
            streams.say(
                f"the command was ended at its time limit of {limit:g} s (--timeout or process.timeout)"
            )
        streams.finish(GRACE_SECONDS if limit else None)
        if streams.failure or ending.timed_out:
            return RUN_FAILED if streams.failure else TIMED_OUT
        if ending.returncode < 0:
            self._job.die_by(-ending.returncode)
            return 128 - ending.returncode  # a container's first process outlives its own signals
        return ending.returncode


@contextmanager
def in_foreground(
    options: Namespace,
    layers: Layers,
    argv: list[str],
    secrets: Iterable[str] = (),
    forked: Forked | None = None,
) -> Iterator[Foreground]:
    """The journal gets `argv`, less the `secrets`."""
    forked = forked or fork_here(has_broker=layers.wants_broker)
    with ExitStack() as held:
        guard = held.enter_context(guard_for(layers))
        sandbox = held.enter_context(sandbox_for_one_command(guard, options.backend, options.waive, forked))

        def open_record() -> "CommandRecord":
            from pathguard.journal.ledger import Ledger

            return held.enter_context(Ledger(gate_of(guard))).command(options.command, argv, secrets)

        yield Foreground(gate_of(guard), sandbox, open_record if options.journal else None)
