"""The tools for LangChain and LangGraph."""

from base64 import b64encode
from copy import deepcopy
from typing import Any

from pathguard.agents._adapting import missing_extra, text_and_image
from pathguard.tools.api import Tools
from pathguard.tools.results import ToolResult
from pathguard.tools.table import Tool

try:
    from langchain_core.tools import BaseTool, StructuredTool, ToolException
except ImportError as error:
    raise missing_extra("langchain", error) from error

__all__ = ["structured_tools"]

_Content = str | list[dict[str, Any]]


def structured_tools(tools: Tools) -> list[BaseTool]:
    """One for each in `tools.table`. A refusal becomes a `ToolMessage` whose status is "error"."""
    return [_structured(tools, tool) for tool in tools.table]


def _structured(tools: Tools, tool: Tool) -> BaseTool:
    def run(**arguments: object) -> _Content:
        return _content(tools.call(tool.name, arguments))

    async def arun(**arguments: object) -> _Content:
        return _content(await tools.acall(tool.name, arguments))

    return StructuredTool(
        name=tool.name,
        description=tool.description,
        args_schema=deepcopy(tool.schema),
        func=run,
        coroutine=arun,
        metadata=dict(tool.annotations),
        handle_tool_error=True,
    )


def _content(result: ToolResult) -> _Content:
    if result.is_error:
        raise ToolException(result.text)
    text, image = text_and_image(result)
    if image is None:
        return text
    return [
        {"type": "text", "text": text},
        {"type": "image", "base64": b64encode(image.data).decode(), "mime_type": image.mime_type},
    ]
