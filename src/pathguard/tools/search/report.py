"""grep's findings as lines of a reply."""

from collections import deque
from collections.abc import Iterable

from pathguard.tools.search.page import Page, brief
from pathguard.tools.search.scanning import MAX_LINE_CHARS, Line, Scan
from pathguard.tools.spelling import shown
from pathguard.tools.text import readable

SNIPPET_CHARS = 500
_BEFORE_MATCH = 150


class Report:
    def __init__(self, output: str, context: int, offset: int) -> None:
        self.page = Page(offset)
        self._output = output
        self._context = context
        self._has_snippet = False
        self._overlong: list[str] = []

    def add(self, path: str, scan: Scan) -> None:
        name = shown(path)
        if self._output == "lines":
            self._add_lines(name, scan.lines(matching_only=not self._context))
        elif self._output == "files":
            if any(scan.lines(matching_only=True)) and not self.page.skips():
                self.page.add_result(name)
        elif (count := sum(1 for _ in scan.lines(matching_only=True))) and not self.page.skips():
            self.page.add_result(f"{name}:{count}")
        if scan.has_overlong_line:
            self._overlong.append(path)

    def _add_lines(self, name: str, lines: Iterable[Line]) -> None:
        held: deque[Line] = deque(maxlen=self._context)
        last_shown, context_end = -1, 0
        for line in lines:
            if line.match is None and line.number > context_end:
                held.append(line)
            elif line.match is None:
                self.page.add_lines([self._format(name, line)])
                last_shown = line.number
            elif self.page.skips():
                held.clear()
            else:
                starts_group = (
                    self._context and self.page.results and line.number - len(held) > last_shown + 1
                )
                before = (["--"] if starts_group else []) + [self._format(name, other) for other in held]
                self.page.add_result(self._format(name, line), before)
                held.clear()
                last_shown, context_end = line.number, line.number + self._context
            if self.page.is_full:
                return

    def _format(self, name: str, line: Line) -> str:
        text = line.text
        if len(text) > SNIPPET_CHARS:
            self._has_snippet = True
            start = max(0, min((line.match or 0) - _BEFORE_MATCH, len(text) - SNIPPET_CHARS))
            end = start + SNIPPET_CHARS
            opening = f"[cut to column {start + 1}] " if start else ""
            closing = f" [cut: {len(text) - end:,} more]" if end < len(text) else ""
            text = opening + text[start:end] + closing
        separator = "-" if line.match is None else ":"
        return f"{name}{separator}{line.number}{separator}{readable(text)}"

    def notes(self) -> list[str]:
        notes = []
        if self._has_snippet:
            notes.append(
                f"Long lines were cut to {SNIPPET_CHARS} characters. "
                "For more, use read_text_file with startLine and startColumn."
            )
        if self._overlong:
            others = f" and {len(self._overlong) - 1:,} more" if len(self._overlong) > 1 else ""
            notes.append(
                f"Only the first {MAX_LINE_CHARS:,} characters of a line were searched "
                f"in {brief(self._overlong[0])}{others}."
            )
        return notes
