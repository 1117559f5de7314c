"""One command, from its start to its end. The library and the command line both run it through this."""

import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from select import POLLIN, poll
from typing import NamedTuple, Protocol

from pathguard.base.display import describe
from pathguard.guard import listing
from pathguard.guard.refusal import Verdict
from pathguard.sandbox import refusals, startup
from pathguard.sandbox.channel import Channel, tell
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.explain import Explainer
from pathguard.sandbox.io.pump import Pump
from pathguard.sandbox.project import Project
from pathguard.sandbox.protocol import (
    CoverAgain,
    Ended,
    Failed,
    Journaling,
    Message,
    Nested,
    Problem,
    Read,
    Secrets,
    Signal,
    Unanswered,
    Word,
)
from pathguard.sandbox.startup import Request
from pathguard.sandbox.view import environment

GRACE_SECONDS = 2.0  # from SIGTERM to SIGKILL, so that git can take its lock files away
BROKER_SECONDS = 20.0  # for its last words
_SECRETS_SECONDS = 0.1  # between looks at the denied files that the command made, which the user may fill in
_LONGEST_POLL_SECONDS = 3600
_TERMINAL_SECONDS = 0.2  # between looks at what it shows


class Ending(NamedTuple):
    returncode: int  # negative for a signal
    timed_out: bool
    denials: list[Verdict]


class Observer(NamedTuple):
    """Neither may wait on a reader: time-outs and masks are seen to by the same thread."""

    on_denial: Callable[[Verdict], None] = lambda _: None
    on_stop: Callable[[], None] = lambda: None


class Record(Protocol):
    """A command's entry in a journal, which is a layer above."""

    notices: list[str]  # for the user, once the command has ended

    def begin(self, state: str) -> Journaling:
        """`state` is the folder that the broker will write to. If this raises, nothing is run."""

    def note_running(self, *, has_broker: bool) -> None: ...

    def note_denial(self, denial: Verdict) -> None:
        """It does not wait."""

    def end(self, ending: Ending | None) -> None:
        """`ending` is None if the sandbox refused or failed."""


class _Timer:
    """A time-out: first SIGTERM, then the kill."""

    def __init__(self, seconds: float | None) -> None:
        self.deadline = seconds and time.monotonic() + seconds
        self.has_expired = False

    def enforce(self, session: "Session") -> float | None:
        """Returns the time until there is more to do."""
        if not self.deadline:
            return None
        left = self.deadline - time.monotonic()
        if left <= 0 and not self.has_expired:
            self.has_expired, self.deadline = True, time.monotonic() + GRACE_SECONDS
            session.send_signal(signal.SIGTERM)
            return GRACE_SECONDS
        if left <= 0:
            self.deadline = None
            session.kill()
        return max(left, 0)

    @property
    def patience(self) -> float | None:
        """How long a slow reader of the command's output is waited for, once the command has ended."""
        if self.has_expired:
            return GRACE_SECONDS
        return max(self.deadline - time.monotonic(), GRACE_SECONDS) if self.deadline else None


