"""Start-up, time per call and peak memory of `pathguard serve`, beside the reference filesystem server.

Run `make peers` first. The client is bare JSON-RPC, so that its own cost hides neither server's.
"""

import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness import compare, machine, print_ratios

REFERENCE = (
    Path(__file__).parents[1] / "peers/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
)
COMMANDS = {"reference": ["node", REFERENCE], "pathguard": [sys.executable, "-m", "pathguard", "serve"]}
TEXT = "".join(f"value_{n} = {n}\n" for n in range(300))
CALLS = {
    "read 5 kB": ("read_text_file", {"path": "a.py"}),
    "list 100": ("list_directory", {"path": "many"}),
    "write 5 kB": ("write_file", {"path": "b.py", "content": TEXT}),
    "edit": ("edit_file", {"path": "a.py"}),
}


class Server:
    def __init__(self, command, root):
        start = time.perf_counter()
        self.process = subprocess.Popen(
            [*command, root], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        client = {"name": "benchmark", "version": "1"}
        self.ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        self.process.stdin.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')
        self.ask("tools/list")
        self.start_up = time.perf_counter() - start

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        self.process.communicate()

    def ask(self, method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        result = json.loads(self.process.stdout.readline())["result"]
        assert not result.get("isError"), result

    def per_call(self, name, arguments):
        """Wall-clock time, since the work is in another process."""
        times = []
        for turn in range(40):  # an even number, so that the edits undo each other
            old, new = ("= 150\n", "= -1\n")[:: -1 if turn % 2 else 1]
            more = {"edits": [{"oldText": old, "newText": new}]} if name == "edit_file" else {}
            start = time.perf_counter()
            self.ask("tools/call", name=name, arguments=arguments | more)
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    def peak_megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def start_up(command, root):
    with Server(command, root) as server:
        return server.start_up


def main():
    if not (REFERENCE.exists() and shutil.which("node")):
        sys.exit("This needs node and `make peers`.")
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as running:
        roots = {name: Path(scratch, name) for name in COMMANDS}
        for root in roots.values():
            (root / "many").mkdir(parents=True)
            (root / "a.py").write_text(TEXT)
            (root / "big.log").write_text(TEXT * 4000)
            for number in range(100):
                (root / f"many/{number}.txt").touch()
        starts = {name: partial(start_up, COMMANDS[name], root) for name, root in roots.items()}
        columns = {"start-up": compare(starts, rounds=3)}
        servers = {name: running.enter_context(Server(COMMANDS[name], root)) for name, root in roots.items()}
        for title, call in CALLS.items():
            contenders = {name: partial(server.per_call, *call) for name, server in servers.items()}
            columns[title] = compare(contenders, rounds=5)
        print(machine(), end="\n\n")
        print_ratios(columns, baseline="reference")
        print()
        for name, server in servers.items():
            usual = server.peak_megabytes()
            server.ask("tools/call", name="read_text_file", arguments={"path": "big.log"})
            print(
                f"{name}: peak {usual:.0f} MB; {server.peak_megabytes():.0f} MB after reading an 18 MB file"
            )


if __name__ == "__main__":
    main()
