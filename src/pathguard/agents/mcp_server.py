"""The tools over MCP, on the official SDK."""

import asyncio
import base64
import os
import warnings
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPDeprecationWarning, MCPError

from pathguard import __version__
from pathguard.base.display import describe
from pathguard.base.notices import warn
from pathguard.tools.api import Tools
from pathguard.tools.results import Media, ToolResult
from pathguard.tools.table import Tool

Context = ServerRequestContext[Any]

_ROOTS_SECONDS = 10
_INSTRUCTIONS = (
    "Tools that are confined to the project. Relative paths start at the project root. "
    "A refusal is the user's policy: tell the user what it says instead of looking for a way around it."
)
_TEXT_OUTPUT = {"type": "object", "properties": {"content": {"type": "string"}}, "required": ["content"]}
_MEDIA_OUTPUT = _TEXT_OUTPUT | {"properties": {"content": {"type": "array", "items": {"type": "object"}}}}


class ToolServer:
    """Serves `tools`. Without them it asks the client for its roots, and gets tools from `for_roots`.

    `on_forget` is called when those roots change, to end the commands that run in the old ones.
    """

    def __init__(
        self,
        table: tuple[Tool, ...],
        tools: Tools | None,
        for_roots: Callable[[list[str]], Tools],
        *,
        on_forget: Callable[[], None],
    ) -> None:
        self._table = table
        self._tools = tools
        self._is_fixed = tools is not None
        self._for_roots = for_roots
        self._on_forget = on_forget
        self._asking = asyncio.Lock()

    async def serve(self) -> None:
        # Roots are deprecated in the newest protocol, and still how older clients name their project.
        warnings.filterwarnings("ignore", category=MCPDeprecationWarning)
        server: Server[Any] = Server(
            "pathguard",
            version=__version__,
            instructions=_INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_roots_list_changed=self._forget_roots,
        )
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    async def _list_tools(self, _context: Context, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_definition(tool) for tool in self._table])

    async def _forget_roots(self, _context: Context, _params: object) -> None:
        async with self._asking:
            if not self._is_fixed:
                self._tools = None
                await asyncio.to_thread(self._on_forget)

    async def _call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        async with self._asking:
            if self._tools is None:
                roots = await _client_roots(context, params)
                if roots is None:
                    return types.InputRequiredResult(input_requests={"roots": types.ListRootsRequest()})
                try:
                    self._tools = self._for_roots([path for root in roots if (path := _local_path(root))])
                except (OSError, ValueError) as error:
                    return _reply(ToolResult(f"pathguard has no project: {describe(error)}", is_error=True))
            tools = self._tools
        return _reply(await tools.acall(params.name, params.arguments))


async def _client_roots(context: Context, params: types.CallToolRequestParams) -> list[types.Root] | None:
    """None if the client must be asked, by the newer protocol's way of repeating the call."""
    capabilities = context.session.client_capabilities
    if capabilities is None or capabilities.roots is None:
        return []
    if not context.session.can_send_request:
        if not params.input_responses:
            return None
        answer = params.input_responses.get("roots")
        return answer.roots if isinstance(answer, types.ListRootsResult) else []
    try:
        return (await asyncio.wait_for(context.session.list_roots(), _ROOTS_SECONDS)).roots
    except (MCPError, TimeoutError, ValueError) as error:
        warn(f"the client did not give its roots: {error}")
        return []


def _local_path(root: types.Root) -> str | None:
    uri = urlsplit(str(root.uri))
    is_local = uri.scheme == "file" and uri.netloc in ("", "localhost")
    return os.fsdecode(unquote_to_bytes(uri.path)) if is_local else None


def _definition(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        title=tool.name.replace("_", " ").title(),
        description=tool.description,
        input_schema=tool.schema,
        output_schema=_MEDIA_OUTPUT if tool.name == "read_media_file" else _TEXT_OUTPUT,
        annotations=types.ToolAnnotations.model_validate(tool.annotations),
    )


def _reply(result: ToolResult) -> types.CallToolResult:
    if result.is_error:
        return types.CallToolResult(content=[types.TextContent(text=result.text)], is_error=True)
    if result.media is None:
        text = types.TextContent(text=result.text)
        return types.CallToolResult(content=[text], structured_content={"content": result.text})
    block = _media_block(result.media)
    plain = block.model_dump(mode="json", by_alias=True, exclude_none=True)
    return types.CallToolResult(content=[block], structured_content={"content": [plain]})


def _media_block(media: Media) -> types.ImageContent | types.AudioContent | types.EmbeddedResource:
    data = base64.b64encode(media.data).decode()
    if media.mime_type.startswith("image/"):
        return types.ImageContent(data=data, mime_type=media.mime_type)
    if media.mime_type.startswith("audio/"):
        return types.AudioContent(data=data, mime_type=media.mime_type)
    return types.EmbeddedResource(
        resource=types.BlobResourceContents(uri=media.uri, mime_type=media.mime_type, blob=data)
    )
