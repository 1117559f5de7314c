import asyncio

import pytest
from agents import Agent, ApplyPatchOperation, ApplyPatchTool, RunConfig, Runner, ShellTool
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseApplyPatchToolCall, ResponseFunctionShellToolCall

from pathguard import Tools
from pathguard.agents.openai_agents import function_tools, patch_editor, shell_executor
from support.project import edits
from support.trees import snapshot


def replies(tools, *items):
    """Run a loop in which the model makes each call in turn, and return the answers that it was sent."""
    model = ScriptedModel([*([item] for item in items), [assistant_message("done")]])
    run = Runner.run(
        Agent("coder", model=model, tools=tools), "go", run_config=RunConfig(tracing_disabled=True)
    )
    assert asyncio.run(run).final_output == "done"
    return [item for item in model.calls[-1].input if item.get("type", "").endswith("_output")]


def patch_call(name, **operation):
    return ResponseApplyPatchToolCall(
        id=name, call_id=name, type="apply_patch_call", status="completed", operation=operation
    )


def shell_call(name, **action):
    return ResponseFunctionShellToolCall(
        id=name, call_id=name, type="shell_call", status="completed", action=action
    )


def test_a_refusal_from_a_function_tool_reaches_the_model_and_the_loop_goes_on(scene):
    refused, broken, listed, _, image = replies(
        function_tools(scene.tools),
        function_call("read_text_file", {"path": "link.txt"}, call_id="a"),
        function_call("read_text_file", "{", call_id="b"),
        function_call("read_text_file", "[]", call_id="c"),
        function_call("edit_file", {"path": "crlf.txt", "edits": edits("two", "2")}, call_id="d"),
        function_call("read_media_file", {"path": "dot.png"}, call_id="e"),
    )
    assert refused["output"].startswith("Access denied")
    assert "JSON" in broken["output"] and "must be an object" in listed["output"]
    assert image["output"][1]["image_url"].startswith("data:image/png;base64,")
    scene.check_edit_and_undo()


def test_a_refusal_from_the_editor_reaches_the_model_and_the_loop_goes_on(scene):
    answers = replies(
        [ApplyPatchTool(patch_editor(scene.tools)), *function_tools(scene.tools)],
        patch_call("a", type="update_file", path="link.txt", diff="-MA\n+x\n"),
        patch_call("b", type="create_file", path="d/new.txt", diff="+new\n"),
        patch_call("c", type="delete_file", path="dot.png"),
        patch_call("d", type="update_file", path="crlf.txt", diff="@@\n one\n-two\n+2\n"),
    )
    assert [answer["status"] for answer in answers] == ["failed"] + ["completed"] * 3
    assert answers[0]["output"].startswith("Access denied")
    assert (scene.root / "d/new.txt").read_text() == "new\n"
    assert not (scene.root / "dot.png").exists()
    scene.check_edit_and_undo()


def test_the_patch_function_works_beside_the_editor(scene):
    patch = "*** Begin Patch\n*** Update File: crlf.txt\n-two\n+2\n*** End Patch"
    tools = [ApplyPatchTool(patch_editor(scene.tools)), *function_tools(scene.tools)]
    replies(tools, function_call("apply_patch", {"patch": patch}, call_id="a"))
    scene.check_edit_and_undo()


def test_an_update_can_move(scene):
    operation = ApplyPatchOperation("update_file", "crlf.txt", "-two\n+2", move_to="a\nb")
    assert asyncio.run(patch_editor(scene.tools).update_file(operation)).status == "completed"
    assert (scene.root / "a\nb").read_bytes() == b"one\r\n2\r\n\xff"


@pytest.mark.parametrize(
    "diff", ["-two\n+2\n*** Delete File: dot.png", "*** Move to: x\n-two\n+2", "?", None]
)
def test_a_diff_that_is_malformed_or_names_another_file_changes_nothing(scene, diff):
    before = snapshot(scene.top)
    operation = ApplyPatchOperation("update_file", "crlf.txt", diff)
    assert asyncio.run(patch_editor(scene.tools).update_file(operation)).status == "failed"
    assert snapshot(scene.top) == before


def test_a_refusal_from_the_shell_reaches_the_model_and_the_loop_goes_on(scene):
    first, second = replies(
        [ShellTool(shell_executor(scene.tools))],
        shell_call("a", commands=["cat link.txt", "seq 100000", "nul\0"]),
        shell_call("b", commands=["sleep 600"], timeout_ms=200),
    )
    refused, long, invalid = first["output"]
    assert refused["outcome"]["exit_code"] == 1 and "outside" in refused["stderr"] and not refused["stdout"]
    assert len(long["stdout"]) < 31_000 and long["stdout"].endswith("100000\n")
    assert invalid["outcome"]["exit_code"] == 125
    assert second["output"][0]["outcome"] == {"type": "timeout"}
    assert scene.kinds()[:3] == ["command", "refusal", "command"]


def test_a_shell_needs_a_sandbox(scene):
    with pytest.raises(ValueError, match="sandbox="):
        shell_executor(Tools(scene.guard))
