"""What a command gets when it opens a name that the other backend would cover with a mount."""

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress

from pathguard.base.linux import memfd_create
from pathguard.base.paths import upward
from pathguard.guard import atomic
from pathguard.guard.beneath import SEARCH, failure
from pathguard.policy import commands
from pathguard.policy.commands import Kind
from pathguard.sandbox.broker.changes import Context
from pathguard.sandbox.broker.names import Target
from pathguard.sandbox.protocol import EXCLUDES, CoverAgain, CoverType, Message, Read, SharedHost
from pathguard.sandbox.view.standins import StandIn


def file_with(content: bytes) -> int:
    """Each reader gets its own, since the owner of a memfd can change it."""
    file = memfd_create("stand-in")
    try:
        atomic.write_all(file, [content])
        os.fchmod(file, 0o444)
    except OSError:
        os.close(file)
        raise
    return file


class Masks:
    """The rules say what is denied, from the moment that it exists. A cover only says how it then reads."""

    def __init__(self, context: Context, host: SharedHost, tell: Callable[[Message], None]) -> None:
        self.covers: dict[str, CoverType] = {}
        self._names, self._judge = context.names, context.judge
        self._own_folder = host.own_folder
        self._hides = host.walls.traps_every_open
        self._tell = tell
        self._stand_ins: dict[str, StandIn] = {}
        self._untold: set[str] = set()
        self.add(host.masks)

    def add(self, order: CoverAgain) -> None:
        if order.excludes:  # without them, `git add -A` only fails at the mask
            with suppress(OSError), open(f"{self._own_folder}/{EXCLUDES}", "ab") as file:
                file.write(order.excludes)
        self.covers |= dict(order.covers)
        self._stand_ins |= {file.path: file for file in order.stand_ins}
        self._untold |= {file.path for file in order.stand_ins if file.remarks}

    def hiding(self, target: Target) -> str | None:
        """The denied name that the way to a target meets, if it meets one."""
        if not self._hides:
            return None
        is_folder, rules = stat.S_ISDIR(target.mode), self._judge.live.rules
        for alias in target.landing.aliases if target.landing else ():
            if (match := commands.denial_of(rules.place(alias, is_folder))) and self._is_the_users(
                match.path
            ):
                return alias
        return target.path if self._judge.classify(target, is_folder)[0] is Kind.DENIED else None

    def _is_the_users(self, path: str) -> bool:
        link = self._names.at(path)
        return not (link.mode and self._judge.secrets.has(link.parent, link.name))

    def pin_for(self, path: str, *, is_folder: bool) -> int:
        """What stands at a hidden name, to be opened for reading."""
        cover = self.covers.get(path)
        if cover is None:
            is_empty = any(self.covers.get(above) is CoverType.EMPTY for above in upward(path))
            raise failure(errno.ENOENT if is_empty else errno.EACCES)
        if cover is CoverType.UNREADABLE:
            raise failure(errno.EACCES)
        if is_folder:
            return self._names.hold(os.open(f"{self._own_folder}/empty", SEARCH))
        if path in self._untold:
            self._untold.remove(path)
            self._tell(Read([path]))
        file = self._stand_ins.get(path, StandIn(path, b""))
        size = os.stat(path).st_size if file.is_for_git else 0
        return self._names.hold(file_with(file.content.ljust(size, b"\n")))
