"""What an agent gives its hook, and the settings that `init` edits."""

import json
import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from fuzz_targets.harness import GLOB_WORDS, JSON_WORDS, project, target
from fuzz_targets.tools import PATCHES
from pathguard.agents.hooks import answering, dialects, invocation, paths
from pathguard.agents.setup import disk, jsonc
from pathguard.agents.setup.catalogue import AGENTS, files_of
from pathguard.agents.setup.errors import SettingsError
from pathguard.agents.setup.plan import plan
from pathguard.guard.api import gate_of
from pathguard.tools.results import ToolError

PAYLOADS = [
    json.dumps({"tool_name": tool, "tool_input": given, "cwd": "d", "transcript_path": "t"})
    for tool, given in [
        ("Read", {"file_path": "../secret"}),
        ("Grep", {"path": "..", "glob": "*.{a,b} !c"}),
        ("read_many_files", {"include": ["**/f", "[d]"]}),
        ("apply_patch", {"command": PATCHES[-1]}),
        ("Bash", {"command": "cd 'a b' && cat \"$x\" <<E"}),
    ]
]


@target(PAYLOADS, [*JSON_WORDS, *GLOB_WORDS, '"cursor_version":1,', "~/"])
def hook_payloads(folder):
    """`answer` turns any error into a refusal, so this looks beneath it."""
    layers = gate_of(project(folder)).layers

    def check(data):
        for agent in dialects.DIALECTS:
            hook = answering.Hook(agent, str(folder / "proj"), lambda _: layers, [], journal=False)
            with suppress(paths.Refusal, ToolError, ValueError, OSError):
                json.dumps(hook._answer(answering._parse(data)))

    return check


SETTINGS = ['{\n  // c\n  "a": [1, /* d */ 2,],\n  "b": {"c": "//"} // e\n}\n', '{"a":[],"b":{}}', "{ }"]


@target(SETTINGS, ["//", "/*", "*/", "\r", "\r\n", ",", '"a":', '"b":', "[]", "{}", "null"])
def json_with_comments(_):
    """Each edit must change the value as the same edit of a plain dict would."""

    def check(data):
        text = os.fsdecode(data)
        try:
            before = jsonc.Document(text).root
        except SettingsError:
            return
        if not isinstance(before.value, dict) or before.repeated or "added" in before.value:
            return
        document = jsonc.Document(text)
        document.put(("added", "inner"), [1])
        assert document.root.value == before.value | {"added": {"inner": [1]}}
        document.remove(("added",))
        assert document.root.value == before.value
        assert document.text.split() == text.split() or not before.value, document.text
        for key, value in before.value.items():
            document = jsonc.Document(text)
            if isinstance(value, list):
                document.append((key,), {"x": 1})
                document.remove((key, 0))
                assert document.get((key,)) == [*value, {"x": 1}][1:]
            document.remove((key,))
            assert document.root.value == {name: item for name, item in before.value.items() if name != key}

    return check


@target(
    ["cd 'a b' && A=1 git push >x; echo \"$(ls `a`)\" <<E\nrm\nE"],
    ["'", '"', "\\", "$(", "`", "<<", "\n", "#", "||"],
)
def shell_scripts(_):
    """The line that a hook hands back has the script as one word, and no live syntax of the script's."""

    def check(data):
        script = os.fsdecode(data.replace(b"\0", b""))
        for is_users_shell in (False, True):
            line = invocation.confined(script, [], is_users_shell=is_users_shell)
            assert invocation.confined(line, [], is_users_shell=is_users_shell) == line
            bare = re.sub(r"""'[^']*'|"'\"""", "Q", line)
            if "pathguard_cwd=$(" not in bare:
                assert shlex.split(line)[-1] == script
                assert re.fullmatch(r"(true( \|\| [\w @%+=:,./-]+)+; )?[\w @%+=:,./-]+", bare), line

    return check


OWN_SETTINGS = [
    '{\n  // c\n  "hooks": {"PreToolUse": [{"matcher": "a", "hooks": [{"command": "b"}]}]},\n'
    '  "mcpServers": {}\n}',
    '# c\nmodel = "a"\n\n[mcp_servers.b]\ncommand = "b" # d\n',
]


@target(OWN_SETTINGS, [*JSON_WORDS, "\r\n", "\ufeff", '"version":', '"mcp":', "mcp_servers", "[[", "//", ","])
def init_and_removal(folder):
    """Setting an agent up twice changes no more than once, and a removal gives the user's bytes back."""
    folder.mkdir()

    def carry_out(agent, *, remove):
        changes = plan(agent, str(folder), remove=remove, with_server=True)
        disk.apply([*changes.receipts, *changes.settings])
        return changes.settings

    def check(data):
        agent = list(AGENTS.values())[len(data) % len(AGENTS)]
        files = files_of(agent, str(folder))
        for path in map(Path, {files.hook, files.server}):
            for other in (files.hook, files.server):
                Path(other).unlink(missing_ok=True)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(data)
            try:
                carry_out(agent, remove=False)
            except SettingsError:
                assert path.read_bytes() == data
                continue
            assert not carry_out(agent, remove=False)
            carry_out(agent, remove=True)
            assert b"pathguard" in data or path.read_bytes() == data, (path, path.read_bytes())

    return check
