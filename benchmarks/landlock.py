"""What the Landlock backend costs, beside the same work unconfined and in the other backend.

The jobs are those of broker.py, and some of CPython's own tests.
"""

import argparse
import os
import subprocess
from contextlib import ExitStack
from functools import partial

from broker import PYTHON, WORK, prepare, timed
from harness import compare, machine, print_ratios
from sandboxes import scratch_home

from pathguard import Guard, Sandbox

SUITES = "test_argparse test_configparser test_csv test_dataclasses test_json test_pathlib test_re"
JOBS = {title: script for title, script in WORK.items() if title != "16 writers"} | {
    "Python tests": f"mkdir made; cd made; {PYTHON} -m unittest " + SUITES.replace("test_", "test.test_")
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of the titles to run")
    parser.add_argument("--rounds", type=int, default=5)
    options, pip_variables = parser.parse_args(), dict(os.environ)
    with scratch_home() as home, ExitStack() as held:
        (plain := home / "plain").mkdir()
        prepare(plain, pip_variables)
        subprocess.run(["cp", "-a", plain, with_secret := home / "with-secret"], check=True)
        (with_secret / ".env").write_text("KEY=1\n")
        os.environ["PATH"] = "/usr/bin:/bin"
        contenders = {"unconfined": (plain, [])} | {
            name: (project, held.enter_context(Sandbox(held.enter_context(Guard(project)), backend=backend)))
            for name, project, backend in (
                ("namespaces", plain, "namespaces"),
                ("landlock", plain, "landlock"),
                ("landlock, denied file", with_secret, "landlock"),
            )
        }
        columns = {
            title: compare(
                {name: partial(timed, *way, script) for name, way in contenders.items()},
                rounds=options.rounds,
            )
            for title, script in JOBS.items()
            if not options.only or any(part in title for part in options.only)
        }
        print(f"{machine()}\nWall time, with the sandbox's start: the median of {options.rounds} runs.\n")
        print_ratios(columns, baseline="unconfined")


if __name__ == "__main__":
    main()
