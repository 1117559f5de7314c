"""Git's refs. `git gc` moves them into one file, and removes the objects that none of them leads to."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from pathguard.git.layout import ref_of
from pathguard.guard.beneath import Changed
from pathguard.guard.gate import Gate
from pathguard.journal.disk import Disk
from pathguard.journal.rewind import git_terms
from pathguard.sandbox.keeping import MAX_HASHED_BYTES, of_bytes

_TARGET = re.compile(rb"^([0-9a-f]{40,64})(?: refs/.*)?$", re.MULTILINE)
_VALUE = re.compile(rb"[0-9a-f]{40,64}|ref: refs/\S{1,1000}")
Reader = Callable[[str], bytes | None]


def _split(gate: Gate, path: str) -> tuple[str, str] | None:
    git_folder = gate.rulebook.as_last_found().place(path, False).git_folder
    return ref_of(path, git_folder) if git_folder else None


def _unpacked(packed_refs: bytes | None) -> dict[str, bytes]:
    lines = (line.partition(b" ") for line in (packed_refs or b"").splitlines())
    return {os.fsdecode(ref): target for target, _, ref in lines if ref.startswith(b"refs/")}


class PackedRefs:
    def __init__(self, gate: Gate, disk: Disk) -> None:
        self._gate = gate
        self._disk = disk
        self._files: dict[str, dict[str, bytes]] = {}

    def digest_as_loose(self, path: str) -> bytes | None:
        """Of the file that this packed ref would have. None if `path` names no packed ref."""
        if not (split := _split(self._gate, path)):
            return None
        git_folder, name = split
        if git_folder not in self._files:
            packed = self._disk.look(f"{git_folder}/packed-refs", inline=MAX_HASHED_BYTES)
            self._files[git_folder] = _unpacked(packed.data)
        target = self._files[git_folder].get(name)
        return of_bytes(0, target + b"\n").digest if target else None


class RefChange(NamedTuple):
    path: str  # that it has when it is not packed
    old: bytes | None
    new: bytes | None


def changed(gate: Gate, touched: Iterable[str], now: Reader, afterwards: Reader) -> Iterator[RefChange]:
    """The refs that get another value, wherever git keeps them. `touched` are the files that change."""
    folders: dict[str, set[str]] = {}
    for path in touched:
        if gits := git_terms.parse(gate, path):
            folders.setdefault(gits.folder, set()).add(gits.name)
    for folder, names in folders.items():
        old, new = (_unpacked(_read(reader, f"{folder}/packed-refs")) for reader in (now, afterwards))
        names.update(name for name, _ in old.items() ^ new.items())
        for name in sorted(filter(_is_a_refs, names)):
            path = f"{folder}/{name}"
            before = _value(_read(now, path) or old.get(name))
            after = _value(_read(afterwards, path) or new.get(name))
            if before != after:
                yield RefChange(path, before, after)


def _is_a_refs(name: str) -> bool:
    """A command may have written any names into packed-refs."""
    return name == "HEAD" or (name.startswith("refs/") and ".." not in name and not name.endswith(".lock"))


def _read(reader: Reader, path: str) -> bytes | None:
    try:
        return reader(path)
    except (OSError, ValueError, Changed):  # nor could git, and it must not stop a rewind
        return None


def _value(contents: bytes | None) -> bytes | None:
    found = _VALUE.match(contents or b"")
    return found[0] if found else None


def first_dangling(gate: Gate, disk: Disk, restored: Iterable[str]) -> str | None:
    """A ref that has been restored, and leads to an object that git no longer has."""
    wanted: dict[str, dict[bytes, str]] = {}
    for path in restored:
        if split := _split(gate, path):
            for target in _TARGET.findall(disk.look(path, inline=MAX_HASHED_BYTES).data or b""):
                wanted.setdefault(split[0], {})[target] = path
    for git_folder, refs in wanted.items():
        git = gate.rulebook.find_git()
        _, listing = git.ask("cat-file", "--batch-check", stdin=b"\n".join(refs), git_folder=git_folder)
        for line in listing.splitlines():
            if line.endswith(" missing"):
                return refs[line.split()[0].encode()]
    return None
