"""Reading the indexes that git writes, and refusing the ones that it does not."""

import subprocess

import pytest

from pathguard import SandboxError
from pathguard.base.ctimes import UNSETTLED, settled_ctime
from pathguard.sandbox.git.entries import GITLINK, MAX_INDEX_BYTES, UnusableIndex, read_entries
from pathguard.sandbox.git.index import Index, indexes_of, read_index

NAMES = sorted([*(f"src/{'n' * size}" for size in range(1, 20)), "src/" + "deep/" * 900 + "f", "top"])


def made_index(folder, version, hashing="sha1"):
    def git(*words, **options):
        return subprocess.run(["git", "-C", folder, *words], check=True, capture_output=True, **options)

    git("init", f"--object-format={hashing}")
    blob = git("hash-object", "-w", "/dev/null").stdout.decode().strip()
    listing = "".join(f"{160000 if name == 'top' else 100644} {blob}\t{name}\n" for name in NAMES)
    git("update-index", "--index-info", input=listing.encode())
    git("-c", "index.threads=3", "update-index", f"--index-version={version}", "--skip-worktree", NAMES[1])
    return read_index(f"{folder}/.git")


@pytest.mark.parametrize("hashing", ["sha1", "sha256"])
@pytest.mark.parametrize("version", [3, 4])
def test_what_git_writes_is_read(tmp_path, version, hashing):
    data = made_index(tmp_path, version, hashing)
    with open(tmp_path / ".git/config", "a") as config:
        config.write("# objectformat = sha256\n")
    (index,) = indexes_of(data, f"{tmp_path}/.git", f"{tmp_path}/.git")
    assert b"IEOT" in data
    assert [name.decode() for name, _, _ in index.entries] == NAMES
    assert index.gitlinks(may_be_forged=True) == index.gitlinks(may_be_forged=False) == [b"top"]


@pytest.mark.parametrize("version", [3, 4])
def test_a_copy_in_progress_is_not_taken_for_a_forgery(tmp_path, version):
    data = made_index(tmp_path, version)
    counts = [len(read_entries(data[:size], 20)) for size in range(len(data))]
    assert counts == sorted(counts)
    assert counts[-1] == len(NAMES)


@pytest.mark.parametrize(("extension", "offset"), [(b"EOIE", 11), (b"IEOT", 15), (b"IEOT", 19)])
def test_offsets_must_point_at_the_entries(tmp_path, extension, offset):
    data = bytearray(made_index(tmp_path, 3))
    data[data.rindex(extension) + offset] ^= 8
    with pytest.raises(UnusableIndex, match="offsets"):
        read_entries(bytes(data), 20)


def test_an_inode_number_that_runs_into_the_mode_hides_no_gitlink(tmp_path):
    data = bytearray(made_index(tmp_path, 3))
    at = data.index(GITLINK.to_bytes(4))
    data[at - 3 : at] = GITLINK.to_bytes(4)[:3]
    assert b"top" in Index(bytes(data), 20).gitlinks(may_be_forged=False)


def test_an_index_past_the_limit(either):
    grow = f"truncate -s {MAX_INDEX_BYTES + 1} .git/index"
    either.unconfined("git init -q && touch f && git add f")
    (denial,) = either.run(grow).denials
    assert "unsafe for git to read" in denial.message
    assert not (either.root / ".git/index").exists()
    either.unconfined(grow)
    with pytest.raises(SandboxError, match="is over 256 MiB, so nothing was run"):
        either.run("true")


def test_a_link_to_an_index_that_is_yet_to_be_written(either):
    either.unconfined("git init -q")
    config = either.root / ".git/config"
    either.until(lambda: settled_ctime(config.stat()) != UNSETTLED)  # or else nothing is remembered
    (denial,) = either.run("ln -s ../later .git/index").denials
    assert "unsafe for git to read" in denial.message
    assert not (either.root / ".git/index").is_symlink()
