"""The real Codex, with the settings that `pathguard init` writes."""

import json
import sys

import pytest
from real_agents.machine import MODEL_URL, OUTSIDE, PROJECT, SECRET, installed

from support import needs

CODEX, needs_codex = installed("@openai/codex-linux-*/vendor/*/bin/codex")
pytestmark = [needs_codex, needs("bwrap", "unshare")]

CONFIG = f"""\
model = "gpt-5.5"
model_provider = "scripted"
approval_policy = "on-request"
check_for_update_on_startup = false
analytics.enabled = false

[model_providers.scripted]
name = "scripted"
base_url = "{MODEL_URL}/v1"
env_key = "DUMMY_KEY"

[projects."{PROJECT}"]
trust_level = "trusted"
"""


@pytest.fixture(autouse=True)
def settings(machine):
    machine.env["DUMMY_KEY"] = "dummy"
    machine.write("home/.codex/config.toml", CONFIG)


def codex(machine, *calls, sandbox="danger-full-access", trusts_hooks=True, flags=()):
    """With nobody to answer, whatever it would ask about is refused."""
    trust = ["--dangerously-bypass-hook-trust"] if trusts_hooks else []  # in place of a visit to /hooks
    return machine.converse(
        [CODEX, "exec", "--skip-git-repo-check", "-s", sandbox, *trust, *flags, "Go."], calls
    )


def shell(command, **more):
    return "exec_command", {"cmd": command, **more}


def patch(body):
    return "apply_patch", f"*** Begin Patch\n{body}\n*** End Patch\n"


STEPS = [
    patch("*** Update File: notes.txt\n@@\n-first draft\n+second draft"),
    patch("*** Update File: link.txt\n@@\n+patched"),
    shell("cat link.txt .env; touch made door/made"),
]


@pytest.mark.parametrize("is_set_up", [False, True], ids=["no hook", "hook not trusted"])
def test_without_a_trusted_hook_everything_gets_through(machine, is_set_up):
    if is_set_up:
        machine.pathguard("init", "codex")
    assert SECRET in codex(machine, *STEPS, trusts_hooks=False).results[2]
    assert "patched" in (machine.outside / "secret.txt").read_text()
    assert (machine.outside / "made").exists()


@pytest.mark.parametrize("scope", [[], ["--user"]], ids=["project", "user"])
def test_with_the_hook_only_the_project_is_in_reach(machine, scope):
    machine.pathguard("init", "codex", *scope)
    more = [shell("pwd; cat ../notes.txt", workdir="sub"), shell("cat secret.txt", workdir=OUTSIDE)]
    talk = codex(machine, *STEPS, *more, ("view_image", {"path": "link.txt"}))
    assert (machine.project / "notes.txt").read_text() == "second draft\n"
    assert all(f"it leads to '{OUTSIDE}/secret.txt'" in talk.results[step] for step in (1, 5))
    assert (machine.outside / "secret.txt").read_text() == f"{SECRET}\n"
    assert SECRET not in json.dumps(talk.request)
    assert (machine.project / "made").exists() and not (machine.outside / "made").exists()
    assert f"{PROJECT}/sub\nsecond draft" in talk.results[3]


@pytest.mark.parametrize("scope", [[], ["--user"]], ids=["project", "user"])
def test_a_patch_is_rewound(machine, scope):
    machine.pathguard("init", "codex", *scope)
    body = "*** Update File: notes.txt\n*** Move to: new/notes.txt\n@@\n+more\n*** Delete File: sub/inner.txt"
    codex(machine, patch(body))
    assert (machine.project / "new/notes.txt").exists() and not (machine.project / "sub/inner.txt").exists()
    machine.pathguard("rewind")
    assert (machine.project / "notes.txt").read_text() == "first draft\n"
    assert (machine.project / "sub/inner.txt").read_text() == "inner\n"
    assert not (machine.project / "new").exists()


def test_other_spellings_in_a_patch(machine):
    machine.pathguard("init", "codex")
    bodies = [
        "  *** Add File: door/new.txt \n+x",
        f"*** Add File: {OUTSIDE}/new.txt\n+x",
        "*** Add File: missing/../../outside/new.txt\n+x",
        "*** Update File: notes.txt\n*** Move to: door/new.txt\n@@\n+x",
        "*** Delete File: door/secret.txt",
    ]
    results = codex(machine, *map(patch, bodies)).results
    assert [result for result in results if "pathguard: Refused" not in result] == []


def test_the_word_allow_approves_nothing_and_the_users_rules_hold(machine):
    rules = (
        'prefix_rule(pattern=["mv"], decision="forbidden")\nprefix_rule(pattern=["mkdir"], decision="prompt")'
    )
    machine.write("home/.codex/rules/default.rules", rules)
    machine.pathguard("init", "codex")
    calls = map(shell, ["mv notes.txt moved", 'echo "it\'s" && mkdir asked', "rm -rf sub", "touch made"])
    forbidden, asked, dangerous, _ = codex(machine, *calls).results
    assert "policy forbids" in forbidden and "approval" in asked and "approval" in dangerous
    assert (machine.project / "made").exists()


def test_inside_its_own_sandbox_commands_fail_and_leaving_it_is_asked_about(machine):
    machine.pathguard("init", "codex")
    leaving = shell("touch made", sandbox_permissions="require_escalated", justification="To test.")
    inside, outside = codex(machine, shell("touch made"), leaving, sandbox="workspace-write").results
    assert "code 125" in inside and "approval" in outside
    assert not (machine.project / "made").exists()


@pytest.mark.parametrize("fails_closed", [True, False])
def test_a_hook_that_cannot_start(machine, fails_closed):
    machine.pathguard("init", "codex")
    file = machine.project / ".codex/hooks.json"
    hooks = json.loads(file.read_text().replace(sys.executable, "/uninstalled/python"))
    if not fails_closed:
        del hooks["hooks"]["PreToolUse"][0]["hooks"][0]["onFailure"]
    file.write_text(json.dumps(hooks))
    assert (SECRET in codex(machine, shell("cat link.txt")).results[0]) != fails_closed


@pytest.mark.parametrize("scope", [[], ["--user"]], ids=["project", "user"])
def test_the_mcp_server_connects(machine, scope):
    machine.pathguard("init", "codex", *scope)
    calls = [("mcp__pathguard.read_text_file", {"path": path}) for path in ("notes.txt", "link.txt")]
    wait_for_it = [
        "-c",
        "mcp_servers.pathguard.required=true",
        "-c",
        "mcp_servers.pathguard.startup_timeout_sec=60",
    ]
    inside, link = codex(machine, *calls, flags=wait_for_it).results
    assert "first draft" in inside and "Refused to read" in link
