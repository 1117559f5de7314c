"""A pty for the command, relayed to the user's terminal, which the command never holds.

In the foreground the user's terminal is made raw, so the pty does the echoing, line editing and signals. In a
pipeline its mode is left to the other programs, and whole lines are relayed. In the background it is only
written to. A command with other input gets the keys only while it asks for them, as a pager does, by changing
the pty's mode. The caller blocks SIGTTIN and SIGTTOU, so a race with the shell cannot stop pathguard.
"""

import fcntl
import os
import select
import signal
import stat
import termios
import threading
import time

from pathguard.sandbox.io.pump import in_background, read_some, write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_INPUT, _OUTPUT, _LOCAL, _KEYS = 0, 1, 3, 6  # the fields of a mode
_BY_LINES = termios.ICANON | termios.ECHO
_SIGNAL_KEYS: dict[int, int] = {
    signal.SIGINT: termios.VINTR,
    signal.SIGQUIT: termios.VQUIT,
    signal.SIGTSTP: termios.VSUSP,
}
# A shell's `fg` sends no signal to a job that is running.
_FOREGROUND_CHECK_SECONDS = 0.1


class Terminal:
    def __init__(self) -> None:
        self._screen = next(number for number in (1, 2, 0) if os.isatty(number))
        self._is_stdin = os.isatty(0)
        self._keyboard = 0 if self._is_stdin else self._screen
        self._relays_lines = self._is_stdin and any(map(_is_pipe, (1, 2)))
        self._master, self.slave = os.openpty()
        self._lock = threading.RLock()  # signal handlers take it too
        self._saved: list[Any] | None = None
        self._is_released = False
        self._last_typed = b""
        mode = termios.tcgetattr(self._screen)
        if not self._in_foreground() or mode[_LOCAL] & _BY_LINES != _BY_LINES:
            mode = termios.tcgetattr(self.slave)  # that was another program's mode, not the user's
        if self._relays_lines:
            mode[_LOCAL] &= ~termios.ECHO  # the user's terminal goes on echoing
        termios.tcsetattr(self.slave, termios.TCSANOW, mode)
        self._keys: list[bytes] = mode[_KEYS]
        self.resize()

    @property
    def is_raw(self) -> bool:
        return self._saved is not None

    def start(self) -> int:
        """Gives a new descriptor for what the command prints."""
        os.close(self.slave)
        self.take()
        if fcntl.fcntl(self._keyboard, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY:
            in_background(self._relay_keys)
        return os.dup(self._master)

    def resize(self) -> None:
        try:
            size = fcntl.ioctl(self._screen, termios.TIOCGWINSZ, bytes(8))
            fcntl.ioctl(self._master, termios.TIOCSWINSZ, size)
        except OSError:
            pass

    def take(self) -> None:
        """Make the terminal raw, if it is ours to change."""
        with self._lock:
            self._is_released = False
            self.resize()
            if not self._needs_raw() or not self._in_foreground():
                return
            try:
                mode = termios.tcgetattr(self._keyboard)
                if mode[_LOCAL] & termios.ICANON:
                    self._relay_type_ahead()
                self._saved = self._saved or mode
                termios.tcsetattr(self._keyboard, termios.TCSANOW, _raw(mode))
            except termios.error:  # hung up
                pass

    def release(self) -> None:
        """Put the terminal back as it was, and leave its input alone until `take`."""
        with self._lock:
            self._is_released = True
            self._restore()

    def _restore(self) -> None:
        saved, self._saved = self._saved, None
        # One that was found raw belongs to another program, which may have restored it since.
        if saved and saved != _raw(saved) and self._in_foreground():
            try:
                termios.tcsetattr(self._keyboard, termios.TCSANOW, saved)
            except termios.error:
                pass

    def was_typed(self, number: int) -> bool:
        """Whether the last input held the key for this signal, which raw mode kept from the job's others."""
        key = _SIGNAL_KEYS.get(number)
        return key is not None and self._keys[key] != b"\0" and self._keys[key] in self._last_typed

    def _in_foreground(self) -> bool:
        try:
            return os.tcgetpgrp(self._keyboard) == os.getpgrp()
        except OSError:  # not the controlling terminal, so there is no job control to obey
            return True

    def _relay_type_ahead(self) -> None:
        """Lines typed early are read as lines: raw mode would turn a Ctrl-D among them into a NUL."""
        for _ in range(100):  # a terminal that has hung up is ready for ever
            if (
                not select.select([self._keyboard], [], [], 0)[0]
                or not select.select([], [self._master], [], 0)[1]
            ):
                break
            self._type(read_some(self._keyboard) or self._keys[termios.VEOF])

    def _relay_keys(self) -> None:
        keyboard = select.poll()
        keyboard.register(self._keyboard, select.POLLIN)
        while True:
            ready = keyboard.poll(_FOREGROUND_CHECK_SECONDS * 1000)
            if any(events & ~select.POLLIN for _, events in ready):
                return
            if not self._owns_keyboard():
                time.sleep(_FOREGROUND_CHECK_SECONDS if ready else 0)
            elif select.select([self._keyboard], [], [], 0)[0]:
                typed = read_some(self._keyboard)
                self._last_typed = typed if self.is_raw else b""
                self._type(typed or self._keys[termios.VEOF])

    def _owns_keyboard(self) -> bool:
        with self._lock:
            if self._is_released or not self._in_foreground():
                return False
            if self._relays_lines:  # unless a pager further down the pipeline wants the keys
                return bool(_flags(self._keyboard, _LOCAL) & termios.ICANON)
            if self.is_raw != self._needs_raw():
                change = self._restore if self.is_raw else self.take
                change()
            return self.is_raw

    def _needs_raw(self) -> bool:
        if self._is_stdin:
            return not self._relays_lines
        return _flags(self._master, _LOCAL) & _BY_LINES != _BY_LINES

    def _type(self, data: bytes) -> None:
        try:
            write_all(self._master, data)
        except OSError:  # the command has ended
            pass

    def show(self, data: bytes) -> None:
        adds_returns = termios.OPOST | termios.ONLCR
        if _flags(self._screen, _OUTPUT) & adds_returns == adds_returns:
            data = data.replace(b"\r\n", b"\n")
        try:
            write_all(self._screen, data)
        except OSError:  # hung up, which the command learns by SIGHUP
            pass


def _is_pipe(descriptor: int) -> bool:
    return stat.S_IFMT(os.fstat(descriptor).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK)


def _flags(terminal: int, field: int) -> int:
    try:
        return int(termios.tcgetattr(terminal)[field])
    except termios.error:
        return 0


def _raw(mode: "list[Any]") -> "list[Any]":
    raw: list[Any] = [*mode[:_KEYS], list(mode[_KEYS])]
    raw[_INPUT] &= ~(termios.BRKINT | termios.ICRNL | termios.INLCR | termios.IGNCR | termios.IXON)
    raw[_OUTPUT] &= ~termios.OPOST
    raw[_LOCAL] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN | termios.ISIG)
    raw[_KEYS][termios.VMIN], raw[_KEYS][termios.VTIME] = 1, 0
    return raw
