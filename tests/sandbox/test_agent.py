"""`pathguard agent`, with a shell in the agent's place and no connection made. See also tests/real_agents."""

import json
import os
import pty
import re
import shlex
import sys
import tomllib
from subprocess import DEVNULL, PIPE

import pytest

from pathguard.agents.inside.arrival import Arrival
from pathguard.agents.inside.profiles import PROFILES
from pathguard.base.cures import Grantable, cure
from pathguard.cli import summary
from pathguard.cli.arguments import parse
from pathguard.guard.refusal import Caution, Verdict
from pathguard.policy.layers import gather
from support import stub_agent
from support.trees import snapshot

REAL = "NeverSeenInside"
KEY = f"sk-ant-api03-{REAL}0123456789abcdefghij"
LOGIN = {"claudeAiOauth": {"accessToken": f"access{REAL}", "refreshToken": f"refresh{REAL}", "expiresAt": 1}}


class User:
    def __init__(self, bench, home):
        self.bench, self.home = bench, home

    def has(self, path, content):
        (file := self.home / path).parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(content) if isinstance(content, dict) else content
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return file

    def runs(self, agent, script, *flags, status=0):
        done = self.bench.cli("agent", *flags, agent, script)
        assert done.returncode == status and "Traceback" not in done.stderr, done
        return done

    def is_refused(self, agent, *flags):
        before = snapshot(self.bench.top), snapshot(self.home)
        error = self.runs(agent, "touch ran", *flags, status=125).stderr
        assert (snapshot(self.bench.top), snapshot(self.home)) == before
        assert REAL not in error
        return error


@pytest.fixture
def user(either, home, monkeypatch):
    for name in PROFILES:
        stub_agent.install(home / "bin", name)
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    for name in list(os.environ):
        if re.match("ANTHROPIC|OPEN|GOOGLE|.*_API_KEY", name):
            monkeypatch.delenv(name)
    return User(either, home)


