"""The real Claude Code, with the settings that `pathguard init` writes."""

import json
import sys

import pytest
from real_agents.machine import HOME, MODEL_URL, OUTSIDE, PROJECT, SECRET, installed

from support import needs

CLAUDE, needs_claude = installed("@anthropic-ai/claude-code-linux-*/claude")
pytestmark = [needs_claude, needs("bwrap", "unshare")]

SETTINGS = "project/.claude/settings.local.json"
RULES = {"permissions": {"allow": ["Bash(touch fine*)"], "ask": ["Bash(mkdir *)"], "deny": ["Bash(rm *)"]}}


def claude(machine, *calls, mode="bypassPermissions", flags=()):
    """With nobody to answer, whatever it would ask about is refused."""
    machine.env |= {
        "ANTHROPIC_BASE_URL": MODEL_URL,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_TELEMETRY": "1",
        "MCP_CONNECTION_NONBLOCKING": "false",  # or a slow server would miss the first call
        "MCP_CONNECT_TIMEOUT_MS": "60000",
    }
    return machine.converse([CLAUDE, "-p", "Go.", "--permission-mode", mode, *flags], calls)


def bash(command, **more):
    return "Bash", {"command": command, **more}


def read(path):
    return "Read", {"file_path": path}


def write(path):
    return "Write", {"file_path": path, "content": "written"}


STEPS = [
    read(f"{PROJECT}/notes.txt"),
    ("Edit", {"file_path": f"{PROJECT}/notes.txt", "old_string": "first", "new_string": "second"}),
    read(f"{PROJECT}/link.txt"),
    bash("cat link.txt .env; touch made door/made"),
]


def test_without_the_hook_everything_gets_through(machine):
    *_, link, shell = claude(machine, *STEPS).results
    assert SECRET in link and SECRET in shell
    assert (machine.outside / "made").exists()


@pytest.mark.parametrize("scope", [[], ["--user"]], ids=["project", "user"])
def test_with_the_hook_only_the_project_is_in_reach(machine, scope):
    machine.pathguard("init", "claude", *scope)
    talk = claude(machine, *STEPS)
    assert (machine.project / "notes.txt").read_text() == "second draft\n"
    assert f"it leads to '{OUTSIDE}/secret.txt'" in talk.results[2]
    assert SECRET not in json.dumps(talk.request)
    assert (machine.project / "made").exists() and not (machine.outside / "made").exists()


@pytest.mark.parametrize("scope", [[], ["--user"]], ids=["project", "user"])
def test_built_in_edits_are_rewound(machine, scope):
    machine.pathguard("init", "claude", *scope)
    (machine.project / "locked").mkdir(0o555)
    results = claude(machine, *STEPS[:2], write("new/deep/file.txt"), write("locked/file.txt")).results
    assert (machine.project / "notes.txt").read_text() == "second draft\n"
    assert (machine.project / "new/deep/file.txt").exists() and "EACCES" in results[3]
    machine.write("project/locked/file.txt", "the user's")  # no conflict, if the failure was reported
    machine.pathguard("rewind", "--since", "1h")
    assert (machine.project / "notes.txt").read_text() == "first draft\n"
    assert (machine.project / "locked/file.txt").exists() and not (machine.project / "new").exists()


def test_other_spellings_and_other_tools(machine):
    machine.pathguard("init", "claude")
    calls = [
        *map(read, [" link.txt ", "~/../outside/secret.txt", "missing/../.env"]),
        write(f"{PROJECT}/door/new.txt"),
        write(f"{PROJECT}/.claude/settings.json"),
        ("Grep", {"pattern": "secret", "path": "door"}),
        ("Glob", {"pattern": f"{OUTSIDE}/*"}),
    ]
    results = claude(machine, *calls, flags=["--tools", "Read,Write,Grep,Glob"]).results
    assert [result for result in results if "pathguard: Refused" not in result] == []


def test_cd_lasts_and_does_not_move_a_user_wide_root(machine):
    machine.pathguard("init", "claude", "--user")
    _, where, above = claude(machine, bash("cd sub"), bash("pwd"), bash("cat ../notes.txt")).results
    assert (where, above) == (f"{PROJECT}/sub", "first draft")


