"""A command's new protected names, which it writes straight into the store of what is set aside.

A folder is also made in the project, empty, since programs enter a folder that they have made. It is taken
away again when the command ends, unless something has come to lie in it.
"""

import errno
import os
import stat

from pathguard.base.paths import contains, upward
from pathguard.guard import beneath
from pathguard.guard.beneath import SEARCH, Changed, Owned, failure
from pathguard.sandbox import refusals
from pathguard.sandbox.aside_store import ITEM, AsideStore
from pathguard.sandbox.broker.judge import Judge, Refusal
from pathguard.sandbox.broker.names import Names, Target
from pathguard.sandbox.broker.recorder import Recorder

MAX_SET_ASIDE = 1000


class Aside:
    def __init__(self, aside_store: AsideStore, names: Names, judge: Judge, recorder: Recorder) -> None:
        self.crossed: set[str] = set()  # the user's files that git believes it has removed
        self.added_by_git: set[str] = set()  # and those that it believes it has added
        self._aside_store = aside_store
        self._names = names
        self._judge = judge
        self._recorder = recorder
        self._slots: dict[str, str] = {}  # by the outermost path that each stands in for
        self._announced: set[str] = set()
        self._empty_folders: list[str] = []
        self._count = 0

    def find(self, path: str) -> Target | None:
        """The stand-in for a name, whether or not it exists, if the folder for it does."""
        origin = self._origin_of(path) if self._slots else None
        if origin is None:
            return None
        folder, _, name = f"{ITEM}{path[len(origin) :]}".rpartition("/")
        try:
            with Owned(os.open(self._slots[origin], SEARCH)) as slot:
                parent = self._names.hold(beneath.open_name(slot, os.fsencode(folder or "."), SEARCH))
        except (FileNotFoundError, NotADirectoryError, Changed):
            return None
        status = beneath.lstat_entry(parent, name)
        if status is None and path == origin and self._slots[origin] in self._announced:
            return None  # the user has put it back, and the journal is done with that slot
        return Target(path, parent, name, status.st_mode if status else 0, is_set_aside=True)

    def holds(self, stored_path: str) -> bool:
        """Whether this command has put it there. The store also holds others' files, and the user's."""
        return any(contains(f"{slot}/{ITEM}", stored_path) for slot in self._slots.values())

    def _origin_of(self, path: str) -> str | None:
        return next((folder for folder in upward(path) if folder in self._slots), None)

    def stand_in(self, path: str, *, is_fresh: bool = True) -> Target:
        """Where to write what is meant for `path`. With `is_fresh`, nothing is there."""
        if (found := self.find(path)) is None:
            if self._count >= MAX_SET_ASIDE:
                self._judge.report(refusals.too_many_set_aside(MAX_SET_ASIDE))
                raise failure(errno.EDQUOT)
            self._count += 1
            self._slots[path] = self._aside_store.new_slot()
            found = self.find(path)
            assert found
        if found.mode and is_fresh and not stat.S_ISDIR(found.mode):
            os.unlink(found.name, dir_fd=found.parent)
            return found._replace(mode=0)
        return found

    def mirror_folder(self, path: str) -> None:
        self._empty_folders.append(path)
        if not (found := self.stand_in(path)).mode:
            os.mkdir(found.name, dir_fd=found.parent)

    def announce(self, path: str, cause: str | None = None) -> None:
        """Make the slot known to the journal and the user. Until now it could still have been emptied."""
        origin = self._origin_of(path)
        if origin is not None and (slot := self._slots[origin]) not in self._announced:
            self._announced.add(slot)
            place = self._judge.live.rules.place(origin, origin != path)
            try:
                self._aside_store.label(slot, origin)
            except OSError as error:
                self._judge.report(refusals.not_kept(place, cause, error))
            else:
                verdict = refusals.set_aside(place, f"{slot}/{ITEM}", cause, origin in self.crossed)
                self._judge.report(refusals.missed_by_git(verdict) if path in self.added_by_git else verdict)
        self.crossed.discard(path)
        self.added_by_git.discard(path)

    def follow_move(self, old: str, new: str) -> None:
        """A clone is often made under one name, and then given another."""
        self._empty_folders = [
            new + path[len(old) :] if contains(old, path) else path for path in self._empty_folders
        ]
        for origin in [origin for origin in self._slots if contains(old, origin)]:
            slot = self._slots[new + origin[len(old) :]] = self._slots.pop(origin)
            if slot in self._announced:
                self._aside_store.label(slot, new + origin[len(old) :])

    def finish(self) -> None:
        for path in reversed(self._empty_folders):
            if not self._take_away(path) and (mirror := self.find(path)):
                try:
                    os.rmdir(mirror.name, dir_fd=mirror.parent)
                except OSError:
                    pass  # it holds what was set aside
            self._names.release()
        for origin, slot in self._slots.items():
            if os.path.lexists(f"{slot}/{ITEM}"):
                self.announce(origin)
            elif slot not in self._announced:
                os.rmdir(slot)
        for path in sorted(self.crossed):
            self._judge.report(refusals.kept_from_git(self._judge.live.rules.place(path, False)))

    def _take_away(self, path: str) -> bool:
        try:
            folder = self._names.at(path)
            if self._judge.made.has(folder) and not os.listdir(self._names.pin(folder)):
                self._judge.made.forget(folder)
                with self._recorder.removing(folder):
                    os.rmdir(folder.name, dir_fd=folder.parent)
                return True
        except (Refusal, OSError, Changed):
            pass  # the command or the user has removed it, or put it to use
        return False
