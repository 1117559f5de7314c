"""Which guarded files a command made. Those it may change and remove, unlike the user's."""

import os
import stat

from pathguard.base.linux import Identity, identity_of
from pathguard.sandbox.broker.names import Target


class Made:
    """Protected names, a root's `.git` and git's locks, remembered for later commands too.

    Each has an empty file in the state folder, named for its identity. The user's edit of a protected
    file changes its time, which makes it theirs.
    """

    def __init__(self, state: str) -> None:
        self._folder = f"{state}/made"

    def add(self, target: Target, *, is_editable: bool = False) -> None:
        os.close(os.open(self._records(target)[is_editable], os.O_WRONLY | os.O_CREAT, 0o600))

    def has(self, target: Target) -> bool:
        return bool(target.mode) and any(map(os.path.exists, self._records(target)))

    def forget(self, target: Target) -> None:
        for record in filter(os.path.exists, self._records(target)):
            os.remove(record)

    def _records(self, target: Target) -> tuple[str, str]:
        identity = identity_of(target.parent, target.name)
        modified = os.lstat(target.name, dir_fd=target.parent).st_mtime_ns
        return f"{self._folder}/{identity}-{modified}", f"{self._folder}/{identity}"


class NewSecrets:
    """The denied names that this command made. It knows what they hold, so they need no mask."""

    def __init__(self) -> None:
        self._stamps: dict[Identity, tuple[int, int] | None] = {}

    def add(self, parent: int, name: str, *, is_staged: bool) -> None:
        """Only the broker writes to a staged file, so any later change is the user's: a real key, perhaps."""
        self._stamps[identity_of(parent, name)] = _stamp(parent, name) if is_staged else None

    def has(self, parent: int, name: str) -> bool:
        return bool(self._stamps) and self._stamps.get(identity_of(parent, name), ()) in (
            None,
            _stamp(parent, name),
        )

    def has_all_of(self, target: Target) -> bool:
        if not self.has(target.parent, target.name):
            return False
        below = os.fwalk(target.name, dir_fd=target.parent) if stat.S_ISDIR(target.mode) else ()
        return all(self.has(parent, name) for _, folders, files, parent in below for name in folders + files)


def _stamp(parent: int, name: str) -> tuple[int, int]:
    status = os.lstat(name, dir_fd=parent)
    return status.st_mtime_ns, status.st_size
