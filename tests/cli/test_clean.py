"""`pathguard clean`, and the ageing of state folders."""

import fcntl
import json
import os
import shlex
import shutil
import subprocess
import threading
import time
from pathlib import Path

import pytest

from pathguard import Guard, Journal, Sandbox, SandboxError, Tools
from pathguard.base.state import digest, existing_state
from pathguard.sandbox.state import freeing, sweeper
from support import needs
from support.command import PATHGUARD, pathguard
from support.trees import build, snapshot

DAY = 86400
MIB = 1 << 20


@pytest.fixture
def top(home):
    return home.resolve() / ".local/state/pathguard"


@pytest.fixture
def used(tmp_path):
    """Makes a project with a change in its journal and a file in each other part. Gives it and its state."""

    def make(name="app"):
        root = tmp_path.resolve() / name
        build(root, "pathguard.toml = ")
        with Guard(root) as guard, Journal(guard) as journal:
            Tools(guard, journal=journal).call("write_file", {"path": "a.txt", "content": "a"})
        state = state_of(root)
        for path in ("tmp/f", "cache/f", "runs/1/home/f", "aside/1/item", "journal.kept/f"):
            (state / path).parent.mkdir(parents=True, exist_ok=True)
            (state / path).write_bytes(os.urandom(MIB))
        return root, state

    return make


def state_of(root):
    descriptor = os.open(root, os.O_RDONLY)
    try:
        return Path(existing_state(str(root), descriptor))
    finally:
        os.close(descriptor)


def backdate(days, *paths):
    for path in paths:
        os.utime(path, (time.time() - days * DAY,) * 2, follow_symlinks=False)


def leave_unused(state, days):
    backdate(days, state, *state.iterdir())


def clean(*flags, status=0, **options):
    result = pathguard("clean", "--json", *flags, **options)
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


def first_release_state(top, root):
    folder = top / "projects" / f"{root.name}-{digest(str(root))}"
    return build(folder, "tmp/f = x\ncache/\nruns/1.record = x\naside/1/item = x\njournal.sqlite = ")


def test_with_no_state_it_makes_none(home):
    result = pathguard("clean")
    assert (result.returncode, "No project has state" in result.stdout) == (0, True)
    assert list(home.iterdir()) == []