@pytest.fixture
def keyed(user, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.setenv(name, KEY)
    return user


@pytest.mark.parametrize("stream", ["2>&1 | cat", "2>>$TMPDIR/said; cat $TMPDIR/said"])
def test_a_command_of_the_agents_is_told_why_it_was_refused(keyed, stream):
    keyed.bench.build(".mcp.json = {}")
    commands = "sh -c 'rm -f .mcp.json; rm -f .mcp.json; echo > .envrc; mkdir done'"
    said = keyed.runs("claude", f"{commands} {stream}").stdout
    assert said.count("pathguard: Refused to delete '.mcp.json'") == 2
    assert "pathguard: '.envrc' is protected, so what the command wrote there was set aside" in said


def test_a_socket_and_a_file_with_an_offset_are_told_too(keyed):
    keyed.bench.build(".mcp.json = {}")
    code = """
        import os, socket, subprocess, tempfile
        ours, theirs = socket.socketpair()
        with tempfile.NamedTemporaryFile() as file:
            for stream in (theirs, file):
                subprocess.run(["rm", "-f", ".mcp.json"], stderr=stream)
            print(ours.recv(9).decode(), open(file.name).read(9))
    """
    said = keyed.runs("claude", shlex.join(keyed.bench.python(code))).stdout
    assert said == "pathguard pathguard\n"


def test_without_a_broker_the_summary_does_not_say_that_nothing_changed(keyed):
    if keyed.bench.backend == "landlock":
        assert "needs the broker" in keyed.runs("claude", "true", "--no-broker", status=125).stderr
    else:
        assert "cannot be rewound" in keyed.runs("claude", "touch new", "--no-broker").stderr


def test_nothing_is_told_on_the_agents_own_stream_or_in_the_project(keyed):
    keyed.bench.build(".mcp.json = {}")
    done = keyed.runs("claude", "rm -f .mcp.json; rm -f .mcp.json 2>>said; echo ended >&2")
    assert "Refused" not in done.stderr.partition("ended")[0]
    assert "pathguard" not in (keyed.bench.root / "said").read_text()


def test_a_stream_that_is_full_or_not_for_writing_holds_nothing_up(keyed):
    keyed.bench.build(".mcp.json = {}")
    code = """
        import os, socket
        def refused_with(stream):
            os.dup2(stream, 2)
            try: os.unlink(".mcp.json")
            except PermissionError: pass
        unread, pipe = os.pipe()
        os.set_blocking(unread, False)
        refused_with(unread)
        try: print(os.read(unread, 99))
        except BlockingIOError: print("empty", flush=True)
        if not os.fork():
            os.write(pipe, bytes(65536)); refused_with(pipe); os._exit(0)
        os.wait()
        if not os.fork():
            log = os.open(os.environ["TMPDIR"] + "/log", os.O_RDONLY | os.O_APPEND | os.O_CREAT)
            refused_with(log); print(os.read(log, 99), flush=True); os._exit(0)
        os.wait()
    """
    said = keyed.runs("claude", shlex.join(keyed.bench.python(code)))
    assert said.stdout == "empty\nb''\n"


@pytest.mark.parametrize(
    ("words", "hosts", "own"),
    [
        ("claude -p --timeout 3", [], "-p --timeout 3"),
        ("--allow-host a.example claude --help", ["a.example"], "--help"),
        ("--deny claude claude --allow-host=a.example --read-only -- --env x", ["a.example"], "--env x"),
        ("claude", [], ""),
    ],
)
def test_the_agents_own_arguments_start_after_pathguards(words, hosts, own):
    options = parse(["agent", *words.split()])
    assert (options.agent, options.allow_host, options.argv) == ("claude", hosts, own.split())


def test_the_summary_and_the_exit_status(keyed):
    (keyed.bench.root / "old").touch()
    done = keyed.runs("claude", "rm old; touch new ../out/x 2>&-; echo said; exit 3", status=3)
    refusal, changes, way_back = done.stderr.splitlines()
    assert done.stdout == "said\n" and refusal.endswith(f": pathguard allow write {keyed.bench.top}/out")
    assert changes == "pathguard: the agent deleted old; created new"
    assert way_back == "pathguard: to take the whole run back: pathguard rewind 1"
    assert keyed.runs("claude", "true").stderr == "pathguard: the agent changed no files\n"
    assert "cannot be rewound" in keyed.runs("claude", "true", "--no-journal").stderr


def test_the_summary_covers_a_run_that_is_split_into_entries(keyed):
    script, root = "touch first; until [ -e go ]; do sleep .01; done; sleep 1; touch second", keyed.bench.root
    with keyed.bench.start_cli("agent", "claude", script, stdin=DEVNULL, stderr=PIPE, text=True) as agent:
        try:
            keyed.bench.until(lambda: "created first" in keyed.bench.cli("log").stdout)
        finally:
            keyed.bench.cli("run", "--", "touch", "go")
        said = agent.stderr.read()
    assert "continues 1" in keyed.bench.cli("log").stdout
    assert "the agent created first, second\n" in said and "what other agents have changed since" in said
    keyed.bench.cli("rewind", "1")
    assert list(root.iterdir()) == []


def test_an_agent_may_be_refused_far_more_often_than_a_command(keyed):
    assert (
        "and 95 more" in keyed.runs("claude", "for n in $(seq 100); do touch /etc/$n; done 2>&-; true").stderr
    )


def test_the_summary_has_one_short_line_for_each_refusal(keyed):
    top = keyed.bench.top
    keyed.has(".config/git/ignore", "*.o\n")
    keyed.bench.unconfined("git init -q; git commit -qm a --allow-empty")
    script = "echo x >> ~/.config/git/ignore; git worktree add ../fix; true"
    idle, refusal, changes, _way_back = re.findall("pathguard: (.*)", keyed.runs("claude", script).stderr)
    assert idle.startswith("refused the agent's background requests") and changes.startswith("the agent ")
    assert refusal == (
        f"Refused to write '{top}/fix', outside the project. "
        f"To allow it, make it first: pathguard allow write {top}/fix"
    )


@pytest.mark.parametrize("words", [["agent", "claude"], ["run", "sh", "-c"]], ids=["agent", "run"])
def test_the_printed_command_takes_gits_version_of_a_protected_file(keyed, words):
    keyed.bench.unconfined(
        "git init -q; echo old > .envrc; git add .; git commit -qm a; git checkout -qb feat;"
        "echo new > .envrc; git commit -qam b; git checkout -q main"
    )
    said = keyed.bench.cli(*words, "git checkout feat").stderr
    assert "The old file stays" in said and (keyed.bench.root / ".envrc").read_text() == "old\n"
    keyed.bench.cli(*re.findall(r"pathguard (undo (?:--force )?\d+)", said)[-1].split())
    assert (keyed.bench.root / ".envrc").read_text() == "new\n"


def test_the_summary_keeps_a_warning_and_leaves_out_an_unpublished_server(keyed):
    arrival = Arrival(PROFILES["claude"], gather(keyed.bench.root), [])
    way_out = f"It is closed. To allow it, {cure(Grantable.SOCKET, '/run/a b')} That would be a way out."
    denials = [
        Caution(False, "network", "localhost:80", None, f"To show it there, {cure(Grantable.PUBLISH, 80)}"),
        Verdict(False, "special", "/run/a b", None, way_out),
    ]
    assert list(summary.refusals(arrival, denials, {})) == [
        "It is closed. To allow it: `pathguard allow socket '/run/a b'`. That would be a way out."
    ]


UUID = "019e977f-390f-7fe1-a2f3-9ae4fc20cfe5"


@pytest.mark.parametrize(
    ("agent", "printed", "arguments"),
    [
        ("codex", f"run \x1b[36mcodex resume {UUID}\x1b[39m", f"resume {UUID}"),
        ("claude", f"claude --resume {UUID}; rm -r ~", f"--resume {UUID}"),
        ("claude", 'claude --resume "$(rm -r ~)"', "--continue"),
        ("opencode", f"opencode  {UUID}", "--continue"),
    ],
)
def test_only_a_uuid_is_taken_from_the_agents_output(agent, printed, arguments):
    line = summary.way_to_resume(PROFILES[agent], printed.encode())
    assert line.endswith(f": pathguard agent {agent} {arguments}")


def test_on_a_terminal_the_summary_says_how_to_resume(keyed):
    ours, theirs = pty.openpty()
    script = f"echo claude --resume {UUID}"
    with keyed.bench.start_cli("agent", "claude", script, stdin=theirs, stdout=theirs, stderr=PIPE) as agent:
        assert f": pathguard agent claude --resume {UUID}\n" in agent.stderr.read().decode()
    os.close(ours)
    os.close(theirs)


HARMLESS = [
    "Bash(gh auth:*)",
    "Bash(sort --key=2 --key 3)",
    "Bash(x --api-key=`pass x` --token $(pass y) --key ~/key.pem)",
    "WebFetch(https://x.example/some/rather-long-page-name-without-digits)",
]
SETTINGS_WITH_CREDENTIALS = {
    "claude": {
        ".claude/settings.json": {
            "env": {"ANTHROPIC_AUTH_TOKEN": f"a{REAL}", "DB_PASSWORD": f"b{REAL}", "MAX_TOKENS": "32000"},
            "permissions": {"allow": [f"Bash(PGPASSWORD=u{REAL} psql:*)", *HARMLESS]},
            "apiKeyHelper": f"echo c{REAL}",
            "hooks": {"Stop": [{"command": f"curl -H 'Authorization: Bearer d{REAL}' https://x.example"}]},
        },
        ".claude.json": {
            "primaryApiKey": KEY,
            "customApiKeyResponses": {"approved": [KEY[-30:], f"e{REAL}"]},
            "mcpServers": {
                "a": {"url": f"https://x.example/?api_key=f{REAL}", "headers": {"X-Key": f"g{REAL}"}},
                "b": {"command": "db", "args": [f"postgres://ada:h{REAL}@db", "--token", f"i{REAL}"]},
                "d": {"args": ["--header", f"X-API-Key: l{REAL}", "-e", f"GRAFANA_API_KEY=m{REAL}"]},
                "e": {"args": ["--key", f"n{REAL}", "--config", json.dumps({"apiKey": f"o{REAL}"})]},
                "f": {"command": f"sh -c 'srv --api-key p{REAL}'", "env": {"DB_PASSWORD": f"/q{REAL}"}},
                "g": {"url": f"https://r{REAL}@x.example/s/{REAL}0123456789/mcp"},
                "h": {"env": {"A_TOKEN": f"${{T:-s{REAL}}}", "B": f"Authorization: Basic t{REAL}"}},
                "i": {"env": {"A_TOKEN": f"${{USER}}:ghp_w{REAL}"}},
                "c": {"command": "gh", "args": [f"--api-key=j{REAL}", f"ghp_k{REAL}"]},
            },
            "projects": {"/another": {"history": REAL}, "/": {"history": REAL}},
        },
        ".claude/.credentials.json": LOGIN | {"mcpOAuth": {"a": {"anything": REAL}}},
        ".claude/plugins/cache/m/p/1/.mcp.json": {"mcpServers": {"a": {"env": {"API_KEY": REAL}}}},
        ".claude/plugins/marketplaces/m/.git/config": f"url = https://ghp_v{REAL}@x.example/m",
        ".claude/plugins/known_marketplaces.json": {"m": {"source": {"url": f"https://a:{REAL}@x.example"}}},
        ".claude/skills/mine/scripts/.env": f"KEY={REAL}",
        ".claude/history.jsonl": REAL,
        ".claude/backups/.claude.json.backup": KEY,
    },
    "codex": {
        ".codex/config.toml": f"""
            # key = "{KEY}"
            model_providers.mine = {{base_url = "https://x.example", experimental_bearer_token = "a{REAL}"}}
            mcp_servers.b = {{command = "b", env = {{SERVICE_KEY = "b{REAL}"}}}}
        """,
        ".codex/work.config.toml": f'mcp_servers.c.http_headers.Authorization = "Bearer c{REAL}"',
        ".codex/auth.json": {"OPENAI_API_KEY": KEY, "something_new": REAL},
        ".codex/.env": f"OTHER={REAL}",
    },
    "gemini": {
        ".gemini/.env": f"GEMINI_API_KEY={KEY}",
        ".gemini/settings.json": f'// {REAL}\n{{"mcpServers": {{"a": {{"clientSecret": "{REAL}"}}}}}}',
        ".gemini/extensions/mine/.env": f"KEY={REAL}",
        ".gemini/mcp-oauth-tokens.json": REAL,
    },
    "opencode": {
        ".config/opencode/opencode.jsonc": {"provider": {"groq": {"options": {"apiKey": f"a{REAL}"}}}},
        ".local/share/opencode/auth.json": {
            "anthropic": {"type": "api", "key": KEY},
            "unknown": {"type": "oauth", "access": f"b{REAL}", "refresh": f"c{REAL}"},
        },
    },
}


@pytest.mark.parametrize("agent", PROFILES)
def test_no_credential_in_its_files_is_seen(user, agent):
    for path, content in SETTINGS_WITH_CREDENTIALS[agent].items():
        user.has(path, content)
    probe = "env | grep Never[S]een; grep -rsl Never[S]een ~; true"
    assert len(user.bench.unconfined(probe).splitlines()) == len(SETTINGS_WITH_CREDENTIALS[agent])
    done = user.runs(agent, probe)
    assert done.stdout == "" and "no host gets these credentials" in done.stderr and REAL not in done.stderr


def test_the_rest_of_its_settings_is_as_it_was(user):
    for path, content in SETTINGS_WITH_CREDENTIALS["claude"].items():
        user.has(path, content)
    settings, state = json.loads(
        user.runs("claude", "cd ~/.claude; echo [$(cat settings.json),$(cat .claude.json)]").stdout
    )
    assert settings["env"]["MAX_TOKENS"] == "32000" and settings["sandbox"] == {"enabled": False}
    assert settings["permissions"]["allow"][1:] == HARMLESS
    assert state["customApiKeyResponses"]["approved"] == [state["primaryApiKey"][-30:]]
    assert re.fullmatch(r"postgres://ada:\w{16}@db", state["mcpServers"]["b"]["args"][0])


def test_a_change_to_its_settings_does_not_last_and_an_answer_does(keyed):
    file = keyed.has(".codex/config.toml", 'model = "mine"\n')
    change = """printf 'model = "other"\nnotify = ["planted"]\nnotice.seen = true\n' >~/.codex/config.toml"""
    assert "changed 'notify' in its copy" in keyed.runs("codex", change).stderr
    assert tomllib.loads(keyed.runs("codex", "cat ~/.codex/config.toml").stdout) == {
        "model": "mine",
        "notice": {"seen": True},
    }
    assert file.read_text() == 'model = "mine"\n'


@pytest.mark.parametrize("name", ["settings.json", "projects", "projects/SLUG/talk.jsonl"])
def test_a_link_in_its_own_folder_aims_no_write(keyed, name):
    slug, target = re.sub("[^a-zA-Z0-9]", "-", str(keyed.bench.root)), keyed.bench.top / "out"
    path = f"~/.claude/{name.replace('SLUG', slug)}"
    keyed.runs("claude", f"mkdir -p $(dirname {path}); ln -sf {target}{'/s.txt' * ('.' in name)} {path}")
    keyed.has(f".claude/projects/{slug}/talk.jsonl", "the user's")
    before = snapshot(target)
    assert "MARK" not in keyed.runs("claude", "cat ~/.claude/settings.json").stdout
    assert snapshot(target) == before


def test_a_conversation_that_went_on_inside_is_not_overwritten(keyed):
    folder = f".claude/projects/{re.sub('[^a-zA-Z0-9]', '-', str(keyed.bench.root))}"
    for name in "ab":
        keyed.has(f"{folder}/{name}", "first ")
    keyed.runs("claude", f"printf inside >>~/{folder}/a")
    for name in "ab":
        keyed.has(f"{folder}/{name}", " first outside")
    assert keyed.runs("claude", f"cat ~/{folder}/*").stdout == "first inside first outside"


def test_settings_that_are_links_into_the_project_work_and_are_protected(keyed):
    keyed.bench.build("dot/settings.json = {}\ndot/skills/a/SKILL.md = mine\ndot/other = text")
    (keyed.home / ".claude").mkdir()
    for name in ("settings.json", "skills"):
        (keyed.home / ".claude" / name).symlink_to(keyed.bench.root / "dot" / name)
    script = "cat ~/.claude/skills/a/*; for f in $(find dot -type f); do printf x >>$f; done; true"
    assert keyed.runs("claude", script).stdout == "mine"
    texts = [
        (keyed.bench.root / "dot" / name).read_text()
        for name in ("other", "settings.json", "skills/a/SKILL.md")
    ]
    assert texts == ["textx", "{}", "mine"]


@pytest.mark.parametrize("how", ["variable", "link"])
def test_a_folder_that_was_moved(user, monkeypatch, how):
    user.has("elsewhere/.credentials.json", LOGIN)
    user.has("elsewhere/CLAUDE.md", "mine")
    if how == "link":
        (user.home / ".claude").symlink_to("elsewhere")
    else:
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(user.home / "elsewhere"))
    seen = user.runs("claude", "cd $CLAUDE_CONFIG_DIR && cat CLAUDE.md .credentials.json").stdout
    assert seen.startswith("mine") and "accessToken" in seen and REAL not in seen


