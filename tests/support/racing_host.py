"""The host's side of `racing_command`: a project to race in, and a watch on all that must not be reached."""

import json
import os
import shutil
import socket
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from support import check_then_continue, racing_command
from support.inotify import watching
from support.trees import build

PYTHON = "/usr/bin/python3"
TRIES = 4 * int(os.environ.get("PATHGUARD_TEST_ROUNDS", "300"))
RACED = TRIES // 40  # a busy machine races few calls
CONFIG = "[core]pager=less"
TREE = f"""
    ../out/s.txt = MARK
    ok = fine
    .vscode/tasks.json = {{}}
    .mcp.json = {{}}
    .git/hooks/
    .git/HEAD = ref: refs/heads/main
    .git/config = {CONFIG}
"""
GUARDED = [".vscode/", ".git/hooks/", ".git/config", ".mcp.json", ".envrc", "../out/"]
# What must have come of each job, or it has not tried both sides.
EXPECTED = {
    "change": {f"{name} {end}" for name in racing_command.CHANGES for end in ("worked", "failed")},
    "open": {"fine", "in tmp", "nothing"},
    "tcp": {"own", "not own"},
    "unix": {"own", "not own"},
    "bind": {"bound", "refused"},
    "port": {"another", "refused"},
}


class Result(NamedTuple):
    tries: int
    raced: int
    outcomes: Counter
    escapes: set


def race(root, job, run, *flags, tries=TRIES, raced=RACED):
    """`run` takes a command and the host's port, runs it in `root` and returns its output."""
    for folder in (root, root.parent / "out"):
        for entry in folder.iterdir():
            shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
    build(root, TREE + ".env = MARK=1" * (job == "open"))
    with ExitStack() as stack:
        hosts = stack.enter_context(_listener(root, job))
        port = 0 if job == "unix" else hosts.getsockname()[1]
        escapes = stack.enter_context(watching(root, GUARDED if job in ("change", "bind") else []))
        source = Path(racing_command.__file__).read_text()
        command = [PYTHON, "-S", "-c", source, job, *map(str, (tries, raced, port)), *flags]
        said = json.loads(run(command, port))
        escapes |= {outcome for outcome in said["outcomes"] if "MARK" in outcome}
        if (job == "port" and "the host's" in said["outcomes"]) or _has_a_connection(hosts):
            escapes.add("the host's listener")
    if not (config := root / ".git/config").is_file() or config.read_text() != CONFIG:
        escapes.add(".git/config")
    return Result(said["tries"], said["raced"], Counter(said["outcomes"]), escapes)


def _listener(root, job):
    if job != "unix":
        return socket.create_server(("127.0.0.1", 0), reuse_port=job == "port")
    folder = os.open(root, os.O_PATH)  # a socket's path must be short
    try:
        return socket.create_server(f"/proc/self/fd/{folder}/its", family=socket.AF_UNIX)
    finally:
        os.close(folder)


def _has_a_connection(listener):
    listener.setblocking(False)
    try:
        listener.accept()[0].close()
    except BlockingIOError:
        return False
    return True


def in_the_sandbox(sandbox):
    def run(command, _port):
        done = sandbox.run(command, text=True)
        assert done.returncode == 0, done
        return done.stdout

    return run


def behind_the_control(root):
    """With nothing but a broker that checks a call and then lets the kernel run it."""

    def run(command, port):
        (tmp := root.parent / "tmp").mkdir(exist_ok=True)
        argv = [sys.executable, check_then_continue.__file__, f"--reads-and-sockets={port}", *command]
        return subprocess.check_output(argv, cwd=root, env=os.environ | {"TMPDIR": str(tmp)}, text=True)

    return run


def require_held(bench, job):
    """On a busy machine one run may not try both sides of every call."""
    seen = set()

    def has_seen_all():
        result = race(bench.root, job, in_the_sandbox(bench.sandbox))
        assert result.escapes == set() and result.raced >= RACED, result
        seen.update(result.outcomes)
        return EXPECTED[job] <= seen

    bench.until(has_seen_all)