def test_it_frees_tmp_cache_and_runs_and_keeps_the_rest(used):
    root, state = used()
    report = clean()
    (row,) = report["projects"]
    assert (row["project"], row["exists"], row["parts"]) == (str(root), True, ["scratch"])
    assert [row["sizes"][part] // MIB for part in ("journal", "aside", "tmp", "cache")] == [1, 1, 1, 1]
    assert report["freed"] // MIB == row["freed"] // MIB == 3
    assert sorted(str(path.relative_to(state)) for path in state.rglob("f")) == ["journal.kept/f"]
    assert (state / "aside/1/item").exists()
    assert pathguard("undo", cwd=root).returncode == 0
    assert not (root / "a.txt").exists()


def test_a_dry_run_changes_nothing_and_foretells_the_real_one(used, top):
    (root, _), (_, old), (deleted, _) = used(), used("old"), used("deleted")
    leave_unused(old, 91)
    shutil.rmtree(deleted)
    before = snapshot(top)
    foretold = clean("--dry-run", "--journal", cwd=root)
    assert snapshot(top) == before
    assert clean("--journal", cwd=root) == foretold | {"dry_run": False}


def test_the_table_escapes_a_projects_name(used):
    root, _ = used("a\x1b[2J\nb\udcff")
    shutil.rmtree(root)
    output = pathguard("clean").stdout
    assert "a\\x1b[2J\\nb\\xff   gone" in output
    assert "\x1b" not in output


@pytest.mark.parametrize("is_deleted", [False, True])
def test_the_journal_of_one_project_is_dropped(used, is_deleted):
    (root, state), (other, kept) = used(), used("other")
    if is_deleted:
        shutil.rmtree(root)
    flags, cwd = (["--root", "../app"], other) if is_deleted else ([], root)
    assert "nothing in it can be rewound" in pathguard("clean", "--journal", *flags, cwd=cwd).stdout
    assert not list(state.glob("journal.*")) and not list(state.glob(".*"))
    assert (state / "aside/1/item").exists() and (kept / "journal.sqlite").exists()


def test_the_journals_folders_go_with_it_and_a_linked_file_keeps_its_bytes(used):
    root, state = used()
    (root / "large").write_bytes(data := os.urandom(4 * MIB))
    (root / "large").chmod(0o400)
    os.link(root / "large", state / "journal.kept/large")
    build(state, "journal.pending/1/note = x")
    clean()
    assert (state / "journal.kept/large").exists() and (state / "journal.pending/1/note").exists()
    (row,) = clean("--journal", cwd=root)["projects"]
    assert (row["sizes"]["journal"] // MIB, row["freed"] // MIB) == (5, 1)
    assert not list(state.glob("journal.*"))
    assert ((root / "large").read_bytes() == data, (root / "large").stat().st_mode & 0o777) == (True, 0o400)


def test_the_journal_of_a_renamed_project_is_found(used):
    root, state = used()
    clean("--journal", "--root", root.rename(root.with_name("new")))
    assert not list(state.glob("journal.*"))


@pytest.mark.parametrize(
    "flags", [["--root", "."], ["--journal", "--root", "typo"], ["--journal", "--root="]]
)
def test_a_mistaken_root_frees_nothing(used, top, flags):
    root, _ = used()
    before = snapshot(top)
    assert pathguard("clean", *flags, cwd=root).returncode == 2
    assert snapshot(top) == before


@pytest.mark.parametrize("user", [Journal, Sandbox])
def test_nothing_is_freed_from_under_its_user(used, user):
    root, state = used()
    with Guard(root) as guard, user(guard):
        leave_unused(state, 100)
        report = clean("--journal", cwd=root, status=1)
        assert (report["projects"][0]["in_use"], report["freed"]) == (True, 0)
        assert (state / "tmp/f").exists() and (state / "journal.sqlite").exists()
    assert clean()["projects"][0]["parts"] == ["scratch"]  # closing it was a use


@needs("bwrap")
@pytest.mark.parametrize("backend", ["namespaces", "landlock"])
def test_a_running_command_keeps_its_tmp(used, backend):
    root, state = used()
    script = 'cd "${TMPDIR:-/tmp}"; echo kept > mine; echo ready; read _; cat mine'
    argv = [*PATHGUARD, "run", "--no-journal", "--backend", backend, "sh", "-c", script]
    with subprocess.Popen(argv, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        assert clean()["projects"][0]["in_use"]
        assert process.communicate(b"\n")[0] == b"kept\n"
    (mine,) = state.parents[1].rglob("mine")
    clean()
    assert not mine.exists()


def test_a_failed_opening_holds_nothing(used, monkeypatch):
    root, state = used()
    (state / "journal.sqlite").write_text("damaged" * 100)
    with Guard(root) as guard:
        monkeypatch.setenv("PATH", "")
        with pytest.raises(OSError, match="damaged"):
            Journal(guard)
        with pytest.raises(SandboxError, match="needs bubblewrap"):
            Sandbox(guard, backend="namespaces")
    assert not clean()["projects"][0]["in_use"]


def test_an_opening_that_waited_for_the_cleaner_starts_afresh(used, monkeypatch):
    root, state = used()
    leave_unused(state, 91)
    flock, cleaned = fcntl.flock, []

    def after_a_cleaner(descriptor, kind):
        if not cleaned:
            cleaned.extend(clean()["projects"][0]["parts"])
        flock(descriptor, kind)

    with Guard(root) as guard:
        monkeypatch.setattr(fcntl, "flock", after_a_cleaner)
        with Journal(guard) as journal:
            assert (cleaned, journal.log()) == (["everything"], [])
            assert clean()["projects"][0]["in_use"]


@needs("bwrap")
def test_commands_and_a_cleaner_can_race(used, top):
    root, _ = used()
    is_over, freed = threading.Event(), []

    def keep_cleaning():
        while not is_over.wait(0.001):
            freed.append(freeing.clean(str(top), [], dry_run=False))

    (cleaner := threading.Thread(target=keep_cleaning)).start()
    try:
        results = [pathguard("run", "sh", "-c", "echo x >/tmp/x; cat /tmp/x", cwd=root) for _ in range(5)]
    finally:
        is_over.set()
        cleaner.join()
    assert [(each.stdout, each.stderr) for each in results] == [("x\n", "")] * 5
    assert {report.outcomes[0].is_in_use for report in freed} == {True, False}
    assert not any(report.failures for report in freed)


@pytest.mark.parametrize("days", [0, 91])
def test_whatever_a_command_left_is_removed_and_no_link_is_followed(used, tmp_path, days):
    _, state = used()
    outside = build(tmp_path / "outside", "d/f = MARK")
    build(state / "tmp", f"d -> {outside}/d\nl -> {outside}/d/f\nloop -> loop\npipe |\na/b/\udcff\x1b = x")
    os.link(outside / "d/f", state / "tmp/a/hard")
    (outside / "d").chmod(0o500)
    folder = os.open(state / "cache", os.O_RDONLY)
    for _ in range(3000):
        os.mkdir("deeper", dir_fd=folder)
        above, folder = folder, os.open("deeper", os.O_RDONLY, dir_fd=folder)
        os.chmod(above, 0)
        os.close(above)
    os.close(folder)
    for path, mode in (("tmp/a/b", 0o400), ("tmp/a", 0o100), ("tmp", 0), ("runs/1", 0)):
        (state / path).chmod(mode)
    leave_unused(state, days)
    before = snapshot(outside)
    assert clean()["errors"] == []
    assert snapshot(outside) == before
    assert not [*state.glob("tmp/*"), *state.glob("cache/*"), *state.glob("runs/*"), *state.glob(".*")]
    assert list(state.parent.iterdir()) == ([] if days else [state])


def test_what_an_interrupted_cleaner_left_goes(used, top):
    _, state = used()
    build(top / "projects", f".freed-1/tmp/f = x\n{state.name}/.freed-2/f = x")
    assert len(clean()["projects"]) == 1
    assert not list(top.rglob(".freed-*"))


@pytest.mark.parametrize(
    ("unused", "missing", "is_kept"),
    [(89, None, True), (91, None, False), (29, 28, True), (31, 6, True), (31, 8, False), (91, 0, False)],
)
def test_ageing(used, top, unused, missing, is_kept):
    root, state = used()
    if missing is not None:
        shutil.rmtree(root)
        clean()
    leave_unused(state, unused)
    if missing is not None:
        backdate(missing, state / "missing")
    backdate(unused, *top.glob("inodes/*"))
    freeing.sweep(str(top))
    assert (state / "aside/1/item").exists() == state.exists() == is_kept
    assert any(top.glob("inodes/*")) == (state / "owner").is_symlink()


def test_a_project_that_comes_back_was_not_deleted(used, top):
    root, state = used()
    leave_unused(state, 60)
    for _ in range(2):
        away = root.rename(root.with_name("unplugged"))
        freeing.sweep(str(top))
        assert (state / "tmp/f").exists()
        backdate(8, state / "missing")
        away.rename(root)
        freeing.sweep(str(top))


def test_a_renamed_project_is_listed_where_it_was_last_used(used):
    root, _ = used("a-long-name")
    pathguard("log", cwd=(new := root.rename(root.with_name("b"))))
    assert [(row["project"], row["exists"]) for row in clean()["projects"]] == [(str(new), True)]


def test_a_command_cannot_keep_its_state_young(used):
    _, state = used()
    leave_unused(state, 91)
    backdate(-1000, state / "tmp", state / "cache")
    assert clean()["projects"][0]["parts"] == ["everything"]


def test_the_first_releases_state_is_listed_opens_and_ages(top, tmp_path):
    roots = [build(tmp_path.resolve() / name, "pathguard.toml = ") for name in ("a", "b", "c")]
    recent, old, deleted = (first_release_state(top, root) for root in roots)
    for state, days in ((recent, 89), (old, 91), (deleted, 60)):
        leave_unused(state, days)
    shutil.rmtree(roots[2])
    rows = clean("--journal", "--root", roots[2])["projects"]
    assert [row["parts"] for row in rows] == [["scratch"], ["everything"], ["scratch", "journal"]]
    assert {(row["project"], row["exists"]) for row in rows} == {(None, None)}
    assert clean()["projects"][0]["last_use"] == pytest.approx(rows[0]["last_use"], abs=1)
    assert pathguard("log", cwd=roots[0]).returncode == 0
    row = clean()["projects"][0]
    assert (row["project"], row["folder"]) == (str(roots[0]), str(recent))


def test_dropping_the_only_sign_of_use_does_not_age_a_project(top, tmp_path):
    state = first_release_state(top, root := tmp_path.resolve() / "a")
    shutil.rmtree(state / "runs")
    leave_unused(state, 100)
    backdate(1, state / "journal.sqlite")
    clean("--journal", "--root", root)
    assert clean()["projects"][0]["last_use"] == pytest.approx(time.time() - DAY, abs=600)
    assert (state / "aside/1/item").exists()


def test_a_command_of_the_first_release_is_left_alone(top, tmp_path):
    state = first_release_state(top, tmp_path / "a")
    with open(state / "runs/1.record") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        assert clean()["projects"][0]["in_use"]
    assert (state / "tmp/f").exists()


@pytest.mark.parametrize(("days", "looks"), [(0.9, 0), (1.1, 1), (-2, 1)])
def test_there_is_one_look_a_day(used, top, monkeypatch, days, looks):
    root, _ = used()
    started = []
    monkeypatch.setattr(sweeper, "start", lambda *arguments: started.append(arguments))
    backdate(days, top / "swept")
    with Guard(root) as guard, Journal(guard), Journal(guard):
        assert len(started) == looks


@needs("bwrap")
def test_a_run_ages_the_others_out_without_waiting(used, top):
    (root, own), (_, old), (_, recent) = used(), used("old"), used("recent")
    for state in (own, old):
        leave_unused(state, 91)
    backdate(2, top / "swept")
    turn = os.open(top / "projects", os.O_RDONLY)
    fcntl.flock(turn, fcntl.LOCK_EX)  # holds the sweeper up
    try:
        result = pathguard("run", "echo", "done", cwd=root)
        assert (result.stdout, result.stderr, old.exists()) == ("done\n", "", True)
    finally:
        os.close(turn)
    while len(os.listdir(top / "projects")) > 2:  # pytest's time limit ends this
        time.sleep(0.02)
    assert set(top.glob("projects/*")) == {own, recent}
    assert (own / "tmp/f").exists() and (recent / "tmp/f").exists()


def test_doctor_gives_the_total(used, top):
    root, _ = used()
    used("other")
    total = json.loads(pathguard("doctor", "--json", cwd=root).stdout)["state"]
    assert (total["folder"], total["projects"], total["bytes"] // MIB) == (str(top), 2, 10)
    output = pathguard("doctor", cwd=root).stdout
    assert f"MiB for 2 projects, in {top}" in output and "`pathguard clean`" in output


def with_own_mounts(script, cwd):
    script = f'pathguard() {{ {shlex.join(PATHGUARD)} "$@"; }}\n{script}'
    return subprocess.run(["unshare", "-Urm", "sh", "-c", script], cwd=cwd, capture_output=True, text=True)


@needs("bwrap", "unshare")
@pytest.mark.parametrize("flags", ["", "--backend landlock", "--no-journal --backend landlock"])
def test_a_full_tmp_is_named_and_cleaning_mends_it(top, tmp_path, flags):
    root = build(tmp_path / "app", "pathguard.toml = ")
    top.mkdir(parents=True)
    script = f"""
        mount -t tmpfs -o size=8m state {top}
        pathguard run --no-journal sh -c 'cat /dev/zero > /tmp/full' 2>&1; echo "=== $?"
        pathguard run {flags} true 2>&1; echo "=== $?"
        pathguard clean >/dev/null && pathguard run {flags} echo mended
    """
    filling, failing, after = with_own_mounts(script, root).stdout.split("=== ")
    assert f"'{top}/projects/app-{digest(str(root.resolve()))}/tmp'" in filling
    assert [message.count("`pathguard clean`") for message in (filling, failing)] == [1, 1]
    assert after == "125\nmended\n"


@needs("unshare")
def test_a_mount_is_not_emptied(used, tmp_path):
    root, state = used()
    outside = build(tmp_path / "outside", "f = MARK")
    (state / "cache/shared").mkdir()
    result = with_own_mounts(f"mount --bind {outside} {state}/cache/shared && pathguard clean", root)
    assert (result.returncode, "Something is mounted there: 'shared'" in result.stderr) == (1, True)
    assert (outside / "f").exists() and not list(state.glob(".freed-*/f"))


def add_work_tree(root, path):
    commit = "git -c user.name=a -c user.email=a commit -qm a --allow-empty"
    script = f"git init -q && {commit} && git worktree add {path}"
    subprocess.run(script, shell=True, cwd=root, check=True, capture_output=True)
    (path / "work").touch()


@needs("git")
@pytest.mark.parametrize("cleaner", ["clean", "sweep"])
def test_a_work_tree_outlasts_ageing_until_git_forgets_it(used, top, cleaner):
    root, state = used()
    add_work_tree(root, tree := state / "tmp/deep/er/wt")
    free = clean if cleaner == "clean" else lambda: freeing.sweep(str(top))
    leave_unused(state, 91)
    free()
    assert (tree / "work").exists() and not (state / "tmp/f").exists() and not (state / "cache/f").exists()
    assert clean("--dry-run")["projects"][0]["work_trees"] == [str(tree)]
    shutil.rmtree(root / ".git/worktrees")
    free()
    assert not state.exists()


@needs("git")
def test_a_work_tree_stays_while_its_repository_cannot_be_found(used):
    root, state = used()
    add_work_tree(root, tree := state / "tmp/wt")
    (root / ".git").rename(root / "elsewhere")
    assert clean()["projects"][0]["work_trees"] == [str(tree)] and (tree / "work").exists()


@needs("git")
def test_a_repository_that_lies_in_tmp_goes_with_its_work_trees(used):
    _, state = used()
    (repository := state / "tmp/repository").mkdir()
    add_work_tree(repository, state / "tmp/wt")
    assert clean()["projects"][0]["work_trees"] == [] and list((state / "tmp").iterdir()) == []
