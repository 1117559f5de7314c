"""Each agent's tools, its own files, and its way of being answered."""

import json
import os
from enum import Enum, auto
from typing import Any, ClassVar

from pathguard.guard.refusal import Access

Json = dict[str, Any]


class Use(Enum):
    """What a tool does with a field."""

    READ = auto()
    WRITE = auto()
    DELETE = auto()
    FOLDER = auto()  # searched or listed; a pattern starts here
    IN_FOLDER = auto()  # read, by a path that starts at the call's FOLDER
    FILLED = auto()  # a folder that gets files which the call does not name
    LISTED = auto()  # a glob whose matches are named
    FILTER = auto()  # a glob that narrows a search of contents
    OPENED = auto()  # globs whose matches are read
    PATCH = auto()
    SHELL = auto()


# A field whose name ends in "?" may be left out. In a name, "." leads into an object or each of a list's
# objects, and "*" stands for every string at any depth.
Fields = dict[str, Use]
EDITS = (Use.WRITE, Use.DELETE, Use.PATCH)  # these name each file that they change

SKILL_EVENT = "PreSkillShellCommand"
_MOST_DECODINGS = 4
_GEMINIS_GREP = {"dir_path?": Use.FOLDER, "include_pattern?": Use.FILTER}
_ARTIFACT_DATA = {"file_path?": Use.READ, "writes.file_path?": Use.READ, "out_dir?": Use.FILLED}


class Dialect:
    name = ""
    tools: ClassVar[dict[str, Fields]] = {}
    is_users_shell = False  # whether its shell has the user's aliases, and a `cd` in it lasts
    post_events: tuple[str, ...] = ()  # those that follow a call, whether it worked or failed

    def editing_tools(self) -> list[str]:
        return [tool for tool, fields in self.tools.items() if any(use in EDITS for use in fields.values())]

    def is_carried_out(self, payload: Json) -> bool:
        """False if the payload says that the call does not touch this machine's files."""
        return True

    def start_folder(self, payload: Json) -> object:
        """Where the agent was started, which its `cd` does not move."""
        return payload.get("cwd")

    def own_files(self, payload: Json) -> dict[str, Access]:
        """The agent's working files outside the project, each with the access that it needs."""
        return {}

    def spellings(self, path: str) -> list[str]:
        """Each path that the agent may take this one for."""
        return [path]

    def objection(self, tool: str, arguments: Json, cwd: str) -> str | None:
        """Why this call can be neither checked nor confined."""
        return None

    def refuse(self, reason: str) -> Json:
        return _pre_tool_use(permissionDecision="deny", permissionDecisionReason=reason)

    def rewrite(self, arguments: Json) -> Json:
        return _pre_tool_use(updatedInput=arguments)  # with no decision, the usual permission checks follow


