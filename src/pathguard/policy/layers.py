"""Gathering a project's layers: built-in, the user's file, the project's file, the grants, the caller's."""

import errno
import os
import stat
from typing import Any, NamedTuple

from pathguard.base.display import printable, quoted
from pathguard.base.errors import PolicyError
from pathguard.base.locations import config_file
from pathguard.base.paths import upward
from pathguard.base.settings_files import read_settings_file
from pathguard.policy import defaults, files, globs, grants, trust, values
from pathguard.policy.model import Policy, dotted, from_settings, settings

# The keys that only ever grant. An untrusted file loses these, and its "!" lines.
_WIDENING_KEYS = (
    "read", "write", "env", "set", "dotenv", "sockets", "devices", "toolchains", "caches", "broker",
    "hosts", "host_ports", "publish", "ssh_agent", "secrets",
)  # fmt: skip
_PATTERN_KEYS = ("deny", "protect")


class Layer(NamedTuple):
    source: str
    policy: Policy
    is_built_in: bool = False


class Root(NamedTuple):
    path: str  # canonical
    writable: bool
    source: str


class Layers(NamedTuple):
    project: str
    stack: list[Layer]  # a later layer's patterns override an earlier one's
    above: dict[str, Layer]  # by folder: the policy files above the project, which only tighten
    roots: list[Root]  # the project first
    notices: list[str]
    caller: Layer | None = None  # the flags or the Policy, which is also the last of the stack
    files: tuple[Root, ...] = ()  # granted one by one
    spellings: tuple[str, ...] = ()  # of the roots and files, as the user gave them
    grants_file: str | None = None

    @property
    def every(self) -> list[Layer]:
        return [*self.above.values(), *self.stack]

    def listed(self, key: str) -> list[Any]:
        return [item for layer in self.stack for item in getattr(layer.policy, key)]

    @property
    def secrets(self) -> dict[str, list[str]]:
        """Each name, with the hosts that any layer gives it."""
        found: dict[str, list[str]] = {}
        for name, hosts in self.listed("secrets"):
            found.setdefault(name, []).extend(hosts)
        return found

    @property
    def hosts(self) -> list[str]:
        return [*self.listed("hosts"), *(host for rule in self.listed("secrets") for host in rule.hosts)]

    @property
    def wants_broker(self) -> bool:
        return all(layer.policy.broker for layer in self.stack)

    @property
    def wants_host_caches(self) -> bool:
        return all(layer.policy.host_caches for layer in self.every)

    def with_current_grants(self) -> "Layers":
        """The roots stay as they were, since their descriptors are held."""
        if self.grants_file is None:
            return self
        policy = grants.in_effect(self.grants_file, [])
        stack = [
            each._replace(policy=policy) if each.source == grants.SOURCE else each for each in self.stack
        ]
        return self._replace(stack=stack)

    def limit(self, key: str) -> Any:
        """The caller's value for a limit, or else the lowest that any file sets, or else None."""
        if self.caller and (value := getattr(self.caller.policy, key)):
            return value
        return min(filter(None, (getattr(layer.policy, key) for layer in self.every)), default=None)


class ProjectFile(NamedTuple):
    path: str
    data: bytes
    policy: Policy

    @property
    def roots(self) -> dict[str, str]:
        folder = os.path.dirname(self.path)
        return {given: _resolve_root(given, folder) for given in (*self.policy.read, *self.policy.write)}

    @property
    def widenings(self) -> dict[str, tuple[object, ...]]:
        """What takes effect only once the file is trusted, by key."""
        given = settings(self.policy)
        found = {key: values.items(given[key]) for key in _WIDENING_KEYS if key in given}
        for key in _PATTERN_KEYS:
            found[key] = tuple(line for line in getattr(self.policy, key) if line.startswith("!"))
        return {key: entries for key, entries in found.items() if entries}

    def without(self, left_out: dict[str, tuple[object, ...]]) -> Policy:
        kept = settings(self.policy)
        for key, entries in left_out.items():
            if rest := [entry for entry in values.items(kept.pop(key)) if entry not in entries]:
                kept[key] = rest
        return from_settings(kept)


def read_project_file(folder: str) -> ProjectFile | None:
    path = os.path.join(folder, defaults.PROJECT_FILE)
    data = read_settings_file(path)
    return None if data is None else ProjectFile(path, data, files.parse(data, path))


def canonical_project(root: str | os.PathLike[str]) -> str:
    given = os.fsdecode(root)
    path = os.path.expanduser(given)
    try:
        if not stat.S_ISDIR(os.stat(path).st_mode):
            raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
    except OSError as error:
        raise OSError(error.errno, f"Cannot use the project root ({error.strerror})", given) from None
    return os.path.realpath(path)


