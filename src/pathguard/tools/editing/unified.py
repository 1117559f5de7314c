"""Unified diffs, as git, diff and models write them."""

import re

from pathguard.tools.editing.model import FilePatch, Hunk, Line, PatchError, checked_name
from pathguard.tools.editing.names import git_names, header_name, unquoted, without_prefixes

_GIT = "diff --git "
_EXTENDED = re.compile(
    r"((?:old|new|new file|deleted file) mode|(?:rename|copy) (?:from|to)|"
    r"(?:dis)?similarity index|index) (.*)"
)
_RANGES = re.compile(r"@@+ *-([0-9]{1,18})(?:,([0-9]{1,18}))? +\+[0-9]{1,18}(?:,([0-9]{1,18}))?")
_BINARY = re.compile(r"GIT binary patch|Binary files .* differ\r?$")
_SIGNATURE = "-- "  # closes a mail from git format-patch
# `diff -N` dates a missing file to the start of 1970, in local time.
_EPOCH = re.compile(r"\t(1970-01-01|1969-12-31) ")


def starts_file(lines: list[str], index: int) -> bool:
    line = lines[index]
    return line.startswith((_GIT, "diff --cc ")) or bool(_BINARY.match(line)) or _has_names(lines, index)


def _has_names(lines: list[str], index: int) -> bool:
    return _starts(lines, index, "--- ") and _starts(lines, index + 1, "+++ ")


def _starts(lines: list[str], index: int, prefix: str | tuple[str, ...]) -> bool:
    return index < len(lines) and lines[index].startswith(prefix)


def parse_unified(lines: list[str], index: int) -> list[FilePatch]:
    patches = []
    after_hunks = index
    in_prose = False
    while index < len(lines):
        line = lines[index]
        if starts_file(lines, index):
            patch, index = _file(lines, index)
            patches.append(patch)
            after_hunks, in_prose = index, False
            continue
        in_prose = in_prose or line == _SIGNATURE or line.startswith(("```", "~~~", "From ", "commit "))
        # Skipping these would apply half of a change.
        if line.startswith("@@") or (line.startswith(("+", "-")) and not in_prose):
            culprit = next(n for n in range(after_hunks, index + 1) if lines[n])
            problem = "Each line of a hunk starts with a space, '-' or '+', and each hunk with '@@'."
            raise PatchError(culprit, problem, lines[culprit])
        index += 1
    return patches


def _file(lines: list[str], first: int) -> tuple[FilePatch, int]:
    if lines[first].startswith("diff --cc "):
        raise PatchError(first, "A merge's combined diff cannot be applied. Compare with one parent.")
    index = first
    facts: dict[str, str] = {}
    if lines[first].startswith(_GIT):
        index += 1
        while index < len(lines) and (fact := _EXTENDED.fullmatch(lines[index])):
            if "mode" in fact[1] or fact[1] == "index":
                _check_mode(fact[2].rpartition(" ")[2], index)
            facts[fact[1]] = fact[2]
            index += 1
    if index < len(lines) and _BINARY.match(lines[index]):
        raise PatchError(index, "Binary patches are not supported.", lines[index])
    headers = lines[index : index + 2] if _has_names(lines, index) else []
    index += len(headers)
    hunks = []
    while _starts(lines, following := _skip_blank(lines, index), "@@"):
        hunk, index = _hunk(lines, following, is_from_git="index" in facts)
        hunks.append(hunk)
    source, destination = _names(lines[first], first, facts, headers)
    if headers and len(hunks) == 1:
        signs = {line.sign for line in hunks[0].lines}
        source = None if signs == {"+"} and _EPOCH.search(headers[0]) else source
        destination = None if signs == {"-"} and _EPOCH.search(headers[1]) else destination
    mode = facts.get("new mode") or facts.get("new file mode")
    if source == destination and not (source and (hunks or mode)):
        raise PatchError(first, "No change follows this header. A hunk starts with '@@'.", lines[first])
    if destination is None and not hunks:
        hunks.append(Hunk((), is_unified=True, start=0))  # so that the file is checked to be empty
    executable = mode.strip().endswith(("755", "775", "777", "744", "700")) if mode else None
    return FilePatch(source, destination, tuple(hunks), executable, "copy from" in facts), index


