"""The official client, and raw JSON-RPC, against the real `pathguard serve`."""

import base64
import fcntl
import json
import os
import subprocess
import sys

import mcp_types as types
import pytest

from pathguard.tools.table import TABLE
from support.command import PATHGUARD, pathguard
from support.project import edits, patch
from support.servers import connected
from support.trees import build

ERAS = {"legacy": "2025-11-25", "auto": "2026-07-28"}
TREE = "proj/a.txt = inside\nmy proj/a.txt = spaced\nout/s.txt = MARK\nhome/"
pytestmark = pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")


def announcing(folders):
    async def roots(_context):
        return types.ListRootsResult(roots=[types.Root(uri=folder.as_uri()) for folder in folders])

    return roots


@pytest.fixture(scope="module", params=ERAS)
def server(request, tmp_path_factory):
    top = build(tmp_path_factory.mktemp("served").resolve(), TREE)
    with connected(
        [*PATHGUARD, "serve", f"{top}/proj/", top / "unplugged"],
        home=top / "home",
        cwd=top / "out",
        mode=request.param,
        list_roots_callback=announcing([top / "out"]),
    ) as session:
        assert session.client.protocol_version == ERAS[request.param]
        session.top = top
        yield session


def test_every_tool(server):
    root = server.top / "proj"
    steps = [
        ("create_directory", {"path": "d"}, "Successfully created directory d"),
        ("write_file", {"path": "d/f", "content": "one\n"}, "Successfully wrote to d/f"),
        ("edit_file", {"path": "d/f", "edits": edits("one", "two")}, "-one\n+two\n"),
        ("apply_patch", {"patch": patch("*** Update File: d/f", "-two", "+thrée")}, "M d/f"),
        ("copy_file", {"source": "d/f", "destination": "d/g"}, "copied"),
        ("move_file", {"source": "d/g", "destination": "d/h.png"}, "moved"),
        ("delete_file", {"path": "d/f"}, "deleted"),
        ("read_text_file", {"path": "d/h.png", "head": None}, "thrée\n"),
        ("read_file", {"path": "a.txt"}, "inside"),
        ("read_multiple_files", {"paths": ["a.txt"]}, "a.txt:\ninside"),
        ("list_directory", {"path": "d"}, "[FILE] h.png"),
        ("list_directory_with_sizes", {"path": "d"}, "Combined size: 7 B"),
        ("directory_tree", {"path": "d"}, '"h.png"'),
        ("search_files", {"path": ".", "pattern": "**/*.png"}, f"{root}/d/h.png"),
        ("grep", {"pattern": "thr.e"}, "thrée"),
        ("get_file_info", {"path": "d/h.png"}, "size: 7"),
        ("list_allowed_directories", {}, str(root)),
    ]
    assert {tool.name for tool in server.tools()} == {"read_media_file", *(step[0] for step in steps)}
    for name, given, expected in steps:
        assert expected in server.text(name, **given), name
    (image,) = server.call("read_media_file", path="d/h.png").content
    assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", "thrée\n".encode())


def test_schemas_are_portable(server):
    tools = server.tools()
    assert len(tools) == len(TABLE)
    for tool in tools:
        assert tool.input_schema["type"] == "object"
        text = json.dumps([tool.input_schema, tool.output_schema])
        assert not [word for word in ('"$ref"', '"anyOf"', '"const"', "draft-07") if word in text]


def test_the_clients_roots_do_not_widen(server):
    assert server.text("read_text_file", path="a.txt") == "inside"
    assert server.error("read_text_file", path=f"{server.top}/out/s.txt").startswith("Access denied")


def test_it_answers_after_bad_input(server):
    for name, given in [
        ("no_such_tool", {}),
        ("read_text_file", {}),
        ("read_text_file", {"path": "x" * 2_000_000}),
        ("apply_patch", {"patch": "*** Begin Patch\n*** Update File: a.txt\n?"}),
        ("grep", {"pattern": "("}),
    ]:
        assert 0 < len(server.error(name, **given)) < 2000
    assert server.text("read_text_file", path="a.txt") == "inside"


