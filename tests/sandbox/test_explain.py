"""From real programs' error lines to the rule behind them."""

import pytest

from pathguard import Guard, Policy
from pathguard.guard.api import gate_of
from pathguard.sandbox.explain.paths import MAX_DENIALS, denials
from support.trees import build

TREE = """
proj/.git/config = x
proj/.env = x
proj/my file.key = x
proj/sub/a.key = x
proj/locked/f = x
proj/link -> ../out/s.txt
out/s.txt = x
"""


@pytest.fixture
def top(tmp_path):
    return build(tmp_path.resolve(), TREE)


@pytest.fixture
def explain(top):
    with Guard(top / "proj", Policy(deny=["*.key", "vault/"], protect=["/locked/"])) as guard:
        yield lambda text, cwd=".": denials(
            gate_of(guard), lambda path: path.startswith("/usr/"), cwd, text.encode(errors="surrogateescape")
        )


@pytest.mark.parametrize(
    ("line", "reason", "path"),
    [
        ("cat: .env: Permission denied", "denied", ".env"),
        ("cat: 'my file.key': Permission denied", "denied", "my file.key"),
        ("bash: line 1: my file.key: Permission denied", "denied", "my file.key"),
        ("zsh: permission denied: .env", "denied", ".env"),
        ("sh: 1: cannot open .env: Permission denied", "denied", ".env"),
        ("sh: 1: cannot create locked/f: Read-only file system", "protected", "locked/f"),
        ("sh: 1: cannot create /srv/x/y: Directory nonexistent", "outside", "/srv/x/y"),
        ("sh: 1: cd: can't cd to /srv/x", "outside", "/srv/x"),
        ("sh: 1: /srv/tool: not found", "outside", "/srv/tool"),
        ("rm: cannot remove \u2018locked\u2019: Device or resource busy", "protected", "locked"),
        ("touch: cannot touch '/usr/x': Read-only file system", "outside", "/usr/x"),
        ("PermissionError: [Errno 13] Permission denied: 'sub/a.key'", "denied", "sub/a.key"),
        ("python: can't open file '/srv/a.py': [Errno 2] No such file or directory", "outside", "/srv/a.py"),
        ("Error: EROFS: read-only file system, open 'locked/f'", "protected", "locked/f"),
        ("open /srv/go.mod: no such file or directory", "outside", "/srv/go.mod"),
        ("a.c:1:10: \x1b[31mfatal error: \x1b[m/srv/a.h: No such file or directory\r", "outside", "/srv/a.h"),
        ("\t/srv/go/src/a.test/b (from $GOPATH)", "outside", "/srv/go/src/a.test/b"),
        ("cat: vault/x: No such file or directory", "denied", "vault/x"),
        ("cat: link: No such file or directory", "outside", "../out/s.txt"),
    ],
)
def test_spellings(explain, top, line, reason, path):
    (verdict,) = explain(f"before\n{line}\nafter\n")
    assert (verdict.allowed, verdict.reason) == (False, reason)
    assert verdict.path == str((top / "proj" / path).resolve())
    assert ("best left to the user" if path == "/usr/x" else "To allow it") in verdict.message


@pytest.mark.parametrize(
    "line",
    [
        "cat: missing.txt: No such file or directory",
        "cat: .env.local: No such file or directory",
        "cat: /usr/include/missing.h: No such file or directory",
        "cat: /proc/99/status: No such file or directory",
        "sh: 1: nosuch: not found",
        "fatal: 'origin' does not appear to be a git repository",
        "fatal: repository 'a\0b' does not exist",
        "GET /api/users: not found",
        "sh: 1: ./locked/f: Permission denied",
        "fatal: Unable to create '.git/index.lock': Permission denied",
        "git@example.com: Permission denied (publickey).",
        "loaded '.env' and '/srv/x'",
        "cat: a\0b: Permission denied",
        "cat: \udcff: Permission denied",
        pytest.param(f"cat: {'x' * 5000}: Permission denied", id="long"),
    ],
)
def test_no_false_alarm(explain, line):
    assert explain(line) == []


def test_paths_start_where_the_command_did(explain, top):
    (verdict,) = explain("cat: a.key: Permission denied", cwd="sub")
    assert verdict.path == f"{top}/proj/sub/a.key"


def test_each_once_and_bounded(explain):
    assert len(explain("cat: .env: Permission denied\ncat: ./.env: Permission denied\n" * 50)) == 1
    assert len(explain("".join(f"cat: {n}.key: Permission denied\n" for n in range(9999)))) == MAX_DENIALS


@pytest.mark.parametrize("entry", ["probe/f = x", "probe = x", "probe -> {T}/proj", "probe -> /usr/bin"])
def test_what_exists_outside_makes_no_difference(explain, top, entry):
    line = f"cat: {top}/probe/f: No such file or directory"
    before = explain(line)
    build(top, entry)
    assert explain(line) == before != []


def test_private_folders(explain, home):
    assert "their own /tmp" in explain("cat: /tmp/x.txt: No such file or directory")[0].message
    assert "their own home" in explain(f"cat: {home}/x.txt: No such file or directory")[0].message


def test_git_gets_both_cures(explain, top):
    (verdict,) = explain('error: open("sub/a.key"): Permission denied', cwd="sub")
    assert verdict.path == f"{top}/proj/sub/a.key"
    assert "--deny '!" in verdict.message
    assert "git update-index --skip-worktree sub/a.key" in verdict.message


@pytest.mark.parametrize(
    "line",
    [
        "error: could not write config file .git/config: Device or resource busy",
        "cp: cannot create regular file '.git/hooks/pre-commit': Read-only file system",
    ],
)
def test_locked_git_settings(explain, line):
    (verdict,) = explain(line)
    assert "outside the sandbox" in verdict.message


@pytest.mark.parametrize("path", ["/tmp/wt", "/var/tmp/wt/a"])
def test_a_name_that_is_missing_from_the_commands_tmp_is_no_refusal(explain, path):
    (verdict,) = explain(f"ls: cannot access '{path}': No such file or directory")
    assert verdict.message.startswith(f"Commands have their own /tmp, at $TMPDIR, and '{path}' is not in it.")
    assert "Only if it is one of the user's files" in verdict.message


def test_a_forged_remote_gets_no_offer_to_write_settings(explain):
    _, pushing = explain("fatal: '~/.config/git' does not appear to be a git repository")
    assert "best left to the user" in pushing.message and "allow" not in pushing.message
