"""Which of the host's processes are the command's, and what they hold open."""

import os
import re
from collections.abc import Iterator

from pathguard.sandbox.supervisor import processes

_ATTEMPTS = 3


class Family:
    """All that is below the supervisor. It is a subreaper, so no orphan leaves."""

    def __init__(self, supervisor: int) -> None:
        self.supervisor = supervisor

    def has(self, thread: int) -> bool:
        for _ in range(_ATTEMPTS):  # an ancestor may exit on the way up
            process = processes.look_up(thread)
            while process and process.parent not in (0, self.supervisor):
                process = processes.look_up(process.parent)
            if process:
                return process.parent == self.supervisor
        return False

    def has_group(self, group: int) -> bool:
        """A group lies within one session, and the only stranger in the command's is the supervisor."""
        return group != self.supervisor and (
            self.has(group) or any(each.group == group for each in processes.descendants(self.supervisor))
        )

    def is_passing_descriptors(self) -> bool:
        """Whether any wait in a Unix socket's queue, where no process holds them."""
        return any(
            re.search(rb"(?m)^scm_fds: [1-9]", processes.read_proc(f"/proc/{holder}/fdinfo/{number}"))
            for holder, number, link in self.descriptors(set())
            if link.startswith("socket:")
        )

    def descriptors(self, likely: set[int]) -> Iterator[tuple[int, str, str]]:
        """Each holder, number and link. The `likely` holders come first: finding the others takes long."""
        for thread in filter(self.has, likely):
            yield from _descriptors_of(thread)
        for process in processes.descendants(self.supervisor):
            yield from _descriptors_of(process.pid)


def _descriptors_of(thread: int) -> Iterator[tuple[int, str, str]]:
    try:
        numbers = os.listdir(f"/proc/{thread}/fd")
    except OSError:
        return
    for number in numbers:
        try:
            yield thread, number, os.readlink(f"/proc/{thread}/fd/{number}")
        except OSError:
            continue
