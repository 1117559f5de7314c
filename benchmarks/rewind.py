"""What keeping a command's changes costs, and taking them back. It needs what broker.py needs."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from broker import WORK, prepare, timed
from harness import compare, machine, print_ratios
from sandboxes import scratch_home, wall_time

from pathguard import Guard, Journal, Sandbox

JOBS = ("C build", "pip install", "git clone", "unpack and remove")
SPENT_INODE_SECONDS = 7  # ext4 is slow to reuse an inode that was freed in the last few seconds
REWIND = """
import pathguard
with pathguard.Guard(".") as guard, pathguard.Journal(guard) as journal:
    journal.rewind()
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@contextmanager
def sandboxes(project: Path) -> Iterator[tuple[dict[str, Sandbox], Journal]]:
    with (
        Guard(project) as guard,
        Journal(guard) as journal,
        Sandbox(guard) as off,
        Sandbox(guard, journal=journal) as on,
    ):
        yield {"journal off": off, "journal on": on}, journal


def fill(folder: Path, count: int) -> Path:
    """With files of 4 kB, 100 in a folder."""
    for number in range(count):
        (folder / f"{number // 100}").mkdir(parents=True, exist_ok=True)
        (folder / f"{number // 100}/{number % 100}.txt").write_text(f"{number:39}\n" * 100)
    return folder


def both_ways(project: Path, scripts: dict[str, str], rounds: int) -> dict[str, dict[str, float]]:
    with sandboxes(project) as (ways, _):
        return {
            title: compare(
                {name: partial(timed, project, way, script) for name, way in ways.items()}, rounds=rounds
            )
            for title, script in scripts.items()
        }


def jobs(home: Path, rounds: int, pip_variables: dict[str, str]) -> None:
    (project := home / "jobs").mkdir()
    prepare(project, pip_variables)
    os.environ["PATH"] = "/usr/bin:/bin"
    print_ratios(both_ways(project, {title: WORK[title] for title in JOBS}, rounds), baseline="journal off")


def one_line(home: Path) -> None:
    columns = {}
    for count in (80, 80_000):
        project = fill(home / f"files-{count}", count)
        columns |= both_ways(project, {f"One line, {count:,} files": "echo line >> 0/0.txt"}, 41)
    print_ratios(columns, baseline="journal off")


def large_removal(home: Path) -> None:
    (project := home / "large").mkdir()
    with open(project / "large", "wb") as file:
        file.writelines([os.urandom(1_000_000)] * 2000)
    with sandboxes(project) as (ways, _):
        os.sync()
        used = shutil.disk_usage(home).used
        seconds = timed(project, ways["journal on"], "rm large")
        os.sync()
        grown = shutil.disk_usage(home).used - used
    print(f"Removing a 2 GB file takes {seconds * 1000:.0f} ms, and {grown / 1000:,.0f} kB more of the disk.")


def restoring(home: Path, rounds: int) -> None:
    project = fill(home / "restoring/src", 5000).parent

    def copy() -> float:
        os.sync()
        return wall_time(["cp", "-a", "src", f"../copy-{time.monotonic_ns()}"], project)

    def rewind() -> float:
        timed(project, ways["journal on"], "rm -r src")
        time.sleep(SPENT_INODE_SECONDS)
        os.sync()
        start = time.perf_counter()
        journal.rewind()
        return time.perf_counter() - start

    with sandboxes(project) as (ways, journal):
        times = compare({"cp -a": copy, "rewind": rewind}, rounds=rounds)
    print_ratios({"5,000 removed files": times}, baseline="cp -a")


def memory(home: Path) -> None:
    for count in (5000, 50_000):
        project = fill(home / f"memory-{count}/src", count).parent
        with sandboxes(project) as (ways, _):
            timed(project, ways["journal on"], "rm -r src")
        peak = int(subprocess.check_output([sys.executable, "-c", REWIND], cwd=project))
        print(f"Rewinding {count:,} files peaks at {peak / 1024:.1f} MiB.")


def main() -> None:
    parts = {
        "jobs": lambda: jobs(home, options.rounds, pip_variables),
        "line": lambda: one_line(home),
        "large": lambda: large_removal(home),
        "restoring": lambda: restoring(home, options.rounds),
        "memory": lambda: memory(home),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"some of: {', '.join(parts)}")
    parser.add_argument("--rounds", type=int, default=5)
    options, pip_variables = parser.parse_args(), dict(os.environ)
    print(f"{machine()}\nMedian wall time, with the sandbox's start.")
    with scratch_home() as home:
        for name in options.only or parts:
            print()
            parts[name]()


if __name__ == "__main__":
    main()
