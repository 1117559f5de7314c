"""How long a sandbox takes to run `true`, beside its peers. Needs `make peers`, ripgrep and socat."""

import argparse
import subprocess
import time
from functools import partial
from pathlib import Path

from harness import compare, machine, print_ratios
from sandboxes import BARE_BUBBLEWRAP, PATHGUARD, codex, sandbox_runtime, scratch_home, wall_time

from pathguard import Guard, Sandbox


def measure(project: Path, home: Path, rounds: int) -> dict[str, float]:
    commands = {
        "pathguard run": [PATHGUARD, "run", "--root", ".", "--"],
        "codex sandbox": codex(home, native=False),
        "codex sandbox, native binary": codex(home, native=True),
        "sandbox-runtime": sandbox_runtime(home),
    }
    with Guard(project) as guard, Sandbox(guard, backend="namespaces") as sandbox:

        def library() -> float:
            start = time.perf_counter()
            assert sandbox.run(["true"]).returncode == 0
            return time.perf_counter() - start

        def back_to_back() -> float:
            return sum(library() for _ in range(10)) / 10

        def rested(measure) -> float:
            time.sleep(0.1)  # the kernel is still taking the last contender's namespaces down
            return measure()

        contenders = {
            "bare bubblewrap": partial(wall_time, [*BARE_BUBBLEWRAP, "true"], project),
            "Sandbox.run": library,
            "Sandbox.run, back to back": back_to_back,
        }
        contenders |= {
            name: partial(wall_time, [*command, "true"], project) for name, command in commands.items()
        }
        return compare({name: partial(rested, each) for name, each in contenders.items()}, rounds=rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", nargs="?", type=Path, help="a large project, such as the Linux source")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    with scratch_home() as home:
        small = home / "project"
        subprocess.run(["git", "init", "-q", small], check=True)
        (small / ".env").write_text("TOKEN=1\n")
        (small / "main.py").write_text("pass\n")
        projects = {"small project": small} | ({"large project": options.tree} if options.tree else {})
        columns = {name: measure(project, home, options.rounds) for name, project in projects.items()}
    print(f"{machine()}\nWall time: the median of {options.rounds} runs, after one to warm up.\n")
    print_ratios(columns, baseline="bare bubblewrap")


if __name__ == "__main__":
    main()
