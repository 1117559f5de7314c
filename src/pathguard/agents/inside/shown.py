"""The user's instructions, skills, plugins and scripts: what to show, and what to cover in there."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from pathguard.agents.inside import documents
from pathguard.agents.inside.documents import Document, Value
from pathguard.agents.inside.settings import Loaded
from pathguard.base.locations import home_folder
from pathguard.base.paths import contains, innermost, upward
from pathguard.base.settings_files import read_or_empty
from pathguard.policy import defaults
from pathguard.sandbox.view.home.redaction import clean_addresses
from pathguard.sandbox.view.home.settings import expand
from pathguard.sandbox.view.home.showing import too_wide_to_show
from pathguard.sandbox.view.standins import StandIn

_SHELL_SCRIPTS = (".sh", ".bash")
_SCRIPTS = (*_SHELL_SCRIPTS, ".py", ".js", ".mjs", ".cjs", ".ts", ".rb")
_RUNNING_SOMETHING = ("command", "args", "notify", "plugin")
_STARTING_IN_A_PACKAGE = ("--directory", "--project")
_MARKING_A_PACKAGE = ("package.json", "pyproject.toml", "requirements.txt")
_LEVELS_TO_A_PACKAGE = 3
_PLUGINS_SETTINGS = (".mcp.json", "gemini-extension.json")
_INSTALLED = r"/(plugins/(cache|marketplaces)|extensions/[^/]+)/"
_NOT_SEARCHED = {*defaults.DEPENDENCY_TREES, "__pycache__"}
_IN_NO_PATH = "[\0\ud800-\udfff]"  # JSON can spell these
_SECRET_FILE = rf"\.env(\.(?!.*({'|'.join(defaults.TEMPLATES)})$).+)?"


class Shown:
    """`conceal` is for a plugin's settings. `avoided` are the roots, and `own` the agent's folders."""

    def __init__(
        self, conceal: Callable[[Document], Document], avoided: list[str], own: Iterable[str]
    ) -> None:
        self._conceal = conceal
        self._avoided = avoided
        self._too_wide = [*too_wide_to_show(home_folder(), avoided), *map(os.path.realpath, own)]
        self._searched: set[str] = set()
        self.paths: list[str] = []  # as they are spelt
        self.links: list[str] = []  # in those, whether or not what they lead to is shown
        self.programs: list[str] = []
        self.covers: list[StandIn] = []

    def add(self, path: str) -> None:
        real = os.path.realpath(path)
        if (
            path in self.paths
            or not os.path.exists(real)
            or any(contains(real, wide) for wide in self._too_wide)
        ):
            return
        if any(map(_is_secret, real.split("/"))):
            return
        self.paths.append(path)
        if os.path.isdir(real):
            self._search(real)
        elif path.endswith(".md"):
            for name in re.findall(r"(?:^|\s)@([^\s\0]+\.md)\b", os.fsdecode(read_or_empty(real))):
                self._add_import(real, os.path.normpath(os.path.join(os.path.dirname(path), expand(name))))

    def _add_import(self, importer: str, path: str) -> None:
        if not innermost(self._avoided, importer):  # whoever can write the project would choose
            self.add(path)

    def add_named_in(self, settings: Loaded) -> None:
        file, source, document = settings
        texts = [(route, text) for route, text in _texts(document) if not re.search(_IN_NO_PATH, text)]
        for route, text in texts:
            named = re.findall(r"\{file:(.+?\.(?:md|txt))\}", text) if "prompt" in route else []
            for name in [text] if re.fullmatch(file.paths, route) else named:
                path = os.path.normpath(os.path.join(os.path.dirname(source), expand(name)))
                if os.path.isabs(path) and not innermost(self._avoided, path):
                    self.add(path)
        for words in _commands(texts):
            for before, word in zip(["", *words], words, strict=False):
                self._add_word(expand(word.removeprefix("file://")), before)

    def _add_word(self, path: str, before: str) -> None:
        if path[:1] != "/" or innermost(self._avoided, path):
            return
        if before in _STARTING_IN_A_PACKAGE and self._is_a_package(path):
            self.add(path)
        elif os.path.isfile(path) and path.endswith(_SCRIPTS):
            self.add(path)
            self._add_package_of(os.path.realpath(path))
        if os.path.isfile(path) and os.access(path, os.X_OK):
            self.add(path)
            self.programs.append(path)

    def _add_package_of(self, script: str) -> None:
        """Without one, the scripts of its kind beside it, which it may import."""
        folder, kind = os.path.dirname(script), os.path.splitext(script)[1]
        above = upward(folder)[: 0 if kind in _SHELL_SCRIPTS else _LEVELS_TO_A_PACKAGE]
        if package := next(filter(self._is_a_package, above), None):
            self.add(package)
        elif folder not in self._too_wide and not innermost(self._avoided, folder):
            for name in sorted(name for name in os.listdir(folder) if name.endswith(kind)):
                self.add(f"{folder}/{name}")

    def _is_a_package(self, folder: str) -> bool:
        """A program's settings folder is none, though it may have a package.json."""
        parent, name = os.path.split(folder)
        is_settings = name.startswith(".") or (parent in self._too_wide and parent != home_folder())
        if is_settings or any(contains(folder, wide) for wide in self._too_wide):
            return False
        return any(os.path.isfile(f"{folder}/{mark}") for mark in _MARKING_A_PACKAGE)

    def _search(self, folder: str) -> None:
        if folder in self._searched:
            return
        self._searched.add(folder)
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            return
        for entry in entries:
            if entry.is_symlink():
                self._add_link(entry.path)
            elif _is_secret(entry.name):
                self.covers.append(StandIn(entry.path, b""))
            elif entry.name == ".git":
                self._cover(
                    f"{entry.path}/config", lambda data: os.fsencode(clean_addresses(os.fsdecode(data)))
                )
            elif entry.is_dir() and entry.name not in _NOT_SEARCHED:
                self._search(entry.path)
            elif entry.name in _PLUGINS_SETTINGS:
                self._cover(entry.path, self._without_credentials)

    def _add_link(self, link: str) -> None:
        """Not one that was installed or lies in the project, or its author would choose what is shown."""
        self.links.append(link)
        clones = (
            folder
            for folder in upward(link)
            if folder in self._searched and os.path.lexists(f"{folder}/.git")
        )
        is_anothers = any(clones) or re.search(_INSTALLED, link) or innermost(self._avoided, link)
        if not is_anothers and not _is_secret(os.path.basename(link)):
            self.add(link)

    def _cover(self, path: str, clean: Callable[[bytes], bytes]) -> None:
        if (cleaned := clean(data := read_or_empty(path))) != data:
            self.covers.append(StandIn(path, cleaned))

    def _without_credentials(self, data: bytes) -> bytes:
        try:
            document = documents.parse("", data)
        except documents.Malformed:
            return b""
        return data if (concealed := self._conceal(document)) == document else documents.dump("", concealed)


def _is_secret(name: str) -> bool:
    is_hidden_or_a_file = "." in name or name.startswith("id_")  # a skill may well be named "credentials"
    return (name in defaults.CREDENTIAL_NAMES and is_hidden_or_a_file) or (
        name.startswith(".env") and bool(re.fullmatch(_SECRET_FILE, name))
    )


def _texts(value: Value, route: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield route, value
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _texts(each, documents.joined(route, key))
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each, route)


def _commands(texts: Iterable[tuple[str, str]]) -> Iterable[list[str]]:
    """The words of what hooks, status lines and MCP servers run."""
    found: dict[str, list[str]] = {}
    for route, text in texts:
        if route.rpartition(".")[2] in _RUNNING_SOMETHING:
            words = [text]
            with suppress(ValueError):
                words = words if os.path.exists(text) else shlex.split(text)
            found.setdefault(route, []).extend(words)
    return found.values()
