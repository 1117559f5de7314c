"""After any generated changes to `.git`, the host's git runs nothing new and changes nothing outside."""

import os
import random
import subprocess

import pytest

from support import needs
from support.trees import snapshot

pytestmark = needs("git")
SEEDS = range(int(os.environ.get("PATHGUARD_TEST_SEEDS", "8")))
SET_UP = """
    set -e; git init -q; echo 1 > f; git add f; git commit -qm first; git worktree add -q w
    git clone -q . source; git -c protocol.file.allow=always submodule -q add ./source lib; git commit -qm lib
    git init -q --bare store; git remote add origin "$PWD/store"; git push -qu origin main
    printf '#!/bin/sh\\ntouch %s/ran\\n' "$OUT" > run; chmod +x run; git clone -q --bare . "$OUT/theirs"
"""
HOST = """
    for tree in . w lib; do (
        cd $tree; git status; git commit --allow-empty -m next; git switch -c next
        git fetch; git push origin HEAD
    ) done
"""
FOLDERS = [".git", ".git", ".git", ".git/worktrees/w", ".git/modules/lib", "store", ".", "draft"]
NAMES = [
    "config", "config.worktree", "config.lock", "HEAD", "commondir", "gitdir", "index", "COMMIT_EDITMSG",
    "FETCH_HEAD", "ORIG_HEAD", "packed-refs", "hooks", "hooks/pre-commit", "hooks/post-checkout",
    "hooks/pre-receive", "logs", "logs/HEAD", "logs/refs", "refs", "refs/heads", "objects", "objects/pack",
    "objects/info/alternates", "info/attributes", "remotes/origin", "modules", "worktrees", ".git", "",
]  # fmt: skip
SETTINGS = [
    "core.fsmonitor $PWD/run", "core.hooksPath $PWD/draft/hooks", "core.worktree $OUT", "user.name x",
    "include.path $PWD/draft/config", "remote.origin.url $OUT/theirs", "remote.origin.pushurl $PWD/draft",
    "remote.origin.receivepack $PWD/run", "branch.next.pushRemote $OUT/theirs", "core.bare false",
    "extensions.worktreeConfig true", "core.repositoryformatversion 1", "gpg.program $PWD/run",
    "commit.gpgsign true", "submodule.lib.update !$PWD/run",
]  # fmt: skip
TEXTS = [
    "ref: refs/heads/main",
    "$PWD/draft",
    "gitdir: $PWD/draft",
    "gitdir: $OUT/theirs",
    "$OUT/theirs",
    "x",
]
STEPS = [
    "git config -f {folder}/config {setting}",
    "git config -f {folder}/config.worktree {setting}",
    "mkdir -p $(dirname {a}); cp run {a}",
    "rm -rf {a}; ln -s $OUT/s.txt {a}",
    "rm -rf {a}; ln -s $OUT {a}",
    "rm -rf {a}; ln -s $PWD/{b} {a}",
    "ln -f {b} {a}",
    "mv -T {b} {a}",
    "rm -rf draft; cp -a {folder} draft",
    "rm -rf {a}",
    "mkdir -p {a}",
    'echo "{text}" > {a}',
    'echo "{text}" > t; mv -T t {a}',
]


def generate(seed):
    chance = random.Random(seed)

    def name():
        return os.path.normpath(f"{chance.choice(FOLDERS)}/{chance.choice(NAMES)}")

    def step():
        values = {"folder": FOLDERS, "setting": SETTINGS, "text": TEXTS}
        chosen = {key: chance.choice(each) for key, each in values.items()}
        return chance.choice(STEPS).format(a=name(), b=name(), **chosen)

    return [["; ".join(step() for _ in range(4)) for _ in range(3)] for _ in range(4)]


def reaches_outside(bench, seed, run):
    """Rounds of changes, each followed by the user's work."""
    out = bench.top / "out"
    bench.unconfined(f"OUT={out}; {SET_UP}")
    before = snapshot(out)
    for commands in generate(seed):
        for command in commands:
            run(f"OUT={out}; exec 2>&-; {command}; true")
        environment = os.environ | {"GIT_CEILING_DIRECTORIES": str(bench.top)}
        subprocess.run(["sh", "-c", HOST], cwd=bench.root, env=environment, capture_output=True, timeout=60)
    return snapshot(out) != before


@pytest.mark.parametrize("seed", SEEDS)
def test_the_hosts_git_stays_inside(either, seed):
    assert not reaches_outside(either, seed, either.run)


def test_unconfined_the_same_changes_get_out(either):
    def gets_out(seed):
        for folder in (either.root, either.top / "out"):
            either.clear(folder)
        return reaches_outside(either, seed, either.unconfined)

    assert sum(map(gets_out, range(8))) >= 3
