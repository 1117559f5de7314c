"""Arranging the sandbox's mounts by descriptor (Linux 5.12).

bubblewrap's own mounts go by name, so a command that is already running could swap a link in under
them. It also takes quadratic time over them, and cannot mount again later.
"""

import errno
import os
import stat
import struct
from collections.abc import Callable, Iterable
from contextlib import suppress

from pathguard.base.linux import AT_EMPTY_PATH, AT_RECURSIVE, STATX_ATTR_MOUNT_ROOT, statx, syscall
from pathguard.base.paths import innermost
from pathguard.base.state import digest
from pathguard.guard import beneath
from pathguard.guard.beneath import SEARCH, Changed, Owned
from pathguard.sandbox.protocol import OWN_FOLDER, Cover, CoverType, Mount, MountType
from pathguard.sandbox.view.standins import StandIn

# These numbers are the same on every architecture.
_OPEN_TREE, _MOVE_MOUNT, _FSOPEN, _FSCONFIG, _FSMOUNT, _MOUNT_SETATTR = 428, 429, 430, 431, 432, 442
_OPEN_TREE_CLONE = _FSOPEN_CLOEXEC = _FSMOUNT_CLOEXEC = 1
_MOVE_MOUNT_F_EMPTY_PATH, _MOVE_MOUNT_T_EMPTY_PATH = 0x04, 0x40
_MOUNT_ATTR_RDONLY, _MOUNT_ATTR_NOSUID, _MOUNT_ATTR_NODEV = 1, 2, 4
_FSCONFIG_SET_FLAG, _FSCONFIG_SET_STRING, _FSCONFIG_CMD_CREATE = 0, 1, 6

FROM_THE_HOST = {
    MountType.READ_ONLY: _MOUNT_ATTR_NODEV | _MOUNT_ATTR_RDONLY,
    MountType.WRITABLE: _MOUNT_ATTR_NODEV,
    MountType.LOCKABLE: _MOUNT_ATTR_NODEV,
    MountType.SPECIAL: _MOUNT_ATTR_RDONLY,
}
# What a masked name looks like from inside, by whether it is a folder: a name in OWN_FOLDER, and its mode.
_MASKS = {
    (CoverType.EMPTY, False): ("empty file", stat.S_IFREG | 0o444),
    (CoverType.UNREADABLE, False): ("unreadable file", stat.S_IFREG),
    (CoverType.EMPTY, True): ("empty folder", stat.S_IFDIR | 0o555),
    (CoverType.UNREADABLE, True): ("unreadable folder", stat.S_IFDIR | 0o444),
}
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")


def open_folder(top: int, path: str) -> int:
    """A descriptor for the folder at a canonical path."""
    return beneath.open_name(top, os.fsencode(path[1:] or "."), SEARCH)


def pin(top: int, path: str) -> int:
    """A descriptor for the very entry at a canonical path, even if that is a link."""
    folder, _, name = path.rpartition("/")
    with Owned(open_folder(top, folder)) as parent:
        return os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)


def clone(entry: int, *, add: int = 0, remove: int = 0, is_recursive: bool = True) -> int:
    """A copy of the mounts at and below `entry`, not yet attached anywhere."""
    tree = syscall(
        _OPEN_TREE, entry, b"", _OPEN_TREE_CLONE | os.O_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE * is_recursive
    )
    if add:
        _set_attributes(tree, add, 0, AT_RECURSIVE)
    if remove:
        try:
            _set_attributes(tree, 0, remove, 0)
        except PermissionError:  # the host itself has it read-only
            pass
    return tree


def _set_attributes(mount: int, add: int, remove: int, reach: int) -> None:
    syscall(_MOUNT_SETATTR, mount, b"", AT_EMPTY_PATH | reach, struct.pack("4Q", add, remove, 0, 0), 32)


