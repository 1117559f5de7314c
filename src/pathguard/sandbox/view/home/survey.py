"""From the table to this machine's home view."""

import os

from pathguard.base.links import stays_out_of
from pathguard.base.paths import contains, innermost, upward
from pathguard.sandbox.view.home import accounts, settings, table, variables
from pathguard.sandbox.view.home.copies import Copies
from pathguard.sandbox.view.home.git import GitSieve
from pathguard.sandbox.view.home.logins import Logins
from pathguard.sandbox.view.home.memo import Disk
from pathguard.sandbox.view.home.model import AgentHome, Home, Situation
from pathguard.sandbox.view.home.places import Paths, Places, variable_of
from pathguard.sandbox.view.home.showing import Showing
from pathguard.sandbox.view.home.table import Tool
from pathguard.sandbox.view.home.toolchains import Programs
from pathguard.sandbox.view.standins import StandIn

_SPARE_HOME = "/run/home"
_SPARE_CACHES = "/var/cache/pathguard"


def survey(situation: Situation, disk: Disk) -> Home:
    for module in (table, settings, accounts):
        disk.depend_on_contents(module.__file__ or "")
    return _Survey(situation, disk).run()


class _Survey:
    def __init__(self, situation: Situation, disk: Disk) -> None:
        self._situation = situation
        self._disk = disk
        self._agent_home = situation.agent_home or AgentHome("", {}, [], [], [], {})
        self._tools = [
            *table.TOOLS.values(),
            Tool(tuple(situation.toolchains), caches=tuple(situation.caches)),
        ]
        self._showing = Showing(situation, disk)
        self._variables = variables.carried(situation.host, situation.home)
        home = _SPARE_HOME if self._showing.home in ("/", "/tmp") else situation.home
        self._inside = Places(home, self._variables | situation.given)
        self._paths = Paths(
            Places(situation.home, situation.host), self._inside, situation.project, disk.names_in
        )
        self._copies = Copies(situation, disk, self._paths, self._showing)

    def run(self) -> Home:
        """Settings come first, since they can move a cache and name a toolchain."""
        showing, situation, copies = self._showing, self._situation, self._copies
        showing.real(situation.home)
        self._leave_roots_alone()
        git = GitSieve(situation.git, self._disk, has_ssh_agent=situation.ssh_agent)
        git_system = copies.add_git(git)
        self._copy_settings()
        self._add_caches()
        secrets = self._secrets_in(self._add_toolchains(git))
        mounted = [showing.home, *showing.kept, *showing.caches, *showing.toolchains]
        files = [
            file for file in copies.files.values() if not any(contains(file.path, each) for each in mounted)
        ]
        files += accounts.system_lists(self._disk)
        fixed = {"HOME": self._inside.home, "XDG_CACHE_HOME": self._inside.of("$XDG_CACHE_HOME") or ""}
        return Home(
            os.path.realpath(self._inside.home),
            self._variables | situation.given | fixed,
            showing.toolchains,
            list(showing.kept.values()),
            list(showing.caches.values()),
            {link: target for link, target in showing.links.items() if not showing.shows(link)},
            [file for file in files if not showing.shows(file.path)],
            [file for file in files if showing.shows(file.path)],
            secrets,
            git_system,
            copies.git_file("core.excludesfile", "ignore"),
            copies.git_file("core.attributesfile", "attributes"),
            git.leaves_unsigned,
            copies.with_logins,
            self._root_files(git),
        )

    def _root_files(self, git: GitSieve) -> list[str]:
        """None that a command can write, or it could vouch for any server."""
        by_variable = (self._situation.host.get(name, "") for name in table.CERTIFICATE_VARIABLES)
        named = (
            *by_variable,
            *self._copies.named_paths,
            *variables.named_paths(self._variables),
            *git.named_paths(),
        )
        safe = (
            path for path in named if os.path.isabs(path) and stays_out_of(self._situation.untrusted, path)
        )
        return list(dict.fromkeys(os.path.realpath(path) for path in safe if os.path.isfile(path)))

    def _leave_roots_alone(self) -> None:
        """A root that holds the home, or is read-only, is no place for a command's caches."""
        situation = self._situation
        roots = [
            *situation.read_only,
            *(root for root in situation.roots if contains(root, self._showing.home)),
        ]
        for template in (template for tool in self._tools for template in tool.kept):
            path, variable = self._inside.of(template), variable_of(template)
            is_free = variable and variable not in situation.given
            if path and is_free and innermost(roots, os.path.realpath(path)):
                self._inside.moved[variable] = spare = f"{_SPARE_CACHES}/{variable.lower()}"
                others = {name: value for name, value in self._variables.items() if name.upper() != variable}
                self._variables = others | {variable: spare}

    def _copy_settings(self) -> None:
        for kind in (kind for tool in self._tools for kind in tool.settings):
            for source, inside in (pair for template in kind.paths for pair in self._paths.pairs(template)):
                self._copies.add(source, inside, kind)
        if self._situation.has_network:
            self._copies.add_ssh()
        self._pin_pnpms_store()

    def _pin_pnpms_store(self) -> None:
        """pnpm would try a hard link from the project, and on failing pick another store than outside."""
        if on_own_disk := self._pnpms_store_on_the_projects_disk():
            self._paths.move("PNPM_CONFIG_STORE_DIR", on_own_disk)
        store = self._variables["pnpm_config_store_dir"] = self._inside.of("$PNPM_CONFIG_STORE_DIR") or ""
        if self._disk.exists(f"{self._situation.project}/package.json"):
            self._copies.put("$XDG_CONFIG_HOME/pnpm/rc", StandIn("", os.fsencode(f"store-dir={store}\n")))

    def _pnpms_store_on_the_projects_disk(self) -> str | None:
        """For a project on another disk than the home, pnpm keeps a store at that disk's top."""
        project, home = self._situation.project, self._showing.home
        if not self._disk.exists(home):
            return None
        for folder in reversed(upward(project)[1:]):
            store = os.path.join(folder, ".pnpm-store")
            if (
                self._disk.is_folder(store)
                and os.stat(store).st_dev == os.stat(project).st_dev != os.stat(home).st_dev
            ):
                return store
        return None

    def _add_caches(self) -> None:
        for path, place in self._agent_home.folders.items():
            self._showing.keep(path, "", place)
        for template in (template for tool in self._tools for template in tool.kept):
            if inside := self._inside.of(template):
                self._showing.keep(inside, variable_of(template))
        for template in (template for tool in self._tools for template in tool.caches):
            is_moved = self._paths.is_moved(template) or template in self._situation.caches
            for on_host, inside in self._paths.pairs(template):
                self._showing.add_cache(on_host, inside, variable_of(template), is_moved=is_moved)

    def _add_toolchains(self, git: GitSieve) -> list[str]:
        showing, host = self._showing, self._situation.host
        programs = Programs(self._disk, showing.home, showing.avoided, showing.too_wide)
        usual = dict(
            pair for tool in self._tools for each in tool.toolchains for pair in self._paths.pairs(each)
        )
        shown = showing.add_toolchains(
            [
                *usual,
                *self._agent_home.shown,
                *self._copies.named_paths,
                *variables.named_paths(self._variables),
                os.path.dirname(os.path.dirname(host.get("CONDA_EXE", ""))),
                *programs.on_path(host.get("PATH", "").split(":")),
                *programs.base_interpreter(host.get("VIRTUAL_ENV", "")),
                *git.named_paths(),
                *(
                    path
                    for program in (*git.programs(), *self._agent_home.programs)
                    for path in programs.program(program)
                ),
                *(path for folder in self._situation.hooks for path in programs.hooks_in(folder)),
            ]
        )
        for path, inside in usual.items():
            if inside != path and os.path.realpath(path) in shown:
                showing.links[inside] = path
        return shown

    def _secrets_in(self, toolchains: list[str]) -> list[str]:
        logins, before = Logins(self._disk, self._paths, self._copies), set(self._copies.files)
        for top in dict.fromkeys(toolchains):
            logins.search_toolchain(top)
        for cache in self._showing.moved_caches:
            logins.search(cache.source)
        logins.search_table()
        self._copies.files |= {file.path: file for file in self._agent_home.covers}
        # These were found where the host has them, and count only if that is shown.
        found = {path: self._copies.files.pop(path) for path in self._copies.files.keys() - before}
        for path, file in found.items():
            self._copies.files |= {each: file._replace(path=each) for each in self._showing.places_of(path)}
        own = filter(self._disk.exists, self._situation.own)
        return sorted({each for path in (*logins.masked, *own) for each in self._showing.places_of(path)})