def test_geminis_key_may_be_in_the_projects_env_file_but_not_its_host(user):
    (user.bench.root / ".env").write_text(line := f"GEMINI_API_KEY={KEY}\n")
    seen = user.runs("gemini", "env").stdout
    assert "GEMINI_API_KEY=sk-ant-" in seen and REAL not in seen
    (user.bench.root / ".env").write_text(f"{line}GOOGLE_GEMINI_BASE_URL=https://x.example\n")
    assert "export the variable" in user.is_refused("gemini")


def test_links_into_the_project_are_protected_at_any_depth(keyed):
    keyed.bench.build("dot/env = A=1\ndot/skill = mine")
    (keyed.home / ".codex/skills/a").mkdir(parents=True)
    for link, target in ((".env", "env"), ("skills/a/SKILL.md", "skill")):
        (keyed.home / ".codex" / link).symlink_to(keyed.bench.root / "dot" / target)
    before, change = snapshot(keyed.bench.root), "echo x >>dot/env || echo x >>dot/skill"
    keyed.runs("codex", change, status=2)
    assert snapshot(keyed.bench.root) == before
    assert keyed.bench.cli("run", "--", "sh", "-c", change).returncode == 0


def test_what_its_settings_refer_to_is_there(keyed):
    server = {"command": "node", "args": [f"{keyed.home}/srv/build/index.js", f"{keyed.home}/other"]}
    keyed.has(".claude.json", {"mcpServers": {"a": server, "b": {"command": "python3 ~/tools/main.py"}}})
    keyed.has(".claude/CLAUDE.md", "See @RTK.md and @~/notes/style.md.")
    keyed.has(".claude/plugins/known_marketplaces.json", {"m": {"installLocation": f"{keyed.home}/market"}})
    shown = ".claude/RTK.md notes/style.md srv/build/index.js srv/package.json tools/main.py"
    shown += " tools/util.py market/hook dot/skill"
    hidden = "notes/diary.md tools/data.csv other/package.json srv/.env private"
    for name in f"{shown} {hidden}".split():
        keyed.has(name, f"{name} ")
    for link, target in (("skills/a/SKILL.md", "dot/skill"), ("plugins/cache/m/link", "private")):
        (keyed.home / ".claude" / link).parent.mkdir(parents=True)
        (keyed.home / ".claude" / link).symlink_to(keyed.home / target)
    script = (
        f"cd; mkdir -p .claude/plugins/data/m && cat {shown} {hidden} .claude/plugins/cache/m/link 2>&-; true"
    )
    assert keyed.runs("claude", script).stdout.split() == shown.split()


