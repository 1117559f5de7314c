"""The proxy's speed, memory and start-up, beside sandbox-runtime's. Needs `make peers`, ripgrep and socat."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import traffic
from harness import compare, machine, print_ratios
from sandboxes import BARE_BUBBLEWRAP, PATHGUARD, PEERS, sandbox_runtime, scratch_home, wall_time

from pathguard import Guard, Policy, Sandbox

TRAFFIC = ["/usr/bin/python3", "-I", "-S", "traffic.py"]  # the system's, which every sandbox can see
MB = 10**6
LOADS = {  # bytes, fetches, and how many at once
    "1 GB": (1000 * MB, 1, 1),
    "1,000 by 200": (100, 1000, 200),
    "1,000 by 4": (100, 1000, 4),  # sandbox-runtime stalls at 200, and this gives it a time to compare
}


def client(route: str, port: int, load: tuple[int, int, int], limit: int) -> list[str]:
    return [*TRAFFIC, route, *map(str, (port, *load, limit))]


def timed_inside(command: list[str], project: Path, limit: int) -> float:
    result = subprocess.run(
        command, cwd=project, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=limit + 30
    )
    if result.returncode and command[0].startswith(str(PEERS)):  # it sometimes cuts a download short
        print(f"A run of the peer failed, and counts as inf: {result.stderr.strip().splitlines()[-1:]}")
        return float("inf")
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stderr[-2000:]}")
    return float(result.stdout)


def peak_memory(wrapper: list[str], command: list[str], project: Path) -> float:
    """Peak resident MB of `pathguard run`, which holds the proxy. `wait4` would count the client too."""
    waiting = [*wrapper, "sh", "-c", '"$@" && exec cat', "sh", *command]
    with subprocess.Popen(waiting, cwd=project, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout and float(process.stdout.readline()) < float("inf")
        status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / MB


def start_up(project: Path, rule: str, rounds: int) -> dict[str, float]:
    with (
        Guard(project, Policy(hosts=[rule])) as guard,
        Sandbox(guard, backend="namespaces") as sandbox,
    ):

        def library() -> float:
            start = time.perf_counter()
            assert sandbox.run(["true"]).returncode == 0
            return time.perf_counter() - start

        def rested(measure: Callable[[], float]) -> float:
            time.sleep(0.1)  # the kernel is still taking the last contender's namespaces down
            return measure()

        bare = partial(wall_time, [*BARE_BUBBLEWRAP, "true"], project)
        contenders: dict[str, Callable[[], float]] = {
            "bare bubblewrap": partial(rested, bare),
            "Sandbox.run, hosts allowed": partial(rested, library),
            "Sandbox.run, back to back": library,
        }
        return compare(contenders, rounds=rounds)


def measure(project: Path, home: Path, port: int, rounds: int, limit: int) -> None:
    rule = f"{traffic.HOST}:{port}"
    ours = [PATHGUARD, "run", "--root", ".", "--allow-host", rule, "--"]
    wrappers = {"direct": [], "pathguard": ours, "sandbox-runtime": sandbox_runtime(home, [traffic.HOST])}
    columns = {}
    for title, load in LOADS.items():
        for route in ("HTTP", "CONNECT"):
            contenders = {}
            for name, wrapper in wrappers.items():
                command = [*wrapper, *client(route if wrapper else "direct", port, load, limit)]
                contenders[name] = partial(timed_inside, command, project, limit)
            columns[f"{title}, {route}"] = compare(contenders, rounds=rounds)
    print_ratios(columns, baseline="direct")
    print(f"\ninf: not finished after {limit} s.\n")
    for route in ("HTTP", "CONNECT"):
        small, large = (
            peak_memory(ours, client(route, port, (size * MB, 1, 1), limit), project) for size in (100, 1000)
        )
        print(f"pathguard's peak memory by {route}: {small:.1f} MB for 100 MB, {large:.1f} MB for 1 GB")
    print()
    print_ratios({"true": start_up(project, rule, 5 * rounds)}, baseline="bare bubblewrap")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--limit", type=int, default=10, help="seconds after which a run counts as inf")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]  # or both proxies would chain to it
    print(f"{machine()}\nWall time: the median of {options.rounds} runs, after one to warm up.\n")
    with scratch_home() as home:
        project = home / "project"
        project.mkdir()
        shutil.copy(traffic.__file__, project)
        pipe = subprocess.PIPE
        with subprocess.Popen([*TRAFFIC, "serve"], cwd=project, stdin=pipe, stdout=pipe) as server:
            assert server.stdout
            measure(project, home, int(server.stdout.readline()), options.rounds, options.limit)
    print(f"\nLoad average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
