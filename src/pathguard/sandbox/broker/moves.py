"""Step three for the calls that give a file another name: rename and link. They run alone.

A file keeps its inode only where both names are the command's to write. Otherwise its bytes are copied,
since a descriptor that was opened under the old name would reach past the new name's check.
"""

import errno
import os
import stat

from pathguard.base.linux import AT_EMPTY_PATH, AT_SYMLINK_FOLLOW, syscall
from pathguard.base.paths import contains, fold
from pathguard.guard.beneath import LIST, failure
from pathguard.guard.tree import Descent, traverse
from pathguard.policy import commands
from pathguard.policy.commands import FREELY_WRITTEN, Change, Kind, Outcome
from pathguard.policy.rules import Place
from pathguard.sandbox import refusals
from pathguard.sandbox.broker.changes import Changes, Context, require_vacant
from pathguard.sandbox.broker.judge import Refusal, Ruling
from pathguard.sandbox.broker.listener import Reply
from pathguard.sandbox.broker.names import Outside, Target
from pathguard.sandbox.checks import read_small
from pathguard.sandbox.syscalls import number_of

RENAME_NOREPLACE, RENAME_EXCHANGE = 1, 2
_CHANGE_THAT_MAKES = {stat.S_IFREG: Change.CREATE, stat.S_IFDIR: Change.MKDIR, stat.S_IFLNK: Change.SYMLINK}


