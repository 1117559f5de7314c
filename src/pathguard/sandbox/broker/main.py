"""A broker's life: receiving calls, answering them one at a time, and telling pathguard what it refused."""

import errno
import os
import resource
import time
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext, suppress
from select import POLLIN, poll
from typing import NamedTuple

from pathguard.base.display import describe
from pathguard.base.linux import CAP_DAC_OVERRIDE, CAP_FOWNER, WithoutCapabilities, drop_capabilities
from pathguard.guard.beneath import Changed
from pathguard.guard.gate import ATTEMPTS
from pathguard.guard.namelock import LOCK_FILE, RootLocks
from pathguard.guard.refusal import Verdict
from pathguard.guard.roots import Roots
from pathguard.policy.rulebook import Rulebook
from pathguard.sandbox import refusals
from pathguard.sandbox.broker.aside import Aside
from pathguard.sandbox.broker.caller import Caller, Unreadable
from pathguard.sandbox.broker.calls import RUN_ALONE, Calls
from pathguard.sandbox.broker.changes import Workbench
from pathguard.sandbox.broker.judge import Judge, Refusal
from pathguard.sandbox.broker.listener import Answer, Listener, Notification, Reply
from pathguard.sandbox.broker.made import Made
from pathguard.sandbox.broker.names import Names
from pathguard.sandbox.broker.recorder import JournalRecorder, Recorder
from pathguard.sandbox.broker.rules import LiveRules
from pathguard.sandbox.broker.shared_host.family import Family
from pathguard.sandbox.broker.shared_host.procfs import HostCaller
from pathguard.sandbox.broker.shortcuts import Passes, PassesWithoutMounts, Shortcut, Shortcuts
from pathguard.sandbox.broker.staging import Staging
from pathguard.sandbox.channel import Channel
from pathguard.sandbox.intents import IntentLog
from pathguard.sandbox.keeping import Vault
from pathguard.sandbox.protocol import Failed, Message, Nested, Problem, Secrets, Serve, Word
from pathguard.sandbox.shelf import Shelf
from pathguard.sandbox.supervisor import processes
from pathguard.sandbox.syscalls import ON_A_SHARED_HOST, TRAPPED, machine_named

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathguard.sandbox.broker.shared_host.calls import SharedHostCalls

_RETRY_SECONDS = 0.002
_AS_ANY_OWNER = CAP_DAC_OVERRIDE | CAP_FOWNER


def run_broker(pathguard: Channel, command: Channel, supervisor: int) -> None:
    """`command` brings the listener, once the command's process has made it."""
    try:
        drop_capabilities(kept=_AS_ANY_OWNER)
        os.chdir("/")
        order, _ = pathguard.expect(Serve)
        if not _serves_another_owner(order):
            drop_capabilities()
        if order.outskirts.shared_host:  # it holds sockets and shared memory for the command
            resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        os.environ.clear()
        os.environ.update(order.variables)
        roots, rulebook = (
            Roots(order.roots, (file.path for file in order.layers.files)),
            Rulebook(order.layers, order.search, order.own),
        )
        listener, view, *streams = command.receive().descriptors
        broker = Broker(
            order, roots, rulebook, Listener(listener), Command(view, streams, supervisor), pathguard
        )
        for stream in streams:
            os.close(stream)
        broker.run()
        if os.waitpid(supervisor, os.WNOHANG)[0]:  # if it was killed, the command's processes have come here
            processes.end_descendants()
        pathguard.send(Word.FINISHED)
    except EOFError:
        pass
    except Exception as error:
        try:
            pathguard.send(Failed(Problem.OTHER, describe(error) or type(error).__name__))
        except OSError:
            pass
    pathguard.close()
    processes.outlive_children()


def _serves_another_owner(order: Serve) -> bool:
    """Root in a container, on the user's folder. The broker alone then keeps root's rights over files."""
    writable = [root.path for root in (*order.layers.roots, *order.layers.files) if root.writable]
    return os.geteuid() == 0 and any(os.stat(path).st_uid != 0 for path in writable)


