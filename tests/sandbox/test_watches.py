"""The watches that stay between commands hide no change, and leave the user's other programs room."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from pathguard import Guard, Sandbox
from pathguard.guard.api import gate_of
from pathguard.sandbox.view import mounttable, quota
from pathguard.sandbox.view.survey import Listings, Survey
from pathguard.sandbox.view.watches import Watches
from support import needs
from support.trees import build

FOLDERS = "\n".join(f"d{number}/inner/deep/" for number in range(10))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So that 30 folders are a large project, whatever the scratch disk is."""
    monkeypatch.setattr(quota, "BLOCK", 8)
    monkeypatch.setattr(quota, "user_limit", lambda: 8000)
    monkeypatch.setattr(mounttable, "_LOCAL", mounttable._LOCAL | {b"overlay"})


@pytest.fixture
def checked(monkeypatch):
    """The folders that surveys have checked on the disk."""
    paths, check = [], Survey._is_current
    monkeypatch.setattr(
        Survey, "_is_current", lambda self, path, listing: paths.append(path) or check(self, path, listing)
    )
    return paths


@pytest.fixture
def large(either, checked):
    either.build(FOLDERS)
    for _ in range(2):
        checked.clear()
        either.ok("true")
    assert checked == []
    return either


def watches_held():
    lines = (line for name in os.listdir("/proc/self/fdinfo") for line in fdinfo(name))
    return sum(line.startswith("inotify wd:") for line in lines)


def fdinfo(name):
    try:
        return Path("/proc/self/fdinfo", name).read_text().splitlines()
    except FileNotFoundError:
        return []


@pytest.mark.parametrize(
    "change",
    [
        "echo MARK > d1/inner/deep/.env",
        "rm -r d1; mkdir -p d1/inner/deep; echo MARK > d1/inner/deep/.env",
        "mv d1 ../away; echo MARK > ../away/inner/deep/.env; mv ../away d1",
        "echo MARK > d2/inner/deep/.env; mv d1 old; mv d2 d1",
        "cp -a d1 ../new; echo MARK > ../new/inner/deep/.env; mv d1 ../old; mv ../new d1",
        "seq -f d3/%g 17000 | xargs touch; echo MARK > d1/inner/deep/.env",
    ],
    ids=["made", "made anew", "away and back", "renamed", "swapped", "after the queue overflows"],
)
def test_a_secret_that_the_user_makes_between_commands_is_masked(large, change):
    large.unconfined(change)
    large.stops("grep MARK d1/inner/deep/.env")


def test_a_secret_that_one_command_makes_is_masked_from_the_next(large):
    large.ok("mv d1 moved; mkdir d1; mv moved/inner d1; echo MARK > d1/inner/deep/.env")
    large.stops("grep MARK d1/inner/deep/.env")


def test_only_the_folder_that_changed_is_checked(large, checked):
    large.build("d4/inner/file = text")
    large.ok("true")
    assert checked == [str(large.root / "d4/inner")]


def test_a_second_command_at_the_same_time_hears_for_itself(large):
    waiting = "until rm go{} 2>&-; do sleep .01; done; while grep -qs MARK d1/.env; do sleep .01; done"
    large.with_a_secret()
    processes = [large.sandbox.start(waiting.format(number)) for number in range(2)]
    large.build("d1/.env = MARK\ngo0 = \ngo1 = ")
    assert [process.wait(60).returncode for process in processes] == [0, 0]


def test_nothing_is_taken_on_trust_where_changes_can_come_from_elsewhere(either, checked, monkeypatch):
    monkeypatch.setattr(mounttable, "_LOCAL", frozenset())
    either.build(FOLDERS)
    for _ in range(3):
        checked.clear()
        either.ok("true")
    assert len(checked) > 30


@needs("bwrap", "mount", "unshare")
def test_a_secret_that_is_mounted_between_commands_is_masked(bench_on):
    bench = bench_on("namespaces")
    bench.build(FOLDERS)
    build(bench.top, "volume/.env = MARK")
    program = bench.host_program("""
        import os
        from pathguard.sandbox.view import quota
        quota.BLOCK = 8
        sandbox.run("true"), sandbox.run("true")
        assert sandbox._project.planner._idle_watches
        assert os.system("mount --bind ../volume d1/inner && cat d1/inner/.env") == 0
        print(sandbox.run("cat d1/inner/.env").stdout)
        sandbox.close()
    """)
    assert bench.unconfined(["unshare", "-Urm", *program]) == "MARKb''\n"