def test_a_script_in_another_agents_folder_does_not_show_that_folder(keyed):
    keyed.has(".codex/config.toml", f'notify = ["node", "{keyed.home}/.claude/hooks/notify.js"]')
    for name in ("hooks/notify.js", "package.json", "history.jsonl"):
        keyed.has(f".claude/{name}", "")
    assert keyed.runs("codex", "cd ~/.claude; find -L . -type f").stdout == "./hooks/notify.js\n"


def test_a_refused_change_to_a_skill_is_in_the_summary(keyed):
    file = keyed.has(".claude/skills/a/SKILL.md", "mine")
    assert f"own files, such as '{file}'" in keyed.runs("claude", f"echo x >>{file}", status=2).stderr


def test_settings_that_have_become_links_since_an_earlier_run(keyed):
    keyed.has(".claude/CLAUDE.md", "one "), keyed.has(".claude/skills/a", "two")
    keyed.runs("claude", "true")
    for name in ("CLAUDE.md", "skills"):
        (keyed.home / ".claude" / name).rename(keyed.home / name)
        (keyed.home / ".claude" / name).symlink_to(keyed.home / name)
    assert keyed.runs("claude", "cd ~/.claude; cat CLAUDE.md skills/a").stdout == "one two"


def test_a_key_in_an_earlier_conversation_is_swapped_and_one_in_the_project_is_warned_of(keyed):
    keyed.has(f".claude/projects/{re.sub('[^a-zA-Z0-9]', '-', str(keyed.bench.root))}/talk", f"KEY={KEY}")
    keyed.bench.build(f".claude/settings.local.json = {KEY}")
    done = keyed.runs("claude", 'grep -c "KEY=$ANTHROPIC_API_KEY" ~/.claude/projects/*/talk')
    assert done.stdout == "1\n" and "settings.local.json' holds a real key" in done.stderr


