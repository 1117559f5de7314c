"""The settings that a flag gives an agent. It heeds only one such flag, so the user's joins pathguard's."""

import json
import os
from contextlib import suppress

from pathguard.agents.inside import documents
from pathguard.agents.inside.documents import Document
from pathguard.agents.inside.model import AgentError, File, Flag
from pathguard.agents.inside.settings import Loaded
from pathguard.agents.setup import disk
from pathguard.base.display import quoted
from pathguard.base.links import stays_out_of
from pathguard.guard.beneath import Changed
from pathguard.policy.layers import Layers
from pathguard.policy.rulebook import Rulebook
from pathguard.sandbox.hostfiles import read_entry

_LARGEST = 100_000  # the kernel takes no argument above 128 KiB


def take(flag: Flag, arguments: list[str], layers: Layers) -> tuple[Loaded, list[str]]:
    """The user's settings, and their other arguments."""
    value, others, words = "{}", [], iter(arguments)
    for word in words:
        if word == "--":
            others += [word, *words]
        elif word.startswith(f"{flag.name}="):
            value = word.partition("=")[2]
        elif word == flag.name:
            value = next(words, "")
        else:
            others.append(word)
    file, source, data = flag.file, flag.name, os.fsencode(value)
    if not value.lstrip().startswith("{"):
        file, data = _read(flag, source := os.path.abspath(value), layers)
    try:
        return Loaded(file, source, documents.parse("", data)), others
    except documents.Malformed:
        raise AgentError(f"The settings that {flag.name} gives are malformed or not UTF-8.") from None


def _read(flag: Flag, path: str, layers: Layers) -> tuple[File, bytes]:
    """An agent may have written one in the project, or made it a link. So that is not the user's word."""
    file, data = flag.file, None
    if stays_out_of([root.path for root in (*layers.roots, *layers.files) if root.writable], path):
        data = disk.read(path, None).data
    else:
        file = File(file.path, is_users=False)
        place = Rulebook(layers).for_reading.place(os.path.realpath(path), False)
        with suppress(OSError, Changed):
            data = read_entry(place.path, _LARGEST)[1] if place.root and not place.denied else None
    if data is None or len(data) > _LARGEST:
        cause = "is missing, denied, too large or a link out of the project"
        raise AgentError(f"{flag.name} names {quoted(path)}, which {cause}.")
    return file, data


def argument(flag: Flag, document: Document) -> str:
    for route, value in flag.file.forced.items():
        documents.put(document, route, value)
    return f"{flag.name}={json.dumps(document, separators=(',', ':'))}"
