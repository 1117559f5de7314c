"""`pathguard init`, and the doctor's report of what it wrote."""

import errno
import json
import os
import shlex
import subprocess
import sys
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathguard.agents.setup import disk, jsonc, status
from pathguard.agents.setup.catalogue import AGENTS, Agent
from pathguard.agents.setup.errors import SettingsError
from pathguard.agents.setup.plan import plan
from pathguard.cli import extra, main
from pathguard.guard import atomic

PYTHON = [sys.executable, "-I", "-m", "pathguard"]
PROJECT_FILES = {
    "claude": (".claude/settings.local.json", ".mcp.json"),
    "codex": (".codex/hooks.json", ".codex/config.toml"),
    "gemini": (".gemini/settings.json", ".gemini/settings.json"),
    "cursor": (".cursor/hooks.json", ".cursor/mcp.json"),
}
USER_FILES = PROJECT_FILES | {"claude": (".claude/settings.json", ".claude.json")}
MOVED_FILES = {
    "claude": ("CLAUDE_CONFIG_DIR", {"settings.json", ".claude.json"}),
    "codex": ("CODEX_HOME", {"hooks.json", "config.toml"}),
    "gemini": ("GEMINI_CLI_HOME", {".gemini/settings.json"}),
}
POST_HOOKS = {
    "claude": (
        ["PostToolUse", "PostToolUseFailure"],
        "Write|Edit|MultiEdit|NotebookEdit|Delete|FetchMcpResource",
    ),
    "codex": (["PostToolUse"], "^(apply_patch)$"),
    "gemini": (["AfterTool"], "^(write_file|replace)$"),
    "cursor": (["postToolUse", "postToolUseFailure"], "^(Write|Delete|FetchMcpResource)$"),
}
GEMINI, CODEX = ".gemini/settings.json", ".codex/config.toml"
check_startable = status.check_startable
each_agent = pytest.mark.parametrize("agent", PROJECT_FILES)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    folder = tmp_path / "it's a projé"
    folder.mkdir()
    monkeypatch.chdir(folder)
    for variable in ("CURSOR_CONFIG_DIR", *(variable for variable, _ in MOVED_FILES.values())):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(extra, "find_spec", lambda name: True)
    monkeypatch.setattr(status, "check_startable", lambda: None)  # a process each time; tested once
    return folder


@pytest.fixture
def init(capsys):
    def run(*arguments, expect=0):
        code = main(["init", *arguments])
        output = "".join(capsys.readouterr())
        assert code == expect, output
        return output

    return run


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def load(path):
    text = path.read_bytes().decode("utf-8-sig")
    return tomllib.loads(text) if path.suffix == ".toml" else jsonc.Document(text).root.value


def handlers(agent, path, event=None):
    listed = load(path)["hooks"][event or AGENTS[agent].event]
    return listed if agent == "cursor" else [each for group in listed for each in group["hooks"]]


def server(path):
    return load(path)["mcp_servers" if path.suffix == ".toml" else "mcpServers"]["pathguard"]


def is_within(before, after):
    rest = iter(after)
    return all(byte in rest for byte in before)


@each_agent
@pytest.mark.parametrize("user", [False, True])
def test_writes_both_entries_once_and_removes_them(init, project, home, agent, user):
    flags, folder = (["--user"], home) if user else ([], project)
    hook_file, server_file = (folder / name for name in (USER_FILES if user else PROJECT_FILES)[agent])
    assert f"+++ {hook_file}" in init(agent, *flags, "--dry-run")
    assert os.listdir(folder) == []
    assert "Next:" in init(agent, *flags)
    (handler,) = handlers(agent, hook_file)
    pinned = [] if user else ["--root", str(project)]
    assert shlex.split(handler.pop("command")) == [*PYTHON, "hook", agent, *pinned]
    closed = {"gemini": {"type": "command"}, "cursor": {"failClosed": True}}
    assert handler == closed.get(agent, {"type": "command", "onFailure": "block"})
    assert server(server_file) == {"command": PYTHON[0], "args": [*PYTHON[1:], "serve", *pinned[1:]]}
    written, inode = tree(folder), hook_file.stat().st_ino
    assert "already set up" in init(agent, *flags)
    init(agent, *flags, "--remove", "--dry-run")
    assert (tree(folder), hook_file.stat().st_ino) == (written, inode)
    init(agent, *flags, "--remove")
    assert tree(home) == {} and os.listdir(project) == []
    assert "is not set up" in init(agent, *flags, "--remove")


