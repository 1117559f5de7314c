"""Each objection to a file's content, beside the nearest content that passes. No command runs here."""

import os
import subprocess

import pytest

from pathguard import Guard, Policy
from pathguard.guard.api import gate_of
from pathguard.guard.beneath import Owned
from pathguard.policy.commands import Kind
from pathguard.sandbox.checks import ContentChecks, read_small
from support import needs
from support.trees import build

pytestmark = needs("git")
HEAD = "ref: refs/heads/main"
TREE = f"""
    proj/.git/HEAD = {HEAD}
    proj/.git/config = [core]bare=false
    proj/.git/objects/
    proj/.git/refs/
    proj/store/HEAD = {HEAD}
    proj/store/objects/
    proj/lib/
    proj/sub/
    proj/link -> sub
    proj/file = x
    out/
"""
NOWHERE = "/tmp/pathguard-test-nowhere/a"


class Checking:
    def __init__(self, top):
        self.top, self.root = build(top, TREE), top / "proj"
        self.facts = {"has_own_tmp": True}

    def checks(self):
        with Guard(self.root, Policy(read=["lib"], deny=["hidden/"])) as guard:
            rulebook = gate_of(guard).rulebook
            return ContentChecks(rulebook.for_changing(), rulebook.configs, **self.facts)

    def _bytes(self, text):
        return None if text is None else text.replace("{P}", str(self.root)).encode()

    def objection(self, kind, path, new, old=""):
        return self.checks().objection(Kind[kind], f"{self.root}/{path}", self._bytes(old), self._bytes(new))

    def to_move(self, kind, old, new, content):
        paths = f"{self.root}/{old}", f"{self.root}/{new}"
        return self.checks().objection_to_move(Kind[kind], *paths, self._bytes(content))

    def to_remote(self, path):
        return self.objection("GIT_CONFIG", ".git/config", f'[remote "o"]\nurl = {path}')

    def to_work_tree(self, settings, name="sub/.git"):
        (self.root / ".git/config").write_text(settings)
        return self.checks().objection_to_work_tree(f"{self.root}/{name}", f"{self.root}/.git")


@pytest.fixture
def checking(tmp_path):
    return Checking(tmp_path.resolve())


def require_answer(objection, words):
    assert objection is None if words is None else words in (objection or "")


@pytest.mark.parametrize(
    ("kind", "path", "content", "words"),
    [
        ("ORDINARY", "a", "anything", None),
        ("ORDINARY", "a", None, "only a regular file"),
        ("ENV_FILE", ".env", "PORT=1", None),
        ("ENV_FILE", ".env", "BASH_ENV=x", "it sets BASH_ENV"),
        ("TOP_HEAD", "HEAD", "a heading", None),
        ("TOP_HEAD", "HEAD", HEAD, "for a repository"),
        ("TOP_HEAD", "HEAD", "A" * 40, "for a repository"),
        ("GIT_HEAD", ".git/HEAD", f"{HEAD}\n", None),
        ("GIT_HEAD", ".git/HEAD", "x", "neither a branch"),
        ("GIT_RERERE", ".git/rr-cache", "", "rerere"),
        ("GIT_SYMLINK_PROBE", ".git/tabcdef", "testing", None),
        ("GIT_SYMLINK_PROBE", ".git/tabcdef", "../../out", "follows the links"),
        ("GIT_CONFIG", ".git/config", "[user]name=x", None),
        ("GIT_CONFIG", ".git/config", "[user]name=x\n[", "cannot read"),
        ("GIT_CONFIG", ".git/config", "[core]pager=x", "core.pager"),
        ("GIT_CONFIG", ".git/config", "[core]worktree=../sub", "core.worktree"),
        ("GIT_CONFIG", ".git/modules/m/config", "[core]worktree=../../../sub", None),
        ("GIT_CONFIG", ".git/modules/m/config", "[core]worktree=../../../file", "core.worktree"),
        ("GIT_CONFIG", ".git/modules/m/config", "[core]worktree=../../../.vscode", "core.worktree"),
        ("GIT_CONFIG", ".git/modules/m/config", "[core]worktree=../../../../out", "core.worktree"),
        ("GIT_COMMONDIR", ".git/worktrees/w/commondir", "../..\n", None),
        ("GIT_COMMONDIR", ".git/worktrees/w/commondir", "../../../store", "not guarded"),
        ("GIT_COMMONDIR", ".git/modules/m/commondir", "../..", "not guarded"),
        ("GIT_GITDIR", ".git/worktrees/w/gitdir", "{P}/sub/.git\n", None),
        ("GIT_GITDIR", ".git/worktrees/w/gitdir", f"{NOWHERE}/.git\n", None),
        ("GIT_GITDIR", ".git/worktrees/w/gitdir", "{P}/file\n", "not guarded"),
        ("GIT_GITDIR", ".git/worktrees/w/gitdir", "{P}/link/.git\n", "not guarded"),
        ("GIT_POINTER", "sub/.git", "", None),
        ("GIT_POINTER", "sub/.git", "\0gitdir: ../store", "not guarded"),
        ("GIT_POINTER", "sub/.git", "gitdir: ../.git/modules/m\n", None),
        ("GIT_POINTER", "sub/.git", "gitdir: ../store", "not guarded"),
        ("GIT_POINTER", "sub/.git", "gitdir: ../.git/modules/m\r\n", "not guarded"),
        ("GIT_POINTER", "sub/.git", "gitdir: ../.git/modules/a\tb", "not guarded"),
        ("GIT_POINTER", "sub/.git", "gitdir: ../sub/../.git/modules/m", "not guarded"),
        ("GIT_POINTER", "sub/.git", "gitdir: ../link/.git", "not guarded"),
    ],
)
def test_new_content(checking, kind, path, content, words):
    require_answer(checking.objection(kind, path, content), words)


