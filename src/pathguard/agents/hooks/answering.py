"""From an agent's payload to its answer.

Agents go ahead when a hook fails, so before a call every failure refuses. After one there is nothing left
to refuse, and a failure only warns.
"""

import json
import os
import re
from collections.abc import Callable
from typing import Any

from pathguard.agents.hooks import dialects
from pathguard.agents.hooks.dialects import DIALECTS, Dialect, Json, Use
from pathguard.agents.hooks.paths import Judge, Refusal
from pathguard.base.display import describe, quoted, shell_word
from pathguard.base.locations import home_folder
from pathguard.base.notices import warn
from pathguard.base.paths import contains
from pathguard.guard.gate import Gate
from pathguard.guard.refusal import Access, Verdict
from pathguard.policy import enclosure
from pathguard.policy.layers import Layers

MAX_PAYLOAD_BYTES = 64 * 1024 * 1024
_LONGEST_COMMAND = 120_000  # the kernel takes 128 KiB in one argument
_NO_JOURNAL = "To go on without the journal, the user can add --no-journal to the hook's command."
_ACCESS: dict[Use, Access] = {
    Use.READ: "read",
    Use.FOLDER: "read",
    Use.WRITE: "write",
    Use.FILLED: "write",
    Use.DELETE: "delete",
}


class Hook:
    """`load` gives the policy for a root. `flags` are passed on to `pathguard run`, to give it the same."""

    def __init__(
        self, agent: str, root: str | None, load: Callable[[str], Layers], flags: list[str], *, journal: bool
    ) -> None:
        self._dialect: Dialect = DIALECTS[agent]
        self._root = root
        self._load = load
        self._flags = flags
        self._journal = journal
        self._gate: Gate | None = None

    def answer(self, data: bytes) -> Json:
        try:
            if len(data) > MAX_PAYLOAD_BYTES and _leading_event(data) in self._dialect.post_events:
                warn("the edit's result was not recorded: the payload is too large")
                return {}
            return self._answer(_parse(data))
        except Refusal as refusal:
            self._record(refusal.verdict)
            return self._dialect.refuse(f"pathguard: {refusal}")
        except Exception as error:
            reason = _cause(error)
            return self._dialect.refuse(f"pathguard could not check this call, so it is refused: {reason}")

    def _answer(self, payload: Json) -> Json:
        if "cursor_version" in payload:  # Cursor also runs the hooks in Claude Code's settings
            self._dialect = DIALECTS["cursor"]
        elif payload.get("hook_event_name") == dialects.SKILL_EVENT:
            self._dialect = dialects.ClaudeSkill()
        if enclosure.is_enclosed():
            return self._stand_aside(payload)
        if payload.get("hook_event_name") in self._dialect.post_events:
            self._finish_edit(payload)
            return {}
        tool = _tool(payload)
        if (fields := self._dialect.tools.get(tool)) is None:
            return {}
        arguments = _arguments(payload)
        judge = self._judge(payload)
        folder = judge.absolute(".")
        if objection := self._dialect.objection(tool, arguments, folder):
            raise Refusal(objection)
        for field, use in fields.items():
            values = _values(tool, arguments, field)
            if use is Use.FOLDER:
                folder = judge.absolute(values[0]) if values else folder
                values = values or ["."]
            if use is Use.SHELL and values:
                return self._confine(judge, arguments, field.rstrip("?"))
            if (
                use is Use.READ
                and field == "file_path"
                and (file := _in_commands_tmp(judge, arguments[field]))
            ):
                return self._dialect.rewrite(arguments | {field: file})
            for value in values:
                _check(judge, value, use, folder)
        return self._expect_edit(judge, payload) if self._is_journaled(payload) else {}

    def _stand_aside(self, payload: Json) -> Json:
        """The walls around the whole agent do this hook's work, unless its flags ask for more."""
        if not self._flags or payload.get("hook_event_name") in self._dialect.post_events:
            return {}
        if missing := enclosure.not_in_force(self._load(self._root or os.getcwd())):
            cure = f"The user can start `pathguard agent` with {' '.join(map(shell_word, missing))}."
            return self._dialect.refuse(
                f"pathguard: The hook's rules are stricter than the sandbox's. {cure}"
            )
        return {}

    def _is_journaled(self, payload: Json) -> bool:
        is_edit = _tool(payload) in self._dialect.editing_tools()
        return self._journal and is_edit and self._dialect.is_carried_out(payload)

    def _expect_edit(self, judge: Judge, payload: Json) -> Json:
        from pathguard.agents.hooks import edits

        try:
            edits.expect(judge, f"{self._dialect.name} {_tool(payload)}", self._all_values(payload))
        except OSError as error:  # no Refusal, which the same journal would be asked to record
            reason = f"Refused the edit, since the journal cannot record it: {describe(error).rstrip('.')}."
            return self._dialect.refuse(f"pathguard: {reason} {_NO_JOURNAL}")
        return {}

    def _finish_edit(self, payload: Json) -> None:
        try:
            if self._is_journaled(payload):
                from pathguard.agents.hooks import edits

                edits.finish(self._judge(payload), self._all_values(payload))
        except Exception as error:
            warn(f"the edit's result was not recorded: {_cause(error)}")

    def _all_values(self, payload: Json) -> list[tuple[str, Use]]:
        tool, arguments = _tool(payload), _arguments(payload)
        fields = self._dialect.tools[tool].items()
        return [(value, use) for field, use in fields for value in _values(tool, arguments, field)]

    def _judge(self, payload: Json) -> Judge:
        root = self._root or self._dialect.start_folder(payload)
        if not isinstance(root, str) or not (self._root or os.path.isabs(root)):
            raise ValueError("the payload does not say where the agent was started; give the hook --root DIR")
        if not self._root and contains(os.path.realpath(root), home_folder()):
            raise ValueError(
                f"{quoted(root)} holds the whole home folder. Start the agent in a project's folder"
            )
        layers = self._load(root)
        for notice in layers.notices:
            warn(notice)
        self._gate = gate = Gate(layers)
        cwd = payload.get("cwd") or gate.project
        if not isinstance(cwd, str):
            raise ValueError("the payload's cwd is not a string")
        return Judge(
            gate, os.path.join(gate.project, cwd), self._dialect.own_files(payload), self._dialect.spellings
        )

    def _confine(self, judge: Judge, arguments: Json, field: str) -> Json:
        from pathguard.agents.hooks.invocation import confined

        script = arguments[field]
        if not isinstance(script, str) or "\0" in script:
            raise ValueError("the command must be a string without NUL")
        flags = ["--root", judge.gate.project, *self._flags]
        line = script
        if len(script) <= _LONGEST_COMMAND:
            line = confined(script, flags, is_users_shell=self._dialect.is_users_shell)
        if len(line.encode()) > _LONGEST_COMMAND:
            raise ValueError(
                f"the command, once wrapped, is longer than {_LONGEST_COMMAND:,} bytes; put it in a file"
            )
        return self._dialect.rewrite(arguments | {field: line})

    def _record(self, verdict: Verdict) -> None:
        if self._gate is None or not self._journal:
            return
        try:
            from pathguard.journal.ledger import Ledger

            with Ledger(self._gate) as ledger:
                ledger.refusal(f"hook {self._dialect.name}", verdict)
        except Exception as error:  # the refusal stands all the same
            warn(f"the refusal was not recorded: {describe(error)}")


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    return describe(error) or type(error).__name__


