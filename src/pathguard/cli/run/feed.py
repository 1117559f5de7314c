"""Passing pathguard's standard input on to a command."""

import os
import stat

from pathguard.sandbox.io.pump import in_background, read_some, write_all


class Feed:
    """Gives a command pathguard's standard input through `pipe`."""

    def __init__(self, pipe: tuple[int, int]) -> None:
        self._unread, self._sink = pipe
        self._start = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(os.fstat(0).st_mode) else None
        self._is_finished = False
        in_background(self._copy)

    def finish(self) -> None:
        """Rewind a file to where the command stopped reading, for `while read; do ...; done < file`."""
        self._is_finished = True
        if self._start is not None:
            unread = sum(map(len, iter(lambda: read_some(self._unread), b"")))
            os.lseek(0, max(self._start, os.lseek(0, 0, os.SEEK_CUR) - unread), os.SEEK_SET)

    def _copy(self) -> None:
        while not self._is_finished and (data := read_some(0)):
            write_all(self._sink, data)
        os.close(self._sink)
