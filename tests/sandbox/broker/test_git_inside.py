"""Everyday git gives the same result inside as on an unconfined twin, each step as a command of its own."""

import json
import os
import subprocess

import pytest

from support import needs
from support.gits import use_git

pytestmark = needs("git")
COMMIT = "echo x >> work.txt && git add -A && git commit -qm work"
GIT = "git -c protocol.file.allow=always"
SET_UP = f"""
    set -e; git init -q; printf '%s\\n' store lib.src w copy > .gitignore
    mkdir -p .vscode .claude; echo 1 > .vscode/settings.json; echo 1 > .claude/CLAUDE.md; {COMMIT}
    git init -q --bare store; git remote add origin "$PWD/store"; git push -q origin main main:other
    git init -q lib.src; cd lib.src; {COMMIT}
"""
STATE = """
    git config --local --list; git for-each-ref; git status --short --branch; git worktree list
    git submodule status; git stash list; git fsck --no-dangling; git -C store for-each-ref; ls -A
"""
SUBMODULE = f'{GIT} submodule -q add "$PWD/lib.src" lib && git commit -qm lib'
FLOWS = {
    "push -u": ["git switch -qc f", "git push -qu origin f", COMMIT, "git push -q", "git pull -q"],
    "remotes": [
        "git remote add up https://example.com/a.git",
        "git remote set-url up git@example.com:a.git",
        "git remote rename up stream",
        "git remote remove stream",
    ],
    "track": ["git switch -q --track origin/other", "git branch -q --unset-upstream"],
    "identity": ["git config user.name x", "git config user.email x@example.com", COMMIT],
    "branch -m": [
        "git branch -q -u origin/main",
        "git branch -m trunk",
        "git branch -c b",
        "git branch -qD b",
    ],
    "submodule add": [SUBMODULE, f"cd lib && {COMMIT}", "git commit -qam more", "git mv lib moved"],
    "submodule update": [
        SUBMODULE,
        "git submodule -q deinit lib",
        "git submodule -q init",
        f"{GIT} submodule -q update",
        "git submodule -q sync",
        "git rm -q lib",
    ],
    "worktree": ["git worktree add -q w", f"cd w && {COMMIT}", "git worktree remove w"],
    "worktree move": [
        "git worktree add -q w",
        "git worktree move w copy",
        "rm -r copy",
        "git worktree prune",
    ],
    "clone": ["git clone -q . copy", f"cd copy && {COMMIT}", "rm -rf copy"],
    "recursive clone": [SUBMODULE, f"{GIT} clone -q --recursive . copy", "rm -rf copy"],
    "history": [
        "git switch -qc f",
        "echo a > a; git add a; git commit -qm a",
        f"git switch -q main; {COMMIT}",
        "git cherry-pick f",
        "git revert --no-edit HEAD",
        "GIT_SEQUENCE_EDITOR=true git rebase -qi main f",
        "git notes add -m note; git tag -am tag v1",
        "echo b >> work.txt; git stash -qu",
        "git bisect start main main~2",
        "git bisect reset",
        "git gc -q --prune=now",
    ],
    "clone with a secret": [
        "cd lib.src; echo A=1 > .env; git add -f .env; git commit -qm env; rm .env",
        "git clone -q lib.src copy",
        "rm -rf copy",
    ],
    "bare in a clone's place": ["git init -q copy; sleep .2; rm -rf copy; git init -q --bare copy"],
    "sparse": ["git sparse-checkout set --no-cone '/*' '!work.txt'", "git sparse-checkout disable"],
}


@pytest.fixture(params=["system", "newest"])
def bench(request, either, monkeypatch):
    use_git(request.param, monkeypatch)
    return either


def require_the_same(bench, steps):
    dates = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], "2020-01-01T00:00:00Z")
    dated = f"export {' '.join(map('='.join, dates.items()))}; "
    states = []
    bench.open(waive="deny")
    for run in (bench.unconfined, bench.ok):
        bench.clear()
        bench.unconfined(dated + SET_UP)
        states.append([(step, run(dated + step), bench.unconfined(STATE)) for step in steps])
    assert states[1] == states[0]


