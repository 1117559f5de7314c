"""The policy and the survey, compiled to plain data that a backend carries out."""

import os
import stat
from collections import defaultdict
from collections.abc import Container, Iterable
from typing import NamedTuple

from pathguard.base.display import quoted
from pathguard.base.paths import contains, upward
from pathguard.policy import commands
from pathguard.policy.commands import Kind
from pathguard.policy.layers import Root
from pathguard.policy.rules import Rules
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.hostfiles import bound_socket_names
from pathguard.sandbox.protocol import Cover, CoverType
from pathguard.sandbox.view.gitsettings import SystemConfig
from pathguard.sandbox.view.granted import Granted
from pathguard.sandbox.view.standins import StandIn
from pathguard.sandbox.view.survey import Listings, kind_at
from pathguard.sandbox.view.system import Surroundings

MASKS = (CoverType.EMPTY, CoverType.UNREADABLE, CoverType.STAND_IN)
# What is locked when there is no broker. Git must be able to replace its HEAD.
_LOCKED = frozenset(
    {Kind.READ_ONLY, Kind.PROTECTED, Kind.GIT_CONFIG, Kind.GIT_POINTER, Kind.GIT_COMMONDIR, Kind.GIT_GITDIR}
)


class Plan(NamedTuple):
    surroundings: Surroundings
    tops: list[str]  # the outermost roots, and their git folders outside
    writable: list[str]  # the folders in which changes are allowed
    secrets: list[str]  # the denied names in the tops
    covers: list[Cover]  # outermost first
    git: SystemConfig
    why_no_broker: str | None
    files: list[Root]  # granted one by one, outside the tops
    granted: Granted
    links: dict[str, str]  # outside the tops, with their targets
    env_files: list[StandIn]
    committed: dict[str, tuple[int, int]]  # the env files that git shows anyway, with their times and sizes
    given: dict[str, str]  # the variables that the policy passes or sets
    enclosure: bytes | None  # if the command is an agent, what tells pathguard's own programs inside so

    @property
    def has_broker(self) -> bool:
        """Then the tops are read-only, and no cover is a lock."""
        return self.why_no_broker is None

    def holds(self, path: str) -> bool:
        return any(contains(top, path) for top in self.tops)

    def to_show(self, files: Iterable[StandIn]) -> list[StandIn]:
        """Those of the home's stand-ins that no mask and no root takes the place of."""
        secrets = self.surroundings.secrets
        return [file for file in files if file.path not in secrets and not self.holds(file.path)]


def tops_of(rules: Rules, git_folders: list[str]) -> list[str]:
    tops: list[str] = []
    for path in sorted(rules.roots, key=len):
        if rules.place(path, True).denied:
            raise SandboxError(f"The root {quoted(path)} is itself denied, so no command can run in it.")
        if not any(contains(outer, path) for outer in tops):
            if not os.path.isdir(path) or os.path.realpath(path) != path:
                raise SandboxError(f"The root {quoted(path)} has been moved or removed, so nothing was run.")
            _require_readable(path)
            tops.append(path)
    return tops + git_folders


def _require_readable(root: str) -> None:
    """A command has no capabilities, so even root reads only what the modes allow."""
    status = os.stat(root)
    is_open = status.st_mode & stat.S_IXOTH or (
        status.st_gid in (os.getegid(), *os.getgroups()) and status.st_mode & stat.S_IXGRP
    )
    if os.geteuid() == 0 and status.st_uid != 0 and not is_open:
        raise SandboxError(
            f"The root {quoted(root)} is closed to all but its owner, and in the sandbox that holds for "
            f"root too. Run pathguard as its owner (user {status.st_uid}), or open it with chmod o+rx."
        )


def by_kind(rules: Rules, listings: Listings) -> defaultdict[Kind, list[str]]:
    paths = defaultdict[Kind, list[str]](list)
    for path, mode in listings.found().items():
        paths[kind_at(rules, path, mode)[0]].append(path)
    return paths


def masks_for(
    secrets: list[str], listings: Listings, tracked: Container[str], granted: Granted
) -> list[Cover]:
    found = listings.found()
    special = [path for path, mode in found.items() if stat.S_ISFIFO(mode)]
    # A read-only mount does not stop `connect`. A command's own sockets, and stale ones, stay as they are.
    host_sockets = bound_socket_names() if special else set()
    unreadable = [
        *listings.unreadable(),
        *(path for path in special if os.path.basename(path) in host_sockets and path not in granted.sockets),
    ]
    # Not one that is tracked, or git would commit the emptiness.
    empty = {
        path for path in secrets if may_read_as_empty(path, stat.S_ISDIR(found[path])) and path not in tracked
    }
    return [
        Cover(path, CoverType.EMPTY if path in empty else CoverType.UNREADABLE)
        for path in secrets + unreadable
    ]


def may_read_as_empty(path: str, is_folder: bool) -> bool:
    """So that `load_dotenv()` and test discovery do not crash."""
    return is_folder or commands.is_env_file(os.path.basename(path))


def locks_for(rules: Rules, tops: list[str], listings: Listings) -> list[Cover]:
    locked = [top for top in tops if kind_at(rules, top, stat.S_IFDIR)[0] in _LOCKED]
    locked += [path for path in rules.pointed.unseen_worktrees if any(contains(top, path) for top in tops)]
    unlocked = []
    for path, mode in listings.found().items():
        kind, place = kind_at(rules, path, mode)
        is_hooks_or_link = place.git_folder and (place.name == "hooks" or stat.S_ISLNK(mode))
        if kind in _LOCKED or is_hooks_or_link or (kind is Kind.GIT_UNKNOWN and not stat.S_ISDIR(mode)):
            locked.append(path)
        elif kind is Kind.ORDINARY and stat.S_ISDIR(mode):
            unlocked.append(path)
    return [Cover(path, CoverType.LOCK) for path in locked] + [
        Cover(path, CoverType.UNLOCK) for path in unlocked
    ]


def in_order(covers: Iterable[Cover]) -> list[Cover]:
    """Outermost first, one for each name, and none below a mask."""
    kinds = dict(covers)
    hidden = {path for path, kind in kinds.items() if kind in MASKS}
    shown = (path for path in kinds if not hidden or hidden.isdisjoint(upward(path)[1:]))
    return [Cover(path, kinds[path]) for path in sorted(shown, key=lambda path: path.count("/"))]
