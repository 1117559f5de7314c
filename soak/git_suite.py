"""Run git's own tests in the sandbox, with the broker and without, and compare the result of each case.

The built-in rules are lifted, since the tests write hooks and odd settings on purpose. What is left to
differ is how faithfully the broker makes each call. Needs apt, dpkg-source, a C compiler and zlib's headers.
"""

import argparse
import re
import shutil
import sys
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from common import finish, scratch
from git_build import built_git

from pathguard import Guard, Policy, Sandbox

# Each is the start of a script's name.
AREAS = {
    "init": "t0001 t0002 t0004 t0005 t0050 t0055 t0066 t1301 t1304",
    "config": "t1300 t1303 t1305 t1306",
    "refs": "t1400 t1401 t1404 t1410 t3200 t3210",
    "checkout": "t0021 t1700 t200 t2018 t2021 t2080 t2501 t7201 t7300",
    "worktree": "t2400 t2401 t2402 t2403 t2404 t2406",
    "submodule": "t7400 t7406 t7412 t7423",
    "merge": "t6400 t6402 t6405 t6411 t6415 t6430 t7600",
    "rebase": "t3400 t3404 t3407 t3418 t3903",
    "transport": "t5400 t5510 t5516 t5547 t5600 t5601 t5604 t5605",
    "gc": "t5304 t6500 t6501 t7700",
    "mv, rm": "t3300 t3600 t3700 t7001",
    "apply": "t4102 t4103 t4114 t4115 t4122 t4129 t4150",
    "archive": "t5000 t5001 t5003",
}
WAYS = {"broker": True, "direct": False}
LIFTED = ["!*"]  # "!.git" would leave the rules on what a repository's pointers and settings lead to
NO_DAEMONS = {"GIT_TEST_HTTPD": "false", "GIT_TEST_GIT_DAEMON": "false"}
SECONDS_FOR_ONE_SCRIPT = 600


class Case(NamedTuple):
    result: str
    title: str


def cases_in(tap):
    cases = {}
    for failed, number, title in re.findall(r"(?m)^(not )?ok (\d+) (?:- )?(.*)", tap):
        if title.startswith("# skip"):
            result = "skipped"
        elif title.endswith("# TODO known breakage"):
            result = "known to fail"
        else:
            result = "failed" if failed else "passed"
        cases[int(number)] = Case(result, title)
    return cases


def run(script, project, *, broker):
    """The build is a read-only root, and the script's trash folder and log go in the project."""
    shutil.rmtree(project, ignore_errors=True)
    project.mkdir(parents=True)
    policy = Policy(read=[script.parents[1]], deny=LIFTED, protect=LIFTED, broker=broker)
    with Guard(project, policy, load=False) as guard, Sandbox(guard) as sandbox:
        return sandbox.run(
            ["sh", script.name, "--no-chain-lint", "--verbose-log"],
            cwd=script.parent,
            env=NO_DAEMONS | {"TEST_OUTPUT_DIRECTORY": str(project)},
            timeout=SECONDS_FOR_ONE_SCRIPT,
        )


def compare(script, folder, counts):
    """Yields each difference, and each run that stopped short."""
    cases = {}
    for way, broker in WAYS.items():
        started = time.monotonic()
        done = run(script, folder / way / script.stem, broker=broker)
        counts[f"{way} seconds"] += time.monotonic() - started
        for denial in done.denials:
            print(f"  {script.stem}, {way}: {denial.message}")
        tap = done.stdout.decode(errors="replace")
        cases[way] = cases_in(tap)
        if done.timed_out or not re.search(rf"(?m)^1\.\.{len(cases[way])}\b", tap):
            yield f"{script.stem}, {way}: stopped short with status {done.returncode}: {done.stderr[-300:]!r}"
    numbers = sorted(cases["broker"] | cases["direct"])
    for number in numbers:
        ours, theirs = (cases[way].get(number, Case("not run", "")) for way in WAYS)
        counts[ours.result if ours.result == theirs.result else "different"] += 1
        if ours.result != theirs.result:
            title = theirs.title or ours.title
            yield f"{script.stem} {number}, {title}: {ours.result} with the broker, {theirs.result} without"
        elif ours.result == "failed":
            print(f"  {script.stem} {number} fails both ways: {ours.title}")
    counts["cases"] += len(numbers)
    print(f"{script.stem:44}{len(numbers):5} cases")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", help="only those whose names start so, such as t7001")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the build and the logs here")
    options = parser.parse_args()
    starts = tuple(options.scripts or " ".join(AREAS.values()).split())
    counts, failures = Counter(), []
    with scratch(in_memory=False) as top:  # commands get a /dev of their own
        folder = options.keep.resolve() if options.keep else top
        build = built_git(folder / "build")
        scripts = sorted(build.glob("t/t[0-9]*.sh"))
        if unknown := [start for start in starts if not any(each.name.startswith(start) for each in scripts)]:
            sys.exit(f"No script's name starts with {', '.join(unknown)}.")
        scripts = [script for script in scripts if script.name.startswith(starts)]
        for script in scripts:
            failures += compare(script, folder, counts)
        version = (build / "GIT-VERSION-FILE").read_text().split()[-1]
    print(
        f"git {version}: {counts['cases']:,} cases in {len(scripts)} scripts, {counts['different']:,} differ"
    )
    results = ("passed", "skipped", "known to fail", "failed")
    print("  both ways: " + ", ".join(f"{counts[result]:,} {result}" for result in results))
    print("  " + ", ".join(f"{way} {counts[f'{way} seconds']:.0f} s" for way in WAYS))
    if counts["passed"] <= counts["failed"]:
        failures.append("too few cases passed for the comparison to prove anything")
    finish(failures)


if __name__ == "__main__":
    main()
