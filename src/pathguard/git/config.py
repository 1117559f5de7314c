"""Git's settings, as git itself reads them."""

import codecs
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pathguard.base.ctimes import stamp_of
from pathguard.base.locations import xdg_folder
from pathguard.base.settings_files import read_or_empty
from pathguard.git.program import Git, user_variables

_DEEPEST_INCLUDE = 10  # git's own limit
_REMEMBERED_FILES = 4096


class Setting(NamedTuple):
    name: str  # "section.key" or "section.subsection.key", with section and key in lower case
    value: str


class Config(NamedTuple):
    settings: list[Setting]
    is_valid: bool  # if not, these are the settings above the fault, and git stops there too


def included_file(setting: Setting, config_file: str) -> str | None:
    """The file that `setting` includes, whatever its condition: the condition may come true later."""
    if setting.name.startswith(("include.", "includeif.")) and setting.name.endswith(".path"):
        return os.path.join(os.path.dirname(config_file), os.path.expanduser(setting.value))
    return None


def last_value(settings: Iterable[Setting], name: str) -> str | None:
    return dict(settings).get(name)


def settings_in(listing: str) -> list[Setting]:
    """From the output of `git config --null --list`."""
    return [_setting(item) for item in listing.split("\0")[:-1]]


def _setting(item: str) -> Setting:
    name, has_value, value = item.partition("\n")
    return Setting(name, value if has_value else "true")


def as_text(settings: Iterable[Setting]) -> bytes:
    """A config file that holds them."""
    lines = []
    for name, value in settings:
        section, _, rest = name.partition(".")
        subsection, has_subsection, key = rest.rpartition(".")
        header = f"{section} {_in_quotes(subsection)}" if has_subsection else section
        lines.append(f"[{header}]\n\t{key} = {_in_quotes(value)}\n")
    return os.fsencode("".join(lines))


def _in_quotes(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


class Configs:
    """Reads config files through git, which is asked once about any given bytes."""

    def __init__(self, git: Git) -> None:
        self.git = git
        self._parsed: dict[bytes, Config] = {}
        self._user: tuple[object, dict[str, list[Setting]]] = None, {}

    def parse(self, contents: Sequence[bytes]) -> list[Config]:
        """One git reads them all, with a setting of an unguessable name to mark the end of each."""
        known = self._parsed if len(self._parsed) < _REMEMBERED_FILES else {}
        known[b""] = Config([], True)
        mark = f"end{os.urandom(8).hex()}"
        while pending := [data for data in dict.fromkeys(contents) if data not in known]:
            # After a file's last CR, a bare LF would make a line's end of what git alone rejects.
            end = f"\r\n\n[{mark}]\n{mark}\n".encode()
            # The first LF keeps git from skipping a second byte order mark.
            joined = b"\n" + b"".join(data.removeprefix(codecs.BOM_UTF8) + end for data in pending)
            listing = self.git.ask("config", "--file", "-", "--no-includes", "--null", "--list", stdin=joined)
            *whole, cut_short = listing.output.split(f"{mark}.{mark}\0")
            for data, part in zip(pending, whole, strict=False):
                known[data] = Config(settings_in(part), True)
            if len(whole) < len(pending):
                known[pending[len(whole)]] = Config(settings_in(cut_short), False)
        self._parsed = known
        return [known[data] for data in contents]

    def read(self, paths: Iterable[str]) -> dict[str, list[Setting]]:
        """The settings of each of these files, and of each file that they include."""
        found: dict[str, list[Setting]] = {}
        pending = list(paths)
        for _ in range(1 + _DEEPEST_INCLUDE):
            configs = self.parse([read_or_empty(path) for path in pending])
            found |= {path: config.settings for path, config in zip(pending, configs, strict=True)}
            included = (included_file(setting, path) for path in pending for setting in found[path])
            pending = [path for path in dict.fromkeys(included) if path and path not in found]
        return found

    def of_user(self) -> dict[str, list[Setting]]:
        """The settings that hold in every repository, by file. Those from variables are under ""."""
        stamps, found = self._user
        if stamps != _stamps(found):
            found = {path: [] for path in _usual_files()}
            stamps = _stamps(found)
            listing = self.git.ask("config", "--no-includes", "--show-origin", "--null", "--list")
            items = listing.output.split("\0")[:-1]
            for origin, item in zip(items[::2], items[1::2], strict=True):
                path = origin.removeprefix("file:") if origin.startswith("file:") else ""
                found.setdefault(path, []).append(_setting(item))
            self._user = _stamps(found) | stamps, found
        included = (included_file(setting, path) for path in found for setting in found[path])
        return found | self.read(path for path in included if path and path not in found)


def _usual_files() -> list[str]:
    """Git lists only the files that exist, and these may be made at any time."""
    own = [os.path.join(xdg_folder("XDG_CONFIG_HOME", "~/.config"), "git/config"), "~/.gitconfig"]
    system, chosen = os.environ.get("GIT_CONFIG_SYSTEM"), os.environ.get("GIT_CONFIG_GLOBAL")
    paths = map(os.path.expanduser, [system or "/etc/gitconfig", *([chosen] if chosen else own)])
    return [path for path in paths if os.path.isabs(path)]


def _stamps(files: Iterable[str]) -> dict[str, object]:
    return {path: stamp_of(path) for path in files} | {"": user_variables()}
