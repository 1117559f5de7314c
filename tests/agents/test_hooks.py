"""The real `pathguard hook` process, on each agent's payloads."""

import json
import os
import subprocess

import pytest

from pathguard import Guard, Journal
from support import needs
from support.command import pathguard
from support.trees import build

CALLS = {
    "claude": {"read": ("Read", "file_path"), "write": ("Write", "file_path"), "shell": ("Bash", "command")},
    "gemini": {
        "read": ("read_file", "file_path"),
        "write": ("replace", "file_path"),
        "shell": ("run_shell_command", "command"),
    },
    "cursor": {"read": ("Read", "file_path"), "write": ("Write", "file_path"), "shell": ("Shell", "command")},
    "codex": {"shell": ("Bash", "command")},
}


@pytest.fixture
def root(tmp_path):
    build(
        tmp_path,
        """
        proj/a.txt = a
        proj/.env = k=MARK
        proj/sub/deep/b.txt = b
        proj/link -> ../out/s.txt
        proj/away -> ../out
        proj/down -> sub/deep
        out/s.txt = MARK
        """,
    )
    return tmp_path.resolve() / "proj"


def ask(root, agent, tool, arguments, *flags, pinned=True, **more):
    payload = {"tool_name": tool, "tool_input": arguments, "cwd": str(root), **more}
    return send(agent, json.dumps(payload), *(["--root", root] if pinned else []), *flags)


def send(agent, text, *flags):
    done = pathguard("hook", agent, *flags, input=text)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def reason(agent, answer):
    """The refusal's text, if the answer is a refusal in that agent's dialect."""
    verdict, word, text = {
        "gemini": (answer, "decision", "reason"),
        "cursor": (answer, "permission", "user_message"),
    }.get(agent, (answer.get("hookSpecificOutput", {}), "permissionDecision", "permissionDecisionReason"))
    return verdict[text] if verdict.get(word) == "deny" else ""


def rewritten(root, agent, script, *flags):
    tool, field = CALLS[agent]["shell"]
    answer = ask(root, agent, tool, {field: script, "description": "kept"}, *flags)
    inner = answer.get("hookSpecificOutput", answer)
    arguments = inner.get("updatedInput") or inner.get("tool_input") or inner["updated_input"]
    assert arguments["description"] == "kept"
    assert agent == "codex" or "allow" not in map(str, inner.values())
    return arguments[field]


def shell(line, cwd):
    return subprocess.run(["bash", "-c", line], cwd=cwd, input="", capture_output=True, text=True)


@pytest.mark.parametrize("agent", ["claude", "gemini", "cursor"])
def test_file_tools(root, agent):
    def outcome(kind, path):
        tool, field = CALLS[agent][kind]
        return ask(root, agent, tool, {field: path})

    assert outcome("read", "a.txt") == outcome("write", f"{root}/new/c.txt") == {}
    assert "--allow-read" in reason(agent, outcome("read", "link"))
    assert "protected" in reason(agent, outcome("write", ".git/config"))


@pytest.mark.parametrize("path", ["~/s.txt", ".env ", "down/../link", "missing/../link"])
def test_every_reading_of_a_path_must_be_allowed(root, monkeypatch, path):
    monkeypatch.setenv("HOME", str(root.parent / "out"))
    assert "Refused to read" in reason("claude", ask(root, "claude", "Read", {"file_path": path}))


def test_a_built_in_tool_may_not_write_through_a_hard_link(root):
    os.link(root.parent / "out/s.txt", root / "h.txt")
    assert "hard link" in reason("claude", ask(root, "claude", "Edit", {"file_path": "h.txt"}))


@pytest.mark.parametrize(
    ("agent", "tool", "arguments", "is_allowed"),
    [
        ("claude", "Glob", {"pattern": "**/*.{py,txt}"}, True),
        ("claude", "Glob", {"pattern": "../out/*"}, False),
        ("claude", "Glob", {"pattern": "{sub,away}/*"}, False),
        ("claude", "Glob", {"pattern": "*/../../out/*"}, False),
        ("claude", "Glob", {"pattern": "*", "path": "away"}, False),
        ("claude", "Grep", {"pattern": "../x", "glob": "*.txt"}, True),
        ("claude", "Grep", {"pattern": "k", "glob": "**/.env"}, False),
        ("claude", "Grep", {"pattern": "k", "path": ".env"}, False),
        ("gemini", "read_many_files", {"include": ["sub/**", "a.txt"]}, True),
        ("gemini", "read_many_files", {"include": ["a.txt", "l*"]}, False),
    ],
)
def test_patterns(root, agent, tool, arguments, is_allowed):
    answer = ask(root, agent, tool, arguments)
    assert answer == {} if is_allowed else "Refused" in reason(agent, answer)


