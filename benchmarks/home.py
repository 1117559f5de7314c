"""What a full home folder adds to a command's start.

With --against SRC, another version's source is measured too, in the same full home.
"""

import argparse
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from harness import compare, machine, print_ratios
from sandboxes import scratch_home

import pathguard
from pathguard.sandbox.view.home.places import Places
from pathguard.sandbox.view.home.table import TOOLS

# A Python, Node, Go, Rust and Java developer's tools.
USUAL = (
    "git",
    "mise",
    "Python",
    "uv",
    "Poetry",
    "pre-commit",
    "Node",
    "pnpm",
    "Yarn",
    "Cargo",
    "Go",
    "Java",
)
SETTINGS = {
    ".gitconfig": "[user]\nname = A\nemail = a@example.com\n[alias]\nst = status\n",
    ".npmrc": "registry=https://npm.example.com/\n//npm.example.com/:_authToken=x\n",
    ".yarnrc.yml": "npmRegistryServer: https://npm.example.com\n",
    ".config/pip/pip.conf": "[global]\nindex-url = https://u:x@pypi.example.com/simple\n",
    ".config/uv/uv.toml": "index-url = 'https://pypi.example.com/simple'\n",
    ".config/mise/config.toml": "[tools]\nnode = '22'\n",
    ".cargo/config.toml": "[build]\njobs = 4\n",
    ".m2/settings.xml": "<settings><offline>false</offline></settings>",
}
PROGRAMS_ON_PATH = 30
LIBRARY = """
import sys, time, pathguard
with pathguard.Guard(".") as guard, pathguard.Sandbox(guard, backend="namespaces") as sandbox:
    for _ in sys.stdin:
        start = time.perf_counter()
        assert sandbox.run(["true"]).returncode == 0
        print(time.perf_counter() - start, flush=True)
"""


def fill(home: Path, names: list[str]) -> Path:
    places = Places(str(home), {})
    for tool in (TOOLS[name] for name in names):
        for path in filter(None, map(places.of, (*tool.toolchains, *tool.caches))):
            Path(path, "entry").mkdir(parents=True, exist_ok=True)
    for name, text in SETTINGS.items() if names else ():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    (home / ".local/bin").mkdir(parents=True, exist_ok=True)
    for number in range(PROGRAMS_ON_PATH if names else 0):
        (program := home / f".local/share/pipx/venvs/{number}/bin/x").parent.mkdir(parents=True)
        program.touch(0o755)
        (home / f".local/bin/x{number}").symlink_to(program)
    subprocess.run(["git", "init", "-q", home / "project"], check=True)
    (home / "project/.env").write_text("TOKEN=1\n")
    return home


def contenders(source: Path, home: Path, state: Path, servers: list) -> dict:
    variables = {
        "HOME": home,
        "XDG_STATE_HOME": state,
        "PYTHONPATH": source,
        "PATH": f"{home}/.local/bin:{os.defpath}",
    }
    where = {"cwd": home / "project", "env": variables, "text": True}
    server = subprocess.Popen(
        [sys.executable, "-P", "-c", LIBRARY], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **where
    )
    servers.append(server)

    def library() -> float:
        print(file=server.stdin, flush=True)
        return float(server.stdout.readline())

    def command_line() -> float:
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-P", "-m", "pathguard", "run", "true"],
            stdin=subprocess.DEVNULL,
            check=True,
            **where,
        )
        return time.perf_counter() - start

    return {"Sandbox.run": library, "pathguard run": command_line}


def rested(measure) -> float:
    time.sleep(0.1)  # the kernel is still taking the last contender's namespaces down
    return measure()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="SRC")
    parser.add_argument("--rounds", type=int, default=31)
    options, servers = parser.parse_args(), []
    ours = Path(pathguard.__file__).parents[1]
    with scratch_home() as top:
        homes = {"empty home": [], "full home": USUAL, "every tool of the table": list(TOOLS)}
        cases = {name: (ours, fill(top / name.split()[0], tools)) for name, tools in homes.items()}
        if options.against:
            cases = {"the other version": (options.against.resolve(), top / "full")} | cases
        ways = {name: contenders(*case, top / f"state {name}", servers) for name, case in cases.items()}
        columns = {
            way: compare(
                {name: partial(rested, each[way]) for name, each in ways.items()}, rounds=options.rounds
            )
            for way in ("Sandbox.run", "pathguard run")
        }
        for server in servers:
            server.communicate()
    print(f"{machine()}\nWall time: the median of {options.rounds} runs, after one to warm up.\n")
    print_ratios(columns, baseline=next(iter(cases)))


if __name__ == "__main__":
    main()
