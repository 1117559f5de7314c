"""The tools that run commands in the sandbox."""

import math
import signal
import time
from typing import TYPE_CHECKING

from pathguard.base.display import printable, without_escape_sequences
from pathguard.tools.context import Call
from pathguard.tools.results import ToolError, ToolResult, noted

if TYPE_CHECKING:
    from pathguard.sandbox.completed import Completed
    from pathguard.sandbox.process import Process

DEFAULT_SECONDS = 120
MAX_OUTPUT_CHARS = 30_000
_HEAD_CHARS = 10_000  # the smaller part: a summary or an error comes last
_EARLY_FAILURE_SECONDS = 0.3
_CANCEL_CHECK_SECONDS = 0.05


def run_command(
    call: Call, command: str, cwd: str = ".", timeout: int | None = None, background: bool = False
) -> ToolResult:
    assert call.jobs is not None
    if not command.strip():
        raise ToolError("Invalid arguments: `command` is empty.")
    seconds = within_policy(call, timeout or (None if background else DEFAULT_SECONDS))
    call.checkpoint()
    number = call.jobs.start_in_background(command, cwd, seconds) if background else None
    process = call.jobs.start(command, cwd, seconds) if number is None else call.jobs.find(number)
    completed = wait_or_stop(call, process, _EARLY_FAILURE_SECONDS if background else math.inf)
    if completed is None:
        return _running(process, number)
    if not completed.timed_out:
        return _ended(process, completed)
    cure = "Give a larger `timeout`, or use `background`." if seconds != within_policy(call, None) else None
    return _ended(process, completed, f"The limit was {seconds:g} s. {cure or 'The policy allows no more.'}")


def read_command_output(call: Call, id: int, wait: int = 0) -> ToolResult:
    assert call.jobs is not None
    process = call.jobs.find(id)
    completed = _wait(call, process, wait)
    return _running(process, id) if completed is None else _ended(process, completed)


def stop_command(call: Call, id: int) -> str:
    assert call.jobs is not None
    process = call.jobs.find(id)
    outcome = "Stopped" if process.poll() is None else "Had already ended"
    return f"{outcome}. {_ended(process, process.stop()).text}"


def within_policy(call: Call, seconds: float | None) -> float | None:
    return min(filter(None, (seconds, call.gate.layers.limit("timeout"))), default=None)


def wait_or_stop(call: Call, process: "Process", seconds: float) -> "Completed | None":
    """A command must not outlive the cancelled call that started it."""
    try:
        return _wait(call, process, seconds)
    except BaseException:
        process.stop()
        raise


def _wait(call: Call, process: "Process", seconds: float) -> "Completed | None":
    deadline = time.monotonic() + seconds
    while True:
        call.checkpoint()
        try:
            return process.wait(timeout=max(0, min(_CANCEL_CHECK_SECONDS, deadline - time.monotonic())))
        except TimeoutError:
            if time.monotonic() >= deadline:
                return None


def _running(process: "Process", number: int | None) -> ToolResult:
    return ToolResult(f"Running in the background, with id {number}.\n{_new_output(process)}")


def _ended(process: "Process", completed: "Completed", *notes: str) -> ToolResult:
    from pathguard.sandbox.process import notices_of
    from pathguard.sandbox.unenforced import in_brief

    notes += tuple(verdict.message for verdict in completed.denials)
    notes += tuple(f"{notice[0].upper()}{notice[1:]}" for notice in notices_of(process))
    if completed.unenforced:
        notes += (f"Not enforced here: {in_brief(completed.unenforced)}",)
    text = noted(f"{_status(completed)}\n{_new_output(process)}", *notes)
    return ToolResult(text, is_error=completed.timed_out or completed.returncode != 0)


def _status(completed: "Completed") -> str:
    if completed.timed_out:
        return "Timed out, and was killed."
    if completed.returncode < 0:
        return f"Ended by signal {-completed.returncode} ({signal.strsignal(-completed.returncode)})."
    return f"Exit status {completed.returncode}."


def _new_output(process: "Process") -> str:
    output, _ = process.read()
    return head_and_tail(_as_displayed(output))


def head_and_tail(text: str) -> str:
    if len(text) <= MAX_OUTPUT_CHARS:
        return text
    head, tail = text[:_HEAD_CHARS], text[_HEAD_CHARS - MAX_OUTPUT_CHARS :]
    return f"{head}\n[The middle is cut here. To see it all, send the output to a file.]\n{tail}"


def _as_displayed(text: str) -> str:
    """Without colours, and with only the last state of a line that a progress bar drew over."""
    lines = without_escape_sequences(text).split("\n")
    return "\n".join(printable(line.rstrip("\r").rpartition("\r")[2], keep="\t") for line in lines)
