"""The tools, a patch editor and a shell executor for the OpenAI Agents SDK."""

import json
from base64 import b64encode
from copy import deepcopy

from pathguard.agents._adapting import exit_code, explained, missing_extra, text_and_image
from pathguard.tools import direct, failures
from pathguard.tools.api import Tools
from pathguard.tools.commands import DEFAULT_SECONDS, head_and_tail
from pathguard.tools.editing.patch import parse_patch
from pathguard.tools.results import ToolError
from pathguard.tools.spelling import shown
from pathguard.tools.table import Tool

try:
    from agents import (
        ApplyPatchEditor,
        ApplyPatchOperation,
        ApplyPatchResult,
        FunctionTool,
        ShellCallOutcome,
        ShellCommandOutput,
        ShellCommandRequest,
        ShellExecutor,
        ShellResult,
        ToolOutputImage,
        ToolOutputText,
    )
except ImportError as error:
    raise missing_extra("openai-agents", error) from error

__all__ = ["function_tools", "patch_editor", "shell_executor"]


def function_tools(tools: Tools) -> list[FunctionTool]:
    """One for each in `tools.table`. A refusal is the call's output."""
    return [_function_tool(tools, tool) for tool in tools.table]


def patch_editor(tools: Tools) -> ApplyPatchEditor:
    """For `ApplyPatchTool(editor=...)`. A refusal is a result whose status is "failed"."""
    return _Editor(tools)


def shell_executor(tools: Tools) -> ShellExecutor:
    """For `ShellTool(executor=...)`. Each command runs in the sandbox that `tools` was given."""
    access = direct.Direct(tools)
    if not access.has_sandbox:
        raise ValueError("a shell executor needs Tools(guard, sandbox=...)")

    async def execute(request: ShellCommandRequest) -> ShellResult:
        action = request.data.action
        seconds = max(0, action.timeout_ms or 0) / 1000 or DEFAULT_SECONDS
        outputs = [await _run(access, command, seconds) for command in action.commands]
        return ShellResult(outputs)

    return execute


def _function_tool(tools: Tools, tool: Tool) -> FunctionTool:
    async def invoke(_context: object, arguments: str) -> str | list[ToolOutputText | ToolOutputImage]:
        try:
            parsed = json.loads(arguments or "{}")
        except (ValueError, RecursionError) as error:
            return f"Invalid arguments: they are not JSON ({error})."
        text, image = text_and_image(await tools.acall(tool.name, parsed))
        if image is None:
            return text
        url = f"data:{image.mime_type};base64,{b64encode(image.data).decode()}"
        return [ToolOutputText(text=text), ToolOutputImage(image_url=url)]

    # Strict mode has no optional arguments.
    return FunctionTool(tool.name, tool.description, deepcopy(tool.schema), invoke, strict_json_schema=False)


class _Editor:
    def __init__(self, tools: Tools) -> None:
        self._tools = tools

    async def create_file(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
        path = shown(operation.path)
        return await self._apply(f"*** Add File: {path}", operation.diff, None, path)

    async def update_file(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
        path, new_path = shown(operation.path), shown(operation.move_to or operation.path)
        header = f"*** Update File: {path}\n*** Move to: {new_path}"
        return await self._apply(header, operation.diff, path, new_path)

    async def delete_file(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
        path = shown(operation.path)
        return await self._apply(f"*** Delete File: {path}", None, path, None)

    async def _apply(
        self, header: str, diff: str | None, source: str | None, destination: str | None
    ) -> ApplyPatchResult:
        body = [diff.removesuffix("\n")] if diff else []
        patch = "\n".join(["*** Begin Patch", header, *body, "*** End Patch"])
        try:
            # The user may have approved the operation by its path, so the diff must not name another.
            if [(part.source, part.destination) for part in parse_patch(patch)] != [(source, destination)]:
                raise ToolError("Nothing was changed. A diff may change only the file that `path` names.")
        except ToolError as error:
            return ApplyPatchResult("failed", str(error))
        result = await self._tools.acall("apply_patch", {"patch": patch})
        return ApplyPatchResult("failed" if result.is_error else "completed", result.text)


async def _run(access: direct.Direct, command: str, seconds: float) -> ShellCommandOutput:
    try:
        done = await access.ado(direct.run_command, command, timeout=seconds)
    except failures.EXPECTED as error:
        # The status that `pathguard run` gives for a failure of its own.
        return ShellCommandOutput(
            "", failures.explain(access.guard, error), ShellCallOutcome("exit", 125), command
        )
    outcome = ShellCallOutcome("timeout") if done.timed_out else ShellCallOutcome("exit", exit_code(done))
    stdout, stderr = done.stdout.decode(errors="replace"), explained(done.stderr, done)
    # The SDK sends all of an output unless the model asked for less.
    return ShellCommandOutput(head_and_tail(stdout), head_and_tail(stderr), outcome, command)