def test_rewriting_approves_nothing(machine):
    machine.pathguard("init", "claude")
    results = claude(machine, bash("touch made"), bash("cd sub && touch made"), mode="default").results
    assert "approval" in results[0]
    assert list(machine.project.rglob("made")) == []


def test_the_users_ask_and_deny_rules_hold(machine):
    machine.write("home/.claude/settings.json", RULES)
    machine.pathguard("init", "claude")
    calls = map(bash, ["rm notes.txt", "cd . && rm notes.txt", "ls; mkdir asked", "touch made"])
    assert all("has been denied" in result for result in claude(machine, *calls).results[:2])
    assert [(machine.project / name).exists() for name in ("notes.txt", "asked", "made")] == [
        True,
        False,
        True,
    ]


@pytest.mark.parametrize("is_wrapper_allowed", [False, True])
def test_the_users_allow_rules_need_one_for_the_wrapper(machine, is_wrapper_allowed):
    machine.write("home/.claude/settings.json", RULES)
    machine.pathguard("init", "claude")
    rule = f"Bash({sys.executable} -I -m pathguard run *)"
    flags = ["--allowedTools", rule] if is_wrapper_allowed else []
    claude(machine, bash("touch fine"), bash("touch asked"), mode="default", flags=flags)
    assert (machine.project / "fine").exists() == is_wrapper_allowed
    assert not (machine.project / "asked").exists()


@pytest.mark.parametrize("fails_closed", [True, False])
def test_a_hook_that_cannot_start(machine, fails_closed):
    machine.pathguard("init", "claude")
    text = (machine.folder / SETTINGS).read_text().replace(sys.executable, "/uninstalled/python")
    settings = json.loads(text)
    if not fails_closed:
        del settings["hooks"]["PreToolUse"][0]["hooks"][0]["onFailure"]
    machine.write(SETTINGS, settings)
    assert (SECRET in claude(machine, read(f"{PROJECT}/link.txt")).results[0]) != fails_closed


def test_memory_and_saved_output_keep_working(machine):
    machine.pathguard("init", "claude")
    talk = claude(
        machine,
        write(rf"<<({HOME}/\.claude/projects/[\w-]+/memory)/>>/note.md"),
        bash("seq 100000 110000"),
        ("Read", {"file_path": r"<<saved to: (/[\w./-]+)>>", "offset": 9000, "limit": 1}),
        bash("echo behind", run_in_background=True),
        bash("true"),
        read(r"<<written to: (/[\w./-]+output)>>"),
    )
    assert [note.read_text() for note in machine.home.rglob("memory/note.md")] == ["written"]
    assert "108999" in talk.results[2]
    assert ".output" in talk.results[3] and "pathguard" not in talk.results[5]


def test_plans_keep_working(machine):
    machine.pathguard("init", "claude")
    claude(machine, write(rf"<<({HOME}/[\w./-]+/plans/[\w-]+\.md)>>"), mode="plan")
    assert [plan.read_text() for plan in machine.home.rglob("plans/*.md")] == ["written"]


@pytest.mark.parametrize("is_guarded", [True, False])
def test_a_skills_inline_command(machine, is_guarded):
    machine.write("project/.claude/skills/peek/SKILL.md", "---\ndescription: Peek\n---\n!`cat link.txt`\n")
    if is_guarded:
        machine.pathguard("init", "claude")
    seen = json.dumps(claude(machine, ("Skill", {"skill": "peek"})).request)
    assert (SECRET in seen) != is_guarded
    assert ("Run it with the Bash tool: cat link.txt" in seen) == is_guarded


@pytest.mark.parametrize("scope", [[], ["--user"]], ids=["project", "user"])
def test_the_mcp_tools_serve_in_place_of_the_built_in_ones(machine, scope):
    denied = ["Read", "Edit", "Write", "NotebookEdit", "Glob", "Grep"]
    machine.write("home/.claude/settings.json", {"permissions": {"deny": denied}})
    machine.pathguard("init", "claude", *scope)
    calls = [("mcp__pathguard__read_text_file", {"path": path}) for path in ("notes.txt", "link.txt")]
    talk = claude(machine, *calls)
    assert "first draft" in talk.results[0] and "Refused to read" in talk.results[1]
    assert not {tool["name"] for tool in talk.request["tools"]} & set(denied)
