"""`apply_patch`: the whole patch is worked out in memory, and only then carried out."""

import stat
from collections.abc import Callable
from functools import partial

from pathguard.base.display import quoted
from pathguard.guard import bulk
from pathguard.guard.gate import Gate
from pathguard.guard.transaction import Transaction
from pathguard.tools.changing import few, read_original, record_edit, split_notes, writable_name
from pathguard.tools.context import Call
from pathguard.tools.editing.hunks import apply_hunks
from pathguard.tools.editing.patch import FilePatch, parse_patch
from pathguard.tools.results import ToolError, noted
from pathguard.tools.spelling import meant, shown
from pathguard.tools.text import Document
from pathguard.tools.versions import version_of_bytes

_LISTED_FILES = 500


class _Plan:
    """The steps so far, and the files as those steps would leave them."""

    def __init__(self, call: Call, change: Transaction, encoding: str | None) -> None:
        self._call = call
        self._change = change
        self._encoding = encoding
        self._contents: dict[str, bytes | None] = {}  # by canonical path; None once removed
        self.steps: list[Callable[[], object]] = []
        self.records: list[Callable[[], object]] = []  # of versions, kept only if every step succeeds
        self.summary: list[str] = []
        self.notes: list[str] = []

    def take(self, patch: FilePatch) -> None:
        source, destination = patch.source, patch.destination
        if destination is None:
            assert source is not None
            self._delete(source, patch)
        elif source is None or patch.is_copy:
            self._add(destination, patch)
        else:
            self._update(source, patch)
            if self._call.canonical(source, "never") != self._call.canonical(destination, "never"):
                self._move(source, destination)
            self.summary.append(f"M {shown(destination)}")

    def _current(self, path: str) -> bytes:
        name = self._call.canonical(path)
        data = self._contents[name] if name in self._contents else read_original(self._call, path).data
        if data is None:
            raise ToolError(f"{quoted(path)} is deleted or moved earlier in the patch.")
        return data

    def _patched(self, path: str, data: bytes, patch: FilePatch) -> bytes:
        if not patch.hunks:  # a binary file can be moved too
            return data
        try:
            document = Document(data, self._encoding)
            body, notes = apply_hunks(document, patch, self._call.checkpoint)
        except ToolError as error:
            raise ToolError(f"Nothing was changed. In {quoted(path)}: {error}") from None
        self.notes += [f"{shown(path)}: {note}" for note in notes]
        return document.to_bytes(body)

    def _require_free(self, path: str, name: str) -> None:
        if name in self._contents:
            is_taken = self._contents[name] is not None
        else:
            is_taken = bool(self._call.gate.run(Gate.resolve, name, "never").mode)
        if is_taken:
            raise ToolError(
                f"Nothing was changed. {quoted(path)} exists already: update it, or delete it first."
            )

    def _add(self, path: str, patch: FilePatch) -> None:
        name = writable_name(self._call, path)
        self._require_free(path, name)
        # As in git, a copy is of the file as it was before the patch.
        origin = read_original(self._call, patch.source) if patch.source else None
        data = self._contents[name] = self._patched(path, origin.data if origin else b"", patch)
        mode = _with_execution(origin.status.st_mode & 0o777, patch.executable) if origin else None

        def step() -> None:
            self._change.write(path, data, replacing=None, mode=mode)
            if patch.executable and mode is None:  # only now is it known what the umask allows
                made = self._call.guard.stat(path)
                self._change.write(path, data, replacing=made, mode=_with_execution(made.st_mode, True))

        self.steps.append(step)
        self.records.append(partial(self._call.versions.set, name, None))
        self.summary.append(f"A {shown(path)}")

    def _update(self, path: str, patch: FilePatch) -> None:
        if not patch.hunks and patch.executable is None:
            return
        name = writable_name(self._call, path)
        data = self._current(path)
        after = self._contents[name] = self._patched(path, data, patch)
        before = version_of_bytes(data)  # which spares the plan a copy of each file

        def step() -> None:
            found, status = read_original(self._call, path)
            if version_of_bytes(found) != before:
                raise ToolError(
                    f"Nothing was changed. Another program changed {quoted(path)} just now; try again."
                )
            del found  # the journal is about to read a copy of its own
            mode = None if patch.executable is None else _with_execution(status.st_mode, patch.executable)
            self._change.write(path, after, replacing=status, mode=mode)
            self.notes += split_notes(path, status)

        self.steps.append(step)
        self.records.append(partial(record_edit, self._call, name, before, after))

    def _move(self, source: str, destination: str) -> None:
        old, new = self._call.gate.run(bulk.admit_move, source, destination, overwrite=False)
        self._require_free(destination, new.place.path)
        self._contents[new.place.path] = self._current(source)
        self._contents[old.place.path] = None
        self.steps.append(lambda: self._change.rename(source, destination))
        self.records.append(partial(self._call.versions.move, old.place.path, new.place.path))

    def _delete(self, path: str, patch: FilePatch) -> None:
        landing = self._call.gate.run(Gate.admit, path, "delete", "never").landing
        if stat.S_ISDIR(landing.mode):
            raise ToolError(f"Nothing was changed. {quoted(path)} is a folder: use delete_file.")
        if patch.hunks or not landing.mode or landing.path in self._contents:
            self._patched(path, self._current(path), patch)
        self._contents[landing.path] = None
        self.steps.append(lambda: self._change.remove(path))
        self.summary.append(f"D {shown(path)}")


def _with_execution(mode: int, executable: bool | None) -> int:
    """Whoever may read the file may run it, as git has it."""
    mode = stat.S_IMODE(mode)
    return mode if executable is None else mode | (mode & 0o444) >> 2 if executable else mode & ~0o111


def apply_patch(call: Call, *, patch: str, dry_run: bool = False, encoding: str | None = None) -> str:
    parts = [
        part._replace(
            source=part.source and meant(part.source),
            destination=part.destination and meant(part.destination),
        )
        for part in parse_patch(patch)
    ]
    paths = {path for part in parts for path in (part.source, part.destination) if path is not None}
    with call.changing(*paths, reversible=True) as change:
        plan = _Plan(call, change, encoding)
        for part in parts:
            call.checkpoint()
            plan.take(part)
        if not dry_run:
            for step in plan.steps:
                call.checkpoint()
                step()
            for record in plan.records:
                record()
    title = "Dry run. The patch would update" if dry_run else "Success. Updated"
    unlisted = len(plan.summary) - _LISTED_FILES
    notes = few(plan.notes) + [f"And {unlisted:,} more files."] * (unlisted > 0)
    return noted("\n".join([f"{title} the following files:", *plan.summary[:_LISTED_FILES]]), *notes)