@each_agent
def test_the_post_tool_hook_sees_only_edits_and_never_blocks(init, project, agent):
    init(agent)
    file = project / PROJECT_FILES[agent][0]
    command = handlers(agent, file)[0]["command"]
    events, matcher = POST_HOOKS[agent]
    entry = (
        {"command": command} if agent == "cursor" else {"hooks": [{"type": "command", "command": command}]}
    )
    for event in events:
        assert load(file)["hooks"][event] == [{"matcher": matcher, **entry}]


@pytest.fixture
def first_init(init, monkeypatch):
    """Sets an agent up as the first release did, with no post-tool hook."""

    def run(agent, *flags):
        with monkeypatch.context() as patch:
            patch.setattr(Agent, "post_events", ())
            init(agent, *flags)

    return run


@each_agent
def test_the_post_tool_hook_takes_the_pre_tool_hooks_flags(init, first_init, project, agent):
    first_init(agent)
    file = project / PROJECT_FILES[agent][0]
    for flag in ("--allow-write $HOME/lib", "--read-only"):  # as it is added, and once it is there
        settings = load(file)
        entry = settings["hooks"][AGENTS[agent].event][0]
        entry.get("hooks", [entry])[0]["command"] += f" {flag}"
        write(file, json.dumps(settings))
        assert "post-tool hook" in str(status.survey(str(project)))
        init(agent)
        assert "post-tool hook" not in str(status.survey(str(project)))
        (command,) = {
            each["command"] for event in POST_HOOKS[agent][0] for each in handlers(agent, file, event)
        }
        assert command == handlers(agent, file)[0]["command"] and command.endswith(flag)


@each_agent
def test_a_post_tool_hook_that_was_left_alone_is_removed(init, project, agent):
    init(agent)
    file = project / PROJECT_FILES[agent][0]
    document = jsonc.Document(file.read_text())
    document.remove(("hooks", AGENTS[agent].event))
    write(file, document.text)
    assert not any(each.hook for each in status.survey(str(project)))
    init(agent, "--remove")
    assert tree(project) == {}


@pytest.mark.parametrize("agent", MOVED_FILES)
def test_the_agents_variable_moves_the_users_files(init, tmp_path, home, monkeypatch, agent):
    variable, names = MOVED_FILES[agent]
    monkeypatch.setenv(variable, str(tmp_path / "moved"))
    init(agent, "--user")
    assert (tree(tmp_path / "moved").keys(), tree(home)) == (names, {})
    monkeypatch.setenv(variable, "relative")
    assert f"{variable} must be absolute" in init(agent, "--user", expect=2)


def test_cursors_variable_moves_neither_file(init, tmp_path, home, monkeypatch):
    monkeypatch.setenv("CURSOR_CONFIG_DIR", str(tmp_path / "moved"))
    init("cursor", "--user")
    assert tree(home).keys() == set(USER_FILES["cursor"]) and not (tmp_path / "moved").exists()


@pytest.mark.parametrize("is_one_folder", [False, True])
def test_what_the_first_release_wrote_below_cursors_variable_is_removed(
    init, tmp_path, home, monkeypatch, is_one_folder
):
    moved = write(tmp_path / "moved/hooks.json", '{"version": 1, "hooks": {}}\n').parent
    before = tree(moved)
    monkeypatch.setenv("CURSOR_CONFIG_DIR", str(moved))
    with monkeypatch.context() as first_release:
        first_release.setitem(AGENTS, "cursor", AGENTS["cursor"]._replace(variable="CURSOR_CONFIG_DIR"))
        init("cursor", "--user")
    assert handlers("cursor", moved / "hooks.json") and server(moved / "mcp.json")
    if is_one_folder:
        (home / ".cursor").symlink_to(moved)
    init("cursor", "--user")
    init("cursor", "--user", "--remove")
    assert (tree(moved), tree(home)) == (before, {})


