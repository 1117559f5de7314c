"""The thread whose call the broker is making: its memory, its descriptors, and its view of the disk."""

import ctypes
import errno
import os
import re
import stat
import sys

from pathguard.base.linux import AT_FDCWD, libc, pidfd_getfd, pidfd_open
from pathguard.guard.beneath import PATH_MAX, Owned, failure
from pathguard.sandbox.broker.listener import Listener, Reply

_LARGEST_READ = 65536  # XATTR_SIZE_MAX
_USUAL_PATH = 256
_REMEMBERED_THREADS = 64
_OWN_PROC = r"/proc/(?:thread-)?self(?=/|$)"
_ENCODING = sys.getfilesystemencoding()
_ERESTARTSYS = 512  # the kernel turns it into EINTR or a restart, as the signal's handler asks
OWN_UMASK = 0o077  # for the files in the state folder
DELETED = " (deleted)"


class Unreadable(Exception):
    """The caller has made itself undumpable, so what it asks for cannot be known."""


class Caller:
    """One object serves for every call. `begin` points it at the next."""

    def __init__(self, listener: Listener, root: int) -> None:
        self.root = root  # the command's "/". It cannot chroot
        self.thread = 0
        self._listener = listener
        self.id = 0  # of its call
        self._umask = -1
        self._signalled: set[int] = set()  # the calls whose process had a signal at the last look
        self._buffer = ctypes.create_string_buffer(_LARGEST_READ + 1)
        self._local = (ctypes.c_size_t * 2)(ctypes.addressof(self._buffer), _LARGEST_READ)
        self._remote = (ctypes.c_size_t * 2)()
        self._statuses: dict[int, int] = {}

    def begin(self, id: int, thread: int) -> None:
        self.id, self.thread = id, thread

    def require_waiting(self) -> None:
        self._listener.require_waiting(self.id)

    def is_waiting(self, id: int) -> bool:
        try:
            self._listener.require_waiting(id)
        except FileNotFoundError:
            return False
        return True

    def keep_waiting(self) -> Reply:
        """For a call that would block. Only a fatal signal ends the wait by itself."""
        if self._has_signal_pending():
            raise failure(_ERESTARTSYS)
        return Reply.LATER

    @property
    def process(self) -> int:
        return int(self._status_field(b"Tgid"))

    @property
    def umask(self) -> int:
        return int(self._status_field(b"Umask"), 8)

    def _copy(self, address: int, size: int) -> int:
        """The count, which is short if the memory ends."""
        remote = self._remote
        remote[0], remote[1] = address, size
        count: int = libc.process_vm_readv(self.thread, self._local, 1, remote, 1, 0)
        if count >= 0:
            return count
        if (code := ctypes.get_errno()) in (errno.EPERM, errno.ENOSYS):
            raise Unreadable
        raise failure(code)

    def read(self, address: int, size: int) -> bytes:
        if size and self._copy(address, size) < size:
            raise failure(errno.EFAULT)
        return ctypes.string_at(self._buffer, size)

    def read_path(self, address: int) -> str:
        for size in (_USUAL_PATH, PATH_MAX):
            count = self._copy(address, size)
            text = self._buffer.value  # up to the first NUL, which may be from an earlier call
            if len(text) < count:
                return text.decode(_ENCODING, "surrogateescape")
            if count < size:
                raise failure(errno.EFAULT)
        raise failure(errno.ENAMETOOLONG)

    def link_to(self, descriptor: int) -> str:
        """The link in /proc for one of its descriptors, or for its working directory."""
        return (
            f"/proc/{self.thread}/cwd" if descriptor == AT_FDCWD else f"/proc/{self.thread}/fd/{descriptor}"
        )

    def folder(self, descriptor: int) -> str:
        """The canonical path at which a relative path starts."""
        link = self.link_to(descriptor)
        try:
            path = os.readlink(link)
        except OSError as error:
            raise _about_a_descriptor(error) from None
        if path[0] != "/":
            raise failure(errno.ENOTDIR)
        if path.endswith(DELETED) and not os.stat(f"{link}/").st_nlink:
            raise failure(errno.ENOENT)
        return path

    def above_removed(self, descriptor: int) -> str:
        """Where ".." leads from a folder that has been removed."""
        return os.path.dirname(os.readlink(self.link_to(descriptor)))

    def rights_of(self, descriptor: int) -> int:
        """S_IRUSR and S_IWUSR, as it was opened. An O_PATH descriptor has neither."""
        try:
            return os.lstat(f"/proc/{self.thread}/fd/{descriptor}").st_mode & (stat.S_IRUSR | stat.S_IWUSR)
        except OSError as error:
            raise _about_a_descriptor(error) from None

    def status_of(self, descriptor: int) -> os.stat_result:
        try:
            return os.stat(f"/proc/{self.thread}/fd/{descriptor}")
        except OSError as error:
            raise _about_a_descriptor(error) from None

    def pin(self, descriptor: int) -> int:
        try:
            return os.open(self.link_to(descriptor), os.O_PATH)
        except OSError as error:
            raise _about_a_descriptor(error) from None

    def borrow(self, descriptor: int) -> int:
        """A copy of the descriptor itself, as a socket needs."""
        with Owned(pidfd_open(self.process)) as process:
            self.require_waiting()
            return pidfd_getfd(process, descriptor)

    def adopt_umask(self) -> None:
        """The kernel then applies it, or a default ACL in its place."""
        self.set_umask(self.umask)

    def set_umask(self, umask: int = OWN_UMASK) -> None:
        if umask != self._umask:
            os.umask(umask)
            self._umask = umask

    def _has_signal_pending(self) -> bool:
        """Only one that this very thread will take counts.

        The kernel gives a process's signal to its main thread if it can. Any other takes it before long.
        """
        own, shared, blocked = (int(self._status_field(key), 16) for key in (b"SigPnd", b"ShdPnd", b"SigBlk"))
        if shared & ~blocked and self.thread == self.process:
            if self._status_field(b"Threads") == b"1" or self.id in self._signalled:
                self._signalled.discard(self.id)
                return True
            self._signalled.add(self.id)
        else:
            self._signalled.discard(self.id)
        return bool(own & ~blocked)

    def is_git(self) -> bool:
        """Any program can pass for git. So this may guard against accidents, and never guards the host."""
        return os.path.basename(os.readlink(f"/proc/{self.thread}/exe")).partition("-")[0] == "git"

    def _status_field(self, key: bytes) -> bytes:
        try:
            text = os.pread(self._statuses[self.thread], 16384, 0)
        except (KeyError, ProcessLookupError):  # the open file stays with the thread, not with its number
            if self.thread in self._statuses or len(self._statuses) >= _REMEMBERED_THREADS:
                while self._statuses:
                    os.close(self._statuses.popitem()[1])
            self._statuses[self.thread] = os.open(f"/proc/{self.thread}/status", os.O_RDONLY)
            text = os.pread(self._statuses[self.thread], 16384, 0)
        start = text.find(b"\n%s:\t" % key)
        if start < 0:  # it is exiting
            raise failure(errno.ESRCH)
        start += len(key) + 3
        return text[start : text.index(b"\n", start)]

    # The guard's resolver looks outside the roots through these.

    def lstat(self, path: str, /) -> os.stat_result:
        return os.lstat(self.in_view(path), dir_fd=self.root)

    def readlink(self, path: str, /) -> str:
        return os.readlink(self.in_view(path), dir_fd=self.root)

    def in_view(self, path: str) -> str:
        """A canonical path, spelt to be looked up at `root`. There, /proc/self would mean the broker."""
        if own := re.match(_OWN_PROC, path):
            return f"/proc/{self.thread}{path[own.end() :]}"
        return path[1:] or "."


def _about_a_descriptor(error: OSError) -> Exception:
    if isinstance(error, PermissionError):
        return Unreadable()
    return failure(errno.EBADF) if isinstance(error, FileNotFoundError) else error
