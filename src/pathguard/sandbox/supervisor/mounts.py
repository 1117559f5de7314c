"""Arranging the sandbox's mounts by descriptor (Linux 5.12).

bubblewrap's own mounts go by name, so a command that is already running could swap a link in under
them. It also takes quadratic time over them, and cannot mount again later.
"""

import errno
import os
import stat
import struct

from pathguard.base.linux import AT_EMPTY_PATH, AT_RECURSIVE, STATX_ATTR_MOUNT_ROOT, statx, syscall
from pathguard.guard import beneath
from pathguard.guard.beneath import SEARCH, Changed, Owned
from pathguard.sandbox.protocol import OWN_FOLDER, Cover, CoverType, Mount, MountType

# These numbers are the same on every architecture.
_OPEN_TREE, _MOVE_MOUNT, _FSOPEN, _FSCONFIG, _FSMOUNT, _MOUNT_SETATTR = 428, 429, 430, 431, 432, 442
_OPEN_TREE_CLONE = _FSOPEN_CLOEXEC = _FSMOUNT_CLOEXEC = 1
_MOVE_MOUNT_F_EMPTY_PATH, _MOVE_MOUNT_T_EMPTY_PATH = 0x04, 0x40
_MOUNT_ATTR_RDONLY, _MOUNT_ATTR_NOSUID, _MOUNT_ATTR_NODEV = 1, 2, 4
_FSCONFIG_SET_STRING, _FSCONFIG_CMD_CREATE = 1, 6

FROM_THE_HOST = {
    MountType.READ_ONLY: _MOUNT_ATTR_NODEV | _MOUNT_ATTR_RDONLY,
    MountType.WRITABLE: _MOUNT_ATTR_NODEV,
    MountType.LOCKABLE: _MOUNT_ATTR_NODEV,
    MountType.DEVICE: _MOUNT_ATTR_RDONLY,
}
# What a masked name looks like from inside, by whether it is a folder: a name in OWN_FOLDER, and its mode.
_MASKS = {
    (CoverType.EMPTY, False): ("empty file", stat.S_IFREG | 0o444),
    (CoverType.UNREADABLE, False): ("unreadable file", stat.S_IFREG),
    (CoverType.EMPTY, True): ("empty folder", stat.S_IFDIR | 0o555),
    (CoverType.UNREADABLE, True): ("unreadable folder", stat.S_IFDIR | 0o444),
}
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")


def pin(top: int, path: str) -> int:
    """A descriptor for the very entry at a canonical path, even if that is a link."""
    folder, _, name = path[1:].rpartition("/")
    with Owned(beneath.open_name(top, os.fsencode(folder or "."), SEARCH)) as parent:
        return os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)


def clone(entry: int, *, add: int = 0, remove: int = 0) -> int:
    """A copy of the mounts at and below `entry`, not yet attached anywhere."""
    tree = syscall(_OPEN_TREE, entry, b"", _OPEN_TREE_CLONE | os.O_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE)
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


def _attach(tree: int, entry: int) -> None:
    syscall(_MOVE_MOUNT, tree, b"", entry, b"", _MOVE_MOUNT_F_EMPTY_PATH | _MOVE_MOUNT_T_EMPTY_PATH)


def take_from_host(top: int, mount: Mount) -> int:
    with Owned(pin(top, mount.source)) as entry:
        if stat.S_ISLNK(os.fstat(entry).st_mode):
            raise Changed
        return clone(entry, add=FROM_THE_HOST[mount.type] | _MOUNT_ATTR_NOSUID)


def _new_tmpfs(mode: str, size: str) -> int:
    with Owned(syscall(_FSOPEN, b"tmpfs", _FSOPEN_CLOEXEC)) as context:
        for key, value in (("mode", mode), ("size", size)):
            if value:
                syscall(_FSCONFIG, context, _FSCONFIG_SET_STRING, key.encode(), value.encode(), 0)
        syscall(_FSCONFIG, context, _FSCONFIG_CMD_CREATE, 0, 0, 0)
        return syscall(_FSMOUNT, context, _FSMOUNT_CLOEXEC, _MOUNT_ATTR_NOSUID | _MOUNT_ATTR_NODEV)


