"""Editing JSON with comments by splicing its text, so that every other byte stays.

`remove` takes out exactly what `put` and `append` added, but for the spacing of a container that was empty.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from pathguard.agents.setup.errors import SettingsError
from pathguard.base.display import quoted

Route = tuple[str | int, ...]

_SPACE = " \t\r\n"
_COMMENT = re.compile(r"//[^\r\n]*|/\*.*?\*/", re.DOTALL)
_GAP = re.compile(rf"(?:[{_SPACE}]+|{_COMMENT.pattern})*+", re.DOTALL)
_SCALAR = re.compile(r'"(?:[^"\\\n]+|\\.)*+"|-?[0-9][-+.0-9eE]*|true|false|null')
_DEEPEST = 200


@dataclass
class Node:
    lead: int  # where its key starts, if it has one
    start: int
    end: int
    value: Any
    children: dict[str | int, "Node"] = field(default_factory=dict)
    repeated: set[str | int] = field(default_factory=set)
    comma: int | None = None  # the one after it


class Document:
    def __init__(self, text: str) -> None:
        self._load(text)
        self.newline = newline_of(text)
        first = next(iter(self.root.children.values()), None)
        self._step = (self._indent_at(first.lead) if first else "") or "  "

    def find(self, route: Route) -> Node | None:
        node = self.root
        for key in route:
            if key in node.repeated:  # parsers differ on which one counts
                raise SettingsError(f"the key {quoted(str(key))} is there twice; keep one")
            if key not in node.children:
                return None
            node = node.children[key]
        return node

    def get(self, route: Route) -> Any:
        node = self.find(route)
        return node.value if node else None

    def source(self, route: Route) -> str:
        node = self._at(route)
        return self.text[node.start : node.end]

    def replace_source(self, route: Route, source: str) -> None:
        node = self._at(route)
        self._splice((node.start, node.end, source))

    def put(self, route: Route, value: object) -> None:
        """Set an object's member, and make the objects above it."""
        if node := self.find(route):
            if node.value != value:
                self.replace_source(route, _inline(value))
        elif parent := self.find(route[:-1]):
            self._add(parent, f"{_inline(route[-1])}: ", value)
        else:
            self.put(route[:-1], {route[-1]: value})

    def append(self, route: Route, value: object) -> None:
        if array := self.find(route):
            self._add(array, "", value)
        else:
            self.put(route, [value])

    def remove(self, route: Route) -> None:
        node, parent = self._at(route), self._at(route[:-1])
        siblings = list(parent.children.values())
        gap = max([parent.start, *(each.end for each in siblings if each.end <= node.lead)])
        start = self._end_of_text(gap, node.lead)
        comments = _COMMENT.findall(self.text, gap, start)
        after = node.end + (node.comma == node.end)
        line_comment = comments[-1] if comments and comments[-1].startswith("//") else None
        if line_comment and self.text.endswith(line_comment, 0, start) and self.text[after] not in "\r\n":
            start = node.lead  # or what follows could end up in a comment
        comma = siblings[-2].comma if node.comma is None and len(siblings) > 1 else node.comma
        self._splice((start, node.end, ""), *([] if comma is None else [(comma, comma + 1, "")]))

    def _at(self, route: Route) -> Node:
        if (node := self.find(route)) is None:
            raise KeyError(route)
        return node

    def _add(self, parent: Node, label: str, value: object) -> None:
        last = next(reversed(parent.children.values()), None)
        gap = max([parent.start, *(each.end for each in parent.children.values())])
        at = self._end_of_text(gap, parent.end - 1)  # after the comments, which stay with their line
        outer = self._indent_at(parent.start)
        if last and not re.search("[\r\n]", self.text[parent.start : parent.end]):
            added = f" {label}{_inline(value)}"
        else:
            indent = self._indent_at(last.lead) if last else outer + self._step
            lines = (label + json.dumps(value, indent=self._step, ensure_ascii=False)).split("\n")
            added = "".join(self.newline + indent + line for line in lines)
        if last is None:
            is_closed_below = re.search("[\r\n]", self.text[at : parent.end])
            self._splice((at, at, added if is_closed_below else added + self.newline + outer))
        elif last.comma is None:
            self._splice((last.end, last.end, ","), (at, at, added))
        else:
            self._splice((at, at, added + ","))

    def _end_of_text(self, gap: int, end: int) -> int:
        """Where the last spaces before `end` start. Those at the end of a line comment belong to it."""
        comments = (match.end() for match in _COMMENT.finditer(self.text, gap, end))
        return max([len(self.text[:end].rstrip(_SPACE)), *comments])

    def _indent_at(self, position: int) -> str:
        line = self.text[max(self.text.rfind(end, 0, position) for end in "\r\n") + 1 : position]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _splice(self, *edits: tuple[int, int, str]) -> None:
        pieces, done = [], 0
        for start, end, new in sorted(edits, key=lambda edit: edit[0]):
            pieces += [self.text[done:start], new]
            done = end
        self._load("".join(pieces) + self.text[done:])

    def _load(self, text: str) -> None:
        self.text = text
        self.root = self._parse(skip_gap(text, 0), 0)
        if (end := skip_gap(text, self.root.end)) < len(text):
            raise self._expected("the end of the file", end)

    def _parse(self, start: int, depth: int) -> Node:
        text = self.text
        closer = {"{": "}", "[": "]"}.get(text[start : start + 1])
        if closer is None:
            return self._scalar(start, "a value")
        if depth > _DEEPEST:
            raise self._expected("less nesting", start)
        node = Node(start, start, start, None)
        at = skip_gap(text, start + 1)
        while not text.startswith(closer, at):
            lead = at
            key, at = self._key(at) if closer == "}" else (len(node.children), at)
            child = self._parse(at, depth + 1)
            child.lead = lead
            if node.children.pop(key, None):
                node.repeated.add(key)
            node.children[key] = child
            at = skip_gap(text, child.end)
            if text.startswith(",", at):
                child.comma, at = at, skip_gap(text, at + 1)
            elif not text.startswith(closer, at):
                raise self._expected(f"',' or '{closer}'", at)
        values = {key: child.value for key, child in node.children.items()}
        node.end, node.value = at + 1, values if closer == "}" else list(values.values())
        return node

    def _key(self, start: int) -> tuple[str | int, int]:
        """The key, and where its value starts."""
        wanted = "a key in double quotes"
        if not self.text.startswith('"', start):
            raise self._expected(wanted, start)
        key = self._scalar(start, wanted)
        colon = skip_gap(self.text, key.end)
        if not self.text.startswith(":", colon):
            raise self._expected("':'", colon)
        return key.value, skip_gap(self.text, colon + 1)

    def _scalar(self, start: int, wanted: str) -> Node:
        if match := _SCALAR.match(self.text, start):
            try:
                return Node(start, start, match.end(), json.loads(match[0]))
            except ValueError:
                wanted = "a valid string or number"
        raise self._expected(wanted, start)

    def _expected(self, wanted: str, at: int) -> SettingsError:
        line, column = self.text.count("\n", 0, at) + 1, at - self.text.rfind("\n", 0, at)
        found = quoted(self.text[at]) if at < len(self.text) else "the end of the file"
        return SettingsError(f"not valid JSON: line {line}, column {column}: expected {wanted}, not {found}")


def skip_gap(text: str, at: int) -> int:
    """Where the spaces and comments at `at` end."""
    match = _GAP.match(text, at)
    return match.end() if match else at


def newline_of(text: str) -> str:
    match = re.search(r"\r\n|\r|\n", text)
    return match[0] if match else "\n"


def _inline(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