def attach(tree: int, entry: int) -> None:
    syscall(_MOVE_MOUNT, tree, b"", entry, b"", _MOVE_MOUNT_F_EMPTY_PATH | _MOVE_MOUNT_T_EMPTY_PATH)


def take_from_host(top: int, mount: Mount) -> int:
    with Owned(pin(top, mount.source)) as entry:
        if stat.S_ISLNK(os.fstat(entry).st_mode):
            raise Changed
        return clone(entry, add=FROM_THE_HOST[mount.type] | _MOUNT_ATTR_NOSUID)


def new_file_system(kind: str, options: dict[str, str], flags: Iterable[str] = ()) -> int:
    with Owned(syscall(_FSOPEN, kind.encode(), _FSOPEN_CLOEXEC)) as context:
        for key, value in options.items():
            if value:
                syscall(_FSCONFIG, context, _FSCONFIG_SET_STRING, key.encode(), value.encode(), 0)
        for flag in flags:
            syscall(_FSCONFIG, context, _FSCONFIG_SET_FLAG, flag.encode(), 0, 0)
        syscall(_FSCONFIG, context, _FSCONFIG_CMD_CREATE, 0, 0, 0)
        return syscall(_FSMOUNT, context, _FSMOUNT_CLOEXEC, _MOUNT_ATTR_NOSUID | _MOUNT_ATTR_NODEV)


def _write(folder: int, name: str, content: bytes, mode: int) -> None:
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=folder), "wb") as file:
        file.write(content)
        os.fchmod(file.fileno(), mode)


def _put_away(folder: int, name: str) -> None:
    os.rename(name, f"{name}.{os.urandom(4).hex()}", src_dir_fd=folder, dst_dir_fd=folder)


def _enter(parent: int, name: str) -> int:
    try:
        return os.open(name, SEARCH | os.O_NOFOLLOW, dir_fd=parent)
    except NotADirectoryError:
        _put_away(parent, name)
    except FileNotFoundError:
        pass
    with suppress(FileExistsError):
        os.mkdir(name, 0o755, dir_fd=parent)
    return beneath.open_entry(parent, name, SEARCH)


