"""What ending TLS for a secret costs beside a plain tunnel, and what running inside adds to an agent's start.

Needs curl, openssl, and the agents that `make test-agents` installs.
"""

import argparse
import json
import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

import tls_traffic
from harness import compare, machine, print_ratios
from network import peak_memory, timed_inside
from sandboxes import PATHGUARD, PEERS, scratch_home, wall_time

TRAFFIC = ["/usr/bin/python3", "-I", "-S", "tls_traffic.py"]
TOKEN = "ghp_" + "Ab3d" * 9
LIMIT = 60
TUNNEL, SECRET = "plain tunnel", "with a secret"
CHUNKS = {
    "first chunk, kept connection": "kept",
    "first chunk, new connection": "new",
    "first chunk, a command's first connection": "first",
}
AGENTS = {
    "claude": "@anthropic-ai/claude-code-linux-*/claude",
    "codex": "@openai/codex/bin/codex.js",
    "gemini": "@google/gemini-cli/bundle/gemini.js",
    "opencode": "opencode-linux-*/bin/opencode",
}
AGENTS_FILES = {
    ".claude/.credentials.json": {"claudeAiOauth": {"accessToken": TOKEN, "refreshToken": TOKEN}},
    ".claude/settings.json": {"model": "opus"},
    ".claude.json": {"projects": {f"/other/{number}": {"allowedTools": []} for number in range(100)}},
    ".codex/auth.json": {"tokens": {"access_token": TOKEN, "refresh_token": TOKEN}},
    ".codex/config.toml": 'model = "gpt-5.5"\n',
    ".gemini/oauth_creds.json": {"access_token": TOKEN, "refresh_token": TOKEN},
    ".local/share/opencode/auth.json": {"anthropic": {"type": "api", "key": TOKEN}},
    **{f".claude/skills/{number}/SKILL.md": "A skill." for number in range(20)},
}


def download(port: int, megabytes: int) -> list[str]:
    curl = 'curl -fsS -o /dev/null -w "%{time_total}\\n" -H "Authorization: Bearer $TOKEN"'
    return ["sh", "-c", f"{curl} https://{tls_traffic.HOST}:{port}/{megabytes}"]


def measure_traffic(project: Path, port: int, rounds: int) -> None:
    rule, run = f"{tls_traffic.HOST}:{port}", [PATHGUARD, "run", "--root", "."]
    wrappers = {
        TUNNEL: [*run, "--allow-host", rule, "--env", "TOKEN", "--"],
        SECRET: [*run, "--secret", f"TOKEN={rule}", "--"],
    }
    commands = {title: [*TRAFFIC, which, str(port)] for title, which in CHUNKS.items()}
    columns = {
        title: compare(
            {
                name: partial(timed_inside, [*each, *command], project, LIMIT)
                for name, each in wrappers.items()
            },
            rounds=rounds,
        )
        for title, command in (commands | {"1 GB": download(port, 1000)}).items()
    }
    print_ratios(columns, baseline=TUNNEL)
    print()
    for title in CHUNKS:
        print(f"{title}: {1000 * (columns[title][SECRET] - columns[title][TUNNEL]):+.1f} ms")
    small, large = (peak_memory(wrappers[SECRET], download(port, size), project) for size in (100, 1000))
    print(f"pathguard's peak memory: {small:.1f} MB for 100 MB, {large:.1f} MB for 1 GB\n")


def measure_starts(project: Path, home: Path, rounds: int) -> None:
    for name, content in AGENTS_FILES.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(content if isinstance(content, str) else json.dumps(content))
    (programs := home / ".local/bin").mkdir()
    os.environ["PATH"] = f"{programs}:{os.environ['PATH']}"
    columns = {}
    for name, pattern in AGENTS.items():
        (programs / name).symlink_to(next((PEERS.parent / "agents/node_modules").glob(pattern)))
    for name in AGENTS:
        commands = {
            "pathguard run -- true": [PATHGUARD, "run", "--root", ".", "--", "true"],
            "unconfined": [name, "--version"],
            "inside": [PATHGUARD, "agent", "--root", ".", name, "--version"],
        }
        times = compare(
            {way: partial(wall_time, each, project) for way, each in commands.items()}, rounds=rounds
        )
        columns[name] = times | {"added to its start": times["inside"] - times["unconfined"]}
    print_ratios(columns, baseline="pathguard run -- true")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    print(f"{machine()}\nWall time: the median of {rounds} runs, after one to warm up.\n")
    with scratch_home() as home:
        (project := home / "project").mkdir()
        shutil.copy(tls_traffic.__file__, project)
        certificate = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key -out cert "
            f"-subj /CN=benchmark -addext subjectAltName=IP:{tls_traffic.HOST} && cat cert key >both"
        )
        subprocess.run(certificate, shell=True, cwd=home, check=True, capture_output=True)
        os.environ |= {"TOKEN": TOKEN, "SSL_CERT_FILE": f"{home}/cert", "CURL_CA_BUNDLE": f"{home}/cert"}
        pipe = subprocess.PIPE
        with subprocess.Popen(
            [*TRAFFIC, "serve", home / "both"], cwd=project, stdin=pipe, stdout=pipe
        ) as server:
            assert server.stdout
            measure_traffic(project, int(server.stdout.readline()), rounds)
        measure_starts(project, home, 3 * rounds)
    print(f"\nLoad average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
