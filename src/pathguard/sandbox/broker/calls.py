"""From each trapped system call's registers to an action. Each method has the call's own name and arguments.

What a pointer leads to is copied once, here. Nothing after this looks at the caller's memory.
"""

import errno
import os
import stat
import struct
from _socket import AF_UNIX

from pathguard.base.linux import (
    AT_EACCESS,
    AT_EMPTY_PATH,
    AT_FDCWD,
    AT_REMOVEDIR,
    AT_SYMLINK_NOFOLLOW,
    checked,
    libc,
    signed_int,
    syscall,
)
from pathguard.guard.beneath import failure
from pathguard.sandbox.broker.changes import UNIX_PATH_MAX, Changes, Context
from pathguard.sandbox.broker.listener import Opened, Reply
from pathguard.sandbox.broker.metadata import Metadata, Subject
from pathguard.sandbox.broker.moves import Moves
from pathguard.sandbox.broker.openat2 import path_to_open, read_how
from pathguard.sandbox.syscalls import CHANGING_OPEN, number_of

# These give names to files that exist, or go by a path, so no other change may run beside them.
RUN_ALONE = frozenset({"rename", "renameat", "renameat2", "link", "linkat", "symlink", "symlinkat", "bind"})

_XATTR_NAME_MAX, _XATTR_SIZE_MAX = 255, 65536
_UTIME_OMIT = (1 << 30) - 2
_ACCESS_ACL = "system.posix_acl_access"


