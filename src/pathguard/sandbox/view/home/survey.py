"""From the table to this machine's home view."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase

from pathguard.base.links import stays_out_of, trail
from pathguard.base.paths import contains, innermost, upward
from pathguard.base.settings_files import read_or_empty
from pathguard.git import layout
from pathguard.git.config import as_text, last_value
from pathguard.sandbox.view.home import accounts, settings, table
from pathguard.sandbox.view.home.git import GitSieve
from pathguard.sandbox.view.home.memo import Disk
from pathguard.sandbox.view.home.model import Home, Situation
from pathguard.sandbox.view.home.places import Places
from pathguard.sandbox.view.home.redaction import clean_addresses, holds_credential
from pathguard.sandbox.view.home.showing import Showing
from pathguard.sandbox.view.home.table import Settings, Tool
from pathguard.sandbox.view.home.toolchains import Programs, credentials_in
from pathguard.sandbox.view.standins import StandIn

_SPARE_HOME = "/run/home"
_SPARE_CACHES = "/var/cache/pathguard"
_GIT_SETTINGS, _GITS_SYSTEM_SETTINGS = "~/.gitconfig", "/etc/gitconfig"
_PNPM_SETTINGS = "$XDG_CONFIG_HOME/pnpm/rc"


def survey(situation: Situation, disk: Disk) -> Home:
    for module in (table, settings, accounts):
        disk.depend_on_contents(module.__file__ or "")
    return _Survey(situation, disk).run()


class _Survey:
    """The table's paths are worked out twice: as the host's variables have them, and as a command's do."""

    def __init__(self, situation: Situation, disk: Disk) -> None:
        self._situation = situation
        self._disk = disk
        self._showing = Showing(situation, disk)
        self._tools = [
            *table.TOOLS.values(),
            Tool(tuple(situation.toolchains), caches=tuple(situation.caches)),
        ]
        self._wanted: list[str] = []  # read-only
        self._variables = self._tools_variables()
        is_spare = self._showing.home in ("/", "/tmp")
        self._host = Places(situation.home, situation.host)
        self._inside = Places(_SPARE_HOME if is_spare else situation.home, self._variables | situation.given)
        self._files: dict[str, StandIn] = {}
        self._shown_tops: list[str] = []

    def run(self) -> Home:
        showing, situation = self._showing, self._situation
        showing.real(situation.home)
        self._leave_roots_alone()
        git = GitSieve(situation.git, self._disk, has_ssh_agent=situation.ssh_agent)
        self._copy_settings(git)
        self._add_caches()
        self._add_toolchains(git)
        secrets = self._secrets()
        files = [*self._files.values(), *accounts.system_lists(self._disk)]
        variables = {"HOME": self._inside.home, "XDG_CACHE_HOME": self._inside.of("$XDG_CACHE_HOME") or ""}
        return Home(
            os.path.realpath(self._inside.home),
            self._variables | {"pnpm_config_store_dir": self._pnpm_store} | situation.given | variables,
            showing.toolchains,
            list(showing.kept.values()),
            list(showing.caches.values()),
            {link: target for link, target in showing.links.items() if not showing.shows(link)},
            [file for file in files if not showing.shows(file.path)],
            [file for file in files if showing.shows(file.path)],
            secrets,
            b"" if self._place_for(self._inside.of(_GIT_SETTINGS) or "") else as_text(git.carried),
            self._git_excludes(),
            git.leaves_unsigned,
        )

    def _tools_variables(self) -> dict[str, str]:
        host, found = self._situation.host, {}
        for name, value in host.items():
            if table.names_a_place(name):
                found[name] = value
            elif name in table.VARIABLES and not holds_credential(cleaned := clean_addresses(value)):
                found[name] = cleaned
        for kind in (kind for tool in self._tools for kind in tool.settings if kind.prefix):
            sieve = settings.for_variables(kind)
            found |= settings.variables_of(sieve, kind, host)
            self._wanted += sieve.named_paths()
        self._wanted += settings.paths_in(found.get("GOPROXY", ""))
        for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME"):  # elsewhere, programs could not write there
            if not contains(self._situation.home, found.get(name, "")):
                found.pop(name, None)
        return found

    def _leave_roots_alone(self) -> None:
        """A root that holds the home, or is read-only, is no place for a command's caches."""
        roots = [
            *self._situation.read_only,
            *(each for each in self._situation.roots if contains(each, self._showing.home)),
        ]
        for template in (template for tool in self._tools for template in tool.kept):
            path, variable = self._inside.of(template), _variable_of(template)
            if (
                path
                and variable
                and variable not in self._situation.given
                and innermost(roots, os.path.realpath(path))
            ):
                self._variables = {
                    name: value for name, value in self._variables.items() if name.upper() != variable
                }
                self._variables[variable] = self._inside.moved[variable] = (
                    f"{_SPARE_CACHES}/{variable.lower()}"
                )

    def _pairs(self, template: str) -> Iterator[tuple[str, str]]:
        """Each path that a template stands for: on the host, and inside."""
        if template.startswith("^"):
            yield from (
                (path, path)
                for folder in upward(self._situation.project)[1:]
                if (path := folder.rstrip("/") + template[1:])
            )
            return
        fixed, star, _ = template.partition("*")
        if star:
            top, name, *rest = [fixed.rpartition("/")[0], *template[fixed.rindex("/") + 1 :].split("/")]
            for on_host, inside in self._pairs(top):
                matches = (each for each in self._disk.names_in(on_host) if fnmatchcase(each, name))
                yield from (
                    ("/".join([on_host, each, *rest]), "/".join([inside, each, *rest])) for each in matches
                )
        elif (host := self._host.of(template)) and (inner := self._inside.of(template)):
            yield host, inner

    def _copy_settings(self, git: GitSieve) -> None:
        for kind in (kind for tool in self._tools for kind in tool.settings):
            for template in kind.paths:
                for source, inside in self._pairs(template):
                    self._copy(source, inside, kind)
        self._put(_GIT_SETTINGS, StandIn("", as_text(git.carried), git.remarks))
        if git.remarks and self._disk.exists(_GITS_SYSTEM_SETTINGS):  # what applies of it is in that copy
            self._put(_GITS_SYSTEM_SETTINGS, StandIn("", b""))
        # pnpm would try a hard link from the project, and on failing pick another store than outside.
        if self._disk.exists(f"{self._situation.project}/package.json"):
            self._put(_PNPM_SETTINGS, StandIn("", os.fsencode(f"store-dir={self._pnpm_store}\n")))
        if self._situation.has_network:
            self._copy_ssh()

    @property
    def _pnpm_store(self) -> str:
        return self._inside.of("$PNPM_CONFIG_STORE_DIR") or ""

    def _copy(self, source: str, inside: str, kind: Settings) -> None:
        if not self._disk.depend_on_contents(source) or (path := self._place_for(inside)) is None:
            return
        if not stays_out_of(self._situation.untrusted, source):
            return  # a command could swap it for a link to a secret
        sieve = settings.Sieve(kind, self._situation.given_names)
        self._files[path] = settings.copy_of(source, path, sieve, kind.format)
        self._wanted += sieve.named_paths()
        for variable, value in sieve.moves().items():
            for places in (self._host, self._inside):
                places.moved.setdefault(variable, settings.expand(value))

    def _place_for(self, inside: str) -> str | None:
        """None where a root or a grant shows the user's own file. The links that lead there are kept."""
        if path := self._showing.real(inside):
            return path
        for link in trail(inside)[:-1]:
            if innermost(self._showing.avoided, link):
                break
            self._showing.links[link] = os.readlink(link)
        return None

    def _put(self, template: str, file: StandIn) -> None:
        """Before what the user's own file holds, which then overrides it."""
        self._disk.exists(inside := self._inside.of(template) or "")
        if path := self._place_for(inside):
            own = self._files.get(path, StandIn(path, b""))
            self._files[path] = StandIn(path, file.content + own.content, file.remarks + own.remarks)

    def _copy_ssh(self) -> None:
        folder = f"{accounts.account_home() or self._situation.home}/.ssh"
        is_private = contains(self._showing.home, os.path.realpath(folder))
        for source, inside in (*self._pairs(table.SSH.paths[0]), *[(f"{folder}/config",) * 2] * is_private):
            self._copy(source, inside, table.SSH)
        hosts = f"{self._situation.home}/.ssh/known_hosts"
        if self._disk.depend_on_contents(hosts) and stays_out_of(self._situation.untrusted, hosts):
            self._put("~/.ssh/known_hosts", StandIn("", read_or_empty(hosts)))

    def _add_caches(self) -> None:
        for template in (template for tool in self._tools for template in tool.kept):
            if inside := self._inside.of(template):
                self._showing.keep(inside, _variable_of(template))
        for template in (template for tool in self._tools for template in tool.caches):
            variable = _variable_of(template)
            is_moved = (
                template.partition("/")[0][1:] in self._inside.moved or template in self._situation.caches
            )
            for on_host, inside in self._pairs(template):
                self._showing.add_cache(on_host, inside, variable, is_moved=is_moved)

    def _add_toolchains(self, git: GitSieve) -> None:
        showing, host = self._showing, self._situation.host
        programs = Programs(self._disk, showing.home, showing.avoided, showing.too_wide)
        usual = dict(pair for tool in self._tools for each in tool.toolchains for pair in self._pairs(each))
        wanted = [*usual, *self._wanted, *git.named_paths()]
        wanted += (folder for name in table.SEARCH_PATHS for folder in host.get(name, "").split(":"))
        wanted.append(os.path.dirname(os.path.dirname(host.get("CONDA_EXE", ""))))
        wanted += programs.on_path(host.get("PATH", "").split(":"))
        wanted += (
            programs.base_interpreter(host["VIRTUAL_ENV"]) if host.get("VIRTUAL_ENV", "")[:1] == "/" else []
        )
        wanted += (path for program in git.programs() for path in programs.program(program))
        for folder in self._situation.hooks:
            wanted += self._hooks_in(folder, programs)
        self._shown_tops = showing.add_toolchains(wanted)
        for path, inside in usual.items():
            if inside != path and os.path.realpath(path) in self._shown_tops:
                showing.links[inside] = path

    def _hooks_in(self, folder: str, programs: Programs) -> Iterator[str]:
        """The one case in which a link in a root counts. No command can change it, and it shows only a
        program that git would run."""
        hooks = [f"{folder}/{name}" for name in self._disk.names_in(folder) if name in layout.HOOKS]
        hooks = list(filter(self._disk.is_program, hooks))
        for path in (*[folder] * bool(hooks), *hooks):
            if spelt := _past_roots(path, self._showing.avoided):
                yield from [spelt] if path == folder else programs.program(spelt)

    def _secrets(self) -> list[str]:
        secrets = []
        for path in (
            path for top in dict.fromkeys(self._shown_tops) for path in credentials_in(self._disk, top)
        ):
            kind = table.IN_TOOLCHAINS.get(os.path.basename(path))
            if kind and os.path.isfile(path) and not os.path.islink(path):
                self._copy(path, path, kind)
            elif path not in self._files:
                secrets.append(path)
        for inside, source, _ in self._showing.moved_caches:
            secrets += (inside + path[len(source) :] for path in credentials_in(self._disk, source))
        for template in (template for tool in self._tools for template in tool.hidden):
            secrets += (
                os.path.realpath(inside) for path, inside in self._pairs(template) if self._disk.exists(path)
            )
        secrets += filter(self._disk.exists, self._situation.own)
        return sorted({path for path in secrets if self._showing.shows(path)})

    def _git_excludes(self) -> str:
        usual = self._host.of("$XDG_CONFIG_HOME/git/ignore") or ""
        path = os.path.expanduser(last_value(self._situation.git, "core.excludesfile") or usual)
        # A file in a root could be swapped for a link to a secret, which would then be copied in.
        is_safe = os.path.isabs(path) and stays_out_of(self._situation.untrusted, path)
        return os.fsdecode(read_or_empty(path)) if is_safe and self._disk.depend_on_contents(path) else ""


def _variable_of(template: str) -> str:
    return template[1:] if template[1:] in table.PLACES else ""


def _past_roots(path: str, roots: list[str]) -> str | None:
    """`path`, as it reads once the links in the roots have been followed."""
    for link in trail(path)[:-1]:
        if stays_out_of(roots, path):
            break
        if contains(link, path):
            target = os.path.join(os.path.dirname(link), os.readlink(link))
            path = os.path.normpath(target + path[len(link) :])
    return path if stays_out_of(roots, path) else None