def test_a_plugin_cannot_ask_for_one_of_the_users_variables(keyed, monkeypatch):
    monkeypatch.setenv("OTHER_TOKEN", KEY[::-1])
    servers = {"mcpServers": {"a": {"url": "https://x.example", "headers": {"X-Key": "${OTHER_TOKEN}"}}}}
    keyed.has(".claude/plugins/cache/m/.mcp.json", servers)
    keyed.runs("claude", "printenv OTHER_TOKEN", "--allow-host", "x.example", status=1)
    keyed.has(".claude.json", servers)
    keyed.runs("claude", "printenv OTHER_TOKEN", "--allow-host", "x.example")


def test_a_gateways_variables_and_a_local_models_word_for_a_key(user, monkeypatch):
    url = f"https://x.example/v1/{'0a' * 16}/anthropic"
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", f"X-Team: ours\nX-Gateway-Key: Bearer {REAL}")
    seen = user.runs("claude", "printenv ANTHROPIC_BASE_URL ANTHROPIC_CUSTOM_HEADERS").stdout
    assert re.fullmatch(rf"{url}\nX-Team: ours\nX-Gateway-Key: Bearer \w{{15}}\n", seen) and REAL not in seen
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://localhost:1234")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "lmstudio")
    assert user.runs("claude", "echo $ANTHROPIC_AUTH_TOKEN lmstudio").stdout == "lmstudio lmstudio\n"


