"""Where the table's paths are, for one set of variables."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterator, Mapping

from pathguard.base.paths import upward
from pathguard.sandbox.view.home.table import PLACES


class Places:
    def __init__(self, home: str, variables: Mapping[str, str]) -> None:
        self.home = home
        self.moved = {name.upper(): value for name, value in variables.items() if value}

    def of(self, template: str) -> str | None:
        """None if it depends on a variable that is not set, or that is relative to the working directory."""
        start, slash, rest = template.partition("/")
        if start == "~":
            return os.path.normpath(self.home + slash + rest)
        if not start.startswith("$"):
            return template if template.startswith("/") else None
        value = self.moved.get(start[1:])
        if value and start == "$GOPATH":
            value = value.split(":")[0]
        if value and start.startswith("$XDG_") and not value.startswith("/"):
            value = None  # as the specification says
        folder = self.of(re.sub(r"^\$", "", value) if value else PLACES.get(start[1:], ""))
        return folder and os.path.normpath("/" + folder.lstrip("/") + slash + rest)


class Paths:
    """The table's paths, worked out twice: as the host's variables have them, and as a command's do."""

    def __init__(
        self, host: Places, inside: Places, project: str, names_in: Callable[[str], list[str]]
    ) -> None:
        self.host = host
        self.inside = inside
        self._above = [folder.rstrip("/") for folder in upward(project)[1:]]
        self._names_in = names_in

    def pairs(self, template: str) -> Iterator[tuple[str, str]]:
        """Each path that a template stands for: on the host, and inside."""
        if template.startswith("^"):
            yield from ((folder + template[1:],) * 2 for folder in self._above)
        elif "*" in template:
            top = template.partition("*")[0].rpartition("/")[0]
            for on_host, inside in self.pairs(top):
                for path in matching(on_host, template[len(top) + 1 :], self._names_in):
                    yield path, inside + path[len(on_host) :]
        elif (on_host := self.host.of(template) or "") and (inside := self.inside.of(template) or ""):
            yield on_host, inside

    def move(self, variable: str, value: str) -> None:
        """As a settings file does. A variable that is set wins."""
        for places in (self.host, self.inside):
            places.moved.setdefault(variable, value)

    def is_moved(self, template: str) -> bool:
        start = template.partition("/")[0]
        return start[1:] in self.inside.moved and not start.startswith("$XDG_")


def matching(top: str, pattern: str, names_in: Callable[[str], list[str]]) -> list[str]:
    """Only the folders in which a `*` stands are listed, so what follows the last one may not exist."""
    paths = [top]
    for part in filter(None, pattern.split("/")):
        paths = [
            f"{path}/{name}"
            for path in paths
            for name in (fnmatch.filter(names_in(path), part) if "*" in part else [part])
        ]
    return paths


def variable_of(template: str) -> str:
    return template[1:] if template[1:] in PLACES else ""
