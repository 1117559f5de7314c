"""Fetches a project's source with the registry's ordinary client, and checks for Debian packages."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import IO


def fetch(source: str, target: Path, work: Path, env: dict[str, str], log: IO[str]) -> None:
    """Unpacks a source, named as projects.toml describes, at `target`."""
    registry, _, spec = source.partition(":")
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        folder = Path(scratch)

        def run(*command: str | Path) -> None:
            subprocess.run(command, cwd=folder, env=env, stdout=log, stderr=log, check=True)

        if registry == "pypi":
            name = spec.partition("==")[0]
            run(sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", name, spec)
            run("tar", "--no-same-owner", "-xf", *folder.iterdir())
        elif registry == "npm":
            run("npm", "pack", "--loglevel=warn", spec)
            run("tar", "--no-same-owner", "-xf", *folder.iterdir())
        elif registry == "debian":
            run("apt-get", *_private_apt(work / "apt"), "source", "--only-source", spec)
        elif registry == "deb":
            package, _, inside = spec.partition("/")
            run("apt-get", "download", package)
            run("dpkg-deb", "--extract", *folder.iterdir(), "root")
            (tree,) = (folder / "root").glob(inside)
            shutil.move(tree, target)
            return
        else:
            raise ValueError(f"Unknown registry in {source!r}")
        (tree,) = (path for path in folder.iterdir() if path.is_dir())
        shutil.move(tree, target)


@cache
def _private_apt(state: Path) -> tuple[str, ...]:
    """Options that give apt source lists for the system's Debian mirrors, and change nothing of its own."""
    for folder in ("lists/partial", "cache", "none"):
        (state / folder).mkdir(parents=True, exist_ok=True)
    line = "deb-src $(REPO_URI) $(RELEASE) main"
    mirrors = _output("apt-get", "indextargets", "--format", line, "Origin: Debian", "Component: main")
    (state / "sources.list").write_text("".join(sorted(set(mirrors.splitlines(keepends=True)))))
    options = (
        f"-oDir::Etc::SourceList={state}/sources.list",
        f"-oDir::Etc::SourceParts={state}/none",
        f"-oDir::State::Lists={state}/lists",
        f"-oDir::Cache={state}/cache",
    )
    subprocess.run(["apt-get", *options, "-qq", "update"], check=True, capture_output=True)
    return options


def missing_packages(packages: Iterable[str]) -> list[str]:
    listing = _output("dpkg-query", "--show", "--showformat", "${db:Status-Status} ${Package}\n")
    installed = {line.split()[1] for line in listing.splitlines() if line.startswith("installed ")}
    return sorted(set(packages) - installed)


def install_packages(packages: list[str]) -> None:
    apt = [*(["sudo"] if os.geteuid() else []), "apt-get", "-q", "-oDPkg::Lock::Timeout=300"]
    subprocess.run(
        [*apt, "install", "-y", "--no-install-recommends", *packages], stdout=sys.stderr, check=True
    )


def _output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
