"""The git work trees that commands have made in their /tmp. They may hold work that exists nowhere else."""

import os
from typing import NamedTuple

from pathguard.base.paths import contains
from pathguard.base.state import short_tmp
from pathguard.git import layout
from pathguard.sandbox.state import trees


class WorkTree(NamedTuple):
    path: str  # on the host
    inside: str  # as commands, and so git, know it


def of_state(folder: str) -> list[WorkTree]:
    """Those that a repository on the host still has a record of.

    The search starts from the work trees, since they may belong to any repository in any root.
    """
    found = []
    for tmp, known_as in ((f"{folder}/tmp", "/tmp"), (short_tmp(folder), short_tmp(folder))):
        for pointer in trees.files_named(".git", tmp):
            path = os.path.dirname(pointer)
            tree = WorkTree(path, known_as + path.removeprefix(tmp))
            if _is_on_record(tree, tmp, known_as):
                found.append(tree)
    return sorted(found)


def _is_on_record(tree: WorkTree, tmp: str, known_as: str) -> bool:
    """A repository that itself lies in /tmp is as temporary as the rest. One that is not found may only have
    been renamed, or lie on a disk that is unplugged."""
    named = layout.git_folder_of(tree.path).removeprefix(f"{tree.path}/")
    record = os.path.normpath(os.path.join(tree.inside, named))  # a relative one starts where git wrote it
    repository, is_linked, _ = record.rpartition("/worktrees/")
    if not is_linked or contains(tmp, record):
        return False
    if os.path.isdir(repository):
        return os.path.isfile(f"{record}/commondir")
    return not (contains(known_as, repository) and os.path.isdir(tmp + repository.removeprefix(known_as)))
