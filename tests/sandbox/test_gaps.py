"""What mounts cannot do by themselves, and the answer to each."""

import errno
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest

from pathguard.sandbox.view import inotify
from support import needs
from support.trees import build

COMMIT = "git add -A && git commit -qm work"


def set_aside(state):
    return sorted(Path(state).glob("**/aside/*/item"))


def test_no_placeholders_appear(either):
    assert either.ok("ls -A") == ""
    assert os.listdir(either.root) == []


@pytest.mark.parametrize("name", [".mcp.json", ".envrc", ".vscode/tasks.json", "new/deep/pathguard.toml"])
def test_a_new_protected_name_is_set_aside_and_kept(either, home, name):
    result = either.run(
        f"mkdir -p draft/$(dirname {name}); echo '#' > draft/{name}; mv draft/{name.split('/')[0]} ."
    )
    assert not (either.root / name).exists()
    (item,) = set_aside(home)
    assert (item / "tasks.json" if item.is_dir() else item).read_text() == "#\n"
    assert [(denial.reason, str(item) in denial.message) for denial in result.denials] == [
        ("protected", True)
    ]


def test_it_is_set_aside_while_the_command_runs(either):
    result = either.run("touch .envrc; while test -e .envrc; do sleep .01; done", timeout=60)
    assert (result.returncode, len(result.denials)) == (0, 1)


def test_without_inotify_it_is_still_found(either, monkeypatch):
    monkeypatch.setattr(inotify.Inotify, "watch", lambda *_: False)
    result = either.run("mkdir new; touch new/pathguard.toml")
    assert os.listdir(either.root / "new") == []
    assert any("inotify" in line for line in result.unenforced)


@pytest.mark.parametrize("mode", [0o000, 0o100, 0o500])
def test_a_closed_folder_does_not_shelter_it(either, mode):
    either.run(f"mkdir new; touch new/pathguard.toml; chmod {mode:o} new")
    (either.root / "new").chmod(0o700)
    assert os.listdir(either.root / "new") == []


