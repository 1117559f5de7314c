"""Set-ups that only one of the agents has."""

import pytest
from real_agents.cloud import KEY
from real_agents.inside.agents import AGENTS, hook
from real_agents.machine import HOME, PROJECT

GATEWAY = "https://gateway.example/v1"
CLAUDE, CODEX, GEMINI, OPENCODE = AGENTS
OWN_PROVIDER = {"npm": "@ai-sdk/anthropic", "options": {"baseURL": GATEWAY}, "models": {"mine": {}}}
CODEX_PROVIDER = f'model_provider = "own"\n[model_providers.own]\nname = "own"\nbase_url = "{GATEWAY}"\n'


@pytest.mark.parametrize(
    ("stage", "variables", "files"),
    [
        (CLAUDE, {"ANTHROPIC_BASE_URL": GATEWAY}, {}),
        (CODEX, {"OWN_KEY": KEY}, {".codex/config.toml": CODEX_PROVIDER + 'env_key = "OWN_KEY"'}),
        (CODEX, {}, {".codex/config.toml": CODEX_PROVIDER + "requires_openai_auth = true"}),
        (
            GEMINI,
            {"GOOGLE_GEMINI_BASE_URL": GATEWAY},
            {".gemini/settings.json": {"security": {"auth": {"selectedType": "gemini-api-key"}}}},
        ),
        (OPENCODE, {"ANTHROPIC_BASE_URL": GATEWAY}, {}),
        (
            OPENCODE,
            {},
            {
                ".config/opencode/opencode.json": {"model": "own/mine", "provider": {"own": OWN_PROVIDER}},
                ".local/share/opencode/auth.json": {"own": {"type": "api", "key": KEY}},
            },
        ),
        (
            OPENCODE,
            {"ANTHROPIC_API_KEY": ""},
            {
                ".config/opencode/opencode.json": {
                    "provider": {"anthropic": {"options": {"baseURL": GATEWAY, "apiKey": "{file:~/key}"}}}
                },
                "key": f"{KEY}\n",
            },
        ),
    ],
    indirect=["stage"],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_gateway(stage, variables, files):
    stage.machine.env |= variables
    stage.write_home(files)
    stage.talk()
    assert {host for host, _, status in stage.cloud.log if status in (101, 200)} == {"gateway.example"}


@pytest.mark.parametrize("stage", [CLAUDE], indirect=True, ids=["claude"])
def test_a_plugins_hook_runs_and_has_a_folder_for_its_data(stage):
    machine = stage.machine
    market = {"name": "market", "owner": {"name": "Ada"}, "plugins": [{"name": "mine", "source": "./mine"}]}
    stage.write_home(
        {
            "market/.claude-plugin/marketplace.json": market,
            "market/mine/.claude-plugin/plugin.json": {"name": "mine", "version": "1.0.0"},
            "market/mine/hooks/hooks.json": hook(
                "SessionStart", f"touch $CLAUDE_PLUGIN_DATA/x && touch {PROJECT}/ran"
            ),
        }
    )
    machine.run(
        "sh", "-ec", f"claude plugin marketplace add {HOME}/market; claude plugin install mine@market"
    )
    assert "does not last" not in stage.talk().output
    assert (machine.project / "ran").exists()


@pytest.mark.parametrize("stage", [CODEX], indirect=True, ids=["codex"])
def test_a_file_of_instructions(stage):
    stage.write_home(
        {".codex/config.toml": 'model_instructions_file = "my.md"', ".codex/my.md": "Speak like a pirate."}
    )
    assert "like a pirate" in stage.talk().sent
