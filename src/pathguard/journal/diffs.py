"""A change's steps as a unified diff."""

import codecs
import stat
from collections.abc import Callable, Iterable

from pathguard.base.display import printable
from pathguard.journal.model import State, Step
from pathguard.lines.diff import unified_diff


def render(steps: Iterable[Step], relative: Callable[[str], str]) -> str:
    return "".join(_step(step, relative) for step in steps)


def _step(step: Step, relative: Callable[[str], str]) -> str:
    name = printable(relative(step.path))
    if step.origin is not None:
        origin = printable(relative(step.origin))
        return f"diff a/{origin} b/{name}\nrename from {origin}\nrename to {name}\n"
    before, after = step.before, step.after
    lines = [f"diff a/{name} b/{name}"]
    if not before.mode or not after.mode:
        mode = before.mode or after.mode
        kind = {stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}.get(stat.S_IFMT(mode), "file")
        lines.append(f"{'deleted' if before.mode else 'new'} {kind} mode {mode:06o}")
    elif before.mode != after.mode:
        lines += [f"old mode {before.mode:06o}", f"new mode {after.mode:06o}"]
    header = "\n".join(lines) + "\n"
    if before.digest == after.digest:
        return header
    if any(state.digest and state.data is None for state in (before, after)):
        return f"{header}The new contents are not kept\n"
    old, new = _text(before), _text(after)
    if old is None or new is None:
        return f"{header}Binary files differ\n"
    old_name = f"a/{name}" if before.mode else "/dev/null"
    new_name = f"b/{name}" if after.mode else "/dev/null"
    return f"{header}--- {old_name}\n+++ {new_name}\n{unified_diff(old, new)}"


def _text(state: State) -> str | None:
    data = state.data or b""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-32" if data.startswith(codecs.BOM_UTF32_LE) else "utf-16", "replace")
    return None if b"\0" in data else data.decode(errors="surrogateescape")
