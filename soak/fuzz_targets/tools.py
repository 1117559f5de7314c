"""What a model gives the tools."""

import json
import os
from contextlib import suppress
from pathlib import Path

from mcp.types import Root
from pydantic import ValidationError

from fuzz_targets.harness import GLOB_WORDS, JSON_WORDS, fields, loaded, project, target
from pathguard import Tools
from pathguard.agents import mcp_server, text_editor
from pathguard.tools import arguments, spelling, table
from pathguard.tools.editing import hunks, patch, replace
from pathguard.tools.results import ToolError
from pathguard.tools.search import literals, query, wildcards
from pathguard.tools.text import Document

TEXT = "def f():\n    one\n    two\n\nend"
PATCHES = [
    "--- a/f\n+++ b/f\n@@ -2,2 +2,2 @@\n-    one\n+    1\n     two\n",
    'diff --git a/f "b/\\303"\nold mode 100644\nnew mode 100755\nrename from f\nrename to "\\303"\n',
    "--- /dev/null\n+++ f\t2020-01-01\n@@ -0,0 +1 @@\n+a\n\\ No newline at end of file\n",
    "*** Begin Patch\n*** Update File: f\n*** Move to: g\n@@ def f():\n two\n \n-end\n+fin\n"
    "*** End of File\n*** Add File: n\n+a\n*** Delete File: o\n*** End Patch",
]
TEXT_WORDS = ["\r\n", "\r", "\t", "\ufeff", "\ufffd", "\u2019", "\u00a0", "\n\n", "    "]
PATCH_WORDS = ["@@\n", "@@ -1 +1 @@\n", "\\ No newline\n", "copy from ", "deleted file mode ", "9" * 30]


@target([f"{text}\x01{TEXT}" for text in PATCHES], TEXT_WORDS + PATCH_WORDS)
def patches(_):
    def check(data):
        text, content = fields(data, 2)
        with suppress(ToolError):
            for each in patch.parse_patch(text):
                document = Document(os.fsencode(content) if each.source else b"")
                document.to_bytes(hunks.apply_hunks(document, each, lambda: None)[0])

    return check


@target(
    [f"{TEXT}\x01one\x011", f"{TEXT}\x01one\ntwo\x011\n  2", "a\r\nb\r\n\x01a\nb\x01\u00e9\n"], TEXT_WORDS
)
def edits(_):
    def check(data):
        content, old, new = fields(data, 3)
        for everywhere in (False, True):
            with suppress(ToolError):
                document = Document(os.fsencode(content))
                text, _ = replace.apply_edits(document, [replace.Edit(old, new, everywhere)], lambda: None)
                document.to_bytes(text)
                if old and old in content and data.isascii() and b"\r" not in data:
                    assert text == content.replace(old, new).encode()

    return check


CALLS = [
    {"path": "d/f", "head": "1", "encoding": "utf-16"},
    {"path": "f", "startLine": 1, "endLine": 2.0, "startColumn": 2, "lineNumbers": "true"},
    {"path": ".", "pattern": "**/{f,d}", "excludePatterns": "l*", "glob": "*", "context": 1, "offset": 1},
    {"path": "f", "paths": ["f"], "edits": '[{"oldText": "a", "newText": "b"}]', "dry_run": True},
]


@target([json.dumps(call) for call in CALLS], JSON_WORDS)
def tool_arguments(folder):
    tools = Tools(project(folder))

    def check(data):
        given = loaded(os.fsdecode(data))
        for tool in (*table.TABLE, *table.COMMAND_TABLE):
            with suppress(ToolError):
                arguments.keywords(tool.schema, given, [])
        if isinstance(given, dict):
            tool = readers[len(data) % len(readers)]
            text = tools.call(tool.name, given).text
            assert b"MARK" in data or b"MARK" not in text.encode()

    readers = [tool for tool in tools.table if tool.annotations["readOnlyHint"]]
    return check


