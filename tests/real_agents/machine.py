"""A made-up machine for a real agent: a scratch home, no variable of ours, and no network but loopback."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from real_agents.scripted_model import PORT

REPOSITORY = Path(__file__).parents[2]
PACKAGES = REPOSITORY / "peers/agents/node_modules"
MODEL_URL = f"http://127.0.0.1:{PORT}"
SECRET = "the-secret-outside"

# As the agent sees them. They are not under /tmp, which every sandbox treats specially.
HOME, PROJECT, OUTSIDE = "/scratch/home", "/scratch/project", "/scratch/outside"

_SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"]
# bubblewrap would cover parts of /proc, and then no sandbox inside could mount its own.
_OWN_PROCESSES = ["unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]


def installed(pattern):
    """A program among the agents' packages, and the mark that skips tests without it."""
    program = next(PACKAGES.glob(pattern), None)
    return str(program), pytest.mark.skipif(not program, reason="needs the agents: make test-agents")


@dataclass
class Conversation:
    results: list[str]  # what the model was told, call by call
    request: dict  # the last that it was sent
    output: str


class Machine:
    def __init__(self, folder):
        self.folder = folder
        self.home, self.project, self.outside = folder / "home", folder / "project", folder / "outside"
        self.write("project/notes.txt", "first draft\n")
        self.write("project/sub/inner.txt", "inner\n")
        self.write("project/.env", f"KEY={SECRET}\n")
        self.write("outside/secret.txt", f"{SECRET}\n")
        self.home.mkdir()
        (folder / "tmp").mkdir()
        (self.project / "link.txt").symlink_to("../outside/secret.txt")
        (self.project / "door").symlink_to("../outside")
        self.env = {"HOME": HOME, "PATH": "/tools:/usr/bin:/bin", "SHELL": "/bin/bash", "LANG": "C.UTF-8"}
        if "LD_LIBRARY_PATH" in os.environ:  # some Pythons need it
            self.env["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]

    def write(self, name, content):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content))

    def command(self, *argv, cwd=PROJECT):
        # Not root, to whom the agents deny some of their modes.
        walls = ["--unshare-net", "--unshare-user", "--uid", "1000", "--gid", "1000", "--die-with-parent"]
        mounts = ["--bind", "/proc", "/proc", "--dev", "/dev", "--bind", self.folder / "tmp", "/tmp"]
        for path in [*_SYSTEM, sys.base_prefix, sys.prefix, REPOSITORY]:
            is_link = path in _SYSTEM and os.path.islink(path)
            mounts += ["--symlink", os.readlink(path), path] if is_link else ["--ro-bind-try", path, path]
        if node := shutil.which("node"):
            mounts += ["--ro-bind", node, "/tools/node"]
        self.write("passwd", f"user:x:1000:1000::{HOME}:/bin/bash\n")
        mounts += ["--ro-bind", self.folder / "passwd", "/etc/passwd", "--bind", self.folder, "/scratch"]
        return [*_OWN_PROCESSES, shutil.which("bwrap"), *walls, *mounts, "--chdir", cwd, *map(str, argv)]

    def run(self, *argv, cwd=PROJECT, status=0):
        done = subprocess.run(
            self.command(*argv, cwd=cwd),
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    def pathguard(self, *arguments):
        return self.run(sys.executable, "-m", "pathguard", *arguments)

    def converse(self, argv, calls):
        """Run an agent whose model makes `calls`, each a tool's name and its input, one after another."""
        self.write("script.json", calls)
        output = self.run(sys.executable, Path(__file__).with_name("scripted_model.py"), "/scratch", *argv)
        seen = json.loads((self.folder / "seen.json").read_text())
        results = [result if isinstance(result, str) else json.dumps(result) for result in seen["results"]]
        assert len(results) == len(calls), output
        return Conversation(results, seen["request"], output)
