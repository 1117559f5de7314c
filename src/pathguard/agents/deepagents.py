"""A backend for deepagents. Its paths are the real ones, the same that its commands see."""

import os
import re
import stat
from base64 import b64encode
from datetime import UTC, datetime

from pathguard.agents._adapting import exit_code, explained, missing_extra, reworded
from pathguard.sandbox.completed import Completed
from pathguard.sandbox.io.capture import MAX_CAPTURED_BYTES
from pathguard.tools import changing, direct, failures
from pathguard.tools.api import Tools
from pathguard.tools.commands import DEFAULT_SECONDS
from pathguard.tools.context import Call
from pathguard.tools.results import noted
from pathguard.tools.search.query import Clock, OutOfTime
from pathguard.tools.spelling import meant, shown
from pathguard.tools.text import SNIFFED_BYTES, readable, sniff

try:
    from deepagents.backends import protocol
    from deepagents.backends.utils import compile_grep_include_glob
except ImportError as error:
    raise missing_extra("deepagents", error) from error

__all__ = ["backend"]

_MAX_BINARY_BYTES = 500 * 1024  # as in deepagents' own sandboxes
_MAX_MATCHES = 10_000
_REPLACED = re.compile(r"\[Replaced ([\d,]+) occurrences")
_WORDS = {
    "ENOENT:": "File not found:",
    "Could not find oldText.": "old_string was not found.",
    "occurs more than once": "occurs multiple times",
    "oldText": "old_string",
    "newText": "new_string",
    "replaceAll": "replace_all",
    "list_directory or directory_tree": "ls",
}
_CODES = (
    (FileNotFoundError, protocol.FILE_NOT_FOUND),
    (PermissionError, protocol.PERMISSION_DENIED),
    (IsADirectoryError, protocol.IS_DIRECTORY),
    (NotADirectoryError, protocol.INVALID_PATH),
    (ValueError, protocol.INVALID_PATH),
)


def backend(tools: Tools) -> protocol.BackendProtocol:
    """For `create_deep_agent(backend=...)`. It has `execute` only if `tools` has a sandbox."""
    access = direct.Direct(tools)
    return _FilesAndCommands(access) if access.has_sandbox else _Files(access)


class _Files(protocol.BackendProtocol):
    def __init__(self, access: direct.Direct) -> None:
        self._access = access

    def _explain(self, error: Exception) -> str:
        return readable(reworded(failures.explain(self._access.guard, error), _WORDS))

    def _code(self, error: Exception) -> str:
        return next((code for kind, code in _CODES if isinstance(error, kind)), None) or self._explain(error)

    def ls(self, path: str) -> protocol.LsResult:
        try:
            return protocol.LsResult(entries=self._access.do(_ls, meant(path)))
        except failures.EXPECTED as error:
            return protocol.LsResult(error=self._explain(error))

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> protocol.ReadResult:
        try:
            return self._access.do(_read_file, meant(file_path), max(0, offset), limit)
        except failures.EXPECTED as error:
            return protocol.ReadResult(error=self._explain(error))

    def write(self, file_path: str, content: str) -> protocol.WriteResult:
        try:
            self._access.do(changing.write_file, path=meant(file_path), content=content)
        except failures.EXPECTED as error:
            return protocol.WriteResult(error=self._explain(error))
        return protocol.WriteResult(path=file_path)

    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> protocol.EditResult:
        edit = {"old_text": old_string, "new_text": new_string, "replace_all": replace_all}
        try:
            reply = self._access.do(changing.edit_file, path=meant(file_path), edits=[edit])
        except failures.EXPECTED as error:
            return protocol.EditResult(error=self._explain(error))
        count = _REPLACED.search(reply.rpartition("\n```")[2])  # in the notes, after the diff
        return protocol.EditResult(path=file_path, occurrences=int(count[1].replace(",", "")) if count else 1)

    def delete(self, file_path: str) -> protocol.DeleteResult:
        try:
            self._access.do(changing.delete_file, path=meant(file_path), recursive=True)
        except failures.EXPECTED as error:
            return protocol.DeleteResult(error=self._explain(error))
        return protocol.DeleteResult(path=file_path)

    def glob(self, pattern: str, path: str | None = None) -> protocol.GlobResult:
        try:
            return self._access.do(_glob, pattern, meant(path or "."))
        except failures.EXPECTED as error:
            return protocol.GlobResult(error=self._explain(error))

    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None
    ) -> protocol.GrepResult:
        most = _MAX_MATCHES if max_count is None else max_count
        try:
            wanted = compile_grep_include_glob(glob) if glob else bool
            found, is_cut = self._access.do(direct.find_text, pattern, meant(path or "."), wanted, most)
        except failures.EXPECTED as error:
            return protocol.GrepResult(error=self._explain(error))
        matches = [protocol.GrepMatch(path=shown(name), line=line, text=text) for name, line, text in found]
        return protocol.GrepResult(matches=matches, truncated=is_cut)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[protocol.FileUploadResponse]:
        return [self._upload(path, data) for path, data in files]

    def download_files(self, paths: list[str]) -> list[protocol.FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, data: bytes) -> protocol.FileUploadResponse:
        try:
            self._access.do(direct.write_bytes, _absolute(path), data)
        except failures.EXPECTED as error:
            return protocol.FileUploadResponse(path, error=self._code(error))
        return protocol.FileUploadResponse(path)

    def _download(self, path: str) -> protocol.FileDownloadResponse:
        try:
            return protocol.FileDownloadResponse(path, self._access.do(direct.read_bytes, _absolute(path)))
        except failures.EXPECTED as error:
            return protocol.FileDownloadResponse(path, error=self._code(error))


