"""Entries as a unified diff, or as a count of lines for each file."""

import codecs
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

from pathguard.base.display import printable, quoted
from pathguard.guard.gate import Gate
from pathguard.journal import net, states
from pathguard.journal.errors import JournalError
from pathguard.journal.model import Category, Entry, Step
from pathguard.journal.net import Change
from pathguard.journal.store import Store
from pathguard.journal.tally import Tally, counted
from pathguard.lines.diff import diff_of_utf8
from pathguard.lines.recoding import to_utf8
from pathguard.sandbox.aside_store import AsideStore
from pathguard.sandbox.keeping import MAX_HASHED_BYTES, NOTHING, UNKNOWN, State, of_bytes


def of_entries(gate: Gate, store: Store, entries: list[Entry], *, as_stat: bool) -> str:
    """Each source file from its first state to its last. The other files are only counted."""
    others = Tally(store)

    def steps(changes: Iterable[Change]) -> Iterator[Step]:
        for change in changes:
            if change.category == Category.SOURCE:
                yield Step(change.path, _before(store, change), _after(gate, store, change), change.origin)
            else:
                others.add(change)

    with store.database.reading() as sql:
        text = render(
            store, steps(net.of_entries(store, sql, [entry.id for entry in entries])), as_stat=as_stat
        )
    return text + (f"Not shown: {line}\n" if (line := others.line()) else "")


def of_change(gate: Gate, store: Store, entry: int, *, as_stat: bool) -> str:
    """Step by step, as the tool went about it."""

    def filled(step: Step) -> Step:
        is_missing = step.after.is_lost and step.before.data is not None
        return step._replace(after=_from_project(gate, step.path, step.after)) if is_missing else step

    return render(store, (filled(store.step(row)) for row in store.rows_of(entry)), as_stat=as_stat)


def of_set_aside(gate: Gate, store: Store, aside_store: AsideStore, slot: str, *, as_stat: bool) -> str:
    """Against what the project has under those names, so that it shows what putting them in place changes."""
    steps, remarks = [], []
    for path, mode, data in aside_store.contents(slot):
        name = quoted(store.relative(path))
        if data is None:
            remarks.append(f"Not shown: {name}, which is unreadable or too large")
            continue
        after = of_bytes(stat.S_IFLNK if stat.S_ISLNK(mode) else mode, data)
        if gate.rulebook.for_reading.place(path, False).denied:
            remarks.append(f"Not shown: {name}, which is denied")
        elif (before := _in_its_place(gate, path)) is None:
            steps.append(Step(path, after=after))
            remarks.append(f"Not shown: what {name} holds now, which is unreadable or too large")
        elif before.equals(after):
            remarks.append(f"{name} is the same in the project")
        else:
            steps.append(Step(path, before, after))
    if (top := aside_store.origin(slot)) and os.path.isdir(top) and aside_store.is_in_the_way(slot, top):
        remarks.append(f"`undo --force` first sets aside all of {quoted(store.relative(top))}")
    return render(store, steps, as_stat=as_stat) + "".join(f"{remark}\n" for remark in remarks)


def _in_its_place(gate: Gate, path: str) -> State | None:
    """None if something is there that cannot be shown."""
    try:
        state = states.read_state(gate, path, hash_large=False)
    except OSError:
        return None if os.path.lexists(path) else NOTHING
    return None if state.is_mode_alone else state


def _before(store: Store, change: Change) -> State:
    if change.first_row is None:
        return change.before
    state = store.contents_before(change.first_row, change.before)
    return (
        state._replace(data=store.vault.look(state.kept, inline=MAX_HASHED_BYTES).data)
        if state.kept
        else state
    )


def _after(gate: Gate, store: Store, change: Change) -> State:
    """New contents are kept only up to a limit, but are often still in the project."""
    after = change.after
    if after.digest is None or change.origin:
        return after
    if change.last_row and (data := store.step(change.last_row).after.data) is not None:
        return after._replace(data=data)
    return _from_project(gate, change.path, after)


def _from_project(gate: Gate, path: str, after: State) -> State:
    with suppress(OSError):
        if (found := states.read_state(gate, path, hash_large=False)).digest == after.digest:
            return after._replace(data=found.data)
    return after


def render(store: Store, steps: Iterable[Step], *, as_stat: bool) -> str:
    try:
        if as_stat:
            return _stat(store, steps)
        return "".join("\n".join(_header(store, step)) + "\n" + _body(store, step) for step in steps)
    except MemoryError:
        raise JournalError(
            "There is not enough memory for that diff. `pathguard log` names the files."
        ) from None


def _header(store: Store, step: Step) -> list[str]:
    name, before, after = printable(store.relative(step.path)), step.before, step.after
    if step.origin is not None:
        origin = printable(store.relative(step.origin))
        return [f"diff a/{origin} b/{name}", f"rename from {origin}", f"rename to {name}"]
    lines = [f"diff a/{name} b/{name}"]
    if after == UNKNOWN:
        return lines
    if not before.mode or not after.mode:
        mode = before.mode or after.mode
        kind = {stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}.get(stat.S_IFMT(mode), "file")
        lines.append(f"{'deleted' if before.mode else 'new'} {kind} mode {mode:06o}")
    elif before.mode != after.mode:
        lines += [f"old mode {before.mode:06o}", f"new mode {after.mode:06o}"]
    return lines


def _body(store: Store, step: Step) -> str:
    name, before, after = printable(store.relative(step.path)), step.before, step.after
    if after == UNKNOWN:
        return "How it was left is not known\n"
    if step.origin is not None or before.digest == after.digest:
        return ""
    for state, age in ((before, "old"), (after, "new")):
        if state.digest and state.data is None:
            return "It is too large to show\n" if state.is_stamped else f"The {age} contents are not kept\n"
    old, new = _as_utf8(before), _as_utf8(after)
    if old is None or new is None:
        return "Binary files differ\n"
    old_name = f"a/{name}" if before.mode else "/dev/null"
    new_name = f"b/{name}" if after.mode else "/dev/null"
    return f"--- {old_name}\n+++ {new_name}\n{diff_of_utf8(old, new)}"


def _as_utf8(state: State) -> bytes | None:
    """None if it is not text."""
    data = state.data or b""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return to_utf8(data, "utf-32" if data.startswith(codecs.BOM_UTF32_LE) else "utf-16", "replace")
    return None if b"\0" in data else data


def _stat(store: Store, steps: Iterable[Step]) -> str:
    rows, added, removed = [], 0, 0
    for step in steps:
        remarks = _header(store, step)[1:2] if step.origin else _header(store, step)[1:]
        if (body := _body(store, step)).startswith("--- "):
            plus, minus = body.count("\n+") - 1, body.count("\n-")
            added, removed, body = added + plus, removed + minus, f"+{plus} -{minus}"
        rows.append((printable(store.relative(step.path)), ", ".join(filter(None, [body.strip(), *remarks]))))
    width = max((len(name) for name, _ in rows), default=0)
    lines = [f" {name:{width}} | {what}\n" for name, what in rows]
    return "".join(lines) + f" {counted(len(rows), 'name')} changed, +{added} -{removed}\n"
