"""Answering one call: at a glance, by a shortcut, or the long way."""

import errno
from collections.abc import Callable, Mapping
from typing import NamedTuple

from pathguard.guard.beneath import Changed
from pathguard.guard.gate import ATTEMPTS
from pathguard.guard.namelock import RootLocks
from pathguard.sandbox import refusals
from pathguard.sandbox.broker.caller import Unreadable
from pathguard.sandbox.broker.calls import RUN_ALONE, Calls
from pathguard.sandbox.broker.changes import Context
from pathguard.sandbox.broker.judge import Refusal
from pathguard.sandbox.broker.listener import Answer, Listener, Notification, Reply
from pathguard.sandbox.broker.shortcuts import Glances, Shortcut, Shortcuts
from pathguard.sandbox.syscalls import machine_named


class Handler(NamedTuple):
    """The ways to answer one system call, in the order in which they are tried."""

    glance: Shortcut | None  # without the name lock
    shortcut: Shortcut | None
    method: Callable[..., Answer]
    runs_alone: bool


def handlers_for(
    trapped: Mapping[str, tuple[int, int | None]],
    calls: Calls,
    shortcuts: Shortcuts,
    glances: Glances,
) -> dict[int | None, Handler]:
    """By the call's number. The methods of `calls` and `shortcuts` have the names of the calls."""
    column = machine_named().column
    glances = {"execve": calls.execve, "execveat": calls.execveat, **glances}
    return {
        numbers[column]: Handler(
            glances.get(name),
            getattr(shortcuts, name, None),
            getattr(calls, name),
            name in RUN_ALONE,
        )
        for name, numbers in trapped.items()
    }


def _try(shortcut: Shortcut, arguments: tuple[int, ...]) -> Answer | int | None:
    try:
        return shortcut(*arguments)
    except (OSError, Changed, Unreadable, Refusal):
        return None


class Dispatcher:
    def __init__(
        self, listener: Listener, context: Context, locks: RootLocks, handlers: dict[int | None, Handler]
    ) -> None:
        self._listener = listener
        self._context = context
        self._locks = locks
        self._handlers = handlers

    def answer(self, call: Notification) -> bool:
        """False if the call would block."""
        id, thread, number, arguments = call
        handler = self._handlers[number]
        caller, names, judge, _, staging, _ = self._context
        caller.begin(id, thread)
        reply = handler.glance and _try(handler.glance, arguments)
        if reply is None:
            self._locks.acquire(alone=handler.runs_alone or bool(staging.open_files))
            judge.live.refresh()
            reply = (handler.shortcut and _try(handler.shortcut, arguments)) or self._make(handler, arguments)
            self._locks.release()  # first, since a caller that is stopped takes no descriptor
        if isinstance(reply, int):
            self._listener.fail(id, reply)
        elif reply is not Reply.LATER:
            self._listener.answer(id, reply)
        names.release()
        return reply is not Reply.LATER

    def _make(self, handler: Handler, arguments: tuple[int, ...]) -> Answer | int:
        """The long way. A number is an errno."""
        for _ in range(ATTEMPTS):
            self._context.caller.set_umask()
            try:
                return handler.method(*arguments)
            except Changed:
                continue
            except OSError as error:
                return error.errno or errno.EIO
            except Refusal as refusal:
                self._context.judge.report(refusal.verdict)
                return refusal.errno
            except Unreadable:
                self._context.judge.report(refusals.UNREADABLE_CALLER)
                return errno.EACCES
        return errno.EBUSY

    def alone(self, work: Callable[[], None]) -> None:
        """For a change that no call asks for. No other broker makes one meanwhile."""
        self._locks.acquire(alone=True)
        try:
            self._context.caller.set_umask()
            self._context.judge.live.refresh()
            work()
        finally:
            self._locks.release()
            self._context.names.release()
