"""Removing, moving and copying. A folder's every entry is judged before anything is changed."""

import errno
import os
import stat
from collections.abc import Iterator

from pathguard.base.paths import contains
from pathguard.guard import atomic, beneath, decide, files
from pathguard.guard.beneath import LIST, Changed, Owned
from pathguard.guard.gate import Gate, Permit
from pathguard.guard.refusal import Access
from pathguard.guard.resolve import UntrustedPath
from pathguard.guard.tree import Descent, Folder, traverse
from pathguard.policy.rules import Place


def _judged(descent: Descent, source: Permit, access: Access, to: Permit | None = None) -> Iterator[Folder]:
    """Traverse `source`, judging each entry under its own name and under the one it gets below `to`."""
    twins: list[Place] = [to.place] if to else []
    for folder in traverse(descent, source.place):
        if not folder.leaving:
            if to and folder.depth:
                twins[folder.depth :] = [twins[folder.depth - 1].child(folder.name, True)]
            for name, kind in folder.entries():
                decide.check_entry(folder.place, name, kind, access, source.landing.given)
                if to:
                    decide.check_entry(twins[-1], name, kind, "write", to.landing.given)
            if access == "read" and folder.special:
                name = folder.special[0]
                mode = os.lstat(name, dir_fd=folder.descriptor).st_mode
                raise decide.special_file(
                    access, os.path.join(source.landing.given, folder.prefix + name), mode
                )
        yield folder


def judge_tree(source: Permit, access: Access, to: Permit | None = None) -> None:
    with Descent(source.open(LIST)) as descent:
        for _ in _judged(descent, source, access, to):
            pass


def rmtree(gate: Gate, path: UntrustedPath) -> None:
    permit = gate.admit(path, "delete", "never")
    with permit.open_parent() as parent:
        mode = permit.lstat(parent).st_mode
        if permit.landing.dots:
            raise beneath.failure(errno.EINVAL, "Name the folder itself, not '.' or '..'")
        if stat.S_ISLNK(mode):
            os.unlink(permit.name, dir_fd=parent)
            return
        judge_tree(permit, "delete")
        # Judged again on the way: an entry may have arrived since.
        with Descent(permit.open(LIST)) as descent:
            for folder in _judged(descent, permit, "delete"):
                _remove_entries(folder)
        os.rmdir(permit.name, dir_fd=parent)


def _remove_entries(folder: Folder) -> None:
    """Everything but folders on the way in, and the emptied folders on the way out."""
    for name, kind in folder.entries():
        if folder.leaving == stat.S_ISDIR(kind):
            try:
                (os.rmdir if folder.leaving else os.unlink)(name, dir_fd=folder.descriptor)
            except FileNotFoundError:
                pass


def rename(gate: Gate, source: UntrustedPath, destination: UntrustedPath, *, overwrite: bool) -> None:
    old, new = admit_move(gate, source, destination, overwrite=overwrite)
    with old.open_parent() as old_parent, new.open_parent() as new_parent:
        if old.landing.dots or new.landing.dots:
            raise beneath.failure(errno.EBUSY if old.landing.dots or overwrite else errno.EEXIST)
        before = os.lstat(old.name, dir_fd=old_parent)
        old.require_same_kind(before.st_mode)
        if new.landing.mode and not overwrite:
            raise beneath.failure(errno.EEXIST)
        if contains(new.place.path, os.path.dirname(old.place.path)):
            raise beneath.failure(errno.ENOTEMPTY)
        if stat.S_ISDIR(before.st_mode):
            if not contains(old.place.path, new.place.path):  # which changes nothing, or fails
                judge_tree(old, "delete", new)
        elif old.landing.must_be_folder or new.landing.must_be_folder:
            raise beneath.failure(errno.ENOTDIR)
        beneath.rename_entry(old_parent, old.name, new_parent, new.name, overwrite=overwrite)
        # The kernel moves a name, not the thing that was judged. If they have come apart, take it back.
        after = beneath.lstat_entry(new_parent, new.name)
        if after and not _is_as_judged(before, after):
            beneath.rename_entry(new_parent, new.name, old_parent, old.name, overwrite=False)
            raise Changed


