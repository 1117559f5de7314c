"""One policy, one answer: `guard.check` and a command agree, on generated trees and policies."""

import json
import random

import pytest

from support.trees import build

FOLDERS = [
    "src",
    "lib",
    "secrets",
    "Secrets",
    "db",
    ".ssh",
    ".vscode",
    ".claude",
    "worktrees",
    "node_modules",
]
FILES = ["a.txt", "b.key", "B.KEY", ".env", ".env.ci", ".env.example", "id_rsa", ".mcp.json", "é x.sql"]
PATTERNS = [
    "secrets/", "*.key", "/src/*.txt", "db/**", "/lib", "**/db/*.sql", "src/lib/", "?.txt", "/db/src/a.txt",
    "!.env.ci", "!b.key", "!/src/a.txt", "!secrets/", "!.mcp.json",
]  # fmt: skip
PROBE = """
    import json, os, sys
    def works(action, path):
        try:
            return action(path) is not False
        except OSError:
            return False
    actions = {
        "read": lambda path: open(path).read() == "MARK",
        "write": lambda path: open(path, "r+").close(),
        "delete": os.remove,
    }
    print(json.dumps([works(actions[access], path) for path, access in json.load(sys.stdin)]))
"""


def generate(bench, seed):
    """Open a sandbox on a new tree and policy, and return the files."""
    chance = random.Random(seed)
    tops = ["proj"] * 5 + ["reference", "shared", "out"]
    names = {
        "/".join([chance.choice(tops), *chance.choices(FOLDERS, k=chance.randrange(4)), chance.choice(FILES)])
        for _ in range(120)
    }
    build(
        bench.top, "reference/\nshared/\nproj/lib/\n" + "\n".join(f"{name} = MARK" for name in sorted(names))
    )
    bench.open(
        read=["../reference", *["lib"] * (seed % 3 == 1)],
        write=["../shared", *["lib"] * (seed % 3 == 2)],
        deny=[
            line for line in chance.sample(PATTERNS, chance.randrange(4)) if line != "/lib" or not seed % 3
        ],
        protect=chance.sample(PATTERNS, chance.randrange(4)),
        read_only=seed % 7 == 6,
    )
    return [str(bench.top / name) for name in sorted(names)]


def disagreements(bench, paths):
    questions = [(path, access) for access in ("read", "write", "delete") for path in paths]
    verdicts = [bench.guard.check(*question) for question in questions]
    assert {verdict.allowed for verdict in verdicts} == {True, False}
    answers = json.loads(bench.run(bench.python(PROBE), input=json.dumps(questions)).stdout)
    return [
        (question, verdict)
        for question, verdict, answer in zip(questions, verdicts, answers, strict=True)
        if verdict.allowed != answer
    ]


@pytest.mark.parametrize("seed", range(14))
def test_they_agree_on_every_file(either, seed):
    assert disagreements(either, generate(either, seed)) == []


@pytest.mark.parametrize("seed", range(4))
def test_only_what_the_guard_would_make_is_left(either, seed):
    """Denied names are left out: a new one stays."""
    chance = random.Random(seed)
    either.open(protect=chance.sample(PATTERNS, 3))
    names = {
        "/".join([*chance.choices(FOLDERS, k=chance.randrange(3)), chance.choice(FILES)]) for _ in range(40)
    }
    verdicts = {name: either.guard.check(name, "write") for name in sorted(names)}
    expected = {name: each.allowed for name, each in verdicts.items() if each.reason in (None, "protected")}
    either.run(
        ["sh", "-c", 'for name; do mkdir -p "$(dirname "$name")"; touch "$name"; done', "-", *expected]
    )
    assert {name: (either.root / name).exists() for name in expected} == expected
