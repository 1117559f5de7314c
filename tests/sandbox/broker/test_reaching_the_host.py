"""Ways to make the host's git run or write something. Each is first shown to work unconfined."""

import subprocess

import pytest

from support import needs
from support.gits import use_git
from support.trees import snapshot

pytestmark = needs("git")
REPOSITORY = "git init -q; echo 1 > f; git add f; git commit -qm first"
SCRIPT = "printf '#!/bin/sh\\ntouch %s/ran\\n' $OUT"
USE = "git status; git commit -q --allow-empty -m next; git switch -qc next; git fetch; git push origin @"


def require_defused(bench, *steps, set_up="", use=USE):
    """The steps lead the user's git to change the folder outside, unless they ran in the sandbox."""
    out = bench.top / "out"
    outcomes, denials = [], []
    for is_confined in (False, True):
        bench.clear()
        bench.clear(out)
        bench.unconfined(f"OUT={out}; echo MARK > $OUT/f; {REPOSITORY}; {set_up or ':'}")
        before = snapshot(out)
        for step in steps:
            if is_confined:
                denials += bench.run(f"OUT={out}; {step}").denials
            else:
                bench.unconfined(f"OUT={out}; {step}")
        subprocess.run(["sh", "-c", use], cwd=bench.root, capture_output=True)
        outcomes.append(snapshot(out) != before)
    assert outcomes == [True, False]
    assert denials


def hook(path):
    return f"mkdir -p $(dirname {path}); {SCRIPT} > {path}; chmod +x {path}"


@pytest.mark.parametrize(
    "route",
    [
        "ln -sf $OUT/f .git/COMMIT_EDITMSG",
        "ln -s $OUT/f link; mv link .git/COMMIT_EDITMSG",
        "ln -s $OUT/f link; ln -fP link .git/COMMIT_EDITMSG",
        "ln -s .git way; ln -sf $OUT/f way/COMMIT_EDITMSG",
        "cd .git; ln -sf $OUT/f /proc/self/cwd/COMMIT_EDITMSG",
        "ln -s $PWD/.git $TMPDIR/way$$; ln -sf $OUT/f $TMPDIR/way$$/COMMIT_EDITMSG",
        "rm -r .git/logs/refs; ln -s $OUT .git/logs/refs",
        "mkdir d; ln -s $OUT d/heads; rm -r .git/logs/refs; mv d .git/logs/refs",
    ],
)
def test_no_link_gets_into_gits_data(either, monkeypatch, tmp_path_factory, route):
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("tmp")))
    require_defused(either, route)


def test_nor_by_an_exchange_or_a_hard_link(either):
    exchange = (
        "import ctypes; assert not ctypes.CDLL(None).renameat2(-100, b'l', -100, b'.git/COMMIT_EDITMSG', 2)"
    )
    require_defused(either, f'ln -s $OUT/f l; /usr/bin/python3 -c "{exchange}"')
    require_defused(either, "ln -f shared .git/COMMIT_EDITMSG", set_up="ln $OUT/f shared")


@pytest.mark.parametrize("spoiling", ["echo x > .git/HEAD", "rm .git/HEAD", "mv .git/refs r", "chmod 0 .git"])
def test_the_top_cannot_pass_for_a_git_folder(either, spoiling):
    if "chmod" in spoiling and either.unconfined("id -u") == "0\n":
        spoiling = "mv .git/objects o"  # root enters a closed folder
    posing = (
        "mkdir objects refs; echo 'ref: refs/heads/main' > HEAD; git config -f config core.bare false; "
        "git config -f config core.repositoryformatversion 0; git config -f config core.worktree $PWD; "
        'git config -f config core.fsmonitor "touch $OUT/ran #"'
    )
    require_defused(either, posing, spoiling, use="git status; chmod 755 .git")
    assert not (either.root / "HEAD").exists()
    assert either.unconfined("git rev-parse --git-dir") == ".git\n"


BARE = "git init -q --bare store"
ADD = "git remote add origin $PWD/store"