def test_the_written_command_answers_a_hook(init, project, tmp_path):
    init("claude")
    (handler,) = handlers("claude", project / PROJECT_FILES["claude"][0])
    payload = {
        "hook_event_name": "PreToolUse",
        "cwd": str(project),
        "tool_name": "Read",
        "tool_input": {"file_path": str(write(tmp_path / "outside", "x"))},
    }
    answer = subprocess.check_output(handler["command"], shell=True, input=json.dumps(payload), text=True)
    assert json.loads(answer)["hookSpecificOutput"]["permissionDecision"] == "deny"


JSON_SAMPLES = [
    "",
    " \n",
    "// only a comment",
    "{}",
    "{ }\n",
    "{\n}\n",
    "{ /* none */ }",
    '{"a":1}',
    '{"version": 1}',
    '{"version": 1, "hooks": {}}',
    '{"a": "// no comment", }',
    '\ufeff{\r\n\t"a": 1 // why\r\n}\r\n',
    '{\n    "a": [1.50, "\\u00e9"], // why\n    /* end */\n}',
    '{\n  "hooks": {},\n  "mcpServers": {\n  }\n}\n',
    '{"hooks": {"PreToolUse": [], "BeforeTool": [ ], "preToolUse": [ // none\n]}}',
    '{"hooks": {"PostToolUse": [], "AfterTool": [ ], "postToolUseFailure": [ // none\n]}}',
    '{"hooks": {"PostToolUse": [{"matcher": "Edit", "hooks": [{"command": "lint"}]}]}}',
    '{"hooks": {"PreToolUse": [{"hooks": [{"command": "echo pathguard hook"}]}]}, "mcpServers": {"b": {}}}',
]


@each_agent
@pytest.mark.parametrize("text", JSON_SAMPLES)
def test_json_keeps_every_byte_and_comes_back(init, project, home, agent, text):
    files = [write(project / name, text) for name in PROJECT_FILES[agent] if name.endswith(".json")]
    before = tree(project)
    init(agent)
    assert f"-m pathguard hook {agent}" in handlers(agent, files[0])[-1]["command"]
    for file in files:
        assert is_within(text.encode(), file.read_bytes())
        if "\r\n" in text:
            assert file.read_bytes().count(b"\n") == file.read_bytes().count(b"\r\n")
    assert "No change" in init(agent)
    init(agent, "--remove")
    assert (tree(project), tree(home)) == (before, {})


@each_agent
@pytest.mark.parametrize("text", JSON_SAMPLES)
def test_an_older_set_up_gains_the_post_tool_hook(init, first_init, project, home, agent, text):
    file = write(project / PROJECT_FILES[agent][0], text)
    before = tree(project)
    first_init(agent)
    older = file.read_bytes()
    assert "now set up" in init(agent)
    assert is_within(older, file.read_bytes())
    for event in POST_HOOKS[agent][0]:
        assert handlers(agent, file, event)[-1]["command"] == handlers(agent, file)[-1]["command"]
    init(agent, "--remove")
    assert (tree(project), tree(home)) == (before, {})


@pytest.mark.parametrize(
    "text",
    [
        "",
        "\n",
        "# only a comment",
        'model = "x"',
        "a = nan\nb = 1.50\n\n\n",
        '\ufeffmodel = "x"  # why\r\n\r\n[tui]\r\n',
        "[mcp_servers]\n",
        "[mcp_servers.b]\ncommand = 'b'\n\n# about the next\n[tui]\nx = 1\n",
        "mcp_servers.b.command = 'b'\n",
        'mcp_servers = {b = {command = "b"}}\n',
        "mcp_servers = {}\n",
    ],
)
def test_toml_keeps_every_byte_and_comes_back(init, project, text):
    file = write(project / CODEX, text)
    init("codex")
    assert server(file)["args"][-1] == str(project)
    assert is_within(text.encode(), file.read_bytes())
    assert "No change" in init("codex")
    init("codex", "--remove")
    assert tree(project) == {CODEX: text.encode()}


