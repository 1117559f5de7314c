"""Applying one file's hunks, such that no other byte changes."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import NamedTuple

from pathguard.lines.blocks import Lines
from pathguard.lines.spans import ending
from pathguard.tools.editing.fitting import Indenter, accepted, with_endings
from pathguard.tools.editing.model import FilePatch, Hunk
from pathguard.tools.editing.placing import Placer
from pathguard.tools.results import ToolError
from pathguard.tools.text import Document, readable


class _Placed(NamedTuple):
    start: int
    stop: int
    number: int
    hunk: Hunk


def apply_hunks(
    document: Document, patch: FilePatch, checkpoint: Callable[[], None]
) -> tuple[bytes, list[str]]:
    """The new body, and notes for the reply.

    A diff that removes the file's BOM also removes it from `document.format`, so encode with this document.
    """
    if not patch.hunks:
        return document.body, []
    # To diff, a BOM is part of the first line.
    shows_bom = bool(document.format.bom) and "".join(patch.hunks[0].old[:1]).startswith("\ufeff")
    lines = document.lines(BOM_UTF8 * shows_bom + document.body)
    placer = Placer(lines)
    placed = []
    notes: list[str] = []
    for number, given in enumerate(patch.hunks, 1):
        checkpoint()
        with _blaming(number):
            start, hunk, remarks = placer.place(given)
        placed.append(_Placed(start, start + len(hunk.old), number, hunk))
        notes += [f"Hunk {number}: {remark}" for remark in remarks]
    placed.sort()
    is_verbatim = _is_verbatim(lines, placed)
    body = _spliced(document, lines, placed, is_verbatim)
    del lines, placer  # with a BOM, they hold a copy of the file
    if patch.destination is None and body:
        raise ToolError(
            "The patch deletes the file, but the file holds more than the patch shows. Read it again."
        )
    if shows_bom and is_verbatim and not body.startswith(BOM_UTF8) and not document.format.is_wide:
        document.format = document.format._replace(bom=b"")
    if shows_bom or (document.format.bom and not document.body.startswith(BOM_UTF8)):
        body = body.removeprefix(BOM_UTF8)
    return body, notes


@contextmanager
def _blaming(number: int) -> Iterator[None]:
    try:
        yield
    except ToolError as error:
        raise ToolError(f"Hunk {number}: {error}") from None


def _is_verbatim(lines: Lines, placed: list[_Placed]) -> bool:
    """Whether the patch knows the file's line endings, so that those of its new lines are meant."""
    if not all(each.hunk.is_unified for each in placed):
        return False
    old = "".join(line for each in placed for line in each.hunk.old)
    own = "".join(line for each in placed for line in lines[each.start : each.stop])
    return readable(old) == readable(own) and ("\n" in old or placed[0].hunk.is_from_git)


def _spliced(document: Document, lines: Lines, placed: list[_Placed], is_verbatim: bool) -> bytes:
    kept = memoryview(lines.data)
    pieces: list[bytes | memoryview] = []
    done = 0
    for start, stop, number, hunk in placed:
        with _blaming(number):
            if start < done:
                raise ToolError(f"It overlaps another hunk, at line {start + 1}. Join the two.")
            pieces.append(kept[lines.offset(done) : lines.offset(start)])
            usual = _ending_before(lines, start)
            pieces += map(lines.encode, _rewritten(document, lines[start:stop], hunk, usual, is_verbatim))
        done = stop
    pieces = [piece for piece in (*pieces, kept[lines.offset(done) :]) if piece]
    if not pieces:
        return b""
    *earlier, last = pieces
    states_final_newline = any(sign != " " and not ending(text) for sign, text in placed[-1].hunk.lines)
    if lines and not ending(lines[-1]) and not states_final_newline and last[-1:] == b"\n":
        last = last[: -2 if last[-2:] == b"\r\n" else -1]
    final = _ending_before(lines, len(lines)).encode()
    return b"".join([*(part for piece in earlier for part in (piece, final * (piece[-1:] != b"\n"))), last])


def _ending_before(lines: Lines, position: int) -> str:
    nearby = lines[max(0, position - 2) : position] or lines[:1]
    return next((ending(line) for line in reversed(nearby) if ending(line)), "\n")


def _rewritten(
    document: Document, own: list[str], hunk: Hunk, usual: str, is_verbatim: bool
) -> Iterator[str]:
    """Pieces of whole lines. Context comes from the file, and never from the patch."""
    old = hunk.old
    indented = Indenter(old, own)
    has_foreign_crlf = any(ending(a) == "\r\n" and ending(b) == "\n" for a, b in zip(old, own, strict=True))
    done = 0
    for is_context, run in groupby(hunk.lines, lambda line: line.sign == " "):
        signed = list(run)
        added = [indented(text) for sign, text in signed if sign == "+"]
        covered = own[done : done + len(signed) - len(added)]
        done += len(covered)
        if is_context:
            usual = ending(covered[-1]) or usual
            yield "".join(covered)
            continue
        if has_foreign_crlf:
            added = [line.replace("\r\n", "\n") for line in added]
        if not is_verbatim:
            added = with_endings(added, covered, usual)
        # Only a file's last line can lack an ending, whatever a marker says.
        added[:-1] = [line if ending(line) else line + usual for line in added[:-1]]
        if len(added) == len(covered):
            yield from (
                accepted(document, new, replaced) for new, replaced in zip(added, covered, strict=True)
            )
        else:
            yield accepted(document, "".join(added), "".join(covered))
