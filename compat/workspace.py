"""The work folder: a scratch home with one project in it, and a snapshot of that home for each project.

The whole home is restored before each side, so neither profits from a cache that the other has warmed,
even on a later run, and a project's result does not depend on which others were chosen.
"""

import fcntl
import getpass
import hashlib
import os
import re
import subprocess
from pathlib import Path

import sources
from projects import Project

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
# What the set-up needs to reach the registries from this machine. The jobs get none of it.
REGISTRY_VARIABLES = re.compile(r"(?i)(PIP|UV|NPM_CONFIG)_.*|.*_PROXY|SSL_CERT_.*|.*_CA_(BUNDLE|CERTS)")
GITCONFIG = """\
[user]
\tname = Compat Tester
\temail = compat@example.com
[init]
\tdefaultBranch = main
"""
# Sources come without a repository. Some build tools want one, and hooks are installed into it.
BEFORE_SETUP = "git init -q"
AFTER_SETUP = "git add -A\ngit commit -q --no-verify -m 'Import the source'"


class WorkError(Exception):
    pass


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.home = self.root / "home"
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        marker = self.root / ".compat"
        # Folders in here are deleted, and programs in here are run.
        if self.root.stat().st_uid != os.geteuid() or (any(self.root.iterdir()) and not marker.exists()):
            raise WorkError(f"{self.root} must be yours, and empty or an earlier work folder.")
        self._lock = os.open(marker, os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise WorkError(f"Another comparison is using {self.root}.") from None

    @property
    def env(self) -> dict[str, str]:
        return {
            "HOME": str(self.home),
            "PATH": f"{self.home}/.local/bin:{SYSTEM_PATH}",
            "USER": getpass.getuser(),
            "LANG": "C.UTF-8",
        }

    def tree(self, project: Project) -> Path:
        return self.home / "src" / project.name

    def logs(self, project: Project) -> Path:
        folder = self.root / "logs" / project.name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def is_set_up(self, project: Project) -> bool:
        return self._snapshot(project).exists()

    def set_up(self, project: Project) -> None:
        snapshot = self._snapshot(project)
        _remove(self.home, snapshot.parent)
        tree = self.tree(project)
        tree.parent.mkdir(parents=True)
        (self.home / ".gitconfig").write_text(GITCONFIG)
        env = {name: value for name, value in os.environ.items() if REGISTRY_VARIABLES.fullmatch(name)}
        env |= self.env
        script = "\n".join((BEFORE_SETUP, project.setup, AFTER_SETUP))
        with (self.logs(project) / "setup.log").open("w") as log:
            try:
                sources.fetch(project.source, tree, self.root, env, log)
                subprocess.run(
                    ["bash", "-exc", script],
                    cwd=tree,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    check=True,
                )
            except subprocess.CalledProcessError as error:
                raise WorkError(f"{error.cmd[0]} exited {error.returncode}: see {log.name}") from None
        snapshot.parent.mkdir(parents=True)
        self.home.rename(snapshot)

    def restore(self, project: Project) -> None:
        _remove(self.home)
        subprocess.run(["cp", "-a", "--reflink=auto", self._snapshot(project), self.home], check=True)

    def _snapshot(self, project: Project) -> Path:
        """Named for all that went into it, so that a changed recipe or a moved folder is set up anew."""
        recipe = repr((str(self.home), project.source, project.setup))
        return self.root / "snapshots" / project.name / hashlib.sha256(recipe.encode()).hexdigest()[:12]


def _remove(*folders: Path) -> None:
    for folder in folders:
        if folder.exists() and subprocess.run(["rm", "-rf", folder], stderr=subprocess.DEVNULL).returncode:
            # Go's module cache has read-only folders.
            subprocess.run(["chmod", "-R", "u+rwX", folder], check=True)
            subprocess.run(["rm", "-rf", folder], check=True)