def _parse(data: bytes) -> Json:
    if len(data) > MAX_PAYLOAD_BYTES:
        raise ValueError(f"the payload is larger than {MAX_PAYLOAD_BYTES >> 20} MiB")
    if not data.strip():
        raise ValueError("the payload is empty")
    try:
        payload = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the payload is not valid JSON ({error})") from None
    if not isinstance(payload, dict):
        raise ValueError("the payload is not a JSON object")
    return payload


def _leading_event(data: bytes) -> str | None:
    """The event of a payload that is cut short. From the tool's input on, the model could forge one."""
    head = data[: max(data.find(b'"tool_input"'), 0)]
    match = re.search(rb'"hook_event_name": ?"(\w+)"', head)
    return match[1].decode() if match else None


def _tool(payload: Json) -> str:
    if not isinstance(tool := payload.get("tool_name"), str) or not tool:
        raise ValueError("the payload has no tool_name")
    return tool


def _arguments(payload: Json) -> Json:
    if not isinstance(arguments := payload.get("tool_input"), dict):
        raise ValueError(f"the payload has no tool_input object for {_tool(payload)}")
    return arguments


def _values(tool: str, arguments: Json, field: str) -> list[str]:
    name = field.rstrip("?")
    values: list[Any] = [arguments]
    for key in name.split("."):
        if key == "*":
            values = _strings_in(values)
        elif all(isinstance(value, dict) for value in values):
            given = [value[key] for value in values if value.get(key) not in (None, "")]
            values = [item for each in given for item in (each if isinstance(each, list) else [each])]
        else:
            raise ValueError(f"{tool}'s {name} is not in an object")
    if not values and name == field:
        raise ValueError(f"{tool} has no {name}")
    if not all(isinstance(value, str) for value in values):
        raise ValueError(f"{tool}'s {name} is not a string")
    return values


def _strings_in(values: list[Any]) -> list[str]:
    pending = list(values)
    for value in pending:
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
    return [value for value in pending if isinstance(value, str) and value]


def _in_commands_tmp(judge: Judge, path: object) -> str | None:
    if not (isinstance(path, str) and "/tmp/" in path):
        return None
    from pathguard.guard.scratch import in_commands_tmp

    file = in_commands_tmp(judge.gate, path)
    return file if file and judge.readings(file) == [file] else None  # or the tool might open another


def _check(judge: Judge, value: str, use: Use, folder: str) -> None:
    if access := _ACCESS.get(use):
        judge.check(value, access)
    elif use is Use.IN_FOLDER:
        judge.check(value, "read", folder)
    elif use is Use.PATCH:
        from pathguard.agents.hooks.patches import check_patch

        check_patch(judge, value)
    else:
        from pathguard.agents.hooks.patterns import check_glob

        check_glob(judge, value, use, folder)
