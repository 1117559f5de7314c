import json
import subprocess
import sys

import pytest

from pathguard import Guard, Tools
from pathguard.agents import definitions


@pytest.fixture
def tools(tmp_path):
    with Guard(tmp_path) as guard:
        yield Tools(guard)


def test_each_provider_gets_the_whole_table_in_its_own_shape(tools):
    rows = zip(
        tools.table,
        json.loads(json.dumps(definitions.anthropic(tools))),
        definitions.openai_chat(tools),
        definitions.openai_responses(tools),
        strict=True,
    )
    for tool, anthropic, chat, responses in rows:
        named = {"name": tool.name, "description": tool.description}
        assert anthropic == {**named, "input_schema": tool.schema}
        assert chat == {"type": "function", "function": {**named, "parameters": tool.schema}}
        assert responses == {"type": "function", **named, "parameters": tool.schema, "strict": False}


def test_changing_a_definition_leaves_the_tool_alone(tools):
    definitions.anthropic(tools)[0]["input_schema"]["required"].clear()
    assert tools.table[0].schema["required"] == ["path"]


@pytest.mark.parametrize(
    ("module", "package"),
    [
        ("pydantic_ai", "pydantic_ai"),
        ("deepagents", "deepagents"),
        ("langchain", "langchain_core"),
        ("openai_agents", "agents"),
    ],
)
def test_a_missing_extra_says_what_to_install(module, package):
    code = f"import sys; sys.modules[{package!r}] = None; import pathguard.agents.{module}"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.endswith(f"pip install 'pathguard[{module.replace('_', '-')}]'\n")
