"""The tools that read files. Text is streamed, so a file of any size takes little memory."""

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pathguard.base.display import quoted
from pathguard.guard import files
from pathguard.guard.beneath import Owned
from pathguard.lines.spans import split_lines
from pathguard.tools import failures
from pathguard.tools.context import Call
from pathguard.tools.results import MAX_REPLY_CHARS, Media, ToolError, ToolResult, noted
from pathguard.tools.spelling import meant, shown
from pathguard.tools.text import SNIFFED_BYTES, readable, sniff
from pathguard.tools.versions import version_of_file

MAX_MEDIA_BYTES = 20 * 1024 * 1024
_CHUNK = 256 * 1024
_ROOM = MAX_REPLY_CHARS - 1000  # the rest is for the notes
_MEDIA_TYPES = {
    **{f".{kind}": f"image/{kind}" for kind in ("png", "jpeg", "gif", "webp", "bmp")},
    **{f".{kind}": f"audio/{kind}" for kind in ("wav", "ogg", "flac")},
    ".jpg": "image/jpeg",
    ".svg": "image/svg+xml",
    ".mp3": "audio/mpeg",
}


class TextFile:
    def __init__(self, call: Call, descriptor: int, path: str, encoding: str | None) -> None:
        self._call = call
        self._descriptor = descriptor
        head = os.pread(descriptor, SNIFFED_BYTES, 0)
        self.format = sniff(head, encoding)
        if self.format.is_binary(head):
            raise ToolError(
                f"{quoted(path)} holds NUL bytes, so it is not text. Use read_media_file, "
                "or give `encoding` if it is UTF-16 without a BOM."
            )

    def _pieces(self) -> Iterator[str]:
        errors = "replace" if self.format.is_wide else "surrogateescape"
        decoder = codecs.getincrementaldecoder(self.format.codec)(errors)
        position = len(self.format.bom)
        while chunk := os.pread(self._descriptor, _CHUNK, position):
            self._call.checkpoint()
            position += len(chunk)
            yield decoder.decode(chunk)
        yield decoder.decode(b"", final=True)

    def count_lines(self) -> int:
        count, last = 0, "\n"
        for piece in self._pieces():
            count += piece.count("\n")
            last = piece[-1:] or last
        return count + (last != "\n")

    def text_from(self, line: int, column: int, most: int) -> str:
        """Up to `most` characters. A column past the line's end stops at that end."""
        lines, columns, text = line - 1, column - 1, ""
        for piece in self._pieces():
            if lines:
                if (here := piece.count("\n")) < lines:
                    lines -= here
                    continue
                piece, lines = piece.split("\n", lines)[-1], 0
            if columns:
                end = piece.find("\n", 0, columns)
                piece, columns = (
                    (piece[end:], 0) if end >= 0 else (piece[columns:], max(0, columns - len(piece)))
                )
            text += piece
            if len(text) >= most:
                break
        return text[:most]


@contextmanager
def opened_to_show(call: Call, path: str) -> Iterator[int]:
    """Open a file for the model to see, and remember which version that is."""
    with Owned(files.open_for_reading(call.gate, path)[0]) as descriptor:
        version = version_of_file(descriptor)  # taken first: a change while reading must count as unseen
        yield descriptor
    call.versions.set(call.canonical(path), version)


def read_text_file(
    call: Call,
    *,
    path: str,
    head: int | None = None,
    tail: int | None = None,
    start_line: int | None = None,
    end_line: int | None = None,
    start_column: int = 1,
    line_numbers: bool = False,
    encoding: str | None = None,
    room: int = _ROOM,
) -> str:
    # Models fill in 0 for a number that they do not mean, and the reference server reads that as "all".
    if sum(map(bool, (head, tail, start_line or end_line))) > 1:
        raise ToolError("Give only one of `head`, `tail`, or `startLine` with `endLine`.")
    first, last = start_line or 1, head or end_line
    if last and last < first:
        raise ToolError(f"`endLine` ({last}) is before `startLine` ({first}).")
    with opened_to_show(call, path) as descriptor:
        file = TextFile(call, descriptor, path, encoding)
        if tail:
            first = max(1, file.count_lines() - tail + 1)
        text = file.text_from(first, start_column, room + 1)
        if not text and first > 1 and (total := file.count_lines()) < first:
            raise ToolError(f"`startLine` is {first}, but the file has {total} lines.")
    lines = split_lines(text)[: last - first + 1 if last else None]
    body, stop = _fit(lines, first, start_column, room, line_numbers)
    notes = []
    if (visible := readable(body)) != body:
        notes.append(
            f"Bytes that are not {file.format.codec} are shown as \ufffd. Give `encoding` to read them."
        )
    if stop:
        column = f" and startColumn={stop[1]}" if stop[1] > 1 else ""
        end = f", endLine={last}" if last else ""
        notes.append(
            f"Cut to fit the reply. For the rest, call read_text_file with startLine={stop[0]}{end}{column}."
        )
    return noted(visible.removesuffix("\n") if head else visible, *notes)


def _fit(
    lines: list[str], first: int, column: int, room: int, numbered: bool
) -> tuple[str, tuple[int, int] | None]:
    """As many whole lines as there is room for, and the line and column at which that stopped short."""
    kept: list[str] = []
    for number, line in enumerate(lines, first):
        label = f"{number:6}\t" if numbered else ""
        room -= len(label)
        if len(line) > room:
            return ("".join(kept), (number, 1)) if kept else (label + line[:room], (number, column + room))
        kept.append(label + line)
        room -= len(line)
    return "".join(kept), None


def read_multiple_files(call: Call, *, paths: list[str]) -> str:
    parts: list[str] = []
    room = _ROOM
    for given in paths:
        call.checkpoint()
        if room < 2000:
            rest = f"Cut to fit the reply. Ask again for the last {len(paths) - len(parts)} paths."
            return noted("\n---\n".join(parts), rest)
        name = shown(given[:1000])
        try:
            parts.append(f"{name}:\n{read_text_file(call, path=meant(given), room=room - len(name) - 500)}\n")
        except failures.EXPECTED as error:
            parts.append(f"{name}: Error - {call.explain(error)}")
        room -= len(parts[-1]) + 5
    return "\n---\n".join(parts)


def read_media_file(call: Call, *, path: str) -> ToolResult:
    with opened_to_show(call, path) as descriptor, open(descriptor, "rb", closefd=False) as file:
        data = file.read(MAX_MEDIA_BYTES + 1)
        if len(data) > MAX_MEDIA_BYTES:
            size = os.fstat(descriptor).st_size
            raise ToolError(f"{quoted(path)} has {size:,} bytes, and the limit is {MAX_MEDIA_BYTES:,}.")
    real = Path(call.canonical(path))
    mime_type = _MEDIA_TYPES.get(real.suffix.lower(), "application/octet-stream")
    return ToolResult(
        f"{shown(path)}: {mime_type}, {len(data):,} bytes", media=Media(data, mime_type, real.as_uri())
    )
