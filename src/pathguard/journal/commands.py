"""A command's entry, from before its start to after its end."""

import os
import re
import shlex
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from pathguard.base.display import describe
from pathguard.base.notices import warn
from pathguard.guard.refusal import Verdict
from pathguard.journal import set_aside
from pathguard.journal.errors import JournalError
from pathguard.sandbox.intents import uptime
from pathguard.sandbox.protocol import Journaling
from pathguard.sandbox.secrets.declared import value_of
from pathguard.sandbox.view.environment import given_by

if TYPE_CHECKING:
    from pathguard.journal.ledger import Ledger
    from pathguard.journal.outcome import Outcome
    from pathguard.sandbox.api import Words
    from pathguard.sandbox.session import Ending

MANY_FILES = 10  # from so many removed or overwritten, the way back is pointed out
_INTAKE_SECONDS = 2.0
_SHORTEST_SECRET = 6
_ASSIGNMENT = r"""(?<![\w-])([A-Z_][A-Z0-9_]*)=(?:'[^']*'|"[^"]*"|[^\s'";&|])+"""
_NO_BROKER = "changes not kept: it ran without a broker"


class CommandRecord:
    def __init__(self, ledger: "Ledger", source: str, words: "Words", assigned: Iterable[str]) -> None:
        self.notices: list[str] = []
        self._ledger, self._store = ledger, ledger.store
        self._source = source
        self._line = words if isinstance(words, str) else shlex.join(map(os.fsdecode, words))
        self._entry = 0
        self._has_broker = False
        self._has_ended = threading.Event()
        self._refusals: deque[Verdict] = deque()
        self._recording = threading.Lock()
        # A command line can spell out a variable's value, which the journal must not hold.
        layers = ledger.gate.layers.with_current_grants()
        passed = [
            *given_by(layers).values(),
            *(value_of(name, ledger.gate.rulebook.for_reading) for name in layers.secrets),
        ]
        values = {value for value in map(str, (*assigned, *passed)) if len(value) >= _SHORTEST_SECRET}
        values |= {value.replace("'", "'\"'\"'") for value in values}  # as `shlex` quotes them
        self._secrets = sorted(values, key=len, reverse=True)

    def begin(self, state: str) -> Journaling:
        if state != self._store.state:
            raise ValueError("the journal belongs to another project")
        self._ledger.catch_up()
        line = re.sub(_ASSIGNMENT, r"\1=...", without(self._secrets, self._line))
        self._entry = self._store.record("command", self._source, line)
        with self._store.database.reading() as sql:
            return Journaling(self._entry, self._store.now(sql) - uptime())

    def note_running(self, *, has_broker: bool) -> None:
        threading.Thread(target=self._follow, name="pathguard-journal", daemon=True).start()
        self._has_broker = has_broker
        if has_broker:
            return
        try:
            with self._store.database.writing() as sql:
                self._store.update(sql, self._entry, kept=0, changes=_NO_BROKER)
        except (JournalError, ValueError) as error:
            warn(f"the journal could not note that this command's changes are not kept: {describe(error)}")

    def note_denial(self, denial: Verdict) -> None:
        self._refusals.append(denial)

    def _follow(self) -> None:
        """For `log --follow`, and so that a command that runs for days stays within the journal's bounds."""
        while not self._has_ended.wait(_INTAKE_SECONDS):
            with suppress(OSError, ValueError):  # they stay pending, and `end` tells
                self._ledger.catch_up()
                if self._refusals:
                    self._record_refusals()

    def _record_refusals(self) -> None:
        with self._recording:
            while self._refusals:
                if (denial := self._refusals.popleft()).kind != "set aside":  # those can be undone
                    self._ledger.refusal(self._source, denial, self._secrets)
            set_aside.take_in(self._store, self._ledger.aside_store)

    def end(self, ending: "Ending | None") -> None:
        self._has_ended.set()
        try:
            self._ledger.catch_up()
            with self._store.database.writing() as sql:
                self._store.update(sql, self._entry, note=_note_on(ending))
            self._record_refusals()
            self._note_the_damage()
        except (OSError, ValueError) as error:
            warn(f"a command's end was not recorded: {describe(error)}")

    def outcome(self) -> "Outcome | None":
        """Once it has ended. None if its changes were not kept."""
        from pathguard.journal.outcome import outcome_of

        return outcome_of(self._store, self._entry) if self._has_broker else None

    def set_aside(self) -> dict[str, set_aside.Offer]:
        return set_aside.since(self._store, self._ledger.aside_store, self._entry)

    def _note_the_damage(self) -> None:
        totals = """SELECT total(destroyed * NOT undone), total(dropped), total(denied), max(id)
            FROM entries NOT INDEXED WHERE id >= ?1 AND kind = 'command' AND (id = ?1 OR subject = ?1)"""
        with self._store.database.reading() as sql:
            destroyed, dropped, denied, last = sql.execute(totals, (self._entry,)).fetchone()
        if dropped:
            self.notices.append(f"the journal had no room for {dropped:,.0f} changes to build output")
        if denied:
            self.notices.append("this command changed denied files, which the journal never keeps")
        start = self._entry
        # Its entries may each count the same file.
        if destroyed >= MANY_FILES and last != start and (outcome := self.outcome()):
            start, destroyed = outcome.entry, outcome.destroyed
        if destroyed >= MANY_FILES:
            self.notices.append(
                f"this command removed or overwrote {destroyed:,.0f} files. "
                f"To go back to before it, the user can run: pathguard rewind {start}"
            )


def without(secrets: Sequence[str], text: str) -> str:
    for secret in secrets:
        text = text.replace(secret, "...")
    return text


def _note_on(ending: "Ending | None") -> str:
    if ending is None or ending.timed_out:
        return "timed out" if ending else "not run to its end"
    return f"exit {ending.returncode}" if ending.returncode >= 0 else f"signal {-ending.returncode}"
