"""The file wall without namespaces. Landlock only ever grants: a right on a folder holds for all below it."""

import errno
import os
import stat
import struct
from _thread import allocate_lock, start_new_thread
from collections.abc import Callable

from pathguard.base.linux import libc, syscall
from pathguard.guard.beneath import Owned, failure
from pathguard.sandbox.protocol import LandlockPlan

MINIMUM_ABI = 3  # Linux 6.2. Before it, any file could be truncated.
IOCTL_DEV_ABI, SCOPES_ABI = 5, 6

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_CREATE_RULESET_VERSION, _RULE_PATH_BENEATH = 1, 1
_SCOPE_ABSTRACT_UNIX_SOCKET, _SCOPE_SIGNAL = 1, 2
_F_GETFL = 3

# LANDLOCK_ACCESS_FS_*
(
    _EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE_DIR, _REMOVE_FILE, _MAKE_CHAR, _MAKE_DIR, _MAKE_REG,
    _MAKE_SOCK, _MAKE_FIFO, _MAKE_BLOCK, _MAKE_SYM, _REFER, _TRUNCATE, _IOCTL_DEV,
) = (1 << bit for bit in range(16))  # fmt: skip

_EVERYTHING = (1 << 16) - 1
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_WRITE = _EVERYTHING & ~(_MAKE_CHAR | _MAKE_BLOCK | _IOCTL_DEV)
_USE_DEVICE = _READ_FILE | _WRITE_FILE | _TRUNCATE | _IOCTL_DEV
_FOR_FILES = _USE_DEVICE | _EXECUTE  # the kernel refuses the other rights on anything but a folder
# No listing: what the host puts there later has a name that must be guessed.
_USE_SHARED_MEMORY = _READ_FILE | _WRITE_FILE | _TRUNCATE | _MAKE_REG | _REMOVE_FILE

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty")
_SHARED_MEMORY = "/dev/shm"


def abi() -> int:
    """The version of Landlock that this kernel offers, or 0."""
    try:
        return syscall(_CREATE_RULESET, 0, 0, _CREATE_RULESET_VERSION)
    except OSError:
        return 0


def ruleset(plan: LandlockPlan) -> int:
    """A descriptor for `restrict`. Paths are canonical; one that is missing or has a link grants nothing.

    What is hidden below a readable folder cannot be read, though its names can be listed. Nothing can
    be hidden below a writable one. Call this once the command's standard streams are in place.
    """
    rules = _Rules(plan.abi)
    try:
        for path in plan.readable:
            below = path.rstrip("/") + "/"
            if path not in plan.hidden:
                hidden = [name[len(below) :] for name in plan.hidden if name.startswith(below)]
                rules.grant(path, _READ, hidden)
        for path in plan.listable:
            rules.grant(path, _READ_DIR, [])
        for path in plan.writable:
            rules.grant(path, _WRITE, [])
        for path in plan.devices:
            rules.grant(path, _USE_DEVICE, [])
        rules.grant("/proc", _READ_FILE | _READ_DIR, [])
        if plan.shares_memory:
            rules.grant(_SHARED_MEMORY, _USE_SHARED_MEMORY, [])
        for stream in (0, 1, 2):
            rules.grant_stream(stream)
    except BaseException:
        os.close(rules.descriptor)
        raise
    return rules.descriptor


def restrict(ruleset: int) -> None:
    """Confine this thread and all that it starts, for good. It must have set no_new_privs."""
    syscall(_RESTRICT_SELF, ruleset, 0)


def making_sockets_only_in(folder: int, bind: Callable[[], None]) -> None:
    """Run `bind` in a thread that can do nothing else to any file. The restriction ends with it."""
    rules, outcome = _Rules(MINIMUM_ABI), []
    finished = allocate_lock()

    def work() -> None:
        try:
            rules.add(folder, _MAKE_SOCK)
            restrict(rules.descriptor)
            bind()
        except OSError as error:
            outcome.append(error)
        finally:
            finished.release()

    with Owned(rules.descriptor), finished:
        try:
            start_new_thread(work, ())
        except RuntimeError:
            raise failure(errno.ENOMEM) from None
        finished.acquire()
    if outcome:
        raise outcome[0]


