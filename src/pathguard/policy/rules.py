"""What the policy says about a canonical name. Plain data and no I/O."""

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import NamedTuple

from pathguard.base.paths import contains, fold, upward
from pathguard.policy import defaults, globs
from pathguard.policy.layers import Layer, Layers, Root
from pathguard.policy.patterns import Clues, Origin, Pattern, PatternList

OWN_FILES = "pathguard's own files"
_BUILT_IN_ORIGINS = (Origin.BUILT_IN, Origin.GIT, Origin.POINTED)
_CACHED_PLACES = 4096
_CACHED_PATH_LENGTH = 512


class Scope(NamedTuple):
    """Patterns, and the folder that they start at."""

    base: str
    deny: PatternList
    protect: PatternList
    liftable: bool  # whether a later layer's "!" line can override them


class Match(NamedTuple):
    pattern: Pattern
    scope: Scope
    path: str  # the name that matched: the one asked about, or a parent of it

    @property
    def exception(self) -> str:
        """The "!" line that lifts this match and no other."""
        return "!" + globs.escape(self.path[len(self.scope.base.rstrip("/")) :])


class Pointed(NamedTuple):
    """What protected names lead to. `pointers` finds it. The paths are canonical."""

    protected: dict[str, str]  # each with the name that leads there
    plain_folders: dict[str, str]  # which must not become a link, a file or a git folder
    work_trees: set[str]
    git_folders: set[str]
    kept: set[str]  # the git folders of the roots themselves
    bare_remotes: set[str]
    unseen_worktrees: set[str]  # the git folders of checkouts outside the roots

    @classmethod
    def nothing(cls) -> "Pointed":
        return cls({}, {}, set(), set(), set(), set(), set())


# A scope, the folded path from its base (empty, or ending in a slash), and whether built-in rules apply.
_Standing = tuple[Scope, str, bool]


class Place:
    """A canonical name, and every rule that reaches it. Where scopes overlap, any match counts."""

    __slots__ = (
        "_standings",
        "denied",
        "git_folder",
        "name",
        "path",
        "protected",
        "read_only_root",
        "root",
        "rules",
    )

    def __init__(self, rules: "Rules", path: str, name: str, parent: "Place | None") -> None:
        self.rules = rules
        self.name = name
        self._standings: list[_Standing] = []
        self.path = path
        self.root: Root | None = parent.root if parent else None
        self.read_only_root: Root | None = parent.read_only_root if parent else None  # the one that holds it
        self.denied: Match | None = parent.denied if parent else None
        self.protected: Match | None = parent.protected if parent else None
        self.git_folder: str | None = parent.git_folder if parent else None  # or `.git` as a file

    def child(self, name: str, is_folder: bool) -> "Place":
        place = Place(self.rules, f"{self.path}/{name}" if self.path != "/" else "/" + name, name, self)
        folded = fold(name)
        held = self.protected
        if held and held.path == self.path and held.pattern.origin is Origin.BUILT_IN:
            is_open = is_folder and (fold(self.name), folded) == defaults.OPEN_FOLDER
            place.protected = None if is_open else held
        for scope, folder, builtin in self._standings:
            if not place.denied and (found := scope.deny.last_match(folder, folded, is_folder)):
                place.denied = _match(found, scope, place.path, builtin)
            if _is_replaceable(place.protected) and (
                found := scope.protect.last_match(folder, folded, is_folder)
            ):
                place.protected = _stronger(place.protected, _match(found, scope, place.path, builtin))
                if found.origin is Origin.GIT and not self.git_folder:  # even in a dependency tree
                    place.git_folder = place.path
            if is_folder:
                builtin = builtin and name not in defaults.DEPENDENCY_TREES
                place._standings.append((scope, f"{folder}{folded}/", builtin))
        place._enter()
        if not is_folder and (file := self.rules.files.get(place.path)):
            place.root, place.read_only_root = file, None if file.writable else file
        return place

    def _enter(self) -> None:
        """Take on the root and the scopes that start here."""
        rules = self.rules
        if root := rules.roots.get(self.path):
            self.git_folder = self.git_folder if self.root else None  # a checkout in a bare repository
            self.root = root
            self.read_only_root = None if root.writable else root
        elif rules.read_only_roots and self.root:
            self.read_only_root = rules.read_only_roots.get(fold(self.path), self.read_only_root)
        if (self.git_folder or root or not self.root) and self.path in rules.pointed.git_folders:
            self.git_folder = self.path
        if self.path in rules.scopes:
            self._standings += [(scope, "", True) for scope in rules.scopes[self.path]]

    def holds_clues(self) -> bool:
        """If not, an entry of this folder can match a rule only by a clue in its own name."""
        return any(self.rules.clues.found_in(folder) for _, folder, _ in self._standings)

    def rule_below(self) -> Match | None:
        """A rule for names below this folder, which a link put in its place would get around."""
        for scope, folder, builtin in self._standings:
            for patterns in (scope.deny, scope.protect) if folder else ():
                pattern = patterns.reaching_below(folder[:-1])
                if pattern and (found := _match(pattern, scope, self.path, builtin)):
                    return found
        return None