class Calls:
    def __init__(self, context: Context) -> None:
        self._caller = context.caller
        self._path = context.caller.read_path
        self._changes = Changes(context)
        self._moves = Moves(context, self._changes)
        self._metadata = Metadata(context)

    def execve(self, *_: int) -> Reply:
        """It was trapped only so that the files that are staged could be settled first."""
        return Reply.CONTINUE

    execveat = execve

    def _open(self, folder: int, path: str, flags: int, mode: int) -> Reply | Opened:
        return self._changes.open(folder, path, flags, mode) if flags & CHANGING_OPEN else Reply.CONTINUE

    def openat(self, folder: int, path: int, flags: int, mode: int, *_: int) -> Reply | Opened:
        return self._open(signed_int(folder), self._path(path), signed_int(flags), mode & 0o7777)

    def open(self, path: int, flags: int, mode: int, *_: int) -> Reply | Opened:
        return self.openat(AT_FDCWD, path, flags, mode)

    def creat(self, path: int, mode: int, *_: int) -> Reply | Opened:
        return self.openat(AT_FDCWD, path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode)

    def openat2(self, folder: int, path: int, address: int, size: int, *_: int) -> Reply | Opened:
        how, folder = read_how(self._caller, address, size), signed_int(folder)
        if not how.flags & CHANGING_OPEN:
            return Reply.CONTINUE
        return self._open(folder, path_to_open(self._caller, folder, path, how), how.flags, how.mode)

    def truncate(self, path: int, length: int, *_: int) -> Reply:
        return self._changes.truncate(self._path(path), length - (length >> 63 << 64))

    def mkdirat(self, folder: int, path: int, mode: int, *_: int) -> Reply:
        return self._changes.mkdir(signed_int(folder), self._path(path), mode & 0o7777)

    def mkdir(self, path: int, mode: int, *_: int) -> Reply:
        return self.mkdirat(AT_FDCWD, path, mode)

    def mknodat(self, folder: int, path: int, mode: int, device: int, *_: int) -> Reply:
        return self._changes.mknod(signed_int(folder), self._path(path), mode & 0xFFFF, device & 0xFFFFFFFF)

    def mknod(self, path: int, mode: int, device: int, *_: int) -> Reply:
        return self.mknodat(AT_FDCWD, path, mode, device)

    def symlinkat(self, text: int, folder: int, path: int, *_: int) -> Reply:
        return self._changes.symlink(self._path(text), signed_int(folder), self._path(path))

    def symlink(self, text: int, path: int, *_: int) -> Reply:
        return self.symlinkat(text, AT_FDCWD, path)

    def bind(self, socket: int, address: int, length: int, *_: int) -> Reply:
        if not 2 < signed_int(length) <= 2 + UNIX_PATH_MAX:
            return Reply.CONTINUE
        data = self._caller.read(address, signed_int(length))
        path = data[2:].partition(b"\0")[0]
        if struct.unpack_from("H", data)[0] != AF_UNIX or not path:
            return Reply.CONTINUE
        return self._changes.bind(signed_int(socket), os.fsdecode(path))

    def _unlink(self, folder: int, path: str) -> Reply:
        return self._changes.unlink(folder, path)

    def unlinkat(self, folder: int, path: int, flags: int, *_: int) -> Reply:
        if signed_int(flags) & ~AT_REMOVEDIR:
            raise failure(errno.EINVAL)
        remove = self._changes.rmdir if flags & AT_REMOVEDIR else self._unlink
        return remove(signed_int(folder), self._path(path))

    def unlink(self, path: int, *_: int) -> Reply:
        return self.unlinkat(AT_FDCWD, path, 0)

    def rmdir(self, path: int, *_: int) -> Reply:
        return self.unlinkat(AT_FDCWD, path, AT_REMOVEDIR)

    def renameat2(self, old_folder: int, old: int, new_folder: int, new: int, flags: int, *_: int) -> Reply:
        return self._moves.rename(
            signed_int(old_folder),
            self._path(old),
            signed_int(new_folder),
            self._path(new),
            signed_int(flags),
        )

    def renameat(self, old_folder: int, old: int, new_folder: int, new: int, *_: int) -> Reply:
        return self.renameat2(old_folder, old, new_folder, new, 0)

    def rename(self, old: int, new: int, *_: int) -> Reply:
        return self.renameat2(AT_FDCWD, old, AT_FDCWD, new, 0)

    def _link(self, old_folder: int, old: str, new_folder: int, new: str, flags: int) -> Reply:
        return self._moves.link(old_folder, old, new_folder, new, flags)

    def linkat(self, old_folder: int, old: int, new_folder: int, new: int, flags: int, *_: int) -> Reply:
        return self._link(
            signed_int(old_folder),
            self._path(old),
            signed_int(new_folder),
            self._path(new),
            signed_int(flags),
        )

    def link(self, old: int, new: int, *_: int) -> Reply:
        return self.linkat(AT_FDCWD, old, AT_FDCWD, new, 0)

    def _subject(self, folder: int, path: int, flags: int = 0) -> Subject:
        if signed_int(flags) & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH):
            raise failure(errno.EINVAL)
        return Subject(signed_int(folder), self._path(path), signed_int(flags))

    def _chmod(self, subject: Subject, mode: int) -> Reply:
        mode = stat.S_IMODE(mode & 0xFFFF)
        return self._metadata.change(
            subject,
            lambda path: os.chmod(path, mode),
            new_mode=mode,
            may_share=lambda status: stat.S_IMODE(status.st_mode) == mode,
        )

    def fchmodat2(self, folder: int, path: int, mode: int, flags: int, *_: int) -> Reply:
        try:
            syscall(number_of("fchmodat2"), -1, b"", 0, 0)  # before Linux 6.6 it is absent, so here too
        except FileNotFoundError:
            pass
        return self._chmod(self._subject(folder, path, flags), mode)

    def fchmodat(self, folder: int, path: int, mode: int, *_: int) -> Reply:
        return self._chmod(self._subject(folder, path), mode)

    def chmod(self, path: int, mode: int, *_: int) -> Reply:
        return self.fchmodat(AT_FDCWD, path, mode)

    def fchmod(self, file: int, mode: int, *_: int) -> Reply:
        return self._chmod(Subject(signed_int(file)), mode)

    def _chown(self, subject: Subject, user: int, group: int) -> Reply:
        def changes_nothing(status: os.stat_result) -> bool:
            """Any `chown` takes the set-id bits away."""
            is_the_same = user in (-1, signed_int(status.st_uid)) and group in (-1, signed_int(status.st_gid))
            return is_the_same and not status.st_mode & (stat.S_ISUID | stat.S_ISGID)

        user, group = signed_int(user), signed_int(group)
        return self._metadata.change(
            subject, lambda path: checked(libc.chown(path.encode(), user, group)), may_share=changes_nothing
        )

    def fchownat(self, folder: int, path: int, user: int, group: int, flags: int, *_: int) -> Reply:
        return self._chown(self._subject(folder, path, flags), user, group)

    def chown(self, path: int, user: int, group: int, *_: int) -> Reply:
        return self.fchownat(AT_FDCWD, path, user, group, 0)

    def lchown(self, path: int, user: int, group: int, *_: int) -> Reply:
        return self.fchownat(AT_FDCWD, path, user, group, AT_SYMLINK_NOFOLLOW)

    def fchown(self, file: int, user: int, group: int, *_: int) -> Reply:
        return self._chown(Subject(signed_int(file)), user, group)

    def _set_times(self, folder: int, path: int, times: bytes | None, flags: int) -> Reply:
        if times and struct.unpack("8xq8xq", times) == (_UTIME_OMIT, _UTIME_OMIT):
            return Reply.DONE
        if path or signed_int(folder) == AT_FDCWD:
            subject = self._subject(folder, path, flags)
        elif signed_int(flags):
            raise failure(errno.EINVAL)
        else:
            subject = Subject(signed_int(folder))
        return self._metadata.change(
            subject,
            lambda path: checked(libc.utimensat(AT_FDCWD, path.encode(), times, 0)),
            may_share=lambda _: True,  # times steer nothing, and `touch` would copy whole trees of packages
        )

    def utimensat(self, folder: int, path: int, times: int, flags: int, *_: int) -> Reply:
        return self._set_times(folder, path, self._caller.read(times, 32) if times else None, flags)

    def futimesat(self, folder: int, path: int, times: int, *_: int) -> Reply:
        if not times:
            return self._set_times(folder, path, None, 0)
        accessed, accessed_us, modified, modified_us = struct.unpack("4q", self._caller.read(times, 32))
        if not (0 <= accessed_us < 10**6 and 0 <= modified_us < 10**6):
            raise failure(errno.EINVAL)
        exact = struct.pack("4q", accessed, accessed_us * 1000, modified, modified_us * 1000)
        return self._set_times(folder, path, exact, 0)

    def utimes(self, path: int, times: int, *_: int) -> Reply:
        return self.futimesat(AT_FDCWD, path, times)

    def utime(self, path: int, times: int, *_: int) -> Reply:
        exact = struct.pack("q8xq8x", *struct.unpack("2q", self._caller.read(times, 16))) if times else None
        return self._set_times(AT_FDCWD, path, exact, 0)

    def _attribute_name(self, address: int) -> str:
        try:
            name = self._path(address)
        except OSError as error:
            raise failure(errno.ERANGE) if error.errno == errno.ENAMETOOLONG else error from None
        if not 0 < len(os.fsencode(name)) <= _XATTR_NAME_MAX:
            raise failure(errno.ERANGE)
        return name

    def _set_attribute(self, subject: Subject, name: int, value: int, size: int, flags: int) -> Reply:
        if signed_int(flags) & ~(os.XATTR_CREATE | os.XATTR_REPLACE):
            raise failure(errno.EINVAL)
        key = self._attribute_name(name)
        if size > _XATTR_SIZE_MAX:
            raise failure(errno.E2BIG)
        data = self._caller.read(value, size)
        # An access ACL sets the mode too. Its first entry holds the owner's rights.
        new_mode = data[6] << 6 if key == _ACCESS_ACL and len(data) > 6 else None
        return self._metadata.change(
            subject, lambda path: os.setxattr(path, key, data, signed_int(flags)), new_mode=new_mode
        )

    def setxattr(self, path: int, name: int, value: int, size: int, flags: int, *_: int) -> Reply:
        return self._set_attribute(self._subject(AT_FDCWD, path), name, value, size, flags)

    def lsetxattr(self, path: int, name: int, value: int, size: int, flags: int, *_: int) -> Reply:
        return self._set_attribute(
            self._subject(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW), name, value, size, flags
        )

    def fsetxattr(self, file: int, name: int, value: int, size: int, flags: int, *_: int) -> Reply:
        return self._set_attribute(Subject(signed_int(file)), name, value, size, flags)

    def _remove_attribute(self, subject: Subject, name: int) -> Reply:
        key = self._attribute_name(name)
        return self._metadata.change(subject, lambda path: os.removexattr(path, key))

    def removexattr(self, path: int, name: int, *_: int) -> Reply:
        return self._remove_attribute(self._subject(AT_FDCWD, path), name)

    def lremovexattr(self, path: int, name: int, *_: int) -> Reply:
        return self._remove_attribute(self._subject(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW), name)

    def fremovexattr(self, file: int, name: int, *_: int) -> Reply:
        return self._remove_attribute(Subject(signed_int(file)), name)

    def faccessat2(self, folder: int, path: int, wanted: int, flags: int, *_: int) -> Reply:
        if signed_int(wanted) & ~(os.R_OK | os.W_OK | os.X_OK):
            raise failure(errno.EINVAL)
        return self._metadata.access(self._subject(folder, path, flags & ~AT_EACCESS), signed_int(wanted))

    def faccessat(self, folder: int, path: int, wanted: int, *_: int) -> Reply:
        return self.faccessat2(folder, path, wanted, 0)

    def access(self, path: int, wanted: int, *_: int) -> Reply:
        return self.faccessat2(AT_FDCWD, path, wanted, 0)
