"""Git's refs. `git gc` moves them into one file, and removes the objects that none of them leads to."""

import os
import re
from collections.abc import Iterable

from pathguard.git.layout import ref_of
from pathguard.guard.gate import Gate
from pathguard.journal.disk import Disk
from pathguard.sandbox.keeping import MAX_HASHED_BYTES, of_bytes

_TARGET = re.compile(rb"^([0-9a-f]{40,64})(?: refs/.*)?$", re.MULTILINE)


def _split(gate: Gate, path: str) -> tuple[str, str] | None:
    git_folder = gate.rulebook.as_last_found().place(path, False).git_folder
    return ref_of(path, git_folder) if git_folder else None


class PackedRefs:
    def __init__(self, gate: Gate, disk: Disk) -> None:
        self._gate = gate
        self._disk = disk
        self._files: dict[str, dict[bytes, bytes]] = {}

    def digest_as_loose(self, path: str) -> bytes | None:
        """Of the file that this packed ref would have. None if `path` names no packed ref."""
        if not (split := _split(self._gate, path)):
            return None
        git_folder, name = split
        if git_folder not in self._files:
            data = self._disk.look(f"{git_folder}/packed-refs", inline=MAX_HASHED_BYTES).data or b""
            lines = (line.partition(b" ") for line in data.splitlines())
            self._files[git_folder] = {ref: target for target, _, ref in lines}
        target = self._files[git_folder].get(os.fsencode(name))
        return of_bytes(0, target + b"\n").digest if target else None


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