@pytest.mark.parametrize(
    ("kind", "path", "content"),
    [
        ("GIT_POINTER", "sub/.git", "gitdir: ../.git/worktrees/absent"),
        ("GIT_CONFIG", ".git/modules/m/config", "[core]hooksPath=h\nworktree=../../../sub"),
    ],
)
def test_hooks_that_are_waiting_in_a_folder_that_becomes_a_work_tree(checking, kind, path, content):
    old = "[core]hooksPath=h"
    build(checking.root, f"sub/h/\n.git/config = {old}\n.git/modules/m/config = {old}")
    require_answer(checking.objection(kind, path, content, old), "would run 'h'")


def test_what_the_old_content_decides(checking):
    pointer = "gitdir: ../store"
    assert checking.objection("GIT_POINTER", "sub/.git", pointer, old=pointer) is None
    require_answer(checking.objection("GIT_CONFIG", ".git/config", "", old=None), "only a regular file")


def test_only_a_regular_file_is_read(checking):
    os.mkfifo(checking.root / "fifo")
    with Owned(os.open(checking.root, os.O_PATH)) as folder:
        assert [read_small(folder, name) for name in ("file", "link", "fifo")] == [b"x", None, None]


def test_rerere_may_have_its_folder_once_it_is_on(checking):
    (checking.root / ".git/config").write_text("[rerere]enabled")
    assert checking.objection("GIT_RERERE", ".git/rr-cache", "") is None


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("./store", None),
        ("./absent", None),
        ("./lib", None),
        ("./.git/modules/m", None),
        (NOWHERE, None),
        ("/tmp", "outside the roots"),
        ("/pathguard-test-nowhere/a", "outside the roots"),
        ("../out", "outside the roots"),
        ("./link", "by way of a link"),
        ("./.git/objects", "in git's data"),
        ("./lib/hidden", "cannot guard"),
        ("./.vscode", "cannot guard"),
        ("./node_modules/a", "cannot guard"),
        ("./file", "may hold hooks"),
    ],
)
def test_where_a_remote_may_lead(checking, path, words):
    require_answer(checking.to_remote(path), words)


@pytest.mark.parametrize(("fact", "path"), [("has_own_tmp", NOWHERE), ("is_moved", "./store")])
def test_no_path_is_trusted_that_means_another_place_on_the_host(checking, fact, path):
    checking.facts[fact] = fact == "is_moved"
    assert checking.to_remote(path)


@pytest.mark.parametrize(
    ("change", "is_sound"),
    [
        ("echo '[core]bare' > config", True),
        ("echo '[core]pager=x' > config", False),
        ("echo '[core]worktree=x' > config", False),
        ("echo '[' > config", False),
        ("touch config; ln config ../twin", False),
        ("mkfifo config", False),
        ("touch commondir", False),
        ("echo x > HEAD", False),
        ("mkdir hooks; touch hooks/update", False),
        ("ln -s .. objects/link", False),
        ("mkdir .git", False),
    ],
)
def test_what_a_new_bare_remote_may_hold(checking, change, is_sound):
    subprocess.run(change, shell=True, cwd=checking.root / "store", check=True)
    require_answer(checking.to_remote("./store"), None if is_sound else "may hold hooks")


