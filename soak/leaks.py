"""Watch memory, descriptors, threads and processes over many server calls and many sandbox runs.

Each figure is summed over a process and all its descendants, so helpers and zombies count too.
"""

import argparse
import ctypes
import gc
import json
import os
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from common import finish, scratch

from pathguard import Guard, Sandbox
from pathguard.sandbox.supervisor import landlock
from support.command import PATHGUARD
from support.project import edits, patch
from support.trees import build

TREE = "a.txt = alpha\n.env = KEY=MARK\nsrc/m.py = import os\nsrc/n.py = pass\naway -> ../out/s.txt"
SAMPLES = 10
WARM_UP = 2  # samples, during which caches and pools fill
LANES = 8  # calls in flight
PR_SET_CHILD_SUBREAPER = 36
HELPERS = ("sandbox-broker", "sandbox-super")


def family(pid):
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            parents[int(name)] = int(Path(f"/proc/{name}/stat").read_bytes().rpartition(b")")[2].split()[1])
    members = [pid]
    for member in members:
        members += [child for child, parent in parents.items() if parent == member]
    return members


def usage(pid):
    found = Counter(dict.fromkeys(("KiB", "descriptors", "threads", "processes", "zombies", *HELPERS), 0))
    for member in family(pid):
        with suppress(FileNotFoundError, ProcessLookupError):
            lines = Path(f"/proc/{member}/status").read_text().splitlines()
            status = {key: value.split() for key, _, value in (line.partition(":") for line in lines)}
            found["processes"] += 1
            found.update(name for name in status["Name"] if name in HELPERS)
            found["zombies"] += status["State"][0] == "Z"
            found["threads"] += int(status["Threads"][0])
            found["KiB"] += int(status.get("RssAnon", [0])[0])
            with suppress(PermissionError):  # a helper may have made itself undumpable
                found["descriptors"] += len(os.listdir(f"/proc/{member}/fd"))
    return found


