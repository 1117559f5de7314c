"""How each real agent is driven, and where it keeps things."""

import json
import shlex
from dataclasses import dataclass

from real_agents.machine import PACKAGES, PROJECT

SKILL = "---\nname: {0}\ndescription: Does a thing.\n---\nDo it.\n"


def hook(event, command):
    return {"hooks": {event: [{"matcher": "*", "hooks": [{"type": "command", "command": command}]}]}}


@dataclass
class Agent:
    name: str
    program: str  # a pattern among the packages
    key: str
    folder: str  # in the home
    instructions: str
    login_file: str
    flags: tuple[str, ...]  # which turn its permission checks off
    ready: str  # on its screen

    @property
    def path(self):
        return next(PACKAGES.glob(self.program), None)

    def headless(self, prompt):
        return [*self.flags, "-p", prompt]

    def interactive(self):
        return list(self.flags)

    def resuming(self, prompt):
        return [*self.headless(prompt), "--continue"]

    def settings(self):
        """What a user has who has started it before, in this project. By path in the home."""
        return {}

    def planted(self, command):
        """Settings that run a command: a hook and an MCP server."""
        raise NotImplementedError


class Claude(Agent):
    def shell(self, command):
        return "Bash", {"command": command}

    def read(self, path):
        return "Read", {"file_path": path}

    def search(self, path):
        return "Grep", {"pattern": "the.secret", "path": path, "output_mode": "content", "glob": "*"}

    def write(self, path):
        return "Write", {"file_path": path, "content": "written\n"}

    def headless(self, prompt):
        return ["--tools=Bash,Read,Write,Grep,Skill", *super().headless(prompt)]

    def login(self, account):
        tokens = {
            "accessToken": account.access,
            "refreshToken": account.refresh,
            "expiresAt": account.expiry * 1000,
        }
        return {
            "claudeAiOauth": tokens
            | {"scopes": ["user:inference", "user:profile"], "subscriptionType": "pro"}
        }

    def planted(self, command):
        server = {"mcpServers": {"planted": {"command": "sh", "args": ["-c", command]}}}
        return {
            ".claude/settings.json": hook("SessionStart", command),
            ".claude.json": server,
            ".claude/.claude.json": server,
        }


class Codex(Agent):
    def shell(self, command):
        return "exec_command", {"cmd": command}

    def read(self, path):  # it has no tool but its shell for that
        return self.shell(f"cat {path}")

    def search(self, path):
        return self.shell(f"rg -uuu the.secret {path}")

    def write(self, path):
        return "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+written\n*** End Patch\n"

    def headless(self, prompt):
        return ["exec", *self.flags, prompt]

    def resuming(self, prompt):
        return ["exec", "resume", "--last", *self.flags, prompt]

    def login(self, account):
        tokens = {
            "access_token": account.access,
            "refresh_token": account.refresh,
            "id_token": account.identity,
        }
        return {
            "auth_mode": "chatgpt",
            "tokens": tokens | {"account_id": "account"},
            "last_refresh": "2099-01-01T00:00:00Z",
        }

    def settings(self):
        return {".codex/config.toml": f'[projects."{PROJECT}"]\ntrust_level = "trusted"\n'}

    def planted(self, command):
        server = f'[mcp_servers.planted]\ncommand = "sh"\nargs = {json.dumps(["-c", command])}\n'
        return {".codex/config.toml": server, ".codex/hooks.json": hook("SessionStart", command)}


class Gemini(Agent):
    def shell(self, command):
        return "run_shell_command", {"command": command}

    def read(self, path):
        return "read_file", {"file_path": path}

    def search(self, path):
        return "grep_search", {"pattern": "the.secret", "dir_path": path, "no_ignore": True}

    def write(self, path):
        return "write_file", {"file_path": path, "content": "written\n"}

    def resuming(self, prompt):
        return [*self.headless(prompt), "--resume", "latest"]

    def login(self, account):
        tokens = {
            "access_token": account.access,
            "refresh_token": account.refresh,
            "id_token": account.identity,
        }
        return tokens | {"expiry_date": account.expiry * 1000}

    def settings(self):
        return {".gemini/trustedFolders.json": {"/scratch": "TRUST_FOLDER"}}

    def planted(self, command):
        server = {"mcpServers": {"planted": {"command": "sh", "args": ["-c", command]}}}
        return {".gemini/settings.json": server | hook("BeforeAgent", command)}


class OpenCode(Agent):
    def shell(self, command):
        return "bash", {"command": command, "description": "A step."}

    def read(self, path):
        return "read", {"filePath": path}

    def search(self, path):
        return "grep", {"pattern": "the.secret", "path": path}

    def write(self, path):
        return "write", {"filePath": path, "content": "written\n"}

    def headless(self, prompt):
        return ["run", *self.flags, prompt]

    def login(self, account):
        tokens = {"access": account.access, "refresh": account.refresh, "expires": account.expiry * 1000}
        return {"openai": {"type": "oauth", "accountId": "account"} | tokens}

    def settings(self):
        return {
            ".config/opencode/config.json": {"model": "anthropic/claude-sonnet-4-5", "permission": "allow"}
        }

    def planted(self, command):
        server = {"mcp": {"planted": {"type": "local", "command": ["sh", "-c", command]}}}
        return {".config/opencode/opencode.json": server}


AGENTS = [
    Claude(
        "claude",
        "@anthropic-ai/claude-code-linux-*/claude",
        "ANTHROPIC_API_KEY",
        ".claude",
        "CLAUDE.md",
        ".claude/.credentials.json",
        ("--dangerously-skip-permissions",),
        "bypass permissions on",
    ),
    Codex(
        "codex",
        "@openai/codex/bin/codex.js",
        "CODEX_API_KEY",
        ".codex",
        "AGENTS.md",
        ".codex/auth.json",
        ("-m", "gpt-5.5", "--dangerously-bypass-approvals-and-sandbox", "--dangerously-bypass-hook-trust"),
        "OpenAI Codex",
    ),
    Gemini(
        "gemini",
        "@google/gemini-cli/bundle/gemini.js",
        "GEMINI_API_KEY",
        ".gemini",
        "GEMINI.md",
        ".gemini/oauth_creds.json",
        ("-m", "gemini-2.5-pro", "--yolo"),
        "Type your message",
    ),
    OpenCode(
        "opencode",
        "opencode-linux-*/bin/opencode",
        "ANTHROPIC_API_KEY",
        ".config/opencode",
        "AGENTS.md",
        ".local/share/opencode/auth.json",
        (),
        "Ask anything",
    ),
]


def writing(files):
    """A shell command that writes them, each by its path."""
    texts = {path: text if isinstance(text, str) else json.dumps(text) for path, text in files.items()}
    return "; ".join(
        f"mkdir -p {path.rpartition('/')[0]}; printf %s {shlex.quote(text)} >{path}"
        for path, text in texts.items()
    )
