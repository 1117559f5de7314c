"""Setting aside what must not stay in the project. It is kept, since the user may have made it."""

import errno
import os
import stat
import time
from collections.abc import Iterator

from pathguard.guard import beneath
from pathguard.sandbox.host import parent_of, read_entry

FORMAT = 1
_LARGEST_SHOWN = 1024 * 1024


class Shelf:
    """Each thing gets a folder in `aside/`, holding it as `item` and its origin in `note.json`."""

    def __init__(self, state: str) -> None:
        self._folder = f"{state}/aside"
        self._in_transit: list[tuple[str, str]] = []

    def _new_slot(self, path: str) -> str:
        import json

        slot = f"{self._folder}/{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}"
        os.makedirs(slot, mode=0o700)
        with open(f"{slot}/note.json", "w") as note:
            json.dump({"version": FORMAT, "path": path, "time": time.time()}, note)
        return f"{slot}/item"

    def take(self, path: str) -> str:
        """Move an entry away, and return where it is kept."""
        with parent_of(path, changing=True) as (parent, name):
            os.lstat(name, dir_fd=parent)
            inert = f".pathguard-aside-{os.urandom(8).hex()}"
            try:
                item = self._new_slot(path)
            except OSError:  # the state's disk is full, and the name must go all the same
                beneath.rename_entry(parent, name, parent, inert, overwrite=True)
                return f"{os.path.dirname(path)}/{inert}"
            try:
                os.rename(name, item, src_dir_fd=parent)
            except OSError as error:
                if error.errno == errno.ENOENT:
                    raise
                # On another disk it must be copied, which is safe only when the command is gone.
                beneath.rename_entry(parent, name, parent, inert, overwrite=True)
                self._in_transit.append((f"{os.path.dirname(path)}/{inert}", item))
        return item

    def slots(self) -> list[str]:
        """Those that still hold their item, oldest first."""
        names = sorted(os.listdir(self._folder)) if os.path.isdir(self._folder) else []
        return [name for name in names if os.path.lexists(f"{self._folder}/{name}/item")]

    def origin(self, slot: str, *, may_be_empty: bool = False) -> str | None:
        import json

        try:
            with open(f"{self._folder}/{slot}/note.json") as file:
                note = json.load(file)
            is_there = may_be_empty or os.path.lexists(f"{self._folder}/{slot}/item")
            return str(note["path"]) if note["version"] == FORMAT and is_there else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def contents(self, slot: str) -> Iterator[tuple[str, int, bytes]]:
        """The original path, mode and bytes of each small file and each link in a slot."""
        item, origin = f"{self._folder}/{slot}/item", self.origin(slot)
        paths = [item] if origin else []
        for path in paths:
            status, data = read_entry(path, _LARGEST_SHOWN)
            if stat.S_ISDIR(status.st_mode):
                paths += sorted(f"{path}/{name}" for name in os.listdir(path))
            elif data is not None:
                yield f"{origin}{path[len(item) :]}", status.st_mode, data

    def put_back(self, slot: str, path: str) -> None:
        import shutil

        with parent_of(path, changing=True) as (parent, name):
            shutil.move(f"{self._folder}/{slot}/item", f"/proc/self/fd/{parent}/{name}")

    def keep_copy(self, path: str, data: bytes) -> str:
        item = self._new_slot(path)
        with open(item, "xb") as file:
            file.write(data)
        return item

    def finish(self) -> list[str]:
        """Fetch what was only renamed. Returns the paths that have to stay in the project."""
        stuck = []
        while self._in_transit:
            import shutil

            path, item = self._in_transit.pop()
            try:
                with parent_of(path, changing=True) as (parent, name):
                    shutil.move(f"/proc/self/fd/{parent}/{name}", item)
            except (OSError, beneath.Changed):
                if os.path.lexists(path):
                    stuck.append(path)
        return stuck
