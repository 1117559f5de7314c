"""`search_files`: paths by a glob."""

from collections.abc import Iterator, Sequence

from pathguard.guard import listing
from pathguard.tools.context import Call
from pathguard.tools.search.page import Page, Unreadable
from pathguard.tools.search.wildcards import Selection
from pathguard.tools.spelling import shown


def search_files(
    call: Call, *, path: str, pattern: str, exclude_patterns: Sequence[str] = (), offset: int = 0
) -> str:
    unreadable = Unreadable()
    found = _matches(call, path, Selection.of([pattern]), Selection.of(exclude_patterns), unreadable)
    page = Page(offset)
    # Each folder comes directly before what it holds, as in the reference server.
    for match in sorted(found, key=lambda match: match.replace("/", "\0")):
        if not page.skips() and not page.add_result(shown(match)):
            break
    return page.reply(*unreadable.notes())


def _matches(
    call: Call, path: str, wanted: Selection, excluded: Selection, unreadable: Unreadable
) -> Iterator[str]:
    pending = {"": (wanted, excluded)}
    for folder in listing.folders(call.gate, path, lambda error: unreadable.add(error.filename, error)):
        if folder.leaving:
            continue
        call.checkpoint()
        wanted, excluded = pending.pop(folder.prefix)
        left_out = excluded.matches(folder)
        if found := wanted.matches(folder):
            base = folder.place.path.rstrip("/")
            yield from (f"{base}/{name}" for name in found - left_out)
        names, folder.folders = folder.folders, []
        for name in names:
            if name not in left_out and (inner := wanted.below(name)).can_match:
                pending[f"{folder.prefix}{name}/"] = inner, excluded.below(name)
                folder.folders.append(name)
