"""Noticing a command's server that the user's browser cannot reach."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress

from pathguard.base.cures import Grantable, cure
from pathguard.guard.refusal import Caution
from pathguard.sandbox.network.publishing import listeners_beside

_FIRST_EPHEMERAL_PORT = 32768  # a test's server lets the kernel choose, and nobody means to visit it


class UnpublishedServers:
    """`process` is the first in the command's namespaces."""

    def __init__(self, process: int) -> None:
        self._process = process
        self._last_look: set[int] = set()  # inodes, as are those judged
        self._judged: set[int] = set()

    def news(self, published: Collection[int]) -> Iterator[Caution]:
        """Of those that have lasted since the last look."""
        ports = {
            inode: port
            for inode, port in listeners_beside(self._process).items()
            if port < _FIRST_EPHEMERAL_PORT and port not in published
        }
        lasting, self._last_look = self._last_look.intersection(ports), set(ports)
        new, self._judged = lasting - self._judged, lasting
        # The loopback also has pathguard's listeners, and those of the project's other commands.
        held = set(self._open_files()) if new else set()
        for port in sorted({ports[inode] for inode in new if f"socket:[{inode}]" in held}):
            message = (
                f"A server listens on port {port} of the sandbox's own localhost, where the user's browser "
                f"cannot reach it. To show it there, {cure(Grantable.PUBLISH, port)}"
            )
            yield Caution(False, "network", f"localhost:{port}", None, message)

    def _open_files(self) -> Iterator[str]:
        proc = f"/proc/{self._process}/root/proc"
        for pid in filter(str.isdigit, _names_in(proc)):
            for descriptor in _names_in(f"{proc}/{pid}/fd"):
                with suppress(OSError):
                    yield os.readlink(f"{proc}/{pid}/fd/{descriptor}")


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:  # the process has ended
        return []
