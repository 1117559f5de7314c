"""Arranging the sandbox's mounts by descriptor (Linux 5.12).

bubblewrap's own mounts go by name, so a command that is already running could swap a link in under
them. It also takes quadratic time over them, and cannot mount again later.
"""

import ctypes
import errno
import os
import stat
import struct

from pathguard.base.linux import checked, libc, syscall
from pathguard.guard import beneath
from pathguard.guard.beneath import SEARCH, Changed, Owned

# These numbers are the same on every architecture.
_OPEN_TREE, _MOVE_MOUNT, _FSOPEN, _FSCONFIG, _FSMOUNT, _MOUNT_SETATTR = 428, 429, 430, 431, 432, 442
_CLONE, _EMPTY_PATH, _RECURSIVE = 1, 0x1000, 0x8000
_FROM_AND_TO_DESCRIPTORS = 0x04 | 0x40
_READ_ONLY, _NO_SUID, _NO_DEVICES = 1, 2, 4
_SET_STRING, _CREATE = 1, 6
_IS_MOUNT_ROOT = 0x2000

OWN_FOLDER = "/run/pathguard"
# What a covered name looks like from inside: the mask's name in OWN_FOLDER, and its mode.
_MASKS = {
    "empty file": stat.S_IFREG | 0o444,
    "unreadable file": stat.S_IFREG,
    "empty folder": stat.S_IFDIR | 0o555,
    "unreadable folder": stat.S_IFDIR | 0o444,
}
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")


def pin(top: int, path: str) -> int:
    """A descriptor for the very entry at a canonical path, even if that is a link."""
    folder, _, name = path[1:].rpartition("/")
    with Owned(beneath.open_name(top, os.fsencode(folder or "."), SEARCH)) as parent:
        return os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)


def clone(entry: int, *, add: int = 0, remove: int = 0) -> int:
    """A copy of the mounts at and below `entry`, not yet attached anywhere."""
    tree = syscall(_OPEN_TREE, entry, b"", _CLONE | os.O_CLOEXEC | _EMPTY_PATH | _RECURSIVE)
    if add:
        _change(tree, add, 0, _RECURSIVE)
    if remove:
        try:
            _change(tree, 0, remove, 0)
        except PermissionError:  # the host itself has it read-only
            pass
    return tree


def _change(mount: int, add: int, remove: int, reach: int) -> None:
    syscall(_MOUNT_SETATTR, mount, b"", _EMPTY_PATH | reach, struct.pack("4Q", add, remove, 0, 0), 32)


def _is_mount(entry: int) -> bool:
    status = ctypes.create_string_buffer(256)
    checked(libc.statx(entry, b"", _EMPTY_PATH, 0, status))
    return bool(struct.unpack_from("Q", status, 8)[0] & _IS_MOUNT_ROOT)


def _attach(tree: int, entry: int) -> None:
    syscall(_MOVE_MOUNT, tree, b"", entry, b"", _FROM_AND_TO_DESCRIPTORS)


def take_from_host(top: int, path: str, how: str) -> int:
    flags = {"read": _READ_ONLY | _NO_DEVICES, "device": _READ_ONLY}.get(how, _NO_DEVICES)
    with Owned(pin(top, path)) as entry:
        if stat.S_ISLNK(os.fstat(entry).st_mode):
            raise Changed
        return clone(entry, add=flags | _NO_SUID)


def _new_memory_disk(mode: str, size: str) -> int:
    with Owned(syscall(_FSOPEN, b"tmpfs", 1)) as context:
        for key, value in (("mode", mode), ("size", size)):
            if value:
                syscall(_FSCONFIG, context, _SET_STRING, key.encode(), value.encode(), 0)
        syscall(_FSCONFIG, context, _CREATE, 0, 0, 0)
        return syscall(_FSMOUNT, context, 1, _NO_SUID | _NO_DEVICES)


class Mounts:
    """The sandbox's file system, seen from inside its mount namespace."""

    def __init__(self) -> None:
        self._top = os.open("/", SEARCH)
        self._hidden_views: dict[str, int] = {}
        self._pinned: set[tuple[int, int]] = set()
        self._masks: dict[str, int] = {}

    def add_memory_disk(self, path: str, mode: str, size: str) -> None:
        with Owned(_new_memory_disk(mode, size)) as disk:
            self.add(disk, path)

    def add(self, tree: int, path: str) -> None:
        """Attach `tree`, making the way to it."""
        folder, _, name = path.rpartition("/")
        is_folder = stat.S_ISDIR(os.fstat(tree).st_mode)
        with Owned(self._make_way(path if is_folder else folder)) as way:
            if is_folder:
                _attach(tree, way)
                return
            with Owned(beneath.open_entry(way, name, os.O_RDONLY | os.O_CREAT | beneath.NO_WAIT)) as file:
                _attach(tree, file)

    def add_root(self, tree: int, path: str) -> None:
        """Attach a root twice. Folders are pinned in the lower copy, which the upper one covers.

        A mount point cannot be renamed in any view, while moves across it fail only in its own.
        """
        self.add(tree, path)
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
        with Owned(_new_memory_disk("755", "")) as disk:
            for name, mode in (_MASKS | dict.fromkeys(files, stat.S_IFREG | 0o444)).items():
                if stat.S_ISDIR(mode):
                    os.mkdir(name, dir_fd=disk)
                else:
                    with open(os.open(name, os.O_WRONLY | os.O_CREAT, dir_fd=disk), "wb") as file:
                        file.write(files.get(name, b""))
                os.chmod(name, stat.S_IMODE(mode), dir_fd=disk)
            self.add(disk, OWN_FOLDER)
            _change(disk, _READ_ONLY, 0, 0)
            self._masks = {name: os.open(name, os.O_PATH, dir_fd=disk) for name in _MASKS}

    def seal(self, scaffolds: list[str]) -> None:
        """Make the scaffolding read-only, so that a write outside the roots fails instead of vanishing."""
        _change(self._top, _READ_ONLY, 0, 0)
        # The devices are the host's own nodes, which root could otherwise chmod.
        for path in (*scaffolds, "/dev", *(f"/dev/{name}" for name in _DEVICES)):
            with Owned(pin(self._top, path)) as mount:
                _change(mount, _READ_ONLY, 0, 0)

    def cover_again(self, covers: list[tuple[str, str]]) -> None:
        """Saving a file on the host, by replacing it, takes its mount away."""
        for path, how in covers:
            try:
                with Owned(pin(self._top, path)) as entry:
                    is_covered = _is_mount(entry)
                if not is_covered:
                    self.cover([(path, how)])
            except (Changed, FileNotFoundError, NotADirectoryError):
                pass  # gone again, and pathguard hears of whatever comes next

    def cover(self, covers: list[tuple[str, str]]) -> None:
        """Lock, unlock or mask each path, outermost first, and pin the folders above it."""
        for path, how in covers:
            try:
                entry = pin(self._top, path)
            except (FileNotFoundError, NotADirectoryError):
                if self._root_of(path) is None:  # a secret that is out of sight already
                    continue
                raise Changed from None
            with Owned(entry), Owned(self._cover_for(entry, how)) as tree:
                _attach(tree, entry)
            self._pin_parents(path)

    def _cover_for(self, entry: int, how: str) -> int:
        if how == "lock":
            return clone(entry, add=_READ_ONLY)
        if how == "unlock":
            return clone(entry, remove=_READ_ONLY)
        kind = "folder" if stat.S_ISDIR(os.fstat(entry).st_mode) else "file"
        return clone(self._masks[f"{how} {kind}"])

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
