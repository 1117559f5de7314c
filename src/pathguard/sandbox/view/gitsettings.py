"""What a command's git gets from outside the roots: the user's settings, and the git folder of a root that is
a worktree or a submodule."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pathguard.base.paths import contains
from pathguard.base.settings_files import read_or_empty
from pathguard.git import layout
from pathguard.git.config import Configs, Setting, as_text, last_value, settings_in
from pathguard.git.index import work_tree_of
from pathguard.policy import globs
from pathguard.sandbox.protocol import EXCLUDES
from pathguard.sandbox.view import gitfilter
from pathguard.sandbox.view.environment import GIT_CONFIG
from pathguard.sandbox.view.home.model import Home

_ATTRIBUTES = "gitattributes"
# Git's usual names in $XDG_CONFIG_HOME/git, for a program that turns its system settings off, as Gemini does.
USUAL_NAMES = {"ignore": EXCLUDES, "attributes": _ATTRIBUTES}


class SystemConfig(NamedTuple):
    settings: bytes
    excludes: bytes
    attributes: bytes

    def files(self, folder: str) -> dict[str, bytes]:
        """To be put in `folder`."""
        own = [
            Setting("core.excludesFile", f"{folder}/{EXCLUDES}"),
            Setting("core.attributesFile", f"{folder}/{_ATTRIBUTES}"),
            *gitfilter.settings(folder),
        ]
        return {
            GIT_CONFIG: self.settings + as_text(own),
            EXCLUDES: self.excludes,
            _ATTRIBUTES: self.attributes,
            gitfilter.SCRIPT_NAME: gitfilter.SCRIPT,
        }


def system_config(
    home: Home, masked: Iterable[str], protected: Iterable[str], logins: Iterable[Setting]
) -> SystemConfig:
    # The user's own attributes come last, and so win.
    attributes = os.fsencode("".join(f"{line}\n" for line in dict.fromkeys(gitfilter.attributes(protected))))
    return SystemConfig(
        home.git_system + as_text(logins),
        home.git_excludes + b"\n" + excludes_for(masked),
        attributes + home.git_attributes.removeprefix(codecs.BOM_UTF8),
    )


def excludes_for(masked: Iterable[str]) -> bytes:
    """With these, `git add -A` passes over the masked names."""
    lines = [
        re.sub(r"[\r\n]", "?", globs.escape(path[len(work_tree.rstrip("/")) :])) + "\n"
        for path in masked
        if (work_tree := work_tree_of(os.path.dirname(path)))
    ]
    return os.fsencode("".join(lines))


def user_settings(configs: Configs, project: str) -> list[Setting]:
    """All but the repository's own, in the order in which git applies them."""
    files = configs.of_user()
    settings = [each for found in files.values() for each in found]
    if not any(setting.name.startswith("include") for setting in settings):
        return settings
    # Which of the included files hold for this project, and in what order, is then git's to say.
    folder = layout.git_folder_of(work_tree_of(project) or project)
    words = "config", "--includes", "--show-scope", "--null", "--list"
    items = configs.git.ask(*words, git_folder=folder, work_tree=project).output.split("\0")
    listed = (
        item for scope, item in zip(items[::2], items[1::2], strict=False) if scope in ("system", "global")
    )
    return settings_in("".join(f"{item}\0" for item in listed)) + files.get("", [])


def hooks_folders(configs: Configs, roots: Iterable[str], user: list[Setting]) -> Iterator[str]:
    for root in (root for root in roots if os.path.lexists(f"{root}/.git")):
        own = layout.git_folder_of(root)
        local = (each for found in configs.read(layout.config_files_of(own)).values() for each in found)
        chosen = last_value([*user, *local], "core.hookspath")
        folder = (
            os.path.join(root, os.path.expanduser(chosen))
            if chosen
            else f"{layout.common_folder_of(own)}/hooks"
        )
        yield os.path.normpath(folder)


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
