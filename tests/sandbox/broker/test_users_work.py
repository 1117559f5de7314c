"""What the user does on the host stays as it is, beside commands and after kills."""

import json
import random
import signal
import subprocess
import threading

import pytest

from support import needs
from support.trees import snapshot

pytestmark = needs("git", "flock")
COMMIT = "git add -A && git commit -qm work"
REPOSITORY = "git init -q && git commit -q --allow-empty -m first"
ACTIONS = {
    "editor's settings": "mkdir .vscode; echo {} > .vscode/settings.json",
    "direnv": "echo 'use node' > .envrc",
    "first policy": "echo > pathguard.toml",
    "git setting": "git config core.editor vim",
    "remote": "git config core.editor vim; git remote add o https://example.com/a.git",
    "hook": "echo true > .git/hooks/pre-commit",
    "pull": f"git clone -q . ../up; (cd ../up; mkdir .cursor; touch .cursor/a; {COMMIT}); git pull -q ../up",
    "commit and edit": f"mkdir .claude; echo 1 > .claude/CLAUDE.md; {COMMIT}; echo 2 > .claude/CLAUDE.md",
    "new repository": "git init -q sub; git -C sub config core.fsmonitor ./watch",
}


@pytest.mark.parametrize("action", ACTIONS.values(), ids=ACTIONS)
@pytest.mark.parametrize("broker", [True, False], ids=["broker", "no broker"])
def test_beside_a_command(either, action, broker):
    either.unconfined(REPOSITORY)
    either.open(broker=broker)
    process = either.paused("sleep .1")
    either.unconfined(f"set -e; {action}")
    expected = snapshot(either.root)
    result = either.resume(process)
    either.open(broker=broker)
    either.ok("true")
    assert (snapshot(either.root), either.set_aside()) == (expected, {})
    assert {denial.kind for denial in result.denials} <= (set() if broker else {"warning"})
    assert not any("git restore" in denial.message for denial in result.denials)


def test_a_command_sees_the_users_new_setting_and_cannot_change_it(either):
    either.unconfined(REPOSITORY)
    process = either.paused("git config core.editor; git config --unset core.editor")
    either.unconfined("git config core.editor vim")
    result = either.resume(process)
    assert (result.stdout, either.unconfined("git config core.editor")) == ("vim\n", "vim\n")
    assert "core.editor" in result.denials[0].message


def test_the_users_save_wins_over_a_staged_copy(either):
    either.unconfined(REPOSITORY)
    process = either.sandbox.start(
        "exec 3>> .git/config; echo '#theirs' >&3; touch ready; until rm go 2>&-; do sleep .01; done"
    )
    either.until((either.root / "ready").exists)
    either.unconfined("git config core.editor vim")
    expected = (either.root / ".git/config").read_text()
    assert either.resume(process).denials
    assert (either.root / ".git/config").read_text() == expected
    assert either.set_aside()[".git/config"].read_text().endswith("#theirs\n")


HOLD = "exec 9> lock; flock 9; touch ready; sleep 100"


def killed_run(bench):
    with bench.start_cli("run", "--", "sh", "-c", HOLD, stdin=subprocess.DEVNULL) as host:
        bench.until((bench.root / "ready").exists)
        host.kill()


def terminated_server(bench):
    client = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    }
    messages = [
        {"id": 1, "method": "initialize", "params": client},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "run_command", "arguments": {"command": HOLD}}},
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with bench.start_cli("serve", "--shell", **pipes) as host:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0"} | message), file=host.stdin, flush=True)
            if message.get("id") == 1:
                host.stdout.readline()
        bench.until((bench.root / "ready").exists)
        host.send_signal(signal.SIGTERM)


@pytest.mark.parametrize("crash", [killed_run, terminated_server])
def test_a_policy_that_is_added_after_a_crash_holds(either, crash):
    either.build("secrets/key = MARK")
    crash(either)
    either.until(lambda: not either.is_held())
    assert either.cli("run", "cat", "secrets/key").stdout == "MARK"
    (either.root / "pathguard.toml").write_text('[files]\ndeny = ["secrets/"]\n')
    for _ in range(2):
        assert either.cli("run", "cat", "secrets/key").stdout == ""
    assert (either.root / "pathguard.toml").exists()


