"""One command, from planning its walls to reviewing what it left."""

import os
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from select import POLLIN, poll
from typing import Any, NamedTuple

from pathguard.base.display import describe, printable, quoted
from pathguard.guard import listing
from pathguard.guard.refusal import Verdict
from pathguard.policy.rules import Rules
from pathguard.sandbox import environment, plan, records, survey
from pathguard.sandbox.backends import Landlock, Namespaces
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.git.repositories import Repositories
from pathguard.sandbox.git.settings import CONFIG, git_files
from pathguard.sandbox.network.doors import Doors
from pathguard.sandbox.sentinel import POLL_SECONDS, Sentinel
from pathguard.sandbox.site import Site

GRACE_SECONDS = 2.0  # from SIGTERM to SIGKILL, so that git can take its lock files away
_ATTEMPTS = 5
_KEEPER_DIED = "failed", "its helper process died"
MAX_REPORTS = 50
_TOO_MANY_REPORTS = Verdict(False, "limit", "", None, f"Only the first {MAX_REPORTS} refusals are listed.")
_LONGEST_POLL_SECONDS = 3600


class Ending(NamedTuple):
    returncode: int  # negative for a signal
    timed_out: bool
    denials: list[Verdict]


class Command:
    """Starts at once. `wait` must then be called, once: it does the watching.

    The descriptors in `stdio` stay the caller's. `terminal` becomes the controlling terminal.
    """

    def __init__(
        self,
        site: Site,
        argv: list[str],
        *,
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        stdio: tuple[int, int, int],
        terminal: int | None = None,
        timeout: float | None = None,
        publish: Sequence[int] = (),
        on_notice: Callable[[str], None] | None = None,
        on_stop: Callable[[], None] | None = None,
    ) -> None:
        if not argv or any("\0" in word for word in argv):
            raise ValueError("a command needs a program to run, and cannot hold a NUL character")
        descriptor, place = site.gate.run(listing.open_folder, cwd)
        os.close(descriptor)
        self.cwd = place.path
        self._site = site
        self._argv = argv
        self._publish = publish
        self._env = environment.checked(env or {})
        self._stdio, self._terminal = stdio, terminal
        self._on_notice, self._on_stop = on_notice, on_stop
        self._denials: list[Verdict] = []
        self._is_over = False
        self._last_word: tuple[Any, ...] | None = None
        self._kill_at: float | None = None
        self._start()
        self._timeout: float | None = timeout or site.gate.layers.limit("timeout")
        self._deadline = self._timeout and time.monotonic() + self._timeout

    def _start(self) -> None:
        site = self._site
        for _ in range(_ATTEMPTS):
            with ExitStack() as self._held:
                verb, *details = self._attempt()
                if verb == "started":
                    site.may_fall_back = False  # a later failure may be the agent's doing
                    self._held = self._held.pop_all()
                    return
                self._record.discard()
            if verb == "no room" and site.may_fall_back:
                site.bubblewrap, site.why_landlock = None, f"bubblewrap failed ({printable(details[0])})"
            elif verb != "changed":
                hint = " `pathguard doctor` tells more." * (verb == "no room")
                raise SandboxError(f"The sandbox could not be set up, so nothing was run: {details[0]}{hint}")
        raise SandboxError(
            "The project kept changing while the sandbox was being set up, so nothing was run."
        )

    def _attempt(self) -> tuple[Any, ...]:
        site, layers = self._site, self._site.gate.layers
        bubblewrap = site.bubblewrap
        self._channel = site.launcher.start(*site.preparation(bubblewrap))
        self._held.callback(self._channel.close)
        doors = Doors(layers, self._publish, self._report, site.untrusted)
        self._held.callback(doors.close)
        records.finish_abandoned(site.state, self._report)
        for private in ("tmp", "cache"):
            os.chmod(f"{site.state}/{private}", 0o700)  # an earlier command may have closed it

        self._sentinel = sentinel = site.surveyed(self._new_sentinel)
        found = sentinel.survey.found
        self._repositories = Repositories(
            layers.project, (path for path, kind in found.items() if kind != survey.UNLOCKED)
        )
        covers = plan.covers_for(sentinel.tops, found, self._repositories)
        the_plan = plan.Plan(site.system, *site.surroundings(), sentinel.tops, covers)
        backend: Namespaces | Landlock
        if bubblewrap:
            backend = Namespaces(the_plan, site.home, site.state)
            network, variables, sockets = doors.prepare()
        else:
            backend = Landlock(the_plan, site.state, found, site.waived, site.why_landlock, doors.are_wanted)
            network, variables, sockets = {}, environment.host_proxy() if doors.are_wanted else {}, None
        self._held.callback(backend.close)
        slow = [f"inotify is used up, so new protected files are looked for every {POLL_SECONDS} s"]
        self.unenforced = (*backend.unenforced, *doors.unenforced, *slow * (not sentinel.inotify.is_complete))
        order = self._order(backend, variables) | network

        baseline = backend.baseline(found)
        sentinel.begin(baseline, backend.covers, site.state, lambda covers: self._send("cover", covers))
        self._record = records.Record(site.state, sentinel.rules, sentinel.tops, baseline)
        self._held.callback(self._record.release)
        message, listeners = self._launch(order, sockets)
        if listeners:
            doors.open(listeners)
        return message

    def _order(self, backend: Namespaces | Landlock, network_variables: dict[str, str]) -> dict[str, object]:
        site, layers, folders = self._site, self._site.gate.layers, backend.folders
        names = self._repositories.names
        masked = [names[path][1] for path in plan.masked(self._sentinel.survey.found) if path in names]
        files = git_files(layers.project, site.untrusted, masked, folders.settings)
        terminal_name = None if self._terminal is None else os.ttyname(self._terminal)
        variables = environment.environment(
            layers.listed("env"),
            project=layers.project,
            real_home=site.home,
            home=folders.home,
            tmp=folders.tmp,
            cache=folders.cache,
            git_settings=f"{folders.settings}/{CONFIG}",
        )
        return backend.order(files, terminal_name, layers.limit("memory")) | {
            "argv": self._argv,
            "cwd": self.cwd,
            "environment": variables | network_variables | self._env,
            **{key: layers.limit(key) for key in ("memory", "processes", "file_size")},
        }

    def _launch(self, order: dict[str, object], sockets: int | None) -> tuple[tuple[Any, ...], list[int]]:
        given = dict(zip(("stdin", "stdout", "stderr"), self._stdio, strict=True)) | {
            "terminal": self._terminal,
            "sockets": sockets,
            "record": self._record.descriptor,  # its lock then holds until the command is surely dead
            "inotify": self._sentinel.inotify.descriptor,  # whoever closes it last waits on the kernel
        }
        named = {name: number for name, number in given.items() if number is not None and number >= 0}
        try:
            self._channel.send(
                "launch", order | {"descriptors": list(named)}, descriptors=list(named.values())
            )
        except (BrokenPipeError, ConnectionResetError):
            pass  # the keeper has given up, and has said why
        try:
            return self._channel.receive()
        except EOFError:
            return _KEEPER_DIED, []

    def _new_sentinel(self, rules: Rules) -> Sentinel:
        if denied := next((root for root in self._site.roots if rules.place(root, True).denied), None):
            raise SandboxError(f"The root {quoted(denied)} is itself denied, so no command can run in it.")
        sentinel = Sentinel(rules, plan.tops_of(rules, self._site.git_folders), self._report)
        self._held.callback(sentinel.inotify.close)
        return sentinel

    def _send(self, *message: object) -> None:
        try:
            if not self._is_over:
                self._channel.send(*message)
        except OSError:
            pass  # the keeper is gone, which `wait` is about to hear

    def _receive(self) -> tuple[Any, ...]:
        try:
            return self._channel.receive()[0]
        except EOFError:
            return _KEEPER_DIED

    def _report(self, denial: Verdict) -> None:
        if len(self._denials) >= MAX_REPORTS:
            denial = _TOO_MANY_REPORTS
        if denial not in self._denials:
            self._denials.append(denial)
            if self._on_notice:
                self._on_notice(denial.message)

    def send_signal(self, number: int) -> None:
        """Signal the command's process group."""
        self._send("signal", int(number))

    def freeze(self) -> None:
        """Stop all of its processes until SIGCONT is sent, so that none runs while pathguard is stopped."""
        self._send("freeze")
        while (message := self._receive()) == ("stopped",):
            pass
        self._last_word = None if message == ("frozen",) else message
        self._sentinel.catch_up()

    def kill(self) -> None:
        self._send("kill")

    def wait(self) -> Ending:
        with self._held:
            try:
                verb, *details = self._watch()
            except BaseException:
                self.kill()
                while self._receive()[0] == "stopped":
                    pass
                raise
            finally:
                self._is_over = True
                self._sentinel.finish()
                self._record.discard()
            set_aside = {denial.path for denial in self._denials if denial.reason == "protected"}
            for path, message in self._repositories.left_behind(set_aside - self._repositories.names.keys()):
                self._report(Verdict(False, "protected", path, None, message))
        self._site.launcher.start_spare(*self._site.preparation(self._site.bubblewrap))
        if verb != "ended":
            raise SandboxError(f"The command was ended, since the sandbox failed: {details[0]}")
        cause, returncode = details
        if cause in ("memory", "processes"):
            limit = self._site.gate.layers.limit(cause)
            rule = f"process.{cause} = {limit:,}"
            message = (
                f"The command was ended: it went past the limit {rule}. The user can raise it in the policy."
            )
            self._report(Verdict(False, "limit", "", rule, message))
        return Ending(
            -signal.SIGKILL if returncode is None else returncode, self._kill_at is not None, self._denials
        )

    def _watch(self) -> tuple[Any, ...]:
        waiting = poll()
        for descriptor in (self._channel.fileno(), self._sentinel.inotify.descriptor):
            if descriptor >= 0:
                waiting.register(descriptor, POLLIN)
        while True:
            waits = [self._enforce_timeout(), self._sentinel.patience, _LONGEST_POLL_SECONDS]
            ready = dict(waiting.poll(1000 * min(wait for wait in waits if wait is not None)))
            if self._channel.fileno() in ready:
                if (message := self._receive()) != ("stopped",):
                    return message
                if self._on_stop:
                    self._on_stop()
                if self._last_word:
                    return self._last_word
            try:
                self._sentinel.attend()
            except SandboxError:
                raise
            except OSError as error:
                raise SandboxError(
                    f"The command was ended, since watching it failed: {describe(error)}"
                ) from None

    def _enforce_timeout(self) -> float | None:
        """Returns the time until there is more to do about it."""
        now = time.monotonic()
        if self._deadline and now >= self._deadline and self._kill_at is None:
            self._kill_at = now + GRACE_SECONDS
            self.send_signal(signal.SIGTERM)
        if self._kill_at is not None and now >= self._kill_at:
            self.kill()
            return None
        return (self._kill_at or self._deadline) - now if self._deadline else None
