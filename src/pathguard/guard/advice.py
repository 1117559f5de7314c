"""`check`: what an operation would meet, without doing it."""

import errno
import stat
from typing import get_args

from pathguard.base.display import quoted
from pathguard.guard import beneath, decide
from pathguard.guard.gate import Gate
from pathguard.guard.refusal import Access, Denied, Verdict
from pathguard.guard.resolve import Link, UntrustedPath


def explain(gate: Gate, path: UntrustedPath, access: Access) -> tuple[Verdict, list[Link]]:
    """The verdict, and the links on the way to it. A path need not exist to be allowed."""
    if access not in get_args(Access):
        raise ValueError(f"access must be 'read', 'write' or 'delete', not {access!r}")
    landing = gate.resolve(path, "never" if access == "delete" else "always")
    try:
        permit = gate.judge(landing, access)
        if landing.error not in (0, errno.ENOENT, errno.ENOTDIR):
            raise beneath.failure(landing.error)
        if access == "delete":
            if stat.S_ISDIR(landing.mode):
                from pathguard.guard.bulk import judge_tree  # late, for the sake of a hook's start-up

                judge_tree(permit, access)
        elif stat.S_IFMT(landing.mode) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise decide.special_file(access, landing.given, landing.mode)
    except Denied as refusal:
        return Verdict(False, refusal.reason, landing.path, refusal.rule, str(refusal)), landing.links
    return Verdict(
        True, None, landing.path, None, f"Allowed to {access} {quoted(landing.given)}."
    ), landing.links