def is_builtin(pattern: Pattern) -> bool:
    return pattern.origin in _BUILT_IN_ORIGINS


def _match(pattern: Pattern, scope: Scope, path: str, builtin_applies: bool) -> Match | None:
    if pattern.negated or (not builtin_applies and is_builtin(pattern)):
        return None
    return Match(pattern, scope, path)


def _is_replaceable(held: Match | None) -> bool:
    return held is None or is_builtin(held.pattern)


def _stronger(held: Match | None, found: Match | None) -> Match | None:
    """The outermost match, except that a built-in rule, which has exceptions, gives way to a stricter one."""
    if held is None or found is None:
        return held or found
    is_stricter = held.pattern.origin is Origin.GIT and found.pattern.origin is not Origin.GIT
    return found if is_stricter or not is_builtin(found.pattern) else held


class Rules:
    """The layers' patterns, compiled.

    `own` and `pinned` are pathguard's own files and the links on the way to them.
    """

    def __init__(
        self,
        layers: Layers,
        *,
        own: Collection[str] = (),
        pinned: Collection[str] = (),
        pointed: Pointed | None = None,
    ) -> None:
        self.layers = layers
        self.pointed = pointed or Pointed.nothing()
        self.project = layers.project
        self.roots = {root.path: root for root in layers.roots}
        self.files = {file.path: file for file in layers.files}
        granted = [*layers.roots, *layers.files]
        self.read_only_roots = {fold(root.path): root for root in granted if not root.writable}
        self._above_roots = {fold(path): root for root in granted[::-1] for path in upward(root.path)}
        self.scopes: dict[str, list[Scope]] = {}
        deny = PatternList(_patterns(layers.stack, "deny"))
        builtin, added = _patterns(layers.stack[:1], "protect"), _patterns(layers.stack[1:], "protect")
        for root in self.roots:
            folders, targets = _pointed_patterns(self.pointed, root)
            self._add(Scope(root, deny, PatternList([*folders, *builtin, *targets, *added]), liftable=True))
        for folder, layer in layers.above.items():
            lists = PatternList(_patterns([layer], "deny")), PatternList(_patterns([layer], "protect"))
            for base in (folder, *(root for root in self.roots if not contains(folder, root))):
                self._add(Scope(base, *lists, liftable=False))
        own_lists = self._own_patterns(own), self._own_patterns(pinned)
        if own_lists[0].patterns or own_lists[1].patterns:
            self._add(Scope("/", *own_lists, liftable=False))
        self._top = Place(self, "/", "", None)
        self._top._enter()
        self._last_way = [self._top]  # from the top to the folder that was last looked up
        self._folders: dict[str, Place] = {}

    def _add(self, scope: Scope) -> None:
        self.scopes.setdefault(scope.base, []).append(scope)

    def _own_patterns(self, paths: Iterable[str]) -> PatternList:
        return PatternList(
            Pattern(_literal(path, "/"), OWN_FILES, Origin.OWN_FILES)
            for path in paths
            if any(contains(root, path) or contains(path, root) for root in (*self.roots, *self.files))
        )

    def place(self, path: str, is_folder: bool) -> Place:
        if path == "/":
            return self._top
        folder, _, name = path.rpartition("/")
        parent = self._folders.get(folder)
        if parent is None:
            parent = self._walk_to(folder)
            if len(self._folders) >= _CACHED_PLACES:
                self._folders.clear()
            if len(folder) <= _CACHED_PATH_LENGTH:
                self._folders[folder] = parent
        return parent.child(name, is_folder or path in self.roots)

    def _walk_to(self, folder: str) -> Place:
        """From where the last way parts from this one, so that a deep tree does not cost its square."""
        way = self._last_way[: folder.count("/") + 1]
        while len(way) > 1 and not contains(way[-1].path, folder):
            way.pop()
        for name in folder[len(way[-1].path.rstrip("/")) :].split("/")[1:]:
            way.append(way[-1].child(name, True))
        self._last_way = way
        return way[-1]

    def is_work_tree(self, folder: str) -> bool:
        """Whether git is run there. At a root it is, with or without a repository."""
        return folder in self.roots or folder in self.pointed.work_trees

    def root_within(self, path: str) -> Root | None:
        """A root that is `path` or lies below it."""
        return self._above_roots.get(fold(path))

    @property
    def patterns(self) -> list[Pattern]:
        scopes = (scope for starting in self.scopes.values() for scope in starting)
        return [pattern for scope in scopes for pattern in (*scope.deny.patterns, *scope.protect.patterns)]

    @cached_property
    def clues(self) -> Clues:
        """A regular file whose path holds none of these is an ordinary one, for commands too."""
        files = (Pattern(_literal(path, "/"), "") for path in self.files)
        return Clues([*self.patterns, Pattern("HEAD", ""), *files])

    def deny_clues(self) -> Clues:
        """A path below the project that holds none of these is not denied."""
        scopes = [scope for starting in self.scopes.values() for scope in starting]
        patterns = [pattern for scope in scopes for pattern in scope.deny.patterns]
        outer = [
            pattern
            for scope in scopes
            if scope.base != self.project and contains(scope.base, self.project)
            for pattern in scope.deny.patterns
            if not pattern.any_folder
        ]
        # A rule that starts above the project may find its telling part in the project's own path.
        if self.place(self.project, True).denied or (outer and Clues(outer).found_in(fold(self.project))):
            return Clues([Pattern("*", "")])
        return Clues(patterns)


