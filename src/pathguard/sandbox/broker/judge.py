"""Step two for a command: the table's answer for a name, settled with the facts that need the disk."""

import errno
import os
import stat
from collections.abc import Callable, Container
from typing import NamedTuple, NoReturn

from pathguard.base.paths import upward
from pathguard.git import layout
from pathguard.guard import beneath
from pathguard.guard.beneath import Changed, failure
from pathguard.guard.refusal import Verdict
from pathguard.policy import commands
from pathguard.policy.commands import Change, Kind, Outcome
from pathguard.policy.patterns import Origin
from pathguard.policy.rules import Place
from pathguard.sandbox import refusals
from pathguard.sandbox.broker.caller import Caller
from pathguard.sandbox.broker.made import Made, NewSecrets
from pathguard.sandbox.broker.names import Names, Outside, Target
from pathguard.sandbox.broker.rules import LiveRules
from pathguard.sandbox.checks import read_small
from pathguard.sandbox.protocol import Secrets

_OPEN_ALIASES = (*commands.FREELY_WRITTEN, Kind.READ_ONLY)
# Programs write these beside their own files if they can, and do as well without.
_OPTIONAL_CACHES = ("/__pycache__", "/hsperfdata_")


class Refusal(Exception):
    def __init__(self, verdict: Verdict, code: int | None = None) -> None:
        self.verdict = verdict
        self.errno = code or (errno.EROFS if verdict.reason == "read-only" else errno.EACCES)


class Ruling(NamedTuple):
    outcome: Outcome  # ALLOW, CHECK or SET_ASIDE
    kind: Kind
    place: Place