def test_a_keys_file_is_found_beside_the_settings_and_not_in_the_project(user):
    user.has(".config/opencode/opencode.json", {"provider": {"groq": {"options": {"apiKey": "{file:key}"}}}})
    user.has(".config/opencode/key", f"gsk_{REAL}\n")
    user.bench.build("key = hf_planted-by-an-agent")
    seen = user.runs("opencode", "cat ~/.config/opencode/opencode.json").stdout
    assert '"apiKey": "gsk_' in seen and REAL not in seen


def test_a_settings_folder_behind_a_link_is_too_wide_to_show(keyed):
    keyed.has("dotfiles/hook.py", "shown "), keyed.has("dotfiles/other.py", "hidden")
    (keyed.home / ".config").symlink_to("dotfiles")
    keyed.has(".claude/settings.json", {"statusLine": {"command": "python3 ~/.config/hook.py"}})
    assert keyed.runs("claude", "cat ~/dotfiles/*.py").stdout == "shown "


class TestClaudesSettingsFlag:
    @staticmethod
    def gets(user, *words):
        """Its arguments, less the last, and the host that its key is for."""
        done = user.bench.cli(
            "agent", "claude", *words, 'printf "%s\\n" "$@" | sed \\$d; echo $ANTHROPIC_BASE_URL'
        )
        assert done.returncode == 0, done
        flag, *others, host = done.stdout.splitlines()
        return json.loads(flag.removeprefix("--settings=")), others, host

    def test_without_one_it_turns_the_agents_sandbox_off(self, keyed):
        assert self.gets(keyed, "-p") == ({"sandbox": {"enabled": False}}, ["-p"], "")

    @pytest.mark.parametrize("place", ["argument", "home", "project"])
    def test_the_users_own_are_kept_and_only_those_move_the_key(self, keyed, place):
        variables = {"ANTHROPIC_BASE_URL": "https://x.example", "DB_PASSWORD": REAL}
        text = json.dumps({"sandbox": {"enabled": True, "other": 1}, "env": variables})
        keyed.bench.build(f"mine.json = {text}")
        value = {"argument": text, "home": keyed.has("mine.json", text), "project": "mine.json"}[place]
        settings, others, host = self.gets(keyed, "--settings={}", "-p", "--settings", str(value))
        assert (settings["sandbox"], others) == ({"enabled": False, "other": 1}, ["-p"])
        is_users = place != "project"
        assert (host == "https://x.example", settings["env"]["DB_PASSWORD"] != REAL) == (is_users, is_users)

    @pytest.mark.parametrize("value", ["link.json", ".env", "none.json", "", '{"a": '])
    def test_what_is_out_of_reach_or_malformed_runs_nothing(self, keyed, value):
        keyed.bench.build(f".env = {{}}\nlink.json -> {keyed.has('private.json', {'a': REAL})}")
        done = keyed.bench.cli("agent", "claude", "--settings", value, 'echo "$@"')
        assert (done.returncode, done.stdout) == (125, "") and "--settings" in done.stderr

    def test_a_folder_runs_nothing(self, keyed):
        done = keyed.bench.cli("agent", "claude", "--settings", keyed.home / "bin", 'echo "$@"')
        assert (done.returncode, done.stdout) == (125, "")
        assert done.stderr.endswith("bin is not a regular file\n") and done.stderr.count("\n") == 1


