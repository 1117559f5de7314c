"""Giving a file its own inode before a change in place, if it has a name that no command may freely change.

pnpm and uv link a project's packages to the user's store, so a write there would reach every other project.
"""

import errno
import os
import stat
from collections.abc import Callable

from pathguard.guard import atomic
from pathguard.guard.beneath import Changed, failure
from pathguard.policy.commands import FREELY_WRITTEN
from pathguard.policy.defaults import DEPENDENCY_TREES
from pathguard.sandbox import refusals
from pathguard.sandbox.broker.hardlinks import HardLinks
from pathguard.sandbox.broker.judge import Judge, open_to_read
from pathguard.sandbox.broker.names import Names, Target

_PACKAGE_FOLDERS = DEPENDENCY_TREES | {"site-packages"}


# Whether a change may reach the other names of a file with this status.
MayShare = Callable[[os.stat_result], bool]


def never(_: os.stat_result) -> bool:
    return False


def unshare(target: Target, names: Names, judge: Judge, may_share: MayShare = never) -> None:
    if not stat.S_ISREG(target.mode) or target.is_set_aside:
        return
    if target.pinned is not None:
        status = os.fstat(target.pinned)
        if status.st_nlink and not may_share(status) and _reaches_further(status, names, judge):
            raise failure(errno.EACCES)  # its own name has gone, so it cannot be copied
        return
    status = os.lstat(target.name, dir_fd=target.parent)
    if status.st_nlink == 1 or may_share(status):
        return
    # Among packages that is the rule, and the search would take long.
    is_package = (
        not _PACKAGE_FOLDERS.isdisjoint(target.path.split("/"))
        or "/objects/" in target.path.partition("/.git/")[2]
    )
    if is_package or _reaches_further(status, names, judge):
        _replace_with_a_copy(target)
        if not is_package:
            judge.report(refusals.unshared(judge.classify(target, False)[1]))


def _reaches_further(status: os.stat_result, names: Names, judge: Judge) -> bool:
    kinds = [judge.classify(name, False)[0] for name in HardLinks(names).names_of(status)]
    return sum(kind in FREELY_WRITTEN for kind in kinds) < status.st_nlink


def _replace_with_a_copy(target: Target) -> None:
    def fill(copy: int) -> None:
        while os.sendfile(copy, old, None, 1 << 30):
            pass
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))

    def require_the_same_file() -> None:
        if not os.path.samestat(status, os.lstat(name, dir_fd=parent)):
            raise Changed

    parent, name = target.parent, target.name
    with open_to_read(target) as old:
        status = os.fstat(old)
        atomic.put(
            parent, name, fill, status, overwrite=True, last_check=require_the_same_file, durable=False
        )
