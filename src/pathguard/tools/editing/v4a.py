"""The V4A format of OpenAI's apply_patch, which places a change by its context and has no line numbers."""

import re

from pathguard.tools.editing.model import FilePatch, Hunk, Line, PatchError, checked_name

BEGIN = "*** Begin Patch"
_END = "*** End Patch"
OPERATIONS = _ADD, _DELETE, _UPDATE = "*** Add File:", "*** Delete File:", "*** Update File:"
_MOVE = "*** Move to:"
_END_OF_FILE = "*** End of File"
# Models slip into the unified form. Its numbers are not to be trusted, nor is its heading a whole line.
_NUMBERED = re.compile(r"@@ -[0-9,]+ \+[0-9,]+ @@")


def parse_v4a(lines: list[str], begin: int) -> list[FilePatch]:
    end = next((n for n in range(len(lines) - 1, begin, -1) if lines[n].strip() == _END), None)
    if end is None:
        raise PatchError(len(lines) - 1, f"The patch stops without {_END!r}, so it may be cut short.")
    for index in range(end + 1, len(lines)):
        if lines[index].strip().startswith((BEGIN, *OPERATIONS)):
            raise PatchError(index, f"This comes after the last {_END!r}.", lines[index])
    lines = lines[:end]
    patches = []
    index = begin + 1
    while index < end:
        header = lines[index].strip()
        if header.startswith(OPERATIONS):
            patch, index = _operation(lines, index)
            patches.append(patch)
        elif header in ("", BEGIN, _END) or header.startswith("*** Environment ID:"):
            index += 1
        else:
            expected = f"Expected {_ADD!r}, {_DELETE!r} or {_UPDATE!r}. An added file's lines start with '+'."
            raise PatchError(index, expected, lines[index])
    if not patches:
        raise PatchError(end, "The patch changes no file.")
    return patches


def _name(lines: list[str], index: int) -> str:
    return checked_name(lines[index].partition(":")[2].strip(), index)


def _operation(lines: list[str], header: int) -> tuple[FilePatch, int]:
    name = destination = _name(lines, header)
    index = header + 1
    if lines[header].lstrip().startswith(_DELETE):
        return FilePatch(name, None), index
    if lines[header].lstrip().startswith(_ADD):
        while index < len(lines) and lines[index].startswith("+"):
            index += 1
        added = tuple(Line("+", line[1:] + "\n") for line in lines[header + 1 : index])
        return FilePatch(None, name, (Hunk(added),) if added else ()), index
    if index < len(lines) and lines[index].lstrip().startswith(_MOVE):
        destination = _name(lines, index)
        index += 1
    hunks = []
    while index < len(lines) and not lines[index].startswith((*OPERATIONS, _END)):
        if lines[index]:
            hunk, index = _chunk(lines, index)
            hunks.append(hunk)
        else:
            index += 1
    if destination == name and not hunks:
        raise PatchError(header, "The update has no lines.", lines[header])
    return FilePatch(name, destination, tuple(hunks)), index


def _chunk(lines: list[str], first: int) -> tuple[Hunk, int]:
    index = first
    anchors = []
    while index < len(lines) and lines[index].startswith("@@"):
        anchor = lines[index][2:].removeprefix(" ")
        if anchor.strip(" \t@") and not _NUMBERED.match(lines[index]):
            anchors.append(anchor)
        index += 1
    body: list[Line] = []
    at_end = False
    while index < len(lines) and not at_end and not lines[index].startswith(("@@", *OPERATIONS, _END)):
        line = lines[index]
        if line.rstrip() == _END_OF_FILE:
            at_end = True
        elif line.startswith("\\ No newline") and body:
            body[-1] = Line(body[-1].sign, body[-1].text.removesuffix("\n"))
        elif line[:1] in " +-":
            body.append(Line(line[:1] or " ", line[1:] + "\n"))
        else:
            raise PatchError(index, "Each line of a change starts with a space, '-' or '+'.", line)
        index += 1
    if not body:
        raise PatchError(first, "The change has no lines.", lines[first])
    return Hunk(tuple(body), anchors=tuple(anchors), at_end=at_end), index
