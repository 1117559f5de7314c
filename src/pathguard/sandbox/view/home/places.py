"""Where the table's paths are, for one set of variables."""

import os
import re
from collections.abc import Mapping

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