def _patterns(layers: Iterable[Layer], key: str) -> list[Pattern]:
    return [
        Pattern(line, layer.source, _origin(layer, line))
        for layer in layers
        for line in getattr(layer.policy, key)
    ]


def _origin(layer: Layer, line: str) -> Origin:
    if not layer.is_built_in:
        return Origin.USER
    return Origin.GIT if line == ".git" else Origin.BUILT_IN


def _pointed_patterns(pointed: Pointed, root: str) -> tuple[list[Pattern], list[Pattern]]:
    """Those for plain folders, whose "!" lines must come before every other rule, and the rest."""

    def pattern(path: str, via: str, form: str = "{}", origin: Origin = Origin.POINTED) -> list[Pattern]:
        if path == root or not contains(root, path):
            return []
        return [Pattern(form.format(_literal(path, root)), f"{defaults.SOURCE}, reached from {via}", origin)]

    folders, targets = [], []
    for path, via in pointed.plain_folders.items():
        if ".git" not in path.split("/"):  # where git's own rules hold
            folders += pattern(path, via) + pattern(path, via, "!{}/")
            targets += pattern(f"{path}/HEAD", via)
    for path in sorted(pointed.git_folders):
        if path == root:
            targets += pattern(f"{root}/*", "git's folder", "/*", Origin.GIT)
        elif ".git" not in path.split("/"):
            via = "a git remote" if path in pointed.bare_remotes else ".git"
            targets += pattern(path, via, origin=Origin.GIT)
    for path, via in pointed.protected.items():
        targets += pattern(path, via)
    return folders, targets


def _literal(path: str, base: str) -> str:
    return globs.escape(path[len(base.rstrip("/")) :])
