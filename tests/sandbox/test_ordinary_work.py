"""What people do all day works under the default policy."""

import errno
import importlib.util
import os
import shutil
from pathlib import Path

import pytest

from support import needs
from support.trees import build

COMMIT = "echo $RANDOM$RANDOM >> work.txt && git add -A && git commit -qm work"
NEW_REPOSITORY = f"git init -q && {COMMIT}"
GIT = "git -c protocol.file.allow=always"


def copy_packages(names, folder):
    for name in names:
        source = Path(importlib.util.find_spec(name).origin)
        if source.name == "__init__.py":
            shutil.copytree(source.parent, folder / name)
        else:
            shutil.copy(source, folder)


@needs("git")
class TestGit:
    def test_commit_carries_the_users_name(self, either):
        either.unconfined("git init -q")
        either.ok(COMMIT)
        assert either.unconfined("git log --format='%an %ae'") == "Ada ada@example.com\n"

    def test_commit_passes_over_untracked_secrets(self, either):
        either.build(".env = MARK\napi/.env.local = MARK\napi/id_rsa = MARK\n.aws/credentials = MARK")
        either.unconfined("git init -q")
        assert either.ok(f"{COMMIT} && git status --porcelain") == ""
        assert either.unconfined("git ls-files") == "work.txt\n"
        assert (either.root / ".env").read_text() == "MARK"

    def test_a_tracked_secret_is_never_committed_empty(self, either):
        either.build(".env = MARK")
        either.unconfined(NEW_REPOSITORY)
        either.open(deny=[".env"])
        result = either.run(COMMIT)
        assert result.returncode != 0
        assert "skip-worktree" in " ".join(denial.message for denial in result.denials)
        either.unconfined("git update-index --skip-worktree .env")
        either.ok(COMMIT)
        assert either.unconfined("git show HEAD:.env") == "MARK"

    def test_branches_stash_rebase_and_gc(self, either):
        either.unconfined(NEW_REPOSITORY)
        either.ok(
            f"git switch -qc config && {COMMIT} && echo x >> work.txt && git stash -q && git rebase -q main"
            " && git switch -q main && git merge -q config && git tag hooks && git gc -q"
        )
        assert either.unconfined("git fsck && git rev-list --count main") == "2\n"

    def test_commit_from_a_worktree(self, either):
        either.unconfined(f"{NEW_REPOSITORY} && git worktree add -q ../tree && git worktree add -q ../other")
        if either.backend == "namespaces":
            build(either.top, "tree/.env = MARK")
        either.open(either.top / "tree")
        either.ok(COMMIT)
        assert (
            either.unconfined("git rev-list --count tree && git ls-tree --name-only tree") == "2\nwork.txt\n"
        )
        assert either.run(["cat", either.root / "work.txt"]).returncode == 1

    def test_pruning_spares_a_worktree_that_is_out_of_sight(self, either):
        either.unconfined(f"{NEW_REPOSITORY} && git worktree add -q ../tree")
        either.run("git worktree prune")
        assert either.unconfined("git branch --show-current", either.top / "tree") == "tree\n"

    def test_commit_in_a_worktree_inside_the_project(self, either):
        either.unconfined(f"{NEW_REPOSITORY} && git worktree add -q .claude/worktrees/task")
        either.ok(COMMIT, cwd=".claude/worktrees/task")
        assert either.unconfined("git rev-list --count task") == "2\n"

    @pytest.mark.parametrize("is_root", [False, True])
    def test_commit_in_a_submodule(self, either, is_root):
        either.unconfined(NEW_REPOSITORY, either.top / "out")
        either.unconfined(f"git init -q && {GIT} submodule add -q ../out lib && {COMMIT}")
        either.open(either.root / "lib" if is_root else None)
        either.ok(COMMIT if is_root else f"(cd lib && {COMMIT}) && {COMMIT}")
        assert either.unconfined("git -C lib rev-list --count HEAD") == "2\n"

    @pytest.mark.parametrize(
        ("making", "folder"),
        [
            (NEW_REPOSITORY, "."),
            (f"mkdir new && cd new && {NEW_REPOSITORY}", "new"),
            (f"mkdir new && (cd new && {NEW_REPOSITORY}) && git clone -q new copy", "copy"),
            (f"{NEW_REPOSITORY} && git worktree add -q tree", "tree"),
        ],
        ids=["init", "init below", "clone", "worktree add"],
    )
    def test_a_new_repository_is_kept(self, either, making, folder):
        either.ok(making)
        either.ok(COMMIT, cwd=folder)
        found = either.unconfined(
            "git rev-parse --show-toplevel && git rev-list --count HEAD", either.root / folder
        )
        assert found.split() == [str(either.root / folder), "2"]

    def test_worktree_add_in_an_existing_repository(self, either):
        either.unconfined(NEW_REPOSITORY)
        either.ok("git worktree add -q tree")
        assert either.unconfined("git -C tree branch --show-current") == "tree\n"

    def test_submodule_update_keeps_its_checkout(self, either):
        either.unconfined(NEW_REPOSITORY, either.top / "out")
        either.unconfined(f"git init -q && {GIT} submodule add -q ../out lib && {COMMIT}")
        either.unconfined("rm -rf lib .git/modules && mkdir lib")
        either.open(read=[either.top / "out"])
        either.ok(f"{GIT} submodule update -q")
        assert either.unconfined("git -C lib ls-files && git status --porcelain") == "s.txt\nwork.txt\n"


