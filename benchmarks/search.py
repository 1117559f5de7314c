"""Time `search_files` beside the reference server, and `grep` beside ripgrep and GNU grep.

python benchmarks/search.py TREE REFERENCE_SERVER/dist/index.js
"""

import argparse
import json
import os
import subprocess
import time
from functools import partial
from unittest import mock

import harness

from pathguard import Guard, Tools

GLOB = "**/*kvm*.c"
PATTERNS = {
    "Literal": ("kvm_vcpu_kick", False),
    "Regex": (r"static \w+ \w+_vcpu_reset\(", False),
    "Ignoring case": ("kvm_vcpu_kick", True),
}


def race(contenders, rounds):
    """Median wall times. Each contender returns lines, and all must return the same ones."""
    answers = set()

    def timed(function):
        start = time.perf_counter()
        text = function()
        elapsed = time.perf_counter() - start
        answers.add(frozenset(line.removeprefix("./") for line in text.splitlines()))
        return elapsed

    times = harness.compare({name: partial(timed, run) for name, run in contenders.items()}, rounds=rounds)
    assert len(answers) == 1, "the contenders disagree"
    return times


def request(server, method, **params):
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=server.stdin)
    server.stdin.flush()
    return json.loads(server.stdout.readline())["result"]


def compare_finding(tools, tree, reference, rounds):
    arguments = {"path": tree, "pattern": GLOB}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["node", reference, tree], text=True, **pipes) as server:
        client = {"name": "benchmark", "version": "0"}
        request(server, "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        ask = partial(request, server, "tools/call", name="search_files", arguments=arguments)
        contenders = {
            "pathguard": lambda: tools.call("search_files", arguments).text,
            "Reference server": lambda: ask()["content"][0]["text"],
        }
        return race(contenders, rounds)


def compare_grep(tools, tree, pattern, ignore_case, rounds):
    # No contender reads ignore files: the one in Debian's kernel source ignores everything.
    arguments = {"pattern": pattern, "ignoreCase": ignore_case, "includeIgnored": True}

    def ours(search_path):
        with mock.patch.dict(os.environ, PATH=search_path):
            return tools.call("grep", arguments).text

    def theirs(*command):
        flags = "-ni" if ignore_case else "-n"
        return subprocess.check_output([*command, flags, pattern, "."], cwd=tree, text=True)

    contenders = {
        "ripgrep": partial(theirs, "rg", "--no-config", "--no-ignore", "--hidden"),
        "pathguard with ripgrep": partial(ours, os.environ["PATH"]),
        "GNU grep": partial(theirs, "env", "LC_ALL=C", "grep", "-rIE"),
        "pathguard without ripgrep": partial(ours, ""),
    }
    return race(contenders, rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=os.path.realpath, help="Linux's source")
    parser.add_argument("reference", help="the reference server's dist/index.js")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    print(harness.machine(), end="\n\n")
    with Guard(options.tree) as guard:
        tools = Tools(guard)
        finding = compare_finding(tools, options.tree, options.reference, options.rounds)
        harness.print_ratios({GLOB: finding}, baseline="pathguard")
        greps = {
            name: compare_grep(tools, options.tree, *query, options.rounds)
            for name, query in PATTERNS.items()
        }
    for baseline, ours in (("ripgrep", "pathguard with ripgrep"), ("GNU grep", "pathguard without ripgrep")):
        print()
        pairs = {name: {key: times[key] for key in (baseline, ours)} for name, times in greps.items()}
        harness.print_ratios(pairs, baseline=baseline)


if __name__ == "__main__":
    main()