@pytest.mark.parametrize("steps", FLOWS.values(), ids=FLOWS)
def test_the_same_as_outside(bench, steps):
    require_the_same(bench, steps)


def test_refs_migrate(either, monkeypatch):
    use_git("newest", monkeypatch)
    migrate = "git refs migrate --ref-format="
    require_the_same(either, [f"{migrate}reftable", COMMIT, "git switch -qc f", f"{migrate}files", COMMIT])


def test_a_submodule_that_the_user_has_initialised(bench):
    bench.unconfined(f"({SET_UP}); {SUBMODULE}; git submodule -q deinit lib; git submodule -q init")
    bench.ok(f"{GIT} submodule -q update")
    assert (bench.root / "lib/work.txt").exists()


def test_the_users_clone_and_worktree_can_be_removed(bench):
    bench.unconfined(f"({SET_UP}); git worktree add -q w")
    bench.ok("git worktree remove w")
    assert not (bench.root / "w").exists()


def test_rerere_works_where_the_user_has_turned_it_on(bench):
    bench.unconfined(SET_UP)
    assert "rerere" in bench.run("mkdir .git/rr-cache").denials[0].message
    bench.unconfined("git config rerere.enabled true")
    bench.ok(COMMIT)
    assert (bench.root / ".git/rr-cache").is_dir()


def test_a_worktree_in_the_commands_own_tmp(either):
    either.unconfined(SET_UP)
    either.ok("git worktree add -q /tmp/scratch-worktree")
    either.ok("git worktree remove /tmp/scratch-worktree")


def test_a_refused_setting_is_explained_and_leaves_no_lock(bench):
    bench.unconfined(SET_UP)
    result = bench.run("git config core.pager x 2>&-")
    (denial,) = result.denials
    assert result.returncode and "core.pager" in denial.message and "outside the sandbox" in denial.message
    bench.ok("git config user.name x")


