"""The tools as each provider's API declares them. Answer the model's calls with `Tools.call`."""

from copy import deepcopy
from typing import Any

from pathguard.tools.api import Tools

__all__ = ["anthropic", "openai_chat", "openai_responses"]


def anthropic(tools: Tools) -> list[dict[str, Any]]:
    """For `tools=` in Anthropic's Messages API."""
    return _declared(tools, "input_schema")


def openai_chat(tools: Tools) -> list[dict[str, Any]]:
    """For `tools=` in OpenAI's Chat Completions API."""
    return [{"type": "function", "function": function} for function in _declared(tools, "parameters")]


def openai_responses(tools: Tools) -> list[dict[str, Any]]:
    """For `tools=` in OpenAI's Responses API."""
    # Strict mode has no optional arguments.
    return [{"type": "function", **function, "strict": False} for function in _declared(tools, "parameters")]


def _declared(tools: Tools, schema_key: str) -> list[dict[str, Any]]:
    # Copies, since the table's schemas also check the arguments.
    return [
        {"name": tool.name, "description": tool.description, schema_key: deepcopy(tool.schema)}
        for tool in tools.table
    ]
