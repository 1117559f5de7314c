import asyncio

import pytest
from langchain.agents import create_agent

from pathguard.agents.langchain import structured_tools
from support.chat import scripted
from support.project import edits


@pytest.mark.parametrize("is_async", [False, True])
def test_a_refusal_reaches_the_model_and_the_loop_goes_on(scene, is_async):
    model = scripted(
        ("read_text_file", {"path": "link.txt"}),
        ("edit_file", {"file": "crlf.txt"}),
        ("edit_file", {"path": "crlf.txt", "edits": edits("two", "2")}),
        ("read_media_file", {"path": "dot.png"}),
        ("read_media_file", {"path": "crlf.txt"}),
        ("list_allowed_directories", {}),
    )
    agent, task = create_agent(model, structured_tools(scene.tools)), {"messages": "go"}
    state = asyncio.run(agent.ainvoke(task)) if is_async else agent.invoke(task)
    refused, mistaken, _, image, other, roots = model.replies
    assert state["messages"][-1].text == "done"
    assert [reply.status for reply in model.replies] == ["error"] * 2 + ["success"] * 4
    assert refused.text.startswith("Access denied") and "MARK" not in refused.text
    assert "`path` is required" in mistaken.text
    assert image.content[1]["mime_type"] == "image/png"
    assert "Only PNG" in other.text
    assert str(scene.root) in roots.text
    assert scene.kinds() == ["refusal", "change"]
    scene.check_edit_and_undo()
