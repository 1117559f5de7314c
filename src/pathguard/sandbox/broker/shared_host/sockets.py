"""The sockets that the broker has made for a command, and still needs.

Containers forbid `pidfd_getfd`, so the only way to bind or connect the command's socket is to have made it.
Putting another in its place at `connect` would not do: Go has given the first to epoll by then.

A copy here keeps a socket open, and a close is not trapped. So the copy goes as soon as the socket listens or
is connected. For one that never gets that far, the broker looks in /proc whether anybody still has it.
"""

import errno
import os
import stat
import time
from _socket import (
    AF_INET,
    AF_INET6,
    SHUT_RDWR,
    SHUT_WR,
    SO_BINDTODEVICE,
    SOCK_CLOEXEC,
    SOCK_DGRAM,
    SOCK_NONBLOCK,
    SOL_SOCKET,
    socket,
)
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from pathguard.base.linux import checked, libc
from pathguard.guard.beneath import failure
from pathguard.sandbox.broker.listener import Opened
from pathguard.sandbox.broker.shared_host.procfs import HostCaller

SWEEP_SECONDS = 0.1
_SWEEP_EVERY = 256  # new sockets, however quickly they come
_MOST_REMEMBERED_LISTENERS = 65536


class Held(NamedTuple):
    socket: socket
    inode: int
    maker: int

    def bind(self, address: bytes) -> None:
        checked(libc.bind(self.socket.fileno(), address, len(address)))

    @property
    def is_blocking(self) -> bool:
        return os.get_blocking(self.socket.fileno())

    def connect(self, address: bytes) -> int:
        """Without waiting. Returns the errno, or 0."""
        descriptor, was_blocking = self.socket.fileno(), self.is_blocking
        os.set_blocking(descriptor, False)
        try:
            checked(libc.connect(descriptor, address, len(address)))
        except OSError as error:
            return error.errno or errno.EIO
        finally:
            os.set_blocking(descriptor, was_blocking)
        return 0


class Sockets:
    def __init__(self, caller: HostCaller, *, opens_network: bool) -> None:
        self._caller = caller
        self._opens_network = opens_network
        self.held: dict[int, Held] = {}  # by inode
        self._listening: set[int] = set()
        self._missed: set[int] = set()
        self._made = 0
        self.next_sweep = 0.0

    def make(self, family: int, type: int, protocol: int) -> Opened:
        """The filter has already refused the kinds that are not dealt with here."""
        self._made += 1
        if not self._made % _SWEEP_EVERY:
            self.sweep()
        made = socket(fileno=checked(libc.socket(family, type | SOCK_CLOEXEC, protocol)))
        if family in (AF_INET, AF_INET6) and not self._opens_network:
            # Only a capability can undo this. So even a server on 0.0.0.0 is deaf to other machines.
            made.setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b"lo")
            if made.type == SOCK_DGRAM:
                # `sendmsg` has its address in memory, so nothing can be let through. Programs also use
                # such sockets to ask about interfaces. The kernel says ENOTCONN, and shuts it all the same.
                with suppress(OSError):
                    made.shutdown(SHUT_WR)
        os.set_blocking(made.fileno(), not type & SOCK_NONBLOCK)
        if not self.held:
            self.next_sweep = time.monotonic() + SWEEP_SECONDS
        inode = os.fstat(made.fileno()).st_ino
        self.held[inode] = Held(made, inode, self._caller.thread)
        return Opened(made.fileno(), os.O_CLOEXEC if type & SOCK_CLOEXEC else 0)

    def _inode_of(self, descriptor: int) -> int:
        status = self._caller.status_of(descriptor)
        self._caller.require_waiting()
        if not stat.S_ISSOCK(status.st_mode):
            raise failure(errno.ENOTSOCK)
        return status.st_ino

    def find(self, descriptor: int, *, otherwise: int) -> Held:
        """`otherwise` is the errno for a socket that is connected or listens."""
        if (held := self.held.get(self._inode_of(descriptor))) is None:
            raise failure(otherwise)
        return held

    def listens(self, descriptor: int) -> bool:
        return self._inode_of(descriptor) in self._listening

    def listen(self, held: Held, backlog: int) -> None:
        checked(libc.listen(held.socket.fileno(), backlog))
        if len(self._listening) >= _MOST_REMEMBERED_LISTENERS:
            self._listening.clear()
        self._listening.add(held.inode)
        self.release(held)

    def release(self, held: Held) -> None:
        self.held.pop(held.inode).socket.close()

    def with_address_freed(self, bind: Callable[[], None]) -> None:
        """The address may be held only by the copy of a socket that the command has closed."""
        try:
            bind()
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            self.sweep()
            self.sweep()
            bind()

    def sweep(self) -> None:
        """Drop those that two looks in a row have missed. One look can be outrun by a fork."""
        started = time.monotonic()
        unseen = {f"socket:[{inode}]": inode for inode in self.held}
        for _, _, link in self._caller.family.descriptors({each.maker for each in self.held.values()}):
            if unseen.pop(link, None) and not unseen:
                break
        if (
            gone := self._missed.intersection(unseen.values())
        ) and not self._caller.family.is_passing_descriptors():
            for held in map(self.held.__getitem__, gone):
                with suppress(OSError):  # or a connection that is under way could go on unwatched
                    held.socket.shutdown(SHUT_RDWR)
                self.release(held)
        self._missed = set(unseen.values())
        now = time.monotonic()
        self.next_sweep = now + max(SWEEP_SECONDS, 50 * (now - started))