def test_a_forked_program_leaves_its_parent_the_events(large):
    planner = large.sandbox._project.planner
    large.build("d1/.env = MARK")
    if not (child := os.fork()):
        try:
            planner.take_watches().arrivals()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    large.stops("grep MARK d1/.env")


def test_commands_together_take_half_of_the_users_watches(either, monkeypatch):
    monkeypatch.setattr(quota, "user_limit", lambda: 128)
    either.with_a_secret().build(FOLDERS)
    before = watches_held()
    script = (
        "until rm go{} 2>&-; do sleep .01; done; while grep -qs MARK d9/inner/deep/.env; do sleep .01; done"
    )
    processes = [either.sandbox.start(script.format(number)) for number in range(6)]
    assert watches_held() - before <= 128 / 2 + 6 * quota.BLOCK < 6 * 30
    either.build("\n".join(["d9/inner/deep/.env = MARK", *(f"go{number} = " for number in range(6))]))
    results = [process.wait(60) for process in processes]
    assert [result.returncode for result in results] == [0] * 6
    says_so = ["max_user_watches" in " ".join(result.unenforced) for result in results]
    assert (says_so[0], says_so[-1]) == (False, True)


def test_a_closed_sandbox_holds_no_watch(either):
    either.build(FOLDERS)
    before = watches_held()
    with Guard(either.root) as guard, Sandbox(guard, backend=either.backend) as sandbox:
        sandbox.run("true")
        assert watches_held() > before
    assert watches_held() == before


def change_at_random(dice, root, outside):
    folders = sorted(path for top in (root, outside) for path in (top, *top.rglob("*")) if path.is_dir())
    one, other, name = dice.choice(folders), dice.choice(folders), dice.choice("abc")
    actions = [
        lambda: (one / name / name).mkdir(parents=True),
        lambda: (one / ".env").touch(),
        lambda: (one / ".env").unlink(),
        lambda: (one / ".aws").mkdir(),
        lambda: (one / name).rename(other / dice.choice("abc")),
        lambda: (one / name).rename(other / name),
        lambda: dice.random() < 0.3 and shutil.rmtree(one / name),
    ]
    try:
        dice.choice(actions)()
    except OSError:
        pass


@pytest.mark.parametrize("seed", range(4))
def test_a_survey_that_trusts_its_watches_finds_what_a_new_one_does(tmp_path, home, seed):
    dice, root, outside = (
        random.Random(seed),
        build(tmp_path / "proj", FOLDERS),
        build(tmp_path / "out", "a/"),
    )
    watches, listings = Watches(str(tmp_path / "lock"), lasting=True), Listings(None, {})
    tops, trusted = [str(root)], 0
    with Guard(root) as guard:
        rules = gate_of(guard).rulebook.for_changing()
        survey = Survey(rules, watches.watch, sees_git_data=False)
        for _ in range(80):
            for _ in range(dice.randrange(12)):
                change_at_random(dice, root, outside)
                for arrival in (
                    watches.arrivals() if dice.random() < 0.3 else ()
                ):  # as a running command's does
                    survey.explore(f"{arrival.folder}/{arrival.name}")
            doubts = watches.begin_survey(tops, listings)
            listings = survey.of(tops, listings, doubts)
            watches.end_survey(tops, listings)
            new = Survey(rules, len, sees_git_data=False).of(tops, Listings(None, {}))
            assert (listings.folders.keys(), listings.found()) == (new.folders.keys(), new.found())
            trusted += doubts is not None
    watches.close()
    assert trusted > 40


def test_a_project_that_is_swapped_whole_is_doubted(tmp_path, home):
    root = build(tmp_path / "above/proj", FOLDERS)
    watches, tops = Watches(str(tmp_path / "lock"), lasting=True), [str(root)]
    with Guard(root) as guard:
        survey = Survey(gate_of(guard).rulebook.for_changing(), watches.watch, sees_git_data=False)
        listings = survey.of(tops, empty := Listings(None, {}), watches.begin_survey(tops, empty))
        watches.end_survey(tops, listings)
        subprocess.run("mv above old; cp -a old above", shell=True, cwd=tmp_path, check=True)
        assert watches.begin_survey(tops, listings) == listings.folders.keys()
    watches.close()