GAPS = st.sampled_from(["", " ", "\n", "\r\n\t", " // a, }\n", '/* " ] */'])


@given(st.lists(st.tuples(GAPS, GAPS, GAPS), min_size=1, max_size=4), st.booleans(), GAPS, st.data())
def test_an_edit_changes_one_member_in_any_layout(gaps, trailing, last, data):
    members = [f'{a}"k{index}":{b}{index}{c}' for index, (a, b, c) in enumerate(gaps)]
    text = "{" + ",".join(members) + "," * trailing + last + "}"
    values = {f"k{index}": index for index in range(len(gaps))}
    document = jsonc.Document(text)
    document.put(("new", "inner"), [1])
    assert document.root.value == values | {"new": {"inner": [1]}}
    document.remove(("new",))
    assert document.text == text
    key = data.draw(st.sampled_from(sorted(values)))
    document.remove((key,))
    del values[key]
    assert document.root.value == values


def test_removal_keeps_what_was_added_since(init, project):
    init("codex")
    config, hooks = project / CODEX, project / ".codex/hooks.json"
    write(config, config.read_text() + "\n[mcp_servers.pathguard.env]\nA = '1'\n\n# mine\n[tui]\nx = 1\n")
    settings = load(hooks)
    settings["hooks"]["PreToolUse"][0]["hooks"].append({"command": "lint"})
    write(hooks, json.dumps(settings))
    init("codex", "--remove")
    assert handlers("codex", hooks) == [{"command": "lint"}]
    assert load(config) == {"tui": {"x": 1}}
    assert "# mine\n[tui]" in config.read_text()


@each_agent
def test_a_move_renews_the_entries_and_keeps_added_flags(init, project, tmp_path, monkeypatch, agent):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", "/gone/bin/python")
        init(agent)
    hook_file, server_file = (project / name for name in PROJECT_FILES[agent])
    end = "projé'\""
    write(hook_file, hook_file.read_text().replace(end, "projé' --allow-read $HOME/docs\""))
    write(server_file, server_file.read_text().replace('projé"', 'projé", "--shell"'))
    assert "which is gone" in str(status.survey(str(project)))
    moved = project.rename(tmp_path / "moved")
    init(agent, "--root", str(moved))
    hook_file, server_file = (moved / name for name in PROJECT_FILES[agent])
    (handler,) = handlers(agent, hook_file)
    command = shlex.join([*PYTHON, "hook", agent, "--root", str(moved)])
    assert handler["command"] == f"{command} --allow-read $HOME/docs"
    assert server(server_file) == {
        "command": PYTHON[0],
        "args": [*PYTHON[1:], "serve", str(moved), "--shell"],
    }