class _FilesAndCommands(_Files, protocol.SandboxBackendProtocol):
    @property
    def id(self) -> str:
        return f"pathguard:{self._access.guard.root}"

    def execute(self, command: str, *, timeout: int | None = None) -> protocol.ExecuteResponse:
        try:
            done = self._access.do(direct.run_command, command, timeout=_seconds(timeout), merge_output=True)
        except failures.EXPECTED as error:
            return protocol.ExecuteResponse(self._explain(error), exit_code=125)
        return _response(done)

    async def aexecute(self, command: str, *, timeout: int | None = None) -> protocol.ExecuteResponse:
        """The inherited one would leave a cancelled command running."""
        seconds = _seconds(timeout)
        try:
            done = await self._access.ado(direct.run_command, command, timeout=seconds, merge_output=True)
        except failures.EXPECTED as error:
            return protocol.ExecuteResponse(self._explain(error), exit_code=125)
        return _response(done)


def _seconds(timeout: int | None) -> int | None:
    """deepagents tells the model that 0 asks for no limit."""
    return DEFAULT_SECONDS if timeout is None else timeout or None


def _response(done: Completed) -> protocol.ExecuteResponse:
    output, is_cut = explained(done.stdout, done), len(done.stdout) > MAX_CAPTURED_BYTES
    if done.timed_out:
        return protocol.ExecuteResponse(noted(output, "Timed out, and was killed."), 124, is_cut)
    return protocol.ExecuteResponse(output, exit_code(done), is_cut)


def _absolute(path: str) -> str:
    if not os.path.isabs(path):
        raise ValueError("the path is not absolute")
    return meant(path)


def _info(path: str, status: os.stat_result) -> protocol.FileInfo:
    info = protocol.FileInfo(path=shown(path), is_dir=stat.S_ISDIR(status.st_mode), size=status.st_size)
    try:
        info["modified_at"] = datetime.fromtimestamp(status.st_mtime, UTC).isoformat()
    except (OverflowError, ValueError):  # past the year 9999
        pass
    return info


def _ls(call: Call, path: str) -> list[protocol.FileInfo]:
    entries = []
    for name in sorted(call.guard.listdir(path)):
        inner = os.path.join(call.guard.root, path, name)
        try:
            entries.append(_info(inner, call.guard.stat(inner)))
        except OSError:  # denied, or a link that leads out or nowhere
            entries.append(protocol.FileInfo(path=shown(inner)))
    return entries


def _glob(call: Call, pattern: str, path: str) -> protocol.GlobResult:
    is_wanted = compile_grep_include_glob(pattern)
    top, clock = direct.real_path(call, path), Clock(call)
    matches: list[protocol.FileInfo] = []
    unreadable: list[OSError] = []
    try:
        for folder, folders, names in call.guard.walk(top, onerror=unreadable.append):
            folders.sort()
            for name in sorted(names):
                clock.check()
                if is_wanted(os.path.join(folder, name)[len(top) :].lstrip("/")):
                    matches += _if_regular(call, os.path.join(folder, name))
                if len(matches) > _MAX_MATCHES:
                    raise OutOfTime
    except OutOfTime:
        return protocol.GlobResult(matches=matches[:_MAX_MATCHES], truncated=True, truncation_reason="budget")
    if unreadable:
        return protocol.GlobResult(matches=matches, truncated=True, truncation_reason="unreadable")
    return protocol.GlobResult(matches=matches)


def _if_regular(call: Call, path: str) -> list[protocol.FileInfo]:
    try:
        status = call.guard.stat(path)
    except OSError:  # denied, or a link that leads out or nowhere
        return []
    return [_info(path, status)] if stat.S_ISREG(status.st_mode) else []


def _read_file(call: Call, path: str, offset: int, limit: int) -> protocol.ReadResult:
    head = direct.read_bytes(call, path, SNIFFED_BYTES)
    if sniff(head).is_binary(head) or head.startswith(b"%PDF-"):
        data = direct.read_bytes(call, path, _MAX_BINARY_BYTES + 1)
        if len(data) > _MAX_BINARY_BYTES:
            excess = f"Binary file exceeds maximum preview size of {_MAX_BINARY_BYTES} bytes"
            return protocol.ReadResult(error=f"File '{shown(path)}': {excess}")
        return protocol.ReadResult(file_data={"content": b64encode(data).decode(), "encoding": "base64"})
    lines, total = direct.read_lines(call, path, offset, max(0, limit))
    text = protocol.FileData(content="\n".join(lines), encoding="utf-8")
    if limit <= 0 or not total:
        return protocol.ReadResult(file_data=text, no_lines_requested=limit <= 0)
    if not lines:
        return protocol.ReadResult(error=f"The offset is {offset}, but the file has {total} lines.")
    end = offset + len(lines)
    return protocol.ReadResult(
        file_data=text,
        total_lines=max(total, end),
        start_line=offset + 1,
        end_line=end,
        next_offset=end if end < total else None,
    )
