"""Finding the guarded names that exist in the roots.

Each folder's listing is kept with its ctime, which every change to its entries moves and no command can set.
"""

import fcntl
import os
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from pathguard.base import state
from pathguard.base.ctimes import UNSETTLED, settled_ctime
from pathguard.base.paths import fold
from pathguard.git import layout
from pathguard.guard.beneath import LIST, Changed, Owned
from pathguard.guard.tree import Folder
from pathguard.policy import commands, defaults, globs
from pathguard.policy.commands import Kind
from pathguard.policy.rules import Place, Rules, is_builtin
from pathguard.sandbox.hostfiles import OwnerRights, open_canonical

FORMAT = 2  # raise it with any change to what is notable, or unchanged folders would keep the old answer
# Below this many folders, a new survey is quicker than a stored one.
_WORTH_STORING = 100

Found = dict[str, int]  # each name's type, as a file mode


class Listing(NamedTuple):
    inode: int
    ctime: int
    subfolders: list[str]
    notable: Found | None  # None if it cannot be read


class Listings:
    """Never changed once it is made. `key` is what it depends on besides the disk."""

    def __init__(self, key: object, folders: dict[str, Listing]) -> None:
        self.key = key
        self.folders = folders
        self._unusual = [(path, each.notable) for path, each in folders.items() if each.notable != {}]

    @classmethod
    def load(cls, file: str) -> "Listings":
        match state.load(file, FORMAT):
            case (key, dict(folders)):
                return cls(key, {path: Listing._make(fields) for path, fields in folders.items()})
        return cls(None, {})

    def store(self, file: str) -> None:
        try:
            state.store(file, FORMAT, (self.key, {path: tuple(each) for path, each in self.folders.items()}))
        except OSError:
            pass  # the next start is slower, and no less safe

    def found(self) -> Found:
        return {
            f"{folder}/{name}": mode
            for folder, notable in self._unusual
            for name, mode in (notable or {}).items()
        }

    def unreadable(self) -> list[str]:
        return [folder for folder, notable in self._unusual if notable is None]

    def within(self, folders: Iterable[str]) -> set[str]:
        """Those of `folders` that are listed, and all that are listed below them."""
        found: set[str] = set()
        pending = list(folders)
        for path in pending:
            if path not in found and path in self.folders:
                found.add(path)
                pending += [f"{path}/{name}" for name in self.folders[path].subfolders]
        return found


def nested_folders(rules: Rules, found: Found) -> Iterator[str]:
    """Those with a repository or a protected folder or link, whose pointers the rules must follow."""
    for path, mode in found.items():
        if path.endswith("/.git") or (
            not stat.S_ISREG(mode) and kind_at(rules, path, mode)[0] is Kind.PROTECTED
        ):
            yield os.path.dirname(path)


def kind_at(rules: Rules, path: str, mode: int) -> tuple[Kind, Place]:
    """A link counts as the stricter of a file and, if it may lead to one, a folder."""
    place = rules.place(path, stat.S_ISDIR(mode))
    kind = commands.kind_of(place, stat.S_ISDIR(mode))
    if stat.S_ISLNK(mode) and kind is Kind.ORDINARY and (os.path.isdir(path) or not os.path.exists(path)):
        place = rules.place(path, True)
        kind = commands.kind_of(place, True)
        return Kind.PROTECTED if kind is Kind.ORDINARY and place.rule_below() else kind, place
    return kind, place


