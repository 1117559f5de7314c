"""The tools that change one name."""

import errno
import os
import stat
from collections.abc import Callable
from typing import Any, NamedTuple

from pathguard.base.display import quoted
from pathguard.guard import files
from pathguard.guard.beneath import Owned
from pathguard.guard.gate import Gate
from pathguard.lines.diff import diff_of_utf8
from pathguard.tools.context import Call
from pathguard.tools.editing.replace import Edit, apply_edits
from pathguard.tools.results import MAX_REPLY_CHARS, ToolError, noted
from pathguard.tools.spelling import shown
from pathguard.tools.text import SNIFFED_BYTES, UNKNOWN_ENCODING, Document, Format, encode_new, is_utf8, sniff
from pathguard.tools.versions import Version, version_of_bytes, version_of_file

MAX_EDITED_BYTES = 64 * 1024 * 1024
_DIFF_ROOM = MAX_REPLY_CHARS * 3 // 4


class Original(NamedTuple):
    data: bytes
    status: os.stat_result


def writable_name(call: Call, path: str) -> str:
    """The canonical path of a file that may be written. A refusal comes before any complaint about text."""
    return call.gate.run(Gate.admit, path, "write", "always", is_folder=False).place.path


def read_original(call: Call, path: str) -> Original:
    descriptor, status = files.open_for_reading(call.gate, path)
    if status.st_size > MAX_EDITED_BYTES:
        os.close(descriptor)
        raise ToolError(f"{quoted(path)} is larger than {MAX_EDITED_BYTES >> 20} MiB, the limit for an edit.")
    return Original(files.read_all(descriptor, status.st_size), status)


def record_edit(call: Call, name: str, before: Version, after: bytes) -> None:
    """A model that edits a file which changed behind its back has still not seen that change."""
    if call.versions.get(name) == before:
        call.versions.set(name, version_of_bytes(after))


def replace_contents(call: Call, path: str, name: str, edit: Callable[[bytes], bytes | None]) -> list[str]:
    """Write what `edit` makes of a file's bytes, if anything, and return notes. `name` is canonical."""
    with call.changing(path) as change:
        data, status = read_original(call, path)
        if (edited := edit(data)) is None:
            return []
        before = version_of_bytes(data)
        del data  # the journal is about to read a copy of its own
        change.write(path, edited, replacing=status)
        record_edit(call, name, before, edited)
    return split_notes(path, status)


def split_notes(path: str, status: os.stat_result | None) -> list[str]:
    if status is None or status.st_nlink < 2:
        return []
    return [f"{quoted(path)} was a hard link, and the link was split: its other names keep the old contents."]


def write_file(call: Call, *, path: str, content: str, encoding: str | None = None) -> str:
    name = writable_name(call, path)
    with call.changing(path) as change:
        try:
            descriptor, status = files.open_for_reading(call.gate, path)
        except FileNotFoundError:
            form, old = sniff(b"", encoding), None
        else:
            with Owned(descriptor):
                seen = call.versions.get(name)
                if seen and seen != version_of_file(descriptor, like=seen):
                    raise ToolError(
                        f"Conflict: {quoted(path)} has changed since you read it, so it was not overwritten. "
                        "Read it again first."
                    )
                form, old = _format_to_keep(descriptor, content, encoding), status
        data = form.bom + encode_new(content.removeprefix("\ufeff") if form.bom else content, form)
        change.write(path, data, replacing=old)
        call.versions.set(name, version_of_bytes(data))
    return noted(f"Successfully wrote to {shown(path)}", *split_notes(path, old))


def _format_to_keep(descriptor: int, content: str, encoding: str | None) -> Format:
    head = os.pread(descriptor, SNIFFED_BYTES, 0)
    form = sniff(head, encoding)
    if encoding and not form.bom and b"\0" not in head:
        return sniff(b"", encoding)  # a change of encoding: without its BOM, UTF-16 could not be read back
    if encoding is None and not form.bom and not content.isascii() and not form.is_binary(head):
        encode_new(content, form)
        old = os.pread(descriptor, MAX_EDITED_BYTES, 0)
        if not is_utf8(old if len(old) < MAX_EDITED_BYTES else old.rpartition(b"\n")[0]):
            raise ToolError(UNKNOWN_ENCODING)
    return form


def edit_file(
    call: Call, *, path: str, edits: list[dict[str, Any]], dry_run: bool = False, encoding: str | None = None
) -> str:
    wanted = [Edit(edit["old_text"], edit["new_text"], edit.get("replace_all", False)) for edit in edits]
    hunks = ""
    notes: list[str] = []

    def edited(data: bytes) -> bytes | None:
        nonlocal hunks, notes
        document = Document(data, encoding)
        body, notes = apply_edits(document, wanted, call.checkpoint)
        if body == document.body:
            notes.append("The edits leave the file as it is.")
            return None
        hunks = diff_of_utf8(document.body, body, most=4 * _DIFF_ROOM)  # a character has up to 4 bytes
        return None if dry_run else document.to_bytes(body)

    name = writable_name(call, path)
    link_notes = replace_contents(call, path, name, edited)
    title = shown(name)
    header = f"Index: {title}\n{'=' * 67}\n--- {title}\toriginal\n+++ {title}\tmodified\n"
    return _fenced_diff(header + hunks, notes + link_notes)


def _fenced_diff(diff: str, notes: list[str]) -> str:
    notes = few(notes)
    if len(diff) > _DIFF_ROOM:
        diff = diff[:_DIFF_ROOM].rpartition("\n")[0] + "\n"
        notes.append("The diff is cut here; the change itself is not. Read the file to see the rest.")
    fence = "```"
    while fence in diff:
        fence += "`" if len(fence) < 16 else fence
    return noted(f"{fence}diff\n{diff}{fence}\n\n", *notes)


def few(notes: list[str], most: int = 20) -> list[str]:
    return notes[:most] + [f"{len(notes) - most:,} more notes are left out."] * (len(notes) > most)


def create_directory(call: Call, *, path: str) -> str:
    if not (call.guard.exists(path) and stat.S_ISDIR(call.guard.stat(path).st_mode)):
        with call.changing(path) as change:
            change.make_folder(path)
    return f"Successfully created directory {shown(path)}"


def move_file(call: Call, *, source: str, destination: str) -> str:
    with call.changing(source, destination) as change:
        old_name = call.canonical(source, "never")
        change.rename(source, destination)
        call.versions.move(old_name, call.canonical(destination, "never"))
    return f"Successfully moved {shown(source)} to {shown(destination)}"


def copy_file(call: Call, *, source: str, destination: str) -> str:
    with call.changing(destination) as change:
        change.copy(source, destination)
        call.versions.set(call.canonical(destination), None)
    return f"Successfully copied {shown(source)} to {shown(destination)}"


def delete_file(call: Call, *, path: str, recursive: bool = False) -> str:
    with call.changing(path) as change:
        landing = call.gate.run(Gate.admit, path, "delete", "never").landing
        try:
            if stat.S_ISDIR(landing.mode):
                change.remove_folder(path, recursive=recursive)
            else:
                change.remove(path.rstrip("/") if stat.S_ISLNK(landing.mode) else path)
        except OSError as error:
            if error.errno == errno.ENOTEMPTY and not recursive:
                raise ToolError(
                    f"{quoted(path)} is a folder that is not empty. Set `recursive` to delete it."
                ) from None
            raise
        call.versions.set(landing.path, None)
    return f"Successfully deleted {shown(path)}"