class Moves:
    def __init__(self, context: Context, changes: Changes) -> None:
        self._context = context
        self._changes = changes
        _, self._names, self._judge, self._aside, self._staging, self._recorder = context
        self._renameat2 = number_of("renameat2")

    def rename(self, old_folder: int, old_path: str, new_folder: int, new_path: str, flags: int) -> Reply:
        if flags not in (0, RENAME_NOREPLACE, RENAME_EXCHANGE):
            raise failure(errno.EINVAL)
        old = self._context.resolve(old_folder, old_path, "never")
        new = self._context.resolve(new_folder, new_path, "never")
        if isinstance(old, Outside) or isinstance(new, Outside):
            return self._across_the_edge(Change.REMOVE, old, new)
        if old.dots or new.dots:
            raise failure(errno.EEXIST if flags == RENAME_NOREPLACE and not old.dots else errno.EBUSY)
        if any(contains(old.path, path) or contains(new.path, path) for path in self._staging.open_files):
            with self._staging.moving(old.path, new.path):
                return self.rename(old_folder, old_path, new_folder, new_path, flags)
        old = self._context.existing(old._replace(landing=None))._replace(landing=old.landing)
        _require_possible(old, new, flags)
        if old.path != new.path:
            self._move(old, new, flags)
        return Reply.DONE

    def _across_the_edge(self, change: Change | None, old: Target | Outside, new: Target | Outside) -> Reply:
        """As between two disks. `mv` then copies and removes, and each of those steps is judged."""
        if isinstance(old, Outside) and change is not None:
            self._judge.note_outside(change, old)
        if isinstance(new, Outside):
            self._judge.note_outside(Change.WRITE if new.landing and new.landing.mode else Change.CREATE, new)
        if isinstance(old, Outside) and isinstance(new, Outside):
            return Reply.CONTINUE
        ends = (end.landing for end in (old, new) if isinstance(end, Outside))
        raise failure(next((end.error for end in ends if end and end.error), errno.EXDEV))

    def _move(self, old: Target, new: Target, flags: int) -> None:
        leaving, arriving = self._permit_move(old, new, is_replacing=flags != RENAME_EXCHANGE)
        if flags == RENAME_EXCHANGE:
            back = self._permit_move(new, old, is_replacing=False)[1]
            if not (self._keeps_inode(old, leaving, arriving) and self._keeps_inode(new, arriving, back)):
                raise failure(errno.EINVAL)  # as where the file system cannot exchange
        elif not self._keeps_inode(old, leaving, arriving):
            self._copy(old, new, arriving)
            self._judge.note_going(old, leaving)
            with self._recorder.removing(old):
                os.unlink(old.name, dir_fd=old.parent)
            return
        if not new.mode and arriving.kind not in FREELY_WRITTEN:
            flags = RENAME_NOREPLACE  # the user may be making it at this moment
        names = os.fsencode(old.name), os.fsencode(new.name)
        with self._recorder.moving(old, new, is_exchange=flags == RENAME_EXCHANGE):
            syscall(self._renameat2, old.parent, names[0], new.parent, names[1], flags)
        self._judge.note_made(new, arriving)
        if stat.S_ISDIR(old.mode):
            self._aside.follow_move(old.path, new.path)

    def _permit_move(self, old: Target, new: Target, *, is_replacing: bool) -> tuple[Ruling, Ruling]:
        leaving = self._permit_leaving(old)
        arriving = self._permit_arrival(old, new, is_replacing=is_replacing)
        if stat.S_ISDIR(old.mode):
            if old.is_set_aside or arriving.outcome is not Outcome.ALLOW:
                self._make_it_copy(leaving.place, arriving.place)
            self._permit_entries(old, leaving.place, arriving.place)
        return leaving, arriving

    def _permit_leaving(self, old: Target) -> Ruling:
        ruling = self._judge.permit(Change.REMOVE, old)
        if ruling.kind is Kind.DENIED:  # where a move became a copy, it would copy the mask
            self._judge.refuse(Change.REMOVE, ruling.kind, ruling.place)
        return ruling

    def _permit_arrival(self, old: Target, new: Target, *, is_replacing: bool = False) -> Ruling:
        change = _CHANGE_THAT_MAKES.get(stat.S_IFMT(old.mode), Change.MKNOD)
        if change is Change.CREATE and stat.S_ISREG(new.mode):
            change = Change.WRITE
        elif new.mode and is_replacing:
            self._judge.permit(Change.REMOVE, new)
        return self._judge.permit(change, new, is_folder=change is Change.MKDIR)

    def _keeps_inode(self, old: Target, leaving: Ruling, arriving: Ruling) -> bool:
        if old.is_set_aside or arriving.outcome is not Outcome.ALLOW:
            return False
        return not (stat.S_ISREG(old.mode) and _brings_a_hard_link(old, leaving.place, arriving.place))

    def _copy(self, old: Target, new: Target, ruling: Ruling) -> None:
        if stat.S_ISREG(old.mode):
            self._staging.deliver(old, new, ruling, overwrite=bool(new.mode))
        elif stat.S_ISLNK(old.mode) and not new.mode:
            self._changes.make_link(os.readlink(old.name, dir_fd=old.parent), new, ruling)
        else:
            raise failure(errno.EXDEV)

    def _make_it_copy(self, old: Place, new: Place) -> None:
        self._judge.report(refusals.folder_not_moved(old, new))
        raise failure(errno.EXDEV)

    def _permit_entries(self, top: Target, old: Place, new: Place) -> None:
        """Judge all that a folder holds, under both of its names."""
        clues = self._judge.live.rules.clues
        try:
            descent = Descent(os.open(self._names.pin(top), LIST))
        except PermissionError:
            self._judge.refuse(Change.REMOVE, Kind.ORDINARY, old, refusals.CANNOT_BE_LISTED)
        with descent:
            twins = [new]
            for folder in traverse(descent, old, into_denied=True):
                if folder.leaving:
                    continue
                if folder.depth:
                    twins[folder.depth :] = [twins[folder.depth - 1].child(folder.name, True)]
                here, there = folder.place, twins[-1]
                if not (here.git_folder or there.git_folder or here.holds_clues() or there.holds_clues()):
                    folder.files = [name for name in folder.files if clues.found_in(fold(name))]
                for name, mode in folder.entries():
                    entry = Target(f"{here.path}/{name}", folder.descriptor, name, mode)
                    self._permit_entry(entry, Target(f"{there.path}/{name}", -1, name, 0), top.path, new)

    def _permit_entry(self, old: Target, new: Target, top: str, new_top: Place) -> None:
        is_folder = stat.S_ISDIR(old.mode)
        kind, place = self._judge.classify(old, is_folder)
        new_place = place.rules.place(new.path, is_folder)
        new_kind = commands.kind_of(new_place, is_folder, is_new_secret=True)
        keeps_its_role = kind is new_kind is not Kind.ORDINARY and (
            not place.git_folder or commands.names_in_git(place) == commands.names_in_git(new_place)
        )
        if not keeps_its_role or commands.outcome_of(Change.REMOVE, kind, place) is not Outcome.CHECK:
            try:
                self._permit_leaving(old)
            except Refusal as refusal:
                if kind not in (Kind.DENIED, Kind.PROTECTED):
                    raise
                folder = place.rules.place(top, True)
                raise Refusal(refusals.holding(folder, place, refusal.verdict), refusal.errno) from None
        if keeps_its_role and not (stat.S_ISLNK(old.mode) and kind is Kind.PROTECTED):
            if stat.S_ISREG(old.mode) and commands.outcome_of(Change.WRITE, kind, place) is Outcome.CHECK:
                self._judge.require_movable(kind, place, new.path, read_small(old.parent, old.name))
            return
        change = _CHANGE_THAT_MAKES.get(stat.S_IFMT(old.mode), Change.MKNOD)
        if change is Change.SYMLINK and new_kind is Kind.ORDINARY:
            new_place = place.rules.place(new.path, True)
            new_kind = commands.kind_of(new_place, True)
        is_plain = commands.outcome_of(change, new_kind, new_place) is Outcome.ALLOW
        if not is_plain or new_kind is Kind.GIT_LOCK or _brings_a_hard_link(old, place, new_place):
            self._make_it_copy(place.rules.place(top, True), new_top)

    def _linkable_link(self, old: Outside, new: Target) -> str | None:
        """The text of a symbolic link that could be hard-linked outside the sandbox. Told EXDEV, a program
        would copy what it leads to instead."""
        if not (old.landing and stat.S_ISLNK(old.landing.mode)):
            return None
        status = self._context.caller.lstat(old.path)
        is_possible = status.st_dev == os.fstat(new.parent).st_dev and os.geteuid() in (0, status.st_uid)
        return self._context.caller.readlink(old.path) if is_possible else None

    def link(self, old_folder: int, old_path: str, new_folder: int, new_path: str, flags: int) -> Reply:
        if flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH):
            raise failure(errno.EINVAL)
        if not old_path and flags & AT_EMPTY_PATH:
            old = self._names.of_descriptor(old_folder)
        else:
            old = self._context.resolve(
                old_folder, old_path, "always" if flags & AT_SYMLINK_FOLLOW else "before a slash"
            )
        if isinstance(old, Target):
            old = self._context.existing(old)
        elif old.landing and not old.landing.mode:
            raise failure(old.landing.error or errno.ENOENT)
        new = self._context.resolve(new_folder, new_path, "never")
        if isinstance(new, Target):
            require_vacant(new)
        if isinstance(old, Outside) and isinstance(new, Target) and (text := self._linkable_link(old, new)):
            self._changes.make_link(text, new, self._judge.permit(Change.SYMLINK, new))
            return Reply.DONE
        if isinstance(old, Outside) or isinstance(new, Outside):
            return self._across_the_edge(None, old, new)
        if stat.S_ISDIR(old.mode):
            raise failure(errno.EPERM if os.access(".", os.W_OK, dir_fd=new.parent) else errno.EACCES)
        if self._judge.classify(old, False)[0] is Kind.READ_ONLY:
            raise failure(errno.EXDEV)
        source = self._judge.permit(Change.WRITE, old)  # the new name would be a way to write it
        arriving = self._permit_arrival(old, new)
        is_plain = source.kind in FREELY_WRITTEN and arriving.kind in FREELY_WRITTEN
        if not is_plain or not self._keeps_inode(old, source, arriving):
            self._copy(old, new, arriving)
        elif arriving.place.git_folder and not source.place.git_folder:
            self._judge.refuse(Change.SYMLINK, arriving.kind, arriving.place)
        else:
            with self._recorder.linking(new):
                os.link(self._names.pin(old), new.name, dst_dir_fd=new.parent, follow_symlinks=True)
            self._judge.note_made(new, arriving)
        return Reply.DONE


def _require_possible(old: Target, new: Target, flags: int) -> None:
    """The errors that the kernel finds before it looks at permissions."""
    if flags == RENAME_NOREPLACE and new.mode:
        raise failure(errno.EEXIST)
    if flags == RENAME_EXCHANGE and not new.mode:
        raise failure(errno.ENOENT)
    if contains(old.path, os.path.dirname(new.path)):
        raise failure(errno.EINVAL)
    if contains(new.path, os.path.dirname(old.path)):
        raise failure(errno.EINVAL if flags == RENAME_EXCHANGE else errno.ENOTEMPTY)
    for target, mode in ((old, old.mode), (new, new.mode if flags == RENAME_EXCHANGE else old.mode)):
        if target.must_be_folder and not stat.S_ISDIR(mode):
            raise failure(errno.ENOTDIR)


def _brings_a_hard_link(old: Target, place: Place, new_place: Place) -> bool:
    """Git writes some of its files in place, and the file's other name may be outside the roots."""
    if place.git_folder or not new_place.git_folder or not stat.S_ISREG(old.mode):
        return False
    return old.pinned is None and os.lstat(old.name, dir_fd=old.parent).st_nlink > 1
