"""Where each agent keeps its settings, and what it wants in them."""

import os
from typing import NamedTuple

from pathguard.agents.hooks.dialects import DIALECTS, SKILL_EVENT
from pathguard.agents.setup.errors import SettingsError
from pathguard.base.display import quoted
from pathguard.base.locations import xdg_folder


class Agent(NamedTuple):
    name: str
    title: str
    variable: str  # moves the user's settings, if any does
    event: str  # empty if it has no hooks
    options: dict[str, object]  # the hook's keys beside its command
    hook_file: str
    server_file: str
    off_switches: dict[tuple[str, ...], bool]  # the settings that turn hooks off
    project_step: str
    user_step: str
    expands: str = r"\$\{"  # what it takes for a variable in its settings
    is_flat: bool = False  # hooks stand in the event's list, not in groups, and the file has a version
    reads_comments: bool = False
    more_events: tuple[str, ...] = ()  # these get the same hook

    @property
    def post_events(self) -> tuple[str, ...]:
        return DIALECTS[self.name].post_events if self.event else ()

    @property
    def events(self) -> tuple[str, ...]:
        return (self.event, *self.more_events, *self.post_events)

    @property
    def post_options(self) -> dict[str, object]:
        """Not closed on failure: that would tell the model that an edit failed which was made."""
        return {key: value for key, value in self.options.items() if key == "type"}

    @property
    def post_matcher(self) -> str:
        tools = DIALECTS[self.name].editing_tools()
        if self.name != "claude":
            return f"^({'|'.join(tools)})$"
        # Claude Code takes plain names whole. Cursor runs this hook too, and translates only such a list.
        return "|".join(dict.fromkeys(tools + DIALECTS["cursor"].editing_tools()))


class Files(NamedTuple):
    hook: str
    server: str


_CLOSED: dict[str, object] = {"type": "command", "onFailure": "block"}
_TRUST_HOOK = (
    "trust both hooks in /hooks. Until then, and after any change to one, Codex skips it. "
    "pathguard's sandbox cannot start inside Codex's own: once the hooks are trusted, set "
    'sandbox_mode = "danger-full-access" in config.toml, and take that out if you remove them.'
)
_RESTART_OPENCODE = (
    "Restart OpenCode. It has no hook, so its own tools stay unguarded: `pathguard agent opencode` confines "
    "them."
)
AGENTS = {
    agent.name: agent
    for agent in (
        Agent(
            "claude",
            "Claude Code",
            "CLAUDE_CONFIG_DIR",
            "PreToolUse",
            _CLOSED,
            "settings.json",
            ".mcp.json",
            {("disableAllHooks",): True},
            "Restart Claude Code in the project, and trust the folder and the MCP server if it asks.",
            "Restart Claude Code.",
            more_events=(SKILL_EVENT,),
        ),
        Agent(
            "codex",
            "Codex",
            "CODEX_HOME",
            "PreToolUse",
            _CLOSED,
            "hooks.json",
            "config.toml",
            {("features", "hooks"): False, ("features", "codex_hooks"): False},
            f"Start Codex in the project, trust the folder, then {_TRUST_HOOK}",
            f"Start Codex and {_TRUST_HOOK}",
        ),
        Agent(
            "gemini",
            "Gemini CLI",
            "GEMINI_CLI_HOME",
            "BeforeTool",
            {"type": "command"},
            "settings.json",
            "settings.json",
            {("hooksConfig", "enabled"): False},
            "Restart Gemini CLI in the project and trust the folder. Until then it ignores these settings.",
            "Restart Gemini CLI, and trust each folder that you use it in.",
            expands=r"\$[\w{]",
            reads_comments=True,
        ),
        Agent(
            "cursor",
            "Cursor",
            "",
            "preToolUse",
            {"failClosed": True},
            "hooks.json",
            "mcp.json",
            {},
            "Restart Cursor in the project, and trust the workspace and the MCP server if it asks.",
            "Restart Cursor.",
            is_flat=True,
        ),
        Agent(
            "opencode",
            "OpenCode",
            "XDG_CONFIG_HOME",
            "",
            {},
            "",
            "opencode.json",
            {},
            _RESTART_OPENCODE,
            _RESTART_OPENCODE,
            expands=r"\{(env|file):",
            reads_comments=True,
        ),
    )
}


def files_of(agent: Agent, root: str | None) -> Files:
    """A project's files, or without a root the user's."""
    if agent.name == "opencode":
        file = os.path.join(
            root or os.path.join(xdg_folder(agent.variable, "~/.config"), agent.name), agent.server_file
        )
        file += "c" * (os.path.lexists(file + "c") and not os.path.lexists(file))
        return Files(file, file)
    if root is not None:
        folder = os.path.join(root, f".{agent.name}")
        if agent.name == "claude":
            # In the shared settings.json, this machine's paths would block every tool on another.
            return Files(f"{folder}/settings.local.json", os.path.join(root, agent.server_file))
        return Files(f"{folder}/{agent.hook_file}", f"{folder}/{agent.server_file}")
    moved = os.environ.get(agent.variable)
    base = moved or os.path.expanduser("~")
    if not os.path.isabs(base):  # it would name another folder wherever the agent starts
        raise SettingsError(f"{agent.variable if moved else 'HOME'} must be absolute, not {quoted(base)}")
    folder = base if moved and agent.name != "gemini" else os.path.join(base, f".{agent.name}")
    server = (base, ".claude.json") if agent.name == "claude" else (folder, agent.server_file)
    return Files(os.path.join(folder, agent.hook_file), os.path.join(*server))


def former_files(agent: Agent, root: str | None) -> Files | None:
    """Where the first release wrote. Cursor's variable moves its cli-config.json, and neither of these."""
    folder = os.environ.get("CURSOR_CONFIG_DIR", "")
    if agent.name != "cursor" or root is not None or not os.path.isabs(folder):
        return None
    return Files(os.path.join(folder, agent.hook_file), os.path.join(folder, agent.server_file))


def switch_files(agent: Agent, root: str | None) -> list[str]:
    """The files that can turn the hook off."""
    scopes = [files_of(agent, scope) for scope in dict.fromkeys([None, root])]
    shared = [os.path.join(root, ".claude", agent.hook_file)] if root and agent.name == "claude" else []
    return shared + [files.server if agent.name == "codex" else files.hook for files in scopes]
