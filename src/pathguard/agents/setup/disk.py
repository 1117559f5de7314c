"""Reading settings files, and changing all of them or none."""

import os
import stat
from contextlib import ExitStack, suppress
from typing import NamedTuple

from pathguard.agents.setup.errors import SettingsError
from pathguard.base.display import printable, quoted
from pathguard.base.paths import contains
from pathguard.guard import atomic
from pathguard.guard.beneath import Owned

_LARGEST = 64 << 20
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


class File(NamedTuple):
    path: str
    target: str  # canonical
    data: bytes | None
    status: os.stat_result | None
    root: str | None  # the project, or None for a file of the user's


class Change(NamedTuple):
    file: File
    after: bytes | None


def read(path: str, root: str | None) -> File:
    """The user's links are followed. A project's came with a clone, and may not aim a write."""
    target = os.path.realpath(path)
    if root is not None and target != path:
        link = f"{printable(path)} leads by a link to {quoted(target)}"
        if not contains(root, target):
            raise SettingsError(f"{link}, outside the project; replace the link, or use --user")
        if ".git" in os.path.relpath(target, root).split("/"):
            raise SettingsError(f"{link}, among git's own files; replace the link")
        if os.path.islink(path) and not os.path.exists(target):
            raise SettingsError(f"{link}, which does not exist; remove the link")
    try:
        with _open_folder(os.path.dirname(target)) as folder:
            return File(path, target, *_contents(folder, target), root)
    except FileNotFoundError:
        return File(path, target, None, None, root)
    except OSError as error:
        raise SettingsError(f"cannot read {printable(path)}: {error.strerror}") from None


def apply(changes: list[Change]) -> None:
    with ExitStack() as held, ExitStack() as undo:
        for file, after in changes:
            try:
                folder = held.enter_context(_open_folder(os.path.dirname(file.target), undo))
                _replace(folder, file, file.data, after)
            except OSError as error:
                raise SettingsError(f"cannot write {printable(file.path)}: {error.strerror}") from None
            undo.callback(_replace, folder, file, after, file.data)
        undo.pop_all()
    for file, after in changes:
        if after is None and file.root not in (None, os.path.dirname(file.path)):
            _remove_if_empty(os.path.dirname(file.path))


def _replace(folder: int, file: File, before: bytes | None, after: bytes | None) -> None:
    def check_unchanged() -> None:
        if _contents(folder, file.target)[0] != before:
            raise SettingsError(f"{printable(file.path)} changed meanwhile; close the agent and try again")

    name = os.path.basename(file.target)
    if after is None:
        check_unchanged()
        os.unlink(name, dir_fd=folder)
        return
    # The agent may later put its keys in a file of the user's.
    mode = 0o600 if file.status is None and file.root is None else None
    overwrite = before is not None
    atomic.put(folder, name, [after], file.status, overwrite=overwrite, mode=mode, last_check=check_unchanged)


def _contents(folder: int, path: str) -> tuple[bytes | None, os.stat_result | None]:
    try:
        opened = os.open(os.path.basename(path), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except FileNotFoundError:
        return None, None
    with Owned(opened):
        status = os.fstat(opened)
        if not stat.S_ISREG(status.st_mode):
            raise SettingsError(f"{printable(path)} is not a regular file")
        if status.st_size > _LARGEST:
            raise SettingsError(f"{printable(path)} is over {_LARGEST >> 20} MiB, too large for settings")
        with open(opened, "rb", closefd=False) as stream:
            return stream.read(), status


def _open_folder(canonical: str, undo: ExitStack | None = None) -> Owned:
    """Follows no link, so one planted since the check fails. With `undo`, makes what is missing."""
    folder, reached = os.open("/", _FOLDER), ""
    for name in filter(None, canonical.split("/")):
        reached += f"/{name}"
        with Owned(folder) as parent:
            try:
                folder = os.open(name, _FOLDER, dir_fd=parent)
            except FileNotFoundError:
                if undo is None:
                    raise
                os.mkdir(name, dir_fd=parent)
                undo.callback(_remove_if_empty, reached)
                folder = os.open(name, _FOLDER, dir_fd=parent)
    return Owned(folder)


def _remove_if_empty(folder: str) -> None:
    with suppress(OSError):
        os.rmdir(folder)
