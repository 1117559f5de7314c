"""Anthropic's text editor tool, carried out by pathguard's tools."""

import re
import stat
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pathguard.agents._adapting import reworded
from pathguard.tools import arguments as checking
from pathguard.tools import direct, failures
from pathguard.tools.api import Tools
from pathguard.tools.context import Call
from pathguard.tools.results import ToolError, ToolResult, bounded, noted
from pathguard.tools.spelling import meant, shown
from pathguard.tools.text import readable

__all__ = ["definition", "handle"]

_STRING = {"type": "string"}
_SCHEMA = {
    "type": "object",
    "properties": {
        "command": {"type": "string", "enum": ["view", "create", "str_replace", "insert"]},
        "view_range": {"type": "array", "items": {"type": "integer", "minimum": -1}, "maxItems": 2},
        "insert_line": {"type": "integer", "minimum": 0},
        **dict.fromkeys(("path", "file_text", "old_str", "new_str", "insert_text"), _STRING),
    },
    "required": ["command", "path"],
}
_WORDS = {
    ", or set replaceAll": "",
    "oldText": "old_str",
    "newText": "new_str",
    "`startLine`": "the start of `view_range`",
    "`endLine`": "The end of `view_range`",
}
_HOW_TO_GO_ON = re.compile(r"call read_text_file with startLine=(\d+)[^\]\n]*\]\Z")


def definition() -> dict[str, Any]:
    """The entry for `tools=` in the Messages API."""
    return {"type": "text_editor_20250728", "name": "str_replace_based_edit_tool"}


def handle(tools: Tools, arguments: Mapping[str, object]) -> ToolResult:
    """Carry out a `tool_use` block's `input`. A refusal or a mistake comes back as a result."""
    try:
        result = _carry_out(tools, checking.keywords(_SCHEMA, arguments, []))
    except failures.EXPECTED as error:
        text = failures.explain(direct.Direct(tools).guard, error)
        result = ToolResult(readable(bounded(text)), is_error=True)
    return replace(result, text=reworded(result.text, _WORDS)) if result.is_error else result


def _carry_out(tools: Tools, given: dict[str, Any]) -> ToolResult:
    command, path = given["command"], given["path"]
    if command == "view":
        return _view(tools, path, given.get("view_range") or [1, -1])
    if command == "create":
        return tools.call("write_file", {"path": path, "content": _required(given, "file_text")})
    if command == "str_replace":
        edit = {"oldText": _required(given, "old_str"), "newText": given.get("new_str", "")}
        return tools.call("edit_file", {"path": path, "edits": [edit]})
    # Earlier versions of the tool put the text in `new_str`.
    text = _required(given, "insert_text", "new_str")
    return direct.Direct(tools).do(_insert, meant(path), _required(given, "insert_line"), text)


def _required(given: dict[str, Any], *names: str) -> Any:
    for name in names:
        if name in given:
            return given[name]
    raise ToolError(f"Invalid arguments: `{names[0]}` is required for {given['command']}.")


def _view(tools: Tools, path: str, span: list[int]) -> ToolResult:
    if len(span) != 2 or span[0] < 1 or span[1] == 0:
        raise ToolError("Invalid arguments: `view_range` is [first, last], counting from 1. -1 is the end.")
    if direct.Direct(tools).do(_view_finds_folder, meant(path)):
        return tools.call("directory_tree", {"path": path, "depth": 2})
    lines = {"startLine": span[0], "endLine": None if span[1] == -1 else span[1]}
    result = tools.call("read_text_file", {"path": path, "lineNumbers": True, **lines})
    return replace(result, text=_HOW_TO_GO_ON.sub(rf"view it with view_range=[\1, {span[1]}].]", result.text))


def _view_finds_folder(call: Call, path: str) -> bool:
    return stat.S_ISDIR(call.guard.stat(path).st_mode)


def _insert(call: Call, path: str, after: int, text: str) -> ToolResult:
    direct.insert_text(call, path, after, text)
    return ToolResult(noted(f"Inserted after line {after} of {shown(path)}", *call.notes))
