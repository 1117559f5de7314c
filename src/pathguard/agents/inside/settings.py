"""The user's settings and login files: reading them, and writing the agent's own copies."""

import fnmatch
import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from pathguard.agents.inside import documents
from pathguard.agents.inside.documents import Document, Value
from pathguard.agents.inside.model import AgentError, File, Profile
from pathguard.agents.inside.places import Places
from pathguard.agents.setup import disk
from pathguard.base.display import quoted
from pathguard.base.paths import contains
from pathguard.guard import atomic
from pathguard.guard.beneath import Changed
from pathguard.sandbox.hostfiles import parent_of, read_entry
from pathguard.sandbox.secrets.wallet import Wallet

_LARGEST = 64 << 20
_ITS_OWN_NOTES = r"\$schema|oauthAccount\..+|.+\.lastUpdated"


class Loaded(NamedTuple):
    file: File
    source: str  # its path, or else the flag that gave it
    document: Document


def load_all(profile: Profile, places: Places, project: str) -> Iterator[Loaded]:
    """Less what belongs to other projects. One that is missing is empty."""
    for file in (each for pattern in profile.files for each in _matching(pattern, places)):
        source = places.of_file(file)
        try:
            document = documents.parse(source, disk.read(source, None).data or b"")
        except documents.Malformed:
            if file.is_login:
                raise malformed_login(profile, source) from None
            raise AgentError(
                f"{quoted(source)} is malformed or not UTF-8, so its credentials cannot be told apart. "
                "Mend it."
            ) from None
        if file.by_project is not None and isinstance(
            table := documents.get(document, file.by_project), dict
        ):
            _keep_only(project, table)
        if file.left_out:
            document = documents.without(document, re.compile(file.left_out).fullmatch)
        yield Loaded(file, source, document)


def malformed_login(profile: Profile, source: str) -> AgentError:
    return AgentError(
        f"The login in {quoted(source)} is malformed. Log in again with `{profile.login_command}`."
    )


def _matching(file: File, places: Places) -> list[File]:
    folder, _, name = file.path.rpartition("/")
    if "*" not in name:
        return [file]
    names = os.listdir(places.folders[folder]) if os.path.isdir(places.folders[folder]) else []
    return [file._replace(path=f"{folder}/{each}") for each in fnmatch.filter(sorted(names), name)]


def _keep_only(project: str, table: Document) -> None:
    """Of a folder above the project, only whether it is trusted."""
    for folder, entry in list(table.items()):
        if contains(project, folder):
            continue
        if not contains(folder, project):
            del table[folder]
        elif isinstance(entry, dict):
            table[folder] = {key: value for key, value in entry.items() if "trust" in key.lower()}


def with_key_endings(file: File, document: Document, wallet: Wallet) -> None:
    """The agent knows a key again by its ending, which has to be the stand-in's now."""
    for route, endings in list(documents.leaves(document)) if file.key_endings else ():
        if re.fullmatch(file.key_endings, route) and isinstance(endings, list):
            known = (
                (value, each) for value in wallet.values for each in endings if isinstance(each, str) and each
            )
            swapped: list[Value] = [
                wallet.conceal(value)[-len(each) :] for value, each in known if value.endswith(each)
            ]
            documents.put(document, route, swapped)


def _read_copy(copy: str) -> Document:
    with suppress(OSError, Changed, documents.Malformed):
        status, content = read_entry(copy, _LARGEST)
        if content and stat.S_ISREG(status.st_mode):
            return documents.parse(copy, content)
    return {}


def changes_to_copy(file: File, written: Document, copy: str) -> list[str]:
    """The top keys under which the agent has set something that the next start takes away."""
    before = dict(documents.leaves(written))
    now = documents.leaves(_read_copy(copy)) if not file.is_login else ()
    lost = (route for route, value in now if value and value != before.get(route))
    return [
        *dict.fromkeys(
            route.partition(".")[0]
            for route in lost
            if not re.fullmatch(f"{file.remembered}|{_ITS_OWN_NOTES}", route)
        )
    ]


def write_copy(file: File, document: Document, copy: str) -> None:
    """The folder is the agent's, and one may be running in it, so no link there is followed."""
    if file.remembered:
        documents.fill_in(document, _read_copy(copy), file.remembered)
    for route, value in file.forced.items():
        documents.put(document, route, value)
    with parent_of(copy, changing=True) as (parent, name):
        if document:
            atomic.put(
                parent,
                name,
                [documents.dump(copy, document)],
                None,
                overwrite=True,
                mode=0o600,
                durable=False,
            )
        else:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=parent)
