"""Judging the paths that a built-in tool is about to use."""

import os
import stat
from collections.abc import Callable

from pathguard.base.paths import contains
from pathguard.guard import advice, decide
from pathguard.guard.gate import Gate
from pathguard.guard.refusal import Access, Verdict


class Refusal(Exception):
    def __init__(self, message: str, verdict: Verdict | None = None) -> None:
        super().__init__(message)
        self.verdict = Verdict(False, None, "", None, message) if verdict is None else verdict


class Judge:
    def __init__(
        self, gate: Gate, cwd: str, own_files: dict[str, Access], spellings: Callable[[str], list[str]]
    ) -> None:
        self.gate = gate
        self._cwd = cwd
        self._own_files = own_files
        self._spellings = spellings

    def absolute(self, path: str, start: str | None = None) -> str:
        return os.path.join(start or self._cwd, os.path.expanduser(path) if path[:2] in ("~", "~/") else path)

    def readings(self, given: str, start: str | None = None) -> list[str]:
        """What a tool may open for `given`, which it may first trim, or whose `..` it may fold."""
        paths = [self.absolute(path, start) for path in (*self._spellings(given), given.strip() or given)]
        return list(dict.fromkeys([*paths, *map(os.path.normpath, paths)]))

    def check(self, given: str, access: Access, start: str | None = None) -> None:
        """Each reading must be allowed."""
        for path in self.readings(given, start):
            verdict = self.gate.run(advice.explain, path, access)[0]
            if not verdict.allowed and not self._is_own_file(verdict, access):
                raise Refusal(verdict.message + decide.about_commands_tmp(verdict.reason, path), verdict)
            if access == "write" and _has_other_names(verdict.path):  # a built-in tool may write in place
                message = str(decide.hard_link(given))
                raise Refusal(message, Verdict(False, "hard-link", verdict.path, None, message))

    def _is_own_file(self, verdict: Verdict, access: Access) -> bool:
        """By where the path really lands, so a link among those files leads nowhere."""
        return verdict.reason == "outside" and any(
            (access == "read" or granted == "write") and contains(os.path.realpath(path), verdict.path)
            for path, granted in self._own_files.items()
        )


def _has_other_names(path: str) -> bool:
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISREG(status.st_mode) and status.st_nlink > 1
