import asyncio
import shutil

import pytest
from pydantic_ai import Agent, ModelResponse, RunContext, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.workspaces import SupportsCommands, Workspace, WorkspaceOutputLimitError
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

from pathguard import Denied, Tools
from pathguard.agents.pydantic_ai import toolset, workspace
from support.project import edits
from support.trees import snapshot

SHORTFALLS = {
    "test_a_backend_attached_by_ref_reaches_a_detached_process": "nothing outlives its command",
    "test_cancellation_stops_foreground_work": "each command has its own PIDs, so its probe finds itself",
    "test_concurrent_first_use_shares_one_environment": "the project exists already, so ref is never None",
}


class TestTheirSuite(WorkspaceBackendSuite):
    shortfalls = SHORTFALLS

    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    def tools_by_root(self):
        return {}

    @pytest.fixture
    def fresh_backend(self, make_scene, tools_by_root):
        def make():
            scene = make_scene()
            tools_by_root[scene.guard.root] = scene.tools
            return workspace(scene.tools)

        return make

    @pytest.fixture
    def backend(self, fresh_backend):
        return fresh_backend()

    @pytest.fixture
    def attach_backend(self, tools_by_root):
        return lambda ref: workspace(tools_by_root[ref.id])

    @pytest.fixture
    def destroy_environment(self):
        async def destroy(backend):
            shutil.rmtree(backend.ref.id)

        return destroy


def scripted(replies, *calls):
    """It makes each call in turn, and keeps in `replies` the answers that it was sent."""

    def respond(messages, _info):
        replies[:] = [part for sent in messages for part in sent.parts if isinstance(part, ToolReturnPart)]
        is_done = len(replies) == len(calls)
        return ModelResponse([TextPart("done") if is_done else ToolCallPart(*calls[len(replies)])])

    return FunctionModel(respond)


def test_a_refusal_from_the_toolset_reaches_the_model_and_spends_no_retry(scene):
    replies = []
    model = scripted(
        replies,
        *[("read_text_file", {"path": "link.txt"})] * 3,
        ("edit_file", {"path": "crlf.txt", "edits": edits("two", "2")}),
        ("read_media_file", {"path": "dot.png"}),
    )
    assert asyncio.run(Agent(model, toolsets=[toolset(scene.tools)], retries=0).run("go")).output == "done"
    assert [reply.outcome for reply in replies] == ["failed"] * 3 + ["success"] * 2
    assert replies[0].content.startswith("Access denied")
    assert replies[4].content[1].media_type == "image/png"
    scene.check_edit_and_undo()


def test_a_refusal_from_the_workspace_reaches_the_model_through_a_tool_that_ignores_it(scene):
    async def swap(context: RunContext, path: str) -> str:
        data = await context.workspace.read_bytes(path)
        await context.workspace.write_bytes(path, data.replace(b"two", b"2"))
        return "swapped"

    replies = []
    agent = Agent(
        scripted(replies, ("swap", {"path": "link.txt"}), ("swap", {"path": "crlf.txt"})), tools=[swap]
    )
    assert asyncio.run(agent.run("go", workspace=workspace(scene.tools))).output == "done"
    assert replies[0].content.startswith("Access denied")
    assert scene.kinds() == ["refusal", "change"]
    scene.check_edit_and_undo()


@pytest.mark.anyio
@pytest.mark.parametrize("name", ["../out/s.txt", ".env"])
async def test_every_method_refuses(scene, name):
    files, before = workspace(scene.tools), snapshot(scene.top)
    path, inside = f"{scene.root}/{name}", f"{scene.root}/crlf.txt"
    one = [files.read_bytes, files.stat, files.exists, files.realpath]
    if name != ".env":  # a folder of that name is a virtualenv, and is allowed
        one += [files.list_dir, files.make_dir]
    calls = [(method, path) for method in (*one, files.remove)] + [(files.write_bytes, path, b"x")]
    calls += [
        (method, *ends) for method in (files.move, files.copy) for ends in ((path, inside), (inside, path))
    ]
    for method, *arguments in calls:
        with pytest.raises(Denied):
            await method(*arguments)
    assert snapshot(scene.top) == before


@pytest.mark.anyio
@pytest.mark.parametrize("verb", ["move", "copy"])
async def test_replacing_a_file_is_one_change_that_can_be_undone(scene, verb):
    before = snapshot(scene.root)
    await getattr(Workspace(workspace(scene.tools)), verb)("dot.png", "crlf.txt")
    assert (scene.root / "crlf.txt").read_bytes().startswith(b"\x89PNG")
    scene.journal.undo()
    assert snapshot(scene.root) == before


@pytest.mark.anyio
async def test_a_command_is_confined_and_recorded_without_its_variables(scene):
    done = await workspace(scene.tools).run(["cat", "link.txt", "long-secret"], env={"TOKEN": "long-secret"})
    assert done.exit_code == 1 and "outside" in done.stderr and done.stdout == ""
    assert scene.journal.log()[0].summary == "cat link.txt ..."


@pytest.mark.anyio
async def test_cancelling_ends_the_command(scene):
    commands = workspace(scene.tools)
    holder = asyncio.create_task(commands.run("flock lock sh -c 'touch held; sleep 3600'", shell=True))
    while not (scene.root / "held").exists() and not holder.done():
        await asyncio.sleep(0.01)
    assert (await commands.run(["flock", "-n", "lock", "true"])).exit_code == 1
    holder.cancel()
    assert (await commands.run(["flock", "lock", "true"])).exit_code == 0


@pytest.mark.anyio
async def test_cut_output_is_an_error(scene):
    with pytest.raises(WorkspaceOutputLimitError):
        await workspace(scene.tools).run("head -c 17M /dev/zero", shell=True)


def test_without_a_sandbox_there_are_no_commands(scene):
    assert not isinstance(workspace(Tools(scene.guard)), SupportsCommands)
