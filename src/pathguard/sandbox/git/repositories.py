"""The repositories that hold covered names, and what a command's git did to those names."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from pathguard.base.display import quoted, shell_word
from pathguard.base.paths import contains, upward
from pathguard.guard import beneath
from pathguard.policy import gitconfig
from pathguard.sandbox.git.entries import UnusableIndex
from pathguard.sandbox.git.index import Index, indexes_of, read_index


def outside_git_folder(root: str, roots: list[str]) -> str | None:
    """The git folder of a root that is a worktree or a submodule.

    A `.git` pointer can name any folder, so the folder must point back, from outside the agent's reach.
    """
    pointer = gitconfig.read_pointer(f"{root}/.git", "gitdir: ")
    if pointer is None or os.path.islink(f"{root}/.git"):
        return None
    own = os.path.realpath(pointer)
    if any(contains(other, own) for other in roots):
        return None
    if back := gitconfig.read_pointer(f"{own}/gitdir"):
        common = os.path.realpath(gitconfig.read_pointer(f"{own}/commondir") or own)
        points_back = (
            os.path.normpath(back) == f"{root}/.git" and os.path.dirname(own) == f"{common}/worktrees"
        )
        return common if points_back else None
    settings = gitconfig.parse(gitconfig.read_text(f"{own}/config"), "")
    trees = [
        os.path.normpath(os.path.join(own, item.value)) for item in settings if item.name == "core.worktree"
    ]
    return own if trees == [root] else None


class Repository:
    """A work tree, with its index as it was when the command started."""

    def __init__(self, work_tree: str) -> None:
        self.work_tree = work_tree
        self._folders = gitconfig.git_folders(work_tree)
        try:
            self._data: bytes | None = read_index(self._folders[0])
        except UnusableIndex:
            self._data = None
        self.covered: list[str] = []  # relative to the work tree

    @cached_property
    def _indexes(self) -> list[Index]:
        return indexes_of(self._data or b"", *self._folders)

    def may_track(self, name: str) -> bool:
        try:
            return self._data is None or any(index.entries_at(name) for index in self._indexes)
        except UnusableIndex:
            return True

    def left_behind(self, set_aside: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Each covered file that git meant to replace or remove and could not, with a warning.

        Git carries on without it, so the next commit would record the old file as a change.
        """
        inside = (path for path in set_aside if contains(self.work_tree, path))
        guarded = [*self.covered, *(os.path.relpath(path, self.work_tree) for path in inside)]
        if not guarded or (data := read_index(self._folders[0])) == self._data:
            return
        before, after = self._indexes[0], indexes_of(data, *self._folders)[0]
        for covered in guarded:
            old, new = before.entries_at(covered), after.entries_at(covered)
            for name in sorted(old.keys() | new.keys()):
                path = f"{self.work_tree}/{name}"
                if old.get(name) == new.get(name) or (actual := self._object_id(path)) == new.get(name):
                    continue
                if name in new and actual != old.get(name) and name not in old:
                    continue  # newly added, through a filter such as autocrlf
                git = f"git -C {shell_word(self.work_tree)}"
                cure = (
                    f"{git} restore -- {shell_word(name)}"
                    if name in new
                    else f"{git} clean -f -- {shell_word(name)}"
                )
                yield (
                    path,
                    (
                        f"WARNING: git could not update {quoted(name)}, which is guarded, "
                        "so it no longer matches "
                        f"git's index and the next commit could record the wrong version. "
                        f"To mend that, run outside the sandbox: {cure}"
                    ),
                )

    def _object_id(self, path: str) -> bytes | None:
        import hashlib

        try:
            if os.path.islink(path):
                data = os.fsencode(os.readlink(path))
            else:
                with open(os.open(path, beneath.READ | os.O_NOFOLLOW), "rb") as file:
                    data = file.read(os.fstat(file.fileno()).st_size)
        except OSError:
            return None
        return hashlib.new(
            "sha256" if self._indexes[0].hash_bytes == 32 else "sha1", b"blob %d\0" % len(data) + data
        ).digest()


class Repositories:
    def __init__(self, project: str, covered: Iterable[str]) -> None:
        self._of_folder: dict[str, Repository | None] = {}
        self._holding(project)
        self.names: dict[str, tuple[Repository, str]] = {}
        for path in covered:
            if "/.git/" not in path + "/" and (repository := self._holding(os.path.dirname(path))):
                name = path[len(repository.work_tree) :].lstrip("/")
                repository.covered.append(name)
                self.names[path] = repository, name

    def _holding(self, folder: str) -> Repository | None:
        passed, found = [], None
        for above in upward(folder):
            if above in self._of_folder:
                found = self._of_folder[above]
                break
            passed.append(above)
            if os.path.lexists(f"{above}/.git"):
                found = Repository(above)
                break
        self._of_folder |= dict.fromkeys(passed, found)
        return found

    def is_tracked(self, path: str) -> bool:
        return path in self.names and self.names[path][0].may_track(self.names[path][1])

    def left_behind(self, set_aside: Collection[str]) -> Iterator[tuple[str, str]]:
        for repository in filter(None, dict.fromkeys(self._of_folder.values())):
            with suppress(UnusableIndex):
                yield from repository.left_behind(set_aside)