def test_a_bare_remote_whose_config_is_still_open_for_writing(checking):
    with open(checking.root / "store/config", "w"):
        assert checking.to_remote("./store")
    assert checking.to_remote("./store") is None


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("[core]hooksPath=h", "would run 'h'"),
        ("[core]hooksPath=.", "would run './pre-commit'"),
        ("[core]fsmonitor=./pre-commit", "would run './pre-commit'"),
        ("[core]hooksPath=absent", None),
        ("[core]hooksPath=../lib", None),
        ("[core]hooksPath=../sub/.claude", None),
        ("[core]hooksPath=../../out", None),
        ('[remote "o"]url=./store', "a remote would lead"),
        ('[remote "o"]url=./absent', None),
    ],
)
def test_what_the_settings_name_in_a_new_work_tree(checking, settings, words):
    build(checking.root / "sub", f"h/\n.claude/\npre-commit = x\nstore/HEAD = {HEAD}\nstore/hooks/update = x")
    require_answer(checking.to_work_tree(settings), words)
    assert checking.to_work_tree(settings, name="sub/bare.git") is None


@pytest.mark.parametrize(
    ("settings", "work_tree", "words"),
    [
        ("[core]hooksPath=h", ".venv/src/a", "inside a dependency tree"),
        ('[remote "o"]url=./store', ".venv/src/a", "inside a dependency tree"),
        ("[core]hooksPath=/absent", ".venv/src/a", None),
        ('[remote "o"]url=https://example.com/a', ".venv/src/a", None),
        ("[core]fsmonitor=node_modules/.bin/watch", "sub", None),
    ],
)
def test_a_work_tree_in_a_dependency_tree_may_name_nothing_there(checking, settings, work_tree, words):
    require_answer(checking.to_work_tree(settings, f"{work_tree}/.git"), words)


@pytest.mark.parametrize(
    ("kind", "old", "new", "content", "words"),
    [
        ("GIT_CONFIG", "a/.git/config", "b/.git/config", None, "only a regular file"),
        ("GIT_CONFIG", "a/b/.git/config", "b/.git/config", '[remote "o"]url=../../out', "outside the roots"),
        ("GIT_CONFIG", "a/b/.git/config", "b/.git/config", '[remote "o"]url=/srv/a\n[core]pager=x', None),
        ("GIT_CONFIG", "a/.git/config", "b/.git/config", "[core]hooksPath=h", "name 'h'"),
        ("GIT_CONFIG", "a/.git/config", "b/.git/config", "[core]editor=./edit", "name './edit'"),
        ("GIT_CONFIG", "a/.git/config", "b/.git/config", "[include]path=../c", "name '../c'"),
        ("GIT_CONFIG", "a/.git/config", "b/.git/config", "[include]path={P}/.git/config", "name 'h'"),
        ("GIT_CONFIG", "a/.git/config", "b/.git/config", "[core]hooksPath=~/h\n[include]path=/absent", None),
        ("GIT_COMMONDIR", ".git/worktrees/w/commondir", ".git/worktrees/v/commondir", "../..", None),
        ("GIT_COMMONDIR", ".git/worktrees/w/commondir", ".git/modules/w/commondir", "../..", "not guarded"),
        ("GIT_HEAD", ".git/HEAD", "sub/.git/HEAD", HEAD, "would run 'h'"),
        ("ENV_FILE", "a/.env", "b/c/.env", "BASH_ENV=x", None),
        ("GIT_POINTER", "a/.git", "b/.git", "gitdir: ../store", None),
        ("GIT_POINTER", "a/.git", "sub/.git", "gitdir: ../.git", "would run 'h'"),
        ("GIT_POINTER", "a/b/.git", "b/.git", "gitdir: ../store", "not guarded"),
        ("GIT_POINTER", "a/b/.git", "b/.git", "gitdir: ../../.git/modules/m", None),
    ],
)
def test_a_file_whose_folder_moves(checking, kind, old, new, content, words):
    build(checking.root, "sub/h/\n.git/config = [core]hooksPath=h")
    require_answer(checking.to_move(kind, old, new, content), words)