@pytest.mark.parametrize(
    ("agent", "name", "content", "message"),
    [
        ("claude", ".mcp.json", '{\n"a": 1\n"b": 2}', "line 3, column 1: expected ',' or '}'"),
        ("claude", ".mcp.json", '{"mcpServers": {"pathguard": {"url": "x"}}}', "rename it"),
        ("claude", ".mcp.json", '{"mcpServers": null}', "mcpServers must be an object"),
        ("gemini", GEMINI, "[]", "the top level must be an object"),
        ("gemini", GEMINI, "{} {}", "expected the end of the file"),
        ("gemini", GEMINI, "{ /* open", "expected a key"),
        ("gemini", GEMINI, '{"a": "C:\\Users"}', "a valid string"),
        ("gemini", GEMINI, "[" * 1000, "less nesting"),
        ("gemini", GEMINI, '{"hooks": {}, "hooks": {}}', "there twice"),
        ("gemini", GEMINI, '{"hooks": {"BeforeTool": {}}}', "hooks.BeforeTool must be a list"),
        ("gemini", GEMINI, '{"hooks": {"BeforeTool": ["x"]}}', "hooks.BeforeTool[0] must be an object"),
        ("gemini", GEMINI, "{}".encode("utf-16"), "UTF-16"),
        ("gemini", GEMINI, b'{\n"\xe9": 1}', "line 2 is not UTF-8"),
        ("codex", CODEX, "a = \n", "not valid TOML"),
        ("codex", CODEX, "mcp_servers = 1", "must be a table"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_bad_settings_are_left_alone(init, project, agent, name, content, message):
    write(project / name, content)
    before = tree(project)
    output = init(agent, expect=2)
    assert name in output and message in output and "Nothing was changed" in output
    assert tree(project) == before


def test_a_pipe_is_refused_without_waiting(init, project):
    os.mkfifo(project / ".mcp.json")
    assert "not a regular file" in init("claude", expect=2)


@pytest.mark.parametrize("name", ["$HOME", os.fsdecode(b"\xff")], ids=["variable", "bytes"])
def test_a_root_that_settings_cannot_spell_is_refused(init, project, name):
    (project / name).mkdir()
    assert "Nothing was changed" in init("gemini", "--root", name, expect=2)
    assert tree(project) == {}


@pytest.mark.parametrize(
    ("link", "target"),
    [
        (".claude", "../outside"),
        (".claude", "../missing"),
        (".mcp.json", "../outside/file.json"),
        (".mcp.json", "missing"),
        (".claude", ".git"),
    ],
)
def test_a_projects_link_cannot_aim_the_write(init, project, tmp_path, link, target):
    write(tmp_path / "outside/file.json", "{}")
    (project / link).symlink_to(target)
    before = tree(tmp_path)
    assert "leads by a link" in init("claude", expect=2)
    assert tree(tmp_path) == before


def test_a_link_planted_after_the_check_is_not_followed(project, tmp_path):
    changes = plan(AGENTS["gemini"], str(project), remove=False, with_server=True)
    (project / ".gemini").symlink_to(tmp_path)
    with pytest.raises(SettingsError, match="cannot write"):
        disk.apply(changes.settings)
    assert not (tmp_path / "settings.json").exists()


def test_the_users_links_and_modes_stay(init, home, tmp_path):
    dotfile = write(tmp_path / "dotfiles/claude.json", '{"a": 1}')
    dotfile.chmod(0o640)
    (home / ".claude.json").symlink_to(dotfile)
    init("claude", "--user")
    assert (home / ".claude.json").is_symlink() and server(dotfile)["args"][-1] == "serve"
    assert dotfile.stat().st_mode & 0o777 == 0o640
    assert (home / ".claude/settings.json").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("existing", [False, True])
def test_a_failed_write_takes_back_the_others(init, project, home, monkeypatch, existing):
    if existing:
        write(project / PROJECT_FILES["claude"][0], "{}")
    before, put = tree(project), atomic.put

    def failing(folder, name, *arguments, **keywords):
        if name == ".mcp.json":
            raise OSError(errno.ENOSPC, "No space left on device")
        put(folder, name, *arguments, **keywords)

    monkeypatch.setattr(atomic, "put", failing)
    assert "No space left" in init("claude", expect=2)
    assert (tree(project), tree(home), (project / ".claude").exists()) == (before, {}, existing)


def test_a_file_saved_meanwhile_is_not_overwritten(project):
    file = write(project / ".mcp.json", "{}")
    changes = plan(AGENTS["claude"], str(project), remove=False, with_server=True)
    write(file, '{"a": 1}')
    with pytest.raises(SettingsError, match="changed meanwhile"):
        disk.apply(changes.settings)
    assert tree(project) == {".mcp.json": b'{"a": 1}'}


def test_the_diff_is_escaped(init, project):
    write(project / GEMINI, '{"a": 1 // \x1b[2J\u202e\n}')
    output = init("gemini")
    assert "\\x1b[2J\\u202e" in output and "\x1b" not in output


@each_agent
def test_without_the_extra_only_the_hook_is_written(init, project, monkeypatch, agent):
    monkeypatch.setattr(extra, "find_spec", lambda name: None)
    assert "`mcp` extra is missing" in init(agent)
    ((name, data),) = tree(project).items()
    assert name == PROJECT_FILES[agent][0] and b"mcpServers" not in data


@pytest.mark.parametrize(
    ("agent", "name", "content", "warning"),
    [
        ("claude", ".claude/settings.json", '{"disableAllHooks": true}', "disableAllHooks to true"),
        ("gemini", GEMINI, '{"hooksConfig": {"enabled": false}}', "turns hooks off"),
        ("codex", CODEX, "[features]\nhooks = false\n", "turns hooks off"),
        ("codex", ".codex/hooks.json", "{} // why", "Check that Codex still reads it"),
        ("cursor", "pathguard.toml", "[", "will refuse every call"),
    ],
)
def test_warns_of_settings_in_the_hooks_way(init, project, agent, name, content, warning):
    assert "warning" not in init(agent, "--dry-run")
    write(project / name, content)
    assert warning in init(agent)


def test_warns_of_what_the_agent_can_write(init, project, monkeypatch):
    (project / "python").symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(project / "python"))
    monkeypatch.setattr("pathguard.__file__", str(project / "pathguard/__init__.py"))
    output = init("claude")
    assert "pathguard is at" in output and "pathguard's Python is at" in output


def test_a_hook_that_could_not_start_is_not_written(init, project, monkeypatch):
    monkeypatch.setattr(status, "check_startable", check_startable)
    init("claude", "--dry-run")
    monkeypatch.setattr(sys, "executable", "/bin/false")
    assert "cannot start pathguard" in init("claude", expect=2)
    assert tree(project) == {}


def test_doctor_advises_the_missing_post_tool_hook(init, first_init, home, monkeypatch, capsys):
    from pathguard.cli import doctor

    def report():
        assert main(["doctor"]) == 0
        return " ".join(capsys.readouterr().out.split())

    monkeypatch.setattr(doctor, "examine", lambda *_, **__: doctor.Report(True, {}, [], None, []))
    first_init("codex", "--user")
    output = report()
    assert "codex hook and MCP tools for all projects" in output and "Problem" not in output
    assert "post-tool hook is missing" in output and "`pathguard init codex --user` adds it" in output
    file = home / USER_FILES["codex"][0]
    write(file, file.read_text().replace("hook codex", "hook codex --no-journal"))
    assert "post-tool" not in report()


def test_doctor_reports_each_agent(init, project, monkeypatch, capsys):
    from pathguard.cli import doctor

    monkeypatch.setattr(doctor, "examine", lambda *_, **__: doctor.Report(True, {}, [], None, []))
    init("claude")
    init("codex", "--user")
    write(project / GEMINI, "{")
    assert main(["doctor"]) == 0
    output = " ".join(capsys.readouterr().out.split())
    assert "claude hook and MCP tools for this project codex hook and MCP tools for all projects" in output
    assert "cursor not set up" in output and "Problem (gemini, project)" in output
    main(["doctor", "--json"])
    agents = json.loads(capsys.readouterr().out)["agents"]
    assert [(each["agent"], each["scope"]) for each in agents if each["hook"]] == [
        ("claude", "project"),
        ("codex", "user"),
    ]


@pytest.mark.parametrize("before", [None, '// mine\n{"mcp": {"other": {"type": "remote"}},}\n'])
@pytest.mark.parametrize("scope", [[], ["--user"]], ids=["project", "user"])
def test_opencode_gets_the_server_and_no_hook(project, home, capsys, scope, before):
    file = (home / ".config/opencode" if scope else project) / (
        "opencode.jsonc" if before else "opencode.json"
    )
    if before:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(before)
    assert main(["init", "opencode", *scope]) == 0
    assert "own tools stay unguarded" in capsys.readouterr().out
    settings = jsonc.Document(file.read_text()).root.value
    command = [*PYTHON, "serve", *([] if scope else [str(project)])]
    assert list(settings) == ["mcp"] and settings["mcp"]["pathguard"] == {"type": "local", "command": command}
    found = [each for each in status.survey(str(project)) if each.agent == "opencode" and each.mcp]
    assert [(each.hook, each.problems) for each in found] == [(False, [])]
    assert main(["init", "opencode", *scope]) == 0 and "No change" in capsys.readouterr().out
    assert main(["init", "opencode", "--remove", *scope]) == 0
    assert (file.read_text() if file.exists() else None) == before
