"""Single decisions of the broker's, each with the smallest probe that needs it."""

import errno

import pytest

from support import needs

pytestmark = needs("git")
REPOSITORY = "git init -q; echo {} > .mcp.json; git add -A; git commit -qm first"
RENAME = "/usr/bin/python3 -Sc 'import os, sys; os.rename(*sys.argv[1:])'"  # `mv` would go on to copy
NESTED = "git init -q a/b; git -C a/b"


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
    ],
)
def test_it_is_refused_and_said(either, set_up, probe):
    either.unconfined(set_up)
    assert either.stops(probe).denials


def errors_of(bench, calls, run=None):
    code = f"""
        import os
        for call in {calls!r}:
            try:
                print(0 if eval(call) is not False else -1)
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
    calls = [f"os.access({name!r}, os.W_OK)" for name in ("lib/a", ".mcp.json", "plain")]
    calls += ["os.access('plain', os.W_OK | os.X_OK)", "os.link('lib/a', 'twin')"]
    assert errors_of(either, calls) == [-1, -1, 0, -1, errno.EXDEV]
    assert errors_of(either, calls, either.unconfined) == [0, 0, 0, -1, 0]


def test_no_nameless_file_is_made_in_a_guarded_folder(either):
    either.build(".vscode/")
    calls = [f"os.open({name!r}, os.O_TMPFILE | os.O_WRONLY)" for name in (".vscode", ".")]
    assert errors_of(either, calls) == [errno.EOPNOTSUPP, 0]


@pytest.mark.parametrize("way", ["{}", "a/../{}", ".//{}", "l/{}"])
def test_no_spelling_makes_a_guarded_name_look_ordinary(either, way):
    """The short way must decline each of these, whose last names hold no clue of their own."""
    names = [".vscode/x", "vault/x", "\N{LATIN SMALL LETTER LONG S}ealed", "b.lock"]
    either.build("a/\nl -> .\n" + "\n".join(f"{name} = x" for name in names))
    either.open(protect=["/vault/", "sealed", "*.lock"])
    calls = [f"os.remove({way.format(name)!r})" for name in names]
    calls += [f"os.utime({way.format(name)!r}, follow_symlinks=False)" for name in names]
    assert errors_of(either, calls) == [errno.EACCES] * len(calls)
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
