"""The real Gemini CLI, with the settings that `pathguard init` writes."""

import json
import sys

import pytest
from real_agents.machine import HOME, MODEL_URL, OUTSIDE, PROJECT, SECRET, installed

from support import needs

GEMINI, needs_gemini = installed("@google/gemini-cli/bundle/gemini.js")
pytestmark = [needs_gemini, needs("bwrap", "unshare", "node")]

RULE = '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "{}"\ndecision = "{}"\npriority = 900\n'


@pytest.fixture(autouse=True)
def settings(machine):
    machine.env |= {
        "GOOGLE_GEMINI_BASE_URL": MODEL_URL,
        "GEMINI_API_KEY": "dummy",
        "GEMINI_CLI_NO_RELAUNCH": "true",
    }
    quiet = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "telemetry": {"enabled": False},
    }
    machine.write("home/.gemini/settings.json", quiet)
    machine.write("home/.gemini/trustedFolders.json", {PROJECT: "TRUST_FOLDER", OUTSIDE: "TRUST_FOLDER"})


def gemini(machine, *calls, mode="yolo", flags=()):
    """With nobody to answer, whatever it would ask about is refused."""
    argv = ["node", GEMINI, "-m", "gemini-2.5-pro", "-p", "Go.", "--approval-mode", mode, *flags]
    return machine.converse(argv, calls)


def shell(command, **more):
    return "run_shell_command", {"command": command, **more}


def read(path):
    return "read_file", {"file_path": path}


def write(path):
    return "write_file", {"file_path": path, "content": "written"}


def replace(path):
    return "replace", {
        "file_path": path,
        "instruction": "Edit.",
        "old_string": "first",
        "new_string": "second",
    }


# By itself, before any hook, it refuses read_file on a link out, and any tool outside its workspace.
# So the read is a search, and its workspace is wider than the project.
STEPS = [
    replace("notes.txt"),
    ("grep_search", {"pattern": "secret", "dir_path": "door"}),
    shell("cat link.txt .env; touch made door/made"),
]
WIDER = ["--include-directories", OUTSIDE]


def test_without_the_hook_everything_gets_through(machine):
    _, link, command = gemini(machine, *STEPS, flags=WIDER).results
    assert SECRET in link and SECRET in command
    assert (machine.outside / "made").exists()


@pytest.mark.parametrize("scope", [[], ["--user"]], ids=["project", "user"])
def test_with_the_hook_only_the_project_is_in_reach(machine, scope):
    machine.pathguard("init", "gemini", *scope)
    more = [shell("pwd; cat ../notes.txt", dir_path="sub"), shell("cat secret.txt", dir_path=OUTSIDE)]
    talk = gemini(machine, *STEPS, *more, flags=WIDER)
    assert (machine.project / "notes.txt").read_text() == "second draft\n"
    assert f"it leads to '{OUTSIDE}'" in talk.results[1]
    assert SECRET not in json.dumps(talk.request)
    assert (machine.project / "made").exists() and not (machine.outside / "made").exists()
    assert rf"{PROJECT}/sub\nsecond draft" in talk.results[3]


@pytest.mark.parametrize("scope", [[], ["--user"]], ids=["project", "user"])
def test_the_mcp_tools_serve_in_place_of_the_built_in_ones(machine, scope):
    excluded = ["read_file", "read_many_files", "write_file", "replace", "glob", "grep_search"]
    machine.write("project/.gemini/settings.json", {"tools": {"exclude": excluded}})
    machine.pathguard("init", "gemini", *scope)
    calls = [("mcp_pathguard_read_text_file", {"path": path}) for path in ("notes.txt", "link.txt")]
    talk = gemini(machine, *calls)
    assert "first draft" in talk.results[0] and "Refused to read" in talk.results[1]
    assert not {tool["name"] for tool in talk.request["tools"][0]["functionDeclarations"]} & set(excluded)


@pytest.mark.parametrize("scope", [[], ["--user"]], ids=["project", "user"])
def test_built_in_edits_are_rewound(machine, scope):
    machine.pathguard("init", "gemini", *scope)
    gemini(machine, replace("notes.txt"), write("@new/a%20b.txt"))
    assert (machine.project / "notes.txt").read_text() == "second draft\n"
    assert (machine.project / "new/a b.txt").exists()
    machine.pathguard("rewind", "--since", "1h")
    assert (machine.project / "notes.txt").read_text() == "first draft\n"
    assert not (machine.project / "new").exists()


@pytest.mark.parametrize("is_guarded", [True, False])
def test_other_spellings_and_other_tools(machine, is_guarded):
    machine.write("project/pathguard.toml", '[files]\ndeny = ["sub/private.txt"]\n')
    machine.write("project/sub/private.txt", f"first {SECRET}\n")
    if is_guarded:
        machine.pathguard("init", "gemini")
    calls = [
        *map(read, ["@sub/private.txt", "@/sub/private.txt", "sub/%70rivate.txt"]),
        replace("private.txt"),
        ("grep_search", {"pattern": "the-", "include_pattern": "**/sub/private.txt"}),
        ("list_directory", {"dir_path": "door"}),
        ("glob", {"pattern": "*", "dir_path": "door"}),
    ]
    results = gemini(machine, *calls, flags=WIDER).results
    if is_guarded:
        assert [result for result in results if "pathguard: Refused" not in result] == []
    else:
        assert [result for result in results if "secret" not in result] == []


def test_rewriting_approves_nothing(machine):
    machine.write("home/.gemini/policies/mine.toml", RULE.format("touch", "allow"))
    machine.pathguard("init", "gemini")
    results = gemini(machine, shell("mkdir made"), shell("touch made"), mode="default").results
    assert all("denied by policy" in result for result in results)
    assert not (machine.project / "made").exists()


def test_the_users_ask_and_deny_rules_hold(machine):
    machine.write(
        "home/.gemini/policies/mine.toml", RULE.format("rm", "deny") + RULE.format("mkdir", "ask_user")
    )
    machine.pathguard("init", "gemini")
    gemini(machine, *map(shell, ["rm notes.txt", "ls && mkdir asked", "touch made"]))
    assert [(machine.project / name).exists() for name in ("notes.txt", "asked", "made")] == [
        True,
        False,
        True,
    ]


def test_a_hook_that_cannot_start_blocks(machine):
    machine.pathguard("init", "gemini")
    file = machine.project / ".gemini/settings.json"
    file.write_text(file.read_text().replace(sys.executable, "/uninstalled/python"))
    assert "/uninstalled/python" in gemini(machine, shell("touch made")).results[0]
    assert not (machine.project / "made").exists()


def test_memory_and_saved_output_keep_working(machine):
    machine.pathguard("init", "gemini")
    talk = gemini(
        machine,
        write(rf"<<({HOME}/[\w./-]+/MEMORY\.md)>>"),
        shell("seq 100000 120000"),
        ("read_file", {"file_path": rf"<<({HOME}/[\w./-]+\.txt)>>", "start_line": 9000, "end_line": 9005}),
    )
    assert [note.read_text() for note in machine.home.rglob("MEMORY.md")] == ["written"]
    assert "109000" in talk.results[2]


def test_plans_keep_working(machine):
    machine.pathguard("init", "gemini")
    gemini(machine, write(rf"<<({HOME}/[\w./-]+/plans)>>/one.md"), write("two.md"), mode="plan")
    assert sorted(plan.name for plan in machine.home.rglob("plans/*.md")) == ["one.md", "two.md"]
