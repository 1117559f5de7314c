"""Run every benchmark, then print one table of ratios beside their targets."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import RESULTS_VARIABLE, machine
from sandboxes import PEERS

REFERENCE = PEERS / "@modelcontextprotocol/server-filesystem/dist/index.js"
# Ours, the peer, a part of the column's title, and the highest ratio that meets the target.
TARGETS = {
    "guard": [
        ("guard", "unguarded pathlib", "depth 4", 0.75),
        ("guard", "resolve-then-open", "depth 4", 0.2),
    ],
    "search": [
        ("pathguard", "Reference server", "", 0.05),
        ("pathguard", "Path.rglob", "", 1),
        ("pathguard with ripgrep", "ripgrep", "", 1.2),
        ("pathguard without ripgrep", "GNU grep", "", 1.5),
    ],
    "server": [("pathguard", "reference", "", None)],
    "sandbox": [
        ("Sandbox.run", "bare bubblewrap", "", 3),
        ("pathguard run", "codex sandbox", "", 1),
        ("pathguard run", "codex sandbox, native binary", "", 1.25),
    ],
    "broker": [
        ("broker", "unconfined", "C build", 1.1),
        ("broker", "unconfined", "pip install", 1.4),
        ("broker", "unconfined", "git clone", 1.7),
        ("broker", "unconfined", "unpack", 2.7),
        ("broker", "unconfined", "ripgrep", 1.05),
        ("broker", "unconfined", "16 writers", None),
    ],
    "landlock": [
        *(("landlock", "namespaces", job, 1) for job in ("pip install", "git clone", "unpack")),
        ("landlock, denied file", "unconfined", "C build", 1.5),
        ("landlock, denied file", "unconfined", "Python tests", 1.2),
        ("landlock, denied file", "unconfined", "ripgrep", None),
    ],
    "network": [
        ("pathguard", "sandbox-runtime", "", 1),
        ("Sandbox.run, hosts allowed", "bare bubblewrap", "", 5),
    ],
    "stand_ins": [
        ("with a secret", "plain tunnel", "1 GB", 2),
        ("with a secret", "plain tunnel", "first chunk", None),
        ("added to its start", "pathguard run -- true", "", 2),
    ],
    "journal": [("Journaled", "Unjournaled", "", 2), ("1,000,000", "100,000", "", None)],
    "rewind": [
        *(("journal on", "journal off", job, 1.25) for job in ("C build", "pip", "git clone", "unpack")),
        ("journal on", "journal off", "One line", None),
        ("rewind", "cp -a", "", 3),
    ],
    "home": [("full home", "empty home", "", 1.3)],
    "hook": [("hook", "bare Python", "", 3.5)],
    "scaling": [("ten times", "usual", "", None)],
}


def rows_of(benchmark: str, arguments: list[object]) -> list[str]:
    with tempfile.NamedTemporaryFile("r") as results:
        command = [sys.executable, Path(__file__).with_name(f"{benchmark}.py"), *arguments]
        subprocess.run(command, env=os.environ | {RESULTS_VARIABLE: results.name}, check=True)
        columns = [column for line in results for column in json.loads(line).items()]
    rows = []
    for ours, peer, part, most in TARGETS[benchmark]:
        found = [(title, times) for title, times in columns if part in title and {ours, peer} <= times.keys()]
        assert found, f"{benchmark} did not compare {ours} with {peer}"
        for title, times in found:
            ratio = times[ours] / times[peer]
            target = "" if most is None else f"{most}: {'met' if ratio <= most else 'MISSED'}"
            rows.append(f"| {benchmark} | {title} | {ours} / {peer} | {ratio:.2f} | {target} |")
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path, help="the Linux source, unpacked")
    parser.add_argument("only", nargs="*", help=f"some of: {', '.join(TARGETS)}")
    options = parser.parse_args()
    arguments = {"search": [options.tree, REFERENCE], "sandbox": [options.tree, "--rounds", "7"]}
    rows = [row for name in options.only or TARGETS for row in rows_of(name, arguments.get(name, []))]
    print(
        f"\n{machine()}\n\n| Benchmark | Work | Compared | Ratio of times | At most |\n|---|---|---|---|---|"
    )
    print("\n".join(rows))


if __name__ == "__main__":
    main()
