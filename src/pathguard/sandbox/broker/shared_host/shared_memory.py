"""A command's own shared memory and semaphores, which end with it. The host's are never named."""

import ctypes
import errno
import os
import re
import stat
import struct

from pathguard.base.linux import checked, libc, memfd_create
from pathguard.guard.beneath import failure
from pathguard.sandbox.broker.caller import Caller
from pathguard.sandbox.broker.listener import Opened, Reply, Returned
from pathguard.sandbox.broker.names import Names
from pathguard.sandbox.broker.open_flags import BY_NAME

POSIX_NAME = r"/dev/shm/(?!\.\.?$)[^/]{1,255}"
MOST_OBJECTS = 4096  # of each kind
_IPC_PRIVATE, _IPC_CREAT, _IPC_EXCL = 0, 0o1000, 0o2000
_IPC_RMID, _IPC_SET, _IPC_STAT = 0, 1, 2
_CREATOR = struct.Struct("80xi")  # shm_cpid
# These take an index into the host's table, or no id at all: IPC_INFO, and the *_STAT, *_INFO and *_STAT_ANY.
_SHM_SURVEYS, _SEM_SURVEYS = (3, 13, 14, 15), (3, 18, 19, 20)


def is_posix_name(path: str) -> bool:
    return path.startswith("/dev/shm/") and bool(re.fullmatch(POSIX_NAME, path))


class PosixObjects:
    """`shm_open` and `sem_open` open, link and unlink names in /dev/shm. Each is a memfd here."""

    def __init__(self, caller: Caller, names: Names) -> None:
        self._caller = caller
        self._names = names
        self._files: dict[str, int] = {}

    def _existing(self, path: str) -> int:
        if path not in self._files:
            raise failure(errno.ENOENT)
        return self._files[path]

    def _require_room_for(self, path: str) -> None:
        if path in self._files or len(self._files) >= MOST_OBJECTS:
            raise failure(errno.EEXIST if path in self._files else errno.ENOSPC)

    def serves(self, path: str, flags: int) -> bool:
        """Not a shell's `>`, which would be told yes and then not find its file."""
        return bool(flags & (os.O_NOFOLLOW | os.O_EXCL)) or path in self._files

    def open(self, path: str, flags: int, mode: int) -> Opened:
        if is_new := flags & os.O_CREAT and (flags & os.O_EXCL or path not in self._files):
            self._require_room_for(path)
            self._files[path] = memfd_create("shm")
        file = self._names.hold(os.open(f"/proc/self/fd/{self._existing(path)}", flags & ~BY_NAME))
        if is_new:
            os.fchmod(file, stat.S_IMODE(mode) & ~self._caller.umask)
        return Opened(file, flags)

    def link(self, old: str, new: str) -> Reply:
        file = self._existing(old)
        self._require_room_for(new)
        self._files[new] = os.dup(file)
        return Reply.DONE

    def unlink(self, path: str) -> Reply:
        os.close(self._existing(path))
        del self._files[path]
        return Reply.DONE


class SystemVObjects:
    """Segments, or else semaphore sets. Each is made without a key, and only its id leads to it.

    An id is in a register, so a call on one of the command's own can be continued.
    """

    def __init__(self, *, is_memory: bool) -> None:
        self._is_memory = is_memory
        self._keys: dict[int, int] = {}  # by id

    def get(self, key: int, size: int, flags: int) -> Returned:
        id = next((id for id, its in self._keys.items() if its == key != _IPC_PRIVATE), None)
        if id is not None and flags & _IPC_CREAT and flags & _IPC_EXCL:
            raise failure(errno.EEXIST)
        if id is None and key != _IPC_PRIVATE and not flags & _IPC_CREAT:
            raise failure(errno.ENOENT)
        if id is None:
            if len(self._keys) >= MOST_OBJECTS:
                raise failure(errno.ENOSPC)
            make = libc.shmget if self._is_memory else libc.semget
            id = checked(make(_IPC_PRIVATE, ctypes.c_size_t(size), flags & ~0o077))
            self._keys[id] = key
        return Returned(id)

    def use(self, id: int) -> Reply:
        if id not in self._keys and not self._is_still_attached(id):
            raise failure(errno.EINVAL)
        return Reply.CONTINUE

    def _is_still_attached(self, id: int) -> bool:
        """A removed segment lives on while it is, and X11's clients count on that."""
        status = ctypes.create_string_buffer(256)
        is_there = self._is_memory and libc.shmctl(id, _IPC_STAT, status) == 0
        return is_there and _CREATOR.unpack_from(status)[0] == os.getpid()

    def control(self, id: int, command: int) -> Reply:
        if command in (_SHM_SURVEYS if self._is_memory else _SEM_SURVEYS):
            raise failure(errno.EINVAL)
        reply = self.use(id)
        if command == _IPC_SET:  # it could give the object to another user
            raise failure(errno.EPERM)
        if command != _IPC_RMID:
            return reply
        self._remove(id)
        return Reply.DONE

    def _remove(self, id: int) -> None:
        self._keys.pop(id, None)
        if self._is_memory:
            libc.shmctl(id, _IPC_RMID, None)
        else:
            libc.semctl(id, 0, _IPC_RMID)

    def close(self) -> None:
        for id in list(self._keys):
            self._remove(id)
