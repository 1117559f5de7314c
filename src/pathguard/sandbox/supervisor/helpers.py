"""Forking a command's two helper processes: the broker, and its child the supervisor."""

import fcntl
import gc
import os
import signal
from collections.abc import Sequence

from pathguard.base.linux import PR_SET_CHILD_SUBREAPER, PR_SET_NAME, prctl
from pathguard.sandbox.channel import Channel


def fork_helpers(channels: Sequence[int]) -> int:
    """Start a supervisor on the first channel, and a broker if there is a second.

    The calling process must have only one thread. Each helper imports its own code, beside the others.
    """
    if pid := os.fork():
        return pid
    try:
        to_supervisor, *to_broker = _isolate(channels)
        if not to_broker:
            _supervise(to_supervisor, None)
        ours, theirs = Channel.pair()
        if not (supervisor := os.fork()):
            for channel in (*to_broker, ours):
                channel.close()
            _supervise(to_supervisor, theirs)
        for channel in (to_supervisor, theirs):
            channel.close()
        _become(b"sandbox-broker")
        from pathguard.sandbox.broker.main import run_broker

        run_broker(to_broker[0], ours, supervisor)
    finally:
        os._exit(0)


def _supervise(channel: Channel, broker: Channel | None) -> None:
    _become(b"sandbox-super")
    from pathguard.sandbox.supervisor.main import Supervisor

    Supervisor(channel, broker).run()
    os._exit(0)


def _become(name: bytes) -> None:
    os.setsid()
    prctl(PR_SET_NAME, name)  # `pkill pathguard` must leave it to clean up
    prctl(PR_SET_CHILD_SUBREAPER, 1)


def _isolate(channels: Sequence[int]) -> list[Channel]:
    """Leave the parent's descriptors and signal handlers behind."""
    gc.freeze()  # an inherited object could close a descriptor whose number is in use again
    for ignored in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTTOU, signal.SIGIO):
        signal.signal(ignored, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    kept = [fcntl.fcntl(channel, fcntl.F_DUPFD_CLOEXEC, 3) for channel in channels]
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in (0, 1, 2):
        os.dup2(nothing, number)
    for number in map(int, os.listdir("/proc/self/fd")):
        if number > 2 and number not in kept:
            os.closerange(number, number + 1)
    return [Channel(descriptor) for descriptor in kept]


def serve() -> None:
    """Fork helpers for the channels that arrive on standard input. This is for callers with threads."""
    import pathguard.sandbox.broker.main
    import pathguard.sandbox.broker.shared_host.calls
    import pathguard.sandbox.supervisor.main  # noqa: F401  # once here, and not in each helper
    from pathguard.sandbox.supervisor.processes import outlive_children

    os.closerange(3, 1 << 20)
    requests = Channel(0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()
    while True:
        try:
            channels = requests.receive().descriptors
        except EOFError:
            outlive_children()
            os._exit(0)
        fork_helpers(channels)
        for channel in channels:
            os.close(channel)
