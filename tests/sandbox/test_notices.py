"""What the command line says beside a command's own output."""

import re
from pathlib import Path

import pytest

from support.command import pathguard


def test_what_is_set_aside_comes_with_the_command_that_puts_it_back(kept):
    said = kept.says("run", "--", "sh", "-c", "echo planted > .mcp.json")
    (entry,) = re.findall(r"for '\.mcp\.json', that is `pathguard undo (\d+)`", said)
    assert "+planted" in kept.says("diff", entry)
    kept.says("undo", entry)
    assert (kept.root / ".mcp.json").read_text() == "planted\n"


def test_a_warning_is_not_logged_as_a_refusal(kept):
    kept.build(".env = KEY=MARK")
    kept.says("run", "--", "sh", "-c", "cat .env; touch ../out/new; true")
    log = kept.says("log", "--refusals")
    assert re.search(r"warning +run +The command read '.env'", log)
    assert re.search(r"refusal +run +Refused to write", log)


def test_a_rewind_says_that_it_restores(kept):
    kept.build("gone = old\nedited = old")
    kept.says("run", "--", "sh", "-c", "rm gone; echo new > edited; touch made")
    for flags in (["--dry-run"], []):
        assert re.search(
            r"  deleted made; restored (edited, gone|gone, edited)\n", kept.says("rewind", *flags)
        )


def test_landlocks_usual_gaps_are_left_to_the_doctor(landlocked):
    def notice(*flags):
        return pathguard("run", "--backend", "landlock", *flags, "true", cwd=landlocked.root).stderr

    _, *gaps = landlocked.run("true").unenforced
    report = pathguard("doctor", cwd=landlocked.root).stdout
    assert "UDP does not work" in gaps and [gap for gap in gaps if gap not in report] == []
    assert notice().endswith("since it was asked for; `pathguard doctor` lists its usual gaps\n")
    assert "the whole network is open" in notice("--waive", "hosts", "--allow-host", "example.invalid")


def test_the_temporary_folder_is_offered_before_a_grant(landlocked):
    (denial,) = landlocked.run(f"touch /tmp/{landlocked.top.name}-refused").denials
    assert re.search(r"use \$TMPDIR\. To allow it", denial.message)


def test_a_folder_that_holds_a_secret_is_for_the_user_to_move(either):
    either.build("api/.env = KEY=MARK")
    (denial,) = either.stops("mv api backend").denials
    assert denial.message.startswith("Refused to move 'api': it holds 'api/.env', which is denied. The user")


def test_clean_keeps_a_work_tree_that_a_command_made_in_its_tmp(either):
    either.unconfined("git init -q; git commit -qm a --allow-empty")
    either.cli("run", "sh", "-c", 'git worktree add "$TMPDIR/wt"; cd "$TMPDIR"; echo work | tee wt/new junk')
    (where,) = re.findall(r"Kept the git work tree .*?(/\S+)\n", pathguard("clean").stdout)
    assert Path(where, "new").read_text() == "work\n" and not Path(where, "../junk").exists()
    assert either.cli("run", "sh", "-c", 'git -C "$TMPDIR/wt" status -s').stdout == "?? new\n"


@pytest.mark.parametrize("name", [".envrc", ".vscode/tasks.json"])
def test_what_a_command_swaps_after_the_user_has_read_it_is_not_put_back(kept, name):
    plant = (
        f"mkdir -p $(dirname {name}); echo {{}} > {name}; touch {{}}; until rm go 2>&-; do sleep .01; done"
    )
    process = kept.sandbox.start(f"{plant.format('harmless', 'one')}; {plant.format('harmful', 'two')}")
    kept.until((kept.root / "one").exists)
    entry = str(kept.journal.log(refusals=True)[0].id)
    assert "+harmless" in kept.says("diff", entry)
    (kept.root / "go").touch()
    kept.until((kept.root / "two").exists)
    assert "has changed" in kept.says("undo", entry, status=2)
    assert not (kept.root / name).exists()
    assert "+harmful" in kept.says("diff", entry)
    kept.says("undo", entry)
    assert (kept.root / name).read_text() == "harmful\n"
    kept.resume(process)


def test_a_set_aside_file_that_is_too_large_to_show_is_named_and_cannot_be_swapped(kept):
    kept.run("head -c 2000000 /dev/zero > .envrc")
    entry = str(kept.journal.log(refusals=True)[0].id)
    assert "Not shown: '.envrc', which is unreadable or too large" in kept.says("diff", entry)
    with open(kept.set_aside()[".envrc"], "r+b") as held_open:
        held_open.write(b"swapped")
    assert "has changed" in kept.says("undo", entry, status=2)
