"""Each agent's files, variables and hosts."""

from pathguard.agents.inside.model import File, Flag, Folder, History, Lock, OAuth, Profile, Resuming, Service


def _in(folder: str, names: str) -> tuple[str, ...]:
    return tuple(f"{folder}/{name}" for name in names.split())


_ANTHROPIC = Service(
    "api.anthropic.com",
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    "ANTHROPIC_BASE_URL",
    "primaryApiKey",
    headers="ANTHROPIC_CUSTOM_HEADERS",
)
_CLAUDE_SETTINGS = File(
    "config/settings.json",
    helper="apiKeyHelper",
    paths=r"extraKnownMarketplaces\..+\.source\.path",
    remembered="skipDangerousModePermissionPrompt|theme|model|effortLevel",
    forced={"sandbox.enabled": False},
    variables="env",
)
_CLAUDE = Profile(
    "claude",
    "Claude Code",
    "@anthropic-ai/claude-code",
    "claude auth login",
    folders={"config": Folder("CLAUDE_CONFIG_DIR", "~/.claude")},
    shown=_in(
        "config",
        "CLAUDE.md keybindings.json agents commands hooks local output-styles rules scripts skills "
        "themes workflows plugins/cache plugins/marketplaces plugins/repos",
    ),
    files=(
        _CLAUDE_SETTINGS,
        File(
            "config/.claude.json",
            otherwise="~/.claude.json",
            left_out="githubRepoPaths",
            by_project="projects",
            remembered=r"(?!.*(mcpServers|allowedTools|primaryApiKey|oauthAccount)).+",
            forced={"hasCompletedOnboarding": True},  # which would call the login's host, and log in
            key_endings=r"customApiKeyResponses\.\w+",
            keyring=r"oauthAccount\.accountUuid=.+",
        ),
        *(
            File(path, paths=r".+\.(installLocation|installPath|source\.path)")
            for path in _in("config/plugins", "known_marketplaces.json installed_plugins.json blocklist.json")
        ),
        File(
            "config/.credentials.json",
            is_login=True,
            left_out=r"(?!claudeAiOauth(\.|$)).+",
            oauth=OAuth(
                _ANTHROPIC,
                "https://platform.claude.com/v1/oauth/token",
                "claudeAiOauth.accessToken",
                "claudeAiOauth.refreshToken",
                expiry="claudeAiOauth.expiresAt",
                scope="claudeAiOauth.scopes",
                lock=Lock.FOLDER,
                minting="create_api_key",
            ),
        ),
    ),
    services=(_ANTHROPIC,),
    in_the_project=(".claude/settings.json", ".claude/settings.local.json", ".mcp.json"),
    history=(History.NAMED_FOR_THE_PATH, "config/projects"),
    resuming=Resuming("--continue", "--resume"),
    passed=r"(ANTHROPIC|CLAUDE|DISABLE|ENABLE|MCP|BASH_(MAX|DEFAULT)|MAX_(THINKING|MCP))_.+|API_TIMEOUT_MS",
    variables={
        "DISABLE_AUTOUPDATER": "1",
        "IS_SANDBOX": "1",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
    },
    # A project's settings could turn its own sandbox on again, and these outrank them.
    settings_flag=Flag("--settings", _CLAUDE_SETTINGS),
    # Its maker's own host is refused only if the model is at another. It adds its local settings to
    # ~/.config/git/ignore, which inside can be a link to pathguard's copy.
    idle=r"(.*\.datadoghq\.com|.*\.sentry\.io|downloads\.claude\.ai|raw\.githubusercontent\.com"
    r"|api\.anthropic\.com):443|.*/git/ignore|.*/gitexcludes",
)

