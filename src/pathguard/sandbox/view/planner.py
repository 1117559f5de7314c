"""Making each command's plan, from what the earlier ones have found."""

import os
import stat
from typing import NamedTuple

from pathguard.base.locations import state_folder
from pathguard.git.index import Indexes
from pathguard.guard.gate import Gate
from pathguard.policy.commands import Kind
from pathguard.sandbox.protocol import Cover, CoverType
from pathguard.sandbox.view import plan
from pathguard.sandbox.view.gitsettings import git_settings, outside_git_folder
from pathguard.sandbox.view.inotify import Inotify
from pathguard.sandbox.view.survey import Listings, Survey, kind_at, nested_folders
from pathguard.sandbox.view.system import Surveyor


class Planned(NamedTuple):
    plan: plan.Plan
    survey: Survey
    listings: Listings


class Planner:
    def __init__(self, gate: Gate, state: str) -> None:
        self._gate = gate
        self._file = f"{state}/survey"
        self._listings = Listings.load(self._file)
        self._indexes = Indexes(gate.rulebook.configs.git)
        roots, own_state = [root.path for root in gate.layers.roots], os.path.realpath(state_folder())
        writable = [root.path for root in gate.layers.roots if root.writable]
        found = (outside_git_folder(gate.rulebook.configs, root, [*roots, own_state]) for root in writable)
        self.git_folders = list(dict.fromkeys(filter(None, found)))
        # Everything that a command can write, or that the agent's tools can.
        self.untrusted = [*writable, *self.git_folders, own_state]
        self._surveyor = Surveyor(roots, self.untrusted)

    def plan(self, inotify: Inotify, *, has_broker: bool) -> Planned:
        survey, tops, listings = self._survey(inotify, has_broker)
        rules = survey.rules
        secrets = plan.secrets_in(rules, listings)
        masks = plan.masks_for(secrets, listings, self._indexes)
        locks = plan.locks_for(rules, tops, listings)
        writable = [
            top for top in tops if kind_at(rules, top, stat.S_IFDIR)[0] in (Kind.ORDINARY, Kind.GIT_DATA)
        ]
        writable += [path for path, kind in locks if kind is CoverType.UNLOCK]
        git = git_settings(
            self._gate.rulebook.configs, rules.project, self.untrusted, (path for path, _ in masks)
        )
        covers = plan.in_order(masks if has_broker else locks + masks)
        made = plan.Plan(self._surveyor.surroundings(), tops, writable, secrets, covers, git, has_broker)
        return Planned(made, survey, listings)

    def _survey(self, inotify: Inotify, has_broker: bool) -> tuple[Survey, list[str], Listings]:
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
                Survey(rules, inotify.watch, sees_git_data=not has_broker),
                plan.tops_of(rules, self.git_folders),
            )
            self._listings = listings = survey.of(tops, listings)
            if survey.is_worth_storing:
                listings.store(self._file)

    def late_mask(self, path: str) -> Cover:
        """For a secret that has appeared during a command, and so is not among git's excludes."""
        is_empty = plan.may_read_as_empty(path, os.path.isdir(path)) and not self._indexes.would_add(path)
        return Cover(path, CoverType.EMPTY if is_empty else CoverType.UNREADABLE)
