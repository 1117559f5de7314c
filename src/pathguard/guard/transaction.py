"""Several changes that happen together or not at all."""

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Concatenate, ParamSpec, Self

from pathguard.base.display import describe
from pathguard.guard import atomic, beneath, bulk, files, names
from pathguard.guard.gate import Gate, Permit
from pathguard.guard.resolve import UntrustedPath

P = ParamSpec("P")


class Transaction:
    """A context manager. If its block fails, the folders made on the way to a new name are removed again.

    With `reversible`, each `write`, `remove` and `rename` is taken back too. An old file stays under a
    temporary name until the end, so taking a step back needs no disk space and restores the very same file.
    """

    def __init__(self, gate: Gate, *, reversible: bool = False) -> None:
        self._gate = gate
        self._reversible = reversible
        self._back: list[Callable[[], object]] = []
        self._clean_up: list[Callable[[], object]] = []

    def __enter__(self) -> Self:
        self._gate.roots.__enter__()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        try:
            if error is not None:
                self._roll_back(error)
            for step in self._clean_up:
                with suppress(OSError, beneath.Changed):
                    step()
        finally:
            self._gate.roots.__exit__()

    def _roll_back(self, cause: BaseException) -> None:
        for step in reversed(self._back):
            try:
                step()
            except (OSError, beneath.Changed) as error:
                why = describe(cause) if isinstance(cause, Exception) else "It was interrupted"
                message = (
                    f"{why}. Taking the earlier steps back failed too ({describe(error)}), so some files are "
                    "changed. Their old contents are beside them, as .pathguard-*.tmp"
                )
                raise beneath.failure(errno.EIO, message) from cause

    def _run(
        self,
        operation: Callable[Concatenate[Gate, UntrustedPath, P], object],
        path: str,
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> None:
        with self._gate.names.shared():
            self._gate.run(operation, path, *args, **kwargs)

    def _make_parents(self, path: str, *, is_folder: bool) -> None:
        made: list[str] = []
        self._back.append(partial(names.remove_made, self._gate, made))
        self._run(names.make_parents, path, made, is_folder=is_folder)

    def write(
        self,
        path: str,
        content: bytes,
        *,
        replacing: os.stat_result | None,
        mode: int | None = None,
    ) -> None:
        """Write a file, provided that the name is still free or still the file that `replacing` describes."""
        self._make_parents(path, is_folder=False)
        self._write_file(path, content, replacing, mode)

    def _write_file(
        self, path: str, content: bytes, replacing: os.stat_result | None, mode: int | None
    ) -> None:
        self._run(self._write, path, content, replacing, mode)

    def _write(
        self,
        gate: Gate,
        path: UntrustedPath,
        content: bytes,
        replacing: os.stat_result | None,
        mode: int | None,
    ) -> None:
        permit = gate.admit(path, "write", "always", is_folder=False)

        def require_unchanged() -> None:
            with permit.open_parent() as parent:
                if _identity(beneath.lstat_entry(parent, permit.name)) != _identity(replacing):
                    raise beneath.failure(
                        errno.ESTALE, "Another program changed the file just now; try again"
                    )

        spare = self._keep(permit) if replacing and self._reversible else None
        try:
            files.write_permitted(
                permit, [content], overwrite=replacing is not None, mode=mode, last_check=require_unchanged
            )
        except BaseException:
            if spare:  # now, or it would keep a folder that was made for it from being removed
                with suppress(OSError, beneath.Changed):
                    _unlink(permit, spare)
            raise
        if self._reversible:
            self._back.append(
                partial(_put_back, permit, spare) if spare else partial(_unlink, permit, permit.name)
            )

    def _keep(self, permit: Permit) -> str:
        spare = atomic.temporary_name()
        self._clean_up.append(partial(_unlink, permit, spare))
        with permit.open_parent() as parent:
            try:
                os.link(permit.name, spare, src_dir_fd=parent, dst_dir_fd=parent, follow_symlinks=False)
            except OSError:  # a disk without hard links
                descriptor, status = files.open_permitted(permit, "read", os.O_RDONLY)
                with beneath.Owned(descriptor):
                    atomic.put(parent, spare, files.chunks(descriptor), status, overwrite=False)
        return spare

    def remove(self, path: str) -> None:
        """Remove a file or a link."""
        self._run(self._set_aside if self._reversible else names.remove, path)

    def _set_aside(self, gate: Gate, path: UntrustedPath) -> None:
        permit = gate.admit(path, "delete", "never")
        spare = atomic.temporary_name()
        with permit.open_parent() as parent:
            if stat.S_ISDIR(permit.lstat(parent).st_mode):
                raise beneath.failure(errno.EISDIR)
            # Onto a file, so that a folder which has just taken the name cannot be moved unjudged.
            os.close(beneath.open_entry(parent, spare, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
            self._clean_up.append(partial(_unlink, permit, spare))
            beneath.rename_entry(parent, permit.name, parent, spare, overwrite=True)
        self._back.append(partial(_put_back, permit, spare))

    def rename(self, source: str, destination: str) -> None:
        old, new = self._gate.run(bulk.admit_move, source, destination, overwrite=False)
        if old.landing.mode:
            self._make_parents(destination, is_folder=stat.S_ISDIR(old.landing.mode))
        self._rename(source, destination)
        if self._reversible:
            self._back.append(partial(self._move, new.place.path, old.place.path))

    def _rename(self, source: str, destination: str) -> None:
        self._move(source, destination)

    def _move(self, source: str, destination: str) -> None:
        with self._gate.names.alone():
            self._gate.run_pair(bulk.rename, source, destination, overwrite=False)

    def make_folder(self, path: str) -> None:
        self._make_parents(path, is_folder=True)
        self._make_folder(path)

    def _make_folder(self, path: str) -> None:
        self._run(names.mkdir, path, 0o777, exist_ok=True)

    def copy(self, source: str, destination: str) -> None:
        status = self._gate.run(names.status, source, "always")
        self._make_parents(destination, is_folder=stat.S_ISDIR(status.st_mode))
        self._copy(source, destination)

    def _copy(self, source: str, destination: str) -> None:
        with self._gate.names.shared():
            self._gate.run_pair(bulk.copy, source, destination, overwrite=False)

    def remove_folder(self, path: str, *, recursive: bool) -> None:
        self._run(bulk.rmtree if recursive else names.rmdir, path)


def _identity(status: os.stat_result | None) -> tuple[int, int, int] | None:
    return None if status is None else (status.st_ino, status.st_size, status.st_mtime_ns)


def _unlink(beside: Permit, name: str) -> None:
    with beside.open_parent() as parent:
        os.unlink(name, dir_fd=parent)


def _put_back(permit: Permit, spare: str) -> None:
    with permit.open_parent() as parent:
        beneath.rename_entry(parent, spare, parent, permit.name, overwrite=True)
