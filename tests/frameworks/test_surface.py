from importlib import import_module

import pytest

PUBLIC = {
    "deepagents": ["backend"],
    "definitions": ["anthropic", "openai_chat", "openai_responses"],
    "langchain": ["structured_tools"],
    "openai_agents": ["function_tools", "patch_editor", "shell_executor"],
    "pydantic_ai": ["toolset", "workspace"],
    "text_editor": ["definition", "handle"],
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_are_pinned(name):
    assert import_module(f"pathguard.agents.{name}").__all__ == PUBLIC[name]
