"""From a profile and the user's files to all that one run of the agent needs."""

import os
import re
import sys
from collections.abc import Iterator

import pathguard
from pathguard.agents.inside import documents, settings
from pathguard.agents.inside.credentials import Credentials, is_credential
from pathguard.agents.inside.model import AgentError, Profile
from pathguard.agents.inside.places import Places
from pathguard.agents.inside.settings import Loaded
from pathguard.base.display import describe, quoted, shell_word
from pathguard.base.links import stays_out_of, trail
from pathguard.base.paths import contains, innermost
from pathguard.base.programs import find_program
from pathguard.base.settings_files import read_or_empty
from pathguard.guard.beneath import Changed
from pathguard.policy import globs
from pathguard.policy.layers import Layer, Layers
from pathguard.policy.model import Policy
from pathguard.policy.rulebook import Rulebook
from pathguard.sandbox.secrets.declared import value_of
from pathguard.sandbox.secrets.shapes import objection_to
from pathguard.sandbox.startup import Guest
from pathguard.sandbox.view import envfiles
from pathguard.sandbox.view.home.model import Lodging
from pathguard.sandbox.view.home.redaction import clean_addresses

# By these an agent knows which keys and colours its terminal has.
_OF_THE_TERMINAL = r"TERM_PROGRAM(_VERSION)?|COLORFGBG|VTE_VERSION|KITTY_WINDOW_ID|WT_SESSION"
_MOST_NAMED = 4


