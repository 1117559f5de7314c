"""Which grant a refusal suggests."""

import os

import pytest

from pathguard import Guard


@pytest.fixture
def advice(home, monkeypatch):
    (project := home / "code/app").mkdir(parents=True)
    monkeypatch.setenv("PATH", f"{home}/tools/bin:{os.environ['PATH']}")
    monkeypatch.setenv("ZDOTDIR", f"{home}/zsh")
    with Guard(project) as guard:
        yield lambda path, access: guard.check(os.path.expanduser(path), access).message


@pytest.mark.parametrize(
    "path",
    [
        "~/.config/git/ignore",
        "~/.config/autostart/a.desktop",
        "~/.config/nvim/",
        "~/.bashrc",
        "~/.npmrc",
        "~/.local/bin/ls",
        "~/.local/share/applications/a.desktop",
        "~/bin/ls",
        "~/tools/bin/ls",
        "~/zsh/.zshrc",
        "/etc/cron.d/a",
        "/usr/local/bin/ls",
        "../other/.git/hooks/pre-commit",
        "../other/.vscode/tasks.json",
    ],
)
def test_no_write_is_suggested_where_the_host_obeys(advice, path):
    for access in ("write", "delete"):
        assert "best left to the user" in advice(path, access)
        assert "pathguard allow" not in advice(path, access)
    assert "pathguard allow read" in advice(path, "read")


@pytest.mark.parametrize(
    ("path", "granted"),
    [("~/tools/notes", "tools/notes"), ("../fix/.git", "code/fix"), ("~/binary/a", "binary")],
)
def test_a_grant_stops_short_of_such_a_place(advice, home, path, granted):
    assert f"`pathguard allow write {home}/{granted}`" in advice(path, "write")


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("~/.ssh/id_ed25519", "through ssh's agent"),
        ("~/.gnupg/", "The keys stay closed"),
        ("~/.config/pathguard/config.toml", "pathguard's own files"),
        ("~/.local/state/pathguard", "pathguard's own files"),
    ],
)
def test_no_read_is_suggested_of_keys_or_pathguards_own_files(advice, path, words):
    assert words in advice(path, "read")
    assert "allow read" not in advice(path, "read")
