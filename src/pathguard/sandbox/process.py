"""`Process`: a running command, for the library."""

import signal
import threading
from codecs import getincrementaldecoder
from typing import Any

from pathguard.sandbox.completed import Completed
from pathguard.sandbox.io.capture import Capture
from pathguard.sandbox.session import GRACE_SECONDS, Session


class Process:
    """A command that is running. `Sandbox.start` makes one."""

    def __init__(self, session: Session, outputs: list[Capture], text: bool) -> None:
        self._session = session
        self._outputs = outputs
        self._text = text
        self._decoders = [getincrementaldecoder("utf-8")("replace") for _ in outputs]
        self._outcome: Completed | BaseException | None = None
        self._is_done = threading.Event()
        threading.Thread(target=self._attend, name="pathguard-command", daemon=True).start()

    def _attend(self) -> None:
        try:
            self._outcome = self._complete()
        except BaseException as error:
            self._outcome = error
        self._is_done.set()

    def _complete(self) -> Completed:
        returncode, timed_out, denials = self._session.wait([output.pump for output in self._outputs])
        streams = [output.everything() for output in self._outputs]
        stdout, stderr = (
            data.decode(errors="replace") if self._text else data for data in (*streams, b"")[:2]
        )
        return Completed(returncode, stdout, stderr, timed_out, tuple(denials), self._session.unenforced)

    def read(self) -> tuple[Any, Any]:
        """What the command has written to stdout and stderr since the last `read`. It does not wait."""
        news: list[Any] = [output.news() for output in self._outputs]
        if self._text:
            news = [decoder.decode(data) for decoder, data in zip(self._decoders, news, strict=True)]
        return news[0], news[1] if news[1:] else news[0][:0]

    def poll(self) -> int | None:
        """The exit status, or None while it runs."""
        return self.wait().returncode if self._is_done.is_set() else None

    def wait(self, timeout: float | None = None) -> Completed:
        """Raises TimeoutError, and leaves the command running, if `timeout` seconds pass first."""
        if not self._is_done.wait(timeout) or self._outcome is None:
            raise TimeoutError("the command is still running")
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome

    def send_signal(self, number: int) -> None:
        self._session.send_signal(signal.Signals(number))

    def stop(self) -> Completed:
        """End the command and all that it started: SIGTERM, then SIGKILL if that is not enough."""
        self.send_signal(signal.SIGTERM)
        self._is_done.wait(GRACE_SECONDS)
        self._kill()
        return self.wait()

    def _kill(self) -> None:
        self._session.kill()
        self._is_done.wait()


def notices_of(process: Process) -> list[str]:
    """What its journal has to say. A function, since `Process` is public and this is not."""
    return process._session.notices
