"""Judging a file by its content: git's config and pointers, a HEAD, and an env file."""

import fcntl
import os
import re
import stat
from collections.abc import Iterator
from typing import NamedTuple

from pathguard.base.display import foreign, quoted
from pathguard.base.links import trail
from pathguard.base.paths import contains
from pathguard.git import layout, targets
from pathguard.git.config import Configs, Setting, included_file, last_value
from pathguard.git.harmless import harmful_changes
from pathguard.git.layout import Part
from pathguard.guard import beneath
from pathguard.guard.tree import Descent, traverse
from pathguard.policy import commands, defaults
from pathguard.policy.commands import Kind
from pathguard.policy.dotenv import steering_variables
from pathguard.policy.pointers import possible_configs_of, work_tree_for
from pathguard.policy.rules import Rules

MAX_CHECKED_BYTES = 1024 * 1024
_HEAD = rb"(ref: refs/[^\s\0]+|[0-9a-f]{40}|[0-9a-f]{64})\n?"
_MAY_PASS_FOR_A_HEAD = rb"ref:\s*refs/|[0-9a-fA-F]{40}"
_SYMLINK_PROBE = b"testing"
_POINTER = "gitdir: "
_UNGUARDED = "which cannot be guarded inside a dependency tree. Use another folder."
_TRUE = ("true", "yes", "on", "1")


def read_open(file: int) -> bytes | None:
    """None if it is too large to check."""
    data = os.pread(file, MAX_CHECKED_BYTES + 1, 0)
    return data if len(data) <= MAX_CHECKED_BYTES else None


def read_small(folder: int, name: str) -> bytes | None:
    """None also for what is no regular file."""
    if not stat.S_ISREG(os.lstat(name, dir_fd=folder).st_mode):
        return None
    with beneath.Owned(beneath.open_entry(folder, name, beneath.READ)) as file:
        return read_open(file)