class Claude(Dialect):
    name = "claude"
    is_users_shell = True
    post_events = ("PostToolUse", "PostToolUseFailure")
    tools: ClassVar[dict[str, Fields]] = {
        "Read": {"file_path": Use.READ},
        "Write": {"file_path": Use.WRITE},
        "Edit": {"file_path": Use.WRITE},
        "MultiEdit": {"file_path": Use.WRITE},
        "NotebookEdit": {"notebook_path": Use.WRITE},
        "LSP": {"filePath?": Use.READ},
        "Glob": {"path?": Use.FOLDER, "pattern": Use.LISTED},
        "Grep": {"path?": Use.FOLDER, "glob?": Use.FILTER},
        "Artifact": {
            **_ARTIFACT_DATA,
            "file_paths?": Use.READ,
            "root?": Use.FOLDER,
            "files.*?": Use.IN_FOLDER,
        },
        "ArtifactData": _ARTIFACT_DATA,
        "DesignSync": {"localDir?": Use.FOLDER, "files.localPath?": Use.IN_FOLDER},
        "SendFile": {"files": Use.READ},
        "SendUserFile": {"files": Use.READ},
        "SendUserMessage": {"attachments.*?": Use.READ},
        "PublishPlugin": {"path?": Use.READ},
        "SavePlugin": {"path?": Use.READ},
        "Agent": {"cwd?": Use.READ},
        "self_hosted_runner_tail_log": {"log_path?": Use.READ},
        "self_hosted_runner_spawn_local": {},
        "Projects": {"local_path?": Use.READ},
        "Workflow": {"scriptPath?": Use.READ},
        "EnterWorktree": {"path?": Use.READ},
        "Bash": {"command": Use.SHELL},
        "Monitor": {"command?": Use.SHELL},
        "PowerShell": {},
    }

    def start_folder(self, payload: Json) -> object:
        return os.environ.get("CLAUDE_PROJECT_DIR") or payload.get("cwd")

    def own_files(self, payload: Json) -> dict[str, Access]:
        home = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
        readable = ("CLAUDE.md", "agents", "commands", "plugins", "rules", "skills")
        found: dict[str, Access] = {f"{home}/{name}": "read" for name in readable}
        found[f"{home}/plans"] = "write"
        if project := _transcript_folder(payload, f"{home}/projects"):
            temporary = os.environ.get("CLAUDE_CODE_TMPDIR") or os.environ.get("TMPDIR") or "/tmp"
            scratch = f"{temporary}/claude-{os.getuid()}/{os.path.basename(project)}"
            found |= {project: "read", f"{project}/memory": "write", scratch: "write"}
        return found

    def objection(self, tool: str, arguments: Json, cwd: str) -> str | None:
        if tool == "self_hosted_runner_spawn_local":
            return "A runner would start outside the sandbox. The user can start it in a terminal."
        # PowerShell would read our quoting by its own rules.
        return "PowerShell commands cannot be confined. Use the Bash tool." if tool == "PowerShell" else None


class ClaudeSkill(Claude):
    """The commands inside a skill's text, which Claude Code lets a hook refuse but not rewrite."""

    def objection(self, tool: str, arguments: Json, cwd: str) -> str | None:
        return (
            f"A skill's own command cannot be confined. Run it with the Bash tool: {arguments.get('command')}"
        )

    def refuse(self, reason: str) -> Json:
        return _pre_tool_use(
            hookEventName=SKILL_EVENT, permissionDecision="deny", permissionDecisionReason=reason
        )


class Codex(Dialect):
    name = "codex"
    post_events = ("PostToolUse",)  # none follows a patch that fails
    tools: ClassVar[dict[str, Fields]] = {
        "Bash": {"command": Use.SHELL},
        "apply_patch": {"command": Use.PATCH},
        "view_image": {"path": Use.READ},
        "image_genimagegen": {
            "referenced_image_paths?": Use.READ
        },  # its namespace and its name, run together
    }

    def is_carried_out(self, payload: Json) -> bool:
        return not (payload.get("review_only") or payload.get("tool_target_is_remote"))

    def start_folder(self, payload: Json) -> object:
        # Not `cwd`, which is wherever the model asked for its command to run.
        if folder := payload.get("workspace_cwd"):
            return folder
        try:
            with open(os.fspath(payload["transcript_path"]), "rb") as transcript:
                return json.loads(transcript.readline())["payload"]["cwd"]
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def own_files(self, payload: Json) -> dict[str, Access]:
        return {f"{os.environ.get('CODEX_HOME') or os.path.expanduser('~/.codex')}/memories": "write"}

    def rewrite(self, arguments: Json) -> Json:
        # Codex takes new input only together with this word. Its own approval still follows.
        return _pre_tool_use(permissionDecision="allow", updatedInput=arguments)


