"""Each agent's interactive screen, in a real terminal."""

import re
import shlex
import subprocess
import time

import pytest
from real_agents.cloud import KEY
from real_agents.machine import PROJECT

from support import needs

pytestmark = needs("tmux")


class Screen:
    def __init__(self, socket):
        self._tmux = ["tmux", "-u", "-f", "/dev/null", "-S", str(socket)]

    def tmux(self, *words):
        return subprocess.run([*self._tmux, *words], capture_output=True, text=True).stdout

    def start(self, machine, argv):
        variables = [f"{name}={value}" for name, value in (machine.env | {"TERM": "xterm-256color"}).items()]
        # A shell with job control, as the user's is.
        script = f"set -m; {shlex.join(map(str, argv))}; echo ENDED $?; sleep 100"
        command = ["env", "-i", *variables, *machine.command("bash", "-c", script)]
        self.tmux("new-session", "-d", "-x", "200", "-y", "50", *command)

    @property
    def text(self):
        return self.tmux("capture-pane", "-p", "-J", "-S", "-")

    def wait_for(self, pattern):
        deadline = time.monotonic() + 45
        while not re.search(pattern, self.text):
            assert time.monotonic() < deadline, self.text
            time.sleep(0.1)

    def press_until(self, key, pattern):
        """A program may throw away what is typed just after it has drawn a question."""
        for _ in range(10):
            if re.search(pattern, self.text):
                return
            self.tmux("send-keys", key)
            time.sleep(1)
        self.wait_for(pattern)

    def enter(self, text):
        self.tmux("send-keys", "-l", text)
        self.wait_for(re.escape(text))
        time.sleep(0.5)  # or it would be taken for part of a paste
        self.tmux("send-keys", "Enter")


@pytest.fixture
def screen(tmp_path):
    yield (made := Screen(tmp_path / "tmux"))
    made.tmux("kill-server")


def test_the_screen_is_the_agents_until_the_summary(stage, screen):
    agent, machine = stage.agent, stage.machine
    if agent.name == "claude":
        answers = {
            "customApiKeyResponses": {"approved": [KEY[-20:]]},
            "projects": {PROJECT: {"hasTrustDialogAccepted": True}},
        }
        stage.write_home(
            {".claude.json": answers, ".claude/settings.json": {"skipDangerousModePermissionPrompt": True}}
        )
    elif agent.name != "codex":
        stage.log_in()
    work = "touch made /etc/planted; mkdir .vscode; touch .vscode/a; curl -s https://far.example/; true"
    prompt, _ = stage.expect(agent.shell(f"({work}) >/dev/null 2>&1"))
    screen.start(machine, stage.argv(agent.interactive()))
    if agent.name == "codex":
        screen.wait_for("Use existing model")
        screen.press_until("Down", r"\S 2\. Use existing model")
        screen.tmux("send-keys", "Enter")
    screen.wait_for(agent.ready)
    screen.enter(prompt)
    screen.wait_for(r"Done\.")
    deadline = time.monotonic() + 20
    while "far.example" not in machine.pathguard("log", "--refusals"):
        assert time.monotonic() < deadline
    assert re.findall(r"pathguard: (?!not enforced).*", screen.text) == []
    screen.enter("/exit")  # a Ctrl-C that came just after the agent's end would end the whole terminal
    screen.wait_for("ENDED")
    summary = screen.text
    assert "ENDED 0" in summary and "the agent created made" in summary
    assert "pathguard allow host far.example" in summary and "Refused to write '/etc/planted'" in summary
    assert re.search(r"set aside '.vscode'.* pathguard undo \d+", summary)
    assert "does not last" not in summary
    machine.pathguard(*re.search(r"pathguard (rewind \d+)", summary)[1].split())
    assert not (machine.project / "made").exists()
    if agent.name == "codex":  # the answer to its question is remembered
        screen.tmux("kill-session")
        screen.start(machine, stage.argv(agent.interactive()))
        screen.wait_for(agent.ready)