class Mounts:
    """The sandbox's file system, seen from inside its mount namespace.

    `watch` is given the folder and name of each stand-in whose reading is to be told, and its path.
    """

    def __init__(self, watch: Callable[[int, str, str], None]) -> None:
        self._watch = watch
        self._top = os.open("/", SEARCH)
        self._hidden_views: dict[str, int] = {}
        self._pinned: set[tuple[int, int]] = set()
        self._masks: dict[str, int] = {}
        self._stand_ins: dict[str, str] = {}  # each path's name in the own folder
        self._trees: dict[str, int] = {}  # the host's, by where they are attached
        self._caches: set[str] = set()
        self._own_disks = {os.fstat(self._top).st_dev}

    def add_from_host(self, tree: int, mount: Mount) -> None:
        if mount.type is MountType.LOCKABLE:
            self._trees[mount.path] = self._add_lockable(tree, mount.path)
            return
        self._add(tree, mount.path)
        self._trees[mount.path] = tree
        if mount.type is MountType.CACHE:
            self._caches.add(mount.path)

    def add_tmpfs(self, path: str, size: str) -> None:
        disk = new_file_system("tmpfs", {"mode": "700", "size": size})
        self._own_disks.add(os.fstat(disk).st_dev)
        self._add(disk, path)
        self._trees[path] = disk

    def _add(self, tree: int, path: str) -> None:
        """Attach `tree`, making the way to it."""
        folder, _, name = path.rpartition("/")
        is_folder = stat.S_ISDIR(os.fstat(tree).st_mode)
        with Owned(self._make_way(path if is_folder else folder)) as way:
            if is_folder:
                attach(tree, way)
                return
            status = beneath.lstat_entry(way, name)
            if status and (stat.S_ISDIR(status.st_mode) or stat.S_ISLNK(status.st_mode)):
                _put_away(way, name)
                status = None
            if status is None:
                os.close(beneath.open_entry(way, name, os.O_RDONLY | os.O_CREAT | beneath.NO_WAIT))
            with Owned(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=way)) as file:
                attach(tree, file)

    def _add_lockable(self, tree: int, path: str) -> int:
        """Attach a root twice. Folders are pinned in the lower copy, which the upper one covers.

        A mount point cannot be renamed in any view, while moves across it fail only in its own.
        """
        self._add(tree, path)
        self._hidden_views[path] = tree
        attach(upper := clone(tree), tree)
        return upper

    def add_link(self, path: str, target: str) -> None:
        folder, _, name = path.rpartition("/")
        with Owned(self._make_way(folder)) as way, suppress(FileExistsError, FileNotFoundError):
            status = beneath.lstat_entry(way, name)
            if status and stat.S_ISLNK(status.st_mode) and os.readlink(name, dir_fd=way) != target:
                os.unlink(name, dir_fd=way)  # made for an earlier command, in a folder that lasts
            elif status and not stat.S_ISLNK(status.st_mode):  # such as an earlier command's mount point
                with suppress(OSError):
                    _put_away(way, name)
            os.symlink(target, name, dir_fd=way)

    def _make_way(self, path: str) -> int:
        """Open a folder, making what is missing. An earlier command may have left a link or file in /tmp."""
        start, rest = self._start_of(path)
        folder = os.dup(start)
        for name in filter(None, rest.split("/")):
            with Owned(folder) as parent:
                folder = _enter(parent, name)
        return folder

    def _start_of(self, path: str) -> tuple[int, str]:
        """The mount that holds a path, and the rest of it. By name, a running command could put a decoy in
        the mount's place, which would then get its masks."""
        tree = path
        while tree and tree not in self._trees:
            tree = tree.rpartition("/")[0]
        return self._trees.get(tree, self._top), path[len(tree) :]

    def _pin(self, path: str) -> int:
        start, rest = self._start_of(path)
        return pin(start, rest) if rest else os.dup(start)

    def add_own_folder(self, files: dict[str, bytes]) -> None:
        self._own = new_file_system("tmpfs", {"mode": "755"})
        for name, mode in (dict(_MASKS.values()) | dict.fromkeys(files, stat.S_IFREG | 0o444)).items():
            if stat.S_ISDIR(mode):
                os.mkdir(name, dir_fd=self._own)
                os.chmod(name, stat.S_IMODE(mode), dir_fd=self._own)
            else:
                _write(self._own, name, files.get(name, b""), stat.S_IMODE(mode))
        self._add(self._own, OWN_FOLDER)
        self._own_writable = clone(self._own)  # never attached
        _set_attributes(self._own, _MOUNT_ATTR_RDONLY, 0, 0)
        self._masks = {name: os.open(name, os.O_PATH, dir_fd=self._own) for name, _ in _MASKS.values()}

    def append_to_own_file(self, name: str, content: bytes) -> None:
        with open(os.open(name, os.O_WRONLY | os.O_APPEND, dir_fd=self._own_writable), "wb") as file:
            file.write(content)

    def add_stand_ins(self, files: Iterable[StandIn]) -> None:
        """For covers to use."""
        for path, content, remarks, _ in files:
            name = digest(path)  # the same for every command, since they share the links
            if self._stand_ins.get(path):
                os.unlink(name, dir_fd=self._own_writable)
            self._stand_ins[path] = name
            _write(self._own_writable, name, content, 0o444)
            if remarks:
                self._watch(self._own_writable, name, path)

    def add_copy(self, file: StandIn) -> None:
        """The command may change its own copy. A folder that lasts gets only a link, which leads nowhere
        once the user has removed the file."""
        folder, _, name = file.path.rpartition("/")
        with Owned(self._make_way(folder)) as way:
            status = beneath.lstat_entry(way, name)
            if os.fstat(way).st_dev in self._own_disks and not status:
                _write(way, name, file.content, 0o600)
                if file.remarks:
                    self._watch(way, name, file.path)
                return
            if status and not stat.S_ISLNK(status.st_mode):
                with suppress(FileNotFoundError):
                    _put_away(way, name)
        self.add_stand_ins([file])
        self.add_link(file.path, f"{OWN_FOLDER}/{self._stand_ins[file.path]}")

    def _stand_in(self, path: str) -> int:
        with Owned(os.open(self._stand_ins[path], os.O_PATH, dir_fd=self._own)) as file:
            return clone(file)

    def seal(self, scaffolds: list[str]) -> None:
        """Make the scaffolding read-only, so that a write outside the roots fails instead of vanishing."""
        _set_attributes(self._top, _MOUNT_ATTR_RDONLY, 0, 0)
        # The devices are the host's own nodes, which root could otherwise chmod.
        for path in (*scaffolds, "/dev", *(f"/dev/{name}" for name in _DEVICES)):
            with Owned(self._pin(path)) as mount:
                _set_attributes(mount, _MOUNT_ATTR_RDONLY, 0, 0)

    def cover_again(self, covers: list[Cover]) -> None:
        """For a name that is new, or was saved on the host by replacing it, which takes its mount away."""
        for cover in covers:
            try:
                with Owned(self._pin(cover.path)) as entry:
                    is_covered = statx(entry, "").attributes & STATX_ATTR_MOUNT_ROOT
                if not is_covered:
                    self.cover([cover])
            except PermissionError:
                self.cover([cover])
            except (Changed, FileNotFoundError, NotADirectoryError):
                pass  # gone again, and pathguard hears of whatever comes next

    def cover(self, covers: list[Cover]) -> None:
        """Lock, unlock or mask each path, outermost first. In a writable root, pin the folders above it."""
        for path, kind in covers:
            try:
                entry = self._pin(path)
            except (FileNotFoundError, NotADirectoryError, Changed):
                tree = innermost(self._trees, path)
                if not tree or tree in self._caches or os.fstat(self._trees[tree]).st_dev in self._own_disks:
                    continue  # a secret that is out of sight already
                raise Changed from None
            except PermissionError:  # another owner's folder, which root's broker could still open up
                self.cover([Cover(os.path.dirname(path), CoverType.UNREADABLE)])
                continue
            with Owned(entry), Owned(self._cover_for(entry, path, kind)) as cover:
                attach(cover, entry)
                if path in self._trees:
                    self._trees[path] = os.dup(cover)
            self._pin_parents(path)

    def _cover_for(self, entry: int, path: str, kind: CoverType) -> int:
        is_folder = stat.S_ISDIR(os.fstat(entry).st_mode)
        if kind is CoverType.STAND_IN:
            return self._cover_for(entry, path, CoverType.EMPTY) if is_folder else self._stand_in(path)
        if kind is CoverType.LOCK:
            return clone(entry, add=_MOUNT_ATTR_RDONLY)
        if kind is CoverType.UNLOCK:
            return clone(entry, remove=_MOUNT_ATTR_RDONLY)
        name, _ = _MASKS[kind, is_folder]
        return clone(self._masks[name])

    def _root_of(self, path: str) -> str | None:
        return next((root for root in self._hidden_views if path.startswith(root + "/")), None)

    def _pin_parents(self, path: str) -> None:
        if (root := self._root_of(path)) is None:
            return
        # Each pin is a copy of the folder on itself, so the way down stays open for later pins.
        parent = ""
        for name in path[len(root) + 1 :].split("/")[:-1]:
            parent += "/" + name
            with Owned(pin(self._hidden_views[root], parent)) as folder:
                status = os.fstat(folder)
                if not stat.S_ISDIR(status.st_mode):
                    raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
                if (status.st_dev, status.st_ino) not in self._pinned:
                    self._pinned.add((status.st_dev, status.st_ino))
                    with Owned(clone(folder)) as tree:
                        attach(tree, folder)
