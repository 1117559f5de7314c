"""Reads projects.toml."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

LIST = Path(__file__).with_name("projects.toml")


@dataclass(frozen=True)
class Project:
    name: str
    language: str
    source: str
    packages: tuple[str, ...]
    setup: str
    build: str
    test: str
    counts: re.Pattern[str]
    hook: bool


def load() -> list[Project]:
    data = tomllib.loads(LIST.read_text())
    projects = []
    for name, entry in data["projects"].items():
        tools = [data["tools"][tool] for tool in entry.get("tools", [])]
        projects.append(
            Project(
                name=name,
                language=entry["language"],
                source=entry["source"],
                packages=tuple(package for part in (*tools, entry) for package in part.get("packages", [])),
                setup="\n".join(part.get("setup", "") for part in (*tools, entry)),
                build=entry["build"],
                test=entry["test"],
                counts=re.compile(data["runners"][entry["runner"]], re.MULTILINE),
                hook=entry.get("hook", False),
            )
        )
    return projects