class Gemini(Dialect):
    name = "gemini"
    post_events = ("AfterTool",)
    tools: ClassVar[dict[str, Fields]] = {
        "read_file": {"file_path": Use.READ},
        "write_file": {"file_path": Use.WRITE},
        "replace": {"file_path": Use.WRITE},
        "list_directory": {"dir_path": Use.FOLDER},
        "glob": {"dir_path?": Use.FOLDER, "pattern": Use.LISTED},
        "grep_search": _GEMINIS_GREP,
        "search_file_content": _GEMINIS_GREP,  # its earlier name
        "read_many_files": {"include": Use.OPENED},
        "run_shell_command": {"dir_path?": Use.FOLDER, "command": Use.SHELL},
    }

    def start_folder(self, payload: Json) -> object:
        return os.environ.get("GEMINI_PROJECT_DIR") or payload.get("cwd")

    def own_files(self, payload: Json) -> dict[str, Access]:
        home = f"{os.environ.get('GEMINI_CLI_HOME') or os.path.expanduser('~')}/.gemini"
        found: dict[str, Access] = {
            f"{home}/GEMINI.md": "write",
            f"{home}/skills": "read",
            f"{home}/extensions": "read",
        }
        project = _transcript_folder(payload, f"{home}/tmp")
        return found | ({project: "write"} if project else {})

    def spellings(self, path: str) -> list[str]:
        """It drops a leading "@", takes file URLs, and decodes "%2e", in some tools more than once."""
        found = [path]
        if path.startswith("@"):
            found.append(path[1:].lstrip("/\\") or path)
        if path.startswith("file://"):
            found.append("/" + path.removeprefix("file://").partition("/")[2])
        if "%" in path:
            from urllib.parse import unquote

            for spelling in found[:]:
                for _ in range(_MOST_DECODINGS):
                    found.append(spelling := unquote(spelling))
        return found

    def objection(self, tool: str, arguments: Json, cwd: str) -> str | None:
        path = arguments.get("file_path")
        if tool != "replace" or arguments.get("old_string") in ("", None) or not isinstance(path, str):
            return None
        if os.path.isabs(path) or os.path.exists(os.path.join(cwd, path)):
            return None
        # It would search the project for a file whose path ends this way, and edit that.
        return f"Refused to edit {path!r}: there is no such file. Give the file's full path."

    def refuse(self, reason: str) -> Json:
        return {"decision": "deny", "reason": reason}

    def rewrite(self, arguments: Json) -> Json:
        return {"hookSpecificOutput": {"hookEventName": "BeforeTool", "tool_input": arguments}}


class Cursor(Dialect):
    name = "cursor"
    is_users_shell = True
    post_events = ("postToolUse", "postToolUseFailure")
    tools: ClassVar[dict[str, Fields]] = {
        "Read": {"file_path": Use.READ},
        "Write": {"file_path": Use.WRITE},
        "Delete": {"file_path": Use.DELETE},
        "List": {"file_path?": Use.FOLDER},
        "Grep": {"file_path?": Use.FOLDER, "glob?": Use.FILTER},
        "ReadLints": {"file_path?": Use.READ},
        "FetchMcpResource": {"download_path?": Use.WRITE},
        "Shell": {"cwd?": Use.FOLDER, "command": Use.SHELL},
    }

    def is_carried_out(self, payload: Json) -> bool:
        # It reports a refusal as a failure. Whatever changed meanwhile is not the agent's doing.
        return payload.get("failure_type") != "permission_denied"

    def start_folder(self, payload: Json) -> object:
        roots = payload.get("workspace_roots")
        return roots[0] if isinstance(roots, list) and roots else payload.get("cwd")

    def own_files(self, payload: Json) -> dict[str, Access]:
        home = os.path.expanduser("~/.cursor")
        project = _transcript_folder(payload, f"{os.environ.get('CURSOR_DATA_DIR') or home}/projects")
        found: dict[str, Access] = {f"{home}/plans": "write", f"{home}/skills": "read"}
        return found | ({project: "read"} if project else {})

    def refuse(self, reason: str) -> Json:
        return {"permission": "deny", "user_message": reason, "agent_message": reason}

    def rewrite(self, arguments: Json) -> Json:
        return {"updated_input": arguments}


DIALECTS = {dialect.name: dialect for dialect in (Claude(), Codex(), Gemini(), Cursor())}


def _pre_tool_use(**fields: object) -> Json:
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **fields}}


def _transcript_folder(payload: Json, projects: str) -> str | None:
    """This project's folder among the agent's `projects`: the one that holds the transcript."""
    transcript, start = payload.get("transcript_path"), os.path.normpath(projects) + "/"
    if not isinstance(transcript, str) or not os.path.normpath(transcript).startswith(start):
        return None
    name, is_below, _ = os.path.normpath(transcript).removeprefix(start).partition("/")
    return start + name if is_below else None
