"""An agent's built-in edits reach the journal: the real hook before and after each, and the real rewind."""

import json
import subprocess

import pytest

from pathguard import Guard, Journal
from support.command import PATHGUARD, pathguard
from support.trees import build, snapshot

EVENTS = {
    "claude": ("PreToolUse", "PostToolUse"),
    "codex": ("PreToolUse", "PostToolUse"),
    "gemini": ("BeforeTool", "AfterTool"),
    "cursor": ("preToolUse", "postToolUse"),
}
WRITERS = {"claude": "Edit", "codex": "apply_patch", "gemini": "write_file", "cursor": "Write"}
each_agent = pytest.mark.parametrize("agent", EVENTS)


@pytest.fixture
def root(tmp_path):
    tree = """
        proj/a.txt = a
        proj/.env = k
        proj/sub/b.txt = b
        proj/link -> sub/b.txt
        lib/c.txt = c
        """
    return build(tmp_path.resolve(), tree) / "proj"


class Call:
    """One call of a tool. Between `before` and `after`, the test does what the tool would."""

    def __init__(self, root, agent, tool, arguments, *flags, **more):
        self._argv = ["hook", agent, "--root", root, *flags]
        self._events = EVENTS["cursor" if "cursor_version" in more else agent]
        self._payload = {"cwd": str(root), "tool_name": tool, "tool_input": arguments, **more}

    def send(self, event, **more):
        done = pathguard(*self._argv, input=json.dumps({"hook_event_name": event, **self._payload, **more}))
        assert done.returncode == 0, done.stderr
        return done

    def before(self):
        return self.send(self._events[0]).stdout.strip()

    def after(self, event=None, **more):
        """Its warnings. The answer itself is always the neutral one."""
        done = self.send(event or self._events[1], **more)
        assert done.stdout == "{}\n"
        return done.stderr

    def __enter__(self):
        assert self.before() == "{}"

    def __exit__(self, *_):
        assert self.after() == ""


def patch(root, body, *flags, **more):
    arguments = {"command": f"*** Begin Patch\n{body}\n*** End Patch"}
    return Call(root, "codex", "apply_patch", arguments, *flags, **more)


def write(root, agent, path, *flags, **more):
    if agent == "codex":
        return patch(root, f"*** Add File: {path}\n+x", *flags, **more)
    return Call(root, agent, WRITERS[agent], {"file_path": path}, *flags, **more)


def edits(root):
    with Guard(root) as guard, Journal(guard) as journal:
        return [entry.source for entry in journal.log() if entry.kind == "edit"]


def rewind(root, *flags):
    return pathguard("rewind", "--root", root, *flags)


def assert_rewinds_to(root, start, *flags):
    done = rewind(root, *flags)
    assert done.returncode == 0, done.stderr
    assert snapshot(root) == start


@each_agent
def test_edits_are_rewound(root, agent):
    start = snapshot(root)
    for path in ("a.txt", "new/deep/c.txt", "a.txt"):
        with write(root, agent, path):
            build(root, f"{path} = {len(edits(root))}")
    assert edits(root) == [f"{agent} {WRITERS[agent]}"] * 3
    assert_rewinds_to(root, start, "--since", "1h")


@each_agent
def test_the_users_later_edit_is_a_conflict(root, agent):
    start = snapshot(root)
    with write(root, agent, "a.txt"):
        build(root, "a.txt = the agent's")
    build(root, "a.txt = the user's")
    done = rewind(root)
    assert done.returncode != 0 and "a.txt" in done.stdout + done.stderr
    assert (root / "a.txt").read_text() == "the user's"
    assert_rewinds_to(root, start, "--force")


@each_agent
def test_a_refused_edit_is_not_expected(root, agent):
    assert "Refused" in write(root, agent, ".env").before()
    assert edits(root) == []


def test_a_patch_that_is_refused_in_part_is_not_expected(root):
    assert "Refused" in patch(root, "*** Delete File: a.txt\n*** Delete File: .env").before()
    assert edits(root) == []


@each_agent
def test_a_declined_edit_changes_nothing(root, agent):
    assert write(root, agent, "a.txt").before() == "{}"
    start = snapshot(root)
    rewind(root)
    assert snapshot(root) == start


@each_agent
def test_what_the_user_writes_after_declining_is_not_the_agents(root, agent):
    start = snapshot(root)
    assert write(root, agent, "a.txt").before() == "{}"
    build(root, "a.txt = the user's")
    with write(root, agent, "a.txt"):
        build(root, "a.txt = the agent's")
    rewind(root)
    assert snapshot(root) != start


@each_agent
def test_an_edit_whose_end_is_not_reported_needs_force(root, agent):
    start = snapshot(root)
    assert write(root, agent, "a.txt").before() == "{}"
    build(root, "a.txt = whose?")
    assert rewind(root).returncode != 0
    assert_rewinds_to(root, start, "--force")


@pytest.mark.parametrize(
    ("agent", "event"), [("claude", "PostToolUseFailure"), ("cursor", "postToolUseFailure")]
)
def test_an_edit_that_fails_halfway_is_rewound(root, agent, event):
    start, call = snapshot(root), write(root, agent, "a.txt")
    call.before()
    (root / "a.txt").write_text("")
    assert call.after(event, failure_type="error") == ""
    assert_rewinds_to(root, start)


def test_cursors_report_of_a_refusal_claims_no_change(root):
    call = write(root, "cursor", "a.txt")
    call.before()
    build(root, "a.txt = the user's")
    call.after("postToolUseFailure", failure_type="permission_denied")
    rewind(root)
    assert (root / "a.txt").read_text() == "the user's"


