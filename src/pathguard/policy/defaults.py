"""The built-in layer of the policy."""

SOURCE = "built-in"
PROJECT_FILE = "pathguard.toml"

TEMPLATES = ("example", "sample", "template", "dist")
_SSH_KEYS = ("rsa", "dsa", "ecdsa", "ecdsa_sk", "ed25519", "ed25519_sk")
_OPENCODE_FILES = ("opencode.json", "opencode.jsonc", "tui.json", "tui.jsonc")  # each can name plugins

DENY = (
    ".env",
    ".env.*",
    # A folder of this name is usually a virtualenv.
    "!.env/",
    "!.env.*/",
    *(f"!.env.{kind}" for kind in (*TEMPLATES, "test", "development")),
    *(f"!.env.*.{kind}" for kind in TEMPLATES),
    ".netrc",
    ".pypirc",
    ".git-credentials",
    ".ssh/",
    ".aws/",
    ".gnupg/",
    *(f"id_{kind}" for kind in _SSH_KEYS),
)

# Not denied in a project, where most are checked in. Elsewhere they usually hold a login.
LOGIN_FILES = frozenset({
    ".npmrc", "npmrc", ".yarnrc.yml", ".condarc", "condarc", "pip.conf", "uv.toml", ".pgpass", ".kube",
    ".docker", ".azure", "credentials", "credentials.toml", "credentials.json", ".credentials.json",
    "auth.json", "auth.toml", "hosts.yml", "keyrings", ".password-store",
})  # fmt: skip
CREDENTIAL_NAMES = LOGIN_FILES | {line.rstrip("/") for line in DENY if not line.startswith("!")}
# Folders in the home that hold the files of all sorts of programs.
SHARED_IN_HOME = (".local", ".config", ".cache", ".local/share", ".local/state")
# Outside the project, where the host's programs and their settings lie. So do all hidden names in the home.
OBEYED_IN_HOME = ("bin", "Applications", "Library")
OBEYED_IN_SYSTEM = ("/etc", "/usr", "/opt", "/bin", "/sbin", "/lib", "/lib64", "/boot", "/var/spool")
OBEYED_BY_VARIABLE = ("PATH", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "ZDOTDIR", "GIT_CONFIG_GLOBAL", "BASH_ENV")

# What runs outside the sandbox without anyone asking.
PROTECT = (
    ".git",
    PROJECT_FILE,
    # Agents load these from the folder that they start in, the folders above it, or those that they work in.
    ".mcp.json",
    ".claude",
    ".codex",
    ".gemini",
    ".cursor",
    ".agents",
    ".opencode",
    *_OPENCODE_FILES,
    "/.vscode",
    "/.husky",
    "/.envrc",
)
PROTECTED_FILES = frozenset({PROJECT_FILE, ".mcp.json", ".envrc", *_OPENCODE_FILES})

# Claude Code keeps checkouts here, so the built-in rule on its parent does not reach in.
OPEN_FOLDER = (".claude", "worktrees")

# Built-in rules stop at these, so that removing one works. Known by name: an agent can write a marker file.
DEPENDENCY_TREES = frozenset({"node_modules", ".venv", "venv"})
