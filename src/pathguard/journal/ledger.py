"""A project's open journal, as the tools and commands write to it."""

import fcntl
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pathguard.base.display import describe, notify
from pathguard.guard.beneath import Owned
from pathguard.guard.gate import Gate
from pathguard.guard.locks import WAIT_SECONDS, acquire
from pathguard.guard.refusal import Denied, Verdict
from pathguard.journal import shelved
from pathguard.journal.database import Database
from pathguard.journal.errors import JournalError
from pathguard.journal.store import Store
from pathguard.sandbox.shelf import Shelf
from pathguard.sandbox.state.lease import Lease
from pathguard.sandbox.view.environment import passed_variables

if TYPE_CHECKING:
    from pathguard.sandbox.completed import Completed
    from pathguard.sandbox.session import Ending

MAX_BYTES = 1 << 30
MAX_SECONDS = 30 * 86400
_SHORTEST_SECRET = 6
_ASSIGNMENT = r"""(?<![\w-])([A-Z_][A-Z0-9_]*)=(?:'[^']*'|"[^"]*"|[^\s'";&|])+"""


class Ledger:
    def __init__(self, gate: Gate, max_bytes: int = MAX_BYTES, max_seconds: float = MAX_SECONDS) -> None:
        try:
            self._lease = Lease(gate)
            self._folder = self._lease.folder
        except OSError as error:
            cure = "Set XDG_STATE_HOME to a folder that you can write."
            raise JournalError(f"The journal has nowhere to live ({describe(error)}). {cure}") from None
        self.gate = gate
        self._secrets: dict[int, list[str]] = {}  # of each running command
        self.shelf = Shelf(self._folder, gate.project)
        self.store = Store(Database(f"{self._folder}/journal.sqlite"), gate.project, max_bytes, max_seconds)
        try:
            self._recover_unless_busy()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Ledger":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.store.database.close()
        self._lease.close()

    def _open_lock(self) -> Owned:
        try:
            return Owned(os.open(f"{self._folder}/journal.lock", os.O_RDWR | os.O_CREAT, 0o600))
        except OSError as error:
            raise JournalError(f"The journal cannot be locked: {describe(error)}") from None

    def _recover(self) -> None:
        if self.store.unfinished():
            from pathguard.journal.recovery import recover

            recover(self.gate, self.store)

    def _recover_unless_busy(self) -> None:
        with self._open_lock() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return  # whoever holds it has done this
            self._recover()

    @contextmanager
    def turn(self, checkpoint: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Changes take turns, across processes, so that the journal's order is the order on disk."""
        with self._open_lock() as lock:
            if not acquire(lock, time.monotonic() + WAIT_SECONDS, checkpoint):
                raise JournalError(
                    "The journal's file system has no locks. Move XDG_STATE_HOME to a local disk."
                )
            self._recover()
            yield

    def refusal(self, source: str, refusal: Denied | Verdict, secrets: Sequence[str] = ()) -> None:
        """The refusal stands whether or not it can be recorded."""
        try:
            if isinstance(refusal, Denied):
                message, path = str(refusal), self.gate.run(Gate.resolve, refusal.filename, "always").path
            else:
                message, path = refusal.message, refusal.path
            rule = refusal.rule or refusal.reason
            message, path = _without(secrets, message), _without(secrets, path)
            self.store.record("refusal", source, message, rule=rule, path=path if path[:1] == "/" else None)
        except (OSError, ValueError) as error:
            notify(f"a refusal was not recorded: {describe(error)}")

    def command_started(self, source: str, command: str, assigned: Iterable[str]) -> int:
        """A command line can spell out a variable's value, which the journal must not hold."""
        passed = passed_variables(self.gate.layers.listed("env")).values()
        values = {value for value in (*assigned, *passed) if len(value) >= _SHORTEST_SECRET}
        values |= {value.replace("'", "'\"'\"'") for value in values}  # as `shlex` quotes them
        secrets = sorted(values, key=len, reverse=True)
        entry = self.store.record(
            "command", source, re.sub(_ASSIGNMENT, r"\1=...", _without(secrets, command))
        )
        self._secrets[entry] = secrets
        return entry

    def command_ended(self, entry: int, source: str, ending: "Ending | Completed | None") -> None:
        """`ending` is None if the sandbox refused or failed."""
        secrets = self._secrets.pop(entry, [])
        try:
            with self.store.database.writing() as sql:
                self.store.update(sql, entry, note=_outcome(ending))
            for denial in ending.denials if ending else ():
                if denial.kind != "set aside":  # those get an entry that can be undone
                    self.refusal(source, denial, secrets)
            shelved.take_in(self.store, self.shelf)
        except (OSError, ValueError) as error:
            notify(f"a command's end was not recorded: {describe(error)}")


def _without(secrets: Sequence[str], text: str) -> str:
    for secret in secrets:
        text = text.replace(secret, "...")
    return text


def _outcome(ending: "Ending | Completed | None") -> str:
    if ending is None or ending.timed_out:
        return "timed out" if ending else "not run to its end"
    return f"exit {ending.returncode}" if ending.returncode >= 0 else f"signal {-ending.returncode}"