class _Rules:
    def __init__(self, version: int) -> None:
        self._handled = _EVERYTHING if version >= IOCTL_DEV_ABI else _EVERYTHING & ~_IOCTL_DEV
        scopes = _SCOPE_ABSTRACT_UNIX_SOCKET | _SCOPE_SIGNAL if version >= SCOPES_ABI else 0
        attributes = struct.pack("QQQ", self._handled, 0, scopes)  # older kernels accept a tail of zeros
        self.descriptor = syscall(_CREATE_RULESET, attributes, len(attributes), 0)

    def grant(self, path: str, rights: int, hidden: list[str]) -> None:
        """Grant `rights` on `path` and below, except on the `hidden` paths, which are relative to it."""
        target = _pin(None, "/")
        for name in filter(None, path.split("/")):
            if (parent := target) is None:
                break
            try:
                target = _pin(parent, name)
            finally:
                os.close(parent)
        self._grant_and_close(target, rights, hidden)

    def grant_stream(self, stream: int) -> None:
        """`> /dev/stderr` opens the stream's file anew, so grant what the descriptor gives already."""
        try:
            if stat.S_ISREG(os.fstat(stream).st_mode):
                mode = libc.fcntl(stream, _F_GETFL) & (os.O_ACCMODE | os.O_PATH)
                read, write = _READ_FILE, _WRITE_FILE | _TRUNCATE
                self.add(
                    stream, {os.O_RDONLY: read, os.O_WRONLY: write, os.O_RDWR: read | write}.get(mode, 0)
                )
            else:
                os.tcgetpgrp(stream)  # fails unless this is the terminal that /dev/tty opens anyway
                self.add(stream, _USE_DEVICE)
        except OSError:  # closed, or a pipe or the like, which Landlock does not govern
            pass

    def _grant_and_close(self, target: int | None, rights: int, hidden: list[str]) -> None:
        if target is None:
            return
        try:
            mode = os.fstat(target).st_mode
            if stat.S_ISDIR(mode) and hidden:
                self._grant_around(target, rights, hidden)
            elif stat.S_ISDIR(mode):
                self.add(target, rights)
            elif not stat.S_ISLNK(mode):
                self.add(target, rights & _FOR_FILES)
        finally:
            os.close(target)

    def _grant_around(self, folder: int, rights: int, hidden: list[str]) -> None:
        below: dict[str, list[str]] = {}
        for path in hidden:
            name, _, rest = path.partition("/")
            below.setdefault(name, []).append(rest)
        self.add(folder, _READ_DIR)
        try:
            listing = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=folder)
        except PermissionError:
            return
        try:
            names = os.listdir(listing)
        finally:
            os.close(listing)
        for name in names:
            if "" not in (hidden_below := below.get(name, [])):
                self._grant_and_close(_pin(folder, name), rights, hidden_below)

    def add(self, target: int, rights: int) -> None:
        if rights := rights & self._handled:
            syscall(_ADD_RULE, self.descriptor, _RULE_PATH_BENEATH, struct.pack("=Qi", rights, target), 0)


def _pin(folder: int | None, name: str) -> int | None:
    """One entry, as itself: a link is pinned as a link, below which there is nothing."""
    try:
        return os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None


def shared_memory_is_vacant() -> bool:
    """Semaphores need /dev/shm, and Landlock can grant only all of it, the host's files included."""
    try:
        with os.scandir(_SHARED_MEMORY) as entries:
            return not any(map(_could_open, entries))
    except OSError:
        return False


def _could_open(entry: os.DirEntry[str]) -> bool:
    try:
        owner = entry.stat(follow_symlinks=False).st_uid
    except FileNotFoundError:
        return False
    # An owner can change the mode first.
    return owner == os.geteuid() or any(os.access(entry.path, how) for how in (os.R_OK, os.W_OK, os.X_OK))