def _check_mode(mode: str, index: int) -> None:
    kind = {"120000": "symlink", "160000": "submodule"}.get(mode)
    if kind:
        raise PatchError(index, f"This changes a {kind}, and only regular files can be patched.")


def _names(line: str, index: int, facts: dict[str, str], headers: list[str]) -> tuple[str | None, str | None]:
    for verb in ("rename", "copy"):
        if f"{verb} from" in facts or f"{verb} to" in facts:
            source, destination = (unquoted(facts.get(f"{verb} {end}", "")) for end in ("from", "to"))
            return checked_name(source, index), checked_name(destination, index)
    is_git = line.startswith(_GIT)
    from_git = git_names(line) if is_git else None
    old, new = map(header_name, headers) if headers else from_git or (None, None)
    if old is not None and new is not None:
        is_move = is_git or (old.startswith("a/") and new.startswith("b/"))
        source, destination = without_prefixes(old, new)
        if not is_move:  # two versions of one file, as in `diff -u f.orig f` or `diff -u f f.new`
            source = destination = source if destination.startswith(source) else destination
    elif from_git and (old or new) in from_git:
        source, destination = without_prefixes(*from_git)
    else:
        source, destination = (old or "").removeprefix("a/"), (new or "").removeprefix("b/")
    if old is None and new is None:
        raise PatchError(index, "It is not clear which file this names.", line)
    return (
        None if old is None or "new file mode" in facts else checked_name(source, index),
        None if new is None or "deleted file mode" in facts else checked_name(destination, index),
    )


def _skip_blank(lines: list[str], index: int) -> int:
    while index < len(lines) and not lines[index]:
        index += 1
    return index


def _hunk(lines: list[str], header: int, *, is_from_git: bool) -> tuple[Hunk, int]:
    ranges = _RANGES.match(lines[header])
    limit = header + 1
    while limit < len(lines) and lines[limit][:1] in " +-\\":
        # git starts each file with `diff --git`, so in its output such lines are content.
        if not is_from_git and _has_names(lines, limit) and _starts(lines, limit + 2, "@@"):
            break
        limit += 1
    counted = (
        _counted_stop(lines, header + 1, limit, int(ranges[2] or 1), int(ranges[3] or 1)) if ranges else None
    )
    stop = counted or _evident_stop(lines, header + 1, limit)
    body: list[Line] = []
    for index in range(header + 1, stop):
        line = lines[index]
        if not line.startswith("\\"):
            body.append(Line(line[:1] or " ", line[1:] + "\n"))
        elif body and line.startswith("\\ "):
            body[-1] = Line(body[-1].sign, body[-1].text.removesuffix("\n"))
        else:
            raise PatchError(index, "Each line of a hunk starts with a space, '-' or '+'.", line)
    if not body:
        raise PatchError(header, "The hunk has no lines that start with a space, '-' or '+'.", lines[header])
    # An empty range names the line before it, and any other its own first line.
    is_insertion = all(line.sign == "+" for line in body)
    start = max(0, int(ranges[1]) - (not is_insertion)) if ranges else None
    is_miscounted = bool(ranges) and not counted
    return Hunk(tuple(body), True, start, is_from_git=is_from_git, is_miscounted=is_miscounted), stop


def _counted_stop(lines: list[str], index: int, limit: int, old_count: int, new_count: int) -> int | None:
    """Where the hunk ends by its header's counts, if they are right."""
    while index < limit and (old_count > 0 or new_count > 0 or lines[index].startswith("\\")):
        sign = lines[index][:1] or " "
        old_count -= sign in " -"
        new_count -= sign in " +"
        index += 1
    if old_count or new_count:
        return None
    following = _skip_blank(lines, index)
    if following >= limit or _has_names(lines, following):
        return index
    is_signed = lines[following] == _SIGNATURE and _starts(lines, following + 1, tuple("0123456789"))
    return index if is_signed else None


def _evident_stop(lines: list[str], first: int, limit: int) -> int:
    """Where the hunk ends by the look of its lines, since models seldom count right."""
    stop = next((n for n in range(first, limit) if _has_names(lines, n)), limit)
    while stop > first and not lines[stop - 1]:
        stop -= 1
    return stop
