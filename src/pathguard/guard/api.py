"""`Guard`: the public face of the file operations."""

import builtins
import errno
import io
import os
from collections.abc import Callable, Iterator
from typing import IO, Any, Self

from pathguard.base.notices import warn
from pathguard.guard import advice, bulk, files, globbing, listing, names
from pathguard.guard.gate import Gate
from pathguard.guard.refusal import Access, Verdict
from pathguard.guard.resolve import UntrustedPath
from pathguard.policy.layers import Layer, Layers, gather
from pathguard.policy.model import Policy
from pathguard.policy.pointers import OwnFiles


class Guard:
    """File operations that cannot leave the project, even while another process rearranges it.

    Relative paths start at `root`, and `~` is an ordinary name. The methods mirror `os` and `pathlib`.
    A refusal raises `Denied`; other failures are the usual `OSError`s. Threads may share one guard.

    The policy is the built-in rules, then the user's and the project's files (unless `load` is false),
    then `policy`.

    Not protected against: reading through a hard link that already exists, a mount inside a root, and
    whatever a program does with a file that it was allowed to write. Commands need a `Sandbox`.
    """

    def __init__(
        self, root: str | os.PathLike[str], policy: Policy | None = None, *, load: bool = True
    ) -> None:
        if policy is not None and not isinstance(policy, Policy):
            raise TypeError(f"policy must be a Policy, not {type(policy).__name__}")
        self._open(gather(root, None if policy is None else Layer("Policy", policy), load=load))

    def _open(self, layers: Layers) -> None:
        for notice in layers.notices:
            warn(notice)
        self._gate = Gate(layers)

    @property
    def root(self) -> str:
        """The project folder's real path."""
        return self._gate.project

    def close(self) -> None:
        """Let go of the roots. Operations under way finish, and open files stay open."""
        self._gate.roots.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Guard({self.root!r})"

    def check(self, path: UntrustedPath, access: Access = "read") -> Verdict:
        """Whether `path` could be read, written or deleted now. Advice, not a permit."""
        return self._gate.run(advice.explain, path, access)[0]

    def open(
        self,
        path: UntrustedPath,
        mode: str = "r",
        *,
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = "",
    ) -> IO[Any]:
        """Open a regular file. Text is UTF-8 and keeps its line ends. Writing this way is in place."""

        def opener(_: str, flags: int) -> int:
            if flags & os.O_ACCMODE == os.O_RDONLY:
                descriptor, _status = files.open_for_reading(self._gate, path)
            else:
                with self._gate.names.shared():
                    descriptor, _status = self._gate.run(files.open_file, path, flags)
            os.set_blocking(descriptor, True)
            return descriptor

        if "b" in mode:
            newline = newline or None
        else:
            encoding = encoding or "utf-8"
            # `open` would find a wrong option only after it had emptied the file.
            io.TextIOWrapper(io.BytesIO(), encoding, errors, newline)
            if buffering == 0:
                raise ValueError("can't have unbuffered text I/O")
        return builtins.open(os.fsdecode(path), mode, buffering, encoding, errors, newline, opener=opener)

    def read_bytes(self, path: UntrustedPath) -> bytes:
        descriptor, status = files.open_for_reading(self._gate, path)
        return files.read_all(descriptor, status.st_size)

    def read_text(
        self,
        path: UntrustedPath,
        *,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = "",
    ) -> str:
        data = self.read_bytes(path)
        if newline == "":
            return data.decode(encoding or "utf-8", errors or "strict")
        return io.TextIOWrapper(io.BytesIO(data), encoding or "utf-8", errors, newline).read()

    def write_bytes(self, path: UntrustedPath, data: bytes | bytearray | memoryview) -> int:
        """Replace the file atomically, keeping its mode, and its owner and attributes where permitted."""
        view = memoryview(data)
        with self._gate.names.shared():
            self._gate.run(files.write, path, view.cast("B") if view.nbytes else b"")
        return view.nbytes

    def write_text(
        self,
        path: UntrustedPath,
        data: str,
        *,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = "",
    ) -> int:
        encoded = io.BytesIO()
        text = io.TextIOWrapper(encoded, encoding or "utf-8", errors, newline, write_through=True)
        text.write(data)
        self.write_bytes(path, encoded.getvalue())
        return len(data)

    def stat(self, path: UntrustedPath, *, follow_symlinks: bool = True) -> os.stat_result:
        return self._gate.run(names.status, path, "always" if follow_symlinks else "before a slash")

    def lstat(self, path: UntrustedPath) -> os.stat_result:
        return self.stat(path, follow_symlinks=False)

    def exists(self, path: UntrustedPath, *, follow_symlinks: bool = True) -> bool:
        """Whether the path exists. For a refused path the answer is `Denied`, not False."""
        try:
            self.stat(path, follow_symlinks=follow_symlinks)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):  # a refusal is EACCES
                raise
            return False
        return True

    def readlink(self, path: UntrustedPath) -> str:
        return self._gate.run(names.readlink, path)

    def listdir(self, path: UntrustedPath = ".") -> list[str]:
        return self._gate.run(listing.listdir, path)

    def scandir(self, path: UntrustedPath = ".") -> listing.Entries:
        return self._gate.run(listing.scandir, path)

    def walk(
        self,
        path: UntrustedPath = ".",
        *,
        topdown: bool = True,
        onerror: Callable[[OSError], object] | None = None,
    ) -> Iterator[tuple[str, list[str], list[str]]]:
        """As `os.walk`. Links and denied folders are listed and not entered. A bad `path` raises at once."""
        os.close(self._gate.run(listing.open_folder, path)[0])
        return listing.walk(self._gate, os.fsdecode(path), topdown, onerror)

    def glob(self, pattern: str, *, path: UntrustedPath = ".") -> list[str]:
        """The sorted paths below `path` that match. Wildcards match hidden names, and follow no link."""
        return globbing.glob(self._gate, pattern, os.fsdecode(path))

    def mkdir(
        self, path: UntrustedPath, *, mode: int = 0o777, parents: bool = False, exist_ok: bool = False
    ) -> None:
        with self._gate.names.shared():
            self._gate.run(names.makedirs if parents else names.mkdir, path, mode, exist_ok=exist_ok)

    def symlink(self, path: UntrustedPath, *, target: UntrustedPath) -> None:
        """Make a link at `path`. The target is only text: it is judged whenever the link is followed."""
        with self._gate.names.shared():
            self._gate.run(names.symlink, path, target)

    def chmod(self, path: UntrustedPath, mode: int) -> None:
        with self._gate.names.shared():
            self._gate.run(files.chmod, path, mode)

    def remove(self, path: UntrustedPath, *, missing_ok: bool = False) -> None:
        """Remove a file, or a link itself."""
        try:
            with self._gate.names.shared():
                self._gate.run(names.remove, path)
        except FileNotFoundError:
            if not missing_ok:
                raise

    def rmdir(self, path: UntrustedPath) -> None:
        with self._gate.names.shared():
            self._gate.run(names.rmdir, path)

    def rmtree(self, path: UntrustedPath) -> None:
        """Remove a folder and all in it, or a link itself. One guarded entry stops it before it starts."""
        with self._gate.names.shared():
            self._gate.run(bulk.rmtree, path)

    def rename(self, source: UntrustedPath, destination: UntrustedPath, *, overwrite: bool = False) -> None:
        """Move a file, a folder or a link itself. Every entry must be allowed under both of its names."""
        with self._gate.names.alone():
            self._gate.run_pair(bulk.rename, source, destination, overwrite=overwrite)

    def copy(self, source: UntrustedPath, destination: UntrustedPath, *, overwrite: bool = False) -> None:
        """Copy a file or a whole folder, all or nothing. Links inside a folder stay links."""
        with self._gate.names.shared():
            self._gate.run_pair(bulk.copy, source, destination, overwrite=overwrite)


def guard_for(layers: Layers) -> Guard:
    """A guard on layers that are already gathered."""
    guard = Guard.__new__(Guard)
    guard._open(layers)
    return guard


def gate_of(guard: Guard) -> Gate:
    """For the layers above, which need more than the public methods."""
    return guard._gate


def guard_on_commands_tmp(folder: str) -> Guard:
    """For reading. That folder lies among pathguard's own files, which every other guard denies."""
    own, guard = OwnFiles(), Guard.__new__(Guard)
    own.paths = []
    guard._gate = Gate(gather(folder, Layer("a command's /tmp", Policy(read_only=True)), load=False), own)
    return guard
