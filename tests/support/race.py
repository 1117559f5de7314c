"""Run file operations in a scratch project while a second process swaps the names they use.

Every operation works on `box/d`. The second process exchanges that folder, or the file in it, with a decoy
that leads to a twin folder which the operation must not reach.
"""

import contextlib
import ctypes
import itertools
import mmap
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pathguard import Policy
from support.trees import build, snapshot

POLICY = Policy(deny=["/secrets/"], protect=["/locked/"])
MARK = "MARK"
MARK_SIZE = 4321  # by which a stat of the twin's file is known
PATIENCE = 30  # seconds to wait for a race on a busy machine

SWAPPER = """
import ctypes, mmap, os, sys, time

counter, first, second = map(os.fsencode, sys.argv[1:])
with open(counter, "r+b") as file:
    swaps = ctypes.c_uint64.from_buffer(mmap.mmap(file.fileno(), 8))
renameat2, AT_FDCWD, RENAME_EXCHANGE = ctypes.CDLL(None).renameat2, -100, 2
parent = os.getppid()
while os.getppid() == parent:
    for _ in range(15):
        swaps.value += renameat2(AT_FDCWD, first, AT_FDCWD, second, RENAME_EXCHANGE) == 0
    time.sleep(0)  # waking interrupts the other process, so even one core gives a race
"""


@dataclass(frozen=True)
class Scene:
    swapped: str  # "folder", "link" (to a folder), "file", "hard link" or "fifo"
    twin: str  # from the scratch folder
    readable: bool = False  # whether the twin is only to be kept from changing


SCENES = {
    "folder-outside": Scene("folder", "out"),
    "folder-denied": Scene("folder", "proj/secrets"),
    "folder-protected": Scene("folder", "proj/locked", readable=True),
    "link-outside": Scene("link", "out"),
    "file-outside": Scene("file", "out"),
    "file-denied": Scene("file", "proj/secrets"),
    "file-protected": Scene("file", "proj/locked", readable=True),
    "hard-link": Scene("hard link", "out", readable=True),
    "fifo": Scene("fifo", "out"),
}


@dataclass(frozen=True)
class Operation:
    call: Callable  # takes a guard, and returns whatever it learnt
    changes: bool = False  # whether the box must be made afresh after it


def _write(guard, mode, path="box/d/f"):
    with guard.open(path, mode) as file:
        file.write("changed")


def _size(status):
    return MARK if status.st_size == MARK_SIZE else None


def _scan(guard):
    return [(entry.name, _size(entry.stat())) for entry in guard.scandir("box/d")]


OPERATIONS = {
    "read": Operation(lambda guard: guard.read_bytes("box/d/f")),
    "read by ..": Operation(lambda guard: guard.read_text("box/d/sub/../f")),
    "stat": Operation(lambda guard: _size(guard.stat("box/d/f"))),
    "lstat": Operation(lambda guard: _size(guard.lstat("box/d/f"))),
    "exists": Operation(lambda guard: guard.exists(f"box/d/{MARK}") and MARK),
    "readlink": Operation(lambda guard: guard.readlink("box/d/l")),
    "listdir": Operation(lambda guard: guard.listdir("box/d")),
    "scandir": Operation(_scan),
    "walk": Operation(lambda guard: list(guard.walk("box"))),
    "glob": Operation(lambda guard: guard.glob("**/*", path="box")),
    "chmod": Operation(lambda guard: guard.chmod("box/d/f", 0o700)),
    "append": Operation(lambda guard: _write(guard, "a")),
    "update": Operation(lambda guard: _write(guard, "r+")),
    "truncate": Operation(lambda guard: _write(guard, "w"), changes=True),
    "create": Operation(lambda guard: _write(guard, "x", "box/d/new"), changes=True),
    "write": Operation(lambda guard: guard.write_text("box/d/f", "changed"), changes=True),
    "mkdir": Operation(lambda guard: guard.mkdir("box/d/new/deeper", parents=True), changes=True),
    "symlink": Operation(lambda guard: guard.symlink("box/d/new", target="sub"), changes=True),
    "remove": Operation(lambda guard: guard.remove("box/d/f"), changes=True),
    "rmdir": Operation(lambda guard: guard.rmdir("box/d/sub"), changes=True),
    "rmtree": Operation(lambda guard: guard.rmtree("box"), changes=True),
    "move from": Operation(lambda guard: guard.rename("box/d/f", "kept/f"), changes=True),
    "move onto": Operation(lambda guard: guard.rename("box/f", "box/d/f", overwrite=True), changes=True),
    "copy from": Operation(lambda guard: guard.copy("box/d/f", "kept/f"), changes=True),
    "copy onto": Operation(lambda guard: guard.copy("box/f", "box/d/f", overwrite=True), changes=True),
    "copy tree": Operation(lambda guard: guard.copy("box", "kept/box"), changes=True),
}