class Survey:
    """`watch` is told of each folder before it is looked at, so that no change falls between the two."""

    def __init__(self, rules: Rules, watch: Callable[[str], object], *, sees_git_data: bool) -> None:
        self.rules = rules
        self._watch = watch
        self._sees_git_data = sees_git_data
        self._scanned = 0
        self._added = [pattern for pattern in rules.patterns if not (is_builtin(pattern) or pattern.negated)]

    @property
    def _key(self) -> object:
        rules = self.rules
        patterns = [(pattern.text, pattern.origin.name) for pattern in rules.patterns]
        roots = [root[:2] for root in rules.roots.values()]
        git = sorted(rules.pointed.git_folders), self._sees_git_data
        return patterns, list(rules.scopes), roots, git, os.geteuid()

    @property
    def is_worth_storing(self) -> bool:
        return self._scanned >= _WORTH_STORING

    def of(self, tops: Iterable[str], known: Listings, doubts: Collection[str] | None = None) -> Listings:
        """If there are `doubts`, the other folders of `known` are watched, and have not changed."""
        if known.key != self._key:
            known = Listings(None, {})
        elif doubts is not None and not doubts:
            return known
        with OwnerRights() as rights:
            return self._descend(tops, known.folders, doubts, rights)

    def explore(self, folder: str) -> Found:
        """A folder that has just appeared. No rights are lent, since a command may be setting its mode."""
        return self._descend([folder], {}, None, None).found()

    def _descend(
        self,
        tops: Iterable[str],
        known: dict[str, Listing],
        doubts: Collection[str] | None,
        rights: OwnerRights | None,
    ) -> Listings:
        folders: dict[str, Listing] = {}
        pending = list(tops)
        for path in pending:
            listing = known.get(path)
            is_doubted = doubts is None or path in doubts
            if listing is None or (is_doubted and not self._is_current(path, listing)):
                listing = self._scan(path, rights)
            if listing is not None:
                folders[path] = listing
                if listing.subfolders:
                    pending += [f"{path}/{name}" for name in listing.subfolders]
        return Listings(self._key, folders)

    def _is_current(self, path: str, listing: Listing) -> bool:
        self._watch(path)
        try:
            status = os.lstat(path)
        except OSError:
            return False
        return status.st_ctime_ns == listing.ctime and status.st_ino == listing.inode

    def _scan(self, path: str, rights: OwnerRights | None) -> Listing | None:
        self._scanned += 1
        try:
            try:
                descriptor = open_canonical(path + "/.", LIST)
            except PermissionError:
                if rights is None:
                    raise
                rights.lend_way(path, stat.S_IRUSR | stat.S_IXUSR)
                descriptor = open_canonical(path + "/.", LIST)
            with Owned(descriptor):
                # A command may just have set the access time. Only a folder's owner may read it unrecorded.
                with suppress(PermissionError):
                    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_NOATIME)
                self._watch(path)
                status = os.fstat(descriptor)
                ctime = settled_ctime(status)
                folder = Folder(descriptor, self.rules.place(path, True))
        except (FileNotFoundError, NotADirectoryError, Changed):
            return None
        except OSError:  # someone else's, or too deep: what it holds is unknown
            return Listing(0, UNSETTLED, [], None)
        folder.files = self.telling(folder.place, folder.files)
        notable = {name: mode for name, mode in folder.entries() if self.is_notable(folder.place, name, mode)}
        subfolders = [name for name in folder.folders if self.enters(folder.place.child(name, True))]
        return Listing(status.st_ino, ctime, subfolders, notable)

    def telling(self, folder: Place, files: list[str]) -> list[str]:
        """Those of a folder's regular files that could be guarded."""
        clues = self.rules.clues
        if folder.git_folder or folder.holds_clues():
            return files
        return (
            [name for name in files if clues.found_in(fold(name))]
            if clues.found_in(fold("/".join(files)))
            else []
        )

    def is_notable(self, folder: Place, name: str, mode: int) -> bool:
        """Whether commands treat an entry differently from the folder that it is in."""
        kind, place = kind_at(self.rules, f"{folder.path}/{name}", mode)
        if stat.S_ISFIFO(mode) or (place.git_folder and (stat.S_ISLNK(mode) or name == "hooks")):
            return True
        return kind is not commands.kind_of(folder, True)

    def enters(self, place: Place) -> bool:
        if commands.denial_of(place):
            return False
        if place.git_folder:
            return self._sees_git_data or place.name not in layout.BULK or self._added_rules_name_git()
        if place.name not in defaults.DEPENDENCY_TREES or self.rules.root_within(place.path):
            return True
        # It holds most of a project's files, and the built-in rules stop at it. The user's own may not.
        way = fold(place.path).split("/")
        return not all(
            globs.is_literal(each.segments[0]) and each.segments[0] not in way for each in self._added
        )

    def _added_rules_name_git(self) -> bool:
        return any(".git" in pattern.segments for pattern in self._added)