class Judge:
    def __init__(
        self, live: LiveRules, names: Names, caller: Caller, made: Made, report: Callable[[Verdict], None]
    ) -> None:
        self.live = live
        self.made = made
        self.secrets = NewSecrets()
        self.report = report
        self._names = names
        self._caller = caller

    def classify(self, target: Target, is_folder: bool) -> tuple[Kind, Place]:
        place = self.live.rules.place(target.path, is_folder)
        is_new_secret = place.denied is not None and self._is_new_secret(target, place)
        return commands.kind_of(place, is_folder, is_new_secret=is_new_secret), place

    def _is_new_secret(self, target: Target, place: Place) -> bool:
        assert place.denied
        try:
            entries = target, self._names.at(place.denied.path)
            return all(not each.mode or self.secrets.has(each.parent, each.name) for each in entries)
        except (OSError, Changed):
            return False

    def permit(self, change: Change, target: Target, *, is_folder: bool | None = None) -> Ruling:
        """Raises Refusal. `is_folder` is the type that the name has or will get."""
        if is_folder is None:
            is_folder = change is Change.MKDIR or stat.S_ISDIR(target.mode)
        kind, place = self.classify(target, is_folder)
        if target.is_set_aside:
            return Ruling(Outcome.ALLOW, kind, place)
        for alias in target.landing.aliases if target.landing else ():
            other = self.live.rules.place(alias, is_folder)
            other_kind = commands.kind_of(other, is_folder)
            if other_kind not in (*_OPEN_ALIASES, kind) and not _is_by_linked_git_folder(other, place):
                self.refuse(change, other_kind, other)
        if kind is Kind.ORDINARY and (change is Change.SYMLINK or stat.S_ISLNK(target.mode)):
            as_folder = self.live.rules.place(target.path, True)  # a link may stand for one
            if (folder_kind := commands.kind_of(as_folder, True)) is not kind or change is Change.SYMLINK:
                kind, place = folder_kind, as_folder
        outcome = commands.outcome_of(change, kind, place)
        if outcome is not Outcome.ALLOW:
            outcome = self._settle(outcome, change, kind, place, target)
        if place.name == ".git" and not target.mode:
            self._admit_work_tree(change, kind, place)
        elif place.name == ".git" and change is Change.REMOVE:
            self.live.look_again()
        return Ruling(outcome, kind, place)

    def _admit_work_tree(self, change: Change, kind: Kind, place: Place) -> None:
        """From the moment that it has a `.git`, the rules vouch for what the user's settings name there."""
        if objection := self.live.checks().objection_to_work_tree(place.path, place.path):
            self.refuse(change, kind, place, objection)
        self.live.note_nested([os.path.dirname(place.path)])

    def _settle(self, outcome: Outcome, change: Change, kind: Kind, place: Place, target: Target) -> Outcome:
        if outcome is Outcome.IF_MADE and self._is_a_commands_own(change, kind, place, target):
            return Outcome.ALLOW
        if outcome is Outcome.SET_ASIDE and self._may_set_aside(place):
            return outcome
        if outcome is not Outcome.CHECK:
            self.refuse(change, kind, place)
        if change in (Change.REMOVE, Change.MKDIR):  # neither has content to wait for
            old = read_small(target.parent, target.name) if change is Change.REMOVE else b""
            self.require_harmless(change, kind, place, old, b"")
            return Outcome.ALLOW
        return outcome

    def _is_a_commands_own(self, change: Change, kind: Kind, place: Place, target: Target) -> bool:
        if target.pinned is not None:
            return False
        if kind is Kind.PROTECTED:
            if self.made.has(target):
                return True
            # With the user's worktree go its copies of the project's files, and nothing is lost.
            return change is Change.REMOVE and bool(self.original_of(target, place, self.live.work_trees))
        if kind in (Kind.GIT_LOCK, Kind.DENIED):
            return self.made.has(target)
        git_folder = self._names.at(place.git_folder or target.path)
        if place.name in ("HEAD", "refs"):  # `git refs migrate` removes these, and then brings new ones
            names = os.listdir(self._names.pin(git_folder))
            if any(name.startswith(layout.MIGRATION) for name in names) and self._caller.is_git():
                return True
        return self.made.has(git_folder)

    def _may_set_aside(self, place: Place) -> bool:
        """In a protected folder of the user's, an error says more than a file that never shows up."""
        folder = os.path.dirname(place.path)
        if not commands.protection_of(self.live.rules.place(folder, True)):
            return True
        return self.made.has(self._names.at(folder)) or self.may_cross(place)

    def may_cross(self, place: Place) -> bool:
        """Whether the command goes on as if it had replaced a protected file, which stays as it is."""
        return commands.is_regenerated(place) or self._caller.is_git()

    def original_of(self, target: Target, place: Place, tops: Container[str] | None = None) -> Target | None:
        """The project's own protected file that a nested one is the same as, as in a new worktree.

        `tops` limits the folders that may stand for the root.
        """
        if not (place.protected and place.root):
            return None
        is_folder = stat.S_ISDIR(target.mode)
        for top in upward(place.protected.path)[1 : -len(upward(place.root.path))]:
            if tops is not None and top not in tops:
                continue
            for path in (root + target.path[len(top) :] for root in (place.root.path, place.rules.project)):
                if commands.kind_of(place.rules.place(path, is_folder), is_folder) is Kind.PROTECTED:
                    try:
                        if is_same(target, original := self._names.at(path)):
                            return original
                    except (OSError, Changed):
                        continue
        return None

    def require_movable(self, kind: Kind, place: Place, new_path: str, content: bytes | None) -> None:
        if objection := self.live.checks().objection_to_move(kind, place.path, new_path, content):
            self.refuse(Change.REMOVE, kind, place, objection)
        self.live.note_change(kind, new_path, b"", content or b"")

    def require_harmless(
        self, change: Change, kind: Kind, place: Place, old: bytes | None, new: bytes | None
    ) -> None:
        """Raises Refusal, or else takes note that the file is about to change so."""
        if objection := self.live.checks().objection(kind, place.path, old, new):
            self.refuse(change, kind, place, objection)
        self.live.note_change(kind, place.path, old or b"", new or b"")

    def refuse(self, change: Change, kind: Kind, place: Place, cause: str | None = None) -> NoReturn:
        raise Refusal(refusals.by_table(change, kind, place, cause))

    def require_visible(self, path: str) -> None:
        """Below a denied folder, even the reason why a call fails would tell what is there."""
        place = self.live.rules.place(path, False)
        match = commands.denial_of(place)
        if match and match.path != path:
            try:
                folder = self._names.at(match.path)
            except (OSError, Changed):
                return
            if folder.mode and not self.secrets.has(folder.parent, folder.name):
                self.refuse(Change.WRITE, Kind.DENIED, place)

    def note_made(self, target: Target, ruling: Ruling) -> None:
        """The command has just made this name, or changed one that it made."""
        _, kind, place = ruling
        if target.is_set_aside or target.pinned is not None:
            return
        if place.denied and commands.denial_of(place):
            self.secrets.add(target, is_staged=kind is Kind.ENV_FILE)
        if kind is Kind.PROTECTED:
            self.made.add(
                target, is_editable=stat.S_ISDIR(os.lstat(target.name, dir_fd=target.parent).st_mode)
            )
        elif not target.mode and (kind is Kind.GIT_LOCK or _is_a_roots_git_folder(kind, place)):
            self.made.add(target, is_editable=True)

    def remember_secrets(self) -> None:
        """At the end. A later command finds them masked, and may still remove them with their folder."""
        for path in self.secrets.paths:
            try:
                target = self._names.at(path)
                if stat.S_ISREG(target.mode) and self.secrets.has(target.parent, target.name):
                    self.made.add(target)
            except (OSError, Changed):
                pass  # it has gone
            self._names.release()

    def sort_out(self, secrets: list[str]) -> Secrets:
        """Of the denied names that have appeared, those that are not this command's and those now gone."""
        others, gone = [], []
        for path in secrets:
            try:
                if not (target := self._names.at(path)).mode:
                    gone.append(path)
                elif not self.secrets.has_all_of(target, self.live.rules.place(path, True)):
                    others.append(path)
            except (FileNotFoundError, NotADirectoryError, Changed):
                gone.append(path)
            except OSError:
                others.append(path)
            self._names.release()
        return Secrets(others, tuple(gone))

    def note_going(self, target: Target, ruling: Ruling) -> None:
        if ruling.kind in (Kind.PROTECTED, Kind.GIT_LOCK, Kind.DENIED) and not target.is_set_aside:
            self.made.forget(target)

    def note_outside(self, change: Change, outside: Outside) -> None:
        """Report a change that the kernel is about to refuse, if it would otherwise have happened."""
        landing = outside.landing
        if landing is None or self._names.is_writable_outside(outside.path):
            return
        if any(cache in outside.path for cache in _OPTIONAL_CACHES):
            return
        if change is Change.METADATA and "/objects/" in outside.path:
            return  # git freshens the times of the objects that it borrows, if it can
        if change in (Change.WRITE, Change.METADATA, Change.REMOVE):
            would_happen = stat.S_IFMT(landing.mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
        else:
            would_happen = not landing.mode and landing.error in (0, errno.ENOENT)
        if would_happen:
            verdict = refusals.outside(change, self.live.rules, landing)
            self.report(verdict if self._names.outside_roots.has_mounts else refusals.without_mounts(verdict))


def _is_by_linked_git_folder(alias: Place, place: Place) -> bool:
    """A `.git` that is a link is protected as a link. Behind it, git's rules go by the real name."""
    match = alias.protected
    is_the_link = match and match.pattern.origin is Origin.POINTED and match.path.endswith("/.git")
    return bool(is_the_link and place.git_folder and not alias.denied)


def _is_a_roots_git_folder(kind: Kind, place: Place) -> bool:
    return place.path == place.git_folder and commands.is_skeleton_of_a_root(place, kind)


def is_same(one: Target, other: Target) -> bool:
    """Folders count as the same whatever they hold."""
    if stat.S_IFMT(one.mode) != stat.S_IFMT(other.mode):
        return False
    if stat.S_ISLNK(one.mode):
        return os.readlink(one.name, dir_fd=one.parent) == os.readlink(other.name, dir_fd=other.parent)
    if not stat.S_ISREG(one.mode):
        return stat.S_ISDIR(one.mode)
    with open_to_read(one) as first, open_to_read(other) as second:
        while (chunk := os.read(first, 1 << 20)) == os.read(second, 1 << 20):
            if not chunk:
                return True
    return False


def open_to_read(target: Target) -> beneath.Owned:
    if target.pinned is not None:
        return beneath.Owned(os.open(f"/proc/self/fd/{target.pinned}", beneath.READ))
    descriptor = beneath.open_entry(target.parent, target.name, beneath.READ)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise failure(errno.EINVAL)
    return beneath.Owned(descriptor)