class TestCrossingAProtectedFile:
    @pytest.fixture(autouse=True)
    def diverged(self, bench):
        bench.unconfined(
            f"({SET_UP}); git switch -qc f; echo mine > mine.txt; git add -A; git commit -qm mine;"
            "git switch -q main"
        )

    def on_main(self, bench, change):
        bench.unconfined(f"{change}; git add -A; git commit -qm change; git switch -q f")

    def take_gits_version(self, bench):
        entries = json.loads(bench.cli("log", "--refusals", "--json").stdout)
        for number in [entry["id"] for entry in entries if entry["kind"] == "set aside"]:
            assert bench.cli("undo", "--force", str(number)).returncode == 0

    @pytest.mark.parametrize("command", ["git rebase -q main", "git merge -q main", "git switch -q main"])
    def test_git_finishes_and_the_old_file_stays(self, bench, command):
        self.on_main(bench, "echo 2 > .vscode/settings.json")
        result = bench.run(command)
        assert result.returncode == 0, result
        (warning,) = result.denials
        assert "WARNING" in warning.message and "--force" in warning.message
        assert (bench.root / ".vscode/settings.json").read_text() == "1\n"
        assert bench.unconfined("git status --porcelain") == " M .vscode/settings.json\n"
        assert (bench.root / "mine.txt").exists() == ("switch" not in command)
        assert not os.path.exists(bench.root / ".git/rebase-merge")
        self.take_gits_version(bench)
        assert bench.unconfined("git status --porcelain; cat .vscode/settings.json") == "2\n"

    @pytest.mark.parametrize("name", [".vscode/new.json", ".cursor/rules", ".mcp.json"])
    def test_a_new_one_is_set_aside(self, bench, name):
        self.on_main(bench, f"mkdir -p $(dirname {name}); echo 2 > {name}")
        result = bench.run("git rebase -q main")
        assert (result.returncode, len(result.denials)) == (0, 1), result
        assert not (bench.root / name).exists()
        assert (
            result.denials[0].kind == "set aside" and "git shows it as deleted" in result.denials[0].message
        )
        self.take_gits_version(bench)
        assert bench.unconfined("git status --porcelain") == ""

    def test_a_removed_one_stays(self, bench):
        self.on_main(bench, "rm -r .vscode")
        result = bench.run("git rebase -q main")
        assert (result.returncode, [denial.kind for denial in result.denials]) == (0, ["warning"])
        assert (bench.root / ".vscode/settings.json").read_text() == "1\n"

    def test_the_way_back_that_the_warning_names(self, bench):
        self.on_main(bench, "echo 2 > .vscode/settings.json")
        assert "`git add` it first" in bench.run("git switch -q main").denials[0].message
        assert bench.run("git switch -q f").returncode
        bench.ok("git add .vscode/settings.json && git switch -q f")
        assert bench.unconfined("git status --porcelain") == ""

    @pytest.mark.parametrize(
        "away_and_back",
        [
            "git stash -q && {} && git stash pop -q",
            "git -C . diff-index --binary HEAD >$TMPDIR/p && git checkout -q . && {} && git apply $TMPDIR/p",
        ],
        ids=["stash", "patch"],
    )
    @pytest.mark.parametrize("name", [".claude/CLAUDE.md", ".vscode/it's \u00e9 %f.json"])
    def test_an_edit_to_one_does_not_keep_the_other_edits_from_coming_back(self, bench, away_and_back, name):
        (bench.root / name).write_text("committed")
        bench.unconfined("git add -A; git commit -qm more")
        for each in (name, "work.txt"):
            (bench.root / each).write_text("mine")
        result = bench.run(away_and_back.format("git diff --quiet work.txt"))
        assert result.returncode == 0 and "saves the other edits without it" in result.stderr, result
        assert [(bench.root / each).read_text() for each in (name, "work.txt")] == ["mine"] * 2
        bench.ok("git commit -qam all")
        assert bench.unconfined("git status --porcelain") == ""

    @pytest.mark.parametrize(
        "command", ["git diff --binary", "git diff-index --binary HEAD", "git stash -q; git stash pop -q"]
    )
    def test_the_users_git_still_sees_an_edit_that_keeps_the_size(self, bench, command):
        bench.unconfined("echo 2 > .vscode/settings.json; touch -d @1000 .vscode/settings.json")
        assert bench.run(command).returncode == 0
        assert bench.unconfined("git status --porcelain") == " M .vscode/settings.json\n"

    def test_a_commit_takes_the_users_edit_whatever_its_message(self, bench):
        bench.unconfined("echo 2 > .vscode/settings.json")
        bench.ok("git commit -qa -m diff-index -m --binary -m 'a diff-index --binary b'")
        assert bench.unconfined("git show HEAD:.vscode/settings.json") == "2\n"

    def test_the_same_name_is_stashed_as_usual_where_it_is_not_protected(self, bench):
        edit = "echo 2 > .vscode/settings.json; chmod $mode .vscode/settings.json"
        there_and_back = f"{edit}; git stash -q; git stash pop -q; cat .vscode/settings.json"
        script = (
            f"git clone -q . $TMPDIR/copy; cd $TMPDIR/copy; for mode in 644 444; do {there_and_back}; done"
        )
        assert bench.ok(script) == "2\n2\n"

    def test_the_users_uncommitted_edit_survives_a_hard_reset(self, bench):
        (bench.root / ".claude/CLAUDE.md").write_text("mine")
        assert bench.run("git reset -q --hard").returncode == 0
        assert (bench.root / ".claude/CLAUDE.md").read_text() == "mine"
        assert subprocess.run(["git", "diff", "--quiet"], cwd=bench.root).returncode == 1
