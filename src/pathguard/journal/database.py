"""The SQLite file: opening it, migrating it, and its errors."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pathguard.base.display import describe, quoted
from pathguard.journal.errors import JournalError
from pathguard.journal.schema import APPLICATION, FORMAT, MIGRATIONS

BUSY_SECONDS = 10
_CURES = {
    "SQLITE_BUSY": "Another process keeps it locked; try again when that has finished.",
    "SQLITE_FULL": "Free some space on its disk.",
    "SQLITE_CORRUPT": "It is damaged. Move it away, and a new one is started.",
    "SQLITE_NOTADB": "It is damaged. Move it away, and a new one is started.",
}


class Database:
    """One connection, which threads take in turn."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._is_closed = False
        with self._explained(sqlite3.Error, OSError):
            if not os.path.exists(path):  # closing a second descriptor would drop SQLite's locks
                os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
            self._connection = sqlite3.connect(
                path, BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                self._prepare()
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._connection.close()

    def _prepare(self) -> None:
        if self._format() < FORMAT:
            self._use_write_ahead_log()
            with self.writing() as sql:  # another process may have been first
                for migration in MIGRATIONS[self._format() :]:
                    for statement in migration:
                        sql.execute(statement)
                sql.execute(f"PRAGMA user_version = {FORMAT}")
        self._connection.execute("PRAGMA foreign_keys = ON")
        self._connection.execute(f"PRAGMA journal_size_limit = {16 << 20}")

    def _format(self) -> int:
        """0 for an empty database."""
        application, version, tables = self._connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not tables and not version:
            return 0
        if version > FORMAT:
            raise JournalError(
                f"The journal {quoted(self.path)} has format {version}, from a newer pathguard. "
                f"This one reads format {FORMAT}: upgrade it."
            )
        if application != APPLICATION or version < 1:
            raise JournalError(f"{quoted(self.path)} is not a pathguard journal. Move it away.")
        return int(version)

    def _use_write_ahead_log(self) -> None:
        """This one statement does not wait for a lock by itself, and two processes can start together."""
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    @contextmanager
    def _explained(self, *kinds: type[Exception]) -> Iterator[None]:
        try:
            yield
        except JournalError:
            raise
        except kinds as error:
            name = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
            cure = _CURES.get(name, "Check that its folder can be written and that its disk has room.")
            raise JournalError(
                f"The journal {quoted(self.path)} cannot be used: {describe(error)}. {cure}"
            ) from None

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained(sqlite3.Error):
            if self._is_closed:
                raise ValueError("the journal is closed")
            yield self._connection

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction. Any commit survives a crash of the process; a `durable` one, of the machine."""
        with self.reading() as sql:
            sql.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            sql.execute("BEGIN IMMEDIATE")
            with sql:
                yield sql

    @contextmanager
    def scratch(self) -> Iterator[sqlite3.Connection]:
        """One transaction that writes only temporary tables, and so keeps no other process waiting."""
        with self.reading() as sql:
            sql.execute("BEGIN")
            with sql:
                yield sql