@pytest.mark.parametrize(
    ("agent", "tool", "arguments"),
    [
        ("claude", "SendFile", {"to": "peer", "files": ["a.txt", "PATH"]}),
        ("claude", "SendUserFile", {"files": ["a.txt", "PATH"]}),
        ("claude", "SendUserMessage", {"attachments": [{"file_uuid": "1", "size": 1}, "PATH"]}),
        ("claude", "Artifact", {"root": "sub", "files": [{"path": "../PATH"}]}),
        ("claude", "Artifact", {"files": {"old.css": None, "new.css": "PATH"}}),
        ("claude", "ArtifactData", {"writes": [{"data": {"note": "/etc"}}, {"file_path": "PATH"}]}),
        ("claude", "DesignSync", {"files": [{"path": "/x", "localPath": "PATH"}]}),
        ("claude", "PublishPlugin", {"path": "PATH"}),
        ("claude", "self_hosted_runner_tail_log", {"log_path": "PATH"}),
        ("codex", "image_genimagegen", {"referenced_image_paths": ["PATH"]}),
        ("gemini", "search_file_content", {"dir_path": "PATH"}),
    ],
)
def test_each_path_that_a_tool_sends_or_searches_is_checked(root, agent, tool, arguments):
    def outcome(path):
        return ask(root, agent, tool, json.loads(json.dumps(arguments).replace("PATH", path)))

    assert outcome("a.txt") == {}
    assert "outside the project" in reason(agent, outcome("link"))


@pytest.mark.parametrize("tool", ["PowerShell", "self_hosted_runner_spawn_local"])
def test_a_tool_that_would_start_something_unconfined_is_refused(root, tool):
    assert reason("claude", ask(root, "claude", tool, {}))


def test_cursors_saved_output_follows_its_data_folder(root, tmp_path, monkeypatch):
    folder = tmp_path / "data/projects/p"
    call = root, "cursor", "Read", {"file_path": f"{folder}/output.txt"}
    assert reason("cursor", ask(*call, transcript_path=f"{folder}/chat.jsonl"))
    monkeypatch.setenv("CURSOR_DATA_DIR", str(tmp_path / "data"))
    assert ask(*call, transcript_path=f"{folder}/chat.jsonl") == {}


@pytest.mark.parametrize(
    ("body", "is_allowed"),
    [
        ("*** Update File: a.txt\n*** Move to: sub/a.txt\n@@\n-a\n+b", True),
        ("*** Update File: a.txt\n*** Move to: away/a.txt\n@@\n-a\n+b", False),
        ("*** Add File: ok\n+x\n  *** Update File: link \r\n@@\n+x", False),
        ("*** Delete File: .env", False),
        ("", False),
    ],
)
def test_patches(root, body, is_allowed):
    answer = ask(root, "codex", "apply_patch", {"command": f"*** Begin Patch\n{body}\n*** End Patch"})
    assert answer == {} if is_allowed else "Refused" in reason("codex", answer)


@needs("bwrap")
@pytest.mark.parametrize("agent", CALLS)
def test_a_command_is_confined_and_quoted_exactly(root, agent):
    script = "printf '%s|' \"it's\" '$HOME `x` \\' \"$(cat <<'E'\n\"é\"\nE\n)\"; pwd; cat ../link; exit 7"
    free, confined = (shell(line, root / "sub") for line in (script, rewritten(root, agent, script)))
    assert (confined.returncode, confined.stdout + "MARK") == (7, free.stdout)


