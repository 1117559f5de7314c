"""Denied files stay masked while the host changes them, and no cache weakens a rule."""

import marshal
import os

import pytest

from pathguard.sandbox.view import inotify, survey
from support.trees import build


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


def test_the_search_for_secrets_keeps_a_folders_access_time(namespaced):
    namespaced.build("old/\ncontrol/")
    for name in ("old", "control"):
        os.utime(namespaced.root / name, (1, 1))
    os.listdir(namespaced.root / "control")
    if (namespaced.root / "control").stat().st_atime == 1:
        pytest.skip("this file system records no access times")
    process = namespaced.paused("while grep -qs MARK new/.env; do sleep .01; done; stat -c %X old new")
    build(namespaced.root.parent, "new/.env = MARK")
    os.utime(namespaced.root.parent / "new", (1, 1))
    (namespaced.root.parent / "new").rename(namespaced.root / "new")
    assert namespaced.resume(process).stdout == "1\n1\n"


def test_a_stored_survey_is_not_used_under_another_policy(namespaced):
    namespaced.build("\n".join(f"d{number}/key = MARK" for number in range(120)))
    assert namespaced.ok("cat d7/key") == "MARK"
    namespaced.open(deny=["/d7/key"])
    namespaced.stops("cat d7/key")


def test_a_stored_survey_of_another_version_is_not_used(namespaced, home):
    namespaced.build("\n".join(f"d{number}/" for number in range(120)))
    namespaced.ok("true")
    stored = list(home.rglob("survey"))
    version, value = marshal.loads(stored[0].read_bytes())
    assert version == survey.FORMAT
    stored[0].write_bytes(marshal.dumps((version - 1, value)))
    namespaced.open().run("true")
    assert marshal.loads(stored[0].read_bytes())[0] == version


@pytest.mark.parametrize("name", [".env", "new/deep/.env.local", "id_rsa", ".aws/credentials"])
@pytest.mark.parametrize("has_inotify", [True, False])
def test_a_secret_that_the_user_makes_is_masked_from_a_running_command(
    namespaced, monkeypatch, name, has_inotify
):
    if not has_inotify:
        monkeypatch.setattr(inotify.Inotify, "watch", lambda self, _: setattr(self, "is_complete", False))
    process = namespaced.paused(f"while grep -qs MARK {name}; do sleep .01; done; cat {name} 2>&-")
    namespaced.build(f"{name} = MARK")
    result = namespaced.resume(process)
    assert (result.stdout, result.timed_out) == ("", False)
    assert any("inotify" in line for line in result.unenforced) != has_inotify
    assert (namespaced.root / name).read_text() == "MARK"


@pytest.mark.parametrize("name", [".env", ".netrc"])
def test_a_commands_own_secret_is_the_users_once_they_fill_it_in(namespaced, name):
    process = namespaced.sandbox.start(
        f"echo KEY= > {name}; cat {name}; test -w {name}; touch ready; until rm go 2>&-; do sleep .01; done; "
        f"while grep -qs MARK {name}; do sleep .01; done; rm -f {name}",
        text=True,
    )
    namespaced.until((namespaced.root / "ready").exists)
    with open(namespaced.root / name, "a") as file:
        file.write("OTHER=MARK\n")
    assert namespaced.resume(process).stdout == "KEY=\n"
    assert (namespaced.root / name).read_text() == "KEY=\nOTHER=MARK\n"


def test_landlock_says_that_it_cannot_mask_a_new_secret(landlocked):
    process = landlocked.paused("sleep .5")
    landlocked.build(".env = MARK")
    (warning,) = landlocked.resume(process).denials
    assert (warning.kind, "could read it" in warning.message) == ("warning", True)