def gather(root: str | os.PathLike[str], extra: Layer | None = None, *, load: bool = True) -> Layers:
    project = canonical_project(root)
    stack = [Layer(defaults.SOURCE, Policy(deny=defaults.DENY, protect=defaults.PROTECT), is_built_in=True)]
    above: dict[str, Layer] = {}
    notices: list[str] = []
    grants_file = grants.file_for(project) if load else None
    if grants_file:
        stack += _user_layer()
        for folder in upward(project):
            if (file := read_project_file(folder)) is None:
                continue
            layer = _admit(file, notices, is_above=folder != project)
            if folder == project:
                stack.append(layer)
            else:
                above[folder] = layer
        stack.append(Layer(grants.SOURCE, grants.in_effect(grants_file, notices)))
    if extra is not None:
        stack.append(extra)
    layers = Layers(project, stack, above, [], notices, extra, grants_file=grants_file)
    notices += _absolute_patterns(layers) + _malformed_patterns(layers)
    return _with_roots(layers, os.path.abspath(os.path.expanduser(os.fsdecode(root))))


def _user_layer() -> list[Layer]:
    path = config_file()
    data = read_settings_file(path)
    if data is None:
        return []
    policy = files.parse(data, path)
    for key in ("read", "write", "sockets", "devices"):
        for given in getattr(policy, key):
            # Relative to the project, a cloned repository could aim it anywhere with a link.
            if not os.path.isabs(os.path.expanduser(given)) and not (key == "sockets" and given[0] == "$"):
                where = f"{printable(path)}: {dotted(key)}"
                raise PolicyError(f"{where}: {quoted(given)} must start with / or ~/ in this file")
    return [Layer(path, policy)]


def _admit(file: ProjectFile, notices: list[str], *, is_above: bool) -> Layer:
    """The part of a project's file that takes effect."""
    left_out = file.widenings
    if left_out:
        why = trust.doubt(file.path, file.data, file.roots)
        cure = " Read it, then run `pathguard trust` in its folder."
        if why is None:
            # A trusted "!" line above the root may stay, since it reaches only its own file's lines.
            left_out = {key: left_out[key] for key in _WIDENING_KEYS if is_above and key in left_out}
        if is_above and not left_out.keys() & _PATTERN_KEYS:
            why, cure = "lies above the project", ""
        if left_out:
            notices.append(f"{file.path} {why}, so it only tightens. Left out: {spell(left_out)}.{cure}")
    return Layer(file.path, file.without(left_out))


def spell(entries: dict[str, tuple[object, ...]]) -> str:
    return "; ".join(f"{dotted(key)} {', '.join(map(_word, found))}" for key, found in entries.items())


def _word(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _absolute_patterns(layers: Layers) -> list[str]:
    """Warn of a full path used as a pattern, which starts at the root and so misses its file."""
    start = layers.project + "/"
    return [
        f"{layer.source}: the pattern {quoted(line)} starts at the project root, not at /; "
        f"did you mean {quoted(line[len(start) - 1 :])}?"
        for layer in layers.stack
        for line in (*layer.policy.deny, *layer.policy.protect)
        if line.startswith(start) and not os.path.isdir(layers.project + start)
    ]


def _malformed_patterns(layers: Layers) -> list[str]:
    """These are no error, because stored policy files may hold them."""
    return [
        f"{layer.source}: the pattern {quoted(line)} matches nothing; "
        "write a class in lower case, as in [[:alpha:]]"
        for layer in layers.every
        for line in (*layer.policy.deny, *layer.policy.protect)
        if globs.has_malformed_class(line)
    ]


def _resolve_root(given: str, folder: str) -> str:
    return os.path.realpath(os.path.join(folder, os.path.expanduser(given)))


def _with_roots(layers: Layers, project_as_given: str) -> Layers:
    roots = {layers.project: Root(layers.project, True, "the project")}
    spellings, single_files = [project_as_given], set()
    for key in ("write", "read"):  # a folder that is listed both ways is read-only
        for source, policy, _ in layers.stack:
            for given in getattr(policy, key):
                path = _resolve_root(given, layers.project)
                if os.path.isfile(path):
                    single_files.add(path)
                elif not os.path.isdir(path):
                    raise PolicyError(f"{printable(source)}: files.{key}: {_why_no_root(given, path)}")
                spellings.append(os.path.join(layers.project, os.path.expanduser(given)))
                # A user-wide read root must not make that folder read-only when it is the project itself.
                if path != layers.project:
                    roots[path] = Root(path, key == "write", source)
    read_only_by = next((layer.source for layer in layers.every if layer.policy.read_only), None)
    found = [
        Root(root.path, False, f"read_only in {read_only_by}") if read_only_by and root.writable else root
        for root in roots.values()
    ]
    return layers._replace(
        roots=[root for root in found if root.path not in single_files],
        files=tuple(root for root in found if root.path in single_files),
        spellings=tuple(spellings),
    )


def _why_no_root(given: str, path: str) -> str:
    if os.path.exists(path):
        hint = "process.sockets or process.devices takes a socket or a device"
    else:
        hint = f"looked for {printable(path)}"
    return f"{quoted(given)} is not a folder or a regular file ({hint})"