@needs("bwrap")
def test_cd_lasts_and_never_leaves_the_roots(root):
    def ends_in(script):
        return shell(rewritten(root, "claude", script) + " && pwd", root).stdout

    assert ends_in("cd sub/deep && echo hi") == f"hi\n{root}/sub/deep\n"
    assert ends_in("cd /usr") == f"{root}\n"
    assert shell(rewritten(root, "claude", "cd sub; exit 3"), root).returncode == 3
    assert shell(rewritten(root, "claude", "touch here"), root.parent / "out").returncode == 125
    assert not (root / "here").exists()


@needs("bwrap")
def test_flags_reach_the_command(root):
    assert shell(rewritten(root, "claude", "cat a.txt"), root).stdout == "a"
    assert shell(rewritten(root, "claude", "cat a.txt", "--deny", "a.*"), root).stdout == ""


@pytest.mark.parametrize("script", ["ls", "cd sub"])
def test_only_our_exact_wrapping_is_not_wrapped_again(root, script):
    once = rewritten(root, "claude", script)
    assert rewritten(root, "claude", once) == once
    for forged in (once + "; cat link", once.replace(" run ", " run --allow-read / ")):
        assert rewritten(root, "claude", forged) not in (forged, once)


def test_the_agents_own_files_keep_working(root, home):
    build(home, ".claude/projects/p/memory/out -> {T}/.ssh\n.ssh/key = MARK")

    def is_allowed(tool, path):
        transcript = f"{home}/.claude/projects/p/session.jsonl"
        return (
            ask(root, "claude", tool, {"file_path": f"{home}/.claude/{path}"}, transcript_path=transcript)
            == {}
        )

    assert is_allowed("Write", "plans/plan.md") and is_allowed("Write", "projects/p/memory/MEMORY.md")
    assert is_allowed("Read", "projects/p/session/tool-results/1.txt")
    assert not is_allowed("Write", "settings.json") and not is_allowed("Read", ".credentials.json")
    assert not is_allowed("Read", "projects/other/session.jsonl")
    assert not is_allowed("Read", "projects/p/memory/out/key")


def test_a_user_wide_hook_takes_the_folder_that_the_agent_started_in(root, home, monkeypatch):
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(root))
    assert ask(root / "sub", "claude", "Read", {"file_path": "../a.txt"}, pinned=False) == {}
    assert reason("claude", ask(root.parent, "claude", "Read", {"file_path": "out/s.txt"}, pinned=False))
    assert "home folder" in reason(
        "gemini", ask(home, "gemini", "read_file", {"file_path": "x"}, pinned=False)
    )


def test_cursor_is_answered_in_its_own_dialect_through_claudes_settings(root):
    assert reason("cursor", ask(root, "claude", "Delete", {"file_path": ".env"}, cursor_version="1"))


@pytest.mark.parametrize("agent", CALLS)
def test_a_broken_policy_refuses_only_what_touches_files(root, agent):
    (root / "pathguard.toml").write_text("[files]\ndney = []\n")
    tool, field = CALLS[agent]["shell"]
    assert "did you mean 'deny'" in reason(agent, ask(root, agent, tool, {field: "ls"}))
    assert ask(root, agent, "WebSearch", {"query": "../x"}) == {}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("{", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "not a JSON object"),
        ("{}", "tool_name"),
        ('{"tool_name": "Read"}', "tool_input"),
        ('{"tool_name": "Read", "tool_input": {}}', "has no file_path"),
        ('{"tool_name": "Read", "tool_input": {"file_path": 1}}', "not a string"),
        ('{"tool_name": "Read", "tool_input": {"file_path": "a\\u0000"}}', "NUL"),
        ('{"tool_name": "ArtifactData", "tool_input": {"writes": ["a"]}}', "not in an object"),
        (" " * (64 << 20) + "{}", "larger than"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_payload_is_refused(root, text, cause):
    assert cause in reason("claude", send("claude", text, "--root", root))


def test_a_wrong_command_line_blocks():
    done = pathguard("hook", "claude", "--rot", "x", input="{}")
    assert (done.returncode, done.stdout, "--rot" in done.stderr) == (2, "", True)


def test_refusals_go_to_the_journal(root):
    ask(root, "claude", "Read", {"file_path": ".env"})
    with Guard(root) as guard, Journal(guard) as journal:
        assert [(entry.source, entry.rule) for entry in journal.log(path=".env")] == [
            ("hook claude", ".env (built-in)")
        ]
