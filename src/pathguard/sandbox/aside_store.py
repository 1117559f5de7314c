"""Where things are kept that must not lie in the project, until the user asks for them."""

import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from pathguard.base.display import describe
from pathguard.base.notices import warn
from pathguard.base.paths import contains
from pathguard.base.settings_files import read_or_empty
from pathguard.base.state import digest
from pathguard.guard.beneath import READ
from pathguard.sandbox.hostfiles import parent_of, read_entry

FORMAT = 1
ITEM = "item"
_SHOWN = "shown"
_LARGEST_SHOWN = 1024 * 1024
_Entry = tuple[str, int, bytes | None]  # with its mode


class ChangedSinceShown(Exception):
    """A running command can still write what it has had set aside, also after the user has read that."""


class AsideStore:
    """Each thing gets a slot: a folder in `aside/`, holding it as `item` and its origin in `note.json`."""

    def __init__(self, state: str, project: str) -> None:
        self._folder = f"{state}/aside"
        self._project = project

    def new_slot(self) -> str:
        """Its folder. Nothing shows it until it has a label."""
        slot = f"{self._folder}/{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}"
        for folder in (self._folder, slot):
            os.makedirs(folder, exist_ok=True)
            os.chmod(folder, 0o700)  # whatever the umask, which in the broker is a command's
        return slot

    def label(self, slot: str, path: str) -> None:
        import json

        with open(f"{slot}/note.json", "w") as note:
            os.fchmod(note.fileno(), 0o600)
            json.dump({"version": FORMAT, "path": path, "time": time.time(), "project": self._project}, note)

    def take(self, path: str) -> str:
        """Move an entry away, and return where it is kept."""
        import shutil

        with parent_of(path, changing=True) as (parent, name):
            os.lstat(name, dir_fd=parent)
            self.label(slot := self.new_slot(), path)
            shutil.move(f"/proc/self/fd/{parent}/{name}", f"{slot}/{ITEM}")
        return f"{slot}/{ITEM}"

    def slots(self) -> list[str]:
        """The names of those that still hold their item, oldest first."""
        names = sorted(os.listdir(self._folder)) if os.path.isdir(self._folder) else []
        return [name for name in names if os.path.lexists(self._item(name))]

    def _item(self, slot: str) -> str:
        return f"{self._folder}/{slot}/{ITEM}"

    def origin(self, slot: str, *, may_be_empty: bool = False) -> str | None:
        """Where it belongs, in the project as that is called now."""
        import json

        try:
            with open(f"{self._folder}/{slot}/note.json") as file:
                note = json.load(file)
            path, project = str(note["path"]), str(note.get("project", self._project))
            if note["version"] != FORMAT or not (may_be_empty or os.path.lexists(self._item(slot))):
                return None
            if not os.path.isabs(path) or b"\0" in os.fsencode(path):
                return None
        except (OSError, ValueError, KeyError, TypeError, RecursionError):
            return None
        return self._project + path[len(project) :] if contains(project, path) else path

    def contents(self, slot: str) -> list[_Entry]:
        """The original path, mode and bytes of each file and link in a slot, which are about to be shown.

        The bytes are None if it is large or unreadable.
        """
        if not (origin := self.origin(slot)):
            return []
        entries = list(_entries(item := self._item(slot)))
        shown = _digest_of(item, entries)
        try:
            with open(f"{self._folder}/{slot}/{_SHOWN}", "w") as note:
                note.write(shown)
        except OSError as error:
            warn(f"`undo` will not notice if a command changes this meanwhile: {describe(error)}")
        return [(origin + path, mode, data) for path, mode, data in entries if not stat.S_ISDIR(mode)]

    def is_in_the_way(self, slot: str, origin: str) -> bool:
        """Whether putting it back would replace something. Folders merge."""
        return any(
            os.path.lexists(path := origin + below)
            and not (stat.S_ISDIR(mode) and stat.S_ISDIR(os.lstat(path).st_mode))
            for below, mode, _ in _entries(self._item(slot))
        )

    def put_back(self, slot: str, origin: str, *, replace: bool) -> None:
        """From a copy, which no command holds open. With `replace`, what is there is set aside first."""
        import shutil

        item, private = self._item(slot), f"{self._folder}/{slot}/{os.urandom(4).hex()}"
        os.mkdir(private)
        try:
            _copy(item, copy := f"{private}/copy")
            shown = read_or_empty(f"{self._folder}/{slot}/{_SHOWN}").decode(errors="replace")
            if shown and shown != _digest_of(copy, _entries(copy)):
                raise ChangedSinceShown
            if replace:
                self.take(origin)
            with parent_of(origin, changing=True) as (parent, name):
                _copy(copy, f"/proc/self/fd/{parent}/{name}")
        finally:
            shutil.rmtree(private, ignore_errors=True)
        if stat.S_ISDIR(os.lstat(item).st_mode):
            os.rename(item, spent := f"{item}.restored")
            shutil.rmtree(spent, ignore_errors=True)
        else:
            os.remove(item)


def _copy(source: str, target: str) -> None:
    import shutil

    if stat.S_ISDIR(os.lstat(source).st_mode):
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def _entries(item: str) -> Iterator[_Entry]:
    """All that it holds, outermost first, each by its path below the item."""
    paths = [""]
    for path in paths:
        status, data = read_entry(item + path, _LARGEST_SHOWN)
        if stat.S_ISDIR(status.st_mode):
            paths += sorted(f"{path}/{name}" for name in os.listdir(item + path))
        yield path, status.st_mode, data


def _digest_of(item: str, entries: Iterable[_Entry]) -> str:
    from hashlib import file_digest

    def of_large(path: str) -> bytes | None:
        with suppress(PermissionError), open(os.open(path, READ | os.O_NOFOLLOW), "rb") as file:
            return file_digest(file, "sha256").digest()
        return None

    return digest(
        [
            (path, mode, of_large(item + path) if data is None and stat.S_ISREG(mode) else data)
            for path, mode, data in entries
        ]
    )
