"""Seccomp user notification: receiving a stopped system call, and answering it."""

import errno
import os
import struct
from enum import Enum, auto
from fcntl import ioctl
from typing import NamedTuple

_SECCOMP_IOCTL_NOTIF_RECV = 0xC0502100
_SECCOMP_IOCTL_NOTIF_SEND = 0xC0182101
_SECCOMP_IOCTL_NOTIF_ID_VALID = 0x40082102
_SECCOMP_IOCTL_NOTIF_ADDFD = 0x40182103
_SECCOMP_IOCTL_NOTIF_SET_FLAGS = 0x40082104
_SECCOMP_USER_NOTIF_FLAG_CONTINUE = 1
_SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP = 1
_SECCOMP_ADDFD_FLAG_SEND = 2

_NOTIF = struct.Struct("QI4xi12x6Q")  # id, pid, nr and args
_RESP = struct.Struct("QqiI")
_ADDFD = struct.Struct("QIIII")
_ID = struct.Struct("Q")


class Notification(NamedTuple):
    id: int
    thread: int  # the caller's id, on the host
    number: int
    arguments: tuple[int, ...]


class Reply(Enum):
    DONE = auto()  # the call returns 0
    CONTINUE = auto()  # the kernel runs it
    LATER = auto()  # it would block, so it is tried again shortly


class Opened(NamedTuple):
    """The call returns a copy of this descriptor."""

    descriptor: int
    flags: int


class Returned(NamedTuple):
    value: int


Answer = Reply | Opened | Returned


class Listener:
    """A caller can be killed at any moment, after which an answer to it is dropped."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        try:
            # The caller and the broker then take turns on one processor, with no wait for another to wake.
            ioctl(descriptor, _SECCOMP_IOCTL_NOTIF_SET_FLAGS, _SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
        except OSError:
            pass  # before Linux 6.6, calls take longer

    def receive(self) -> Notification | None:
        """None if a signal has taken the caller away since `poll` announced it."""
        data = bytearray(_NOTIF.size)
        try:
            ioctl(self.descriptor, _SECCOMP_IOCTL_NOTIF_RECV, data)
        except (FileNotFoundError, InterruptedError):
            return None
        fields = _NOTIF.unpack(data)
        return Notification(fields[0], fields[1], fields[2], fields[3:])

    def require_waiting(self, id: int) -> None:
        """While the call waits, its thread's number is no other's. So what was read by it is the caller's."""
        ioctl(self.descriptor, _SECCOMP_IOCTL_NOTIF_ID_VALID, _ID.pack(id))

    def answer(self, id: int, reply: Answer) -> None:
        if isinstance(reply, Returned):
            self._send(id, 0, 0, reply.value)
            return
        if isinstance(reply, Reply):
            self._send(id, 0, _SECCOMP_USER_NOTIF_FLAG_CONTINUE if reply is Reply.CONTINUE else 0)
            return
        request = _ADDFD.pack(id, _SECCOMP_ADDFD_FLAG_SEND, reply.descriptor, 0, reply.flags & os.O_CLOEXEC)
        try:
            ioctl(self.descriptor, _SECCOMP_IOCTL_NOTIF_ADDFD, request)
        except OSError as error:  # the kernel says EBADF when the caller has no descriptor left
            self.fail(id, errno.EMFILE if error.errno == errno.EBADF else error.errno or errno.EIO)

    def fail(self, id: int, code: int) -> None:
        self._send(id, -code, 0)

    def _send(self, id: int, error: int, flags: int, value: int = 0) -> None:
        try:
            ioctl(self.descriptor, _SECCOMP_IOCTL_NOTIF_SEND, _RESP.pack(id, value, error, flags))
        except FileNotFoundError:
            pass