def test_a_write_changes_a_links_target_and_a_delete_the_link(root):
    start = snapshot(root)
    with write(root, "cursor", "link"):
        (root / "link").write_text("through")
    with Call(root, "claude", "Delete", {"file_path": "link"}, cursor_version="1"):
        (root / "link").unlink()
    assert edits(root) == ["cursor Write", "cursor Delete"]
    assert_rewinds_to(root, start, "--since", "1h")


def test_both_ends_of_a_move_and_not_a_moved_links_target(root):
    moves = {"a.txt": "new/a.txt", "link": "moved"}
    start = snapshot(root)
    with patch(root, "\n".join(f"*** Update File: {a}\n*** Move to: {b}\n@@\n+x" for a, b in moves.items())):
        for source, destination in moves.items():
            (root / source).unlink()
            build(root, f"{destination} = x")
    build(root, "sub/b.txt = the user's")
    assert_rewinds_to(root, start | {"sub/b.txt": snapshot(root)["sub/b.txt"]})


def test_a_link_that_a_patch_replaces_with_a_file(root):
    start = snapshot(root)
    with patch(root, "*** Delete File: link\n*** Add File: link\n+x"):
        (root / "link").unlink()
        build(root, "link = x")
    build(root, "sub/b.txt = the user's")
    assert_rewinds_to(root, start | {"sub/b.txt": snapshot(root)["sub/b.txt"]})


@pytest.mark.parametrize("taken", ["@a%20b", "a b"])
def test_whichever_reading_of_a_path_the_tool_takes(root, taken):
    start = snapshot(root)
    with write(root, "gemini", "@a%20b"):
        (root / taken).write_text("x")
    assert_rewinds_to(root, start)


@pytest.mark.parametrize("path", ["a.txt/below", "sub", "new/", "é\udcff"], ids=ascii)
def test_an_edit_that_the_tool_may_fail_at_is_left_to_the_tool(root, path):
    start = snapshot(root)
    with write(root, "claude", path):
        pass
    rewind(root)
    assert snapshot(root) == start


def test_two_hooks_for_one_edit(root):
    """A project's and the user's, or Cursor's own and the one in Claude Code's settings."""
    start = snapshot(root)
    for path in ("a.txt", "new/c.txt"):
        with write(root, "cursor", path), write(root, "claude", path, cursor_version="1"):
            build(root, f"{path} = changed")
    assert_rewinds_to(root, start, "--since", "1h")


def test_an_edit_in_another_root(root):
    flags = ["--allow-write", root.parent / "lib"]
    with write(root, "claude", "../lib/c.txt", *flags):
        build(root, "../lib/c.txt = changed")
    assert rewind(root, *flags).returncode == 0
    assert (root.parent / "lib/c.txt").read_text() == "c"


def test_what_is_not_journaled(root, home):
    for call in (
        write(root, "claude", "a.txt", "--no-journal"),
        write(root, "claude", f"{home}/.claude/plans/plan.md"),
        write(root, "codex", "a.txt", review_only=True),
        write(root, "codex", "a.txt", tool_target_is_remote=True),
        Call(root, "claude", "Artifact", {"out_dir": "new"}),
        Call(root, "claude", "Read", {"file_path": "a.txt"}),
    ):
        assert call.before() == "{}"
        assert edits(root) == []
        assert call.after() == ""
    assert "Refused to write" in Call(root, "claude", "Artifact", {"out_dir": ".git/hooks"}).before()


@each_agent
def test_a_broken_journal_refuses_before_an_edit_and_warns_after(root, home, agent):
    edits(root)
    (database,) = home.rglob("journal.sqlite")
    database.unlink()
    database.mkdir()
    call = write(root, agent, "a.txt")
    answer = call.before()
    assert '"deny"' in answer and "the journal cannot record it" in answer and "--no-journal" in answer
    assert "not recorded" in call.after()
    with write(root, agent, "a.txt", "--no-journal"):
        pass


@each_agent
def test_nothing_is_refused_or_rewritten_after_a_call(root, agent):
    assert write(root, agent, ".env").after() == write(root, agent, "../lib/c.txt").after() == ""
    for shell in ("Bash", "Shell", "run_shell_command"):
        assert Call(root, agent, shell, {"command": "ls"}).after() == ""
    call = write(root, agent, "a.txt")
    assert "tool_input" in call.after(tool_input=None) and "tool_name" in call.after(tool_name=None)
    (root / "pathguard.toml").write_text("[")
    assert "not recorded" in call.after()


def test_a_payload_that_is_too_large_is_refused_only_before_a_call(root):
    filler = "x" * (64 << 20)
    assert "too large" in write(root, "gemini", "a.txt").after(tool_response=filler)
    arguments = {"hook_event_name": "AfterTool", "file_path": "a.txt", "content": filler}
    assert "larger than" in Call(root, "gemini", "write_file", arguments).before()


@pytest.mark.parametrize(("tool", "field"), [("Read", "file_path"), ("Bash", "command")])
def test_other_calls_do_not_load_the_journal(root, tool, field):
    argv = [PATHGUARD[0], "-X", "importtime", *PATHGUARD[1:], "hook", "claude", "--root", root]
    payload = json.dumps({"tool_name": tool, "tool_input": {field: "a.txt"}})
    imported = subprocess.run(argv, input=payload, capture_output=True, text=True, check=True).stderr
    assert "pathguard.guard.gate" in imported and "pathguard.journal" not in imported
