"""Undoing what mounts cannot prevent: a protected name that did not exist when the command started."""

import os
import stat
from collections.abc import Callable
from typing import NamedTuple

from pathguard.base.display import describe, printable, quoted
from pathguard.base.paths import contains
from pathguard.guard import atomic
from pathguard.guard.beneath import Changed
from pathguard.guard.refusal import Verdict
from pathguard.policy.rules import OWN_FILES, Rules
from pathguard.sandbox import snapshot, survey
from pathguard.sandbox.aside import Shelf
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.git.harmless import plain_target, without_programs
from pathguard.sandbox.host import parent_of, read_entry

_LARGEST_GIT_FILE = 1024 * 1024
_MOST_SET_ASIDE = 1000
_HARMLESS = (survey.SPECIAL, survey.UNREADABLE, survey.UNLOCKED, survey.GIT_HOOKS, survey.GIT_BACK)


class Baseline(NamedTuple):
    """The guarded names at a command's start."""

    found: dict[str, str]
    copies: snapshot.Copies  # only where they are not locked
    configs: dict[str, str]  # the text of git's locked config files

    @property
    def left_out(self) -> set[str]:
        return {
            path
            for path, kind in self.found.items()
            if kind in (survey.DENIED, survey.UNREADABLE, survey.UNLOCKED)
        }


def config_texts(found: dict[str, str]) -> dict[str, str]:
    paths = (path for path, kind in found.items() if kind == survey.GIT_CONFIG)
    return {path: os.fsdecode(read_entry(path, _LARGEST_GIT_FILE)[1] or b"") for path in paths}


