"""From registers to actions, as in the broker's `calls`, for what is trapped or differs on a shared host."""

import errno
import os
import time
from _socket import AF_NETLINK, AF_UNIX
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress

from pathguard.base.linux import AT_FDCWD, signed_int
from pathguard.guard.beneath import Changed, failure
from pathguard.policy import enclosure
from pathguard.sandbox.broker.calls import Calls
from pathguard.sandbox.broker.changes import Context
from pathguard.sandbox.broker.listener import Opened, Reply, Returned
from pathguard.sandbox.broker.names import Target
from pathguard.sandbox.broker.open_flags import O_TMPFILE_BIT
from pathguard.sandbox.broker.openat2 import path_to_open, read_how
from pathguard.sandbox.broker.shared_host.inet import TEND_SECONDS, Inet
from pathguard.sandbox.broker.shared_host.listeners import Listeners
from pathguard.sandbox.broker.shared_host.masks import Masks, file_with
from pathguard.sandbox.broker.shared_host.opens import Opens
from pathguard.sandbox.broker.shared_host.procfs import HostCaller
from pathguard.sandbox.broker.shared_host.shared_memory import PosixObjects, SystemVObjects, is_posix_name
from pathguard.sandbox.broker.shared_host.signals import Signals
from pathguard.sandbox.broker.shared_host.sockets import Sockets
from pathguard.sandbox.broker.shared_host.terminals import Terminals
from pathguard.sandbox.broker.shared_host.unix import Unix
from pathguard.sandbox.broker.shortcuts import Glances, Shortcut
from pathguard.sandbox.protocol import CoverAgain, Message, Routes, SharedHost
from pathguard.sandbox.supervisor import landlock
from pathguard.sandbox.syscalls import CHANGING_OPEN

_SOCKADDR_STORAGE_SIZE = 128
_MORE_THAN_READING = CHANGING_OPEN | os.O_PATH | O_TMPFILE_BIT


