"""Binding and connecting a command's Unix sockets."""

import errno
import os
import stat
import struct
from _socket import AF_UNIX

from pathguard.base.linux import AT_FDCWD
from pathguard.base.paths import innermost
from pathguard.base.state import digest
from pathguard.guard.beneath import SEARCH, failure
from pathguard.policy.commands import Change
from pathguard.sandbox.broker.changes import UNIX_PATH_MAX, Changes, Context
from pathguard.sandbox.broker.listener import Reply
from pathguard.sandbox.broker.names import Outside, Target
from pathguard.sandbox.broker.open_flags import PIN
from pathguard.sandbox.broker.shared_host.listeners import Listeners
from pathguard.sandbox.broker.shared_host.sockets import Held, Sockets
from pathguard.sandbox.hostfiles import bound_socket_names, open_canonical
from pathguard.sandbox.protocol import SharedHost
from pathguard.sandbox.supervisor import landlock

_FAMILY = struct.pack("H", AF_UNIX)


class Unix:
    def __init__(
        self, context: Context, changes: Changes, sockets: Sockets, listeners: Listeners, host: SharedHost
    ) -> None:
        self._context = context
        self._caller, self._names = context.caller, context.names
        self._changes = changes
        self._sockets = sockets
        self._listeners = listeners
        self._private = host.walls.writable
        self._granted = host.sockets
        self._prefix = b"\0%b:" % digest(host.listeners).encode()

    def _abstract(self, name: bytes) -> bytes:
        """The project's names get a prefix, which keeps them apart from the host's."""
        if not name.startswith(self._prefix):
            fits = len(self._prefix) + len(name) - 1 <= UNIX_PATH_MAX
            name = self._prefix + (name[1:] if fits else digest(name).encode())
        return _FAMILY + name

    def bind(self, held: Held, sockaddr: bytes) -> Reply:
        name = _name_in(sockaddr) or b"\0" + os.urandom(8).hex().encode()
        if name[0] == 0:
            self._sockets.with_address_freed(lambda: held.bind(self._abstract(name)))
            return Reply.DONE
        target = self._context.resolve(AT_FDCWD, path := os.fsdecode(name), "never")
        if isinstance(target, Outside):
            return self._bind_outside(held, name, target)
        self._changes.bind_in_a_root(held.socket.fileno(), path, target)
        self._caller.set_umask()
        self._listeners.add_file(self._names.hold(os.open(target.name, PIN, dir_fd=target.parent)))
        return Reply.DONE

    def _bind_outside(self, held: Held, name: bytes, outside: Outside) -> Reply:
        """A server may ask its socket for the path that it gave, so that very path is used. Commands change
        their private folders unchecked, so Landlock must keep a link there from leading it elsewhere."""
        if not innermost(self._private, outside.path):
            self._context.judge.note_outside(Change.MKNOD, outside)
            landing = outside.landing
            raise failure(errno.EADDRINUSE if landing and landing.mode else errno.EACCES)
        way, last = os.path.split(outside.path)
        parent = self._names.hold(open_canonical(way, SEARCH))
        self._caller.adopt_umask()
        try:
            os.fchdir(self._names.hold(self._caller.pin(AT_FDCWD)))
            if name.startswith((b"/proc/", b"/dev/fd/")):  # it would mean the broker's
                os.fchdir(parent)
                name = os.fsencode(last)
            landlock.making_sockets_only_in(parent, lambda: held.bind(_FAMILY + name))
        finally:
            os.chdir("/")
        return Reply.DONE

    def connect(self, held: Held, sockaddr: bytes) -> Reply:
        if not (name := _name_in(sockaddr)):
            raise failure(errno.EINVAL)
        if name[0] == 0:
            code = held.connect(self._abstract(name))
        else:
            code = held.connect(_FAMILY + b"/proc/self/fd/%d" % self._pin(os.fsdecode(name)))
        if code == errno.EAGAIN and held.is_blocking:  # its backlog is full
            return self._caller.keep_waiting()
        if code:
            raise failure(code)
        self._sockets.release(held)
        return Reply.DONE

    def _pin(self, path: str) -> int:
        """The socket's file, if the command may reach it. The host's others seem not to be there."""
        target = self._context.resolve(AT_FDCWD, path, "always")
        if target.path in self._granted:
            return self._names.hold(open_canonical(self._granted[target.path], os.O_PATH))
        if isinstance(target, Target):
            return self._pin_in_a_root(target)
        if not innermost(self._private, target.path):
            raise failure(errno.ENOENT)
        return self._names.hold(open_canonical(target.path, os.O_PATH))

    def _pin_in_a_root(self, target: Target) -> int:
        pinned = self._names.hold(os.open(self._names.pin(self._context.existing(target)), os.O_PATH))
        if self._listeners.has_file(pinned):
            return pinned
        # A server takes ECONNREFUSED to mean that the file is stale, and removes it.
        is_alive = stat.S_ISSOCK(target.mode) and target.name in bound_socket_names()
        raise failure(errno.EACCES if is_alive else errno.ECONNREFUSED)


def _name_in(sockaddr: bytes) -> bytes:
    if not sockaddr.startswith(_FAMILY) or len(sockaddr) > len(_FAMILY) + UNIX_PATH_MAX:
        raise failure(errno.EINVAL)
    name = sockaddr[len(_FAMILY) :]
    return name if name.startswith(b"\0") else name.partition(b"\0")[0]
