"""Step three for the calls that change a mode, an owner, times or extended attributes, and for `access`."""

import errno
import os
import stat
from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

from pathguard.base.linux import AT_EMPTY_PATH, AT_SYMLINK_NOFOLLOW
from pathguard.base.paths import contains
from pathguard.guard.beneath import failure
from pathguard.guard.resolve import Follow
from pathguard.policy import commands
from pathguard.policy.commands import Change, Kind, Outcome
from pathguard.sandbox.broker.caller import DELETED
from pathguard.sandbox.broker.changes import Context
from pathguard.sandbox.broker.judge import Refusal
from pathguard.sandbox.broker.listener import Reply
from pathguard.sandbox.broker.names import Outside, Target
from pathguard.sandbox.broker.unsharing import MayShare, never, unshare
from pathguard.sandbox.hostfiles import parent_of


class Subject(NamedTuple):
    """What a call is about: a path from a folder, or with no path the open descriptor itself."""

    descriptor: int
    path: str | None = None
    flags: int = 0  # AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH


class Metadata:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._caller, self._names, self._judge, self._aside, _, self._recorder = context

    def change(
        self,
        subject: Subject,
        action: Callable[[str], object],
        *,
        new_mode: int | None = None,
        may_share: MayShare = never,
    ) -> Reply:
        """`action` gets a path that leads to the file, and no further."""
        target = self._find(subject)
        if isinstance(target, Outside):
            return self._change_outside(target, action)
        target = self._context.existing(target)
        ruling = self._judge.permit(Change.METADATA, target)
        needed = stat.S_IRUSR | (stat.S_IXUSR if stat.S_ISDIR(target.mode) else 0)
        is_closing = new_mode is not None and new_mode & needed != needed
        if is_closing and commands.must_stay_readable(ruling.place, ruling.kind):
            cause = "pathguard reads it to learn what must be protected, so its owner must keep that right."
            self._judge.refuse(Change.METADATA, ruling.kind, ruling.place, cause)
        unshare(target, self._names, self._judge, may_share)
        with nullcontext() if new_mode is None else self._recorder.changing_mode(target, new_mode):
            action(self._names.pin(target))
        self._judge.note_made(target, ruling)
        return Reply.DONE

    def _find(self, subject: Subject) -> Target | Outside:
        descriptor, path, flags = subject
        if path is None and not self._caller.rights_of(descriptor):
            raise failure(errno.EBADF)
        if path is None or (not path and flags & AT_EMPTY_PATH):
            return self._names.of_descriptor(descriptor)
        follow: Follow = "before a slash" if flags & AT_SYMLINK_NOFOLLOW else "always"
        return self._context.resolve(descriptor, path, follow)

    def _change_outside(self, outside: Outside, action: Callable[[str], object]) -> Reply:
        reply = self._context.leave_to_the_kernel(Change.METADATA, outside)
        if self._names.outside_roots.has_mounts:
            return reply
        # Landlock does not govern these calls, so a continued one could be turned on any file.
        path, landing, pinned = outside
        if landing and (landing.error or not landing.mode):
            raise failure(landing.error or errno.ENOENT)
        if landing and landing.must_be_folder and not stat.S_ISDIR(landing.mode):
            raise failure(errno.ENOTDIR)
        is_staged = path.startswith("/memfd:") or self._aside.holds(path.removesuffix(DELETED))
        if pinned is not None and (is_staged or path[0] != "/"):
            action(f"/proc/self/fd/{pinned}")
        elif not self._names.is_writable_outside(path) or _is_the_kernels(path):
            raise failure(errno.EACCES)
        elif pinned is not None:
            action(f"/proc/self/fd/{pinned}")
        else:
            with parent_of(path) as (parent, name):
                action(self._names.pin(Target(path, parent, name, os.lstat(name, dir_fd=parent).st_mode)))
        return Reply.DONE

    def access(self, subject: Subject, wanted: int) -> Reply:
        """A read-only mount would say that nothing in a root can be written."""
        try:
            target = self._find(subject)
            if isinstance(target, Outside):
                return Reply.CONTINUE
            target = self._context.existing(target)
        except Refusal as refusal:
            raise failure(refusal.errno) from None
        is_folder = stat.S_ISDIR(target.mode)
        kind, place = self._judge.classify(target, is_folder)
        if kind is Kind.READ_ONLY:
            raise failure(errno.EROFS)
        outcome = commands.outcome_of(Change.WRITE, kind, place)
        is_refused = outcome is Outcome.REFUSE and not (target.is_set_aside or self._judge.made.has(target))
        if is_refused or not os.access(self._names.pin(target), wanted):
            raise failure(errno.EACCES)
        return Reply.DONE


def _is_the_kernels(path: str) -> bool:
    return contains("/proc", path) or contains("/dev", path)