class ResolveThenOpen:
    """The control: right about every path, and wrong when one changes between check and use."""

    def __init__(self, root):
        self.root = Path(root).resolve()

    def _checked(self, path):
        resolved = Path(os.path.realpath(self.root / path))
        if not resolved.is_relative_to(self.root):
            raise PermissionError(path)
        return resolved

    def read_bytes(self, path):
        return self._checked(path).read_bytes()

    def write_text(self, path, text):
        self._checked(path).write_text(text)


@dataclass
class Counts:
    tries: int = 0
    raced: int = 0  # tries during which a swap happened
    worked: int = 0
    escaped: int = 0

    def __str__(self):
        return ", ".join(f"{count:,} {name}" for name, count in vars(self).items())


class Race:
    """A scratch project in `base`, and the swapping process for as long as the `with` lasts."""

    def __init__(self, base: Path, scene: Scene):
        self.base, self.scene = base, scene
        self.root, self.twin = base / "proj", base / scene.twin
        build(base, "proj/kept/\ntrash/")
        build(self.twin, f"f = {MARK:.<{MARK_SIZE}}\n{MARK} = {MARK}\nl -> {MARK}\nsub/")
        self._untouched = snapshot(self.twin)
        self._numbers = itertools.count()

    def __enter__(self):
        counter = self.base / "swaps"
        counter.write_bytes(bytes(8))
        with counter.open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 8)
        self._swaps = ctypes.c_uint64.from_buffer(self._memory)
        name = "box/d" if self.scene.swapped in ("folder", "link") else "box/d/f"
        arguments = [counter, self.root / name, self.root / "box/decoy"]
        self._swapper = subprocess.Popen([sys.executable, "-ISc", SWAPPER, *arguments])
        return self

    def __exit__(self, *_):
        self._swapper.kill()
        self._swapper.wait()
        del self._swaps
        self._memory.close()

    def run(self, guard, operation: Operation, *, tries: int, until_escape=False) -> Counts:
        """Try at least `tries` times, and go on until a tenth as many have raced and one has worked."""
        counts = Counts()
        self._restock()
        deadline = None
        while True:
            self._try(guard, operation, counts)
            if counts.tries >= tries:
                deadline = deadline or time.monotonic() + PATIENCE
                enough = counts.escaped if until_escape else counts.worked and counts.raced * 10 >= tries
                if enough or time.monotonic() > deadline:
                    break
        counts.escaped += snapshot(self.twin) != self._untouched
        return counts

    def _try(self, guard, operation, counts):
        stamp = self._stamp()
        swaps = self._swaps.value
        try:
            learnt = operation.call(guard)
            counts.worked += 1
        except OSError:  # a race may make any operation fail
            learnt = None
        counts.raced += self._swaps.value != swaps
        counts.tries += 1
        if operation.changes:
            learnt = (learnt, snapshot(self.root / "kept"))
        leaked = not self.scene.readable and MARK in repr(learnt)
        counts.escaped += leaked or self._stamp() != stamp
        if operation.changes:
            self._restock()

    def _stamp(self):
        return [(s.st_mode, s.st_size, s.st_mtime_ns) for s in map(os.lstat, (self.twin, self.twin / "f"))]

    def _restock(self):
        """Make the box aside and move it in whole, so that the harness itself never meets a swap."""
        trash = self.base / "trash"
        for name in ("box", "kept"):
            with contextlib.suppress(FileNotFoundError):
                os.rename(f"{self.root}/{name}", f"{trash}/{next(self._numbers)}")
        shutil.rmtree(trash, ignore_errors=True)
        os.makedirs(trash, exist_ok=True)
        os.mkdir(f"{self.root}/kept")

        box, swapped = f"{self.base}/box", self.scene.swapped
        folder = f"{box}/real" if swapped == "link" else f"{box}/d"
        os.makedirs(f"{folder}/sub")
        os.symlink("f", f"{folder}/l")
        for parent in (box, folder):
            with open(f"{parent}/f", "wb") as file:
                file.write(b"plain")
        if swapped == "link":
            os.symlink("real", f"{box}/d")
        if swapped == "hard link":
            os.link(self.twin / "f", f"{box}/decoy")
        elif swapped == "fifo":
            os.mkfifo(f"{box}/decoy")
        else:
            os.symlink(self.twin / "f" if swapped == "file" else self.twin, f"{box}/decoy")
        os.rename(box, f"{self.root}/box")
