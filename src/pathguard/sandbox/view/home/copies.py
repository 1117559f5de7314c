"""Where each settings file's copy goes."""

import os

from pathguard.base.links import stays_out_of, trail
from pathguard.base.paths import contains, innermost
from pathguard.base.settings_files import read_or_empty
from pathguard.git.config import as_text, last_value
from pathguard.sandbox.view.home import accounts, settings, table
from pathguard.sandbox.view.home.git import GitSieve
from pathguard.sandbox.view.home.memo import Disk
from pathguard.sandbox.view.home.model import Sifted, Situation
from pathguard.sandbox.view.home.places import Paths
from pathguard.sandbox.view.home.showing import Showing
from pathguard.sandbox.view.standins import StandIn

_GITS_SYSTEM_SETTINGS = "/etc/gitconfig"


class Copies:
    def __init__(self, situation: Situation, disk: Disk, paths: Paths, showing: Showing) -> None:
        self._situation = situation
        self._disk = disk
        self._paths = paths
        self._showing = showing
        self.files: dict[str, StandIn] = {}
        self.with_logins: dict[str, Sifted] = {}
        self.named_paths: list[str] = []

    def add(self, source: str, inside: str, kind: table.Settings) -> None:
        if (
            self._disk.depend_on_contents(source)
            and (path := self._place_for(inside))
            and self._is_safe(source)
        ):
            sieve = settings.Sieve(kind, self._situation.given_names)
            self.files[path] = settings.copy_of(source, path, sieve, kind.format)
            if sieve.had_credentials or sieve.left_out:
                storable = kind._replace(moves=dict(kind.moves))
                self.with_logins[path] = Sifted(source, storable, len(self.files[path].content))
            self.named_paths += sieve.named_paths()
            for variable, value in sieve.moves().items():
                self._paths.move(variable, settings.expand(value))

    def add_git(self, git: GitSieve) -> bytes:
        """Returns the settings, if a root shows the user's own file in the copy's place."""
        if git.remarks and self._disk.exists(_GITS_SYSTEM_SETTINGS):  # what applies of it is in the copy
            self.put(_GITS_SYSTEM_SETTINGS, StandIn("", b"", is_for_git=True))
        text = as_text(git.carried)
        return b"" if self.put("~/.gitconfig", StandIn("", text, git.remarks, is_for_git=True)) else text

    def git_file(self, setting: str, usual_name: str) -> bytes:
        usual = self._paths.host.of(f"$XDG_CONFIG_HOME/git/{usual_name}") or ""
        return self._whole(os.path.expanduser(last_value(self._situation.git, setting) or usual))

    def add_ssh(self) -> None:
        config = f"{accounts.account_home() or self._situation.home}/.ssh/config"
        is_in_home = contains(self._showing.home, os.path.realpath(config))
        for source, inside in (*self._paths.pairs(table.SSH.paths[0]), *[(config, config)] * is_in_home):
            self.add(source, inside, table.SSH)
        if hosts := self._whole(f"{self._situation.home}/.ssh/known_hosts"):
            self.put("~/.ssh/known_hosts", StandIn("", hosts))

    def put(self, template: str, file: StandIn) -> bool:
        """Before what the user's own file holds, which then overrides it."""
        self._disk.exists(inside := self._paths.inside.of(template) or "")
        if path := self._place_for(inside):
            own = self.files.get(path, StandIn(path, b""))
            content, remarks = file.content + own.content, file.remarks + own.remarks
            self.files[path] = StandIn(path, content, remarks, file.is_for_git)
        return bool(path)

    def _whole(self, path: str) -> bytes:
        return read_or_empty(path) if self._is_safe(path) and self._disk.depend_on_contents(path) else b""

    def _is_safe(self, source: str) -> bool:
        """A file in a root could be swapped for a link to a secret, which would then be copied in."""
        return os.path.isabs(source) and stays_out_of(self._situation.untrusted, source)

    def _place_for(self, inside: str) -> str | None:
        """None where a root or a grant shows the user's own file. The links that lead there are kept."""
        if path := self._showing.real(inside):
            return path
        for link in trail(inside)[:-1]:
            if innermost(self._showing.avoided, link):
                break
            self._showing.links[link] = os.readlink(link)
        return None
