"""What the state folders hold, whose they are, and which have aged out. Nothing here changes anything."""

import os
import stat
from enum import Enum
from typing import NamedTuple

from pathguard.base.state import short_tmp
from pathguard.sandbox.state.lease import RECORD
from pathguard.sandbox.state.trees import size_of

UNUSED_SECONDS = 90 * 86400
UNUSED_IF_GONE_SECONDS = 30 * 86400
GONE_SECONDS = 7 * 86400  # so that a disk which is unplugged at one look loses nothing

SCRATCH = ("tmp", "cache", "home", "runs")
JOURNAL = "journal."  # the start of each of its names
MISSING = "missing"  # an empty file, as old as the first look that did not find the project
DOOMED = ".freed-"  # the start of a name that a cleaner has yet to remove


class Presence(Enum):
    EXISTS = "exists"
    GONE = "gone"
    UNKNOWN = "unknown"


class Sizes(NamedTuple):
    journal: int
    aside: int
    tmp: int
    cache: int
    other: int


class Usage(NamedTuple):
    project: str | None  # None if no release that records it has opened the folder
    presence: Presence
    last_use: float
    missing_since: float | None

    def has_aged_out(self, now: float) -> bool:
        is_long_gone = self.missing_since is not None and now - self.missing_since >= GONE_SECONDS
        return now - self.last_use >= (UNUSED_IF_GONE_SECONDS if is_long_gone else UNUSED_SECONDS)


def paths_in(folder: str, start: str = "") -> list[str]:
    try:
        return [f"{folder}/{name}" for name in sorted(os.listdir(folder)) if name.startswith(start)]
    except OSError:
        return []


def is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def state_folders(top: str) -> list[str]:
    found = filter(is_folder, paths_in(f"{top}/projects"))
    return [path for path in found if not os.path.basename(path).startswith(DOOMED)]


def sizes_of(folder: str) -> Sizes:
    sizes = dict.fromkeys(Sizes._fields, 0)
    for path in paths_in(folder):
        name = os.path.basename(path)
        name = "cache" if name == "home" else name
        sizes["journal" if name.startswith(JOURNAL) else name if name in sizes else "other"] += size_of(path)
    sizes["tmp"] += size_of(tmp) if is_folder(tmp := short_tmp(folder)) else 0
    return Sizes(**sizes)


def recorded_project(folder: str) -> str | None:
    try:
        with open(f"{folder}/{RECORD}", "rb") as file:
            path = file.read()
    except OSError:
        return None
    return os.fsdecode(path) if path.startswith(b"/") and b"\0" not in path else None


def usage_of(folder: str) -> Usage:
    project, last_use = recorded_project(folder), last_use_of(folder)
    presence, noticed = _presence(project), modified(f"{folder}/{MISSING}")
    is_still_missing = presence is Presence.GONE and noticed > last_use
    return Usage(project, presence, last_use, noticed if is_still_missing else None)


def last_use_of(folder: str) -> float:
    """By every file that pathguard writes, since earlier releases keep no record."""
    ignored = (
        "tmp",
        "cache",
        "home",
        MISSING,
        DOOMED,
    )  # a command can give the first ones any time that it likes
    paths = [path for path in paths_in(folder) if not os.path.basename(path).startswith(ignored)]
    return max(map(modified, [*paths, *paths_in(f"{folder}/rooms")]), default=modified(folder))


def modified(path: str) -> float:
    try:
        return os.lstat(path).st_mtime
    except OSError:
        return 0


def _presence(project: str | None) -> Presence:
    if project is None:
        return Presence.UNKNOWN
    try:
        return Presence.EXISTS if stat.S_ISDIR(os.stat(project).st_mode) else Presence.GONE
    except (FileNotFoundError, NotADirectoryError):
        return Presence.GONE
    except OSError:
        return Presence.UNKNOWN  # a server that is down, or a folder that is closed to us