def test_venv_and_pytest_on_a_pyenv_python(either, home, monkeypatch):
    system = Path(os.path.realpath(either.python("")[0]))
    prefix = home / ".pyenv/versions/3"
    build(prefix, f"bin/\nlib/{system.name} -> /usr/lib/{system.name}")
    shutil.copy(system, prefix / "bin/python3")
    (home / ".pyenv/shims").mkdir()
    (home / ".pyenv/shims/python").write_text(f'#!/bin/sh\nexec {prefix}/bin/python3 "$@"\n')
    (home / ".pyenv/shims/python").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/.pyenv/shims:{os.environ['PATH']}")

    either.ok("python -m venv --without-pip .venv")
    packages = either.root / ".venv/lib" / system.name / "site-packages"
    copy_packages(["pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments"], packages)
    either.build(f"test_it.py = def test_it(tmp_path): assert __import__('sys').base_prefix == '{prefix}'")
    if either.backend == "namespaces":
        either.build(".env = MARK\n.aws/credentials = MARK")
    assert "1 passed" in either.ok(".venv/bin/python -m pytest -q")
    either.stops(f"touch {prefix}/bin/planted")


@pytest.mark.parametrize(
    ("tool", "credentials"),
    [
        (".cargo/bin/cargo", ".cargo/credentials.toml"),
        (".nvm/versions/node/v22/bin/node", ".nvm/versions/node/v22/etc/npmrc"),
        (".pyenv/bin/pyenv", ".pyenv/.netrc"),
        (".local/share/uv/python/3/bin/python", ".local/share/uv/credentials/credentials.toml"),
        ("miniconda/bin/conda", "miniconda/.condarc"),
        (".local/bin/uv", ".local/share/keyrings/login"),
    ],
)
def test_a_toolchain_shows_without_its_credentials(either, home, monkeypatch, tool, credentials):
    build(home, f"{tool} = echo works\n{credentials} = MARK\nminiconda/lib/")
    (home / tool).chmod(0o755)
    monkeypatch.setenv("PATH", f"{(home / tool).parent}:{os.environ['PATH']}")
    assert either.ok(os.path.basename(tool)) == "works\n"
    either.stops(f"grep MARK {home / credentials}")


def test_asyncio_with_threads_and_subprocesses(either):
    code = """
        import asyncio
        async def main():
            child = await asyncio.create_subprocess_exec("true")
            print(await asyncio.to_thread(int, "7"), await child.wait())
        asyncio.run(main())
    """
    assert either.ok(either.python(code)) == "7 0\n"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(either, monkeypatch, tmp_path_factory, method):
    # As long as a real one: a socket's path in it must fit in 108 bytes.
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("s")))
    code = f"""
        import multiprocessing
        with multiprocessing.get_context({method!r}).Pool(2) as pool:
            print(pool.map(abs, [-1, -2]))
    """
    assert either.ok(either.python(code)) == "[1, 2]\n"


