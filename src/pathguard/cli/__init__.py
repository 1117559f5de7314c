"""Arguments in, text out. Each command's module is imported only when that command runs."""

import gc
import io
import os
import sys

from pathguard.base.notices import delivered_by
from pathguard.cli.stderr import notify

USAGE_ERROR = 2
RUN_FAILED = 125  # under `run` and `agent`, 2 could be the command's own status


def failure_status(argv: list[str]) -> int:
    return RUN_FAILED if argv[:1] in (["run"], ["agent"]) else USAGE_ERROR


def main(argv: list[str] | None = None) -> int:
    if argv is not None:
        return _dispatch(argv)
    if not sys.flags.safe_path:
        del sys.path[0]  # the working directory or the script's, either of which may be in the project
    if sys.argv[1:2] not in (["hook"], ["run"], ["check"]):
        return _dispatch(sys.argv[1:])
    # These start once for each action of an agent. They make little garbage, and have closed all that they
    # wrote when they return, so taking the interpreter apart would only cost 5 ms.
    gc.set_threshold(100_000)
    os._exit(_dispatch(sys.argv[1:]))


def _dispatch(argv: list[str]) -> int:
    with delivered_by(notify):
        return _hook(argv) if argv[:1] == ["hook"] else _run(argv)


def _hook(argv: list[str]) -> int:
    """Python's own status for a crash, 1, would let the agent go ahead. 2 with a reason stops it."""
    try:
        from pathguard.cli.hook import run_plain

        status = run_plain(argv[1:])
        return _run(argv) if status is None else status
    except (Exception, KeyboardInterrupt) as error:
        print(f"pathguard failed, so this call is refused: {error!r}", file=sys.stderr)
        return USAGE_ERROR


def _run(argv: list[str]) -> int:
    from pathguard.base.display import describe
    from pathguard.cli.arguments import parse

    options = parse(argv)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = __import__(f"pathguard.cli.{options.command}", fromlist=["run"]).run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again at exit
        return 141
    except KeyboardInterrupt:
        return 130
    except MemoryError:
        notify("there is not enough memory for that")
        return failure_status(argv)
    except (OSError, ValueError) as error:
        from pathguard.journal.errors import Conflicts, JournalError
        from pathguard.sandbox.state.space import full_disk_advice

        is_optional = isinstance(error, JournalError) and options.command in ("run", "agent", "serve")
        *lines, last = error.lines if isinstance(error, Conflicts) else [describe(error)]
        for line in (*lines, last + " To go on without the journal, pass --no-journal." * is_optional):
            notify(line)
        if isinstance(error, OSError) and (advice := full_disk_advice()):
            notify(advice)
        return failure_status(argv)
    return status
