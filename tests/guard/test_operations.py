import errno
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pathguard import Denied, Guard, Policy
from pathguard.guard.api import gate_of
from support.trees import build, snapshot


@pytest.fixture
def guard(tmp_path):
    with Guard(tmp_path) as guard:
        yield guard


def in_a_process(root, body):
    """Run `body` with a `guard`, where it may lower limits. It inherits this thread's seccomp filter."""
    start = "import os, resource, sys, pathguard\nguard = pathguard.Guard(sys.argv[1])\n"
    done = subprocess.run([sys.executable, "-B", "-c", start + body, root], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout.split()


def test_text_keeps_its_line_ends_and_its_bom(tmp_path, guard):
    text = "\ufeffone\r\ntwo\r\u00f6\n"
    assert guard.write_text("f", text) == len(text)
    assert (tmp_path / "f").read_bytes() == text.encode()
    with guard.open("f") as file:
        assert file.read() == guard.read_text("f") == text
    assert guard.read_text("f", encoding="utf-8-sig", newline=None) == "one\ntwo\n\u00f6\n"
    guard.write_text("f", "\u00f6", encoding="utf-16")
    assert (tmp_path / "f").read_bytes() == "\u00f6".encode("utf-16")


def test_a_write_replaces_the_file_whole(tmp_path, guard):
    build(tmp_path, "f = old")
    with open(tmp_path / "f") as earlier:
        guard.write_text("f", "new")
        assert earlier.read() == "old"
    assert (os.listdir(tmp_path), guard.read_text("f")) == (["f"], "new")


@pytest.mark.parametrize("mode", [0o755, 0o600, 0o666, 0o200, 0o4755], ids=oct)
def test_a_write_keeps_the_mode(tmp_path, guard, mode):
    (build(tmp_path, "f = old") / "f").chmod(mode)
    guard.write_text("f", "new")
    assert (tmp_path / "f").stat().st_mode & 0o7777 == mode


def test_a_new_file_follows_the_umask(tmp_path, guard):
    before = os.umask(0o027)
    try:
        guard.write_text("f", "x")
        guard.open("g", "w").close()
    finally:
        os.umask(before)
    assert {(tmp_path / name).stat().st_mode & 0o777 for name in "fg"} == {0o640}


def test_a_write_keeps_the_owner(tmp_path, guard):
    try:
        os.chown(build(tmp_path, "f = old") / "f", 1234, 5678)
    except OSError:
        pytest.skip("only root can give a file away")
    guard.write_text("f", "new")
    assert (guard.stat("f").st_uid, guard.stat("f").st_gid) == (1234, 5678)


def test_a_write_keeps_extended_attributes(tmp_path, guard):
    try:
        os.setxattr(build(tmp_path, "f = old") / "f", "user.note", b"kept")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    guard.write_text("f", "new")
    assert os.getxattr(tmp_path / "f", "user.note") == b"kept"


FULL_DISK = """
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
pathguard.guard.atomic.has_proc = lambda: {nameless}
for attempt in (
    lambda: guard.write_text("f", "x" * 5000),
    lambda: guard.write_text("new", "x" * 5000),
    lambda: guard.copy("d/e/big", "f", overwrite=True),
    lambda: guard.copy("d", "new"),
):
    try:
        attempt()
    except OSError as error:
        print(error.errno)
"""


@pytest.mark.parametrize("nameless", [True, False])
def test_a_full_disk_leaves_the_old_bytes_and_no_litter(tmp_path, nameless):
    before = snapshot(build(tmp_path, f"f = old\nd/small = x\nd/e/big = {'x' * 5000}"))
    assert in_a_process(tmp_path, FULL_DISK.format(nameless=nameless)) == [str(errno.EFBIG)] * 4
    assert snapshot(tmp_path) == before


DEEP = """
os.chdir(guard.root)
for _ in range(300):
    os.mkdir("n" * 20)
    os.chdir("n" * 20)
open("leaf", "w").close()
sys.setrecursionlimit(100)
resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
guard.copy("n" * 20, "copy")
guard.rename("copy", "moved")
print(len(list(guard.walk("moved"))), len(list(guard.walk("moved", topdown=False))))
print(len(guard.glob("**/leaf")))
guard.rmtree("moved")
guard.rmtree("n" * 20)
"""


def test_a_tree_deeper_than_the_recursion_descriptor_and_path_limits(tmp_path):
    assert in_a_process(tmp_path, DEEP) == ["300", "300", "2"]
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("entry", "reason"), [(".env = x", "denied"), (".ssh/", "denied"), (".git/HEAD = x", "protected")]
)
def test_rmtree_refuses_before_it_removes_anything(tmp_path, guard, entry, reason):
    before = snapshot(build(tmp_path, f"d/a = x\nd/b/f = x\nd/m/n/{entry}\nd/z/f = x"))
    with pytest.raises(Denied) as caught:
        guard.rmtree("d")
    assert caught.value.reason == guard.check("d", "delete").reason == reason
    assert snapshot(tmp_path) == before
    with Guard(tmp_path, Policy(deny="!*", protect="!*")) as unruled:
        unruled.rmtree("d")
    assert os.listdir(tmp_path) == []


