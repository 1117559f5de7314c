"""What is kept and where, what never is, and what goes when room is short."""

import os
import re
import subprocess
import tempfile

import pytest

from pathguard import Guard, Journal, Sandbox
from pathguard.sandbox import keeping
from support.command import PATHGUARD


def test_a_removed_file_is_kept_without_a_copy(kept):
    (kept.root / "large").write_bytes(data := os.urandom(300_000))
    inode = (kept.root / "large").stat().st_ino
    kept.ok("rm large")
    assert [path.stat().st_ino for path in kept.vault()] == [inode]
    kept.journal.rewind()
    assert (kept.root / "large").read_bytes() == data
    assert (kept.root / "large").stat().st_nlink == 1


def test_what_a_command_makes_and_removes_again_leaves_nothing(kept):
    kept.ok("mkdir d; head -c 400000 /dev/urandom > d/large; echo HUSH | rev > d/small; rm -r d")
    assert (kept.last().changes, kept.vault()) == (None, [])
    assert b"HSUH" not in kept.stored_bytes()


def test_a_change_of_mode_copies_nothing(kept):
    (kept.root / "large").write_bytes(os.urandom(300_000))
    before = kept.tree()
    kept.ok("chmod 700 large")
    assert kept.vault() == []
    kept.journal.rewind()
    assert kept.tree() == before


def test_a_state_folder_on_another_disk(kept, monkeypatch):
    kept.build("d/small = 1")
    (kept.root / "d/large").write_bytes(os.urandom(300_000))
    before = kept.tree()
    with tempfile.TemporaryDirectory(dir="/dev/shm") as state:
        monkeypatch.setenv("XDG_STATE_HOME", state)
        assert os.stat(state).st_dev != kept.root.stat().st_dev
        kept.says("run", "--", "rm", "-r", "d")
        assert not (kept.root / "d").exists()
        kept.says("rewind")
    assert kept.tree() == before


def test_nothing_from_a_denied_file_is_stored(kept):
    kept.build("d/.env = HUSH-HUSH\nd/a = PLAIN-TEXT\nlink -> d/.env\ne/.env = HUSH-HUSH")
    os.link(kept.root / "d/.env", kept.root / "d/.env.twin")
    kept.run("echo x > link; echo x >> d/.env; mv d/.env stolen; ln d/.env other; mv e f; rm -rf d link f")
    kept.run("echo HSUH | rev > .env.new")
    assert b"PLAIN-TEXT" in kept.stored_bytes()
    kept.journal.rewind(1)
    assert b"HUSH" not in kept.stored_bytes()


def test_the_loss_of_a_denied_file_is_said(kept):
    assert kept.says("run", "--", "sh", "-c", "mkdir d; echo A=1 > d/.env; echo B=2 >> d/.env") == ""
    assert "never keeps" in kept.says("run", "--", "rm", "-r", "d")
    assert "not complete: entry 2 changed 1 denied file" in kept.says("rewind")


def test_without_a_broker_nothing_passes_for_kept(kept):
    kept.build("a = 1\nb = 2")
    kept.ok("rm a")
    kept.says("run", "--no-broker", "--", "rm", "b")
    assert "changes not kept: it ran without a broker" in kept.says("log")
    for arguments in (["rewind"], ["rewind", "1"], ["undo", "2"], ["diff", "2"]):
        assert "without a broker" in kept.says(*arguments, status=2)
    assert sorted(kept.tree()) == ["."]
    assert "not complete" in kept.says("rewind", "1", "--force")
    assert sorted(kept.tree()) == [".", "a"]


def test_without_a_journal_nothing_is_kept(kept):
    kept.build("a = 1\nb = 2")
    kept.says("run", "--no-journal", "--", "rm", "a")
    with Sandbox(kept.guard) as sandbox:
        sandbox.run("rm b")
    assert (kept.journal.log(), sorted(kept.tree())) == ([], ["."])


def test_another_projects_journal_is_refused(kept):
    with (
        Guard(kept.top / "out") as other,
        Journal(other) as journal,
        pytest.raises(ValueError, match="another"),
        Sandbox(kept.guard, journal=journal) as sandbox,
    ):
        sandbox.run("touch a")
    assert sorted(kept.tree()) == ["."]


