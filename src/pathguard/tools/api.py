"""`Tools`: calling the table's tools by name."""

import threading
from collections.abc import Mapping
from dataclasses import replace
from os.path import commonpath, dirname
from typing import TYPE_CHECKING

from pathguard.base.display import quoted
from pathguard.guard.api import Guard, gate_of, guard_on_commands_tmp
from pathguard.guard.scratch import in_commands_tmp
from pathguard.journal.api import Journal, ledger_of
from pathguard.policy.values import nearest
from pathguard.tools import arguments as checking
from pathguard.tools import failures
from pathguard.tools.context import Call
from pathguard.tools.jobs import Jobs
from pathguard.tools.results import ToolError, ToolResult, bounded, noted
from pathguard.tools.spelling import meant
from pathguard.tools.table import COMMAND_TABLE, TABLE, Tool
from pathguard.tools.text import readable
from pathguard.tools.versions import Versions

if TYPE_CHECKING:
    from pathguard.sandbox.api import Sandbox

_PATH_ARGUMENTS = ("path", "source", "destination", "cwd")


def offered(*, writing: bool, commands: bool = False) -> tuple[Tool, ...]:
    for_files = tuple(tool for tool in TABLE if writing or tool.annotations["readOnlyHint"])
    return for_files + COMMAND_TABLE if commands else for_files


class Tools:
    """File tools for a model, all on one guard. Threads may share it.

    Use one for each conversation: it remembers what the model has read, to refuse a stale overwrite.
    With a `sandbox` the model can run commands too, with `env` set in each. Closing the sandbox ends them.
    With a `journal`, changes, commands and refusals are recorded, and what they change can be taken back.
    """

    def __init__(
        self,
        guard: Guard,
        *,
        sandbox: "Sandbox | None" = None,
        journal: Journal | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self._guard = guard
        self._versions = Versions()
        self._ledger = None if journal is None else ledger_of(journal)
        if self._ledger and self._ledger.gate.project != guard.root:
            raise ValueError("the journal belongs to another project")
        self._jobs = None if sandbox is None else Jobs(sandbox, env or {}, self._ledger)
        writing = any(root.writable for root in (*gate_of(guard).layers.roots, *gate_of(guard).layers.files))
        self._table = offered(writing=writing, commands=sandbox is not None)

    @property
    def table(self) -> tuple[Tool, ...]:
        """The tools on offer, each with `name`, `description`, `schema` and `annotations`."""
        return self._table

    def call(self, name: str, arguments: Mapping[str, object] | None = None) -> ToolResult:
        """Run a tool. A refusal or a mistake of the model's comes back as a result, not as an exception."""
        return self._call(name, arguments, threading.Event())

    async def acall(self, name: str, arguments: Mapping[str, object] | None = None) -> ToolResult:
        """`call` in a thread. Cancelling stops it; a change that is under way is finished or taken back."""
        from pathguard.sandbox.io.threads import in_thread

        cancelled = threading.Event()
        return await in_thread(lambda: self._call(name, arguments, cancelled), cancel=cancelled.set)

    def _call(self, name: str, arguments: object, cancelled: threading.Event) -> ToolResult:
        call = new_call(self, name, cancelled)
        try:
            tool = self._find(name)
            keywords = checking.keywords(tool.schema, arguments, call.notes)
            keywords |= {key: meant(keywords[key]) for key in _PATH_ARGUMENTS if key in keywords}
            answer = self._on_commands_tmp(tool, call, keywords) or tool._function(call, **keywords)
        except failures.EXPECTED as error:
            answer = ToolResult(call.explain(error), is_error=True)
        result = ToolResult(answer) if isinstance(answer, str) else answer
        return replace(result, text=readable(bounded(noted(result.text, *call.notes))))

    def _on_commands_tmp(self, tool: Tool, call: Call, keywords: Mapping[str, object]) -> ToolResult | None:
        """The tool's answer, if it only reads, and is asked for files in the commands' own /tmp."""
        paths = keywords.get("paths", [keywords.get("path")])
        if not (self._jobs and tool.annotations["readOnlyHint"] and isinstance(paths, list) and paths):
            return None
        files = [file for path in paths if (file := in_commands_tmp(call.gate, path))]
        if len(files) < len(paths) or (files != paths and not set(files).isdisjoint(paths)):
            return None
        is_as_given = files == paths  # by $TMPDIR, under Landlock
        folder = commonpath(map(dirname, files)) if is_as_given else files[0].removesuffix(paths[0]) + "/tmp"
        with guard_on_commands_tmp(folder) as guard:
            moved = {"paths": files} if "paths" in keywords else {"path": files[0]}
            answer = tool._function(replace(call, guard=guard, versions=Versions()), **{**keywords, **moved})
        result = ToolResult(answer) if isinstance(answer, str) else answer
        return result if is_as_given else replace(result, text=result.text.replace(folder, "/tmp"))

    def _find(self, name: str) -> Tool:
        for tool in self._table:
            if tool.name == name:
                return tool
        if any(tool.name == name for tool in TABLE):
            raise ToolError(f"Access denied - {name} is not on offer, since the policy is read-only.")
        if any(tool.name == name for tool in COMMAND_TABLE):
            raise ToolError(f"{name} is not on offer. The user can turn it on: pathguard serve --shell")
        names = [tool.name for tool in self._table]
        raise ToolError(f"Unknown tool {quoted(str(name))}. Did you mean {nearest(str(name)[:80], names)}?")


def new_call(tools: Tools, source: str, cancelled: threading.Event) -> Call:
    """What a tool's function needs, for callers outside the table too. `source` names it in the journal."""
    return Call(tools._guard, tools._versions, cancelled, tools._jobs, tools._ledger, source)