class ContentChecks(NamedTuple):
    """Each answer is why the content cannot be allowed, as the end of a sentence, or None."""

    rules: Rules
    configs: Configs
    has_own_tmp: bool
    is_moved: bool = False  # then the paths that the rules go by no longer lead to the project

    def objection(self, kind: Kind, path: str, old: bytes | None, new: bytes | None) -> str | None:
        if old is None or new is None:
            return f"only a regular file of up to {MAX_CHECKED_BYTES >> 20} MiB can be checked."
        if kind is Kind.ORDINARY:  # a staged file that was renamed while open
            return None
        if kind is Kind.GIT_CONFIG:
            return self._about_config(path, old, new)
        if kind is Kind.ENV_FILE:
            names = _listed(steering_variables(new))
            return names and f"it sets {names}, which can steer the programs that load this file."
        if kind is Kind.TOP_HEAD:
            is_fine = not re.match(_MAY_PASS_FOR_A_HEAD, new)
            return (
                None if is_fine else "git would take this folder for a repository, and obey a config in it."
            )
        if kind is Kind.GIT_HEAD:
            return None if re.fullmatch(_HEAD, new) else "it would name neither a branch nor a commit."
        if kind is Kind.GIT_RERERE:
            is_on = last_value(self._settings_of(os.path.dirname(path)), "rerere.enabled") in _TRUE
            return None if is_on else "it would turn rerere on. The user can set rerere.enabled outside."
        if kind is Kind.GIT_SYMLINK_PROBE:
            return None if new == _SYMLINK_PROBE else "git follows the links in its folder when it writes."
        if old and old == new:
            return None
        if b"\0" in new or not self._points_well(kind, path, text := os.fsdecode(new)):
            return "it would lead git to a folder whose settings and hooks are not guarded."
        return self.objection_to_work_tree(path, _target_of(path, text)) if kind is Kind.GIT_POINTER else None

    def objection_to_move(
        self, kind: Kind, old_path: str, new_path: str, content: bytes | None
    ) -> str | None:
        """The relative paths in a file mean something else once its folder has moved."""
        if content is None or kind is Kind.GIT_COMMONDIR:
            return self.objection(kind, new_path, b"", content)
        if kind is Kind.GIT_CONFIG:
            settings = self.configs.parse([content])[0].settings
            if path := next(self._relative_paths_to_obey(settings, old_path), None):
                return f"its settings name {quoted(path)}, which could then be a file that a command wrote."
            return self._about_paths(os.path.dirname(new_path), [], settings, only_relative=True)
        if kind is Kind.GIT_HEAD:
            return self.objection_to_work_tree(os.path.dirname(new_path), os.path.dirname(old_path))
        if kind not in (Kind.GIT_POINTER, Kind.GIT_GITDIR):
            return None
        old, new = (_target_of(path, os.fsdecode(content)) for path in (old_path, new_path))
        if old == new:
            return self.objection_to_work_tree(new_path, new)
        # `git mv` moves a submodule first, and mends its pointer afterwards.
        is_nowhere = not self._is_in_a_root(new) and not os.path.lexists(new)
        return None if is_nowhere else self.objection(kind, new_path, b"", content)

    def is_open_to_commands(self, path: str) -> bool:
        """Whether something is there that a command may have written, or may still hold open."""
        place = self.rules.place(path, is_folder := os.path.isdir(path))
        is_guarded = commands.kind_of(place, is_folder) in (Kind.PROTECTED, Kind.READ_ONLY, Kind.GIT_HOOK)
        return place.root is not None and not is_guarded and os.path.lexists(path)

    def _relative_paths_to_obey(self, settings: list[Setting], config_file: str) -> Iterator[str]:
        """What they mean depends on where the config is, and on any `.git` file that is waiting for it."""
        includes = {each.value: file for each in settings if (file := included_file(each, config_file))}
        included = (each for found in self.configs.read(includes.values()).values() for each in found)
        paths = [*includes]
        for setting in (*settings, *included):
            paths += [setting.value] if setting.name == "core.hookspath" else targets.programs_of(setting)
        return (path for path in paths if not os.path.isabs(os.path.expanduser(path)))

    def _settings_of(self, git_folder: str) -> list[Setting]:
        files = self.configs.of_user() | self.configs.read(possible_configs_of(git_folder))
        return [setting for settings in files.values() for setting in settings]

    def objection_to_work_tree(self, dot_git: str, git_folder: str) -> str | None:
        """The settings' relative paths will start at a new folder. What lies there is not guarded yet."""
        work_tree, name = os.path.split(dot_git)
        if name != ".git":
            return None
        settings = self._settings_of(git_folder)
        programs = [path for setting in settings for path in targets.programs_of(setting)]
        if hooks := last_value(settings, "core.hookspath"):
            is_top = os.path.normpath(os.path.join(work_tree, hooks)) in (work_tree, *self.rules.roots)
            programs += [f"{hooks}/{hook}" for hook in layout.HOOKS] if is_top else [hooks]
        is_past_the_rules = self._is_in_a_dependency_tree(work_tree)
        for path in programs:
            way = trail(os.path.join(work_tree, os.path.expanduser(path)))
            if any(map(self.is_open_to_commands, way)):
                return f"git would run {quoted(path)} there, which a command may have written."
            if is_past_the_rules and any(map(self._is_in_a_dependency_tree, way)):
                return f"git would run {quoted(path)} there, {_UNGUARDED}"
        for path in (each for remote in targets.local_paths(settings) for each in targets.spellings(remote)):
            end = trail(os.path.join(work_tree, path))[-1]
            if self._is_in_a_root(end) and not self.rules.place(end, True).git_folder:
                if not self._is_sound_remote(end):
                    return f"a remote would lead to {quoted(path)} there, which a command may have written."
                if is_past_the_rules and self._is_in_a_dependency_tree(end):
                    return f"a remote would lead to {quoted(path)} there, {_UNGUARDED}"
        return None

    def _points_well(self, kind: Kind, path: str, text: str) -> bool:
        folder, line = os.path.dirname(path), text.removesuffix("\n")
        if kind is Kind.GIT_COMMONDIR:
            return line == "../.." and os.path.basename(os.path.dirname(folder)) == "worktrees"
        if kind is Kind.GIT_POINTER and not text.startswith(_POINTER):
            return True  # git stops at it. Some tools leave an empty one for that reason
        end = self._plain_end(folder, line.removeprefix(_POINTER)) if line == line.strip() else None
        if end is None:
            return False
        if kind is Kind.GIT_GITDIR:
            return self._kind(end) is Kind.GIT_POINTER or self._is_scratch(end)
        return self._kind(f"{end}/HEAD") is Kind.GIT_HEAD

    def _about_config(self, path: str, old: bytes, new: bytes) -> str | None:
        before, after = self.configs.parse([old, new])
        if not after.is_valid:
            return "git cannot read it." if self.configs.git.path else "git is not installed, to check it."
        if names := _listed(harmful_changes(before.settings, after.settings)):
            return (
                f"it changes {names}, which is not known to be harmless. Git's settings can run programs on "
                "the host. The user can run that git command outside the sandbox."
            )
        return self._about_paths(os.path.dirname(path), before.settings, after.settings) if new else None

    def _about_paths(
        self, folder: str, before: list[Setting], after: list[Setting], *, only_relative: bool = False
    ) -> str | None:
        tree = last_value(after, "core.worktree")
        if tree is not None and tree != last_value(before, "core.worktree"):
            end = self._plain_end(folder, tree)
            is_fine = end and "/modules/" in folder and self._is_guardable(end) and not os.path.isfile(end)
            if not is_fine and not (only_relative and os.path.isabs(tree)):
                return f"core.worktree would have git write to {quoted(tree)}."
            if end and is_fine and (objection := self.objection_to_work_tree(f"{end}/.git", folder)):
                return objection
        former = targets.remote_names(before) - targets.remote_names(after)
        known = targets.local_paths(before) if tree == last_value(before, "core.worktree") else set()
        for path in sorted(targets.local_paths(after, former) - known):
            if not (only_relative and os.path.isabs(path)) and (
                why := self._about_remote(work_tree_for(folder, after), path)
            ):
                return f"a remote would lead to {quoted(path)}, {why}"
        return None

    def _about_remote(self, work_tree: str, path: str) -> str | None:
        """Once this passes, the rules guard the place. So it must be sound now, and stay in their sight."""
        for is_as_given, spelling in zip((True, False), targets.spellings(path), strict=True):
            end = self._plain_end(work_tree, spelling)
            if end is None:
                return "by way of a link or `..`, which a command could later bend."
            place = self.rules.place(end, True)
            if place.root is None and not place.git_folder:
                if is_as_given and not self._is_scratch(end):
                    return "which is outside the roots. The user can add that remote outside the sandbox."
            elif place.git_folder:
                if is_as_given and self._kind(f"{end}/HEAD") is not Kind.GIT_HEAD:
                    return "which is in git's data."
            elif place.denied or not (place.read_only_root or self._is_guardable(end)):
                return "where pathguard cannot guard its hooks."
            elif not place.read_only_root and not self._is_sound_remote(end):
                return (
                    "which may hold hooks or settings that a command wrote. The user's push would run those."
                )
        return None

    def _is_sound_remote(self, folder: str) -> bool:
        if not os.path.lexists(f"{folder}/HEAD"):
            return os.path.isdir(folder) or not os.path.lexists(folder)
        try:
            with Descent(os.open(folder, beneath.LIST)) as descent:
                return all(
                    self._is_sound_entry(each.descriptor, each.prefix + name, folder)
                    for each in traverse(descent, self.rules.place(folder, True), into_denied=True)
                    if not each.leaving
                    for name, _ in each.entries()
                )
        except (OSError, beneath.Changed):
            return False

    def _is_sound_entry(self, parent: int, below: str, top: str) -> bool:
        """Whether a command could have made this entry of a bare repository under git's rules."""
        name = os.path.basename(below)
        status = os.lstat(name, dir_fd=parent)
        part = layout.part_of(below.split("/"), stat.S_ISDIR(status.st_mode))
        if part is Part.DATA:
            return stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR)
        if below not in ("config", "HEAD") or status.st_nlink > 1 or not stat.S_ISREG(status.st_mode):
            return False
        with beneath.Owned(beneath.open_entry(parent, name, beneath.READ)) as file:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)  # fails while anyone can still write it
            content = read_open(file)
        if below == "HEAD" or content is None:
            return not self.objection(Kind.GIT_HEAD, f"{top}/HEAD", b"", content)
        settings, is_valid = self.configs.parse([content])[0]
        is_bare = last_value(settings, "core.worktree") is None
        return is_valid and is_bare and not harmful_changes([], settings)

    def _plain_end(self, folder: str, path: str) -> str | None:
        """Where `path` leads, if it takes no link in a root, and no `..` that a later link could bend."""
        names = [name for name in path.split("/") if name not in ("", ".")]
        while names[:1] == [".."]:
            del names[0]
        if ".." in names or not path.isprintable() or self.is_moved:
            return None
        *links, end = trail(os.path.join(folder, path))
        return None if os.path.islink(end) or any(map(self._is_in_a_root, links)) else end

    def _kind(self, path: str) -> Kind:
        place = self.rules.place(path, False)
        return commands.kind_of(place, False) if place.root or place.git_folder else Kind.DENIED

    def _is_in_a_root(self, path: str) -> bool:
        return self.rules.place(path, True).root is not None

    def _is_guardable(self, folder: str) -> bool:
        """Whether it is an ordinary folder's name that the built-in rules reach."""
        place = self.rules.place(folder, True)
        if place.root is None or commands.kind_of(place, True) is not Kind.ORDINARY:
            return False
        return not self._is_in_a_dependency_tree(folder)

    def _is_in_a_dependency_tree(self, path: str) -> bool:
        """Of the built-in rules only git's own reach there, and not those on what its settings name."""
        root = self.rules.place(path, True).root
        return root is not None and not defaults.DEPENDENCY_TREES.isdisjoint(
            path[len(root.path) :].split("/")
        )

    def _is_scratch(self, path: str) -> bool:
        """A path in the command's own /tmp, which on the host leads nowhere."""
        is_private = self.has_own_tmp and contains("/tmp", path) and not self._is_in_a_root(path)
        return is_private and not os.path.lexists("/".join(path.split("/")[:3]))


def _listed(names: list[str]) -> str | None:
    return foreign(", ".join(names[:5]))[:300] or None


def _target_of(pointer: str, text: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(pointer), text.removeprefix(_POINTER).rstrip("\n")))
