"""Making each command's plan, from what the earlier ones have found."""

import os
import stat
from _thread import allocate_lock
from typing import NamedTuple

from pathguard.base.display import quoted
from pathguard.base.locations import state_folder
from pathguard.base.paths import innermost
from pathguard.git.index import Indexes
from pathguard.guard.gate import Gate
from pathguard.policy.commands import Kind
from pathguard.policy.enclosure import tightening_of
from pathguard.policy.layers import Layers, Root
from pathguard.policy.rules import Rules
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.protocol import Cover, CoverAgain, CoverType
from pathguard.sandbox.secrets.declared import Declared
from pathguard.sandbox.secrets.wallet import Wallet
from pathguard.sandbox.view import envfiles, plan
from pathguard.sandbox.view.environment import given_by
from pathguard.sandbox.view.gitsettings import excludes_for, outside_git_folder, system_config
from pathguard.sandbox.view.granted import granted_by, links_to
from pathguard.sandbox.view.home.model import AgentHome, Home
from pathguard.sandbox.view.standins import StandIn
from pathguard.sandbox.view.survey import Listings, Survey, kind_at, nested_folders
from pathguard.sandbox.view.system import Surveyor
from pathguard.sandbox.view.watches import Watches

MOST_ENV_FILES = 200  # that get keys and a notice. Deeper ones read as empty


class Planned(NamedTuple):
    plan: plan.Plan
    survey: Survey
    listings: Listings


