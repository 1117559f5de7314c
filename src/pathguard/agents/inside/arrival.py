"""From a profile and the user's files to all that one run of the agent needs."""

import os
import re
import sys
from collections.abc import Iterator
from functools import partial

import pathguard
from pathguard.agents.inside import documents, flagged, settings, variables
from pathguard.agents.inside.credentials import Credentials
from pathguard.agents.inside.model import AgentError, File, Profile
from pathguard.agents.inside.places import Places
from pathguard.agents.inside.providers import Providers
from pathguard.agents.inside.settings import Loaded
from pathguard.agents.inside.shown import Shown
from pathguard.base.display import describe, quoted
from pathguard.base.links import stays_out_of, trail
from pathguard.base.paths import innermost
from pathguard.base.programs import find_program
from pathguard.base.settings_files import read_or_empty
from pathguard.guard.beneath import Changed
from pathguard.policy import globs
from pathguard.policy.hosts import Endpoint
from pathguard.policy.layers import Layer, Layers
from pathguard.policy.model import Policy
from pathguard.sandbox.secrets.shapes import Swap, objection_to
from pathguard.sandbox.startup import Guest
from pathguard.sandbox.view.home.model import AgentHome
from pathguard.sandbox.view.home.settings import Concealed

_MOST_NAMED = 4


