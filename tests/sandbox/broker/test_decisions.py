"""Single decisions of the broker's, each with the smallest probe that needs it."""

import errno
import os
import shlex
import stat
import tempfile

import pytest

from support import needs

pytestmark = needs("git")
REPOSITORY = "git init -q; echo {} > .mcp.json; git add -A; git commit -qm first"
RENAME = "/usr/bin/python3 -Sc 'import os, sys; os.rename(*sys.argv[1:])'"  # `mv` would go on to copy
# In more than is compared at a time.
DIFFERING_LATE = "head -c 1500000 /dev/zero | tee .mcp.json > w/.mcp.json; echo >> w/.mcp.json"
NESTED = "git init -q a/b; git -C a/b"


def python(code):
    """For steps that must follow each other at once, before the broker would look at the disk by itself."""
    return shlex.join(["/usr/bin/python3", "-Sc", f"import os; {code}"])


@pytest.mark.parametrize(
    ("set_up", "probe"),
    [
        ("touch plain; ln -s plain id_rsa", "echo x >> id_rsa"),
        (f"{NESTED} config core.pager less", "rm a/b/.git/config"),
        (f"{NESTED} remote add o ../../out", f"{RENAME} a/b b"),
        (f"{REPOSITORY}; git worktree add -q w", "chmod +x w/.mcp.json"),
        ("mkdir copy; touch .mcp.json copy/.mcp.json", "rm copy/.mcp.json"),
        (REPOSITORY, "mkdir -p .git/ref_migration.a; rm .git/HEAD"),
        (REPOSITORY, "git update-ref --no-deref -d HEAD"),
        (REPOSITORY, "chmod 200 .git/config"),
        (REPOSITORY, "ln -s ../../out .git/tabcdef"),
        (REPOSITORY, f"ln -sf ../../out l; {RENAME} l .git/tabcdef"),
        (REPOSITORY, "touch f; ln f .git/ORIG_HEAD"),
        (f"{REPOSITORY}; ln .git/config twin", "echo '#' >> .git/config"),
        (f"{REPOSITORY}; mkdir .git/hooks/d", f"mkdir -p d; {RENAME} d .git/hooks/d"),
        ("mkdir -p .vscode/d", f"mkdir -p d; {RENAME} d .vscode/d"),
        ("true", f"mkdir -p d; {RENAME} d .vscode"),
        ("mkdir d; touch d/.mcp.json", f"{RENAME} d e"),
        ("mkdir -p node_modules/d; touch node_modules/d/.mcp.json", f"{RENAME} node_modules/d d"),
        ("mkdir d; chmod 300 d", f"{RENAME} d e"),
        (f"{REPOSITORY}; rm -rf .git/hooks/*; mkdir -p d .git/hooks", f"{RENAME} d .git/hooks"),
        (f"{REPOSITORY}; git worktree add -q w; mkdir w/.claude", "rmdir w/.claude"),
        (
            f"{REPOSITORY}; git worktree add -q w; {DIFFERING_LATE}",
            "rm w/.mcp.json",
        ),
        (REPOSITORY, "mkdir -p c; cp .mcp.json c; /bin/true; echo x >> c/.mcp.json"),
        (
            REPOSITORY,
            "mkdir -p c; cp .mcp.json c; "
            + python("f = os.open('c/.mcp.json', 0); os.remove('c/.mcp.json'); os.fchmod(f, 0)"),
        ),
        (
            REPOSITORY,
            python(
                "f = os.open('.', os.O_TMPFILE | 1); os.link(f'/proc/self/fd/{f}', '.git/A_B', src_dir_fd=f)"
            ),
        ),
        ("touch .mcp.json; ln -s .mcp.json l", python("os.open('l', os.O_WRONLY)")),
        ("touch .mcp.json; ln -s .mcp.json l", python("os.utime('l')")),
    ],
)
def test_it_is_refused_and_said(either, set_up, probe):
    either.unconfined(set_up)
    assert either.stops(probe).denials


def errors_of(bench, calls, run=None):
    code = f"""
        import ctypes, os, socket
        libc = ctypes.CDLL(None, use_errno=True)
        def checked(result):
            if result:
                raise OSError(ctypes.get_errno(), "")
        for call in {calls!r}:
            try:
                eval(call)
                print(0)
            except OSError as error:
                print(error.errno)
    """
    program = bench.python(code)
    return list(map(int, (run(program) if run else bench.run(program).stdout).split()))


def test_no_error_tells_what_a_denied_folder_holds(either):
    either.build(".ssh/key = MARK")
    calls = [
        "os.mkdir('.ssh/key')",
        "os.mkdir('.ssh/key/a')",
        "os.mkdir('.ssh/none/a')",
        "os.rmdir('.ssh/none')",
    ]
    assert errors_of(either, calls) == [errno.EACCES] * 4
    assert errors_of(either, calls, either.unconfined) == [errno.EEXIST, errno.ENOTDIR, *[errno.ENOENT] * 2]


