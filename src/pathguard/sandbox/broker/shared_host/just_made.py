"""Setting the mode and times of the file that the caller has just created, as tar and cp do.

Landlock would let a continued call change any file's. So the broker makes these usual ones at a glance.
"""

import os
import stat

from pathguard.base.linux import AT_FDCWD, checked, libc, signed_int
from pathguard.sandbox.broker.changes import Context
from pathguard.sandbox.broker.listener import Reply
from pathguard.sandbox.broker.shortcuts import Glances, Shortcuts


class JustMade:
    def __init__(self, context: Context, shortcuts: Shortcuts) -> None:
        self._caller, self._names = context.caller, context.names
        self._shortcuts = shortcuts

    @property
    def glances(self) -> Glances:
        return {"fchmod": self.fchmod, "utimensat": self.utimensat}

    def _pin(self, file: int) -> str | None:
        if not self._caller.rights_of(signed_int(file)) & stat.S_IWUSR:
            return None
        pinned = f"/proc/self/fd/{self._names.hold(self._caller.pin(signed_int(file)))}"
        return pinned if os.readlink(pinned) == self._shortcuts.last_made else None

    def fchmod(self, file: int, mode: int, *_: int) -> Reply | None:
        if not (pinned := self._pin(file)) or os.stat(pinned).st_nlink > 1:
            return None
        os.chmod(pinned, stat.S_IMODE(mode & 0xFFFF))
        return Reply.DONE

    def utimensat(self, file: int, path: int, times: int, flags: int, *_: int) -> Reply | None:
        if path or signed_int(flags) or not (pinned := self._pin(file)):
            return None
        checked(libc.utimensat(AT_FDCWD, pinned.encode(), self._caller.read(times, 32) if times else None, 0))
        return Reply.DONE