class Arrival:
    """Making it reads the user's files, and raises if the agent cannot run. Only `furnish` writes."""

    def __init__(self, profile: Profile, layers: Layers, arguments: list[str]) -> None:
        self.profile = profile
        self.places = places = Places(profile)
        self.notices: list[str] = []
        self._program = _program(profile, arguments)
        self._layers = layers
        self._roots = [root.path for root in (*layers.roots, *layers.files)]
        self._writable = [root.path for root in (*layers.roots, *layers.files) if root.writable]
        self._never_sent: list[Swap] = []
        self._require_folders_outside_the_roots()

        originals = list(settings.load_all(profile, places, layers.project))
        if flag := profile.settings_flag:
            given, arguments = flagged.take(flag, arguments, layers)
            originals += [given] * given.file.is_users  # the agent can read the project's as they are
        environment = variables.as_outside(profile, places, originals, layers)
        self._providers = Providers(profile, originals, environment)
        self._credentials = credentials = Credentials(profile, places, layers, environment, self._providers)
        self._copies = self._conceal(originals)
        if flag:
            document = (self._copies.pop() if given.file.is_users else given).document
            arguments = [flagged.argument(flag, document), *arguments]
        self.argv = [self._program, *profile.arguments, *arguments]
        self._require_a_login(originals)
        fixed = {**profile.variables, **places.variables, **credentials.variables}
        others = {name: value for name, value in environment.items() if name not in fixed}
        self.variables = variables.passed(profile, others, layers, self.notices) | fixed

        shown = self._shown(originals)
        self.guest = Guest(self._agent_home(shown), credentials.wallet)
        sources = [each.source for each in originals if os.path.isabs(each.source)]
        sources += map(places.of, filter(None, [profile.env_file]))
        self.layers = self._with_own_layer([*shown.paths, *shown.links, *sources], shown.paths)
        self._note_credentials(sources)

    def _require_folders_outside_the_roots(self) -> None:
        files = (self.places.of_file(file) for file in self.profile.files if file.is_login or file.otherwise)
        for path in (*self.places.folders.values(), *files):
            if not stays_out_of(self._roots, path):
                raise AgentError(
                    f"{quoted(path)} lies in the project or a granted folder, where the agent would see its "
                    "real login. Start it in a project's own folder, and grant less."
                )

    def _conceal(self, originals: list[Loaded]) -> list[Loaded]:
        credentials, copies = self._credentials, []
        for original in originals:
            file, source, document = original
            if document.pop(file.helper, None) and not credentials.models:
                raise AgentError(
                    f"{quoted(source)} gets its key from {file.helper}, which would print it inside. "
                    f"Export what that prints as {self.profile.services[0].keys[0]}."
                )
            self._add_login(original)
            exported = filter(None, map(credentials.variables.get, self.profile.services[0].keys))
            if file.key and not document and (stand_in := next(exported, None)):
                document[file.key] = Concealed(stand_in)
            copies.append(original._replace(document=credentials.concealed(file, document)))
        for file, _, document in copies:
            settings.with_key_endings(file, document, credentials.wallet)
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
        if objection_to(tokens.access) or not tokens.refresh.isprintable():
            raise settings.malformed_login(self.profile, source)
        # A gateway that has a key of its own is never sent the login outside.
        service = file.oauth.service
        has_a_key = not self._credentials.variables.keys().isdisjoint(service.keys)
        models = [Endpoint(service.host, 443)] if has_a_key else self._providers.of(service)
        login = Login(source, file.oauth, tokens, models, wallet, self._writable)
        self._never_sent.append(login.refresh_swap)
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

    def _shown(self, originals: list[Loaded]) -> Shown:
        conceal = partial(self._credentials.concealed, File("", is_users=False))
        shown = Shown(conceal, self._roots, self.places.folders.values())
        for path in self.profile.shown:
            shown.add(self.places.of(path))
        for original in originals:
            shown.add_named_in(original)
        return shown

    def _agent_home(self, shown: Shown) -> AgentHome:
        """With pathguard itself, since the agent starts any hook or server that `init` has set up."""
        return AgentHome(
            self.profile.name,
            {folder: self.places.in_state(label) for label, folder in self.places.folders.items()},
            [*shown.paths, os.path.dirname(pathguard.__file__)],
            [self._program, sys.executable, *shown.programs],
            shown.covers,
            self.places.variables,
        )

    def _note_credentials(self, sources: list[str]) -> None:
        if names := list(dict.fromkeys(self._credentials.unusable)):
            self.notices.append(
                f"no host gets these credentials in {self.profile.title}'s settings: {_some_of(names)}. "
                "A header works once its server's host is allowed, and a variable with --secret NAME=HOSTS"
            )
        in_project = (f"{self._layers.project}/{name}" for name in self.profile.in_the_project)
        for path in map(os.path.realpath, (*in_project, *sources)):
            text = os.fsdecode(read_or_empty(path)) if innermost(self._roots, path) else ""
            if self.guest.wallet.conceal(text) != text:
                self.notices.append(
                    f"WARNING: {quoted(path)} holds a real key, and the agent can read it there"
                )

    def _with_own_layer(self, running_later: list[str], shown: list[str]) -> Layers:
        layers = self._layers
        hosts = [*self.profile.hosts, *dict.fromkeys(map(str, self._credentials.models))]
        policy = Policy(hosts=hosts, protect=list(self._patterns_for(running_later)))
        stack = [*layers.stack[:-1], Layer(f"pathguard agent {self.profile.name}", policy), layers.stack[-1]]
        return layers._replace(stack=stack, spellings=(*layers.spellings, *shown))

    def _patterns_for(self, paths: list[str]) -> Iterator[str]:
        """The user's settings may be links into the project, as they are if that holds their dotfiles."""
        for path in paths:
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
                history.copy_in(
                    kind, self.places.of(path), top + path, folders, f"{top}copied", self._swaps()
                )
        except (OSError, Changed) as error:
            raise AgentError(
                f"The agent's own folder cannot be written ({describe(error) or 'it has a link'}). "
                f"Moving {quoted(top)} away starts a new one, without the conversations held inside."
            ) from None

    def _swaps(self) -> dict[bytes, bytes]:
        """An earlier conversation may show any of them."""
        wallet = self.guest.wallet
        exported = (os.environ.get(name, "").strip() for name in self._layers.secrets)
        swaps = [*self._never_sent, *map(wallet.swap_for, (*wallet.values, *exported))]
        return {value: stand_in for value, stand_in, _ in swaps if not objection_to(os.fsdecode(value))}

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


def _program(profile: Profile, arguments: list[str]) -> str:
    if profile.own_sandbox and re.search(profile.own_sandbox, "\0".join(arguments)):
        raise AgentError(
            f"{profile.title}'s own sandbox cannot start inside pathguard's. Leave that flag out. "
            "To let it change nothing, give pathguard --read-only."
        )
    if program := find_program(profile.name, ()):  # it may lie in the project, since it runs inside
        return program
    raise AgentError(
        f"{profile.title} is not installed: there is no {quoted(profile.name)} on PATH. "
        f"Install it, as with `npm install -g {profile.package}`."
    )
