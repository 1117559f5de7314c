"""Telling the user of commits that their git would have signed. A command has no key, so it signs none."""

import os
import re
from collections.abc import Iterable

from pathguard.base.cures import SSH_AGENT, Grantable, cure
from pathguard.guard import beneath
from pathguard.guard.beneath import Changed, Owned
from pathguard.guard.refusal import Caution, Verdict
from pathguard.sandbox.hostfiles import open_canonical

_MAKING_A_COMMIT = (
    rb"\t(?:commit|cherry-pick|revert|am|(?:merge|pull)(?!.*: Fast-forward)"
    rb"|rebase.* \((?!start|finish|abort))"
)
_MOST_BYTES = 1 << 20


class UnsignedCommits:
    """Made before the command starts. Git notes each commit in the log of its HEAD."""

    def __init__(self, git_folders: Iterable[str]) -> None:
        logs = (f"{folder}/logs/HEAD" for folder in git_folders)
        self._sizes = {log: os.path.getsize(log) if os.path.isfile(log) else 0 for log in logs}

    def warning(self) -> Verdict | None:
        if not any(re.search(_MAKING_A_COMMIT, _from(log, size)) for log, size in self._sizes.items()):
            return None
        message = (
            "The command's commits are not signed, though commit.gpgsign is set: commands have no signing "
            "key. The user can sign the last one outside, with `git commit --amend --no-edit`. To sign with "
            f"a key in ssh's agent from now on, {cure(Grantable.SOCKET, SSH_AGENT)}"
        )
        return Caution(False, "outside", "", None, message)


def _from(log: str, start: int) -> bytes:
    try:
        with Owned(open_canonical(log, beneath.READ)) as file:
            return os.pread(file, _MOST_BYTES, start)
    except (OSError, Changed):
        return b""