@target(['a/"b\\n"/c', "a\nb", '"\\"\\\\n\\""', b"\xff"], ['"', '\\"', "\\ud800", "\\udc80", "\u202e", "\\/"])
def name_spelling(_):
    def check(data):
        path = os.fsdecode(data)
        spelling.meant(path)
        shown = spelling.shown(f"./{path}")
        assert len(shown.encode().splitlines()) == 1
        assert spelling.meant(shown) == f"./{path}"

    return check


@target(["**/*.{a,b}\x01d", "!{01..3}@(a|b)?(c)\x01d", "{a..c}[\x01a["], [*GLOB_WORDS, "..", "{,}", "*("])
def search_wildcards(_):
    def check(data):
        pattern, name = fields(data, 2)
        try:
            wildcards.Selection.of([pattern]).below(name).below(name)
        except (ToolError, ValueError) as error:
            assert isinstance(error, ToolError) or "is not a valid pattern" in str(error), error

    return check


EXPRESSIONS = [
    "ab+(c|de)?f\x01abbdef",
    "(?i)k[a-c]{1,2}\\.\x01Kb.",
    "(?<!x)a{0}b\\w\x01bb",
    "(?:ab){2}\x01abab",
]


@target(
    EXPRESSIONS, ["(?i)", "(?x)", "(?#", "{e<=1}", "{,1}", "\\p{L}", "[[:alpha:]]", "\u212a", "(*F)", "|"]
)
def search_literals(_):
    """The cheap tests must never rule out a line that the expression matches."""

    def check(data):
        pattern, line = fields(data.decode(errors="replace").encode(), 2)
        literals.required_literals(pattern, ascii_only=False)
        with suppress(ToolError):
            search = query.Query(pattern, literal=False, ignore_case=len(data) % 2 == 1)
            for text in (line, pattern, line.swapcase()):
                if search.find(text) is not None:
                    assert search.may_match(text.encode()) and list(search.likely([text])), text

    return check


@target(
    [b"\x01\xef\xbb\xbfa\r\n", b"\x01\xff\xfea\0", b"cp1252\x01\xe9", b"utf-16\x01a\0"],
    ["utf-8-sig", "shift_jis"],
)
def text_encodings(_):
    """A file that is taken for text is written back with the same bytes."""

    def check(data):
        encoding, _, content = data.partition(b"\x01")
        with suppress(ToolError):
            document = Document(content, os.fsdecode(encoding) or None)
            assert document.to_bytes(document.body) == content or not content  # a new file gets its mark

    return check


EDITOR_CALLS = [
    {"command": "view", "path": "d/f", "view_range": [1, -1]},
    {"command": "insert", "path": "f", "insert_line": 1, "insert_text": "a"},
    {"command": "str_replace", "path": "f", "old_str": "plain", "new_str": "plain"},
]


@target(
    [json.dumps(call) for call in EDITOR_CALLS], [*JSON_WORDS, '"create"', '"file_text":', "secret", "away/f"]
)
def text_editor_calls(folder):
    tools = Tools(project(folder))

    def check(data):
        if isinstance(given := loaded(os.fsdecode(data)), dict) and b"MARK" not in data:
            (folder / "proj/f").write_text("plain")
            assert "MARK" not in text_editor.handle(tools, given).text
            assert (folder / "out/f").read_text() == "MARK"

    return check


@target(
    ["file:///a/b%20c", "file://localhost/a/%ff", "file://b/a", "/a/b c"],
    ["%2f", "%00", "..", "?", "#", "//"],
)
def client_roots(_):
    """Any URI gives an absolute path or none, and a clean path's URI gives that path."""

    def path_of(uri):
        return mcp_server._local_path(Root(uri=uri))

    def check(data):
        with suppress(ValidationError):
            assert (path_of(data.decode(errors="replace")) or "/").startswith("/")
        path = os.path.normpath("/a/" + os.fsdecode(data.replace(b"..", b"")))
        assert path_of(Path(path).as_uri()) == path

    return check
