"""Which files grep looks at. Both engines get theirs from here."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from typing import NamedTuple

from pathguard.guard import listing
from pathguard.guard.contents import ListedFile, ListedFiles
from pathguard.guard.gate import Gate
from pathguard.guard.ignoring import Hidden
from pathguard.guard.tree import Folder
from pathguard.tools.search.query import Clock
from pathguard.tools.search.wildcards import Selection, expand

# By a folder's prefix, the names of the files in it. Every folder on the way to one has an entry.
Candidates = Mapping[str, Iterable[str]]
OnError = Callable[[OSError], object]
_SURVEYED_LEVELS = 3
# Known to be binary without opening it. In an installation, a third of the files are such.
BYTECODE = ".pyc"


class _Visit(NamedTuple):
    folder: Folder
    wanted: Selection | None
    hidden: Hidden | None
    left_out: list[str]  # the folders in it that are not searched


class Scope:
    def __init__(self, gate: Gate, top: str, glob: str | None, include_ignored: bool, clock: Clock) -> None:
        self.gate = gate
        self.top = top
        self._clock = clock
        self._hidden = None if include_ignored else Hidden.above(gate, top)
        self.has_ignore_rules = False
        self._wanted = self._unwanted = None
        self.endings: list[str] = []  # if any, each wanted file's name has one of them
        if glob:
            # As in ripgrep, a glob without a slash is about the name, at any depth.
            choices = [text if "/" in text else f"**/{text}" for text in expand(glob.removeprefix("!"))]
            if glob.startswith("!"):
                self._unwanted = Selection.of(choices)
            else:
                self._wanted = Selection.of(choices)
                endings = [re.split(r"[^\w.-]", text, flags=re.ASCII)[-1] for text in choices]
                self.endings = endings if all(ending.strip(".") for ending in endings) else []

    def files(self, candidates: Candidates | None, on_error: OnError) -> Iterator[tuple[str, ListedFile]]:
        """Each file with its folder's prefix, in order: a folder's own files, then its folders'."""
        listed = ListedFiles(self.gate)
        may_enter = None if candidates is None else candidates.__contains__
        for folder, wanted, hidden, _ in self._visits(may_enter, on_error):
            names = folder.files if candidates is None else candidates.get(folder.prefix, ())
            if wanted:
                names = wanted.matches(folder).intersection(names)
            for file in listed.readable(folder, names):
                if not (hidden and hidden.includes(folder.place.path, file.name, is_folder=False)):
                    yield folder.prefix, file

    @property
    def unreadable_indexes(self) -> list[str]:
        return self._hidden.tracked.unreadable if self._hidden else []

    def left_out_near_top(self) -> Iterator[str]:
        """Folders that rules or globs leave out. The big ones, such as node_modules, are seldom deep."""
        if not (self._hidden or self._wanted or self._unwanted):
            return
        visits = self._visits(lambda prefix: prefix.count("/") < _SURVEYED_LEVELS, lambda error: None)
        for folder, _, _, left_out in visits:
            yield from (folder.prefix + name for name in left_out)

    def _visits(self, may_enter: Callable[[str], bool] | None, on_error: OnError) -> Iterator[_Visit]:
        pending = {"": (self._wanted, self._unwanted, self._hidden)}
        with closing(listing.folders(self.gate, self.top, on_error)) as folders:
            for folder in folders:
                if folder.leaving:
                    continue
                self._clock.check()
                wanted, unwanted, hidden = pending.pop(folder.prefix)
                hidden = hidden.entering(folder) if hidden else None
                if not folder.depth:
                    self.has_ignore_rules = bool(hidden and hidden.has_rules)
                refused = {".git", *(unwanted.matches(folder) if unwanted else ())}
                folder.files = [
                    name for name in folder.files if name not in refused and not name.endswith(BYTECODE)
                ]
                names, folder.folders, left_out = sorted(folder.folders), [], []
                for name in names:
                    inner = wanted.below(name) if wanted else None
                    if (
                        name in refused
                        or (inner and not inner.can_match)
                        or (hidden and hidden.includes(folder.place.path, name, is_folder=True))
                    ):
                        left_out.append(name)
                    elif may_enter is None or may_enter(f"{folder.prefix}{name}/"):
                        folder.folders.append(name)
                        below = unwanted.below(name) if unwanted else None
                        pending[f"{folder.prefix}{name}/"] = inner, below, hidden
                yield _Visit(folder, wanted, hidden, left_out)


def as_candidates(relative_paths: Iterable[bytes]) -> Candidates:
    candidates: dict[str, list[str]] = {}
    for path in map(os.fsdecode, relative_paths):
        start = path.rfind("/") + 1
        candidates.setdefault(path[:start], []).append(path[start:])
        while start and path[: (start := path.rfind("/", 0, start - 1) + 1)] not in candidates:
            candidates[path[:start]] = []
    return candidates
