"""What a command gets in place of pathguard's standard input, output and error.

Only an input pipe and /dev/null are handed over as they are. Through /proc/self/fd a file could be opened
again with more rights, a socket can lead anywhere, and a terminal takes forged keystrokes.
"""

import os
import stat
import sys
import time
from _queue import SimpleQueue
from collections.abc import Callable
from functools import partial
from threading import Thread

from pathguard.base.display import printable
from pathguard.cli.run.feed import Feed
from pathguard.cli.run.lines import SharedLines
from pathguard.sandbox.io.pump import Pump, in_background, write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathguard.cli.run.terminal import Terminal


def fill_closed_descriptors() -> None:
    """Otherwise the next file opened, such as a root, would take the number and be handed to the command."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        name = ("stdin", "stdout", "stderr")[descriptor]
        setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r", closefd=False))
    os.close(descriptor)


class Streams:
    """Makes the descriptors. No thread runs until `start`, since starting the command forks."""

    def __init__(self) -> None:
        self.terminal: Terminal | None = None
        if any(map(os.isatty, (0, 1, 2))):
            from pathguard.cli.run import terminal

            self.terminal = terminal.Terminal()
        self._input_pipe: tuple[int, int] | None = None
        self._output_pipes: dict[int, tuple[int, int]] = {}
        self._feed: Feed | None = None
        self.outputs: list[Pump] = []
        self._notices: SimpleQueue[tuple[str, float] | None] = SimpleQueue()
        self._lines = SharedLines()
        self._speaker: Thread | None = None
        errors = self._stand_in(2)
        # One pipe for both keeps their order.
        output = errors if os.path.sameopenfile(1, 2) else self._stand_in(1)
        self.stdio = (self._stand_in(0), output, errors)

    def _stand_in(self, number: int) -> int:
        if self.terminal and os.isatty(number):
            return self.terminal.slave
        status = os.fstat(number)
        is_null = stat.S_ISCHR(status.st_mode) and status.st_rdev == os.stat(os.devnull).st_rdev
        if is_null or (stat.S_ISFIFO(status.st_mode) and number == 0):  # output is read, to explain errors
            return number
        pipe = os.pipe()
        if number == 0:
            self._input_pipe = pipe
            return pipe[0]
        self._output_pipes[number] = pipe
        return pipe[1]

    def start(self) -> None:
        if self.terminal:
            self._relay(self.terminal.start(), self.terminal.show, gets_notices=os.isatty(2))
        self._speaker = in_background(self._speak)  # only now is it known whether the terminal is raw
        if self._input_pipe:
            self._feed = Feed(self._input_pipe)
        for number, (source, commands_end) in self._output_pipes.items():
            os.close(commands_end)
            self._relay(source, partial(write_all, number), gets_notices=number == 2)

    def _relay(self, source: int, deliver: Callable[[bytes], None], *, gets_notices: bool) -> None:
        self.outputs.append(Pump(source, partial(self._lines.relay, deliver) if gets_notices else deliver))

    def finish(self, patience: float | None) -> None:
        """Once the command has ended: leave its unread input, and deliver the last notices."""
        if self._feed:
            self._feed.finish()
        self._lines.end()
        self._notices.put(None)
        if self._speaker:
            self._speaker.join(patience)

    @property
    def failure(self) -> OSError | None:
        """Why output was lost, if it was."""
        return next((output.failure for output in self.outputs if output.failure), None)

    def say(self, message: str) -> None:
        """`notify`, for when the terminal may be raw or the reader slow or gone. It never waits."""
        self._notices.put((message, time.monotonic()))

    def _speak(self) -> None:
        for message, said_at in iter(self._notices.get, None):
            with self._lines.between(said_at):
                end = "\r\n" if self.terminal and self.terminal.is_raw and os.isatty(2) else "\n"
                try:
                    write_all(2, os.fsencode(f"pathguard: {printable(message)}{end}"))
                except OSError:
                    pass
