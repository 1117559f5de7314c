"""Time `search_files` beside the reference server, and `grep` beside ripgrep and GNU grep.

Then both in a Python installation, which has many small folders and many binary files.

python benchmarks/search.py TREE REFERENCE_SERVER/dist/index.js [--installation FOLDER]
python benchmarks/search.py [--installation FOLDER]
"""

import argparse
import json
import os
import subprocess
import sysconfig
import time
from functools import partial
from pathlib import Path
from unittest import mock

import harness

from pathguard import Guard, Tools

GLOB = "**/*kvm*.c"
PATTERNS = {
    "Literal": ("kvm_vcpu_kick", False),
    "Regex": (r"static \w+ \w+_vcpu_reset\(", False),
    "Ignoring case": ("kvm_vcpu_kick", True),
}
INSTALLATION_NAMES = "*socket*.py"
INSTALLATION_PATTERNS = {
    "Installation, literal": ("sock_sendfile", False),
    "Installation, regex": (r"def \w+_handshake\(", False),
    "Installation, ignoring case": ("sock_sendfile", True),
}
WITH_RIPGREP = "ripgrep", "pathguard with ripgrep"
WITHOUT_RIPGREP = "GNU grep", "pathguard without ripgrep"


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


def compare_grep(tools, tree, pattern, ignore_case, names, rounds):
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
    return race({name: contenders[name] for name in names}, rounds)


def print_greps(tools, tree, patterns, pairs, rounds):
    names = [name for pair in pairs for name in pair]
    greps = {title: compare_grep(tools, tree, *query, names, rounds) for title, query in patterns.items()}
    for pair in pairs:
        print()
        columns = {title: {name: times[name] for name in pair} for title, times in greps.items()}
        harness.print_ratios(columns, baseline=pair[0])


def in_source(tree, reference, rounds):
    with Guard(tree) as guard:
        tools = Tools(guard)
        print()
        harness.print_ratios({GLOB: compare_finding(tools, tree, reference, rounds)}, baseline="pathguard")
        print_greps(tools, tree, PATTERNS, [WITH_RIPGREP, WITHOUT_RIPGREP], rounds)


def in_installation(tree, rounds):
    arguments = {"path": tree, "pattern": f"**/{INSTALLATION_NAMES}"}
    with Guard(tree) as guard:
        tools = Tools(guard)
        contenders = {
            "Path.rglob": lambda: "\n".join(map(str, Path(tree).rglob(INSTALLATION_NAMES))),
            "pathguard": lambda: tools.call("search_files", arguments).text,
        }
        print()
        title = f"Installation, {arguments['pattern']}"
        harness.print_ratios({title: race(contenders, rounds)}, baseline="Path.rglob")
        print_greps(tools, tree, INSTALLATION_PATTERNS, [WITH_RIPGREP], rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", nargs="?", type=os.path.realpath, help="Linux's source")
    parser.add_argument("reference", nargs="?", help="the reference server's dist/index.js")
    parser.add_argument("--installation", type=os.path.realpath, default=sysconfig.get_path("stdlib"))
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    if options.tree and not options.reference:
        parser.error("a tree needs the reference server too")
    print(harness.machine())
    if options.tree:
        in_source(options.tree, options.reference, options.rounds)
    in_installation(options.installation, options.rounds)


if __name__ == "__main__":
    main()