@needs("node")
def test_node_under_limits(either):
    either.open(memory="256M", processes=64)
    script = "process.stdout.write(require('child_process').execSync('echo hi'))"
    assert either.ok(["node", "-e", script]) == "hi\n"


@needs("java")
def test_a_jvm_under_limits(either):
    either.open(memory="256M", processes=256)
    assert "Runtime Environment" in either.ok(["java", "-version"], merge_output=True)


@needs("gcc", "make")
def test_gcc_and_make(either):
    (either.root / "hello.c").write_text('#include <stdio.h>\nint main(void) { puts("hi"); }\n')
    assert either.ok("make -s -j2 CC=gcc hello && ./hello") == "hi\n"


def test_shell_habits(either):
    script = """set -e
        file=$(mktemp); folder=$(mktemp -d); echo a > $file; mv $file $folder/a; mv $folder moved
        cat moved/a <(echo b) /dev/stdin <<< c; echo d > /dev/stdout; echo e > /dev/null
        whoami > ~/me; test -s ~/me
    """
    assert either.ok(script).split() == ["a", "b", "c", "d"]


def test_removing_a_dependency_tree(either):
    either.build("node_modules/a/.env = x\nnode_modules/b/.git/config = x\nnode_modules/c/pathguard.toml = ")
    either.ok("rm -rf node_modules")
    assert os.listdir(either.root) == []


def test_load_dotenv_finds_nothing_and_carries_on(either):
    copy_packages(["dotenv"], either.root)
    either.build(".env = TOKEN=MARK")
    probe = either.python("import dotenv, os; dotenv.load_dotenv(); print(os.getenv('TOKEN'))")
    assert (either.unconfined(probe), either.run(probe).stdout) == ("MARK\n", "None\n")


def test_a_command_talks_to_its_own_server(either):
    code = """
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        socket.create_connection(("localhost", server.getsockname()[1])).send(b"hi")
        print(server.accept()[0].recv(2).decode())
    """
    assert either.ok(either.python(code)) == "hi\n"


def test_tmp_and_caches_persist_within_one_project(either):
    either.ok("echo a > $TMPDIR/kept; echo b > $XDG_CACHE_HOME/kept; echo c > ~/lost")
    either.open()
    assert either.ok("cat $TMPDIR/kept $XDG_CACHE_HOME/kept && test ! -e ~/lost") == "a\nb\n"
    either.open(either.top / "out")
    either.ok("test ! -e $TMPDIR/kept -a ! -e $XDG_CACHE_HOME/kept")


def test_a_project_in_the_home_folder(either, home):
    build(home, "code/app/a = a\ncode/other/s = MARK")
    either.open(home / "code/app")
    assert either.ok("cp a b && pwd") == f"{home}/code/app\n"
    either.stops(f"cat {home}/code/other/s")


def test_moves_across_a_folder_that_holds_a_secret(either):
    either.build("api/.env = MARK\napi/a = a")
    either.ok(either.python("import os; os.rename('api/a', 'a'); os.link('a', 'api/b')"))
    assert (either.root / "api/b").read_text() == "a"


def test_a_command_that_closes_its_folders_does_not_break_the_next(either):
    either.ok("mkdir shut $TMPDIR/shut; chmod 0 shut $TMPDIR/shut $XDG_CACHE_HOME $TMPDIR")
    assert either.ok("chmod 700 shut $TMPDIR/shut; mktemp")


def test_no_placeholders_appear(either):
    assert either.ok("ls -A") == ""
    assert os.listdir(either.root) == []


def test_package_managers_are_told_to_copy(either):
    assert either.ok("echo $UV_LINK_MODE $pnpm_config_package_import_method") == "copy clone-or-copy\n"
    assert either.ok("echo $npm_config_package_import_method; touch pnpm-lock.yaml") == "\n"
    assert either.ok("echo $npm_config_package_import_method") == "clone-or-copy\n"


def test_no_hard_link_joins_the_cache_to_the_project(either):
    code = """
        import os
        open(cached := os.environ["XDG_CACHE_HOME"] + "/a", "w").close()
        try:
            os.link(cached, "a")
        except OSError as error:
            print(error.errno)
    """
    assert either.ok(either.python(code)) == f"{errno.EXDEV}\n"
