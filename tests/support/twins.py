"""Seeded trees and paths, and an account of where a path lands that shares no code with the guard."""

import os
import random
import stat
from dataclasses import dataclass
from pathlib import Path

from support.trees import build

NAMES = ("a", "b", "c", "d")
ENDINGS = ("",) * 9 + ("/", "/", "/.", "/..", "//")
MAX_LINKS = 40  # the kernel's limit


class Plan:
    """A tree with the root `proj`, beside `out` and `proj2`. {T} stands for the folder that holds them."""

    def __init__(self, seed):
        self.random = pick = random.Random(seed)
        self.names = ["proj", "proj2", "out"]
        self.modes = {}
        folders, links = [*self.names], []
        lines = [f"{name}/" for name in folders] + ["out/back -> ../proj"]
        while len(self.names) < 22:
            parent = pick.choice(folders + 2 * [name for name in folders if name.split("/")[0] == "proj"])
            name = f"{parent}/{pick.choice(NAMES)}"
            if name in self.names:
                continue
            self.names.append(name)
            kind = pick.choice(("folder", "file", "link") if len(self.names) > 5 else ("folder",))
            if kind == "link":
                links.append(name)
                continue
            if kind == "folder":
                folders.append(name)
            lines.append(f"{name}/" if kind == "folder" else f"{name} = bytes of {name}")
            if pick.random() < 0.2:
                self.modes[name] = pick.choice(
                    (0o500, 0o300, 0o600, 0) if kind == "folder" else (0o444, 0o200, 0)
                )
        lines += [f"{name} -> {self.path(os.path.dirname(name))}" for name in links]
        self.text = "\n".join(lines)

    def build(self, base: Path) -> None:
        build(base, self.text)
        for name in sorted(self.modes, reverse=True):
            os.chmod(base / name, self.modes[name])

    def path(self, start="proj") -> str:
        """A path from `start` to some entry or a little past it, in one of many spellings."""
        pick = self.random
        goal = pick.choice(self.names)
        parts = pick.choice(
            [os.path.relpath(f"/{goal}", f"/{start}")] * 5
            + ["../" * len(start.split("/")) + goal, f"{{T}}/{goal}", f"{{T}}/out/back/../{goal}"]
        ).split("/")
        while pick.random() < 0.35:
            parts.append(pick.choice((*NAMES, "new", "new", "..")))
        if pick.random() < 0.2:
            parts.insert(pick.randint(1, len(parts)), pick.choice((".", "", f"{pick.choice(NAMES)}/..")))
        return "/".join(parts) + pick.choice(ENDINGS)


@dataclass
class Landing:
    place: str
    stuck_in: str | None = None  # the folder in which the kernel would have given up
    loop: frozenset[str] = frozenset()  # the links followed, if there were too many


def land(path: str, *, follow: bool) -> Landing:
    """Walk an absolute path as the kernel does; where the kernel would stop, go on by name."""
    place, stuck_in, links = "/", None, []
    pending = [part for part in reversed(path.split("/")) if part]
    while pending:
        part = pending.pop()
        try:
            is_link = stat.S_ISLNK(os.lstat(f"{place}/{part}").st_mode)
        except OSError:
            is_link, stuck_in = False, stuck_in or place
        step = os.path.normpath(os.path.join(place, part))
        if not is_link or not (pending or follow):
            place = step
            continue
        links.append(step)
        if len(links) > MAX_LINKS:
            return Landing(step, stuck_in, frozenset(links))
        target = os.readlink(step)
        place = "/" if target.startswith("/") else place
        pending += [part for part in reversed(target.split("/")) if part]
    return Landing(place, stuck_in)