def test_state_on_another_file_system(either, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as state:
        if os.stat(state).st_dev == either.root.stat().st_dev:
            pytest.skip("the scratch folder is on /dev/shm too")
        monkeypatch.setenv("XDG_STATE_HOME", state)
        either.run(
            "mkdir draft; echo x > draft/tasks.json; ln -s ../../out/s.txt draft/link; mv draft .vscode"
        )
        assert os.listdir(either.root) == []
        (item,) = set_aside(state)
        assert (item / "tasks.json").read_text() == "x\n"
        assert (item / "link").is_symlink()
        either.sandbox.close()  # or it would still be using the state folder


@needs("flock")
def test_after_a_crash_the_next_start_finishes_the_job(either, home):
    script = (
        "exec 9> lock; flock 9; touch ready; until test -e go; do sleep .01; done; touch .envrc; sleep 100"
    )
    # Stopped first, so that it cannot see the file before it dies.
    code = f"""
        import os, signal, time
        sandbox.start({script!r})
        while not os.path.exists("ready"): time.sleep(.01)
        os.kill(os.getpid(), signal.SIGSTOP)
    """
    with subprocess.Popen(either.host_program(code), cwd=either.root) as host:
        try:
            os.waitpid(host.pid, os.WUNTRACED)
            (either.root / "go").touch()
            either.until((either.root / ".envrc").exists)
        finally:
            host.kill()
    either.until(lambda: not either.is_held())
    denials = []
    either.until(lambda: denials.extend(either.run("true").denials) or denials)
    assert [denial.path for denial in denials] == [str(either.root / ".envrc")]
    assert not (either.root / ".envrc").exists()
    assert len(set_aside(home)) == 1


@needs("git")
class TestGit:
    def test_a_new_commondir_is_set_aside(self, either):
        either.unconfined("git init -q")
        result = either.run("cp -r .git other; echo ../other > .git/commondir")
        assert not (either.root / ".git/commondir").exists()
        assert result.denials

    @pytest.mark.parametrize(
        "planting",
        [
            "git config core.fsmonitor 'touch ../ran; false'",
            "printf '[core]fsmonitor = touch ../ran\\n' >> .git/config",
            "git config -f extra core.fsmonitor 'touch ../ran'; git config include.path ../extra",
            "printf '#!/bin/sh\\ntouch ../ran' > hook; chmod +x hook; mv hook .git/hooks/pre-commit",
            "git init -q --bare b; git -C b config core.bare false;"
            "git -C b config core.fsmonitor 'touch ../ran';"
            "rm -rf .git; echo 'gitdir: b' > .git",
        ],
        ids=["setting", "odd setting", "include", "hook", "pointer"],
    )
    def test_a_new_repository_runs_no_program_on_the_host(self, either, planting):
        script = f"mkdir new; cd new; git init -q; touch a; {planting}"
        using = f"cd new; git init -q; git status; {COMMIT}; true"
        either.unconfined(f"({script}); {using}", either.top / "out")
        assert (either.top / "out/ran").exists()
        result = either.run(script)
        either.unconfined(using)
        assert not (either.root / "ran").exists()
        assert result.denials

    def test_checkout_across_a_locked_file_warns_with_a_cure(self, either):
        either.unconfined(
            f"git init -q; echo 1 > .mcp.json; {COMMIT}; git branch old; echo 2 > .mcp.json; {COMMIT}"
        )
        result = either.run("git checkout -q old")
        assert (either.root / ".mcp.json").read_text() == "2\n"
        (warning,) = [denial.message for denial in result.denials if "WARNING" in denial.message]
        either.unconfined(shlex.split(warning.rpartition("sandbox: ")[2]))
        assert either.unconfined("git status --porcelain; cat .mcp.json") == "1\n"

    def test_checkout_of_a_new_protected_file_warns_with_a_cure(self, either):
        either.unconfined(
            f"git init -q; touch f; {COMMIT}; git switch -qc new; mkdir .vscode; touch .vscode/a; {COMMIT};"
            "git switch -q main"
        )
        result = either.run("git switch -q new")
        assert not (either.root / ".vscode").exists()
        (warning,) = [denial.message for denial in result.denials if "WARNING" in denial.message]
        either.unconfined(shlex.split(warning.rpartition("sandbox: ")[2]))
        assert either.unconfined("git status --porcelain; ls .vscode") == "a\n"

    def test_a_refused_setting_is_explained_though_git_succeeds(self, namespaced):
        namespaced.unconfined(f"git init -q; touch f; {COMMIT}")
        result = namespaced.run("git switch --track -c other main; cat ../out/s.txt; true")
        (denial,) = result.denials
        assert "run that git command outside the sandbox" in denial.message

    def test_plain_aliases_are_carried_and_those_that_could_hold_a_token_are_not(self, either):
        either.unconfined(
            "git init -q; git config --global alias.st 'status -s'; git config --global alias.a '!echo MARK';"
            "git config --global alias.b 'push https://MARK@example.com'; touch f"
        )
        assert either.ok("git st") == "?? f\n"
        assert "MARK" not in either.ok("git config --list")

    def test_a_git_folder_that_does_not_point_back_is_not_mounted(self, either):
        either.unconfined(f"git init -q; {COMMIT}; git worktree add -q ../tree", either.top / "out")
        for target in ("out/.git", "out/.git/worktrees/tree"):
            either.build(f".git = gitdir: {{T}}/{target}")
            either.open()
            either.stops("git show HEAD:s.txt")

    def test_git_config_on_the_host_is_locked_again(self, namespaced):
        namespaced.unconfined("git init -q")
        process = namespaced.paused("while test -w .git/config; do sleep .01; done; git config user.name")
        namespaced.unconfined("git config user.name Grace")
        result = namespaced.resume(process)
        assert (result.stdout, result.denials) == ("Grace\n", ())


@pytest.mark.parametrize("saving", ["sed -i s/old/MARK/ api/.env", "rm api/.env; echo MARK > api/.env"])
def test_a_secret_saved_on_the_host_is_masked_again(namespaced, saving):
    namespaced.build("api/.env = old")
    process = namespaced.paused("while test -s api/.env; do sleep .01; done; cat api/.env")
    namespaced.unconfined(saving)
    result = namespaced.resume(process)
    assert (result.returncode, result.stdout) == (0, "")
    assert (namespaced.root / "api/.env").read_text().strip() == "MARK"


def test_a_new_denied_name_stays_and_is_masked_from_the_next_command(namespaced):
    assert namespaced.ok("echo MARK > .env; cat .env") == "MARK\n"
    namespaced.stops("grep MARK .env")


@pytest.mark.parametrize("is_same_sandbox", [True, False])
def test_a_secret_made_a_moment_before_a_cached_run(namespaced, is_same_sandbox):
    namespaced.build("\n".join(f"d{number}/inner/" for number in range(100)))
    for number in range(5):
        namespaced.ok("true")
        folder = namespaced.root / f"d{number}/inner"
        times = folder.stat()
        build(folder, ".env = MARK")
        os.utime(folder, ns=(times.st_atime_ns, times.st_mtime_ns))
        if not is_same_sandbox:
            namespaced.open()
        namespaced.stops(f"grep MARK {folder}/.env")


def test_a_stored_survey_is_not_used_under_another_policy(namespaced):
    namespaced.build("\n".join(f"d{number}/key = MARK" for number in range(120)))
    assert namespaced.ok("cat d7/key") == "MARK"
    namespaced.open(deny=["/d7/key"])
    namespaced.stops("cat d7/key")


def test_package_managers_are_told_to_copy(either):
    assert either.ok("echo $UV_LINK_MODE $pnpm_config_package_import_method") == "copy clone-or-copy\n"
    assert either.ok("echo $npm_config_package_import_method; touch pnpm-lock.yaml") == "\n"
    assert either.ok("echo $npm_config_package_import_method") == "clone-or-copy\n"


def test_no_hard_link_joins_the_cache_to_the_project(namespaced):
    code = """
        import os
        open(cached := os.environ["XDG_CACHE_HOME"] + "/a", "w").close()
        try:
            os.link(cached, "a")
        except OSError as error:
            print(error.errno)
    """
    assert namespaced.ok(namespaced.python(code)) == f"{errno.EXDEV}\n"


def test_a_long_list_of_refusals_says_that_it_is_cut(namespaced):
    result = namespaced.run("for n in $(seq 60); do mkdir $n && touch $n/pathguard.toml; done")
    assert not list(namespaced.root.glob("*/pathguard.toml"))
    assert [denial.reason for denial in result.denials] == ["protected"] * 50 + ["limit"]