class SharedHostCalls(Calls):
    """`streams` are the command's standard ones."""

    def __init__(
        self,
        context: Context,
        caller: HostCaller,
        host: SharedHost,
        streams: Sequence[int],
        as_the_command: AbstractContextManager[object],
        tell: Callable[[Message], None],
    ) -> None:
        super().__init__(context)
        self._names, self._host = context.names, host
        self._masks = Masks(context, host, tell)
        self._opens = Opens(context, caller, host.walls, self._masks, streams, as_the_command)
        self._terminals = Terminals(caller, context.names)
        self._posix = PosixObjects(caller, context.names)
        self._segments, self._semaphores = SystemVObjects(is_memory=True), SystemVObjects(is_memory=False)
        self._signals = Signals(caller)
        self._listeners = Listeners(host.listeners)
        self._sockets = Sockets(caller, opens_network=host.walls.opens_network)
        self._inet = Inet(caller, self._sockets, self._listeners, host, tell)
        self._unix = Unix(context, self._changes, self._sockets, self._listeners, host)
        self._next_tending = 0.0

    # Between calls.

    @property
    def glances(self) -> Glances:
        reads: dict[str, Shortcut] = {
            "openat": self._read_at_a_glance,
            "open": lambda *arguments: self._read_at_a_glance(AT_FDCWD, *arguments),
            "execveat": self._execute_unless_denied,
            "execve": lambda path, *_: self._execute_unless_denied(AT_FDCWD, path),
        }
        return {"tgkill": self.tgkill} | (reads if self._host.walls.traps_every_open else {})

    def hear(self, message: Message) -> None:
        if isinstance(message, Routes):
            self._inet.routes = message
        elif isinstance(message, CoverAgain):
            self._masks.add(message)

    @property
    def due(self) -> float | None:
        if self._inet.under_way or self._opens.fifos.waiting:
            return self._next_tending
        return self._sockets.next_sweep if self._sockets.held else None

    def tend(self) -> None:
        self._inet.tend()
        self._opens.fifos.drop_abandoned()
        if self._sockets.held and time.monotonic() >= self._sockets.next_sweep:
            self._sockets.sweep()
        self._next_tending = time.monotonic() + TEND_SECONDS

    def close(self) -> None:
        for each in (self._listeners, self._segments, self._semaphores):
            each.close()

    # Files.

    def _read_at_a_glance(self, folder: int, path: int, flags: int, *_: int) -> Reply | Opened | int | None:
        if flags & _MORE_THAN_READING or not (name := self._path(path)):
            return None
        return self._opens.at_a_glance(signed_int(folder), name, signed_int(flags))

    def _execute_unless_denied(self, folder: int, path: int, *_: int) -> Reply | int:
        """Only the kernel can do this, so a race or a `#!` line gets past. `unenforced` says so."""
        with suppress(OSError, Changed):
            name, start = self._path(path), signed_int(folder)
            target = self._names.resolve(start, name, "always") if name else self._names.of_descriptor(start)
            if isinstance(target, Target) and self._masks.hiding(target):
                return errno.EACCES
        return Reply.CONTINUE

    def _open(self, folder: int, path: str, flags: int, mode: int) -> Reply | Opened:
        if flags & os.O_ACCMODE:  # it must not find the end of a FIFO that is held for a reader since killed
            self._opens.fifos.drop_abandoned()
        reply = self._open_special(path, flags, mode) or super()._open(folder, path, flags, mode)
        # Landlock lets no root be written. So with such flags, a continued call cannot reach a denied file.
        could_read_a_denied_file = self._host.walls.traps_every_open and not flags & os.O_ACCMODE
        if reply is Reply.CONTINUE and could_read_a_denied_file:
            return self._open_instead(folder, path, flags, mode)
        return reply

    def openat2(self, folder: int, path: int, address: int, size: int, *_: int) -> Reply | Opened:
        """Its flags are in memory. Once continued it could become a read, or an open for neither reading nor
        writing, with which old Landlock lets any device be used."""
        walls = self._host.walls
        if not walls.traps_every_open and walls.abi >= landlock.IOCTL_DEV_ABI:
            return super().openat2(folder, path, address, size)
        how, folder = read_how(self._caller, address, size), signed_int(folder)
        request = folder, path_to_open(self._caller, folder, path, how), how.flags, how.mode
        reply = self._open(*request)
        return self._open_instead(*request) if reply is Reply.CONTINUE else reply

    def _open_instead(self, folder: int, path: str, flags: int, mode: int) -> Reply | Opened:
        """In place of continuing the call."""
        if flags & os.O_PATH:
            return self._open_for_path(folder, path, flags)
        if path == "/dev/tty":
            return self._terminals.open_controlling(flags)
        return self._opens.open(folder, path, flags, mode)

    def _open_special(self, path: str, flags: int, mode: int) -> Opened | None:
        """By the names that libc uses. Any other way to these meets Landlock."""
        if flags & (os.O_PATH | os.O_DIRECTORY):
            return None
        if is_posix_name(path) and self._posix.serves(path, flags):
            return self._posix.open(path, flags, mode)
        if path.startswith(("/dev/", "/proc/self/fd/")) and path not in self._host.walls.devices:
            return self._terminals.open_by_name(path, flags)
        if path == enclosure.FILE and self._host.enclosure is not None:
            file = self._names.hold(file_with(self._host.enclosure))
            return Opened(self._names.hold(os.open(f"/proc/self/fd/{file}", os.O_RDONLY)), flags)
        return None

    def _open_for_path(self, folder: int, path: str, flags: int) -> Reply | Opened:
        """The kernel hands over no O_PATH descriptor. For a folder, one that can be listed does as well."""
        try:
            wanted = flags & (os.O_CLOEXEC | os.O_NOFOLLOW) | os.O_DIRECTORY
            return self._opens.open(folder, path, wanted, 0)
        except (NotADirectoryError, PermissionError):
            raise failure(errno.ENOSYS) from None  # so the caller falls back to `openat`

    def _unlink(self, folder: int, path: str) -> Reply:
        return self._posix.unlink(path) if is_posix_name(path) else super()._unlink(folder, path)

    def _link(self, old_folder: int, old: str, new_folder: int, new: str, flags: int) -> Reply:
        if is_posix_name(old) and is_posix_name(new):
            return self._posix.link(old, new)
        return super()._link(old_folder, old, new_folder, new, flags)

    def ioctl(self, master: int, _request: int, flags: int, *_: int) -> Opened:
        """Only TIOCGPTPEER is trapped."""
        return self._terminals.open_peer(signed_int(master), signed_int(flags))

    # Sockets.

    def socket(self, family: int, type: int, protocol: int, *_: int) -> Opened:
        return self._sockets.make(signed_int(family), signed_int(type), signed_int(protocol))

    def _sockaddr(self, address: int, length: int) -> bytes:
        if not 0 <= signed_int(length) <= _SOCKADDR_STORAGE_SIZE:
            raise failure(errno.EINVAL)
        return self._caller.read(address, signed_int(length))

    def bind(self, socket: int, address: int, length: int, *_: int) -> Reply:
        sockaddr = self._sockaddr(address, length)
        held = self._sockets.find(signed_int(socket), otherwise=errno.EINVAL)
        if held.socket.family == AF_NETLINK:
            held.bind(sockaddr)
            return Reply.DONE
        return (self._unix if held.socket.family == AF_UNIX else self._inet).bind(held, sockaddr)

    def listen(self, socket: int, backlog: int, *_: int) -> Reply:
        if self._sockets.listens(signed_int(socket)):  # as each worker of a server does
            return Reply.DONE
        held = self._sockets.find(signed_int(socket), otherwise=errno.EINVAL)
        if held.socket.family not in (AF_UNIX, AF_NETLINK):
            return self._inet.listen(held, signed_int(backlog))
        self._sockets.listen(held, signed_int(backlog))
        return Reply.DONE

    def connect(self, socket: int, address: int, length: int, *_: int) -> Reply:
        sockaddr = self._sockaddr(address, length)
        held = self._sockets.find(signed_int(socket), otherwise=errno.EISCONN)
        if held.socket.family != AF_NETLINK:
            return (self._unix if held.socket.family == AF_UNIX else self._inet).connect(held, sockaddr)
        if code := held.connect(sockaddr):  # without a capability, only to the kernel
            raise failure(code)
        return Reply.DONE

    # System V.

    def shmget(self, key: int, size: int, flags: int, *_: int) -> Returned:
        return self._segments.get(signed_int(key), size, signed_int(flags))

    def shmat(self, id: int, *_: int) -> Reply:
        return self._segments.use(signed_int(id))

    def shmctl(self, id: int, command: int, *_: int) -> Reply:
        return self._segments.control(signed_int(id), signed_int(command))

    def semget(self, key: int, count: int, flags: int, *_: int) -> Returned:
        return self._semaphores.get(signed_int(key), count, signed_int(flags))

    def semop(self, id: int, *_: int) -> Reply:
        return self._semaphores.use(signed_int(id))

    semtimedop = semop

    def semctl(self, id: int, _index: int, command: int, *_: int) -> Reply:
        return self._semaphores.control(signed_int(id), signed_int(command))

    # Signals.

    def kill(self, target: int, number: int, *_: int) -> Reply:
        if not signed_int(target):
            return self._signals.to_own_group(signed_int(number))
        return self._signals.to_process_or_group(signed_int(target))

    def tgkill(self, process: int, *_: int) -> Reply:
        return self._signals.to_thread(signed_int(process))

    tkill = rt_sigqueueinfo = rt_tgsigqueueinfo = tgkill

    def fcntl(self, _file: int, _command: int, owner: int, *_: int) -> Reply:
        """Only F_SETOWN is trapped."""
        return self._signals.to_process_or_group(signed_int(owner))
