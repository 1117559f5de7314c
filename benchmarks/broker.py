"""What the broker costs real work, beside the same command unconfined. Needs cmake, gcc, git and ripgrep.

It downloads one release of Django, whose source and wheel are the files that are worked on.
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness import compare, machine, print_ratios
from sandboxes import scratch_home

from pathguard import Guard, Policy, Sandbox

DJANGO = "django==5.2"
PYTHON = "/usr/bin/python3"
FLOOR = [sys.executable, str(Path(__file__).with_name("trap_and_continue.py"))]
WRITERS = """
import os, sys
for writer in range(16):
    if not os.fork():
        os.makedirs(f"made/{writer}")
        for number in range(1000):
            with open(f"made/{writer}/{number}", "w") as file:
                file.write("x")
        os._exit(0)
for _ in range(16):
    os.wait()
"""
CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.13)
project(c C)
file(GLOB all *.c)
add_library(c SHARED ${all})
"""
MAKING_THE_REPOSITORY = """
mkdir source; tar -xzf source.tar.gz --no-same-owner --strip-components 1 -C source; cd source
git init -q; git add -A; git -c user.name=a -c user.email=a@example.com -c gc.auto=0 commit -qm a; git gc -q
"""
WORK = {
    "C build": "cmake -S c -B made >/dev/null && make -s -C made -j2",
    "pip install": f"{PYTHON} -m venv made && made/bin/pip install -q --no-index -f wheels django",
    "git clone": "git clone -q source made",
    "unpack and remove": "mkdir made && tar -xzf source.tar.gz --no-same-owner -C made && rm -rf made",
    "ripgrep": "for n in $(seq 30); do rg -c import source; done",
    "16 writers": f"{PYTHON} writers.py",
}
CALLS = """
import os, sys, time
for number in range(int(sys.argv[1]) // 4):
    os.mkdir(folder := f"churn{number}")
    open(f"{folder}/file", "w").close()
    os.remove(f"{folder}/file")
    os.rmdir(folder)
print(flush=True)
time.sleep(600)
"""
# The handler has no SA_RESTART, and the signals come from a process of their own, every half millisecond.
SIGNALS = """
import ctypes, errno, os, signal, time
libc, signals, interrupted, parent = ctypes.CDLL(None, use_errno=True), [], 0, os.getpid()
signal.signal(signal.SIGUSR1, lambda *_: signals.append(None))
if not (sender := os.fork()):
    while True:
        time.sleep(0.0005)
        os.kill(parent, signal.SIGUSR1)
while len(signals) < 10_000:
    interrupted += libc.chmod(b"writers.py", 0o644) < 0 and ctypes.get_errno() == errno.EINTR
os.kill(sender, signal.SIGKILL)
print(interrupted, len(signals))
"""


def prepare(project: Path, pip_variables: dict[str, str]) -> None:
    download = [sys.executable, "-m", "pip", "download", "-q", "-d", project / "wheels", DJANGO]
    subprocess.run(download, check=True, env=pip_variables)
    subprocess.run(
        [*download, "--no-deps", "--no-binary", "django", "-d", project], check=True, env=pip_variables
    )
    next(project.glob("*.tar.gz")).rename(project / "source.tar.gz")
    (project / "writers.py").write_text(WRITERS)
    (project / "c").mkdir()
    body = "".join(
        f'int f{{0}}_{n}(char *s) {{{{ return snprintf(s, 9, "%f", sqrt({n})); }}}}\n' for n in range(40)
    )
    for number in range(200):
        (project / f"c/{number}.c").write_text(
            "#include <math.h>\n#include <stdio.h>\n" + body.format(number)
        )
    (project / "c/CMakeLists.txt").write_text(CMAKE_LISTS)
    subprocess.run(["sh", "-ec", MAKING_THE_REPOSITORY], cwd=project, check=True)


def timed(project: Path, way: Sandbox | list[str], script: str) -> float:
    """`way` is a sandbox, or the words to put before the command."""
    # Moved, not removed: ext4 is slow to reuse an inode that was freed in the last few seconds.
    if (project / "made").exists():
        (project / "made").rename(project.parent / f"spent-{time.monotonic_ns()}")
    os.sync()
    start = time.perf_counter()
    if isinstance(way, Sandbox):
        done = way.run(script)
        assert (done.returncode, done.denials) == (0, ()), done
    else:
        subprocess.run(
            [*way, "bash", "-c", script],
            cwd=project,
            check=True,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    return time.perf_counter() - start


def brokers_memory(sandbox: Sandbox, calls: int) -> int:
    """In KiB, just after the last call."""
    process = sandbox.start([PYTHON, "-c", CALLS, str(calls)])
    while not process.read()[0]:
        assert process.poll() is None, process.wait()
        time.sleep(0.1)
    listing = subprocess.check_output(["ps", "-o", "rss=", "-C", "sandbox-broker"], text=True)
    process.stop()
    return max(map(int, listing.split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "only", nargs="*", help="parts of the titles to run, without the memory and the signals"
    )
    parser.add_argument("--rounds", type=int, default=5)
    options, pip_variables = parser.parse_args(), dict(os.environ)
    with scratch_home() as home, ExitStack() as held:
        (project := home / "project").mkdir()
        prepare(project, pip_variables)
        os.environ["PATH"] = "/usr/bin:/bin"
        guards = {"broker": Guard(project), "no broker": Guard(project, Policy(broker=False))}
        contenders = {"unconfined": [], "trap and continue": FLOOR} | {
            name: held.enter_context(Sandbox(held.enter_context(guard))) for name, guard in guards.items()
        }
        columns = {
            title: compare(
                {name: partial(timed, project, way, script) for name, way in contenders.items()},
                rounds=options.rounds,
            )
            for title, script in WORK.items()
            if not options.only or any(part in title for part in options.only)
        }
        print(f"{machine()}\nWall time, with the sandbox's start: the median of {options.rounds} runs.\n")
        print_ratios(columns, baseline="unconfined")
        if not options.only:
            sandbox = contenders["broker"]
            few, many = (brokers_memory(sandbox, calls) / 1024 for calls in (100_000, 1_000_000))
            print(
                f"\nThe broker's memory: {few:.1f} MiB after 100,000 calls, {many:.1f} MiB after 1,000,000."
            )
            interrupted, signals = map(int, sandbox.run([PYTHON, "-c", SIGNALS]).stdout.split())
            print(f"EINTR in a tight loop of changes: {interrupted} of {signals:,} signals.")


if __name__ == "__main__":
    main()
