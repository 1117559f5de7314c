"""Step three for the calls that open, make or remove one name. Errors come in the kernel's order."""

import errno
import os
import resource
import signal
import stat
import struct
from _socket import AF_UNIX
from contextlib import nullcontext
from typing import NamedTuple

from pathguard.base.linux import AT_FDCWD, checked, libc
from pathguard.guard.beneath import LIST, Changed, Owned, failure, open_name
from pathguard.guard.resolve import Follow
from pathguard.policy.commands import FREELY_WRITTEN, Change, Kind, Outcome, is_regenerated
from pathguard.sandbox.broker.aside import Aside
from pathguard.sandbox.broker.caller import Caller
from pathguard.sandbox.broker.judge import Judge, Refusal, Ruling
from pathguard.sandbox.broker.listener import Opened, Reply
from pathguard.sandbox.broker.names import Names, Outside, Target, Unreachable
from pathguard.sandbox.broker.open_flags import (
    BY_NAME,
    EXCLUSIVE,
    O_TMPFILE_BIT,
    WRITING,
    follow_for,
    is_exclusive,
)
from pathguard.sandbox.broker.recorder import Recorder
from pathguard.sandbox.broker.staging import Staging
from pathguard.sandbox.broker.unsharing import unshare

UNIX_PATH_MAX = 108


class Context(NamedTuple):
    """What every action works with."""

    caller: Caller
    names: Names
    judge: Judge
    aside: Aside
    staging: Staging
    recorder: Recorder

    def resolve(self, folder: int, path: str, follow: Follow) -> Target | Outside:
        try:
            target = self.names.resolve(folder, path, follow)
            while isinstance(target, Outside) and self._opens_a_cache(target, follow):
                target = self.names.resolve(folder, path, follow)
        except Unreachable as error:
            self.judge.require_visible(error.landing.path)
            raise
        if isinstance(target, Target):
            self.judge.require_visible(target.path)
        return target

    def _opens_a_cache(self, outside: Outside, follow: Follow) -> bool:
        """A call that acts on a link itself leaves that one as it is."""
        host, landing = self.names.outside_roots.shared_host, outside.landing
        if not (host and landing and host.caches.sources):
            return False
        last = [landing.path] * (stat.S_ISLNK(landing.mode) and follow != "never")
        self.caller.set_umask()
        return any(map(host.caches.open, (*(link.path for link in landing.links), *last)))

    def existing(self, target: Target) -> Target:
        """What the command believes to be there, which may be something that it had set aside."""
        found = target if target.mode else self.aside.find(target.path)
        if found is None or not found.mode:
            raise failure(errno.ENOENT)
        if target.must_be_folder and not stat.S_ISDIR(found.mode):
            raise failure(errno.ENOTDIR)
        if found.pinned is not None:
            self.recorder.using_nameless(found.pinned)
        return found

    def leave_to_the_kernel(self, change: Change, outside: Outside) -> Reply:
        self.judge.note_outside(change, outside)
        return Reply.CONTINUE


def require_vacant(target: Target) -> None:
    """For a new name that is no folder."""
    if target.mode or target.must_be_folder:
        raise failure(errno.EEXIST if target.mode else errno.ENOENT)