def test_a_file_too_large_to_copy_is_reported_at_once(kept):
    kept.build("a = 1\nhuge = ")
    os.truncate(kept.root / "huge", keeping.MAX_COPIED_BYTES + 1)
    text = kept.says("run", "--", "sh", "-c", "echo x > huge; rm a")
    assert "'huge'" in text
    assert "cannot bring it back" in text
    assert "1 file not kept" in kept.journal.log()[0].changes
    assert "does not have what 'huge' held" in kept.says("rewind", status=2)
    assert "not complete" in kept.says("rewind", "--force")
    assert [(kept.root / name).read_text() for name in ("a", "huge")] == ["1", "x\n"]


def test_a_huge_sparse_file_comes_back_sparse(kept):
    with open(kept.root / "huge", "wb") as file:
        file.seek(keeping.MAX_HASHED_BYTES)
        file.write(b"end")
    kept.ok("rm huge")
    kept.journal.rewind()
    assert (kept.root / "huge").read_bytes() == bytes(keeping.MAX_HASHED_BYTES) + b"end"
    assert (kept.root / "huge").stat().st_blocks < 5000


@pytest.mark.parametrize("size", [20_000, 300_000], ids=["in the database", "beside it"])
def test_build_output_does_not_push_out_real_work(kept, size):
    kept.build(".gitignore = build/\nwork.txt = precious\nbuild/notes = ignored but mine")
    kept.open(limits={"max_size": 400_000})
    kept.ok("rm work.txt build/notes")
    for _ in range(8):
        kept.ok(f"for n in 1 2 3 4 5; do head -c {size} /dev/urandom > build/$n.o; done")
    assert "not kept" in kept.journal.log()[2].changes
    assert sum(path.stat().st_size for path in kept.vault()) <= 8 * 400_000
    kept.journal.undo(1)
    assert (kept.root / "work.txt").read_text() == "precious"
    assert (kept.root / "build/notes").read_text() == "ignored but mine"


def test_an_accident_larger_than_the_journal_outlives_the_next_command(kept):
    kept.build("\n".join(f"src/{number} = {number:20000}" for number in range(40)))
    before = kept.tree()
    kept.open(limits={"max_size": 400_000})
    kept.ok("rm -r src")
    kept.ok("ls")
    kept.journal.rewind()
    assert kept.tree() == before


def test_an_entry_that_ages_out_takes_its_stored_files_along(kept):
    (kept.root / "large").write_bytes(os.urandom(300_000))
    kept.ok("rm large")
    assert kept.vault()
    kept.open(limits={"max_age": 0.001})
    kept.ok("true")
    assert (len(kept.journal.log()), kept.vault()) == (1, [])


def test_a_full_state_disk_stops_the_change_and_the_rewind(kept):
    """On a real disk of 2 MiB, which is mounted in a namespace of the test's own."""
    kept.build("small = 1")
    (kept.top / "disk").mkdir()
    (kept.root / "large").write_bytes(data := os.urandom(3 << 20))
    script = """
        mount -t tmpfs -o size=2m none "$XDG_STATE_HOME"
        "$@" run -- rm large || echo "removing: $?"
        "$@" run -- sh -c 'rm small; cp large copy' || echo "copying: $?"
        "$@" rewind || echo "rewinding: $?"
    """
    done = subprocess.run(
        ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec", script, "sh", *PATHGUARD],
        cwd=kept.root,
        env=os.environ | {"XDG_STATE_HOME": str(kept.top / "disk")},
        capture_output=True,
        text=True,
        input="",
    )
    assert done.stdout == "removing: 1\nrewinding: 2\n", done
    # rm writes its line in pieces, and pathguard's notice can fall between them.
    without_notices = re.sub(r"pathguard: .*\n", "", done.stderr)
    assert "rm: cannot remove 'large': No space left on device" in without_notices
    assert "could not keep its earlier state: No space left on device" in done.stderr
    assert "Nothing was rewound" in done.stderr
    assert {name: content for name, (_, content) in kept.tree().items()} == {
        ".": None,
        "large": data,
        "copy": data,
    }
