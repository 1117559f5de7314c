"""Saying why a command did not get what it wanted, where no broker saw it ask.

The evidence is the command's output, the stand-ins that it opened, the names that it asked the resolver for,
and the ports that refused it. Most commands leave none, so the code that weighs it is loaded late.
"""

import os
import re
from collections.abc import Callable, Iterable, Sequence

from pathguard.guard.gate import Gate
from pathguard.guard.refusal import Caution, Verdict
from pathguard.sandbox.io.pump import Progress, Pump
from pathguard.sandbox.network.gateway import Gateway
from pathguard.sandbox.view.planner import Planned
from pathguard.sandbox.view.standins import Remark, StandIn, When

# A command that succeeds may still have failed at something: behind a pipe, or in an interactive shell.
_TROUBLE = (b"denied", b"no such file", b"read-only", b"refused", b"not permitted", b"could not", b"fatal: ")
_FAILED_LOGIN = rb"(?<![0-9])40[14](?![0-9])|auth|credential|password|username"
# These are also what a program says when the proxy has refused it.
_FAILED_LOGIN_OR_REFUSAL = rb"(?<![0-9])403(?![0-9])|no matching dist"
_LATEST_LINES = 5  # of a terminal's output: an error, and the prompt that follows it


class Explainer:
    """Made as the command starts. `reported` are the refusals so far, to which `report` adds."""

    def __init__(
        self,
        gate: Gate,
        planned: Planned,
        gateway: Gateway,
        moved: dict[str, str],
        cwd: str,
        reported: list[Verdict],
        report: Callable[[Verdict], None],
    ) -> None:
        self._gate = gate
        self._planned = planned
        self._gateway = gateway
        self._moved = moved
        self._cwd = cwd
        self._reported = reported
        self._report = report
        self._remarks: dict[str, tuple[Remark, ...]] = {}
        self._held: list[tuple[When, Verdict]] = []
        self._seen = Progress(b"", 0)  # of the terminal's output
        self._unanswered: dict[int, str] = {}
        home = planned.plan.surroundings.home
        self.expect([*home.copies, *home.covers, *planned.plan.env_files])

    def expect(self, stand_ins: Iterable[StandIn]) -> None:
        self._remarks |= {file.path: file.remarks for file in stand_ins}

    def note_read(self, paths: list[str]) -> None:
        for path in paths:
            for when, message in self._remarks.get(path, ()):
                warning = Caution(False, "denied", path, None, message)
                if when is When.ALWAYS:
                    self._report(warning)
                else:
                    self._held.append((when, warning))
        self._explain_again()

    def note_unanswered(self, ports: dict[int, str]) -> None:
        self._unanswered = ports
        self._explain_again()

    def follow(self, terminal: Pump) -> None:
        """An interactive shell lives on, so what it prints is explained as it comes."""
        before, self._seen = self._seen, terminal.progress
        if new_bytes := self._seen.total - before.total:
            tail = self._seen.tail
            start = tail.rfind(b"\n", 0, max(0, len(tail) - new_bytes)) + 1
            self._explain(tail[start:], has_failed=False)

    def _explain_again(self) -> None:
        """The supervisor's word of a cause can come after the terminal has shown its effect."""
        if lines := self._seen.tail.splitlines(keepends=True):
            self._explain(b"".join(lines[-_LATEST_LINES:]), has_failed=False)

    def finish(self, outputs: Sequence[Pump], *, has_failed: bool) -> None:
        self._explain(b"\n".join(output.progress.tail for output in outputs), has_failed=has_failed)

    def _shows_a_failed_login(self, lowered: bytes) -> bool:
        if re.search(_FAILED_LOGIN, lowered):
            return True
        was_refused = any(each.reason == "network" and each.kind == "refused" for each in self._reported)
        return not was_refused and re.search(_FAILED_LOGIN_OR_REFUSAL, lowered) is not None

    def _explain(self, output: bytes, *, has_failed: bool) -> None:
        for usual, moved in self._moved.items():  # a cure must name the user's own path
            output = output.replace(os.fsencode(f"{moved}/"), os.fsencode(f"{usual}/"))
        lowered = output.lower()
        is_troubled = has_failed or any(word in lowered for word in _TROUBLE)
        has_failed_login = is_troubled and bool(self._held) and self._shows_a_failed_login(lowered)
        found = [
            each for when, each in self._held if (has_failed if when is When.FAILURE else has_failed_login)
        ]
        resolver = self._gateway.resolver
        was_refused = self._unanswered and (has_failed or b"refused" in lowered or b"connect" in lowered)
        if was_refused or (resolver and resolver.refused) or b"unreachable" in lowered:
            from pathguard.sandbox.explain import network

            found += network.denials(self._gateway, self._unanswered if was_refused else {}, output)
        if is_troubled and output:
            from pathguard.sandbox.explain import paths, withheld

            plan, _, listings = self._planned
            try:
                found += (
                    hints := withheld.denials(self._gate, plan, listings, output, has_failed=has_failed)
                )
                known = {verdict.path for verdict in (*self._reported, *hints)}
                refused = paths.denials(
                    self._gate, plan.surroundings.shows, self._cwd, output, has_failed=has_failed
                )
                found += (verdict for verdict in refused if verdict.path not in known)
            except ValueError:  # the guard has been closed
                pass
        for verdict in found:
            self._report(verdict)
