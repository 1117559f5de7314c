"""Giving a file its own inode before a change in place, if it has a name that no command may change.

pnpm and uv link a project's packages to the user's store, so a write there would reach every other project.
"""

import errno
import os
import stat

from pathguard.guard.beneath import Changed, failure
from pathguard.policy.commands import Kind
from pathguard.policy.defaults import DEPENDENCY_TREES
from pathguard.sandbox import refusals
from pathguard.sandbox.broker.hardlinks import HardLinks
from pathguard.sandbox.broker.judge import Judge, open_to_read
from pathguard.sandbox.broker.names import Names, Target
from pathguard.sandbox.hostfiles import copy_as

_PACKAGE_FOLDERS = DEPENDENCY_TREES | {"site-packages"}


def unshare(target: Target, names: Names, judge: Judge) -> None:
    if not stat.S_ISREG(target.mode) or target.is_set_aside:
        return
    if target.pinned is not None:
        status = os.fstat(target.pinned)
        if status.st_nlink and _reaches_further(
            status, names, judge
        ):  # its own name has gone, so it cannot be copied
            raise failure(errno.EACCES)
        return
    status = os.lstat(target.name, dir_fd=target.parent)
    if status.st_nlink == 1:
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
    return (
        sum(kind not in (Kind.READ_ONLY, Kind.DENIED, Kind.PROTECTED, Kind.GIT_HOOK) for kind in kinds)
        < status.st_nlink
    )


def _replace_with_a_copy(target: Target) -> None:
    name = f".pathguard-{os.urandom(8).hex()}"
    with open_to_read(target) as old:
        copy_as(old, target.parent, name)
        try:
            if not os.path.samestat(os.fstat(old), os.lstat(target.name, dir_fd=target.parent)):
                raise Changed
            os.rename(name, target.name, src_dir_fd=target.parent, dst_dir_fd=target.parent)
        except BaseException:
            os.unlink(name, dir_fd=target.parent)
            raise
