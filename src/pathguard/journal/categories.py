"""Sorting a command's steps into source files, ignored files, build output and git's data."""

import sqlite3

from pathguard.guard.gate import Gate
from pathguard.guard.ignoring import Ignores
from pathguard.journal.model import Category
from pathguard.policy.defaults import DEPENDENCY_TREES
from pathguard.sandbox.keeping import State

_WAS_OUTPUT = f"SELECT 1 FROM steps WHERE after_digest = ? AND category = {Category.OUTPUT} LIMIT 1"


class Categories:
    """By the ignore files as they are now. A mistake costs only a step's place in the queue for pruning."""

    def __init__(self, gate: Gate, sql: sqlite3.Connection) -> None:
        self._gate = gate
        self._sql = sql
        # The rules inside each folder, or the category of all that it holds.
        self._folders: dict[str, Ignores | Category] = {
            root.path: Ignores(gate).inside(root.path) for root in gate.layers.roots
        }

    def of_step(self, path: str, before: State, is_folder: bool, is_guarded: bool) -> Category:
        category = self._of_name(path, is_folder, is_guarded)
        if category is Category.IGNORED and (
            not before.mode or (before.digest and self._sql.execute(_WAS_OUTPUT, (before.digest,)).fetchone())
        ):
            return Category.OUTPUT
        return category

    def of_move(self, ends: tuple[str, str], is_folder: bool, is_guarded: bool) -> Category:
        """Never output: a move takes no room, and the steps before it make no sense without it."""
        category = min(self._of_name(end, is_folder, is_guarded) for end in ends)
        return Category.IGNORED if category is Category.OUTPUT else category

    def _of_name(self, path: str, is_folder: bool, is_guarded: bool) -> Category:
        if is_guarded and self._gate.rulebook.as_last_found().place(path, is_folder).git_folder:
            return Category.GIT
        folder, _, name = path.rpartition("/")
        category = self._of_entry(self._inside(folder), folder, name, is_folder)
        if category is Category.SOURCE and is_folder and self._ignores_itself(path):
            return Category.IGNORED
        return category

    def _ignores_itself(self, folder: str) -> bool:
        """As tools' caches do, with a `.gitignore` that says `*`."""
        rules = self._inside(folder)
        return isinstance(rules, Ignores) and all(
            rules.match(folder, name, is_folder=False) for name in (".gitignore", "any-name")
        )

    def is_source_folder(self, path: str) -> bool:
        return self._of_name(path, is_folder=True, is_guarded=False) is Category.SOURCE

    def _of_entry(self, rules: Ignores | Category, folder: str, name: str, is_folder: bool) -> Category:
        if is_folder and name in DEPENDENCY_TREES:
            return Category.OUTPUT
        if isinstance(rules, Category):
            return rules
        return Category.IGNORED if rules.match(folder, name, is_folder=is_folder) else Category.SOURCE

    def _inside(self, folder: str) -> Ignores | Category:
        unknown = []
        while folder and folder not in self._folders:
            folder, _, name = folder.rpartition("/")
            unknown.append(name)
        rules = self._folders.get(folder, Category.SOURCE)  # outside today's roots
        for name in reversed(unknown):
            category = self._of_entry(rules, folder, name, True)
            folder = f"{folder}/{name}"
            if isinstance(rules, Ignores) and category is Category.SOURCE:
                rules = rules.inside(folder)
            else:
                rules = category
            self._folders[folder] = rules
        return rules
