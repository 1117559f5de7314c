"""Denied files stay masked while the host changes them, and no cache weakens a rule."""

import marshal
import os

import pytest

from pathguard.sandbox.view import survey, watches
from support import needs
from support.trees import build


@pytest.mark.parametrize("saving", ["sed -i s/old/MARK/ api/.env", "rm api/.env; echo MARK > api/.env"])
def test_a_secret_saved_on_the_host_is_masked_again(either, saving):
    either.build("api/.env = old")
    process = either.paused("while grep -qs . api/.env; do sleep .01; done; cat api/.env")
    either.unconfined(saving)
    result = either.resume(process)
    assert (result.returncode, result.stdout) == (0, "")
    assert (either.root / "api/.env").read_text().strip() == "MARK"


def test_a_new_denied_name_stays_and_is_masked_from_the_next_command(either):
    assert either.ok("echo MARK > .env; cat .env") == "MARK\n"
    either.stops("grep MARK .env")


@pytest.mark.parametrize("is_same_sandbox", [True, False])
def test_a_secret_made_a_moment_before_a_cached_run(either, is_same_sandbox):
    either.build("\n".join(f"d{number}/inner/" for number in range(100)))
    for number in range(5):
        either.ok("true")
        folder = either.root / f"d{number}/inner"
        times = folder.stat()
        build(folder, ".env = MARK")
        os.utime(folder, ns=(times.st_atime_ns, times.st_mtime_ns))
        if not is_same_sandbox:
            either.open()
        either.stops(f"grep MARK {folder}/.env")


def test_the_search_for_secrets_keeps_a_folders_access_time(either):
    either.build("old/\ncontrol/")
    for name in ("old", "control"):
        os.utime(either.root / name, (1, 1))
    os.listdir(either.root / "control")
    if (either.root / "control").stat().st_atime == 1:
        pytest.skip("this file system records no access times")
    process = either.with_a_secret().paused(
        "while grep -qs MARK new/.env; do sleep .01; done; stat -c %X old new"
    )
    build(either.root.parent, "new/.env = MARK")
    os.utime(either.root.parent / "new", (1, 1))
    (either.root.parent / "new").rename(either.root / "new")
    assert either.resume(process).stdout == "1\n1\n"


def test_a_stored_survey_is_not_used_under_another_policy(either):
    either.build("\n".join(f"d{number}/key = MARK" for number in range(120)))
    assert either.ok("cat d7/key") == "MARK"
    either.open(deny=["/d7/key"])
    either.stops("cat d7/key")


def test_a_stored_survey_of_another_version_is_not_used(either, home):
    either.build("\n".join(f"d{number}/" for number in range(120)))
    either.ok("true")
    stored = list(home.rglob("survey"))
    version, value = marshal.loads(stored[0].read_bytes())
    assert version == survey.FORMAT
    stored[0].write_bytes(marshal.dumps((version - 1, value)))
    either.open().run("true")
    assert marshal.loads(stored[0].read_bytes())[0] == version


@pytest.mark.parametrize("name", [".env", "new/deep/.env.local", "id_rsa", ".aws/credentials"])
@pytest.mark.parametrize("has_inotify", [True, False])
def test_a_secret_that_the_user_makes_is_masked_from_a_running_command(
    either, monkeypatch, name, has_inotify
):
    if not has_inotify:
        monkeypatch.setattr(watches.Watches, "watch", lambda self, _: setattr(self, "is_complete", False))
    process = either.with_a_secret().paused(
        f"while grep -qs MARK {name}; do sleep .01; done; cat {name} 2>&-"
    )
    either.build(f"{name} = MARK")
    result = either.resume(process)
    assert (result.stdout, result.timed_out) == ("", False)
    assert any("inotify" in line for line in result.unenforced) != has_inotify
    assert (either.root / name).read_text() == "MARK"


@pytest.mark.parametrize("name", [".env", ".netrc"])
def test_a_commands_own_secret_is_the_users_once_they_fill_it_in(either, name):
    process = either.with_a_secret().sandbox.start(
        f"echo KEY= > {name}; cat {name}; test -w {name}; touch ready; until rm go 2>&-; do sleep .01; done; "
        f"while grep -qs MARK {name}; do sleep .01; done; rm -f {name}",
        text=True,
    )
    either.until((either.root / "ready").exists)
    with open(either.root / name, "a") as file:
        file.write("OTHER=MARK\n")
    assert either.resume(process).stdout == "KEY=\n"
    assert (either.root / name).read_text() == "KEY=\nOTHER=MARK\n"


def test_landlock_says_that_it_cannot_hide_a_new_secret_while_reads_are_native(landlocked):
    process = landlocked.paused("sleep .5")
    landlocked.build(".env = MARK")
    (warning,) = landlocked.resume(process).denials
    assert (warning.kind, "could read it" in warning.message) == ("warning", True)


@needs("git")
def test_git_passes_over_an_env_file_that_the_user_adds_meanwhile(either):
    either.with_a_secret().unconfined("git init -q")
    process = either.paused(
        "until git check-ignore -q .env.local; do sleep .02; done; touch new; git add -A && git ls-files"
    )
    either.build(".env.local = KEY=MARK")
    assert either.resume(process).stdout == "new\n"
