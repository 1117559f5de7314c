"""The official MCP client on a real server process, for tests that are not async."""

import os
import shutil
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

REFERENCE = (
    Path(__file__).parents[2] / "peers/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
)
HAS_REFERENCE = REFERENCE.exists() and bool(shutil.which("node"))


class Session:
    def __init__(self, portal, client):
        self.portal = portal
        self.client = client

    def tools(self):
        return self.portal.call(self.client.list_tools).tools

    def start(self, name, **arguments):
        """A future. Cancelling it cancels the call."""
        return self.portal.start_task_soon(partial(self.client.call_tool, name, arguments))

    def call(self, name, **arguments):
        return self.start(name, **arguments).result()

    def text(self, name, **arguments):
        result = self.call(name, **arguments)
        assert not result.is_error, result.content
        assert result.structured_content == {"content": result.content[0].text}
        return result.content[0].text

    def error(self, name, **arguments):
        result = self.call(name, **arguments)
        assert result.is_error, result.content
        assert result.structured_content is None
        return result.content[0].text


@contextmanager
def connected(command, *, home, cwd=None, **options):
    program, *arguments = map(os.fspath, command)
    server = StdioServerParameters(command=program, args=arguments, env={"HOME": str(home)}, cwd=cwd)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server, **options)) as client,
    ):
        yield Session(portal, client)