def test_rmtree_takes_a_dependency_tree_and_follows_no_link(tmp_path, guard):
    build(tmp_path, "keep/f = x\nvenv/a/.env = x\nvenv/a/.git/\nvenv/l -> ../keep\nvenv/p |")
    guard.rmtree("venv")
    assert sorted(snapshot(tmp_path)) == [".", "keep", "keep/f"]


@pytest.mark.parametrize("operation", ["rename", "copy"])
def test_nothing_is_overwritten_unless_asked(tmp_path, guard, operation):
    before = snapshot(build(tmp_path, "a = a\nb = b"))
    with pytest.raises(FileExistsError):
        getattr(guard, operation)("a", "b")
    assert snapshot(tmp_path) == before
    getattr(guard, operation)("a", "b", overwrite=True)
    assert guard.read_text("b") == "a"


def test_a_copy_keeps_modes_and_links(tmp_path, guard):
    build(tmp_path, "d/e/run = x\nd/empty/\nd/l -> ../../elsewhere")
    (tmp_path / "d/e/run").chmod(0o750)
    guard.copy("d", "c")
    assert snapshot(tmp_path / "c") == snapshot(tmp_path / "d")


def test_walk_is_pruned_by_its_caller_and_cannot_be_led_out(tmp_path):
    with Guard(build(tmp_path, "proj/a/\nproj/b/") / "proj") as guard:
        tops = []
        for top, folders, _ in guard.walk():
            tops.append(top)
            folders[:] = ["..", *(name for name in folders if name != "a")]
    assert tops == [".", "./b"]


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("**/*.py", ".", [".h.py", "a.py", "d/b.py", "d/e/c.py"]),
        ("*.py", "d", ["d/b.py"]),
        ("d/**/[!b].py", ".", ["d/e/c.py"]),
        ("**/", ".", ["d", "d/e"]),
        ("a.py", ".", ["a.py"]),
        ("absent/*", ".", []),
    ],
)
def test_glob(tmp_path, guard, pattern, path, expected):
    build(tmp_path, ".h.py = x\na.py = x\nd/b.py = x\nd/e/c.py = x")
    assert guard.glob(pattern, path=path) == expected


def test_threads_share_a_guard_and_never_see_half_a_write(tmp_path, guard):
    contents = [bytes([number]) * 20_000 for number in range(4)]
    guard.write_bytes("shared", contents[0])

    def work(number):
        for _ in range(8):
            guard.write_bytes("shared", contents[number])
            assert guard.read_bytes("shared") in contents
            guard.mkdir(f"{number}/d", parents=True)
            guard.rename(f"{number}", f"moved{number}")
            guard.rmtree(f"moved{number}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert os.listdir(tmp_path) == ["shared"]


def test_close_frees_the_root_only_after_the_last_operation(tmp_path, guard):
    gate = gate_of(guard)
    started, closed = threading.Event(), threading.Event()

    def slow(gate, _):
        started.set()
        closed.wait()
        return os.fstat(gate.project_descriptor)

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(gate.run, slow, ".")
        started.wait()
        guard.close()
        closed.set()
        assert os.path.samestat(result.result(), tmp_path.stat())
    with pytest.raises(OSError, match="Bad file descriptor"):
        os.fstat(gate.project_descriptor)


def test_closing_under_readers_gives_each_the_file_or_a_clear_error(tmp_path, guard):
    build(tmp_path, "d/f = x")
    running = threading.Barrier(5)

    def read(path):
        running.wait()
        with pytest.raises(ValueError, match="closed"):
            while guard.read_text(path) == "x":
                pass

    with ThreadPoolExecutor(4) as pool:
        results = pool.map(read, ["d/f", "d/../d/f"] * 2)
        running.wait()
        guard.close()
        assert len(list(results)) == 4


def test_close_stops_a_walk_and_leaves_open_files_open(tmp_path, guard):
    build(tmp_path, "d/f = x")
    walk = guard.walk()
    next(walk)
    with guard.open("d/f") as file:
        guard.close()
        assert file.read() == "x"
    with pytest.raises(ValueError, match="closed"):
        next(walk)
