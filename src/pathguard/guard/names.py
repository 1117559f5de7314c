"""Operations on one name in a folder."""

import errno
import os
import stat

from pathguard.guard import beneath, decide
from pathguard.guard.gate import Gate
from pathguard.guard.resolve import Follow, UntrustedPath, as_text


def status(gate: Gate, path: UntrustedPath, follow: Follow) -> os.stat_result:
    permit = gate.admit(path, "read", follow)
    with permit.open_parent() as parent:
        return permit.lstat(parent)


def birth_time(gate: Gate, path: UntrustedPath) -> float | None:
    permit = gate.admit(path, "read", "always")
    with permit.open_parent() as parent:
        permit.lstat(parent)
        return beneath.birth_time(parent, permit.name)


def readlink(gate: Gate, path: UntrustedPath) -> str:
    permit = gate.admit(path, "read", "before a slash")
    with permit.open_parent() as parent:
        permit.lstat(parent)
        return os.readlink(permit.name, dir_fd=parent)


def symlink(gate: Gate, path: UntrustedPath, target: UntrustedPath) -> None:
    target = as_text(target)
    permit = gate.admit(path, "write", "never", is_folder=False)
    landing = permit.landing
    if not landing.mode:
        decide.check_new_link(permit.place.rules.place(landing.path, True), landing.given)
    with permit.open_parent() as parent:
        if landing.mode or landing.must_be_folder:
            raise beneath.failure(errno.EEXIST if landing.mode else errno.ENOENT)
        os.symlink(target, permit.name, dir_fd=parent)


def mkdir(gate: Gate, path: UntrustedPath, mode: int, *, exist_ok: bool) -> None:
    permit = gate.admit(path, "write", "never", is_folder=True)
    try:
        with permit.open_parent() as parent:
            os.mkdir(permit.name, mode, dir_fd=parent)
    except FileExistsError:
        if not (exist_ok and _is_folder(gate, path)):
            raise


def _is_folder(gate: Gate, path: UntrustedPath) -> bool:
    return stat.S_ISDIR(gate.admit(path, "read", "always").landing.mode)


def makedirs(gate: Gate, path: UntrustedPath, mode: int, *, exist_ok: bool) -> None:
    """As `mkdir -p`. If it fails, the folders that it made are removed again."""
    made: list[str] = []
    try:
        make_parents(gate, path, made, is_folder=True)
        mkdir(gate, path, mode, exist_ok=exist_ok)
    except Exception:
        remove_made(gate, made)
        raise


def missing_parents(gate: Gate, path: UntrustedPath, *, is_folder: bool) -> list[str]:
    """The paths above `path` that must exist for it to be reached, outermost first, if it may be written."""
    landing = gate.admit(path, "write", "never", is_folder=is_folder).landing
    missing = []
    while landing.error == errno.ENOENT and (parent := os.path.dirname(landing.given.rstrip("/"))):
        landing = gate.resolve(parent, "never")
        missing.append(parent)
    return missing[::-1]


def make_parents(gate: Gate, path: UntrustedPath, made: list[str], *, is_folder: bool) -> None:
    """Make the missing folders above `path`. Their canonical paths go in `made`."""
    for parent in missing_parents(gate, path, is_folder=is_folder):
        landing = gate.resolve(parent, "never")
        if not landing.mode:
            mkdir(gate, parent, 0o777, exist_ok=True)
            made.append(landing.path)


def remove_made(gate: Gate, made: list[str]) -> None:
    for folder in reversed(made):
        try:
            rmdir(gate, folder)
        except (OSError, beneath.Changed):
            return  # someone else has put it to use


def remove(gate: Gate, path: UntrustedPath) -> None:
    permit = gate.admit(path, "delete", "never")
    with permit.open_parent() as parent:
        permit.lstat(parent)
        os.unlink(permit.name, dir_fd=parent)


def rmdir(gate: Gate, path: UntrustedPath) -> None:
    permit = gate.admit(path, "delete", "never", is_folder=True)
    with permit.open_parent() as parent:
        if permit.landing.dots == "..":
            raise beneath.failure(errno.ENOTEMPTY)
        os.rmdir(permit.name, dir_fd=parent)