class Mounts:
    """The sandbox's file system, seen from inside its mount namespace."""

    def __init__(self) -> None:
        self._top = os.open("/", SEARCH)
        self._hidden_views: dict[str, int] = {}
        self._pinned: set[tuple[int, int]] = set()
        self._masks: dict[str, int] = {}
        self._attached: list[str] = []  # the host's trees

    def add_from_host(self, tree: int, mount: Mount) -> None:
        self._attached.append(mount.path)
        if mount.type is MountType.LOCKABLE:
            self._add_lockable(tree, mount.path)
        else:
            with Owned(tree):
                self._add(tree, mount.path)

    def add_tmpfs(self, path: str, size: str) -> None:
        with Owned(_new_tmpfs("700", size)) as disk:
            self._add(disk, path)

    def _add(self, tree: int, path: str) -> None:
        """Attach `tree`, making the way to it."""
        folder, _, name = path.rpartition("/")
        is_folder = stat.S_ISDIR(os.fstat(tree).st_mode)
        with Owned(self._make_way(path if is_folder else folder)) as way:
            if is_folder:
                _attach(tree, way)
                return
            with Owned(beneath.open_entry(way, name, os.O_RDONLY | os.O_CREAT | beneath.NO_WAIT)) as file:
                _attach(tree, file)

    def _add_lockable(self, tree: int, path: str) -> None:
        """Attach a root twice. Folders are pinned in the lower copy, which the upper one covers.

        A mount point cannot be renamed in any view, while moves across it fail only in its own.
        """
        self._add(tree, path)
        self._hidden_views[path] = tree
        with Owned(clone(tree)) as upper:
            _attach(upper, tree)

    def add_link(self, path: str, target: str) -> None:
        folder, _, name = path.rpartition("/")
        with Owned(self._make_way(folder)) as way:
            try:
                os.symlink(target, name, dir_fd=way)
            except FileExistsError:
                pass

    def _make_way(self, path: str) -> int:
        """Open a folder, making what is missing. An earlier command may have left a link or file in /tmp."""
        folder = os.dup(self._top)
        for name in filter(None, path.split("/")):
            with Owned(folder) as parent:
                status = beneath.lstat_entry(parent, name)
                if status and not stat.S_ISDIR(status.st_mode):
                    os.rename(name, f"{name}.{os.urandom(4).hex()}", src_dir_fd=parent, dst_dir_fd=parent)
                if not status or not stat.S_ISDIR(status.st_mode):
                    try:
                        os.mkdir(name, 0o755, dir_fd=parent)
                    except FileExistsError:
                        pass
                folder = beneath.open_entry(parent, name, SEARCH)
        return folder

    def add_own_folder(self, files: dict[str, bytes]) -> None:
        with Owned(_new_tmpfs("755", "")) as disk:
            for name, mode in (dict(_MASKS.values()) | dict.fromkeys(files, stat.S_IFREG | 0o444)).items():
                if stat.S_ISDIR(mode):
                    os.mkdir(name, dir_fd=disk)
                else:
                    with open(os.open(name, os.O_WRONLY | os.O_CREAT, dir_fd=disk), "wb") as file:
                        file.write(files.get(name, b""))
                os.chmod(name, stat.S_IMODE(mode), dir_fd=disk)
            self._add(disk, OWN_FOLDER)
            _set_attributes(disk, _MOUNT_ATTR_RDONLY, 0, 0)
            self._masks = {name: os.open(name, os.O_PATH, dir_fd=disk) for name, _ in _MASKS.values()}

    def seal(self, scaffolds: list[str]) -> None:
        """Make the scaffolding read-only, so that a write outside the roots fails instead of vanishing."""
        _set_attributes(self._top, _MOUNT_ATTR_RDONLY, 0, 0)
        # The devices are the host's own nodes, which root could otherwise chmod.
        for path in (*scaffolds, "/dev", *(f"/dev/{name}" for name in _DEVICES)):
            with Owned(pin(self._top, path)) as mount:
                _set_attributes(mount, _MOUNT_ATTR_RDONLY, 0, 0)

    def cover_again(self, covers: list[Cover]) -> None:
        """For a name that is new, or was saved on the host by replacing it, which takes its mount away."""
        for cover in covers:
            try:
                with Owned(pin(self._top, cover.path)) as entry:
                    is_covered = statx(entry, "").attributes & STATX_ATTR_MOUNT_ROOT
                if not is_covered:
                    self.cover([cover])
            except (Changed, FileNotFoundError, NotADirectoryError):
                pass  # gone again, and pathguard hears of whatever comes next

    def cover(self, covers: list[Cover]) -> None:
        """Lock, unlock or mask each path, outermost first. In a writable root, pin the folders above it."""
        for path, kind in covers:
            try:
                entry = pin(self._top, path)
            except (FileNotFoundError, NotADirectoryError):
                if not any(path.startswith(tree + "/") for tree in self._attached):
                    continue  # a secret that is out of sight already
                raise Changed from None
            with Owned(entry), Owned(self._cover_for(entry, kind)) as tree:
                _attach(tree, entry)
            self._pin_parents(path)

    def _cover_for(self, entry: int, kind: CoverType) -> int:
        if kind is CoverType.LOCK:
            return clone(entry, add=_MOUNT_ATTR_RDONLY)
        if kind is CoverType.UNLOCK:
            return clone(entry, remove=_MOUNT_ATTR_RDONLY)
        name, _ = _MASKS[kind, stat.S_ISDIR(os.fstat(entry).st_mode)]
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
                        _attach(tree, folder)