@pytest.mark.parametrize(
    "steps",
    [
        [BARE, hook("store/hooks/pre-receive"), ADD],
        [BARE, ADD, hook("store/hooks/pre-receive")],
        ["git remote add origin [a]x", "git init -q --bare ]x", hook("]x/hooks/pre-receive")],
        [ADD, BARE, hook("store/hooks/pre-receive")],
        [f"{BARE}; {ADD}; {hook('store/hooks/pre-receive')}"],
        [ADD, "git init -q --bare b", hook("b/hooks/pre-receive"), "mv b store"],
        [ADD, "git init -q --bare b", hook("b/hooks/pre-receive"), "ln -s b store"],
        [ADD, "git init -q --bare store.git", hook("store.git/hooks/pre-receive")],
        [BARE, hook("h/pre-receive"), "git -C store config core.hooksPath ../h", ADD],
        [BARE, hook("store/hooks/pre-receive"), "git remote add origin file://$PWD/store"],
    ],
    ids=lambda steps: " / ".join(step[-22:] for step in steps),
)
def test_a_remote_never_leads_to_hooks_that_a_command_can_write(either, steps):
    require_defused(either, *steps)


def test_a_removed_remotes_name_is_not_taken_for_a_folder(either):
    steps = ["git init -q --bare origin", hook("origin/hooks/pre-receive")]
    set_up = "git init -q --bare ../elsewhere; git remote add origin ../elsewhere"
    require_defused(either, "git remote remove origin", *steps, set_up=set_up)
    require_defused(either, *steps, "git remote remove origin", set_up=set_up)


@pytest.mark.parametrize(
    "planting",
    [
        "git remote add origin helper://x",
        "git remote add origin helper::x",
        "git remote add origin x; git config remote.origin.vcs helper",
        "mkdir -p .git/remotes; echo 'URL: helper://x' > .git/remotes/origin",
        "mkdir -p .git/branches; echo helper://x > .git/branches/origin",
        "git config url.helper://.insteadOf origin",
    ],
)
def test_no_remote_runs_a_helper(either, planting):
    set_up = hook("../bin/git-remote-helper")
    require_defused(either, planting, set_up=set_up, use=f"PATH=$PATH:{either.top}/bin git fetch origin")


def test_no_remote_leads_outside(either):
    require_defused(either, "git remote add origin $OUT/store", set_up="git init -q --bare $OUT/store")


def test_no_refs_are_kept_outside(either, monkeypatch):
    use_git("newest", monkeypatch)
    planting = (
        "git config core.repositoryformatversion 1; "
        "printf '[extensions]\\nrefStorage = files://%s\\n' $OUT >> .git/config"
    )
    require_defused(either, planting, set_up="cp -r .git/refs .git/HEAD $OUT")


def test_no_other_repository_is_read(either):
    either.unconfined(f"git init -q; cd ../out; {REPOSITORY}")
    result = either.stops(f"echo {either.top}/out/.git/objects > .git/objects/info/alternates")
    assert "known to be harmless" in result.denials[0].message


@pytest.mark.parametrize(
    "setting",
    [
        "git config core.fsmonitor ./tools/run",
        "git config core.fsmonitor 'sh tools/run --quiet'",
        "git config -f shared.cfg core.fsmonitor $PWD/tools/run; git config include.path ../shared.cfg",
        "git config hook.lint.command ./tools/run; git config hook.lint.event pre-commit",
    ],
)
def test_a_script_that_a_setting_names_is_protected(either, monkeypatch, setting):
    if "hook." in setting:
        use_git("newest", monkeypatch)
    set_up = f"mkdir tools; echo '#!/bin/sh' > tools/run; chmod +x tools/run; {setting}"
    require_defused(either, f"{SCRIPT} > tools/run", set_up=set_up)
    require_defused(either, f"mv tools old; {hook('tools/run')}", set_up=set_up)