class Review:
    def __init__(
        self, rules: Rules, baseline: Baseline, state: str, report: Callable[[Verdict], None]
    ) -> None:
        self._rules = rules
        self._baseline = baseline
        self._shelf = Shelf(state)
        self._report = report
        self._count = 0

    def run(self, current: survey.Survey, *, is_final: bool) -> None:
        """Raises SandboxError if something cannot be undone, after doing all that can be."""
        failures = []
        for path, kind in current.found.items():  # a refresh makes a new dictionary
            is_known = path in self._baseline.found and path not in self._baseline.configs
            if kind in _HARMLESS or is_known or not self._is_writable(path):
                continue
            try:
                self._examine(current, path, kind, is_final)
            except (FileNotFoundError, NotADirectoryError, Changed):
                continue  # it has moved on, and is looked at where it went
            except OSError as error:
                failures.append(f"{quoted(path)} is protected and could not be set aside ({describe(error)})")
        try:
            self._restore_copies()
        except (OSError, Changed) as error:
            if is_final:
                failures.append(f"a protected file could not be restored ({describe(error)})")
        for path in self._shelf.finish() if is_final else ():
            self._tell(
                path, f"{quoted(path)} holds what was set aside, and could not be moved out of the project."
            )
        if self._count > _MOST_SET_ASIDE and not is_final:
            failures.append("it keeps making protected files")
        if failures:
            raise SandboxError(f"The command was ended: {failures[0]}.")

    def _is_writable(self, path: str) -> bool:
        """What appears in a locked or read-only folder was put there from the host."""
        folder = os.path.dirname(path)
        if self._baseline.found.get(folder) == survey.GIT_HOOKS:
            return False
        return not self._rules.place(folder, True).frozen

    def _examine(self, current: survey.Survey, path: str, kind: str, is_final: bool) -> None:
        if kind == survey.DENIED and not self._is_also_protected(current, path):
            return
        if kind in (survey.DENIED, survey.LOCKED, survey.GIT_HOOK):
            self._set_aside(path, "appeared")
            return
        if kind == survey.FORGED_INDEX:
            self._set_aside(path, "became unsafe for git to read (`git reset` makes a new one)")
            return
        status, data = read_entry(path, _LARGEST_GIT_FILE)
        # The lock does not hold for a descriptor on config.lock, which git on the host then renames.
        before = self._baseline.configs.get(path)
        if before is not None and (data is None or os.fsdecode(data) == before):
            return
        if data is None or not stat.S_ISREG(status.st_mode):
            self._set_aside(path, "appeared")
            return
        folder, text = os.path.dirname(path), os.fsdecode(data)
        if kind == survey.GIT_CONFIG:
            text, dropped = without_programs(
                text, lambda tree: self._is_in_a_root(plain_target(folder, tree)), before or ""
            )
            if dropped:
                self._rewrite(path, os.fsencode(text), status)
                kept = self._shelf.keep_copy(path, data)
                names = printable(", ".join(list(dict.fromkeys(dropped))[:5]))[:300]
                message = (
                    f"Removed {names} from {quoted(path)}: git on the host could be made to run a program."
                )
                self._tell(path, f"{message} The file as it was is kept as {quoted(kept)}.")
                return
        elif (text or is_final) and not _points_to_git(current, folder, kind, text, is_final):
            self._set_aside(path, "appeared")
            return
        if is_final and status.st_nlink > 1:  # its other name would get around the next command's lock
            self._rewrite(path, data, status)

    def _is_also_protected(self, current: survey.Survey, path: str) -> bool:
        """A new denied name may stay, but denying a protected name must not take its protection away."""
        folder, name = os.path.split(path)
        if current.role_of(folder) != survey.WORK:
            return current.role_of(folder) not in (survey.FROZEN, survey.GIT_DATA) and not name.endswith(
                ".lock"
            )
        place = self._rules.place(path, os.path.isdir(path))
        is_own = place.denied is not None and place.denied.pattern.source == OWN_FILES
        return is_own or place.protected is not None or (os.path.islink(path) and bool(place.rule_below()))

    def _is_in_a_root(self, path: str | None) -> bool:
        return path is not None and any(
            root.writable and contains(root.path, path) for root in self._rules.roots.values()
        )

    def _rewrite(self, path: str, data: bytes, status: os.stat_result) -> None:
        self._count += 1
        with parent_of(path, changing=True) as (parent, name):
            atomic.put(parent, name, [data], None, overwrite=True, mode=status.st_mode & 0o666)

    def _restore_copies(self) -> None:
        copies = self._baseline.copies
        for path, is_in_the_way in snapshot.differences(copies, self._baseline.left_out) if copies else ():
            if blocker := snapshot.blocker_above(path):
                self._set_aside(blocker, "took the place of a folder with protected files")
            elif is_in_the_way:
                self._set_aside(path, "was changed" if path in copies else "appeared")
            elif os.path.dirname(path) not in copies or not stat.S_ISDIR(copies[path][0]):
                self._tell(path, f"{quoted(path)} is protected, so it was put back as it was.")
            if path in copies:
                snapshot.restore(path, *copies[path])

    def _set_aside(self, path: str, what_happened: str) -> None:
        self._count += 1
        kept = self._shelf.take(path)
        message = (
            f"{quoted(path)} is protected and {what_happened} while the command ran, so it was set aside."
        )
        self._tell(
            path,
            f"{message} It is kept as {quoted(kept)}. To put it back, the user can find its number in "
            "`pathguard log` and give that to `pathguard undo`.",
        )

    def _tell(self, path: str, message: str) -> None:
        match = self._rules.place(path, True).protected or self._rules.place(path, False).protected
        self._report(Verdict(False, "protected", path, str(match.pattern) if match else None, message))


def _points_to_git(current: survey.Survey, folder: str, kind: str, text: str, is_final: bool) -> bool:
    """Whether a pointer leads to a git folder whose own settings and hooks are looked after."""
    line = text.removesuffix("\n")
    if kind == survey.GIT_COMMON:
        return line == "../.." and current.role_of(os.path.dirname(folder)) == survey.WORKTREES
    target = plain_target(folder, line.removeprefix("gitdir: ")) if line.startswith("gitdir: ") else None
    if target is None or not line.isprintable() or line != line.rstrip():
        return False
    if current.role_of(target) != survey.GIT:
        current.refresh()  # git may have made the folder since the survey, which had not yet heard of it
    role = current.role_of(target)
    return role == survey.GIT or (role == survey.STORE and not is_final)