class Planner:
    def __init__(self, gate: Gate, state: str, *, is_for_one_command: bool) -> None:
        self._gate = gate
        self._keeps_watches = not is_for_one_command
        self._idle_watches: Watches | None = None
        self._lock = allocate_lock()
        self._file = f"{state}/survey"
        self._listings = Listings.load(self._file)
        self._indexes = Indexes(gate.rulebook.configs.git)
        layers, own_state = gate.layers, os.path.realpath(state_folder())
        roots = [root.path for root in layers.roots]
        writable = [root.path for root in layers.roots if root.writable]
        found = (outside_git_folder(gate.rulebook.configs, root, [*roots, own_state]) for root in writable)
        self.git_folders = list(dict.fromkeys(filter(None, found)))
        # Everything that a command can write, or that the agent's tools can.
        self.untrusted = [
            *writable,
            *(file.path for file in layers.files if file.writable),
            *self.git_folders,
            own_state,
        ]
        shown = [*roots, *(file.path for file in layers.files)]
        self._surveyor = Surveyor(gate.rulebook, shown, self.untrusted, state)

    def take_watches(self) -> Watches:
        """For one command at a time: those that the last one left, or new ones."""
        with self._lock:
            idle, self._idle_watches = self._idle_watches, None
        if idle and idle.is_worth_keeping:
            return idle
        if idle:
            idle.close()
        return Watches(f"{self._gate.rulebook.own.state}/watches.lock", lasting=self._keeps_watches)

    def put_back(self, watches: Watches) -> None:
        spare: Watches | None = watches
        with self._lock:
            if self._keeps_watches and watches.is_worth_keeping:
                spare, self._idle_watches = self._idle_watches, watches
        if spare:
            spare.close()

    def close(self) -> None:
        with self._lock:
            idle, self._idle_watches, self._keeps_watches = self._idle_watches, None, False
        if idle:
            idle.close()

    def plan(
        self,
        layers: Layers,
        watches: Watches,
        wallet: Wallet,
        agent_home: AgentHome | None,
        *,
        why_no_broker: str | None,
        has_proxy: bool,
    ) -> Planned:
        """`layers` are the gate's, with today's grants. The secrets that it finds go into `wallet`."""
        has_broker = why_no_broker is None
        survey, tops, listings = self._survey(watches, has_broker)
        rules, granted = survey.rules, granted_by(layers, self.untrusted)
        kinds, found = plan.by_kind(rules, listings), listings.found()
        secrets = kinds[Kind.DENIED]
        tracked = self._indexes.tracked(
            path for path in secrets if plan.may_read_as_empty(path, stat.S_ISDIR(found[path]))
        )
        committed = envfiles.shown_by_git(rules, tracked)
        secrets = [path for path in secrets if path not in committed]
        declared = Declared(layers, wallet)
        stand_ins = declared.variables(rules)
        masks, env_files = self._with_keys(
            layers, declared, plan.masks_for(secrets, listings, tracked, granted)
        )
        locks = plan.locks_for(rules, tops, listings) + [Cover(path, CoverType.LOCK) for path in committed]
        writable = [
            top for top in tops if kind_at(rules, top, stat.S_IFDIR)[0] in (Kind.ORDINARY, Kind.GIT_DATA)
        ]
        writable += [path for path, kind in locks if kind is CoverType.UNLOCK]
        given = given_by(layers) | granted.variables | stand_ins
        around = self._surveyor.surroundings(layers, given, agent_home)
        wallet.root_files = around.home.root_files
        if has_proxy and (layers.hosts or layers.listed("host_ports")) and _may_have_logins(around.home):
            from pathguard.sandbox.secrets.registries import with_stand_ins

            around = around._replace(home=with_stand_ins(around.home, layers, list(given), wallet))
        files = [file for file in layers.files if not innermost(tops, file.path) and _is_usable(rules, file)]
        shown = [*tops, *(file.path for file in files), *granted.sockets, *granted.devices]
        spellings = [*layers.spellings, *granted.spellings]
        made = plan.Plan(
            around,
            tops,
            writable,
            secrets,
            plan.in_order(masks if has_broker else locks + masks),
            system_config(
                around.home,
                (path for path, _ in masks),
                kinds[Kind.PROTECTED] * has_broker,
                declared.git_settings(),
            ),
            why_no_broker,
            files,
            granted,
            around.home.links | links_to(shown, spellings, around.home.folder),
            env_files,
            committed,
            given,
            tightening_of(layers) if agent_home else None,
        )
        return Planned(made, survey, listings)

    def _with_keys(
        self, layers: Layers, declared: Declared, masks: list[Cover], *, are_new: bool = False
    ) -> tuple[list[Cover], list[StandIn]]:
        """An env file that would read as empty gets the allowed keys, and its reading is told."""
        rules, patterns = self._gate.rulebook.for_reading, layers.listed("dotenv")
        empty = [path for path, kind in masks if kind is CoverType.EMPTY and not os.path.isdir(path)]
        nearest = sorted(empty, key=lambda path: path.count("/"))[:MOST_ENV_FILES]
        files = {
            path: file
            for path in nearest
            if (file := envfiles.stand_in_for(rules, path, patterns, declared, is_new=are_new))
        }
        covers = [Cover(path, CoverType.STAND_IN if path in files else kind) for path, kind in masks]
        return covers, list(files.values())

    def _survey(self, watches: Watches, has_broker: bool) -> tuple[Survey, list[str], Listings]:
        """The rules follow each repository that the survey finds, which may give it more to look for."""
        rulebook, listings = self._gate.rulebook, self._listings
        survey, tops = None, []
        while True:
            nested = nested_folders(rulebook.for_reading, listings.found())
            rulebook.note_nested(folder for folder in nested if self._gate.roots.locate(folder))
            rules = rulebook.for_changing()
            if survey and survey.rules.pointed == rules.pointed:
                return survey, tops, listings
            survey, tops = (
                Survey(rules, watches.watch, sees_git_data=not has_broker),
                plan.tops_of(rules, self.git_folders),
            )
            self._listings = listings = survey.of(tops, listings, watches.begin_survey(tops, listings))
            watches.end_survey(tops, listings)
            if survey.is_worth_storing:
                listings.store(self._file)

    def late_masks(self, paths: list[str], wallet: Wallet) -> CoverAgain:
        """For secrets that have appeared during a command. A running git has already read its excludes."""
        masks = []
        for path in paths:
            is_empty = plan.may_read_as_empty(path, os.path.isdir(path)) and not self._indexes.would_add(path)
            masks.append(Cover(path, CoverType.EMPTY if is_empty else CoverType.UNREADABLE))
        layers = self._gate.layers.with_current_grants()
        return CoverAgain(
            *self._with_keys(layers, Declared(layers, wallet), masks, are_new=True), excludes_for(paths)
        )


def _may_have_logins(home: Home) -> bool:
    cleaned = (name for name, value in home.variables.items() if os.environ.get(name, value) != value)
    return bool(home.with_logins) or any("@" in os.environ[name] for name in cleaned)


def _is_usable(rules: Rules, file: Root) -> bool:
    if not os.path.isfile(file.path) or os.path.realpath(file.path) != file.path:
        raise SandboxError(
            f"The granted file {quoted(file.path)} has been moved or removed, so nothing was run."
        )
    return not rules.place(file.path, False).denied