def test_access_foretells_a_refusal(either):
    either.build("lib/a = x\n.mcp.json = {}\nplain = x")
    either.open(read=["lib"])
    questions = ("lib/a", os.W_OK), (".mcp.json", os.W_OK), ("plain", os.W_OK), ("plain", os.W_OK | os.X_OK)
    calls = [f"checked(libc.access(b'{name}', {rights}))" for name, rights in questions]
    assert errors_of(either, calls) == [errno.EROFS, errno.EACCES, 0, errno.EACCES]
    assert errors_of(either, calls, either.unconfined) == [0, 0, 0, errno.EACCES]


def test_a_link_from_what_is_only_read_is_as_from_another_disk(either, home):
    either.build(f"lib/a = x\n{home}/.pyenv/file = x")
    either.open(read=["lib"])
    calls = ["os.link('lib/a', 'one')", f"os.link('{home}/.pyenv/file', 'two')"]
    assert errors_of(either, calls) == [errno.EXDEV] * 2
    assert errors_of(either, calls, either.unconfined) == [0, 0]


def test_the_kernels_own_error_comes_before_a_refusal(either):
    either.build(".vscode/\nempty/\nf = x\na/_/f = x")
    calls = {
        "os.unlink('.vscode')": errno.EISDIR,
        "os.link('.vscode', 'twin')": errno.EPERM,
        "checked(libc.unlinkat(-100, b'empty', 1))": errno.EINVAL,
        "os.utime(os.path.abspath('f'), dir_fd=os.open('f', os.O_WRONLY))": 0,
        "open('a/_/f', 'w')": 0,
    }
    assert errors_of(either, [*calls]) == errors_of(either, [*calls], either.unconfined) == [*calls.values()]


def test_no_device_and_no_closed_socket_in_a_root_is_opened(either):
    """Anyone may make device 0:0, which has no driver."""
    try:
        os.mknod(either.root / "device", stat.S_IFCHR | 0o600, 0)
    except PermissionError:
        pytest.skip("this file system keeps that device for itself")
    calls = ["open('device', 'w')", "os.mknod('socket', 0o140400)", "open('socket', 'w')"]
    assert errors_of(either, calls) == [errno.EACCES, 0, errno.EACCES]
    assert errors_of(either, calls[:1], either.unconfined) == [errno.ENXIO]


def test_the_broker_changes_nothing_in_proc(landlocked):
    calls = ["os.utime(f'/proc/{os.getpid()}/comm')"]
    assert errors_of(landlocked, calls) + errors_of(landlocked, calls, landlocked.unconfined) == [
        errno.EACCES,
        0,
    ]


def test_no_nameless_file_is_made_in_a_guarded_folder(either):
    either.build(".vscode/")
    calls = [f"os.open({name!r}, os.O_TMPFILE | os.O_WRONLY)" for name in (".vscode", ".")]
    assert errors_of(either, calls) == [errno.EOPNOTSUPP, 0]


@pytest.mark.parametrize("way", ["{}", "a/../{}", ".//{}", "l/{}"])
def test_no_spelling_makes_a_guarded_name_look_ordinary(either, way):
    """The short way must decline each of these, whose last names hold no clue of their own."""
    names = ["lib/x", ".vscode/x", "vault/x", "\N{LATIN SMALL LETTER LONG S}ealed", "b.lock"]
    either.build("a/\nl -> .\n" + "\n".join(f"{name} = x" for name in names))
    either.open(read=["lib"], protect=["/vault/", "sealed", "*.lock"])
    calls = [f"os.remove({way.format(name)!r})" for name in names]
    calls += [f"os.utime({way.format(name)!r}, follow_symlinks=False)" for name in names]
    assert errors_of(either, calls) == [errno.EROFS, *[errno.EACCES] * (len(names) - 1)] * 2
    assert errors_of(either, calls[::-1], either.unconfined) == [0] * len(calls)


def test_a_hard_link_that_is_moved_into_gits_folder_becomes_a_copy(either):
    """Git writes some of its files in place. Any other file keeps its inode."""
    either.unconfined(f"{REPOSITORY}; touch lone a .git/A_B")
    either.unconfined("ln ../out/s.txt twin; ln a b; ln .git/A_B .git/B_C")
    moves = {"twin": ".git/ORIG_HEAD", "lone": ".git/FETCH_HEAD", "a": "c", ".git/A_B": ".git/C_D"}
    inodes = [(either.root / old).stat().st_ino for old in moves]
    either.ok("; ".join(f"mv {old} {new}" for old, new in moves.items()))
    kept = [(either.root / new).stat().st_ino in inodes for new in moves.values()]
    assert kept == [False, True, True, True]