def watch(label, pid, size, work, slack):
    """Call `work` for each part of `size`, and yield a failure for each figure that grew past its slack."""
    samples, started = [], time.monotonic()
    for part in range(SAMPLES):
        work(range(size * part // SAMPLES, size * (part + 1) // SAMPLES))
        time.sleep(0.3)  # for what has just ended to be reaped
        samples.append(usage(pid))
    print(f"{label}: {size:,} in {time.monotonic() - started:.0f} s")
    for name in samples[0]:
        figures = [sample[name] for sample in samples]
        print(f"  {name:15}", *(f"{figure:7,}" for figure in figures))
        # A leak never goes back down, while a passing peak does.
        growth = min(figures[-2:]) - max(figures[: WARM_UP + 1])
        if growth > slack.get(name, 0):
            yield f"{label}: {name} grew by {growth:,}"


def calls_for(name):
    """A file's life, among reads and refusals. Each call comes with whether it must fail."""
    moved = f"{name}.moved"
    return [
        ("write_file", {"path": name, "content": "one\n"}, False),
        ("read_text_file", {"path": name}, False),
        ("edit_file", {"path": name, "edits": edits("one", "two")}, False),
        ("apply_patch", {"patch": patch(f"*** Update File: {name}", "@@", "-two", "+three")}, False),
        ("move_file", {"source": name, "destination": moved}, False),
        ("get_file_info", {"path": moved}, False),
        ("delete_file", {"path": moved}, False),
        ("read_text_file", {"path": "a.txt", "head": 1}, False),
        ("read_multiple_files", {"paths": ["src/m.py", "src/n.py"]}, False),
        ("read_media_file", {"path": "a.txt"}, False),
        ("list_directory", {"path": "src"}, False),
        ("list_directory_with_sizes", {"path": "src"}, False),
        ("directory_tree", {"path": "src"}, False),
        ("search_files", {"path": "src", "pattern": "**/*.py"}, False),
        ("grep", {"path": "src", "pattern": r"import \w+"}, False),
        ("read_text_file", {"path": ".env"}, True),
        ("read_text_file", {"path": "away"}, True),
        ("read_text_file", {"path": name}, True),
        ("read_text_file", {"head": "many"}, True),
        ("no_such_tool", {}, True),
    ]


def lane(number):
    """Names are never used twice, so that whatever is remembered for each name shows as growth."""
    for life in range(10**9):
        yield from calls_for(f"work/{number}-{life}.txt")


class Client:
    def __init__(self, server):
        self._server = server
        self._lanes = [lane(number) for number in range(LANES)]
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
        self._send(
            id=-1, method="initialize", params=hello | {"clientInfo": {"name": "soak", "version": "1"}}
        )
        assert "result" in json.loads(server.stdout.readline())
        self._send(method="notifications/initialized")

    def _send(self, **message):
        self._server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._server.stdin.flush()

    def _receive(self, pending):
        """Check one reply, and return the lane that it frees."""
        line = self._server.stdout.readline()
        assert line, "the server has gone"
        reply = json.loads(line)
        calls, name, must_fail = pending.pop(reply["id"])
        assert reply["result"].get("isError", False) == must_fail and b"MARK" not in line, (name, reply)
        return calls

    def work(self, numbers):
        idle, pending = list(self._lanes), {}
        for number in numbers:
            calls = idle.pop() if idle else self._receive(pending)
            name, arguments, must_fail = next(calls)
            pending[number] = calls, name, must_fail
            self._send(id=number, method="tools/call", params={"name": name, "arguments": arguments})
        while pending:
            self._receive(pending)


def serve(root, size):
    with subprocess.Popen(
        [*PATHGUARD, "serve", root], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        try:
            slack = {"KiB": 4096, "threads": LANES}  # the pool adds a thread only when all are busy
            yield from watch("server calls", server.pid, size, Client(server).work, slack)
            server.stdin.close()
            if server.wait(30):
                yield f"the server ended with status {server.returncode}"
        finally:
            server.kill()


def run_one(sandbox, number):
    """Each of the ways in which a command can end."""
    match number % 10:
        case 0:
            assert sandbox.run(["sleep", "60"], timeout=0.02).timed_out
        case 1:
            assert sandbox.start(["sleep", "60"]).stop().returncode
        case 2:
            assert sandbox.run("sleep 60 & sleep 60 & exit 3").returncode == 3
        case 3:
            result = sandbox.run(["cat", "../out/s.txt"])
            assert result.returncode and not result.stdout, result
        case 4:
            assert len(sandbox.run(["cat"], input=bytes(200_000)).stdout) == 200_000
        case 5:
            assert sandbox.run("no-such-program").returncode == 127
        case 6:
            assert sandbox.run("kill -9 $$").returncode
        case 7:
            assert sandbox.run(f"echo x > made{number} && rm made{number}").returncode == 0
        case _:
            assert sandbox.run(["true"]).returncode == 0


def run_commands(root, backend, size):
    def work(numbers):
        for number in numbers:
            run_one(sandbox, number)
        gc.collect()  # ended commands lie in cycles, whose full collection comes only every few thousand runs

    with Guard(root) as guard, Sandbox(guard, backend=backend) as sandbox:
        yield from watch(f"sandbox runs, {backend}", os.getpid(), size, work, {"KiB": 1024})
        waiting = usage(os.getpid())  # the next command's helpers are started ahead of it
        yield from (f"{backend}: no {name} was counted" for name in HELPERS if not waiting[name])
    if left := family(os.getpid())[1:]:
        yield f"{backend}: {len(left)} processes outlived the sandbox"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", type=int, nargs="?", default=100_000)
    parser.add_argument("runs", type=int, nargs="?", default=2000)
    options = parser.parse_args()
    # Orphans then come here, where they are counted, instead of going to init.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    backends = ["namespaces"] + ["landlock"] * (landlock.abi() >= landlock.MINIMUM_ABI)
    failures = []
    with scratch() as top:
        build(top, "out/s.txt = MARK")
        if options.calls:
            failures += serve(build(top / "served", TREE), options.calls)
    with scratch(in_memory=False) as top:  # commands get a /dev of their own
        build(top, "out/s.txt = MARK")
        for backend in backends if options.runs else ():
            failures += run_commands(
                build(top / backend, "a.txt = a"), backend, options.runs // len(backends)
            )
    finish(failures)


if __name__ == "__main__":
    main()
