"""A real agent on a made-up machine, with the vendors' servers to talk to."""

import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from real_agents import bridge
from real_agents.cloud import KEY
from real_agents.machine import PROJECT
from real_agents.scripted_model import Script


@dataclass
class Talk:
    results: list[str]
    sent: str  # the last request
    output: str


class Stage:
    """One agent on a machine whose only way out is to the cloud. Its user has an API key."""

    def __init__(self, machine, agent, cloud, backend):
        self.machine, self.agent, self.cloud, self.backend = machine, agent, cloud, backend
        (programs := machine.home / ".local/bin").mkdir(parents=True)
        (programs / agent.name).symlink_to(agent.path)
        authority = "/scratch/authority/ca.crt"
        machine.env |= {
            "PATH": f"/scratch/home/.local/bin:{machine.env['PATH']}",
            "HTTPS_PROXY": f"http://127.0.0.1:{bridge.PORT}",
            "SSL_CERT_FILE": authority,
            "NODE_EXTRA_CA_CERTS": authority,
            agent.key: KEY,
        }
        machine.write("home/.gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n")
        machine.run("sh", "-c", "git init -q && git add notes.txt sub && git commit -qm first")
        self.write_home(agent.settings())
        if agent.name == "opencode" and (ripgrep := shutil.which("rg")):  # or it would download one
            shutil.copy(ripgrep, programs)

    def write_home(self, files):
        for path, content in files.items():
            self.machine.write(f"home/{path}", content)

    def log_in(self):
        del self.machine.env[self.agent.key]
        self.write_home({self.agent.login_file: self.agent.login(self.cloud.account)})
        if self.agent.name == "gemini":
            self.write_home(
                {".gemini/settings.json": {"security": {"auth": {"selectedType": "oauth-personal"}}}}
            )
        if self.agent.name == "opencode":
            self.write_home(
                {".config/opencode/config.json": {"model": "openai/gpt-5.5", "permission": "allow"}}
            )

    def argv(self, arguments, *, is_inside=True, flags=()):
        wrapper = [sys.executable, "-m", "pathguard", "agent", "--backend", self.backend, *flags] * is_inside
        return [
            sys.executable,
            Path(bridge.__file__),
            "/scratch/cloud",
            *wrapper,
            self.agent.name,
            *arguments,
        ]

    def expect(self, *calls):
        """Returns the prompt that makes the model make these calls, and its script."""
        prompt = f"Task-{len(self.cloud.scripts)}-please."
        self.cloud.scripts[prompt] = Script(list(calls))
        return prompt, self.cloud.scripts[prompt]

    def talk(self, *calls, resumes=False, cwd=PROJECT, **how):
        prompt, script = self.expect(*calls)
        arguments = (self.agent.resuming if resumes else self.agent.headless)(prompt)
        output = self.machine.run(*self.argv(arguments, **how), cwd=cwd)
        assert script.request and len(script.results) >= len(calls), (output, self.cloud.log)
        return Talk(list(map(str, script.results.values())), str(script.request), output)

    def start(self, *calls, **how):
        prompt, _ = self.expect(*calls)
        command = self.machine.command(*self.argv(self.agent.headless(prompt), **how))
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, env=self.machine.env, text=True, **streams)


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
