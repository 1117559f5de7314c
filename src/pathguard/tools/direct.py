"""For frameworks that bring their own tools: data and exceptions, where the table gives words.

Each function takes the same `Call` as a tool's, so it shares the locks, the versions and the journal.
"""

import math
import os
import stat
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

from pathguard.base.display import quoted
from pathguard.guard import files
from pathguard.guard.gate import Gate
from pathguard.guard.refusal import Denied
from pathguard.guard.transaction import Transaction
from pathguard.lines.spans import bare, ending, split_lines
from pathguard.sandbox.completed import Completed
from pathguard.sandbox.io.threads import in_thread
from pathguard.tools import changing, commands, reading
from pathguard.tools.api import Tools, new_call
from pathguard.tools.context import Call
from pathguard.tools.results import ToolError
from pathguard.tools.search import grep
from pathguard.tools.search.query import Clock, OutOfTime, Query
from pathguard.tools.search.report import Report
from pathguard.tools.search.scanning import Scan
from pathguard.tools.search.scope import Scope
from pathguard.tools.text import Document, readable
from pathguard.tools.versions import version_of_bytes

P = ParamSpec("P")
T = TypeVar("T")

_WINDOW_CHARS = 1 << 20


class Direct:
    """Runs functions on a `Tools`' state. A refusal goes to the journal, under the function's name."""

    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        idle = new_call(tools, "", threading.Event())
        self.guard = idle.guard
        self.has_sandbox = idle.jobs is not None

    def do(self, work: Callable[Concatenate[Call, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._do(threading.Event(), work, *args, **kwargs)

    async def ado(self, work: Callable[Concatenate[Call, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        cancelled = threading.Event()
        return await in_thread(lambda: self._do(cancelled, work, *args, **kwargs), cancel=cancelled.set)

    def _do(
        self,
        cancelled: threading.Event,
        work: Callable[Concatenate[Call, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        call = new_call(self._tools, work.__name__.lstrip("_"), cancelled)
        try:
            return work(call, *args, **kwargs)
        except Denied as refusal:
            if call.ledger:
                call.ledger.refusal(call.tool, refusal)
            raise


def real_path(call: Call, path: str) -> str:
    """Refused where a read would be, since it could otherwise map the links outside."""
    return call.gate.run(Gate.admit, path, "read", "always").landing.path


def read_bytes(call: Call, path: str, most: int = -1) -> bytes:
    with reading.opened_to_show(call, path) as descriptor, open(descriptor, "rb", closefd=False) as file:
        return file.read(most)


def read_lines(call: Call, path: str, skip: int, most: int) -> tuple[list[str], int]:
    """Up to `most` lines without their endings, fewer if they are long, and how many the file has."""
    with reading.opened_to_show(call, path) as descriptor:
        file = reading.TextFile(call, descriptor, path, None)
        text, total = file.text_from(skip + 1, 1, _WINDOW_CHARS + 1), file.count_lines()
    lines = split_lines(text)
    if len(text) > _WINDOW_CHARS and not ending(lines[-1]):
        lines = lines[:-1] or [f"{lines[0]} [The rest of this line is cut.]"]
    return [readable(bare(line)) for line in lines[:most]], total


def write_bytes(call: Call, path: str, data: bytes) -> None:
    name = changing.writable_name(call, path)
    with call.changing(path) as change:
        try:
            descriptor, old = files.open_for_reading(call.gate, path)
        except FileNotFoundError:
            change.write(path, data, replacing=None)
        else:
            os.close(descriptor)
            change.write(path, data, replacing=old)
        call.versions.set(name, version_of_bytes(data))


def insert_text(call: Call, path: str, after: int, text: str) -> None:
    """Add whole lines, with the ending of their neighbour. A missing final newline stays missing."""

    def inserted(data: bytes) -> bytes:
        document = Document(data)
        document.accept(text)
        lines = document.lines(document.body)
        if after > len(lines):
            raise ToolError(f"Cannot insert after line {after}: {quoted(path)} has {len(lines)} lines.")
        usual = next(filter(None, map(ending, reversed(lines[max(0, after - 2) : after or 1]))), "\n")
        added = "".join(bare(line) + usual for line in split_lines(text or "\n"))
        if after and not ending(lines[after - 1]):
            added = usual + added.removesuffix(usual)
        kept, at = memoryview(document.body), lines.offset(after)
        return document.to_bytes(b"".join([kept[:at], lines.encode(added), kept[at:]]))

    changing.replace_contents(call, path, changing.writable_name(call, path), inserted)


def move_file(call: Call, source: str, destination: str) -> None:
    """Unlike the tool, it replaces a file or a link at `destination`."""
    with call.changing(source, destination, reversible=True) as change:
        old_name = call.canonical(source, "never")
        new_name = _vacate(call, change, destination)
        change.rename(source, destination)
        call.versions.move(old_name, new_name)


def copy_file(call: Call, source: str, destination: str) -> None:
    """Unlike the tool, it replaces a file or a link at `destination`."""
    with call.changing(destination, reversible=True) as change:
        origin = real_path(call, source)
        new_name = _vacate(call, change, destination)
        if f"{new_name}/".startswith(f"{origin}/"):
            raise ValueError(f"cannot copy {quoted(source)} into itself")
        change.copy(source, destination)
        call.versions.set(new_name, None)


def _vacate(call: Call, change: Transaction, path: str) -> str:
    landing = call.gate.run(Gate.admit, path, "write", "never").landing
    if landing.mode:
        change.remove(path)
    return landing.path


class Match(NamedTuple):
    path: str
    line: int
    text: str


class _Matches(Report):
    def __init__(self, project: str, wanted: Callable[[str], bool], most: int) -> None:
        super().__init__("lines", 0, 0)
        self.found: list[Match] = []
        self._project = project
        self._wanted = wanted
        self._most = most

    def add(self, path: str, scan: Scan) -> None:
        path = os.path.join(self._project, path)
        for line in scan.lines(matching_only=True) if self._wanted(path) else ():
            if len(self.found) >= self._most:
                self.page.is_full = True
                return
            self.found.append(Match(path, line.number, self._format("", line).split(":", 2)[2]))


def find_text(
    call: Call, text: str, path: str, wanted: Callable[[str], bool], most: int
) -> tuple[list[Match], bool]:
    """`grep` for plain text, and whether it stopped short. `wanted` gets each file's path below `path`."""
    landing = call.gate.run(grep.admit, path).landing
    is_folder = stat.S_ISDIR(landing.mode)
    top = landing.path if is_folder else os.path.dirname(landing.path)
    report = _Matches(call.gate.project, lambda name: wanted(os.path.relpath(name, top)), most)
    search = grep.Search(call.gate, Query(text, literal=True, ignore_case=False), Clock(call), report)
    try:
        if is_folder:
            search.in_folder(Scope(call.gate, landing.path, None, False, search.clock))
        else:
            search.in_file(path, landing.path)
    except OutOfTime:
        return report.found, True
    return report.found, report.page.is_full


def run_command(
    call: Call,
    command: str | Sequence[str],
    *,
    timeout: float | None,
    cwd: str = ".",
    env: Mapping[str, str] | None = None,
    merge_output: bool = False,
) -> Completed:
    """Run a command to its end, within the policy's time limit. Its output is bytes."""
    assert call.jobs is not None
    seconds = commands.within_policy(call, timeout)
    call.checkpoint()
    process = call.jobs.start(command, cwd, seconds, env=env, text=False, merge_output=merge_output)
    commands.wait_or_stop(call, process, math.inf)
    return process.wait()
