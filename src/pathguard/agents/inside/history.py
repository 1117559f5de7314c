"""Copying in the conversations and memory that the agent has of this project on the host.

Nothing goes the other way. A file or link that was planted among them would be read, or written through, by
an agent that runs unconfined.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from pathguard.agents.inside import documents
from pathguard.agents.inside.model import History
from pathguard.base import state
from pathguard.base.ctimes import change_of
from pathguard.base.paths import contains
from pathguard.base.settings_files import read_or_empty
from pathguard.guard import atomic
from pathguard.guard.beneath import READ, Changed, Owned
from pathguard.sandbox.hostfiles import parent_of
from pathguard.sandbox.network.scrubbing import Replacements, Scrubber

_FORMAT = 1
_CHUNK = 1 << 20
_HEAD_BYTES = 4096
_OF_ANOTHER_PROJECT = None

Change = tuple[int, int] | None
# By name: how the host's file and the copy were when it was made.
Record = dict[str, tuple[Change, Change] | None]


def copy_in(
    kind: History, source: str, target: str, folders: list[str], record_file: str, swaps: Replacements
) -> None:
    """`folders` are the project, and the one that the agent starts in. What it has changed inside stays."""
    stored = state.load(record_file, _FORMAT)
    before: Record = stored if isinstance(stored, dict) else {}
    record = dict(before)
    for name in _candidates(kind, source, folders):
        path, copy = f"{source}/{name}", f"{target}/{name}"
        if name not in record and kind is History.FIRST_LINE_HAS_THE_PATH and not _began_in(path, folders[0]):
            record[name] = _OF_ANOTHER_PROJECT
        if (noted := record.get(name, (None, None))) is _OF_ANOTHER_PROJECT:
            continue
        if (change := change_of(path)) != noted[0] and change_of(copy) in (noted[1], None):
            with suppress(Changed, IsADirectoryError, NotADirectoryError, FileNotFoundError):
                _copy(path, copy, Scrubber(swaps))
                record[name] = change, change_of(copy)
    if record != before:
        state.store(record_file, _FORMAT, record)


def _candidates(kind: History, source: str, folders: list[str]) -> Iterator[str]:
    tops = [""]
    if kind is History.NAMED_FOR_THE_PATH:
        tops = [re.sub(r"[^a-zA-Z0-9]", "-", folder) for folder in folders]
    elif kind is History.LISTED_IN_PROJECTS_JSON:
        names = documents.parse("", read_or_empty(f"{os.path.dirname(source)}/projects.json")).get("projects")
        listed = (names.get(folder) for folder in folders) if isinstance(names, dict) else ()
        tops = [name for name in listed if isinstance(name, str) and re.fullmatch(r"[\w-]+", name)]
    for top in dict.fromkeys(tops):
        for folder, _, files in os.walk(os.path.join(source, top)):
            yield from (os.path.join(folder, name)[len(source) + 1 :] for name in files)


def _began_in(path: str, project: str) -> bool:
    with suppress(OSError, ValueError), Owned(os.open(path, READ)) as file:
        match = re.search(rb'"cwd": ?("(?:[^"\\]|\\.)*")', os.read(file, _HEAD_BYTES))
        return bool(match and contains(project, json.loads(match[1])))
    return False


def _copy(path: str, copy: str, scrubber: Scrubber) -> None:
    """Not what a link leads to. With its time, by which agents tell the latest conversation."""
    if os.path.islink(path) or not os.path.isfile(path):
        return
    with open(path, "rb") as original, parent_of(copy, changing=True) as (parent, name):
        status = os.fstat(original.fileno())

        def write(descriptor: int) -> None:
            while piece := original.read(_CHUNK):
                atomic.write_all(descriptor, scrubber.feed(piece))
            atomic.write_all(descriptor, [scrubber.finish()])
            os.utime(descriptor, ns=(status.st_atime_ns, status.st_mtime_ns))

        atomic.put(parent, name, write, None, overwrite=True, mode=0o600, durable=False)
