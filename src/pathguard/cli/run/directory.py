"""Telling an agent's shell where its command ended up, so that `cd` lasts as it does outside the sandbox."""

import os

from pathguard.guard import listing
from pathguard.guard.beneath import PATH_MAX, Changed
from pathguard.guard.gate import Gate
from pathguard.sandbox.hostfiles import parent_of, read_entry


class DirectoryReport:
    def __init__(self, gate: Gate, tmp: str) -> None:
        self._gate = gate
        self._tmp = tmp
        self._name = f".pathguard-cwd-{os.urandom(8).hex()}"

    def instrument(self, argv: list[str]) -> list[str]:
        if len(argv) != 3 or argv[1] != "-c":
            raise ValueError("--report-cwd needs a command of the form: SHELL -c SCRIPT")
        return [*argv[:2], f"trap \"pwd -P >'$TMPDIR/{self._name}'\" EXIT; {argv[2]}"]

    def send(self, descriptor: int, start: str) -> None:
        """The command wrote the answer, so it counts only if it is a folder that the agent may be in."""
        file = f"{self._tmp}/{self._name}"
        try:
            answer = read_entry(file, PATH_MAX)[1] or b""
            with parent_of(file) as (parent, name):
                os.unlink(name, dir_fd=parent)
            folder, place = self._gate.run(listing.open_folder, answer.removesuffix(b"\n"))
            os.close(folder)
            start = start if place.path.endswith("\n") else place.path  # $(...) would cut that off
        except (OSError, ValueError, Changed):
            pass
        os.write(descriptor, os.fsencode(start))
