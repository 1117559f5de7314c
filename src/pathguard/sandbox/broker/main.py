"""A broker's life: dropping its rights, putting its parts together, and saying how it ended."""

import os
import resource
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import NamedTuple

from pathguard.base.display import describe
from pathguard.base.linux import CAP_DAC_OVERRIDE, CAP_FOWNER, WithoutCapabilities, drop_capabilities
from pathguard.guard.beneath import Changed
from pathguard.guard.namelock import LOCK_FILE, RootLocks
from pathguard.guard.refusal import Verdict
from pathguard.guard.roots import Roots
from pathguard.policy.rulebook import Rulebook
from pathguard.sandbox.aside_store import AsideStore
from pathguard.sandbox.broker.aside import Aside
from pathguard.sandbox.broker.caller import Caller
from pathguard.sandbox.broker.calls import Calls
from pathguard.sandbox.broker.changes import Context
from pathguard.sandbox.broker.dispatch import Dispatcher, handlers_for
from pathguard.sandbox.broker.judge import Judge
from pathguard.sandbox.broker.listener import Listener
from pathguard.sandbox.broker.loop import Broker
from pathguard.sandbox.broker.made import Made
from pathguard.sandbox.broker.names import Names
from pathguard.sandbox.broker.recorder import JournalRecorder, Recorder
from pathguard.sandbox.broker.rules import LiveRules
from pathguard.sandbox.broker.shortcuts import Passes, Shortcuts
from pathguard.sandbox.broker.staging import Staging
from pathguard.sandbox.broker.stderr import CallersStderr
from pathguard.sandbox.channel import Channel, tell
from pathguard.sandbox.intents import IntentLog
from pathguard.sandbox.keeping import Vault
from pathguard.sandbox.protocol import Failed, Problem, Serve, SharedHost, Word
from pathguard.sandbox.supervisor import processes
from pathguard.sandbox.supervisor.prefault import prefault_if_idle
from pathguard.sandbox.syscalls import ON_A_SHARED_HOST, TRAPPED

_AS_ANY_OWNER = CAP_DAC_OVERRIDE | CAP_FOWNER


def run_broker(pathguard: Channel, command: Channel, supervisor: int) -> None:
    """`command` brings the listener, once the command's process has made it."""
    try:
        drop_capabilities(kept=_AS_ANY_OWNER)
        os.chdir("/")
        prefault_if_idle(pathguard)
        order, _ = pathguard.expect(Serve)
        assembly = _Assembly(order, pathguard)
        listener, view, *streams = command.receive().descriptors
        broker = assembly.broker_for(_Command(Listener(listener), view, streams, supervisor))
        for stream in streams:
            os.close(stream)
        broker.run()
        if os.waitpid(supervisor, os.WNOHANG)[0]:  # if it was killed, the command's processes have come here
            processes.end_descendants()
        pathguard.send(Word.FINISHED)
    except EOFError:
        pass
    except Exception as error:
        tell(pathguard, Failed(Problem.OTHER, describe(error) or type(error).__name__))
    pathguard.close()
    command.close()  # a command that still waits for its first answer then fails
    processes.outlive_children()


class _Command(NamedTuple):
    listener: Listener
    view: int  # its root folder
    streams: list[int]  # its standard ones, until the broker runs
    supervisor: int


class _Assembly:
    """Making one does all that can be done while the supervisor is still building the walls."""

    def __init__(self, order: Serve, pathguard: Channel) -> None:
        self._order = order
        self._pathguard = pathguard
        self._has_more_rights = _serves_another_owner(order)
        if not self._has_more_rights:
            drop_capabilities()
        os.environ.clear()
        os.environ.update(order.variables)
        self._roots = Roots(order.roots, (file.path for file in order.layers.files))
        self._rulebook = Rulebook(order.layers, order.search, order.own)
        writable = (self._roots.inode_of(root.path) for root in order.layers.roots if root.writable)
        lock_file = os.open(f"{order.own.state}/{LOCK_FILE}", os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self._locks = RootLocks(lock_file, writable)

    def broker_for(self, command: _Command) -> Broker:
        host = self._order.outside_roots.shared_host
        return self._on_a_shared_host(command, host) if host else self._with_mounts(command)

    def _with_mounts(self, command: _Command) -> Broker:
        context = self._context(Caller(command.listener, command.view), command)
        # A call that is continued has only the caller's rights.
        glances = {} if self._has_more_rights else Passes(context.caller).glances
        handlers = handlers_for(TRAPPED, Calls(context), Shortcuts(context), glances)
        dispatcher = Dispatcher(command.listener, context, self._locks, handlers)
        return Broker(command.listener, self._pathguard, context, dispatcher, None)

    def _on_a_shared_host(self, command: _Command, host: SharedHost) -> Broker:
        from pathguard.sandbox.broker.shared_host.calls import SharedHostCalls
        from pathguard.sandbox.broker.shared_host.just_made import JustMade
        from pathguard.sandbox.broker.shared_host.procfs import HostCaller

        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # it holds the command's sockets and memory
        context = self._context(
            caller := HostCaller(command.listener, command.view, command.supervisor), command
        )
        as_the_command = WithoutCapabilities() if self._has_more_rights else nullcontext()
        calls = SharedHostCalls(
            context, caller, host, command.streams, as_the_command, partial(tell, self._pathguard)
        )
        shortcuts = Shortcuts(context)
        glances = {**JustMade(context, shortcuts).glances, **calls.glances}
        handlers = handlers_for(TRAPPED | ON_A_SHARED_HOST, calls, shortcuts, glances)
        dispatcher = Dispatcher(command.listener, context, self._locks, handlers)
        return Broker(command.listener, self._pathguard, context, dispatcher, calls)

    def _context(self, caller: Caller, command: _Command) -> Context:
        order = self._order
        names = Names(self._roots, order.outside_roots, caller)
        stderr = CallersStderr(caller, names, os.fstat(command.streams[2])) if order.is_an_agent else None
        report = _reporter(self._pathguard, order.most_reports, stderr)
        judge = Judge(LiveRules(self._rulebook, self._locks, names), names, caller, Made(order.state), report)
        for path, stamp in order.committed.items():
            with suppress(OSError, Changed):
                judge.secrets.adopt(names.at(path), stamp)
        names.release()
        recorder = Recorder(vault := Vault(order.state))
        if order.journaling:
            log = IntentLog(order.state, order.journaling)
            recorder = JournalRecorder(vault, log, names, judge.live, report)
        aside = Aside(AsideStore(order.state, order.layers.project), names, judge, recorder)
        staging = Staging(names, judge, aside, recorder, stderr.note_staging if stderr else lambda: None)
        return Context(caller, names, judge, aside, staging, recorder)


def _serves_another_owner(order: Serve) -> bool:
    """Root in a container, on the user's folder. The broker alone then keeps root's rights over files."""
    writable = [root.path for root in (*order.layers.roots, *order.layers.files) if root.writable]
    return os.geteuid() == 0 and any(os.stat(path).st_uid != 0 for path in writable)


def _reporter(pathguard: Channel, most: int, stderr: CallersStderr | None) -> Callable[[Verdict], None]:
    """Each verdict is told once. One more than `most` is, by which pathguard knows that there were more."""
    told: set[Verdict] = set()

    def report(verdict: Verdict) -> None:
        if stderr:
            stderr.tell(verdict)
        if verdict not in told and len(told) <= most:
            told.add(verdict)
            tell(pathguard, verdict)

    return report