def _is_as_judged(before: os.stat_result, after: os.stat_result) -> bool:
    if stat.S_ISDIR(after.st_mode):
        return os.path.samestat(before, after)
    return stat.S_IFMT(before.st_mode) == stat.S_IFMT(after.st_mode)


def admit_move(
    gate: Gate, source: UntrustedPath, destination: UntrustedPath, *, overwrite: bool
) -> tuple[Permit, Permit]:
    old = gate.admit(source, "delete", "never")
    new = gate.admit(destination, "write", "never", is_folder=stat.S_ISDIR(old.landing.mode))
    if overwrite:
        gate.judge(new.landing, "delete")
    if stat.S_ISLNK(old.landing.mode):
        decide.check_new_link(new.place.rules.place(new.place.path, True), new.landing.given)
    return old, new


def copy(gate: Gate, source: UntrustedPath, destination: UntrustedPath, *, overwrite: bool) -> None:
    old = gate.admit(source, "read", "always")
    is_folder = stat.S_ISDIR(old.landing.mode)
    new = gate.admit(destination, "write", "always", is_folder=is_folder)
    if is_folder:
        _copy_folder(gate, old, new, overwrite)
        return
    descriptor, status = files.open_permitted(old, "read", os.O_RDONLY)
    with Owned(descriptor):
        mode = None if new.landing.mode else _rights(status)
        files.write_permitted(new, files.chunks(descriptor), overwrite=overwrite, mode=mode)


def _rights(status: os.stat_result) -> int:
    return status.st_mode & 0o777  # a copy has a new owner, so set-id bits do not carry over


def _copy_folder(gate: Gate, old: Permit, new: Permit, overwrite: bool) -> None:
    """Build the copy beside its destination and move it in, so that it appears whole or not at all."""
    with new.open_parent() as parent:
        if new.landing.mode and not overwrite:
            raise beneath.failure(errno.EEXIST)
        if new.landing.mode:
            gate.judge(new.landing, "delete")
        if contains(old.place.path, new.place.path):
            raise beneath.failure(errno.EINVAL, "A folder cannot be copied into itself")
        judge_tree(old, "read", new)
        temporary = atomic.temporary_name()
        os.mkdir(temporary, 0o700, dir_fd=parent)
        try:
            with (
                Descent(old.open(LIST)) as source,
                Descent(beneath.open_entry(parent, temporary, LIST)) as to,
            ):
                for folder in _judged(source, old, "read", new):
                    _copy_step(folder, to)
            beneath.rename_entry(parent, temporary, parent, new.name, overwrite=overwrite)
        except BaseException:
            _discard(parent, temporary, new.place)
            raise


def _copy_step(folder: Folder, to: Descent) -> None:
    if folder.leaving:
        with Owned(os.dup(to.descriptor)) as finished:
            if folder.depth:
                to.leave()
            os.fchmod(finished, _rights(os.fstat(folder.descriptor)))
        return
    if folder.depth:
        os.mkdir(folder.name, 0o700, dir_fd=to.descriptor)
        to.enter(folder.name)
    for name in folder.links:
        os.symlink(os.readlink(name, dir_fd=folder.descriptor), name, dir_fd=to.descriptor)
    for name in folder.files:
        with Owned(beneath.open_entry(folder.descriptor, name, beneath.READ)) as source:
            status = os.fstat(source)
            if not stat.S_ISREG(status.st_mode):
                raise Changed
            with Owned(beneath.open_entry(to.descriptor, name, os.O_WRONLY | os.O_CREAT | os.O_EXCL)) as file:
                os.fchmod(file, _rights(status))
                atomic.write_all(file, files.chunks(source))


def _discard(parent: int, temporary: str, place: Place) -> None:
    with Descent(beneath.open_entry(parent, temporary, LIST)) as descent:
        for folder in traverse(descent, place):
            os.fchmod(folder.descriptor, 0o700)
            _remove_entries(folder)
    os.rmdir(temporary, dir_fd=parent)
