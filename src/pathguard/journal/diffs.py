"""Entries as a unified diff, or as a count of lines for each file."""

import codecs
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

from pathguard.base.display import printable
from pathguard.guard.gate import Gate
from pathguard.journal import states
from pathguard.journal.errors import JournalError
from pathguard.journal.history import Passage, passages
from pathguard.journal.model import Category, Entry, Step
from pathguard.journal.store import Store
from pathguard.journal.tally import Tally, counted
from pathguard.lines.diff import diff_of_utf8
from pathguard.lines.recoding import to_utf8
from pathguard.sandbox.keeping import MAX_HASHED_BYTES, UNKNOWN, State


def of_entries(gate: Gate, store: Store, entries: list[Entry], *, as_stat: bool) -> str:
    """Each source file from its first state to its last. The other files are only counted."""
    others = Tally(store)

    def steps(found: Iterable[Passage]) -> Iterator[Step]:
        for passage in found:
            if passage.steps[0].category != Category.SOURCE:
                others.add_passage(passage)
            elif passage.origin or not passage.before.equals(passage.after):
                yield Step(
                    passage.path, _before(store, passage), _after(gate, store, passage), passage.origin
                )

    with store.database.reading() as sql:
        text = render(store, steps(passages(store, sql, [entry.id for entry in entries])), as_stat=as_stat)
    return text + (f"Not shown: {line}\n" if (line := others.line()) else "")


def of_change(gate: Gate, store: Store, entry: int, *, as_stat: bool) -> str:
    """Step by step, as the tool went about it."""

    def filled(step: Step) -> Step:
        is_missing = step.after.is_lost and step.before.data is not None
        return step._replace(after=_from_project(gate, step.path, step.after)) if is_missing else step

    return render(store, (filled(store.step(row)) for row in store.rows_of(entry)), as_stat=as_stat)


def _before(store: Store, passage: Passage) -> State:
    if (step := passage.first_with_contents) is None:
        return passage.before
    state = store.contents_before(step.row, passage.before)
    return (
        state._replace(data=store.vault.look(state.kept, inline=MAX_HASHED_BYTES).data)
        if state.kept
        else state
    )


def _after(gate: Gate, store: Store, passage: Passage) -> State:
    """New contents are kept only up to a limit, but are often still in the project."""
    after = passage.after
    if after.digest is None or passage.origin:
        return after
    for step in reversed(passage.steps):
        if step.after.digest == after.digest and (data := store.step(step.row).after.data) is not None:
            return after._replace(data=data)
    return _from_project(gate, passage.path, after)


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
