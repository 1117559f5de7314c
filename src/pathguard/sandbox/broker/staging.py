"""Files whose content decides what becomes of them.

The command never gets a descriptor for the real file. It writes a staged copy, and the broker copies the
bytes over if they pass. So what is checked is what lands, whoever still holds the staged file open.

A close is not trapped, since it must never fail with EINTR. Instead the broker asks the kernel whether anyone
can still write the copy: before each trapped call, an exec included, and every few milliseconds. A program
may read straight back what it wrote, so a new file or an env file is under a lease meanwhile, which makes
the reader wait for the broker.
"""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pathguard.base.display import describe, quoted
from pathguard.base.links import trail
from pathguard.base.linux import memfd_create
from pathguard.base.paths import contains
from pathguard.guard import atomic, beneath
from pathguard.guard.beneath import Changed, Owned, failure
from pathguard.policy.commands import Change, Kind, Outcome
from pathguard.sandbox import keeping, leases, refusals
from pathguard.sandbox.broker.aside import Aside
from pathguard.sandbox.broker.judge import Judge, Refusal, Ruling, is_same, open_to_read
from pathguard.sandbox.broker.names import Names, Target
from pathguard.sandbox.broker.open_flags import BY_NAME
from pathguard.sandbox.broker.recorder import Recorder
from pathguard.sandbox.checks import read_open, read_small

MAX_OPEN = 256
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.001, 0.05


class _Staged(NamedTuple):
    ruling: Ruling
    file: int  # what the command writes, open for reading
    real: int | None = None  # the file in the project. A protected one has none
    installed: bytes = b""  # what `real` holds
    is_new: bool = False
    has_lease: bool = False
    first_mode: int = 0