def test_a_file_whose_name_has_gone_is_no_way_to_its_other_names(either):
    code = """
        import os
        file = os.open("twin", os.O_RDONLY); os.remove("twin")
        open(f"/proc/self/fd/{file}", "a").write("x")
    """
    either.unconfined("ln ../out/s.txt twin")
    assert either.run(either.python(code)).returncode == 1
    assert (either.top / "out/s.txt").read_text() == "MARK"
    either.unconfined("ln ../out/s.txt twin")
    either.unconfined(either.python(code))
    assert (either.top / "out/s.txt").read_text() == "MARKx"


@pytest.mark.parametrize("edit", ["echo B=2 >> .env", "cp .env copy; mv copy .env"])
def test_the_users_edit_wins_over_a_staged_copy(either, edit):
    either.open(waive="deny")
    script = "exec 3> .env; touch ready; until rm go 2>&-; do sleep .01; done; echo A=1 >&3"
    process = either.sandbox.start(script, text=True)
    either.until((either.root / "ready").exists)
    either.unconfined(edit)
    (denial,) = either.resume(process).denials
    assert "someone else changed it" in denial.message
    assert "A=1" not in (either.root / ".env").read_text()


def test_a_folder_of_folders_is_moved_into_gits_in_one_step(either):
    either.unconfined(f"{REPOSITORY}; mkdir -p d/e/f")
    either.ok(f"{RENAME} d .git/logs/d")


MODULE = """
    git init -q; mkdir .git/modules; git init -q --separate-git-dir .git/modules/m m
    git -C m config core.hooksPath h; cp .git/modules/m/config draft
    git config -f draft core.worktree ../../../v
"""
POINTING = "f = open('v/.git', 'w'); os.mkdir('later'); f.write('gitdir: ../a/.git'); f.close()"


@pytest.mark.parametrize(
    ("set_up", "step", "name"),
    [
        ("git config --global core.hooksPath h", "os.mkdir('v/.git')", "v/h"),
        ("git init -q a; git -C a config core.hooksPath h", POINTING, "v/h"),
        (MODULE, "os.rename('draft', '.git/modules/m/config')", "v/h"),
        (f"{NESTED} remote add o ../h", "os.rename('a/b', 'v/b')", "v/h"),
        (f"{REPOSITORY}; git remote add o https://example.com/a", "os.system('git remote remove o')", "o"),
    ],
)
def test_a_name_is_guarded_from_the_moment_that_git_would_use_it(either, set_up, step, name):
    either.unconfined(f"mkdir v; {set_up}")
    linking = f"os.symlink('elsewhere', {name!r})"
    either.ok(python(f"{linking}; os.remove({name!r})"))
    either.run(python(f"{step}; {linking}"))
    assert (os.path.lexists(either.root / name), [*either.set_aside()]) == (False, [name])


def test_and_no_longer_once_it_has_lost_its_git_folder(either):
    either.unconfined("git config --global core.hooksPath h; mkdir -p v/.git")
    either.ok(python("os.mkdir('a'); os.rmdir('v/.git'); open('v/h', 'w')"))


def test_no_record_is_left_of_what_a_command_made_and_removed(either, home):
    either.unconfined(f"{REPOSITORY}; mkdir .claude; touch .claude/a")
    either.ok("git config user.name x; mkdir c; cp -r .claude c; /bin/true; rm -r c")
    (made,) = home.glob(".local/state/pathguard/projects/*/made")
    assert os.listdir(made) == []


def test_huskys_new_file_is_set_aside_with_the_mode_that_was_asked_for(either):
    either.build(".husky/_/h = x")
    either.run("umask 022; echo x > .husky/_/new")
    assert stat.S_IMODE(either.set_aside()[".husky/_/new"].stat().st_mode) == 0o644


def test_what_was_set_aside_can_be_moved_to_a_plain_name_from_another_disk(either, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as state:
        monkeypatch.setenv("XDG_STATE_HOME", state)
        either.run(python("f = open('.envrc', 'w'); f.write('x'); f.close(); os.rename('.envrc', 'plain')"))
        either.sandbox.close()  # or it would still be using the state folder
    assert (either.root / "plain").read_text() == "x"


def test_a_socket_is_bound_in_the_project_though_another_folder_has_taken_its_path(either):
    process = either.paused(python("import socket; socket.socket(socket.AF_UNIX).bind('s')"))
    old, either.root = either.root, either.root.rename(either.top / "renamed")
    old.mkdir()
    assert either.resume(process).returncode == 0
    assert (os.listdir(old), os.listdir(either.root)) == ([], ["s"])


@pytest.mark.parametrize(("own", "users"), [("id_rsa", "id_ecdsa"), (".aws/own", ".aws/credentials")])
def test_the_users_new_secret_is_hidden_beside_one_that_the_command_made(either, own, users):
    script = f"mkdir .aws; echo x > {own}; touch ready; until test -e go; do sleep .01; done"
    process = either.with_a_secret().sandbox.start(
        f"{script}; while grep -qs MARK {users}; do sleep .01; done", timeout=30
    )
    either.until((either.root / "ready").exists)
    either.build(f"{users} = MARK\ngo/")
    assert process.wait(60).returncode == 0