def test_a_slow_call_blocks_no_other_and_can_be_cancelled(server):
    file = build(server.top / "proj", "slow/f = x") / "slow/f"
    folder = os.open(file.parent, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)  # as another pathguard in the middle of an edit
    try:
        dropped = server.start("create_directory", path="slow/dropped")
        kept = server.start("edit_file", path="slow/f", edits=edits("x", "y"))
        assert server.text("read_text_file", path="slow/f") == "x"
        assert not kept.done()
        assert dropped.cancel()
        for _ in range(5):  # the client sends its notice in the background
            server.text("list_allowed_directories")
    finally:
        os.close(folder)
    assert not kept.result().is_error
    server.text("edit_file", path="slow/f", edits=edits("y", "z"))
    assert (os.listdir(file.parent), file.read_text()) == (["f"], "z")


@pytest.mark.parametrize("mode", ERAS)
def test_without_a_folder_the_clients_roots_are_used(tmp_path, mode):
    top = build(tmp_path.resolve(), TREE)
    folders = [top / "missing", top / "home", top / "my proj"]
    command = [*PATHGUARD, "serve", "--read-only"]
    options = {"mode": mode, "list_roots_callback": announcing(folders)}
    with connected(command, home=top / "home", cwd=top / "out", **options) as server:
        assert server.text("read_text_file", path="a.txt") == "spaced"
        assert server.text("list_allowed_directories").splitlines()[1:] == [f"{top}/my proj (read-only)"]
        assert all(tool.annotations.read_only_hint for tool in server.tools())
        assert "read-only" in server.error("write_file", path="b", content="")
        if mode == "legacy":
            folders[:] = [top / "proj"]
            server.portal.call(server.client.send_roots_list_changed)
            server.tools()
            assert server.text("read_text_file", path="a.txt") == "inside"


def test_a_client_that_starts_it_in_the_home_folder_gets_no_files(tmp_path):
    with connected([*PATHGUARD, "serve"], home=tmp_path, cwd=build(tmp_path, "s.txt = MARK")) as server:
        assert "whole home folder" in server.error("read_text_file", path="s.txt")


# Logs everything, prints from inside a call, and cannot write more than 1,000 bytes to a file.
NOISY = """
import logging, os, resource, sys
from pathguard import Tools
from pathguard.cli import main
logging.basicConfig(level=logging.DEBUG)
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
call = Tools._call
Tools._call = lambda *arguments: (os.system("echo noise"), call(*arguments))[1]
sys.exit(main(["serve", "--no-journal", "~/my proj"]))  # the size limit would stop a journal from opening
"""


def test_only_json_rpc_is_on_stdout_whatever_comes_in(home):
    build(home, "my proj/a.txt = inside")
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-Bc", NOISY], stderr=subprocess.DEVNULL, **pipes) as process:

        def ask(method, **params):
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            while (reply := json.loads(process.stdout.readline()))["id"] != 1:
                assert "error" in reply
            return reply

        def write(content):
            return ask("tools/call", name="write_file", arguments={"path": "a.txt", "content": content})

        client = {"name": "test", "version": "1"}
        ask("initialize", protocolVersion="2024-11-05", capabilities={}, clientInfo=client)
        process.stdin.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n\xff{not json\n')
        assert "EFBIG" in write("x" * 5000)["result"]["content"][0]["text"]
        assert write("\ud800")["error"]["code"] == -32700  # the SDK takes a lone surrogate for bad JSON
        reply = ask("tools/call", name="read_text_file", arguments={"path": "a.txt"})
        assert reply["result"]["content"][0]["text"] == "inside"
        process.stdin.close()
        assert process.stdout.read() == b""
    assert process.returncode == 0
    assert os.listdir(home / "my proj") == ["a.txt"]


def test_no_usable_folder_is_an_error(tmp_path):
    result = pathguard("serve", tmp_path / "missing", input="")
    assert (result.returncode, result.stdout) == (2, "")
    assert "pathguard serve DIR" in result.stderr


def test_a_missing_extra_says_what_to_install(tmp_path):
    code = "import sys; sys.modules['mcp'] = None; from pathguard.cli import main; sys.exit(main())"
    result = subprocess.run([sys.executable, "-c", code, "serve", tmp_path], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert "pip install '.[mcp]'" in result.stderr
