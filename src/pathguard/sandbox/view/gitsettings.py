"""What a command's git gets from outside the roots: the user's name and habits, none of their credentials,
and the git folder of a root that is a worktree or a submodule."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from pathguard.base.links import stays_out_of
from pathguard.base.locations import xdg_folder
from pathguard.base.paths import contains
from pathguard.base.settings_files import read_or_empty
from pathguard.git import layout
from pathguard.git.config import Configs, Setting, last_value, settings_in
from pathguard.git.index import work_tree_of
from pathguard.policy import globs
from pathguard.sandbox.view.environment import GIT_CONFIG

_CARRIED = (
    "user.name", "user.email", "init.defaultbranch", "core.autocrlf", "core.eol", "core.quotepath",
    "pull.rebase", "pull.ff", "merge.conflictstyle", "safe.directory",
)  # fmt: skip
_EXCLUDES = "gitexcludes"
_SYSTEM_CONFIG = "/etc/gitconfig"


class GitSettings(NamedTuple):
    carried: list[Setting]
    excludes: list[str]

    def files(self, folder: str) -> dict[str, bytes]:
        """A system-level config and its excludes, to be put in `folder`."""
        system = [Setting("include.path", _SYSTEM_CONFIG)] if os.access(_SYSTEM_CONFIG, os.R_OK) else []
        settings = [*system, *self.carried, Setting("core.excludesFile", f"{folder}/{_EXCLUDES}")]
        texts = {GIT_CONFIG: "".join(map(_as_text, settings)), _EXCLUDES: "\n".join(self.excludes) + "\n"}
        return {name: os.fsencode(text) for name, text in texts.items()}


def git_settings(configs: Configs, project: str, untrusted: list[str], masked: Iterable[str]) -> GitSettings:
    """With the `masked` names among the excludes, `git add -A` passes over them."""
    settings = _user_settings(configs, project)
    carried = [each for each in settings if each.name in _CARRIED or _is_plain_alias(each)]
    usual = os.path.join(xdg_folder("XDG_CONFIG_HOME", "~/.config"), "git", "ignore")
    own_excludes = os.path.expanduser(last_value(settings, "core.excludesfile") or usual)
    # A file in a root could be swapped for a link to a secret, which would then be copied in.
    is_safe = os.path.isabs(own_excludes) and stays_out_of(untrusted, own_excludes)
    excludes = [os.fsdecode(read_or_empty(own_excludes)) if is_safe else ""]
    for path in masked:
        if work_tree := work_tree_of(os.path.dirname(path)):
            excludes.append(re.sub(r"[\r\n]", "?", globs.escape(path[len(work_tree.rstrip("/")) :])))
    return GitSettings(carried, excludes)


def _user_settings(configs: Configs, project: str) -> list[Setting]:
    settings = [each for file, found in configs.of_user().items() if file != _SYSTEM_CONFIG for each in found]
    if not any(setting.name.startswith("include") for setting in settings):
        return settings
    # Which of the included files hold for this project, and in what order, is then git's to say.
    folder = layout.git_folder_of(work_tree_of(project) or project)
    words = "config", "--global", "--includes", "--null", "--list"
    return settings_in(configs.git.ask(*words, git_folder=folder, work_tree=project).output)


def _is_plain_alias(setting: Setting) -> bool:
    """A shell line, a setting or an address could hold a token."""
    is_alias = re.fullmatch(r"alias\.[a-z][a-z0-9-]*", setting.name) is not None
    return is_alias and not setting.value.lstrip().startswith(("!", "-")) and "://" not in setting.value


def _as_text(setting: Setting) -> str:
    section, key = setting.name.split(".")
    escaped = setting.value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'[{section}]\n{key} = "{escaped}"\n'


def outside_git_folder(configs: Configs, root: str, untrusted: list[str]) -> str | None:
    """A `.git` pointer can name any folder, so the folder must point back, from outside the agent's reach."""
    pointer = layout.read_pointer(f"{root}/.git", "gitdir: ")
    if pointer is None or os.path.islink(f"{root}/.git"):
        return None
    own = os.path.realpath(pointer)
    if any(contains(other, own) for other in untrusted):
        return None
    if back := layout.read_pointer(f"{own}/gitdir"):
        common = os.path.realpath(layout.common_folder_of(own))
        points_back = (
            os.path.normpath(back) == f"{root}/.git" and os.path.dirname(own) == f"{common}/worktrees"
        )
        return common if points_back else None
    tree = last_value(configs.parse([read_or_empty(f"{own}/config")])[0].settings, "core.worktree")
    return own if tree and os.path.normpath(os.path.join(own, tree)) == root else None
