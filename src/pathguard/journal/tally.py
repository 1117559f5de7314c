"""What an entry changed, in one line: source files by name, and the rest only counted."""

import sqlite3
import stat
from collections import Counter

from pathguard.git.layout import is_index
from pathguard.journal import net
from pathguard.journal.model import Category
from pathguard.journal.net import Change
from pathguard.journal.store import Store
from pathguard.sandbox.keeping import UNKNOWN, State

_NAMED = 2
_VERBS = ("deleted", "changed", "moved", "created", "restored", "may have changed")


def verb_for(before: State, after: State, origin: str | None) -> str:
    if after == UNKNOWN:
        return "may have changed"
    return "moved" if origin else "created" if not before.mode else "changed" if after.mode else "deleted"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


class Tally:
    def __init__(self, store: Store, named: int = _NAMED, *, goes_back: bool = False) -> None:
        self._goes_back = goes_back
        self._store = store
        self._named = named
        self._names: dict[tuple[str, bool], list[str]] = {}  # by verb, and whether they are folders
        self._counts = Counter[tuple[str, bool]]()
        self._files = Counter[int]()  # by category
        self._folders = Counter[int]()
        self._destroyed = Counter[int]()
        self._has_lost_index = False
        self._lost = 0

    def add(self, change: Change) -> None:
        path, before, after, origin, category = change[:5]
        self._lost += change.is_lost
        is_folder = (
            not origin and (before.is_folder or not before.mode) and (after.is_folder or not after.mode)
        )
        (self._folders if is_folder else self._files)[category] += 1
        if stat.S_ISREG(before.mode) and before.digest != after.digest:
            self._destroyed[category] += 1
            self._has_lost_index |= not after.mode and category == Category.GIT and is_index(path)
        if category == Category.SOURCE:
            verb = verb_for(before, after, origin)
            key = "restored" if self._goes_back and verb in ("created", "changed") else verb, is_folder
            self._counts[key] += 1
            if self._counts[key] <= self._named + 1:
                moved = f"{self._store.relative(origin)} to " if origin else ""
                self._names.setdefault(key, []).append(moved + self._store.relative(path) + "/" * is_folder)

    @property
    def destroyed(self) -> int:
        """The files removed or overwritten that no command made. Git tidies its own folder all the time."""
        in_git = self._destroyed[Category.GIT] * self._has_lost_index
        return self._destroyed[Category.SOURCE] + self._destroyed[Category.IGNORED] + in_git

    def line(self, *, denied: int = 0, dropped: int = 0) -> str:
        ignored, ignored_noun = self._number_of(Category.IGNORED, Category.OUTPUT)
        in_git, noun_in_git = self._number_of(Category.GIT)
        others = (
            (ignored, counted(ignored, f"ignored {ignored_noun}")),
            (in_git, f"{counted(in_git, noun_in_git)} in git's folder"),
            (self._lost + dropped, f"{counted(self._lost + dropped, 'file')} not kept"),
            (denied, f"{counted(denied, 'denied file')} not kept"),
        )
        parts = [*map(self._phrase, _VERBS), ", ".join(text for number, text in others if number)]
        return "; ".join(filter(None, parts))

    def _number_of(self, *categories: Category) -> tuple[int, str]:
        """With its noun. Folders are counted only where no file is."""
        if files := sum(self._files[each] for each in categories):
            return files, "file"
        return sum(self._folders[each] for each in categories), "folder"

    def _phrase(self, verb: str) -> str:
        """Folders are named only where no file is."""
        key = verb, not self._counts[verb, False]
        if not (count := self._counts[key]):
            return ""
        if count <= self._named + 1:
            return f"{verb} {', '.join(self._names[key])}"
        return f"{verb} {', '.join(self._names[key][: self._named])} and {count - self._named:,} more"


def of_entry(store: Store, sql: sqlite3.Connection, entry: int) -> Tally:
    (kind,) = sql.execute("SELECT kind FROM entries WHERE id = ?", (entry,)).fetchone()
    tally = Tally(store, goes_back=kind in ("undo", "rewind"))
    for change in net.of_entries(store, sql, [entry]):
        tally.add(change)
    return tally


def refresh(store: Store, sql: sqlite3.Connection, entry: int) -> None:
    """After its steps have changed."""
    tally = of_entry(store, sql, entry)
    line = tally.line(denied=store.column(entry, "denied"), dropped=store.column(entry, "dropped"))
    if not line and net.MovedNames(sql, [entry]):  # a rewind needs these, if others' steps lie between
        line = "moved files, and left all as it was"
    store.update(sql, entry, changes=line or None, destroyed=tally.destroyed)
