"""run_command and its companions, on a real sandbox."""

import asyncio
import fcntl
import json
import subprocess
import time

import pytest

from pathguard import Sandbox, Tools
from pathguard.tools import jobs
from pathguard.tools.commands import MAX_OUTPUT_CHARS
from support import needs
from support.command import PATHGUARD, pathguard

pytestmark = needs("bwrap", "flock")
HOLD_LOCK = "flock lock sh -c 'touch held; exec sleep 600'"


@pytest.fixture
def shell(project):
    """Gives the project's tools a sandbox, under a policy."""
    sandboxes = []

    def open_with(**policy):
        project.open(**policy)
        sandboxes.append(Sandbox(project.guards[-1]))
        project.tools = Tools(project.guards[-1], sandbox=sandboxes[-1])
        return project

    yield open_with
    for sandbox in sandboxes:
        sandbox.close()


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def lock_is_free(root):
    with open(root / "lock") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def lock_gets_held(root):
    return eventually((root / "held").exists) and not lock_is_free(root)


def test_not_offered_without_a_sandbox(project):
    assert "run_command" not in [tool.name for tool in project.tools.table]
    assert "serve --shell" in project.refused("run_command", command="touch x")


def test_output_in_order(shell):
    project = shell()
    project.build("sub/")
    text = project.ok("run_command", command="pwd; echo two >&2; cat; echo three", cwd="sub")
    assert text == f"Exit status 0.\n{project.root}/sub\ntwo\nthree\n"


def test_failure_names_the_rule(shell):
    project = shell(deny=["*.key"])
    project.build("a.key = MARK")
    text = project.refused("run_command", command="cat a.key")
    assert text.startswith("Exit status 1.")
    assert "--deny '!" in text


@pytest.mark.parametrize("given", [{"command": " "}, {"command": "a\0"}, {"cwd": "../out"}, {"cwd": "no"}])
def test_bad_input(shell, given):
    assert "Exit status" not in shell().refused("run_command", **{"command": "touch x"} | given)


def test_terminal_escapes(shell):
    text = shell().ok("run_command", command=r"printf '1%%\r\033[1mdone\033[m\r\n\033]0;t\007\033c\377'")
    assert text == "Exit status 0.\ndone\n\\x1bc\ufffd"


def test_long_output_keeps_both_ends(shell):
    text = shell().ok("run_command", command="seq 1000000")
    assert text.startswith("Exit status 0.\n1\n2\n")
    assert text.endswith("\n1000000\n")
    assert len(text) < MAX_OUTPUT_CHARS + 200


def test_the_policy_caps_the_timeout(shell):
    text = shell(timeout=0.2).refused("run_command", command="sleep 600", timeout=600)
    assert text.startswith("Timed out")
    assert "0.2 s. The policy allows no more" in text


def test_background(shell):
    project = shell()
    script = "until [ -e go ]; do sleep 0.02; done; echo done"
    assert "with id 1." in project.ok("run_command", command=script, background=True)
    assert project.ok("read_command_output", id=1).startswith("Running")
    project.put("go", b"")
    assert project.ok("read_command_output", id=1, wait=60) == "Exit status 0.\ndone\n"
    assert project.ok("read_command_output", id=1) == "Exit status 0.\n"
    assert "Known ids: 1." in project.refused("stop_command", id=2)


def test_stopping_makes_room(shell, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_RUNNING", 1)
    project = shell()
    project.ok("run_command", command=HOLD_LOCK, background=True)
    assert lock_gets_held(project.root)
    assert "stop_command" in project.refused("run_command", command="true", background=True)
    assert project.ok("stop_command", id=1).startswith("Stopped.")
    assert lock_is_free(project.root)
    project.ok("run_command", command="true", background=True)


def test_cancelling_kills(shell):
    project = shell()

    async def cancel():
        call = asyncio.create_task(project.tools.acall("run_command", {"command": HOLD_LOCK}))
        assert await asyncio.to_thread(lock_gets_held, project.root)
        call.cancel()

    asyncio.run(cancel())
    assert eventually(lambda: lock_is_free(project.root))


def test_command_flags_need_shell(project):
    result = pathguard("serve", project.root, "--timeout", "5", input="")
    assert result.returncode == 2
    assert "--shell" in result.stderr


def test_over_mcp(project):
    command = [*PATHGUARD, "serve", "--shell", "--env", "WORD=hello", project.root]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        def ask(number, method, **params):
            send(id=number, method=method, params=params)
            reply = json.loads(server.stdout.readline())
            assert reply["id"] == number
            return reply["result"]

        client = {"name": "test", "version": "1"}
        ask(1, "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        send(method="notifications/initialized")
        assert "stop_command" in [tool["name"] for tool in ask(2, "tools/list")["tools"]]
        noisy = {"command": f"while echo noise; do sleep 0.01; done & {HOLD_LOCK}", "background": True}
        ask(3, "tools/call", name="run_command", arguments=noisy)
        reply = ask(4, "tools/call", name="run_command", arguments={"command": "cat; echo $WORD"})
        assert reply["content"][0]["text"] == "Exit status 0.\nhello\n"
        assert lock_gets_held(project.root)
        server.stdin.close()
        assert server.stdout.read() == ""
        assert server.wait() == 0
    assert lock_is_free(project.root)


@needs("git")
def test_git_waits_for_no_editor(shell, monkeypatch):
    monkeypatch.setenv("EDITOR", "sleep 600;")
    commit = "git init -q && git -c user.name=A -c user.email=a@example.com commit --allow-empty"
    assert "empty commit message" in shell().tools.call("run_command", {"command": commit}).text


def test_a_file_tool_says_whose_tmp_it_is(shell):
    tools = shell().tools
    assert not tools.call("run_command", {"command": "echo 1 > /tmp/out.log"}).is_error
    assert "the sandbox's own" in tools.call("read_text_file", {"path": "/tmp/other.log"}).text
