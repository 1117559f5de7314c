"""Which agents are set up, and what would keep a hook from protecting anything."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

import pathguard
from pathguard.agents.hooks.invocation import pathguard_argv
from pathguard.agents.setup import disk, entries
from pathguard.agents.setup.catalogue import AGENTS, Agent, files_of, switch_files
from pathguard.agents.setup.errors import SettingsError
from pathguard.agents.setup.json_settings import JsonSettings
from pathguard.agents.setup.plan import opened
from pathguard.base.display import printable, quoted
from pathguard.base.links import stays_out_of


class Status(NamedTuple):
    agent: str
    scope: str  # "project" or "user"
    hook: bool
    mcp: bool
    problems: list[str]
    advice: list[str]  # about what leaves the agent guarded all the same


def survey(project: str | None) -> list[Status]:
    """Each agent, for the project if there is one, and for the user."""
    scopes = dict.fromkeys([project, None])
    return [_status(agent, root, project) for agent in AGENTS.values() for root in scopes]


def _status(agent: Agent, root: str | None, project: str | None) -> Status:
    has_hook = has_server = False
    problems, advice = [], []
    try:
        paths = files_of(agent, root)
        with opened(disk.read(paths.hook, root), {}) as settings:
            for route in settings.hooks(agent, agent.event) if isinstance(settings, JsonSettings) else []:
                has_hook = True
                problems += _outdated(agent, root, entries.hook_words(settings.get(route)) or [])
                if not agent.is_flat and settings.get((*route[:-2], "matcher")) not in (None, "", "*", ".*"):
                    problems.append('The hook sees only some tools. Set its matcher to "*".')
            if has_hook and isinstance(settings, JsonSettings):
                advice = _post_hook_advice(agent, root, settings)
        with opened(disk.read(paths.server, root), {}) as settings:
            has_server = settings.has_server()
    except SettingsError as error:
        problems.append(str(error))
    if has_hook:
        problems += obstacles(agent, root, project)
    return Status(agent.name, "user" if root is None else "project", has_hook, has_server, problems, advice)


def _post_hook_advice(agent: Agent, root: str | None, settings: JsonSettings) -> list[str]:
    before = settings.commands(agent, agent.event)
    if all("--no-journal" in shlex.split(command) for command in before):
        return []
    after = [settings.commands(agent, event) for event in agent.post_events]
    effect = "so the agent's own edits may need --force to be rewound"
    if not all(after):
        return [f"The post-tool hook is missing, {effect}. {_init_command(agent, root)} adds it."]
    if not all(set(commands) & set(before) for commands in after):
        cure = f"{_init_command(agent, root)} makes them the same."
        return [f"The post-tool hook's command is not the pre-tool hook's, {effect}. {cure}"]
    return []


def _init_command(agent: Agent, root: str | None) -> str:
    return f"`pathguard init {agent.name}{' --user' * (root is None)}`"


def _outdated(agent: Agent, root: str | None, words: list[str]) -> list[str]:
    cure = f"Run {_init_command(agent, root)} again."
    if shutil.which(os.path.expanduser(os.path.expandvars(words[0]))) is None:
        return [f"The hook runs {quoted(words[0])}, which is gone. {cure}"]
    pinned = words[words.index("--root") + 1] if "--root" in words[:-1] else ""
    if root is not None and os.path.isabs(pinned) and os.path.realpath(pinned) != root:
        return [f"The hook guards another folder, {quoted(pinned)}. {cure}"]
    return []


def obstacles(agent: Agent, root: str | None, project: str | None) -> list[str]:
    """What in the agent's settings keeps it from running the hook."""
    found = []
    with suppress(SettingsError):
        for path in switch_files(agent, project):
            with suppress(SettingsError), opened(disk.read(path, None), {}) as settings:
                found += [
                    f"{printable(path)} sets {'.'.join(route)} to {json.dumps(off)}, which turns hooks off."
                    for route, off in agent.off_switches.items()
                    if settings.get(route) is off
                ]
    file = disk.read(files_of(agent, root).hook, root)
    if file.data and file.data.strip() and not agent.reads_comments:
        try:
            json.loads(file.data.decode())
        except ValueError:
            found.append(
                f"{printable(file.path)} has comments, trailing commas or a byte order mark. "
                f"Check that {agent.title} still reads it."
            )
    return found


def exposed(writable_roots: list[str]) -> list[str]:
    """The hook runs outside the sandbox, so whoever can change its code is not confined."""
    places = {
        "pathguard": [os.path.dirname(pathguard.__file__)],
        "pathguard's Python": [sys.executable, sys.prefix, sys.base_prefix],
    }
    found = []
    for what, paths in places.items():
        if path := next((path for path in paths if not stays_out_of(writable_roots, path)), None):
            found.append(
                f"{what} is at {quoted(path)}, where the agent can write. "
                "Install it outside the project, as `pipx` and `uv tool` do, and run init from there."
            )
    return found


def check_startable() -> None:
    """A hook that cannot start blocks every tool, or with some agents none."""
    result = subprocess.run([*pathguard_argv(), "--version"], stdin=subprocess.DEVNULL, capture_output=True)
    if result.returncode:
        raise SettingsError(
            f"{quoted(sys.executable)} cannot start pathguard with -I, which ignores PYTHONPATH and "
            "`pip install --user`; install it in a virtual environment, as `pipx` and `uv tool` do"
        )
