import shlex

import pytest

from pathguard import Denied, Guard, Policy
from pathguard.guard.api import gate_of
from pathguard.policy.rules import Place
from support.trees import build

BUILT_IN = {
    "denied": ".env a/.env.local .ENV .netrc .pypirc .git-credentials .ssh/a a/.aws/a .gnupg/a a/id_ed25519",
    "protected": ".git .GIT/config a/.git/x a/pathguard.toml .mcp.json .claude/a .codex/a .gemini/a "
    ".cursor/a .agents/a .vscode/a .husky/a .envrc .claude/worktrees/x/.git",
    None: ".env.example .env.test .env.prod.sample .env/bin/python ca.pem id_rsa.pub .gitignore .github/a "
    "a/.vscode/a .claude/worktrees/x/a node_modules/a/.env a/.venv/a/.git/x venv/id_rsa",
}


@pytest.mark.parametrize("expected", BUILT_IN)
def test_built_in_rules(reason, expected):
    paths = BUILT_IN[expected].split()
    assert {path: reason(path, "write") for path in paths} == dict.fromkeys(paths, expected)
    assert {reason(path) for path in paths} == {"denied" if expected == "denied" else None}


def test_a_dependency_tree_is_known_by_name_alone(project, reason):
    build(project, "env/pyvenv.cfg = x")
    assert (reason("venv/.env"), reason("env/.env")) == (None, "denied")


def test_the_users_rules_reach_where_built_in_ones_stop(reason):
    assert reason("node_modules/.env", policy=Policy(deny=".env")) == "denied"
    assert reason(".claude/worktrees/a", "write", Policy(protect="/.claude")) == "protected"


def test_the_innermost_root_decides_writability(tmp_path, project, reason):
    build(project, "vendor/mine/")
    policy = Policy(read=["..", "vendor"], write="vendor/mine")
    paths = ["../a", "a", "vendor/a", "VENDOR/a", "vendor/mine/a"]
    assert [reason(path, "write", policy) for path in paths] == [
        "read-only", None, "read-only", "read-only", None,
    ]  # fmt: skip
    assert reason("vendor/a", "write", Policy(read="vendor", write="vendor")) == "read-only"
    assert reason("vendor/mine/a", "write", Policy(write="vendor/mine", read_only=True)) == "read-only"


def test_the_patterns_of_every_enclosing_root_apply(project, reason):
    build(project, "lib/")
    deny = ["/top", "/lib/inner"]
    assert reason("lib/top", policy=Policy(deny=deny)) is None
    assert {reason(path, policy=Policy(deny=deny, write="lib")) for path in ("lib/top", "lib/inner")} == {
        "denied"
    }


def test_a_root_cannot_be_moved_with_its_parent(project, reason):
    build(project, "a/lib/")
    assert reason("a", "delete") is None
    assert reason("a", "delete", Policy(read="a/lib")) == "protected"


@pytest.mark.parametrize("path", [".config/pathguard/config.toml", ".local/state/pathguard/trust/a"])
def test_no_policy_opens_pathguards_own_files(home, reason, path):
    policy = Policy(deny="!*", protect="!*", write="~")
    assert reason(home / path.replace("pathguard", "other"), "write", policy) is None
    assert reason(home / path, "read", policy) == reason(home / path, "write", policy) == "denied"
    (home / path).parent.mkdir(parents=True)
    assert reason(home / path, "write", Policy(write=(home / path).parent)) == "denied"


def test_own_files_cannot_be_planted(home):
    build(home, "x/pathguard/config.toml = [files]")
    with Guard(home) as guard:
        with pytest.raises(Denied):
            guard.rename("x", ".config")
        with pytest.raises(Denied):
            guard.symlink(".config", target="x")
        guard.symlink(".other", target="x")
        guard.rename("x", ".another")
    assert not (home / ".config").exists()


def test_own_files_are_followed_through_links(home, reason):
    build(home, "dots/config/pathguard/config.toml -> ../../real.toml\ndots/real.toml = [files]")
    assert reason("dots/real.toml", root=home) is None
    build(home, ".config -> dots/config")
    assert reason("dots/real.toml", root=home) == "denied"
    assert reason(".config", "delete", root=home) == "protected"


@pytest.mark.parametrize("name", ["a b.key", "[x]*.key", "{a,b}.key", "d/!.key"])
def test_the_exception_that_a_refusal_offers_works(project, reason, name):
    with Guard(project, Policy(deny="*.key")) as guard:
        offered = shlex.split(guard.check(name).message.partition("--deny ")[2].partition(", or add")[0])
    policy = Policy(deny=["*.key", *offered])
    assert (reason(name, policy=policy), reason("other.key", policy=policy)) == (None, "denied")


def test_a_deep_tree_costs_in_proportion_to_its_depth(tmp_path, monkeypatch):
    steps, child = [], Place.child
    monkeypatch.setattr(Place, "child", lambda *arguments: steps.append(1) or child(*arguments))
    with Guard(tmp_path) as guard:
        rules = gate_of(guard).rulebook.for_reading
        paths = [str(tmp_path) + "/d" * depth for depth in range(1, 1400)]
        assert not any(rules.place(path, True).denied for path in (*paths, *reversed(paths)))
        assert rules.place(f"{paths[700]}/.aws/d/d", True).denied
        assert not rules.place(f"{paths[700]}/.awsome/d/d", True).denied
    assert len(steps) < 4 * len(paths)