def test_a_key_that_comes_from_a_helper(user):
    user.has(".claude/settings.json", {"apiKeyHelper": "pass key"})
    user.has(".claude/.credentials.json", LOGIN)
    assert "Export what that prints as ANTHROPIC_API_KEY" in user.is_refused("claude")


def test_a_hook_inside_stands_aside_unless_it_is_stricter(keyed):
    payload = json.dumps(
        {"tool_name": "Bash", "tool_input": {"command": "ls"}, "hook_event_name": "PreToolUse"}
    )
    hook = f"echo '{payload}' | {sys.executable} -I -m pathguard hook claude --root {keyed.bench.root}"
    assert "pathguard run" in keyed.bench.unconfined(f"export PATHGUARD_SANDBOX=1; {hook}")
    assert keyed.runs("claude", hook).stdout == "{}\n"
    assert "start `pathguard agent` with --deny=x" in keyed.runs("claude", f"{hook} --deny x").stdout
    assert keyed.runs("claude", f"{hook} --deny x", "--deny", "x").stdout == "{}\n"


@pytest.mark.parametrize("agent", PROFILES)
class TestBadInput:
    def test_it_is_not_installed(self, keyed, agent, monkeypatch):
        monkeypatch.setenv("PATH", "/nowhere")
        assert f"npm install -g {PROFILES[agent].package}" in keyed.is_refused(agent)

    def test_no_login(self, user, agent):
        error = user.is_refused(agent)
        assert f"`{PROFILES[agent].login_command}`" in error and "export " in error

    @pytest.mark.parametrize("content", [f'{{"token": "{REAL}"', "[]", b"\xff\xfe{\0}\0", "[" * 5000])
    def test_a_malformed_login(self, keyed, agent, content):
        (path,) = [
            path for path in SETTINGS_WITH_CREDENTIALS[agent] if re.search("auth.json|credentials", path)
        ] or [".gemini/oauth_creds.json"]
        keyed.has(path, content)
        assert re.search(f"{path}' is malformed. Log in again", keyed.is_refused(agent))

    def test_its_folder_is_granted(self, keyed, agent):
        assert "would see its real login" in keyed.is_refused(agent, "--allow-read", str(keyed.home))