_OPENAI = Service(
    "api.openai.com", ("OPENAI_API_KEY", "CODEX_API_KEY"), "OPENAI_BASE_URL", "OPENAI_API_KEY", "openai"
)
_CHATGPT, _OPENAI_TOKENS = Service("chatgpt.com"), "https://auth.openai.com/oauth/token"
_CODEX = Profile(
    "codex",
    "Codex",
    "@openai/codex",
    "codex login",
    folders={"home": Folder("CODEX_HOME", "~/.codex")},
    shown=(
        *_in(
            "home", "AGENTS.md AGENTS.override.md agents hooks packages plugins prompts rules skills themes"
        ),
        *_in("~/.agents", "skills plugins"),
    ),
    files=(
        *(
            File(
                path,
                by_project="projects",
                remembered=r"(projects|notice|tui|hooks\.state)\..+|model|model_reasoning_effort",
                providers=r"model_providers\.[^.]+|openai_base_url",
                paths=r"(.+\.)?\w*(instructions|prompt|config)_file|model_catalog_json|skills\.config\.path"
                r"|marketplaces\..+\.source",
                keyring="cli_auth_credentials_store=(keyring|auto)",
            )
            for path in _in("home", "config.toml *.config.toml")
        ),
        File("home/hooks.json"),
        File(
            "home/auth.json",
            is_login=True,
            key="OPENAI_API_KEY",
            left_out=r"(?!(auth_mode|OPENAI_API_KEY|tokens|last_refresh)(\.|$)).+",
            oauth=OAuth(
                _CHATGPT,
                _OPENAI_TOKENS,
                "tokens.access_token",
                "tokens.refresh_token",
                identity="tokens.id_token",
                refreshed="last_refresh",
                lock=Lock.FLOCK,
            ),
        ),
    ),
    services=(_OPENAI,),
    sharing_the_login="requires_openai_auth",
    in_the_project=(".codex/config.toml",),
    history=(History.FIRST_LINE_HAS_THE_PATH, "home/sessions"),
    resuming=Resuming("resume --last", "resume"),
    passed=r"(OPENAI|CODEX)_.+",
    variables={},
    arguments=(
        *("-c", 'sandbox_mode="danger-full-access"'),
        *("-c", 'cli_auth_credentials_store="file"'),
        *("-c", "features.daemon_auto_start=false"),  # another run would join it, and end with this one
        *("-c", "check_for_update_on_startup=false"),
    ),
    env_file="home/.env",
    leaving_the_keyring='set cli_auth_credentials_store = "file" and ',
    idle=r"((ab\.)?chatgpt\.com|(api\.)?github\.com|raw\.githubusercontent\.com):443",
    own_sandbox=r"(^|\0)(-s|--sandbox)[\0=]?(read-only|workspace-write)(\0|$)",
)

_GOOGLE = Service(
    "generativelanguage.googleapis.com", ("GEMINI_API_KEY", "GOOGLE_API_KEY"), "GOOGLE_GEMINI_BASE_URL"
)
_GEMINI = Profile(
    "gemini",
    "Gemini CLI",
    "@google/gemini-cli",
    "gemini",
    folders={"home": Folder("GEMINI_CLI_HOME", "~", ".gemini")},
    shown=(
        *_in("home", "GEMINI.md keybindings.json agents commands extensions hooks policies skills tmp/bin"),
        "~/.agents/skills",
    ),
    files=(
        File(
            "home/settings.json",
            remembered=r"security\.auth\.selectedType|ui\.theme|model\.name|ide\.hasSeenNudge",
            forced={"general.enableAutoUpdate": False, "general.enableAutoUpdateNotification": False},
            keyring=r"security\.auth\.selectedType=(oauth-personal|gemini-api-key)",
        ),
        File("home/trustedFolders.json", by_project="", remembered=".+"),
        File("home/trusted_hooks.json", by_project="", remembered=".+"),
        File("home/projects.json", by_project="projects", remembered=".+"),
        File("home/state.json", remembered=".+"),
        File("home/google_accounts.json", left_out="old"),
        File(
            "home/oauth_creds.json",
            is_login=True,
            oauth=OAuth(
                Service("cloudcode-pa.googleapis.com", base_url="CODE_ASSIST_ENDPOINT"),
                "https://oauth2.googleapis.com/token",
                "access_token",
                "refresh_token",
                identity="id_token",
                expiry="expiry_date",
                scope="scope",
                more_hosts=("oauth2.googleapis.com",),
            ),
        ),
    ),
    services=(_GOOGLE,),
    in_the_project=(".gemini/settings.json",),
    history=(History.LISTED_IN_PROJECTS_JSON, "home/tmp"),
    resuming=Resuming("--resume latest", "--resume"),
    passed=r"GEMINI_(?!FORCE_ENCRYPTED).+|GOOGLE_(CLOUD_(PROJECT.*|LOCATION)|GE(MINI|NAI)_.+)|CODE_ASSIST_.+",
    variables={"GEMINI_SANDBOX": "false"},
    env_file="home/.env",
    reads_projects_env=True,
    leaving_the_keyring="unset GEMINI_FORCE_ENCRYPTED_FILE_STORAGE and ",
    idle=r"((play|www)\.googleapis\.com):443",
)

