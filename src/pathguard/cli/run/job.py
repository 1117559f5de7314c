"""Standing in for a command: its signals come through pathguard, which stops and dies as it does."""

import os
import signal

from pathguard.cli.run.streams import Streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathguard.sandbox.session import Ending, Session

_FORWARDED = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGTSTP,
    signal.SIGCONT,
    signal.SIGWINCH,
}


class Job:
    """Made just before the command starts. Signals are held back from then until `wait` can forward them."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._terminal = streams.terminal
        self._session: Session | None = None
        self._was_told_to_stop = False
        # The relay threads inherit this mask, so every signal wakes the main thread.
        signal.pthread_sigmask(signal.SIG_BLOCK, {*_FORWARDED, signal.SIGTTIN, signal.SIGTTOU})

    def wait(self, session: "Session") -> "Ending":
        self._session = session
        # What the caller ignores, as nohup does, stays ignored.
        heeded = [number for number in _FORWARDED if signal.getsignal(number) != signal.SIG_IGN]
        try:
            self._streams.start()
            for number in heeded:
                signal.signal(number, self._forward)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _FORWARDED)
            return session.wait(self._streams.outputs)
        except BaseException:
            session.kill()
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_BLOCK, _FORWARDED)
            if self._terminal:
                self._terminal.release()
            for number in heeded:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _FORWARDED)

    def suspend(self) -> None:
        """The command has stopped. Give the shell its prompt back, and carry on at `fg` or `bg`."""
        if not self._terminal and not self._was_told_to_stop:
            return  # nobody would resume pathguard, which must go on watching
        self._was_told_to_stop = False
        assert self._session is not None
        self._session.freeze()
        if self._terminal:
            self._terminal.release()
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCONT})
        self._raise(signal.SIGTSTP)
        signal.sigtimedwait({signal.SIGCONT}, 0)  # passed on below, and only once: each one redraws a screen
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGCONT})
        signal.signal(signal.SIGTSTP, handler)
        self._forward(signal.SIGCONT)  # no SIGCONT comes where there is no job control to stop us

    def die_by(self, number: int) -> None:
        """A shell tells Ctrl-C from a failure only by how its child died."""
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if number in signal.valid_signals() - {signal.SIGKILL}:
            signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
        self._raise(number)

    def _raise(self, number: int) -> None:
        if self._terminal and self._terminal.was_typed(number):
            os.killpg(os.getpgrp(), number)  # as the terminal would have, so a calling script hears it too
        else:
            os.kill(os.getpid(), number)

    def _forward(self, number: int, _frame: object = None) -> None:
        assert self._session is not None
        if self._terminal and number == signal.SIGWINCH:
            self._terminal.resize()  # the pty sends the signal
            return
        if self._terminal and number == signal.SIGCONT:
            self._terminal.take()
        self._was_told_to_stop |= number == signal.SIGTSTP
        self._session.send_signal(number)