class Changes:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._caller, self._names, self._judge, self._aside, self._staging, self._recorder = context

    def open(self, folder: int, path: str, flags: int, mode: int) -> Reply | Opened:
        if flags & os.O_PATH or (flags & os.O_DIRECTORY and flags & os.O_CREAT):
            return Reply.CONTINUE  # the first ignores the other flags, and the second is an error
        if flags & O_TMPFILE_BIT:
            return self._open_nameless(folder, path, flags, mode)
        try:
            target = self._context.resolve(folder, path, follow_for(flags))
        except Unreachable as error:
            raise (
                failure(errno.EISDIR) if flags & os.O_CREAT and error.landing.slash_reached else error
            ) from None
        if isinstance(target, Outside):
            is_missing = target.landing and not target.landing.mode
            is_new = is_exclusive(flags) or (flags & os.O_CREAT and is_missing)
            return self._context.leave_to_the_kernel(Change.CREATE if is_new else Change.WRITE, target)
        if flags & os.O_CREAT and target.landing and target.landing.slash_reached:
            raise failure(errno.EISDIR)
        if flags & (os.O_EXCL | os.O_APPEND | os.O_ACCMODE) == os.O_WRONLY and self._is_regenerated(target):
            self._aside.crossed.add(target.path)
            return Opened(self._create(target, flags, stat.S_IMODE(target.mode)), flags)
        if flags & os.O_CREAT and (not target.mode or target.path in self._aside.crossed):
            return Opened(self._create(target, flags, mode), flags)
        if is_exclusive(flags):
            raise failure(errno.EEXIST)
        return self._open_existing(self._context.existing(target), flags)

    def _is_regenerated(self, target: Target) -> bool:
        return (
            stat.S_ISREG(target.mode)
            and "/_/" in target.path
            and is_regenerated(self._judge.classify(target, False)[1])
        )

    def _create(self, target: Target, flags: int, mode: int) -> int:
        ruling = self._judge.permit(Change.CREATE, target)
        if ruling.outcome is Outcome.SET_ASIDE and not target.mode and self._caller.is_git():
            self._aside.added_by_git.add(target.path)
        self._caller.adopt_umask()
        try:
            if ruling.outcome is not Outcome.ALLOW:
                return self._staging.open(target, ruling, flags, mode)
            # Exclusively, or the open could reach something that has appeared since it was judged.
            with self._recorder.making(target):
                file = self._names.hold(os.open(target.name, flags | BY_NAME, mode, dir_fd=target.parent))
        except FileExistsError:
            raise Changed from None
        self._judge.note_made(target, ruling)
        return file

    def _open_existing(self, target: Target, flags: int) -> Reply | Opened:
        kind = stat.S_IFMT(target.mode)
        if kind != stat.S_IFDIR and flags & os.O_DIRECTORY:
            raise failure(errno.ENOTDIR)
        if kind == stat.S_IFSOCK and flags & WRITING and not os.access(self._names.pin(target), os.W_OK):
            raise failure(errno.EACCES)
        if kind not in (stat.S_IFREG, stat.S_IFIFO):
            codes = {stat.S_IFDIR: errno.EISDIR, stat.S_IFLNK: errno.ELOOP, stat.S_IFSOCK: errno.ENXIO}
            raise failure(codes.get(kind, errno.EACCES))  # the roots are mounted nodev
        if not flags & WRITING and (kind == stat.S_IFIFO or not self._is_freely_written(target, False)):
            return Reply.CONTINUE
        ruling = self._judge.permit(Change.WRITE, target)
        if kind == stat.S_IFIFO:
            return self._open_fifo(target, flags)
        if ruling.outcome is Outcome.CHECK:
            return Opened(self._staging.open(target, ruling, flags, 0), flags)
        if flags & WRITING and os.access(self._names.pin(target), os.W_OK):
            unshare(target, self._names, self._judge)
        try:
            with self._recorder.writing(target) if flags & WRITING else nullcontext():
                file = self._names.hold(os.open(self._names.pin(target), flags & ~BY_NAME))
        except FileNotFoundError:
            raise Changed from None
        if ruling.place.denied:
            self._judge.note_made(target, ruling)
        return Opened(file, flags)

    def _is_freely_written(self, target: Target, is_folder: bool) -> bool:
        return self._judge.classify(target, is_folder)[0] in FREELY_WRITTEN

    def _open_fifo(self, target: Target, flags: int) -> Reply | Opened:
        try:
            fifo = self._names.hold(os.open(self._names.pin(target), flags & ~BY_NAME | os.O_NONBLOCK))
        except OSError as error:
            if error.errno != errno.ENXIO or flags & os.O_NONBLOCK:
                raise
            if self._names.outside_roots.has_mounts:
                return Reply.CONTINUE  # a read-only mount lets this through, and the caller waits for itself
            return self._caller.keep_waiting()  # it has no reader yet
        os.set_blocking(fifo, not flags & os.O_NONBLOCK)
        return Opened(fifo, flags)

    def _open_nameless(self, folder: int, path: str, flags: int, mode: int) -> Reply | Opened:
        target = self._context.resolve(folder, path, follow_for(flags))
        if isinstance(target, Outside):
            return Reply.CONTINUE
        if not stat.S_ISDIR(self._context.existing(target).mode):
            raise failure(errno.ENOTDIR)
        if not self._is_freely_written(target, True):
            raise failure(errno.EOPNOTSUPP)  # so the program gives the file a name, which can be judged
        self._caller.adopt_umask()
        return Opened(self._names.hold(os.open(self._names.pin(target), flags & ~os.O_NOFOLLOW, mode)), flags)

    def truncate(self, path: str, length: int) -> Reply:
        if length < 0:
            raise failure(errno.EINVAL)
        target = self._context.resolve(AT_FDCWD, path, "always")
        if isinstance(target, Outside):
            return self._context.leave_to_the_kernel(Change.WRITE, target)
        if not stat.S_ISREG((target := self._context.existing(target)).mode):
            raise failure(errno.EISDIR if stat.S_ISDIR(target.mode) else errno.EINVAL)
        opened = self._open_existing(target, os.O_WRONLY)
        assert isinstance(opened, Opened)
        limit = resource.prlimit(self._caller.thread, resource.RLIMIT_FSIZE)[0]
        if 0 <= limit < length and length > os.fstat(opened.descriptor).st_size:
            os.kill(self._caller.thread, signal.SIGXFSZ)
            raise failure(errno.EFBIG)
        os.ftruncate(opened.descriptor, length)
        return Reply.DONE

    def mkdir(self, folder: int, path: str, mode: int) -> Reply:
        target = self._context.resolve(folder, path, "never")
        if isinstance(target, Outside):
            return self._context.leave_to_the_kernel(Change.MKDIR, target)
        if target.mode:
            raise failure(errno.EEXIST)
        ruling = self._judge.permit(Change.MKDIR, target)
        self._caller.adopt_umask()
        if ruling.outcome is Outcome.SET_ASIDE:
            self._aside.mirror_folder(target.path)
        with self._recorder.making(target._replace(mode=stat.S_IFDIR)):
            os.mkdir(target.name, mode, dir_fd=target.parent)
        self._judge.note_made(target, ruling)
        return Reply.DONE

    def mknod(self, folder: int, path: str, mode: int, device: int) -> Reply:
        kind = stat.S_IFMT(mode)
        if kind not in (0, stat.S_IFREG, stat.S_IFIFO, stat.S_IFSOCK, stat.S_IFCHR, stat.S_IFBLK):
            raise failure(errno.EPERM if kind == stat.S_IFDIR else errno.EINVAL)
        target = self._context.resolve(folder, path, "never")
        if isinstance(target, Outside):
            return self._context.leave_to_the_kernel(Change.MKNOD, target)
        require_vacant(target)
        if kind in (0, stat.S_IFREG):
            self._create(target, os.O_WRONLY | EXCLUSIVE, stat.S_IMODE(mode))
            return Reply.DONE
        ruling = self._judge.permit(Change.MKNOD, target)
        self._caller.adopt_umask()
        with self._recorder.making(target):
            os.mknod(target.name, mode, device, dir_fd=target.parent)
        self._judge.note_made(target, ruling)
        return Reply.DONE

    def symlink(self, text: str, folder: int, path: str) -> Reply:
        if not text:
            raise failure(errno.ENOENT)
        target = self._context.resolve(folder, path, "never")
        if isinstance(target, Outside):
            return self._context.leave_to_the_kernel(Change.SYMLINK, target)
        if target.path not in self._aside.crossed:
            require_vacant(target)
        self.make_link(text, target, self._judge.permit(Change.SYMLINK, target))
        return Reply.DONE

    def make_link(self, text: str, target: Target, ruling: Ruling) -> None:
        if ruling.outcome is Outcome.SET_ASIDE:
            stand_in = self._aside.stand_in(target.path)
            os.symlink(text, stand_in.name, dir_fd=stand_in.parent)
            self._staging.land_or_announce(target.path, ruling)
            return
        if ruling.outcome is Outcome.CHECK:
            self._judge.require_harmless(Change.SYMLINK, ruling.kind, ruling.place, b"", os.fsencode(text))
        with self._recorder.making(target):
            os.symlink(text, target.name, dir_fd=target.parent)
        self._judge.note_made(target, ruling)

    def bind(self, descriptor: int, path: str) -> Reply:
        target = self._context.resolve(AT_FDCWD, path, "never")
        if isinstance(target, Outside):
            return self._context.leave_to_the_kernel(Change.MKNOD, target)
        return self.bind_in_a_root(self._names.hold(self._caller.borrow(descriptor)), path, target)

    def bind_in_a_root(self, socket: int, path: str, target: Target) -> Reply:
        """No call binds below a descriptor, and a server may ask its socket for the path that it gave. So
        that very path is used, unless it holds a link. The name lock keeps any from appearing."""
        if target.mode or target.must_be_folder:
            raise failure(errno.EADDRINUSE if target.mode else errno.ENOENT)
        ruling = self._judge.permit(Change.MKNOD, target)
        self._caller.adopt_umask()
        if not self._enter_start_of(path, target):
            os.fchdir(target.parent)
            path = target.name
        try:
            address = struct.pack("H", AF_UNIX) + os.fsencode(path)[:UNIX_PATH_MAX]
            with self._recorder.making(target):
                checked(libc.bind(socket, address, len(address)))
        finally:
            os.chdir("/")
        self._judge.note_made(target, ruling)
        return Reply.DONE

    def _enter_start_of(self, path: str, target: Target) -> bool:
        """Whether `path`, from the broker's working directory, now leads to `target` without a link."""
        start = "/" if path[0] == "/" else self._caller.folder(AT_FDCWD)
        folder = os.path.dirname(path) or "."
        try:
            os.chdir(start)
            is_plain = ".." not in folder.lstrip("./") and not (target.landing and target.landing.links)
            return is_plain and os.path.samestat(os.stat(folder), os.fstat(target.parent))
        except OSError:
            return False

    def unlink(self, folder: int, path: str) -> Reply:
        target = self._context.resolve(folder, path, "never")
        if isinstance(target, Outside):
            return self._context.leave_to_the_kernel(Change.REMOVE, target)
        if self._staging.open_files and not stat.S_ISDIR(target.mode):
            self._staging.finish_below(target.path)
            target = self._names.at(target.path)._replace(landing=target.landing)
        if stat.S_ISDIR((target := self._context.existing(target)).mode):
            is_permitted = target.must_be_folder or os.access(".", os.W_OK, dir_fd=target.parent)
            raise failure(errno.EISDIR if is_permitted else errno.EACCES)
        try:
            ruling = self._judge.permit(Change.REMOVE, target)
        except Refusal:
            kind, place = self._judge.classify(target, False)
            if kind is not Kind.PROTECTED or not self._judge.may_cross(place):
                raise
            # If this failed, git would stop halfway through a checkout, with nothing to abort.
            self._aside.crossed.add(target.path)
            return Reply.DONE
        self._judge.note_going(target, ruling)
        with self._recorder.removing(target):
            os.unlink(target.name, dir_fd=target.parent)
        return Reply.DONE

    def rmdir(self, folder: int, path: str) -> Reply:
        target = self._context.resolve(folder, path, "never")
        if isinstance(target, Outside) and target.path in self._names.outside_roots.caches:
            # A mount point cannot go. Once it is empty, that is all the same to the tool that cleans it.
            with Owned(open_name(self._caller.root, os.fsencode(target.path[1:]), LIST)) as cache:
                if os.listdir(cache):
                    raise failure(errno.ENOTEMPTY)
            return Reply.DONE
        if isinstance(target, Outside):
            return self._context.leave_to_the_kernel(Change.REMOVE, target)
        if target.dots or not target.mode:
            raise failure({".": errno.EINVAL, "..": errno.ENOTEMPTY, "": errno.ENOENT}[target.dots])
        try:
            ruling = self._judge.permit(Change.REMOVE, target, is_folder=True)
        except Refusal as refusal:
            if refusal.verdict.reason != "denied" and os.listdir(self._names.pin(target)):
                raise failure(errno.ENOTEMPTY) from None  # programs try folders on the off chance
            raise
        if ruling.kind is Kind.PROTECTED and not os.listdir(self._names.pin(target)):
            self._judge.note_going(target, ruling)
        with self._recorder.removing(target):
            os.rmdir(target.name, dir_fd=target.parent)
        return Reply.DONE
