"""Keeping a survey of the home folder for as long as all that it looked at stays the same."""

import os
from _pickle import dumps, loads
from contextlib import suppress
from typing import NamedTuple

from pathguard.base import state
from pathguard.base.ctimes import stamp_of
from pathguard.sandbox.view.home.model import Home, Situation

FORMAT = 1


def _presence(path: str) -> object:
    """For a folder whose contents change all day, and do not matter."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mode


class Disk:
    """The survey's only way to look, so that nothing is looked at without being noted first."""

    def __init__(self) -> None:
        self._presences: dict[str, object] = {}
        self._stamps: dict[str, object] = {}

    def exists(self, path: str) -> bool:
        return self._presences.setdefault(path, _presence(path)) is not None

    def is_folder(self, path: str) -> bool:
        return self.exists(path) and os.path.isdir(path)

    def is_program(self, path: str) -> bool:
        return self.exists(path) and os.path.isfile(path) and os.access(path, os.X_OK)

    def depend_on_contents(self, path: str) -> bool:
        """Returns whether it exists."""
        return self._stamps.setdefault(path, stamp_of(path)) is not None

    def names_in(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(folder)) if self.depend_on_contents(folder) else []
        except OSError:
            return []

    def condense(self) -> None:
        """Most of the table's paths are missing. One missing folder, or its parent's ctime, covers many."""
        for notes in (self._stamps, self._presences):
            for path in [
                path for path, found in notes.items() if found is None and not os.path.lexists(path)
            ]:
                del notes[path]
                while not os.path.lexists(parent := os.path.dirname(path)) and parent:
                    path = parent
                if self._stamps.get(parent) is None:
                    self._presences[path] = None

    def is_unchanged(self) -> bool:
        return all(stamp_of(path) == stamp for path, stamp in self._stamps.items()) and all(
            _presence(path) == presence for path, presence in self._presences.items()
        )


class _Entry(NamedTuple):
    key: str
    disk: Disk
    home: Home


class Memo:
    """`file` lies in the project's state, where no command can write."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._entry: _Entry | None = None

    def home(self, situation: Situation) -> Home:
        # A digest, since the situation holds credentials. Another installation may survey differently.
        key = state.digest((situation, stamp_of(__file__), os.geteuid()))
        entry = self._entry if self._entry and self._entry.key == key else self._stored(key)
        if entry is None or not entry.disk.is_unchanged():
            from pathguard.sandbox.view.home.survey import survey

            disk = Disk()
            entry = _Entry(key, disk, survey(situation, disk))
            disk.condense()
            with suppress(OSError):  # the next start is slower, and no less safe
                state.store(self._file, FORMAT, (key, dumps(entry)))
        self._entry = entry
        return entry.home

    def _stored(self, key: str) -> _Entry | None:
        match state.load(self._file, FORMAT):
            case (stored_key, bytes(data)) if stored_key == key:
                with suppress(Exception):  # its classes have changed since
                    entry: _Entry = loads(data)
                    return entry
        return None