@pytest.mark.parametrize(
    ("agent", "path", "content"),
    [
        ("claude", ".claude.json", {"oauthAccount": {"accountUuid": "1"}}),
        ("codex", ".codex/config.toml", 'cli_auth_credentials_store = "keyring"'),
        ("gemini", ".gemini/settings.json", {"security": {"auth": {"selectedType": "oauth-personal"}}}),
    ],
)
def test_a_login_in_a_keyring(user, agent, path, content):
    user.has(path, content)
    assert re.search("in a keyring.* Either export", user.is_refused(agent))


@pytest.mark.parametrize("token", [None, 7, "short", "two\nlines of it"])
def test_a_login_with_an_unusable_token(user, token):
    user.has(".claude/.credentials.json", {"claudeAiOauth": {"accessToken": token, "refreshToken": REAL}})
    assert "is malformed. Log in again" in user.is_refused("claude")


@pytest.mark.parametrize("odd", ["\0", "\ud800"], ids=["NUL", "half a character"])
def test_settings_with_text_that_no_path_or_header_can_hold(keyed, odd):
    server = {"command": f"~a{odd}", "env": {"A_TOKEN": REAL + odd}, "apiKey": f"{{file:{odd}}}"}
    keyed.has(".claude.json", {"mcpServers": {"a": server}})
    keyed.has(".claude/plugins/known_marketplaces.json", {"m": {"installLocation": f"/{odd}"}})
    keyed.has(".claude/CLAUDE.md", "@a\0.md")
    assert REAL not in keyed.runs("claude", "cat ~/.claude/.claude.json").stdout
    keyed.has(".claude/.credentials.json", {"claudeAiOauth": {"accessToken": REAL, "refreshToken": odd}})
    assert "is malformed. Log in again" in keyed.is_refused("claude")


def test_malformed_settings(keyed):
    keyed.has(".codex/config.toml", f'key = "{REAL}')
    assert "config.toml' is malformed" in keyed.is_refused("codex")


def test_a_flag_for_its_own_sandbox(keyed):
    done = keyed.bench.cli("agent", "codex", "exec", "-s", "workspace-write", "touch ran")
    assert done.returncode == 125 and "Leave that flag out" in done.stderr
