"""A broker's loop: receiving calls, hearing from pathguard, and the work that falls due between calls."""

import os
import time
from collections import deque
from select import POLLIN, poll
from typing import Protocol

from pathguard.sandbox.broker.changes import Context
from pathguard.sandbox.broker.dispatch import Dispatcher
from pathguard.sandbox.broker.listener import Listener, Notification
from pathguard.sandbox.channel import Channel
from pathguard.sandbox.protocol import Message, Nested, Secrets, Word

_RETRY_SECONDS = 0.002


class HostChores(Protocol):
    """What there is to do between calls on a shared host."""

    @property
    def due(self) -> float | None:
        """When to `tend`, by the monotonic clock."""

    def tend(self) -> None: ...

    def hear(self, message: Message) -> None: ...

    def close(self) -> None: ...


class Broker:
    def __init__(
        self,
        listener: Listener,
        channel: Channel,
        context: Context,
        dispatcher: Dispatcher,
        host: HostChores | None,
    ) -> None:
        self._listener = listener
        self._channel = channel
        self._context = context
        self._dispatcher = dispatcher
        self._host = host

    def run(self) -> None:
        try:
            self._serve()
        finally:
            os.close(self._listener.descriptor)  # any later call fails with ENOSYS
            if self._host:
                self._host.close()
            try:
                self._dispatcher.alone(self._finish)
            finally:
                self._context.recorder.settle((), is_last=True)

    def _serve(self) -> None:
        """Until it is received, a signal can interrupt a call. So while threads take turns, all the calls
        that wait are received first."""
        listener, staging, channel = self._listener, self._context.staging, self._channel.fileno()
        recorder, host, sources = self._context.recorder, self._host, poll()
        answer = self._dispatcher.answer
        for descriptor in (listener.descriptor, channel):
            sources.register(descriptor, POLLIN)
        received: deque[Notification] = deque()
        blocked: list[Notification] = []
        retry_at, last_thread = 0.0, 0
        while True:
            wait = (
                0 if received else _RETRY_SECONDS if blocked else staging.pause if staging.open_files else -1
            )
            if (due := recorder.due) is not None:
                if (left := due - time.monotonic()) <= 0:
                    recorder.settle(staging.open_files)
                    continue
                wait = left if wait < 0 else min(wait, left)
            if host and (due := host.due) is not None:
                if (left := due - time.monotonic()) <= 0:
                    host.tend()
                wait = max(0, left) if wait < 0 else min(wait, max(0, left))
            may_be_more = False
            for descriptor, events in sources.poll(wait * 1000):
                if descriptor == channel:
                    if not self._obey():
                        return
                elif not events & POLLIN:  # the command has no process left
                    sources.unregister(descriptor)
                elif call := listener.receive():
                    received.append(call)
                    may_be_more, last_thread = call.thread != last_thread or len(received) > 1, call.thread
            if may_be_more:
                continue
            if staging.open_files:
                self._dispatcher.alone(staging.settle)
            if blocked and time.monotonic() >= retry_at:
                received += blocked
                blocked, retry_at = [], time.monotonic() + _RETRY_SECONDS
            if received and not answer(oldest := received.popleft()):
                blocked.append(oldest)

    def _finish(self) -> None:
        self._context.staging.finish_below("/")
        self._context.aside.finish()
        self._context.judge.remember_secrets()

    def _obey(self) -> bool:
        """All that has come, since a call that waits may depend on the last of it."""
        while (message := self._channel.receive().message) is not Word.FINISH:
            if isinstance(message, Nested):
                self._context.judge.live.note_nested(message.folders)
            elif isinstance(message, Secrets):
                self._channel.send(self._context.judge.sort_out(message.paths))
            elif self._host:
                self._host.hear(message)
            if not self._channel.has_news():
                return True
        return False
