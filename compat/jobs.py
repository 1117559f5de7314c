"""Runs one side's build, test and commit, and records what can be compared."""

import os
import re
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from projects import Project
from workspace import Workspace

TIMEOUT = 300
# Debian ships some Go libraries without their README.
COMMIT = (
    "echo >> \"$(git ls-files ':(icase)readme*' '*.go' | head -1)\" && echo new > NOTES.txt"
    " && git add -A && git commit -m 'Add a note'"
)
# Each hook in the list prints this, so that one that is skipped counts as a difference.
HOOK_RAN = "compat hook ran"
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# rustc names these folders for the time, and at random.
RUSTC_SESSION = re.compile(r"(?<=/)s-[0-9a-z]{10}-[0-9a-z]+")
# Not anchored, since a notice can follow a tool's unfinished line.
# Those about the machine or the journal explain no difference.
NOTICE = re.compile(r"pathguard: (?!not enforced here|this command removed|the journal).*")


@dataclass(frozen=True)
class Outcome:
    status: int | str
    facts: dict[str, list[str]]
    notices: list[str]
    seconds: float


def run_side(work: Workspace, project: Project, side: str, prefix: list[str]) -> dict[str, Outcome]:
    work.restore(project)
    tree = work.tree(project)
    outcomes = {}
    for job, line in (("build", project.build), ("test", project.test), ("commit", COMMIT)):
        out, err = (work.logs(project) / f"{job}.{side}.{stream}" for stream in ("out", "err"))
        start = time.monotonic()
        status = _run([*prefix, "bash", "-c", line], tree, work.env, out, err)
        seconds = time.monotonic() - start
        stdout, stderr = (COLOUR.sub("", path.read_text(errors="replace")) for path in (out, err))
        output = f"{stdout}\n{stderr}"
        if job == "build":
            facts = {"files": _file_names(tree)}
        elif job == "test":
            # Sorted, since runners shuffle their suites or run them in parallel.
            facts = {"counts": sorted(match[0] for match in project.counts.finditer(output))}
        else:
            facts = {"commit": _last_commit(tree, work.env)}
            if project.hook:
                facts["hook"] = [HOOK_RAN] if HOOK_RAN in output else []
        outcomes[job] = Outcome(status, facts, NOTICE.findall(stderr), seconds)
    return outcomes


def _run(command: list[str], cwd: Path, env: dict[str, str], out: Path, err: Path) -> int | str:
    with out.open("wb") as stdout, err.open("wb") as stderr:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    try:
        return process.wait(TIMEOUT)
    except subprocess.TimeoutExpired:
        return "timed out"
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _file_names(tree: Path) -> list[str]:
    names = []
    for folder, folders, files in os.walk(tree):
        # Git's objects are named for their times. The commit job covers the repository.
        folders[:] = [name for name in folders if name != ".git"]
        names += [os.path.relpath(os.path.join(folder, name), tree) for name in (*folders, *files)]
    return sorted(RUSTC_SESSION.sub("SESSION", name) for name in names)


def _last_commit(tree: Path, env: dict[str, str]) -> list[str]:
    """The subject, author, committer, and each changed file with its modes, as the host sees them."""
    show = ["git", "show", "--raw", "--no-renames", "--format=%s%nauthor %an <%ae>%ncommitter %cn <%ce>"]
    text = subprocess.run(show, cwd=tree, env=env, capture_output=True, text=True).stdout
    # Without the contents' hashes, since build products hold times.
    return [re.sub(r"^:(\d+ \d+) \w+ \w+ (\w)\t", r"\1 \2 ", line) for line in text.splitlines() if line]