class Command(NamedTuple):
    view: int  # its root folder
    streams: list[int]  # its standard ones, until the broker runs
    supervisor: int


class _Handler(NamedTuple):
    method: Callable[..., Answer]
    glance: Shortcut | None
    shortcut: Shortcut | None
    runs_alone: bool


def _try(shortcut: Shortcut, arguments: tuple[int, ...]) -> Answer | int | None:
    try:
        return shortcut(*arguments)
    except (OSError, Changed, Unreadable, Refusal):
        return None


class Broker:
    def __init__(
        self,
        order: Serve,
        roots: Roots,
        rulebook: Rulebook,
        listener: Listener,
        command: Command,
        channel: Channel,
    ) -> None:
        self._listener = listener
        self._channel = channel
        self._reported: set[Verdict] = set()
        flags = os.O_RDWR | os.O_CREAT | os.O_APPEND
        self._most_reports = order.most_reports
        writable = (roots.inode_of(root.path) for root in order.layers.roots if root.writable)
        self._locks = RootLocks(os.open(f"{order.own.state}/{LOCK_FILE}", flags, 0o600), writable)
        host = order.outskirts.shared_host
        caller = (
            HostCaller(listener, command.view, Family(command.supervisor))
            if host
            else Caller(listener, command.view)
        )
        names = Names(roots, order.outskirts, caller)
        judge = Judge(LiveRules(rulebook, self._locks, names), names, caller, Made(order.state), self._report)
        for path, stamp in order.committed.items():
            with suppress(OSError, Changed):
                judge.secrets.adopt(names.at(path), stamp)
        names.release()
        recorder = Recorder(vault := Vault(order.state))
        if order.journaling:
            log = IntentLog(order.state, order.journaling)
            recorder = JournalRecorder(vault, log, names, judge.live, self._report)
        aside = Aside(Shelf(order.state, order.layers.project), names, judge, recorder)
        self._bench = Workbench(caller, names, judge, aside, Staging(names, judge, aside, recorder), recorder)
        self._host: SharedHostCalls | None = None
        has_more_rights = _serves_another_owner(order)
        if host and isinstance(caller, HostCaller):
            from pathguard.sandbox.broker.shared_host import calls as on_the_host

            as_the_command = WithoutCapabilities() if has_more_rights else nullcontext()
            self._host = on_the_host.SharedHostCalls(
                self._bench, caller, host, command.streams, as_the_command, self._tell
            )
        calls, glances = (self._host, self._host.glances) if self._host else (Calls(self._bench), {})
        shortcuts, column = Shortcuts(caller, names, judge.live, recorder), machine_named().column
        passes = (
            PassesWithoutMounts(caller, names, shortcuts)
            if host
            else Passes(caller, may_continue=not has_more_rights)
        )
        self._handlers = {
            numbers[column]: _Handler(
                getattr(calls, name, None) or getattr(passes, name),
                glances.get(name) or getattr(passes, name, None),
                getattr(shortcuts, name, None),
                name in RUN_ALONE,
            )
            for name, numbers in (TRAPPED | ON_A_SHARED_HOST if host else TRAPPED).items()
        }

    def run(self) -> None:
        try:
            self._serve()
        finally:
            os.close(self._listener.descriptor)  # any later call fails with ENOSYS
            if self._host:
                self._host.close()
            try:
                self._alone(self._finish)
            finally:
                self._bench.recorder.settle((), is_last=True)

    def _serve(self) -> None:
        """Until it is received, a signal can interrupt a call. So while threads take turns, all the calls
        that wait are received first."""
        listener, staging, channel = self._listener, self._bench.staging, self._channel.fileno()
        recorder, host, sources = self._bench.recorder, self._host, poll()
        for descriptor in (listener.descriptor, channel):
            sources.register(descriptor, POLLIN)
        received: deque[Notification] = deque()
        blocked: list[Notification] = []
        retry_at, last_thread = 0.0, 0
        while True:
            wait = (
                0 if received else _RETRY_SECONDS if blocked else staging.pause if staging.open_files else -1
            )
            if (due := recorder.due) is not None:
                if (left := due - time.monotonic()) <= 0:
                    recorder.settle(staging.open_files)
                    continue
                wait = left if wait < 0 else min(wait, left)
            if host and (due := host.due) is not None:
                if (left := due - time.monotonic()) <= 0:
                    host.tend()
                wait = max(0, left) if wait < 0 else min(wait, max(0, left))
            may_be_more = False
            for descriptor, events in sources.poll(wait * 1000):
                if descriptor == channel:
                    if not self._obey():
                        return
                elif not events & POLLIN:  # the command has no process left
                    sources.unregister(descriptor)
                elif call := listener.receive():
                    received.append(call)
                    may_be_more, last_thread = call.thread != last_thread or len(received) > 1, call.thread
            if may_be_more:
                continue
            if staging.open_files:
                self._alone(staging.settle)
            if blocked and time.monotonic() >= retry_at:
                received += blocked
                blocked, retry_at = [], time.monotonic() + _RETRY_SECONDS
            if received and not self._answer(oldest := received.popleft()):
                blocked.append(oldest)

    def _answer(self, call: Notification) -> bool:
        """False if the call would block."""
        id, thread, number, arguments = call
        handler = self._handlers[number]
        caller, names, judge, _, staging, _ = self._bench
        caller.begin(id, thread)
        reply = handler.glance and _try(handler.glance, arguments)
        if reply is None:
            self._locks.acquire(alone=handler.runs_alone or bool(staging.open_files))
            judge.live.refresh()
            reply = (handler.shortcut and _try(handler.shortcut, arguments)) or self._make(handler, arguments)
            self._locks.release()  # first, since a caller that is stopped takes no descriptor
        if isinstance(reply, int):
            self._listener.fail(id, reply)
        elif reply is not Reply.LATER:
            self._listener.answer(id, reply)
        names.release()
        return reply is not Reply.LATER

    def _make(self, handler: _Handler, arguments: tuple[int, ...]) -> Answer | int:
        """The long way. A number is an errno."""
        for _ in range(ATTEMPTS):
            self._bench.caller.set_umask()
            try:
                return handler.method(*arguments)
            except Changed:
                continue
            except OSError as error:
                return error.errno or errno.EIO
            except Refusal as refusal:
                self._report(refusal.verdict)
                return refusal.errno
            except Unreadable:
                self._report(refusals.UNREADABLE_CALLER)
                return errno.EACCES
        return errno.EBUSY

    def _alone(self, work: Callable[[], None]) -> None:
        self._locks.acquire(alone=True)
        try:
            self._bench.caller.set_umask()
            self._bench.judge.live.refresh()
            work()
        finally:
            self._locks.release()
            self._bench.names.release()

    def _finish(self) -> None:
        self._bench.staging.finish_below("/")
        self._bench.aside.finish()
        self._bench.judge.remember_secrets()

    def _obey(self) -> bool:
        """All that has come, since a call that waits may depend on the last of it."""
        while (message := self._channel.receive().message) is not Word.FINISH:
            if isinstance(message, Nested):
                self._bench.judge.live.note_nested(message.folders)
            elif isinstance(message, Secrets):
                self._channel.send(self._sort_out(message.paths))
            elif self._host:
                self._host.hear(message)
            if not self._channel.has_news():
                return True
        return False

    def _sort_out(self, secrets: list[str]) -> Secrets:
        others, gone, rules = [], [], self._bench.judge.live.rules
        for path in secrets:
            try:
                if not (target := self._bench.names.at(path)).mode:
                    gone.append(path)
                elif not self._bench.judge.secrets.has_all_of(target, rules.place(path, True)):
                    others.append(path)
            except (FileNotFoundError, NotADirectoryError, Changed):
                gone.append(path)
            except OSError:
                others.append(path)
            self._bench.names.release()
        return Secrets(others, tuple(gone))

    def _report(self, verdict: Verdict) -> None:
        if verdict not in self._reported and len(self._reported) <= self._most_reports:
            self._reported.add(verdict)
            self._tell(verdict)

    def _tell(self, message: Message) -> None:
        with suppress(OSError):  # pathguard is gone, which the next turn of the loop finds
            self._channel.send(message)