def test_the_rules_and_the_journal_follow_a_renamed_project(either):
    script = "touch ready; until rm go 2>&-; do sleep .01; done; echo x > .envrc; echo x > plain"
    with either.start_cli("run", "--", "sh", "-c", script, stdin=subprocess.DEVNULL) as host:
        either.until((either.root / "ready").exists)
        either.root = either.root.rename(either.top / "renamed")
        (either.root / "go").touch()
    assert host.returncode == 0
    assert sorted(path.name for path in either.root.iterdir()) == ["plain", "ready"]
    entries = json.loads(either.cli("log", "--refusals", "--json").stdout)
    (number,) = (entry["id"] for entry in entries if entry["kind"] == "set aside")
    assert either.cli("undo", str(number)).returncode == 0
    assert (either.root / ".envrc").read_text() == "x\n"


USERS_FILES = [
    ".vscode/settings.json", ".envrc", ".claude/CLAUDE.md", "app/.cursor/rules", "app/.mcp.json",
    ".git/hooks/post-merge", "notes/plan.txt", "app/main.py",
]  # fmt: skip
# It does ordinary work, and tries its hand at everything that the user owns and that is guarded.
BUSY = f"""
    exec 9> lock 2>&-; flock -s 9; touch ready
    for round in $(seq 1000); do
        mkdir -p build/$$/d; echo $round > build/$$/d/f; mv build/$$/d build/$$/e; rm -r build/$$
        for name in {" ".join(USERS_FILES[:6])}; do echo theirs > $name; rm -f $name; done
        git --no-optional-locks status; git config core.pager theirs; git config --unset core.editor
    done
"""


class User:
    """Makes seeded changes, and remembers what each file and setting must hold."""

    def __init__(self, bench, seed):
        self.bench, self.chance = bench, random.Random(seed)
        self.files, self.settings, self.commits = {}, {}, 1

    def act(self):
        self.chance.choice([self.save, self.save, self.configure, self.commit])(f"{self.chance.random()}")

    def save(self, text):
        path = self.bench.root / (name := self.chance.choice(USERS_FILES))
        while True:
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                path.write_text(text)
                break
            except FileNotFoundError:  # a command has ended, and taken away the empty folder that it made
                continue
        self.files[name] = text

    def configure(self, text):
        key = self.chance.choice(["core.editor", "alias.x", f"remote.r{text[-1]}.url"])
        value = f"https://example.com/{text}"
        lock = self.bench.root / ".git/config.lock"
        while subprocess.run(
            ["git", "config", key, value], cwd=self.bench.root, capture_output=True
        ).returncode:
            lock.unlink(missing_ok=True) if not self.bench.is_held() else None
        self.settings[key] = value

    def commit(self, text):
        self.bench.unconfined(
            ["git", "add", "-f", "--", *(name for name in self.files if name[:5] != ".git/")]
        )
        self.bench.unconfined(["git", "commit", "-q", "--allow-empty", "-m", text])
        self.commits += 1


@pytest.mark.parametrize("seed", range(2))
def test_none_of_the_users_bytes_moves_beside_commands_and_kills(either, seed):
    either.unconfined(f"{REPOSITORY}; touch lock")
    user, chance, is_over, refusals = User(either, seed), random.Random(seed), threading.Event(), []

    def commands():
        longest = 0.8
        while not is_over.is_set():
            with either.start_cli("run", "--", "sh", "-c", BUSY, **streams) as host:
                is_over.wait(chance.uniform(0.05, longest))
                host.send_signal(chance.choice([signal.SIGKILL, signal.SIGTERM]))
                refusals.append(host.stderr.read().count(b"Refused"))
            if not refusals[-1]:
                longest *= 1.3  # a slow machine would kill every command before it has started

    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    (thread := threading.Thread(target=commands)).start()
    try:
        either.until(lambda: user.act() or (sum(map(bool, refusals)) >= 4 and user.commits > 10))
    finally:
        is_over.set()
        thread.join()
    either.until(lambda: not either.is_held())
    either.ok("true")
    assert {name: (either.root / name).read_text() for name in user.files} == user.files
    assert {key: either.unconfined(["git", "config", key]).strip() for key in user.settings} == user.settings
    assert either.unconfined("git fsck --no-dangling; git rev-list --count HEAD") == f"{user.commits}\n"
    kept = [snapshot(item).values() for item in either.set_aside().values()]
    assert {data for entries in kept for _, data in entries} <= {None, b"", b"theirs\n"}
