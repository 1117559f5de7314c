"""The tools that look at one folder or one name."""

import stat
import time

from pathguard.guard import names
from pathguard.guard.listing import Entry
from pathguard.tools.context import Call
from pathguard.tools.results import MAX_REPLY_CHARS, noted
from pathguard.tools.spelling import shown


def list_directory(call: Call, *, path: str, offset: int = 0) -> str:
    entries = sorted(call.guard.scandir(path), key=lambda entry: entry.name)
    text, notes = _page([f"{_label(entry)} {shown(entry.name)}" for entry in entries], offset)
    return noted(text, *notes)


def list_directory_with_sizes(call: Call, *, path: str, sort_by: str = "name", offset: int = 0) -> str:
    entries = sorted(
        call.guard.scandir(path), key=lambda entry: (entry.name.casefold(), entry.name.swapcase())
    )
    sizes = {entry: _size(call, entry) for entry in entries}
    if sort_by == "size":
        entries.sort(key=lambda entry: -(sizes[entry] or 0))
    files = {entry: size for entry, size in sizes.items() if not entry.is_dir(follow_symlinks=False)}
    columns = {entry: ("?" if size is None else _in_units(size)).rjust(10) for entry, size in files.items()}
    rows = [f"{_label(entry)} {shown(entry.name):30} {columns.get(entry, '')}" for entry in entries]
    text, notes = _page(rows, offset)
    totals = (
        f"Total: {len(files)} files, {len(entries) - len(files)} directories\n"
        f"Combined size: {_in_units(sum(filter(None, files.values())))}"
    )
    return noted(f"{text}\n\n{totals}" if text else f"\n{totals}", *notes)


def _label(entry: Entry) -> str:
    return "[LINK]" if entry.is_symlink() else "[DIR]" if entry.is_dir() else "[FILE]"


def _size(call: Call, entry: Entry) -> int | None:
    call.checkpoint()
    try:
        return entry.stat().st_size
    except OSError:  # denied, or a link that leads out or nowhere
        return None


def _in_units(size: int) -> str:
    power = min(4, max(0, size.bit_length() - 1) // 10)
    return f"{size / 1024**power:.2f} {'KMGT'[power - 1]}B" if power else f"{size} B"


def _page(rows: list[str], offset: int) -> tuple[str, list[str]]:
    room = MAX_REPLY_CHARS - 1000
    for end in range(offset, len(rows)):
        room -= len(rows[end]) + 1
        if room < 0:
            note = f"Cut after {end:,} of {len(rows):,} entries. For the rest, call again with offset={end}."
            return "\n".join(rows[offset:end]), [note]
    return "\n".join(rows[offset:]), [f"There are only {len(rows):,} entries."] * (0 < offset >= len(rows))


def get_file_info(call: Call, *, path: str) -> str:
    status = call.guard.stat(path)
    facts = {
        "size": status.st_size,
        "created": _date(call.gate.run(names.birth_time, path)),
        "modified": _date(status.st_mtime),
        "accessed": _date(status.st_atime),
        "isDirectory": str(stat.S_ISDIR(status.st_mode)).lower(),
        "isFile": str(stat.S_ISREG(status.st_mode)).lower(),
        "permissions": f"{status.st_mode & 0o777:03o}",
    }
    return "\n".join(f"{key}: {value}" for key, value in facts.items())


def _date(seconds: float | None) -> str:
    return (
        "unknown"
        if seconds is None
        else time.strftime("%a %b %d %Y %H:%M:%S GMT%z (%Z)", time.localtime(seconds))
    )


def list_allowed_directories(call: Call) -> str:
    granted = (*call.gate.layers.roots, *call.gate.layers.files)
    roots = (shown(root.path) + ("" if root.writable else " (read-only)") for root in granted)
    return "\n".join(["Allowed directories:", *roots])
