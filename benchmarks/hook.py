"""How long a hook takes to allow a read, beside a bare start of the same Python."""

import json
import subprocess
import sys
import time
from functools import partial

from harness import compare, machine, print_ratios
from sandboxes import scratch_home

from pathguard.agents.hooks.invocation import pathguard_argv

ROUNDS = 40


def answer_time(command: list[str], payload: bytes, expected: bytes) -> float:
    start = time.perf_counter()
    done = subprocess.run(command, input=payload, capture_output=True, check=True)
    elapsed = time.perf_counter() - start
    assert done.stdout == expected, done
    return elapsed


def main() -> None:
    with scratch_home() as home:
        project = home / "project"
        (project / "src").mkdir(parents=True)
        (project / "src/main.py").write_text("pass\n")
        (project / "pathguard.toml").write_text(
            '[files]\ndeny = ["secrets/", "*.key"]\nprotect = ["/migrations/"]\n'
        )
        call = {
            "tool_name": "Read",
            "tool_input": {"file_path": f"{project}/src/main.py"},
            "cwd": str(project),
        }
        hook = [*pathguard_argv(), "hook", "claude", "--root", str(project)]
        contenders = {
            "bare Python": partial(answer_time, [sys.executable, "-I", "-c", "pass"], b"", b""),
            "hook": partial(answer_time, hook, json.dumps(call).encode(), b"{}\n"),
        }
        times = compare(contenders, rounds=ROUNDS)
    print(f"{machine()}\nWall time: the median of {ROUNDS} runs.\n")
    print_ratios({"allowing a read": times}, baseline="bare Python")


if __name__ == "__main__":
    main()
