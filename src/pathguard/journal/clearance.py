"""What taking a step back may touch, by today's policy.

It may do what the step's own maker could. For a file tool that is what the guard allows. A command may also
have changed guarded names, such as git's, with the broker checking each change. What such a name held before
is as good as it was then, so it may come back. Denied names and read-only roots are never touched.
"""

import stat
from collections.abc import Iterable

from pathguard.base.display import quoted
from pathguard.guard import decide
from pathguard.guard.gate import Gate
from pathguard.guard.refusal import Access
from pathguard.journal.errors import JournalError
from pathguard.journal.model import Clearance
from pathguard.policy import commands
from pathguard.policy.rules import Place


class Judge:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._folder: str | None = None
        self._rules = gate.rulebook.for_reading

    def _place(self, path: str, is_folder: bool) -> Place:
        if (folder := path.rpartition("/")[0]) != self._folder:
            self._folder, self._rules = folder, self._gate.rulebook.for_changing(path)
        return self._rules.place(path, is_folder)

    def check(self, path: str, mode: int, access: Access, clearance: int) -> None:
        """Raises `Denied` unless an entry of this mode may be written or deleted."""
        place = self._place(path, stat.S_ISDIR(mode))
        is_guarded = clearance == Clearance.COMMAND_GUARDED
        if place.root is None and not (is_guarded and place.git_folder):
            self._gate.run(Gate.admit, path, access, "never")
            raise JournalError(f"A folder above {quoted(path)} has become a link.")
        if access == "delete" and self._rules.root_within(path):
            self._gate.run(Gate.admit, path, access, "never")
        if is_guarded and not (place.read_only_root or commands.denial_of(place)):
            return
        name = path.removeprefix(f"{self._gate.project}/")
        decide.check_place(place, access, name)
        if stat.S_ISLNK(mode) and access == "write":
            decide.check_new_link(self._rules.place(path, True), name)

    def check_move(self, source: str, to: str, tree: Iterable[tuple[str, int]], clearance: int) -> None:
        """`tree` gives each entry's path below `source` ("" for that), and its mode.

        A command may move a folder with guarded names in it, if each is guarded alike at both ends.
        """
        rules = self._place(source, True).rules
        for below, mode in tree:
            if below and clearance != Clearance.GUARD:
                old, new = (rules.place(top + below, stat.S_ISDIR(mode)) for top in (source, to))
                if _role(old, mode) == _role(new, mode):
                    continue
            strictness = Clearance.GUARD if below else clearance
            self.check(source + below, mode, "delete", strictness)
            self.check(to + below, mode, "write", strictness)


def _role(place: Place, mode: int) -> tuple[commands.Kind, bool]:
    is_above_rules = stat.S_ISLNK(mode) and place.rules.place(place.path, True).rule_below() is not None
    return commands.kind_of(place, stat.S_ISDIR(mode)), is_above_rules
