"""Going through a tree by descriptor, at any depth, with no recursion and few descriptors."""

import errno
import os
import stat
from collections.abc import Callable, Iterator

from pathguard.guard import beneath
from pathguard.policy.rules import Place

_HELD = 6  # the innermost folders that stay open


class Descent:
    """A position in a tree. It owns the descriptor that it starts with."""

    def __init__(self, top: int) -> None:
        self._open = [top]
        self._let_go: list[os.stat_result] = []

    def __enter__(self) -> "Descent":
        return self

    def __exit__(self, *_: object) -> None:
        while self._open:
            os.close(self._open.pop())

    @property
    def descriptor(self) -> int:
        return self._open[-1]

    def enter(self, name: str) -> None:
        self._open.append(beneath.open_entry(self.descriptor, name, beneath.LIST))
        if len(self._open) > _HELD:
            with beneath.Owned(self._open.pop(0)) as outermost:
                self._let_go.append(os.fstat(outermost))

    def leave(self) -> None:
        with beneath.Owned(self._open.pop()) as child:
            if not self._open:
                self._open.append(os.open("..", beneath.LIST, dir_fd=child))
                # If the child has been moved, ".." is some other folder, perhaps an outside one.
                if not os.path.samestat(os.fstat(self.descriptor), self._let_go.pop()):
                    raise beneath.failure(errno.ESTALE, "A folder was moved while it was being walked")


class Folder:
    """One folder's listing. `descriptor` is valid until the traversal is asked for its next folder."""

    def __init__(self, descriptor: int, place: Place, prefix: str = "", depth: int = 0) -> None:
        self.descriptor = descriptor
        self.place = place
        self.prefix = prefix  # the path from the top: empty, or ending in a slash
        self.depth = depth
        self.leaving = False
        self.folders: list[str] = []  # the caller may remove names, to keep the traversal out
        self.files: list[str] = []
        self.links: list[str] = []
        self.special: list[str] = []
        with os.scandir(descriptor) as entries:
            for entry in entries:
                if entry.is_file(follow_symlinks=False):
                    self.files.append(entry.name)
                elif entry.is_dir(follow_symlinks=False):
                    self.folders.append(entry.name)
                else:
                    (self.links if entry.is_symlink() else self.special).append(entry.name)

    @property
    def name(self) -> str:
        return self.place.path.rpartition("/")[2]

    def entries(self) -> Iterator[tuple[str, int]]:
        """Each name, with its kind as a file mode. Every special file counts as a FIFO."""
        for names, kind in (
            (self.folders, stat.S_IFDIR),
            (self.files, stat.S_IFREG),
            (self.links, stat.S_IFLNK),
            (self.special, stat.S_IFIFO),
        ):
            for name in names:
                yield name, kind


def traverse(
    descent: Descent,
    top: Place,
    on_error: Callable[[OSError], object] | None = None,
    *,
    into_denied: bool = False,
) -> Iterator[Folder]:
    """Yield each folder on the way in, and again with `leaving` set on the way out.

    No link is followed and by default no denied folder is entered. A folder that cannot be entered raises, or
    goes to `on_error` with its path from the top as the file name.
    """
    folder = Folder(descent.descriptor, top)
    yield folder
    stack = [(folder, iter(folder.folders))]
    while stack:
        folder, rest = stack[-1]
        name = next(rest, None)
        if name is None:
            stack.pop()
            folder.descriptor, folder.leaving = descent.descriptor, True
            yield folder
            if stack:
                descent.leave()
        elif not (place := folder.place.child(name, True)).denied or into_denied:
            try:
                child = _enter(descent, folder, name, place)
            except OSError as error:
                if on_error is None:
                    raise
                on_error(OSError(error.errno, error.strerror, folder.prefix + name))
            else:
                yield child
                stack.append((child, iter(child.folders)))


def _enter(descent: Descent, parent: Folder, name: str, place: Place) -> Folder:
    try:
        descent.enter(name)
    except beneath.Changed:
        raise beneath.failure(errno.ENOTDIR) from None
    try:
        return Folder(descent.descriptor, place, f"{parent.prefix}{name}/", parent.depth + 1)
    except BaseException:
        descent.leave()
        raise
