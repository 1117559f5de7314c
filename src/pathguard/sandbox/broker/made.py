"""Which guarded files a command made. Those it may change and remove, unlike the user's."""

import os
import stat

from pathguard.base.linux import Identity, identity_of
from pathguard.guard.beneath import LIST, READ, Owned, open_entry
from pathguard.guard.tree import Descent, traverse
from pathguard.policy.rules import Place
from pathguard.sandbox import leases
from pathguard.sandbox.broker.names import Target


class Made:
    """Protected names, denied files, a root's `.git` and git's locks, remembered for later commands.

    Each has an empty file in the state folder, named for its identity. The user's edit of such a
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
    """The denied names that this command made. It knows what they hold, so they need no mask.

    Once it has closed a file, any change is the user's: a real key, perhaps. That makes the file theirs.
    """

    def __init__(self) -> None:
        self.paths: set[str] = set()
        self._stamps: dict[Identity, tuple[int, int] | None] = {}  # None while the command may be writing

    def add(self, target: Target, *, is_staged: bool) -> None:
        _, parent, name = target[:3]
        self._stamps[identity_of(parent, name)] = _stamp(parent, name) if is_staged else None
        self.paths.add(target.path)

    def adopt(self, target: Target, stamp: tuple[int, int]) -> None:
        """A file that git shows anyway, for as long as it has this time and size."""
        self._stamps[identity_of(target.parent, target.name)] = stamp

    def has(self, parent: int, name: str) -> bool:
        if not self._stamps or (identity := identity_of(parent, name)) not in self._stamps:
            return False
        if self._stamps[identity] is None and _is_closed_file(parent, name):
            self._stamps[identity] = _stamp(parent, name)
        return self._stamps[identity] in (None, _stamp(parent, name))

    def has_all_of(self, target: Target, place: Place) -> bool:
        if not self.has(target.parent, target.name):
            return False
        if not stat.S_ISDIR(target.mode):
            return True
        with Descent(open_entry(target.parent, target.name, LIST)) as descent:
            folders = (each for each in traverse(descent, place, into_denied=True) if not each.leaving)
            return all(self.has(each.descriptor, name) for each in folders for name, _ in each.entries())


def _is_closed_file(parent: int, name: str) -> bool:
    if not stat.S_ISREG(os.lstat(name, dir_fd=parent).st_mode):
        return False
    try:
        with Owned(open_entry(parent, name, READ)) as file:
            return not leases.has_writers(file)
    except (PermissionError, BlockingIOError):
        return False


def _stamp(parent: int, name: str) -> tuple[int, int]:
    status = os.lstat(name, dir_fd=parent)
    return status.st_mtime_ns, status.st_size
