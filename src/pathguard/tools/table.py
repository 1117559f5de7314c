"""The tools: name, description, schema, annotations and function. MCP and every adapter share this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pathguard.tools import browsing, changing, commands, patching, reading
from pathguard.tools.arguments import MAX_ITEMS
from pathguard.tools.results import MAX_REPLY_CHARS, ToolResult
from pathguard.tools.search import finding, grep, tree

Schema = dict[str, Any]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Schema  # JSON Schema, in the subset that every model provider accepts
    annotations: Mapping[str, bool]  # MCP's hints
    _function: Callable[..., str | ToolResult] = field(repr=False)


def _object(required: dict[str, Schema], **optional: Schema) -> Schema:
    return {"type": "object", "properties": required | optional, "required": list(required)}


def _string(description: str, **more: object) -> Schema:
    return {"type": "string", "description": description, **more}


def _integer(description: str, minimum: int = 1, **more: object) -> Schema:
    return {"type": "integer", "description": description, "minimum": minimum, **more}


def _flag(description: str) -> Schema:
    return {"type": "boolean", "description": description, "default": False}


def _array(items: Schema, description: str, **more: object) -> Schema:
    return {"type": "array", "items": items, "description": description, **more}


def _changes(*, idempotent: bool, destructive: bool) -> dict[str, bool]:
    hints = {"idempotentHint": idempotent, "destructiveHint": destructive}
    return {"readOnlyHint": False, "openWorldHint": False, **hints}


_READS = {"readOnlyHint": True, "openWorldHint": False}
_PATH = {"path": _string("Absolute, or relative to the project root")}
_BOTH_ENDS = {
    "source": _PATH["path"],
    "destination": _string("The full new path, not the folder to put it in"),
}
_ENCODING = _string("Such as cp1252. Needed only if the file is not UTF-8 and has no BOM")
_EXCLUDES = _array({"type": "string"}, "Glob patterns to leave out", default=[])
_IGNORED = _flag("Also look inside what .gitignore lists")
_DRY_RUN = _flag("Show the change without making it")
_OFFSET = _integer("Skip this many results, to go on after a reply that was cut", 0)
_CAP = f"A reply is cut at {MAX_REPLY_CHARS:,} characters, and then says how to get the rest."
_READ_TEXT = _object(
    _PATH,
    head=_integer("Only the first N lines", 0),
    tail=_integer("Only the last N lines", 0),
    startLine=_integer("The first line to read, counting from 1"),
    endLine=_integer("The last line to read"),
    startColumn=_integer("The character of the first line to start at, for very long lines"),
    lineNumbers=_flag("Put its number and a tab before each line"),
    encoding=_ENCODING,
)
_EDIT = _object(
    {"oldText": _string("The text to replace. It must occur once"), "newText": _string("Its replacement")},
    replaceAll=_flag("Replace every occurrence"),
)

TABLE = (
    Tool(
        "read_text_file",
        f"Read a text file, or some of its lines. {_CAP}",
        _READ_TEXT,
        _READS,
        reading.read_text_file,
    ),
    Tool("read_file", "Deprecated: the same as read_text_file.", _READ_TEXT, _READS, reading.read_text_file),
    Tool(
        "read_media_file",
        f"Read an image, audio or other binary file of up to {reading.MAX_MEDIA_BYTES >> 20} MiB.",
        _object(_PATH),
        _READS,
        reading.read_media_file,
    ),
    Tool(
        "read_multiple_files",
        f"Read several text files at once. One that fails does not stop the others. {_CAP}",
        _object({"paths": _array({"type": "string"}, "The files", minItems=1, maxItems=MAX_ITEMS)}),
        _READS,
        reading.read_multiple_files,
    ),
    Tool(
        "write_file",
        "Create a file and its parent folders, or replace all of a file. It keeps its mode and encoding. "
        "Refused if the file has changed since you read it. To change a part, use edit_file.",
        _object(_PATH | {"content": _string("The whole new text")}, encoding=_ENCODING),
        _changes(idempotent=True, destructive=True),
        changing.write_file,
    ),
    Tool(
        "edit_file",
        "Replace text in a file, and get the diff. The edits apply in order, all or none, and every other "
        "byte stays. An exact match wins; else a single match that differs only in whitespace is used.",
        _object(
            _PATH | {"edits": _array(_EDIT, "The replacements", maxItems=MAX_ITEMS)},
            dryRun=_DRY_RUN,
            encoding=_ENCODING,
        ),
        _changes(idempotent=False, destructive=True),
        changing.edit_file,
    ),
    Tool(
        "apply_patch",
        "Add, change, move and delete several files, all or none. Takes a unified diff, or:\n"
        "*** Begin Patch\n*** Update File: path\n@@ optional line above\n context\n-old\n+new\n"
        "*** Add File: path\n+line\n*** Delete File: path\n*** End Patch",
        _object({"patch": _string("The patch's text")}, dryRun=_DRY_RUN, encoding=_ENCODING),
        _changes(idempotent=False, destructive=True),
        patching.apply_patch,
    ),
    Tool(
        "create_directory",
        "Create a folder and its parents. One that exists is fine.",
        _object(_PATH),
        _changes(idempotent=True, destructive=False),
        changing.create_directory,
    ),
    Tool(
        "move_file",
        "Move or rename a file, a folder or a link. Refused if the destination exists.",
        _object(_BOTH_ENDS),
        _changes(idempotent=False, destructive=True),
        changing.move_file,
    ),
    Tool(
        "copy_file",
        "Copy a file or a whole folder. Refused if the destination exists.",
        _object(_BOTH_ENDS),
        _changes(idempotent=False, destructive=False),
        changing.copy_file,
    ),
    Tool(
        "delete_file",
        "Delete a file, an empty folder, or a link (never its target).",
        _object(_PATH, recursive=_flag("Delete a folder with everything in it")),
        _changes(idempotent=False, destructive=True),
        changing.delete_file,
    ),
    Tool(
        "list_directory",
        f"List a folder, marking each name [DIR], [FILE] or [LINK]. {_CAP}",
        _object(_PATH, offset=_OFFSET),
        _READS,
        browsing.list_directory,
    ),
    Tool(
        "list_directory_with_sizes",
        f"List a folder with each file's size, and the totals. {_CAP}",
        _object(_PATH, sortBy=_string("The order", enum=["name", "size"], default="name"), offset=_OFFSET),
        _READS,
        browsing.list_directory_with_sizes,
    ),
    Tool(
        "directory_tree",
        "Show a folder's tree as JSON entries with name, type and children. It stays out of .git and ignored "
        f"folders. Past {MAX_REPLY_CHARS:,} characters the deepest levels are left out, and marked.",
        _object(_PATH, excludePatterns=_EXCLUDES, depth=_integer("How many levels"), includeIgnored=_IGNORED),
        _READS,
        tree.directory_tree,
    ),
    Tool(
        "search_files",
        "Find files and folders by a glob on their path below `path`: *.py matches at the top only, "
        f"**/*.py at any depth. Braces work. To search contents, use grep. {_CAP}",
        _object(_PATH | {"pattern": _string("The glob")}, excludePatterns=_EXCLUDES, offset=_OFFSET),
        _READS,
        finding.search_files,
    ),
    Tool(
        "grep",
        f"Search the contents of files. Skips binary files, .git and what .gitignore lists. {_CAP}",
        _object(
            {"pattern": _string("A regular expression, matched within each line")},
            path=_string("The folder or file to search", default="."),
            literal=_flag("Take the pattern as plain text"),
            ignoreCase=_flag("Ignore letter case"),
            glob=_string("Only files that match, such as *.py or src/**/*.{ts,tsx}"),
            context=_integer("Lines to show before and after each match", 0, maximum=100),
            output=_string("What to list", enum=["lines", "files", "counts"], default="lines"),
            includeIgnored=_IGNORED,
            offset=_OFFSET,
        ),
        _READS,
        grep.grep,
    ),
    Tool(
        "get_file_info",
        "Show the size, times, kind and permissions of a file or folder.",
        _object(_PATH),
        _READS,
        browsing.get_file_info,
    ),
    Tool(
        "list_allowed_directories",
        "List the folders that the tools can reach. The first is the project root.",
        _object({}),
        _READS,
        browsing.list_allowed_directories,
    ),
)

_JOB = {"id": _integer("The number that run_command gave")}

# Offered only with a sandbox.
COMMAND_TABLE = (
    Tool(
        "run_command",
        "Run a shell command, and get its exit status and output. It reaches what the file tools do and the "
        "system's programs. It has no input, and its own /tmp, home folder and localhost. Whatever it starts "
        "ends with it, so use `background` for a server. "
        f"Past {commands.MAX_OUTPUT_CHARS:,} characters the middle is cut.",
        _object(
            {"command": _string("The command line")},
            cwd=_string("The folder to start in", default="."),
            timeout=_integer(
                f"Seconds until it is killed: by default {commands.DEFAULT_SECONDS}, or none in the "
                "background. The policy's limit always applies",
                maximum=7 * 24 * 3600,
            ),
            background=_flag("Leave it running, and get an id for read_command_output and stop_command"),
        ),
        _changes(idempotent=False, destructive=True),
        commands.run_command,
    ),
    Tool(
        "read_command_output",
        "Get a background command's output since the last read, and its exit status once it has ended.",
        _object(_JOB, wait=_integer("First wait up to this many seconds for it to end", 0, maximum=600)),
        _READS,
        commands.read_command_output,
    ),
    Tool(
        "stop_command",
        "End a background command and all that it started, and get the rest of its output.",
        _object(_JOB),
        _changes(idempotent=True, destructive=True),
        commands.stop_command,
    ),
)
