"""A workspace backend and a toolset for pydantic-ai."""

import math
import os
import stat
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any, Concatenate, ParamSpec, TypeVar

from pathguard.agents._adapting import exit_code, explained, missing_extra, text_and_image
from pathguard.guard.refusal import Denied, Reason
from pathguard.sandbox.io.capture import MAX_CAPTURED_BYTES
from pathguard.tools import changing, direct, table
from pathguard.tools.api import Tools
from pathguard.tools.context import Call

try:
    from pydantic_ai import BinaryContent, FunctionToolset, Tool
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai.workspaces import (
        CommandResult,
        FileEntry,
        WorkspaceBackend,
        WorkspaceCommand,
        WorkspaceOutputLimitError,
        WorkspaceRef,
        WorkspaceTimeoutError,
        WorkspaceUnavailableError,
    )
except ImportError as error:
    raise missing_extra("pydantic-ai", error) from error

__all__ = ["toolset", "workspace"]

_P = ParamSpec("_P")
_T = TypeVar("_T")


def toolset(tools: Tools) -> FunctionToolset[Any]:
    """For `Agent(toolsets=[...])`. A refusal is a failed tool result, and spends no retry."""
    return FunctionToolset([_tool(tools, tool) for tool in tools.table], id="pathguard")


def workspace(tools: Tools) -> WorkspaceBackend:
    """For `agent.run(workspace=...)`. It runs commands only if `tools` has a sandbox."""
    access = direct.Direct(tools)
    return _FilesAndCommands(access) if access.has_sandbox else _Files(access)


def _tool(tools: Tools, tool: table.Tool) -> Tool[Any]:
    async def run(**arguments: object) -> str | list[str | BinaryContent]:
        result = await tools.acall(tool.name, arguments)
        if result.is_error:
            raise ToolFailed(result.text)
        text, image = text_and_image(result)
        return text if image is None else [text, BinaryContent(image.data, media_type=image.mime_type)]

    return Tool.from_schema(run, tool.name, tool.description, deepcopy(tool.schema))


class _Refusal(Denied, ToolFailed):
    """A `PermissionError`, as the protocol asks. If a tool lets it through, the model gets it as a result."""

    def __init__(self, message: str, reason: Reason, rule: str | None, path: str | None) -> None:
        super().__init__(message, reason, rule, path)
        self.message = f"Access denied - {message}"


class _Files:
    def __init__(self, access: direct.Direct) -> None:
        self._access = access
        self._root = access.guard.root

    @property
    def ref(self) -> WorkspaceRef:
        return WorkspaceRef(provider="pathguard", id=self._root)

    def _require_root(self) -> None:
        if not os.path.isdir(self._root):
            raise WorkspaceUnavailableError(f"the project folder {self._root} is gone")

    async def _do(
        self, work: Callable[Concatenate[Call, _P], _T], /, *args: _P.args, **kwargs: _P.kwargs
    ) -> _T:
        self._require_root()
        try:
            return await self._access.ado(work, *args, **kwargs)
        except Denied as refusal:
            raise _Refusal(str(refusal), refusal.reason, refusal.rule, refusal.filename) from None
        except OSError:
            self._require_root()
            raise

    async def working_dir(self) -> str:
        self._require_root()
        return self._root

    async def read_bytes(self, path: str) -> bytes:
        return await self._do(direct.read_bytes, path)

    async def write_bytes(self, path: str, data: bytes) -> None:
        await self._do(direct.write_bytes, path, data)

    async def stat(self, path: str) -> FileEntry:
        return await self._do(_stat, path)

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        return await self._do(_list_dir, path)

    async def exists(self, path: str) -> bool:
        return await self._do(_exists, path)

    async def realpath(self, path: str) -> str:
        # The root's own path is real, so this tells nothing new about what lies outside.
        if f"{self._root}/".startswith(path.rstrip("/") + "/"):
            return path.rstrip("/") or "/"
        return await self._do(direct.real_path, path)

    async def make_dir(self, path: str) -> None:
        await self._do(changing.create_directory, path=path)

    async def remove(self, path: str) -> None:
        if f"{self._root}/".startswith(os.path.normpath(path).rstrip("/") + "/"):
            raise ValueError(f"cannot remove the working directory or a folder above it: {path!r}")
        await self._do(changing.delete_file, path=path, recursive=True)

    async def move(self, src: str, dst: str) -> None:
        await self._do(direct.move_file, src, dst)

    async def copy(self, src: str, dst: str) -> None:
        await self._do(direct.copy_file, src, dst)


class _FilesAndCommands(_Files):
    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        return await self.run_in_directory(command, cwd=self._root, shell=shell, env=env, timeout=timeout)

    async def run_in_directory(
        self,
        command: WorkspaceCommand,
        *,
        cwd: str,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("a string needs shell=True, and a sequence of words needs shell=False")
        if timeout is not None and not 0 < timeout < math.inf:
            raise ValueError("timeout must be a positive finite number or None")
        done = await self._do(direct.run_command, command, cwd=cwd, env=env, timeout=timeout)
        self._require_root()
        stdout, stderr = done.stdout.decode(errors="replace"), explained(done.stderr, done)
        if done.timed_out:
            raise WorkspaceTimeoutError("the command timed out", stdout=stdout, stderr=stderr)
        if max(len(done.stdout), len(done.stderr)) > MAX_CAPTURED_BYTES:
            message = f"the command wrote more than {MAX_CAPTURED_BYTES:,} bytes"
            raise WorkspaceOutputLimitError(message, limit=MAX_CAPTURED_BYTES, stdout=stdout, stderr=stderr)
        return CommandResult(exit_code=exit_code(done), stdout=stdout, stderr=stderr)


def _exists(call: Call, path: str) -> bool:
    return call.guard.exists(path)


def _stat(call: Call, path: str) -> FileEntry:
    status = call.guard.stat(path)
    size = status.st_size if stat.S_ISREG(status.st_mode) else None
    return FileEntry(name=os.path.basename(path), path=path, is_dir=stat.S_ISDIR(status.st_mode), size=size)


def _list_dir(call: Call, path: str) -> list[FileEntry]:
    entries = []
    for name in sorted(call.guard.listdir(path)):
        call.checkpoint()
        inner = os.path.join(path, name)
        try:
            entries.append(_stat(call, inner))
        except OSError:  # denied, or a link that leads out or nowhere
            entries.append(FileEntry(name=name, path=inner, is_dir=False, size=None))
    return entries