class Session:
    """Starts the command at once. `wait` must then be called, once: it does the watching."""

    def __init__(
        self, project: Project, request: Request, observer: Observer, open_record: Callable[[], Record | None]
    ) -> None:
        self._project = project
        self._denials: list[Verdict] = []
        self._open_record: Callable[[], Record | None] | None = open_record
        self._record: Record | None = None
        self._journaling: Journaling | None = None
        try:
            self._start(project, request, observer)
        except BaseException:
            with suppress(OSError, ValueError):  # the first failure is the one to tell
                self._begin_record()
            if self._record:
                self._record.end(None)
            raise
        if self._record:
            self._record.note_running(has_broker=self._running.helpers.broker is not None)

    def _begin_record(self) -> Journaling | None:
        """Only once, and as late as it can be, so that the journal is opened while the walls are built."""
        open_record, self._open_record = self._open_record, None
        if open_record and (record := open_record()):
            self._journaling, self._record = record.begin(self._project.state), record
            for denial in self._denials:
                record.note_denial(denial)
        return self._journaling

    def _start(self, project: Project, request: Request, observer: Observer) -> None:
        if not request.argv or any("\0" in word for word in request.argv):
            raise ValueError("a command needs a program to run, and cannot hold a NUL character")
        descriptor, place = project.gate.run(listing.open_folder, request.cwd)
        os.close(descriptor)
        self.cwd = place.path
        self._observer = observer
        self._most_reports = request.most_reports
        self._result: Ended | Failed | None = None
        self._unmasked: set[str] = set()  # denied names that have appeared
        self._next_question: float | None = None  # None while there is nothing to ask, or an answer is due
        self._is_asking = False
        request = request._replace(cwd=self.cwd, env=environment.checked(request.env))
        self._running = startup.start(project, request, self._report, self._begin_record)
        self.unenforced = self._running.unenforced
        self._has_terminal = request.terminal is not None
        self._explainer = Explainer(
            project.gate,
            self._running.planned,
            self._running.gateway,
            self._running.moved,
            self.cwd,
            self._denials,
            self._report,
        )
        if committed := self._running.planned.plan.committed:  # to be masked if the user changes one
            self._unmasked.update(committed)
            self._next_question = time.monotonic() + _SECRETS_SECONDS
        self._timer = _Timer(request.timeout or project.gate.layers.limit("timeout"))

    @property
    def notices(self) -> list[str]:
        return self._record.notices if self._record else []

    def send_signal(self, number: int) -> None:
        """Signal the command's process group."""
        tell(self._running.helpers.supervisor, Signal(int(number)))

    def kill(self) -> None:
        tell(self._running.helpers.supervisor, Word.KILL)

    def freeze(self) -> None:
        """Stop all of its processes until SIGCONT is sent, so that none runs while pathguard is stopped."""
        tell(self._running.helpers.supervisor, Word.FREEZE)
        while self._result is None and self._hear_supervisor() is not Word.FROZEN:
            pass

    def wait(self, outputs: Sequence[Pump]) -> Ending:
        """`outputs` carry the command's output. Refused reads are told from the end of that."""
        ending = None
        try:
            return (ending := self._wait(outputs))
        finally:
            if self._record:
                self._record.end(ending)

    def _wait(self, outputs: Sequence[Pump]) -> Ending:
        with self._running.held:
            try:
                failure = self._watch(outputs[0] if self._has_terminal and outputs else None)
            finally:
                if not (watches := self._running.watcher.watches).is_worth_keeping:
                    watches.close()  # while the supervisor still holds it
                if self._result is None:
                    self.kill()
                while self._result is None:
                    self._hear_supervisor()
                late_failure = self._finish()
        self._project.launcher.start_spare(self._project.preparation)
        is_delivered = all([output.finish(self._timer.patience) for output in outputs])  # noqa: C419
        result = failure or late_failure or self._result
        if isinstance(result, Failed):
            raise SandboxError(f"The command was ended, since the sandbox failed: {result.text}")
        if result.limit:
            self._report(refusals.past_limit(result.limit.value, self._project.gate.layers))
        returncode = -signal.SIGKILL if result.returncode is None else result.returncode
        self._explainer.finish(outputs, has_failed=returncode > 0 or self._timer.has_expired)
        if self._running.unsigned and (warning := self._running.unsigned.warning()) is not None:
            self._report(warning)
        return Ending(returncode, self._timer.has_expired or not is_delivered, self._denials)

    def _watch(self, terminal: Pump | None) -> Failed | None:
        """Until the supervisor's result, or a failure of the broker's."""
        (supervisor, broker, _), watcher = self._running.helpers, self._running.watcher
        while self._result is None:
            rest, sources = watcher.rest, poll()
            for channel in self._running.helpers.channels:
                sources.register(channel.fileno(), POLLIN)
            if rest is None and watcher.watches.descriptor >= 0:
                sources.register(watcher.watches.descriptor, POLLIN)
            if terminal:
                self._explainer.follow(terminal)
            longest = _TERMINAL_SECONDS if terminal else _LONGEST_POLL_SECONDS
            waits = (self._timer.enforce(self), self._ask_about_secrets(), rest, watcher.until_poll, longest)
            ready = dict(sources.poll(1000 * min(wait for wait in waits if wait is not None)))
            if broker and broker.fileno() in ready and isinstance(word := self._hear_broker(broker), Failed):
                return word
            if supervisor.fileno() in ready and self._hear_supervisor() is Word.STOPPED:
                self._observer.on_stop()
            if watcher.watches.descriptor in ready or watcher.until_poll == 0:
                try:
                    self._look()
                except OSError as error:
                    return Failed(Problem.OTHER, f"watching the project failed: {describe(error)}")
        return None

    def _look(self) -> None:
        supervisor, broker, _ = self._running.helpers
        news = self._running.watcher.news()
        if news.uncovered:
            tell(supervisor, CoverAgain(news.uncovered, []))
        if broker and news.nested:
            tell(broker, Nested(news.nested))
        if broker and news.secrets:
            self._unmasked.update(news.secrets)
            self._next_question = 0

    def _ask_about_secrets(self) -> float | None:
        """Only the broker knows which are the command's own. Returns the time until the next question."""
        broker = self._running.helpers.broker
        if not broker or self._is_asking or self._next_question is None:
            return None
        if (left := self._next_question - time.monotonic()) > 0:
            return left
        self._is_asking = True
        self._next_question = time.monotonic() + _SECRETS_SECONDS
        tell(broker, Secrets(sorted(self._unmasked)))
        return None

    def _mask(self, secrets: list[str]) -> None:
        self._is_asking = False
        self._unmasked.difference_update(secrets)
        self._next_question = self._next_question if self._unmasked else None
        if masker := self._running.masker:
            order = self._project.planner.late_masks(secrets, self._running.gateway.wallet)
            self._running.watcher.add(order.covers)
            self._explainer.expect(order.stand_ins)
            tell(masker, order)
        elif "deny" not in self._project.waived:
            for path in secrets:
                self._report(refusals.exposed(self._running.planned.survey.rules.place(path, False)))

    def _hear_supervisor(self) -> Message:
        message = _receive(self._running.helpers.supervisor, "supervisor")
        if isinstance(message, Ended | Failed):
            self._result = message
        return self._note_evidence(message)

    def _note_evidence(self, message: Message) -> Message:
        if isinstance(message, Read):
            self._explainer.note_read(message.paths)
        elif isinstance(message, Unanswered):
            self._explainer.note_unanswered(message.ports)
        return message

    def _hear_broker(self, broker: Channel) -> Message:
        message = _receive(broker, "broker")
        if isinstance(message, Verdict):
            self._report(message)
        elif isinstance(message, Secrets) and self._result is None:
            self._unmasked.difference_update(message.gone)
            self._mask(message.paths)
        return self._note_evidence(message)

    def _finish(self) -> Failed | None:
        """The command is gone. Its last staged files and refusals are still with the broker."""
        if self._running.review:
            self._running.review()
        if (broker := self._running.helpers.broker) is None:
            return None
        tell(broker, Word.FINISH)
        while broker.has_news(BROKER_SECONDS):
            if (message := self._hear_broker(broker)) is Word.FINISHED or isinstance(message, Failed):
                return message if isinstance(message, Failed) else None
        return Failed(Problem.HELPER_DIED, "its broker process stopped answering")

    def _report(self, denial: Verdict) -> None:
        if len(self._denials) >= self._most_reports:
            denial = Verdict(
                False, "limit", "", None, f"Only the first {self._most_reports} refusals are listed."
            )
        if denial not in self._denials:
            self._denials.append(denial)
            self._observer.on_denial(denial)
            if self._record:
                self._record.note_denial(denial)


def _receive(channel: Channel, helper: str) -> Message:
    try:
        return channel.receive().message
    except EOFError:
        return Failed(Problem.HELPER_DIED, f"its {helper} process died")
