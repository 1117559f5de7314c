"""Finding the user's own programs, and what they need beside them."""

import os
import re
from collections.abc import Iterable, Iterator

from pathguard.base.links import stays_out_of, trail
from pathguard.base.paths import contains
from pathguard.base.settings_files import read_or_empty
from pathguard.git import layout
from pathguard.policy import defaults
from pathguard.sandbox.view.home.memo import Disk

# Where each folder is a program's own.
_INSTALLATIONS = (".local/share", ".local/opt", ".local/lib", "opt", "Applications")
_PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "share", "include")
_SYSTEMS_OWN = ("/usr/bin", "/usr/sbin", "/bin", "/sbin")


class Programs:
    """Yields what is worth showing. Nothing may depend on a link or a file in the `avoided` folders."""

    def __init__(self, disk: Disk, home: str, avoided: list[str], too_wide: list[str]) -> None:
        self._disk = disk
        self._home = home
        self._avoided = avoided
        self._too_wide = too_wide

    def on_path(self, folders: Iterable[str]) -> Iterator[str]:
        for folder in dict.fromkeys(os.path.normpath(each) for each in folders if os.path.isabs(each)):
            if folder in _SYSTEMS_OWN or not self._disk.is_folder(folder):
                continue
            if not stays_out_of(self._avoided, folder):
                continue
            yield folder
            prefix, name = os.path.split(folder)
            if name == "bin" and not self._is_too_wide(prefix):
                yield from self.base_interpreter(prefix)
                # With a .git it is another project, which only lends its scripts.
                if self._disk.is_folder(f"{prefix}/lib") and not self._disk.exists(f"{prefix}/.git"):
                    yield prefix
            yield from self.behind_entries(folder)

    def behind_entries(self, folder: str) -> Iterator[str]:
        """What the programs in a folder link to, or name as their interpreter."""
        if folder.endswith("/shims") and os.access(folder, os.R_OK):
            names = os.listdir(folder)[:3]  # all alike, and made anew whenever a shell starts
        else:
            names = self._disk.names_in(folder)
        for path in (f"{folder}/{name}" for name in names):
            if os.path.islink(path):
                yield from self.program(path)
            elif os.path.isfile(path) and os.access(path, os.X_OK):
                yield from self._interpreter_of(path)

    def program(self, path: str, *, is_interpreter: bool = False) -> Iterator[str]:
        if not (self._disk.is_program(path) and stays_out_of(self._avoided, path)):
            return
        real = os.path.realpath(path)
        if defaults.CREDENTIAL_NAMES.intersection(real.split("/")):
            return
        yield path
        if self._disk.exists(f"{(prefix := os.path.dirname(os.path.dirname(path)))}/pyvenv.cfg"):
            yield prefix  # its Python is a link out of it
        yield from self._installation(real)
        if not is_interpreter:
            yield from self._interpreter_of(real)

    def hooks_in(self, folder: str) -> Iterator[str]:
        """The one case in which a link in a root counts. The broker lets no command change it, and it shows
        only a program that the host's git would run."""
        hooks = [f"{folder}/{name}" for name in self._disk.names_in(folder) if name in layout.HOOKS]
        hooks = list(filter(self._disk.is_program, hooks))
        for path in (*[folder] * bool(hooks), *hooks):
            if spelt := _past_roots(path, self._avoided):
                yield from [spelt] if path == folder else self.program(spelt)

    def _installation(self, program: str) -> Iterator[str]:
        folder = os.path.dirname(program)
        prefix = os.path.dirname(folder) if folder.endswith("/bin") else folder
        if "/node_modules/" in program:
            yield program.partition("/node_modules/")[0] + "/node_modules"
        elif self._is_too_wide(prefix):
            return
        elif self._disk.exists(f"{prefix}/pyvenv.cfg"):
            yield prefix
            yield from self.base_interpreter(prefix)
        elif any(prefix.startswith(f"{self._home}/{name}/") for name in _INSTALLATIONS):
            yield prefix
        elif prefix != folder:
            is_project = self._disk.exists(f"{prefix}/.git")
            yield from (f"{prefix}/{name}" for name in _PREFIX_PARTS[: 1 if is_project else None])

    def _interpreter_of(self, script: str) -> Iterator[str]:
        try:
            with open(script, "rb") as file:
                line = re.match(rb"#! ?(/[^\s\0]+)", file.read(256))
        except OSError:
            return
        if line and os.path.dirname(interpreter := os.fsdecode(line[1])) not in _SYSTEMS_OWN:
            yield from self.program(interpreter, is_interpreter=True)

    def base_interpreter(self, environment: str) -> list[str]:
        """The program folders of the Python that a virtualenv was made from."""
        file = f"{environment}/pyvenv.cfg"
        if not (
            environment[:1] == "/"
            and self._disk.depend_on_contents(file)
            and stays_out_of(self._avoided, file)
        ):
            return []
        match = re.search(r"(?m)^home\s*=\s*(/[^\n\0]*)/bin/?$", os.fsdecode(read_or_empty(file)))
        if match is None:
            return []
        prefix = match[1]
        if not any(
            os.path.isfile(f"{prefix}/lib/{name}/os.py") for name in self._disk.names_in(f"{prefix}/lib")
        ):
            return []
        folders = [f"{prefix}/{name}" for name in ("bin", "lib", "include")]
        return [folder for folder in folders if not os.path.islink(folder)]

    def _is_too_wide(self, folder: str) -> bool:
        return any(contains(os.path.realpath(folder), wide) for wide in self._too_wide)


def _past_roots(path: str, roots: list[str]) -> str | None:
    """`path`, as it reads once the links in the roots have been followed."""
    for link in trail(path)[:-1]:
        if stays_out_of(roots, path):
            break
        if contains(link, path):
            target = os.path.join(os.path.dirname(link), os.readlink(link))
            path = os.path.normpath(target + path[len(link) :])
    return path if stays_out_of(roots, path) else None