_PROVIDERS = {
    "anthropic": ("api.anthropic.com", "ANTHROPIC_API_KEY"),
    "openai": ("api.openai.com", "OPENAI_API_KEY"),
    "google": ("generativelanguage.googleapis.com", "GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
    "opencode": ("opencode.ai", "OPENCODE_API_KEY"),
    "openrouter": ("openrouter.ai", "OPENROUTER_API_KEY"),
    "deepseek": ("api.deepseek.com", "DEEPSEEK_API_KEY"),
    "groq": ("api.groq.com", "GROQ_API_KEY"),
    "mistral": ("api.mistral.ai", "MISTRAL_API_KEY"),
    "xai": ("api.x.ai", "XAI_API_KEY"),
}
_MOVED_BY = {"anthropic": "ANTHROPIC_BASE_URL", "openai": "OPENAI_BASE_URL"}
_OPENCODE = Profile(
    "opencode",
    "OpenCode",
    "opencode-ai",
    "opencode auth login",
    folders={
        "config": Folder("XDG_CONFIG_HOME", "~/.config", "opencode"),
        "data": Folder("XDG_DATA_HOME", "~/.local/share", "opencode"),
        "state": Folder("XDG_STATE_HOME", "~/.local/state", "opencode"),
    },
    shown=(
        *_in(
            "config",
            "AGENTS.md agent agents command commands mode modes plugin plugins skill skills themes tool "
            "tools node_modules package.json package-lock.json",
        ),
        *_in("~/.claude", "CLAUDE.md skills"),
        "~/.agents/skills",
    ),
    files=(
        *(
            File(path, providers=r"provider\.[^.]+", paths=r"instructions|skills\.paths")
            for path in _in("config", "config.json opencode.json opencode.jsonc tui.json tui.jsonc")
        ),
        File("state/model.json", remembered=".+"),
        File("state/kv.json", remembered=".+"),
        File(
            "data/auth.json",
            is_login=True,
            oauth=OAuth(_CHATGPT, _OPENAI_TOKENS, "openai.access", "openai.refresh", expiry="openai.expires"),
        ),
    ),
    services=tuple(
        Service(
            host,
            tuple(keys),
            _MOVED_BY.get(name, ""),
            rf"{name}\.key|provider\.{name}\.options\.apiKey",
            name,
        )
        for name, (host, *keys) in _PROVIDERS.items()
    ),
    in_the_project=("opencode.json", "opencode.jsonc"),
    history=None,  # one database holds every project's
    resuming=Resuming("--continue"),
    passed=r"OPENCODE_.+",
    variables={"OPENCODE_DISABLE_AUTOUPDATE": "1"},
    hosts=("models.opencode.ai",),
    idle=r"registry\.npmjs\.org:443|.*/\.git/opencode",
    free_host="opencode.ai",
)

PROFILES = {profile.name: profile for profile in (_CLAUDE, _CODEX, _GEMINI, _OPENCODE)}
