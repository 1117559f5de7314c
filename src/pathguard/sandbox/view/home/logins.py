"""The credentials that lie in toolchains and caches."""

import os
import re
from collections.abc import Iterator

from pathguard.base.display import quoted
from pathguard.base.settings_files import read_or_empty
from pathguard.policy import defaults
from pathguard.sandbox.view.home import table
from pathguard.sandbox.view.home.copies import Copies
from pathguard.sandbox.view.home.memo import Disk
from pathguard.sandbox.view.home.places import Paths, matching
from pathguard.sandbox.view.home.redaction import clean_addresses
from pathguard.sandbox.view.standins import Remark, StandIn, When

# Where version managers keep each installation, below their own folder.
_INSTALLATIONS = (
    "", "envs/*", "versions/*", "versions/node/*", "installs/*/*", "node-versions/*/installation",
    "tools/image/*/*",
)  # fmt: skip
# Version managers and their plugins are installed by cloning, perhaps from an address with a login.
_CLONES = (".git/config", "plugins/*/.git/config")
# Where people set an environment's variables, and what each holds when there are none.
_ACTIVATION = {
    "bin/preactivate": b"",
    "bin/postactivate": b"",
    "conda-meta/state": b"{}",
    "etc/conda/activate.d/env_vars.sh": b"",
}


class Logins:
    """Each is masked, or gets a copy without the login if its tool needs the rest."""

    def __init__(self, disk: Disk, paths: Paths, copies: Copies) -> None:
        self._disk = disk
        self._paths = paths
        self._copies = copies
        self.masked: set[str] = set()

    def search_toolchain(self, top: str) -> None:
        names = self._disk.names_in(top)
        for pattern in (each for each in _INSTALLATIONS if not each or each.partition("/")[0] in names):
            for installation in matching(top, pattern, self._disk.names_in):
                self.search(installation)
        for pattern in (each for each in _CLONES if each.partition("/")[0] in names):
            for config in matching(top, pattern, self._disk.names_in):
                self._clean_clone(os.path.realpath(config))

    def search_table(self) -> None:
        for tool in table.TOOLS.values():
            for path in self._existing(tool.environments):
                self.search(path)
            self.masked.update(self._existing(tool.hidden))
            for path in self._existing(tool.clones):
                self._clean_clone(path)

    def _clean_clone(self, config: str) -> None:
        self._disk.depend_on_contents(config)
        if (cleaned := clean_addresses(text := os.fsdecode(read_or_empty(config)))) != text:
            self._copies.files[config] = StandIn(config, os.fsencode(cleaned), is_for_git=True)

    def _existing(self, templates: tuple[str, ...]) -> Iterator[str]:
        pairs = (pair for template in templates for pair in self._paths.pairs(template))
        return (os.path.realpath(path) for path, _ in pairs if self._disk.exists(path))

    def search(self, installation: str) -> None:
        top = os.path.realpath(installation)
        names = self._disk.names_in(top)
        in_etc = self._disk.names_in(f"{top}/etc") if "etc" in names else []
        for name in (*names, *(f"etc/{name}" for name in in_etc)):
            if os.path.basename(name) in defaults.CREDENTIAL_NAMES:
                self._hide(
                    os.path.join(os.path.realpath(os.path.dirname(f"{top}/{name}")), os.path.basename(name))
                )
        for name, empty in _ACTIVATION.items() if {"pyvenv.cfg", "conda-meta"} & set(names) else ():
            path = os.path.realpath(f"{top}/{name}")
            if self._disk.depend_on_contents(path) and re.search(rb"(?m)^\s*[^#\s]", read_or_empty(path)):
                message = (
                    f"The command got {quoted(path)} without the variables that it sets. "
                    "The user can give each to `pathguard allow env`."
                )
                self._copies.files[path] = StandIn(path, empty, (Remark(When.ALWAYS, message),))

    def _hide(self, path: str) -> None:
        kind = table.IN_TOOLCHAINS.get(os.path.basename(path))
        if kind and os.path.isfile(path) and not os.path.islink(path):
            self._copies.add(path, path, kind)
        elif path not in self._copies.files:
            self.masked.add(path)
