"""Operations on one file's contents and mode."""

import errno
import os
import stat
from collections.abc import Callable, Iterable

from pathguard.guard import atomic, beneath, decide
from pathguard.guard.beneath import READ, Changed, Owned
from pathguard.guard.gate import Gate, Permit
from pathguard.guard.refusal import Access
from pathguard.guard.resolve import UntrustedPath

_CHUNK = 1 << 20


def require_regular(mode: int, access: Access, given: str) -> None:
    if stat.S_ISDIR(mode):
        raise beneath.failure(errno.EISDIR)
    if not stat.S_ISREG(mode):
        raise decide.special_file(access, given, mode)


def open_for_reading(gate: Gate, path: UntrustedPath) -> tuple[int, os.stat_result]:
    """The usual case is one system call. Whatever goes wrong with that, the long way has the answer."""
    if name := gate.plainly_readable(path):
        with gate.roots:
            try:
                descriptor = beneath.open_name(gate.project_descriptor, name, READ)
            except (OSError, Changed):
                pass
            else:
                status = _status(descriptor)
                if stat.S_ISREG(status.st_mode):
                    return descriptor, status
                os.close(descriptor)
    return gate.run(open_file, path, os.O_RDONLY)


def _status(descriptor: int) -> os.stat_result:
    try:
        return os.fstat(descriptor)
    except BaseException:
        os.close(descriptor)
        raise


def open_file(gate: Gate, path: UntrustedPath, flags: int) -> tuple[int, os.stat_result]:
    access: Access = "read" if flags & os.O_ACCMODE == os.O_RDONLY else "write"
    permit = gate.admit(path, access, "never" if flags & os.O_EXCL else "always", is_folder=False)
    return open_permitted(permit, access, flags)


def open_permitted(permit: Permit, access: Access, flags: int) -> tuple[int, os.stat_result]:
    given = permit.landing.given
    _require_file_name(permit, access, flags)
    # Truncating waits until the file is known to have no other name.
    descriptor = permit.open(flags & ~os.O_TRUNC | beneath.NO_WAIT)
    try:
        status = os.fstat(descriptor)
        require_regular(status.st_mode, access, given)
        if access == "write":
            _require_only_name(permit, status)
        if flags & os.O_TRUNC:
            os.ftruncate(descriptor, 0)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor, status


def _require_file_name(permit: Permit, access: Access, flags: int) -> None:
    """Fail as `open` would on what the resolver saw, before a device can notice being opened."""
    landing = permit.landing
    if flags & os.O_CREAT and landing.slash_reached:
        raise beneath.failure(errno.EISDIR)
    permit.require_reachable()
    if flags & os.O_EXCL and landing.mode:
        raise beneath.failure(errno.EEXIST)
    if landing.must_be_folder and not stat.S_ISDIR(landing.mode):
        raise beneath.failure(errno.ENOTDIR if landing.mode else errno.ENOENT)
    if landing.mode and not stat.S_ISDIR(landing.mode):
        require_regular(landing.mode, access, landing.given)


def _require_only_name(permit: Permit, status: os.stat_result) -> None:
    if status.st_nlink > 1:
        raise decide.hard_link(permit.landing.given)
    # A count of one is also what an outside file shows once its name in here has been taken away.
    with permit.open_parent() as parent:
        named = beneath.lstat_entry(parent, permit.name)
    if named is None or not os.path.samestat(named, status) or named.st_nlink > 1:
        raise Changed


def read_all(descriptor: int, size: int) -> bytes:
    """Read to the end, and close. `size` is a guess: the file may be growing, or be one of /proc's."""
    try:
        data = os.read(descriptor, size + 1)
        if len(data) == size:
            return data
        return b"".join([data, *chunks(descriptor)])
    finally:
        os.close(descriptor)


def chunks(descriptor: int) -> Iterable[bytes]:
    return iter(lambda: os.read(descriptor, _CHUNK), b"")


def write(gate: Gate, path: UntrustedPath, data: bytes | memoryview) -> None:
    write_permitted(gate.admit(path, "write", "always", is_folder=False), [data])


def write_permitted(
    permit: Permit,
    content: Iterable[bytes | memoryview],
    *,
    overwrite: bool = True,
    mode: int | None = None,
    last_check: Callable[[], None] | None = None,
) -> None:
    _require_file_name(permit, "write", os.O_CREAT if overwrite else os.O_CREAT | os.O_EXCL)
    with permit.open_parent() as parent:
        old = beneath.lstat_entry(parent, permit.name)
        if old is not None:
            if stat.S_ISLNK(old.st_mode):
                raise Changed
            require_regular(old.st_mode, "write", permit.landing.given)
            # Replacing a name needs no right to the file, but its owner meant it to stay as it is.
            if not os.access(permit.name, os.W_OK, dir_fd=parent, effective_ids=True):
                is_read_only_disk = os.fstatvfs(parent).f_flag & os.ST_RDONLY
                raise beneath.failure(errno.EROFS if is_read_only_disk else errno.EACCES)
        atomic.put(parent, permit.name, content, old, overwrite=overwrite, mode=mode, last_check=last_check)


def chmod(gate: Gate, path: UntrustedPath, mode: int) -> None:
    permit = gate.admit(path, "write", "always")
    with permit.open_parent() as parent:
        kind = permit.lstat(parent).st_mode
        if not stat.S_ISDIR(kind):
            require_regular(kind, "write", permit.landing.given)
        # O_PATH pins even a file that may not be read, but only /proc can change it by that descriptor.
        by_proc = atomic.has_proc()
        with Owned(beneath.open_entry(parent, permit.name, os.O_PATH if by_proc else READ)) as pinned:
            status = os.fstat(pinned)
            permit.require_same_kind(status.st_mode)
            if stat.S_ISREG(kind):
                _require_only_name(permit, status)
            os.chmod(f"/proc/self/fd/{pinned}" if by_proc else pinned, mode)
