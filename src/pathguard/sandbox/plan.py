"""The policy and the survey, compiled to plain data that a backend carries out."""

import os
from typing import NamedTuple

from pathguard.base.display import quoted
from pathguard.base.paths import contains, upward
from pathguard.policy.gitconfig import read_pointer
from pathguard.policy.rules import Rules
from pathguard.sandbox import survey
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.git.repositories import Repositories

_MASKED = (survey.DENIED, survey.UNREADABLE)


class Plan(NamedTuple):
    system: list[str]  # read-only
    toolchains: list[str]  # read-only
    links: list[tuple[str, str]]  # on the way to toolchains
    secrets: list[str]  # inside system folders and toolchains
    tops: dict[str, str]  # the outermost roots and their outside git folders, each with its role
    covers: list[tuple[str, str]]  # inside the tops: "lock", "unlock", "empty" or "unreadable"


def tops_of(rules: Rules, git_folders: list[str]) -> dict[str, str]:
    tops: dict[str, str] = {}
    for path in sorted(rules.roots, key=len):
        if not any(contains(outer, path) for outer in tops):
            if not os.path.isdir(path) or os.path.realpath(path) != path:
                raise SandboxError(f"The root {quoted(path)} has been moved or removed, so nothing was run.")
            place = rules.place(path, True)
            tops[path] = survey.FROZEN if place.frozen or place.protected else survey.WORK
    return tops | dict.fromkeys(git_folders, survey.GIT)


def covers_for(
    tops: dict[str, str], found: dict[str, str], repositories: Repositories
) -> list[tuple[str, str]]:
    covers = {path: "lock" for path, role in tops.items() if role == survey.FROZEN}
    host_sockets = _host_sockets() if survey.SPECIAL in found.values() else set()
    for path, kind in found.items():
        if kind == survey.DENIED:
            covers[path] = "empty" if _can_read_as_empty(path, repositories) else "unreadable"
        elif kind == survey.UNREADABLE:
            covers[path] = "unreadable"
        elif kind == survey.SPECIAL:
            if os.path.basename(path) in host_sockets:
                covers[path] = "unreadable"
        elif kind == survey.UNLOCKED:
            covers[path] = "unlock"
        elif kind != survey.GIT_HOOK:  # its folder is locked
            covers[path] = "lock"
        if kind == survey.GIT_BACK and _is_anothers_worktree(path, tops):
            covers[os.path.dirname(path)] = "lock"
    hidden = {path for path, how in covers.items() if how in ("empty", "unreadable")}
    for path in [path for path in covers if hidden and not hidden.isdisjoint(upward(path)[1:])]:
        del covers[path]
    return sorted(covers.items(), key=lambda cover: cover[0].count("/"))


def _host_sockets() -> set[str]:
    """The file names that the host's sockets are bound to. A read-only mount does not stop `connect`.

    A command's own sockets, and stale ones that a server wants to replace, stay as they are.
    """
    with open("/proc/net/unix", "rb") as lines:
        rows = (line.rstrip(b"\n").split(None, 7) for line in lines)
        return {os.path.basename(os.fsdecode(row[7])) for row in rows if len(row) == 8}


def _can_read_as_empty(path: str, repositories: Repositories) -> bool:
    """So that `load_dotenv()` and test discovery do not crash. Never if git would commit the emptiness."""
    name = os.path.basename(path).lower()
    is_env_file = name.startswith(".env") or name.endswith(".env")
    is_folder = os.path.isdir(path) and not os.path.islink(path)
    return (is_env_file or is_folder) and not repositories.is_tracked(path)


def _is_anothers_worktree(back_pointer: str, tops: dict[str, str]) -> bool:
    """Its checkout is out of sight, so `git worktree prune` in the sandbox would take it for abandoned."""
    checkout = os.path.normpath(read_pointer(back_pointer) or "/")
    return not any(contains(top, checkout) for top in tops)


def masked(found: dict[str, str]) -> list[str]:
    return [path for path, kind in found.items() if kind in _MASKED]