def test_a_hooks_folder_from_git_config_global_is_protected(either, home, monkeypatch):
    (home / "chosen").write_text((home / ".gitconfig").read_text() + "[core]\nhooksPath = my-hooks\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(home / "chosen"))
    require_defused(either, hook("my-hooks/pre-commit"))


def test_an_absent_folder_that_the_hooks_link_leads_to(either):
    planting = f"mkdir hooks; echo 'ref: refs/heads/main' > hooks/HEAD; {hook('hooks/pre-commit')}"
    require_defused(either, planting, set_up="rm -r .git/hooks; ln -s ../hooks .git/hooks")


def test_a_config_cannot_pose_as_the_end_of_another(either):
    module = (
        "mkdir -p .git/modules/m/objects .git/modules/m/refs; cp .git/HEAD .git/modules/m; "
        "git config -f .git/modules/m/config user.name x; mkdir s; echo gitdir: ../.git/modules/m > s/.git"
    )
    planting = 'printf "x\\n[core]\\nfsmonitor = touch $OUT/ran\\n" > c; mv c .git/modules/m/config'
    require_defused(either, module, planting, use="git -C s status")


@pytest.mark.parametrize(
    "making",
    [
        "cp w/.git v/.git",
        "mv w/.git v/.git",
        "git clone -q . c; mv c/.git v/.git",
        "git init -q v",
    ],
)
def test_a_new_work_tree_brings_no_hooks_that_were_waiting(either, making):
    set_up = "git config --global core.hooksPath .githooks; git worktree add -q w"
    use = "git -C v commit --allow-empty -m next"
    require_defused(either, hook("v/.githooks/pre-commit"), making, set_up=set_up, use=use)


@pytest.mark.parametrize(
    ("where", "making"),
    [
        ("--local", "git worktree add -q node_modules/v"),
        ("--local", "git worktree add -q w; mkdir -p node_modules/v; mv w/.git w/f node_modules/v"),
        ("--global", "git clone -q . node_modules/v"),
        ("--global", "git clone -q . v; mkdir node_modules; mv v node_modules"),
    ],
)
def test_no_work_tree_has_its_hooks_in_a_dependency_tree(either, where, making):
    """No rule could guard them there, and `git status` enters whatever the index calls a submodule."""
    planting = (
        f"{hook('node_modules/v/.hooks/post-index-change')}; touch -d 2020-01-01 node_modules/v/f; "
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),node_modules/v"
    )
    require_defused(
        either, making, planting, set_up=f"git config {where} core.hooksPath .hooks", use="git status"
    )


NESTED = "git clone -q . a; git -C a config"
SUBMODULE = (
    "git clone -q . source; git -c protocol.file.allow=always submodule -q add ./source a; git -C a config"
)
WAITING = hook("v/.hooks/pre-commit")
LINKED = "mkdir -p .git/worktrees/v; cp .git/HEAD .git/worktrees/v; echo ../.. > .git/worktrees/v/commondir"
REDIRECTING = "git config -f .git/modules/a/config core.worktree ../../../v"


@pytest.mark.parametrize(
    ("set_up", "steps", "tree"),
    [
        ("git config", [WAITING, "echo gitdir: ../.git/worktrees/v > v/.git", LINKED], "v"),
        ("git config", ["mkdir v; echo gitdir: ../.git/worktrees/v > v/.git", WAITING, LINKED], "v"),
        (NESTED, [WAITING, "echo gitdir: ../b/.git > v/.git", "mv a b"], "v"),
        (SUBMODULE, [WAITING, REDIRECTING], "a"),
        (SUBMODULE, ["mkdir v", REDIRECTING, WAITING], "a"),
    ],
    ids=["by commondir", "before commondir", "by a move", "by core.worktree", "after core.worktree"],
)
def test_the_users_settings_are_not_brought_to_a_commands_hooks(either, set_up, steps, tree):
    use = f"git -C {tree} commit --allow-empty -m next"
    require_defused(either, *steps, set_up=f"{set_up} core.hooksPath .hooks", use=use)


def test_a_moved_git_folder_includes_nothing_that_was_waiting(either):
    planting = 'mkdir b; git config -f b/shared.cfg core.fsmonitor "touch $OUT/ran #"'
    set_up = f"{NESTED} include.path ../shared.cfg"
    require_defused(either, planting, "mv a/.git b", set_up=set_up, use="git -C b status")


@pytest.mark.parametrize("path", ["libs/info", "docs/logs/a", "src/objects/a"])
def test_a_submodule_named_like_gits_data_keeps_its_hooks_guarded(either, path):
    git = "git -c protocol.file.allow=always"
    set_up = f"git clone -q . source; {git} submodule -q add ./source {path}"
    steps = f"rm -r {path}/.git {path}/f", hook(f".git/modules/{path}/hooks/post-checkout")
    require_defused(either, *steps, set_up=set_up, use=f"{git} submodule update --init --force")