class Arrival:
    """Making it reads the user's files, and raises if the agent cannot run. Only `furnish` writes."""

    def __init__(self, profile: Profile, layers: Layers, arguments: list[str]) -> None:
        self.profile = profile
        self.places = Places(profile)
        self.notices: list[str] = []
        self.argv = [_program_of(profile), *profile.arguments, *arguments]
        if profile.own_sandbox and re.search(profile.own_sandbox, "\0".join(arguments)):
            raise AgentError(
                f"{profile.title}'s own sandbox cannot start inside pathguard's. Leave that flag out. "
                "To let it change nothing, give pathguard --read-only."
            )
        self._layers = layers
        self._writable = [root.path for root in (*layers.roots, *layers.files) if root.writable]
        self._require_folders_outside_the_roots()
        originals = list(settings.load_all(profile, self.places, layers.project))
        environment = self._environment(originals)
        self._credentials = Credentials(profile, layers, environment)
        self._copies = self._conceal(originals)
        self._require_a_login(originals)
        self.variables = self._variables(environment)
        programs = [path for each in originals for path in settings.programs_in(each.document)]
        shown = [path for path in (*map(self.places.of, profile.shown), *programs) if os.path.exists(path)]
        folders = {folder: self.places.in_state(label) for label, folder in self.places.folders.items()}
        # pathguard itself, since the agent starts any hook or server that `init` has set up.
        own = os.path.dirname(pathguard.__file__)
        lodging = Lodging(profile.name, folders, [*shown, own], [self.argv[0], sys.executable, *programs])
        self.guest = Guest(lodging, self._credentials.wallet)
        self.layers = self._with_own_layer([*shown, *(each.source for each in originals)], shown)

    def _require_folders_outside_the_roots(self) -> None:
        roots = [root.path for root in (*self._layers.roots, *self._layers.files)]
        files = (self.places.of_file(file) for file in self.profile.files if file.is_login or file.otherwise)
        for path in (*self.places.folders.values(), *files):
            if not stays_out_of(roots, path):
                raise AgentError(
                    f"{quoted(path)} lies in the project or a granted folder, where the agent would see its "
                    "real login. Start it in a project's own folder, and grant less."
                )

    def _environment(self, originals: list[Loaded]) -> dict[str, str]:
        """As the agent would have it outside."""
        env_file = read_or_empty(self.places.of(self.profile.env_file)) if self.profile.env_file else b""
        found = envfiles.values_of(env_file) | dict(os.environ)
        for file, _, document in originals:
            table = documents.get(document, file.variables) if file.variables else None
            found |= {name: str(value) for name, value in table.items()} if isinstance(table, dict) else {}
        keys = [name for service in self.profile.services for name in service.keys]
        if self.profile.reads_projects_env and not any(map(found.get, keys)):
            rules = Rulebook(self._layers).for_reading
            found |= {
                name: value_of(name, rules) for name in keys
            }  # and never a host: an agent writes that file
        return found

    def _conceal(self, originals: list[Loaded]) -> list[Loaded]:
        credentials, copies = self._credentials, []
        for file, _, document in originals:
            credentials.note_providers(file, document)
        credentials.add_keys_from_variables()
        for original in originals:
            self._add_login(original)
            copies.append(original._replace(document=credentials.concealed(original.file, original.document)))
        for file, _, document in copies:
            settings.with_key_endings(file, document, credentials.wallet)
        if names := list(dict.fromkeys(credentials.unusable)):
            self.notices.append(
                f"no host gets these credentials in {self.profile.title}'s settings: {_some_of(names)}. "
                "One beside a URL works once that host is allowed, and a variable with --secret NAME=HOSTS"
            )
        return copies

    def _add_login(self, original: Loaded) -> None:
        file, source, document = original
        if file.oauth is None or not any(
            documents.get(document, route) for route in (file.oauth.access, file.oauth.refresh)
        ):
            return
        from pathguard.agents.inside.logins import Login
        from pathguard.agents.inside.tokens import Tokens

        tokens, wallet = Tokens.of(document, file.oauth), self._credentials.wallet
        if objection_to(tokens.access):
            raise settings.malformed_login(self.profile, source)
        model = self._credentials.endpoint_of(file.oauth.service)
        login = Login(source, file.oauth, tokens, model, wallet, self._writable)
        login.conceal_in(document)
        wallet.secrets, wallet.desks = (*wallet.secrets, login), (*wallet.desks, login)
        self._credentials.models += login.endpoints

    def _require_a_login(self, originals: list[Loaded]) -> None:
        profile = self.profile
        if self._credentials.models or self._layers.secrets or profile.free_host in self._layers.hosts:
            return
        by_key = f"export {profile.services[0].keys[0]}"
        for file, source, document in originals:
            facts = (f"{route}={value}" for route, value in documents.leaves(document) if file.keyring)
            if any(re.fullmatch(file.keyring, fact) for fact in facts):
                raise AgentError(
                    f"By {quoted(source)}, {profile.title}'s login may be in a keyring, which "
                    f"pathguard does not open. Either {by_key}, or {profile.leaving_the_keyring}log in "
                    f"again with `{profile.login_command}`."
                )
        free = f" Its free models need only --allow-host {profile.free_host}." * bool(profile.free_host)
        raise AgentError(
            f"{profile.title} has no login. Log in outside the sandbox with `{profile.login_command}`, or "
            f"{by_key}. For another provider's key, pass --secret NAME=HOST.{free}"
        )

    def _variables(self, environment: dict[str, str]) -> dict[str, str]:
        fixed = {**self.profile.variables, **self.places.variables, **self._credentials.variables}
        roots = [root.path for root in (*self._layers.roots, *self._layers.files)]
        passed = {}
        for name, value in environment.items():
            if (
                name in fixed
                or name in self._layers.secrets
                or not re.fullmatch(f"{self.profile.passed}|{_OF_THE_TERMINAL}", name)
            ):
                continue
            if is_credential(name, value) or clean_addresses(value) != value:
                self.notices.append(
                    f"{name} is not passed, since it seems to hold a credential. "
                    f"--secret {name}=HOSTS passes it"
                )
                continue
            if (
                value.startswith("/")
                and os.path.exists(value)
                and contains(os.path.expanduser("~"), value)
                and not innermost(roots, os.path.realpath(value))
            ):
                self.notices.append(
                    f"{name} names {quoted(value)}, which is hidden unless you pass "
                    f"--allow-read {shell_word(value)}"
                )
            passed[name] = value
        return passed | fixed

    def _with_own_layer(self, running_later: list[str], shown: list[str]) -> Layers:
        layers = self._layers
        hosts = [*self.profile.hosts, *dict.fromkeys(map(str, self._credentials.models))]
        policy = Policy(hosts=hosts, protect=list(self._patterns_for(running_later)))
        stack = [*layers.stack[:-1], Layer(f"pathguard agent {self.profile.name}", policy), layers.stack[-1]]
        return layers._replace(stack=stack, spellings=(*layers.spellings, *shown))

    def _patterns_for(self, paths: list[str]) -> Iterator[str]:
        """The user's settings may be links into the project, as they are if that holds their dotfiles."""
        entries = (f"{path}/{name}" for path in paths if os.path.isdir(path) for name in os.listdir(path))
        for path in (*paths, *filter(os.path.islink, entries)):
            for step in trail(path):
                if (root := innermost(self._writable, step)) and root != step:
                    yield globs.escape(step[len(root) :])

    def furnish(self, state: str, cwd: str) -> None:
        """Write the agent's own folders, in the project's state."""
        from pathguard.agents.inside import history

        top = self._top = f"{state}/{self.places.in_state('')}"
        try:
            for label in self.places.folders:
                os.makedirs(top + label, 0o700, exist_ok=True)
            for file, _, document in self._copies:
                settings.write_copy(file, document, top + file.path)
            if self.profile.history:
                kind, path = self.profile.history
                folders = [self._layers.project, os.path.normpath(cwd)]
                history.copy_in(kind, self.places.of(path), top + path, folders, f"{top}copied")
        except (OSError, Changed) as error:
            raise AgentError(
                f"The agent's own folder cannot be written ({describe(error) or 'it has a link'}). "
                f"Moving {quoted(top)} away starts a new one, without the conversations held inside."
            ) from None

    def changed_settings(self) -> Iterator[str]:
        """Once the agent has ended."""
        for file, source, written in self._copies:
            if keys := settings.changes_to_copy(file, written, self._top + file.path):
                yield (
                    f"the agent changed {_some_of(keys)} in its copy of {quoted(source)}. "
                    "That does not last: change your own file outside the sandbox"
                )


def _some_of(names: list[str]) -> str:
    return ", ".join(map(quoted, names[:_MOST_NAMED])) + " and more" * (len(names) > _MOST_NAMED)


def _program_of(profile: Profile) -> str:
    if program := find_program(profile.name, ()):  # it may lie in the project, since it runs inside
        return program
    raise AgentError(
        f"{profile.title} is not installed: there is no {quoted(profile.name)} on PATH. "
        f"Install it, as with `npm install -g {profile.package}`."
    )