class Staging:
    def __init__(
        self, names: Names, judge: Judge, aside: Aside, recorder: Recorder, on_open: Callable[[], None]
    ) -> None:
        self.open_files: dict[str, _Staged] = {}
        self._names = names
        self._judge = judge
        self._aside = aside
        self._recorder = recorder
        self._on_open = on_open
        self._last_opened = 0.0

    @property
    def pause(self) -> float:
        """How long `settle` can wait. Most files are closed at once."""
        return min(max((time.monotonic() - self._last_opened) / 4, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    def open(self, target: Target, ruling: Ruling, flags: int, mode: int) -> int:
        """A descriptor for the command. The umask must be the caller's."""
        if target.path not in self.open_files:
            if len(self.open_files) >= MAX_OPEN:
                raise failure(errno.ENFILE)
            begin = self._begin_checked if ruling.outcome is Outcome.CHECK else self._begin_aside
            self.open_files[target.path] = begin(target, ruling, flags, mode)
        self._last_opened = time.monotonic()
        self._on_open()
        file = self.open_files[target.path].file
        current = stat.S_IMODE(os.fstat(file).st_mode)
        os.fchmod(file, current | stat.S_IRUSR | stat.S_IWUSR)  # who creates a read-only file may write it
        try:
            return self._names.hold(os.open(f"/proc/self/fd/{file}", flags & ~BY_NAME))
        finally:
            os.fchmod(file, current)

    def _begin_aside(self, target: Target, ruling: Ruling, flags: int, mode: int) -> _Staged:
        stand_in = self._aside.stand_in(target.path, is_fresh=bool(flags & (os.O_EXCL | os.O_TRUNC)))
        flags = os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW
        return _Staged(ruling, os.open(stand_in.name, flags, mode, dir_fd=stand_in.parent))

    def _begin_checked(self, target: Target, ruling: Ruling, flags: int, mode: int) -> _Staged:
        with self._recorder.making(target):
            if target.mode:
                real = os.open(self._names.pin(target), os.O_RDWR | beneath.NO_WAIT)
            else:
                real = os.open(target.name, os.O_RDWR | BY_NAME, mode, dir_fd=target.parent)
        self._names.hold(real)
        status, content = os.fstat(real), read_open(real)
        if content is None or status.st_nlink > 1:
            cause = "it is too large to check." if content is None else "it is a hard link."
            self._judge.refuse(Change.WRITE, ruling.kind, ruling.place, cause)
        self._judge.note_made(target, ruling)
        with Owned(memfd_create("staged")) as memory:
            atomic.write_all(memory, [content])
            file = os.open(f"/proc/self/fd/{memory}", os.O_RDONLY)
        os.fchmod(file, mode := stat.S_IMODE(status.st_mode))
        # The rules are drawn from git's files, by readers that do not wait. An empty one tells them nothing.
        has_lease = (ruling.kind is Kind.ENV_FILE or not content) and leases.hold_back_readers(real)
        return _Staged(ruling, file, os.dup(real), content, not target.mode, has_lease, mode)

    def settle(self) -> None:
        """Deal with the files that have been closed, or that a reader waits for. Needs the lock, alone."""
        for path, staged in list(self.open_files.items()):
            if not leases.has_writers(staged.file):
                self._finish(path)
            elif staged.real is not None and (
                leases.is_awaited(staged.real) if staged.has_lease else not staged.ruling.place.git_folder
            ):
                self._show_progress(path, staged, staged.real)

    def _show_progress(self, path: str, staged: _Staged, real: int) -> None:
        try:
            if (content := read_open(staged.file)) and content != staged.installed:
                self._install(path, staged, real, content)
                staged = staged._replace(installed=content)
        except (Refusal, OSError, Changed):
            pass  # it may be half written. What is wrong at its close is reported then
        leases.release(real)
        self.open_files[path] = staged._replace(has_lease=False)

    def finish_below(self, folder: str) -> None:
        """Take these as closed, since their names are about to go or the command has ended."""
        for path in [path for path in self.open_files if contains(folder, path)]:
            self._finish(path)

    @contextmanager
    def moving(self, old: str, new: str) -> Iterator[None]:
        """Around a rename. It moves the bytes so far, and what is written later goes to the new name."""
        open_files = {
            path[len(old) :]: self._names.hold(os.dup(staged.file))
            for path, staged in self.open_files.items()
            if contains(old, path) and staged.real is not None
        }
        self.finish_below(old)
        self.finish_below(new)
        top = old
        try:
            yield
            top = new
        finally:
            for below, file in open_files.items():
                self._resume(top + below, file)

    def _resume(self, path: str, file: int) -> None:
        try:
            target = self._names.at(path)
            ruling = self._judge.permit(Change.WRITE, target)
            with self._recorder.making(target):
                real = self._names.hold(os.open(self._names.pin(target), os.O_RDWR | beneath.NO_WAIT))
        except (Refusal, OSError, Changed):
            return  # it has been set aside, and reported
        mode = stat.S_IMODE(os.fstat(file).st_mode)
        self.open_files[path] = _Staged(
            ruling, os.dup(file), os.dup(real), read_open(real) or b"", first_mode=mode
        )

    def _finish(self, path: str) -> None:
        staged = self.open_files.pop(path)
        with Owned(staged.file):
            if staged.real is None:
                self.land_or_announce(path, staged.ruling)
                return
            with Owned(staged.real) as real:
                try:
                    self._install(path, staged, real, read_open(staged.file))
                    status = os.fstat(staged.file)
                    os.utime(real, ns=(status.st_atime_ns, status.st_mtime_ns))
                    self._judge.note_made(self._names.at(path), staged.ruling)
                except Refusal as refusal:
                    self._reject(path, staged, real, refusal.verdict.message)
                except (OSError, Changed) as error:
                    self._reject(path, staged, real, f"Could not write {quoted(path)}: {describe(error)}.")

    def _install(self, path: str, staged: _Staged, real: int, content: bytes | None) -> None:
        """In place, as the command meant to. Renaming a copy in could undo the user's own latest change."""
        _, kind, place = staged.ruling
        if not self._is_as_left(path, staged, real):
            self._judge.refuse(Change.WRITE, kind, place, "someone else changed it while it was open.")
        self._judge.require_harmless(Change.WRITE, kind, place, staged.installed, content)
        if content is not None and content != staged.installed:
            try:
                _overwrite(real, content)
            except OSError:  # a full disk must not cost the old bytes
                _overwrite(real, staged.installed)
                raise
        if (mode := stat.S_IMODE(os.fstat(staged.file).st_mode)) != staged.first_mode:
            os.fchmod(real, mode | stat.S_IRUSR)
        self._judge.note_made(self._names.at(path), staged.ruling)

    def _is_as_left(self, path: str, staged: _Staged, real: int) -> bool:
        try:
            target = self._names.at(path)
            is_there = os.path.samestat(os.fstat(real), os.lstat(target.name, dir_fd=target.parent))
        except (OSError, Changed):
            return False
        return is_there and read_open(real) == staged.installed

    def _reject(self, path: str, staged: _Staged, real: int, message: str) -> None:
        if staged.is_new and not staged.installed and self._is_as_left(path, staged, real):
            try:
                placeholder = self._names.at(path)
                os.unlink(placeholder.name, dir_fd=placeholder.parent)
            except (OSError, Changed):
                pass  # its folder has been closed, and an empty file does no harm
        # The command has been told that its write worked, so the bytes are kept.
        try:
            _copy(staged.file, self._aside.stand_in(path))
        except OSError as error:
            self._judge.report(refusals.not_kept(staged.ruling.place, message, error))
        else:
            self._aside.announce(path, message)

    def deliver(self, source: Target, target: Target, ruling: Ruling, *, overwrite: bool) -> None:
        """Give `target` a regular file's bytes on a fresh inode, which no earlier descriptor reaches."""
        with open_to_read(source) as file:
            if ruling.outcome is Outcome.SET_ASIDE:
                _copy(file, self._aside.stand_in(target.path))
                self.land_or_announce(target.path, ruling)
                return
            content = None
            if ruling.outcome is Outcome.CHECK:
                old = read_small(target.parent, target.name) if stat.S_ISREG(target.mode) else b""
                content = read_open(file)
                self._judge.require_harmless(Change.WRITE, ruling.kind, ruling.place, old, content)
            status = os.fstat(file)
            mode = stat.S_IMODE(status.st_mode) | stat.S_IRUSR
            pieces = _pieces(file) if content is None else [content]
            with self._recorder.replacing(target):
                atomic.put(target.parent, target.name, pieces, None, overwrite=overwrite, mode=mode)
        times = status.st_atime_ns, status.st_mtime_ns
        os.utime(target.name, ns=times, dir_fd=target.parent, follow_symlinks=False)
        self._judge.note_made(target, ruling)

    def land_or_announce(self, path: str, ruling: Ruling) -> None:
        """A file or link that was set aside is complete. The user's own bytes need not stay there."""
        stand_in = self._aside.find(path)
        if stand_in is None or not stand_in.mode:
            return
        try:
            target = self._names.at(path)
            original = None if target.mode else self._judge.original_of(stand_in, ruling.place)
            if original and not self._leads_to_a_commands_file(stand_in):
                with self._recorder.making(target):
                    self._land(original, stand_in.mode, target, ruling)
            elif not is_same(stand_in, target):
                self._aside.announce(path)
                return
        except (Refusal, OSError, Changed):
            self._aside.announce(path)
            return
        os.unlink(stand_in.name, dir_fd=stand_in.parent)
        self._aside.crossed.discard(path)

    def _leads_to_a_commands_file(self, link: Target) -> bool:
        """The same text means another file from another folder. One that is missing will be protected."""
        if not stat.S_ISLNK(link.mode):
            return False
        end = trail(os.path.join(os.path.dirname(link.path), os.readlink(link.name, dir_fd=link.parent)))[-1]
        return self._judge.live.checks().is_open_to_commands(end)

    def _land(self, original: Target, mode: int, target: Target, ruling: Ruling) -> None:
        """From the user's file, since the command may still be writing its own."""
        if stat.S_ISLNK(mode):
            os.symlink(os.readlink(original.name, dir_fd=original.parent), target.name, dir_fd=target.parent)
            self._judge.live.note_nested([os.path.dirname((ruling.place.protected or target).path)])
        else:
            with open_to_read(original) as file:
                atomic.put(
                    target.parent, target.name, _pieces(file), None, overwrite=False, mode=mode & 0o777
                )
        self._judge.note_made(target, ruling)


def _overwrite(file: int, content: bytes) -> None:
    """Emptied first, so that no reader finds the new start with the old end."""
    os.ftruncate(file, 0)
    os.lseek(file, 0, os.SEEK_SET)
    atomic.write_all(file, [content])


def _pieces(file: int) -> Iterator[bytes]:
    return keeping.pieces(file, os.fstat(file).st_size)


def _copy(file: int, to: Target) -> None:
    with Owned(os.open(to.name, os.O_WRONLY | BY_NAME, 0o600, dir_fd=to.parent)) as copy:
        atomic.write_all(copy, _pieces(file))
        os.fchmod(copy, stat.S_IMODE(os.fstat(file).st_mode) | stat.S_IRUSR)
