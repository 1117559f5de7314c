"""Each mistake gets a clear error, and changes nothing."""

import errno
import os
import socket
import stat

import pytest

from pathguard import Denied, Guard
from support.trees import build, snapshot

ON_CONTENTS = {
    "read_bytes": lambda guard, path: guard.read_bytes(path),
    "read_text": lambda guard, path: guard.read_text(path),
    "open r": lambda guard, path: guard.open(path).close(),
    "open w": lambda guard, path: guard.open(path, "w").close(),
    "open r+": lambda guard, path: guard.open(path, "r+b").close(),
    "write_text": lambda guard, path: guard.write_text(path, "x"),
    "chmod": lambda guard, path: guard.chmod(path, 0o600),
    "copy from": lambda guard, path: guard.copy(path, "new"),
    "copy to": lambda guard, path: guard.copy("f", path, overwrite=True),
}
EVERY = ON_CONTENTS | {
    **{
        name: getattr(Guard, name)
        for name in "check stat lstat readlink listdir scandir walk mkdir remove rmdir rmtree".split()  # noqa: SIM905
    },
    "glob": lambda guard, path: guard.glob("*", path=path),
    "mkdir -p": lambda guard, path: guard.mkdir(path, parents=True),
    "symlink": lambda guard, path: guard.symlink(path, target="f"),
    "rename from": lambda guard, path: guard.rename(path, "new"),
    "rename to": lambda guard, path: guard.rename("f", path),
}


@pytest.fixture
def guard(tmp_path):
    with Guard(build(tmp_path, "f = old\nm -> n\nn -> m\nd/fifo |")) as guard:
        yield guard


@pytest.fixture
def failures(tmp_path, guard):
    """What each operation raises for a path, if anything. None may change the tree."""

    def attempt(operations, path):
        before = snapshot(tmp_path)
        found = dict.fromkeys(operations)
        for name, operation in operations.items():
            try:
                operation(guard, path)
            except Denied as error:
                found[name] = error.reason
            except OSError as error:
                found[name] = errno.errorcode[error.errno]
            except (ValueError, TypeError) as error:
                found[name] = type(error).__name__
            assert snapshot(tmp_path) == before, name
        return found

    return attempt


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        pytest.param("f\0.txt", "ValueError", id="NUL"),
        pytest.param(b"f\0", "ValueError", id="NUL in bytes"),
        pytest.param("", "ENOENT", id="empty"),
        pytest.param("n" * 256, "ENAMETOOLONG", id="long name"),
        pytest.param("d/" * 3000, "ENAMETOOLONG", id="long path"),
        pytest.param("m/x", "ELOOP", id="loop"),
        pytest.param("\ud800", "UnicodeEncodeError", id="surrogate"),
        pytest.param(None, "TypeError", id="None"),
        pytest.param(0, "TypeError", id="descriptor"),
    ],
)
def test_a_bad_path(failures, path, expected):
    assert failures(EVERY, path) == dict.fromkeys(EVERY, expected)


def test_a_loop_in_the_last_place(failures):
    assert failures(ON_CONTENTS, "m") == dict.fromkeys(ON_CONTENTS, "ELOOP")


@pytest.mark.parametrize("kind", ["fifo", "socket", "device"])
def test_a_special_file(tmp_path, guard, failures, monkeypatch, kind):
    monkeypatch.chdir(tmp_path / "d")  # a socket's whole path must be short
    if kind == "socket":
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(kind)
    elif kind == "device":
        try:
            os.mknod(kind, stat.S_IFCHR | 0o666, os.stat(os.devnull).st_rdev)
        except PermissionError:
            pytest.skip("only a privileged user can make a device")
    assert failures(ON_CONTENTS, f"d/{kind}") == dict.fromkeys(ON_CONTENTS, "special")
    assert failures({"copy": ON_CONTENTS["copy from"]}, "d") == {"copy": "special"}
    assert guard.check(f"d/{kind}").reason == "special"


@pytest.mark.parametrize("path", ["f", "./f"])
def test_a_closed_guard(guard, failures, path):
    guard.close()
    assert failures(EVERY, path) == dict.fromkeys(EVERY, "ValueError")
    with pytest.raises(ValueError, match="the guard is closed"):
        guard.exists(path)


@pytest.mark.parametrize(
    ("root", "code"), [("absent", errno.ENOENT), ("", errno.ENOENT), ("f", errno.ENOTDIR), ("m", errno.ELOOP)]
)
def test_a_bad_root(tmp_path, guard, monkeypatch, root, code):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(OSError, match="project root") as caught:
        Guard(root)
    assert (caught.value.errno, caught.value.filename) == (code, root)


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda guard: guard.write_text("f", "\ud800"), UnicodeEncodeError),
        (lambda guard: guard.write_text("f", b"x"), TypeError),
        (lambda guard: guard.write_bytes("f", "x"), TypeError),
        (lambda guard: guard.open("f", "w", encoding="nonsense"), LookupError),
        (lambda guard: guard.open("f", "w", newline="x"), ValueError),
        (lambda guard: guard.open("f", "w", buffering=0), ValueError),
        (lambda guard: guard.open("f", "wb", encoding="utf-8"), ValueError),
        (lambda guard: guard.check("f", "execute"), ValueError),
        (lambda guard: guard.glob("[a"), ValueError),
        (lambda guard: guard.glob("*/../../*"), ValueError),
        (lambda guard: guard.symlink("l", target="a\0"), ValueError),
        (lambda guard: guard.mkdir("a/b/" + "n" * 256, parents=True), OSError),
        (lambda guard: guard.mkdir("a/b", mode="755", parents=True), TypeError),
        (lambda guard: guard.copy("d", "d/inner"), OSError),
        (lambda guard: guard.rmtree("."), Denied),
        (lambda guard: Guard(guard.root, {"deny": "f"}), TypeError),
    ],
)
def test_a_bad_argument(tmp_path, guard, mistake, error):
    before = snapshot(tmp_path)
    with pytest.raises(error):
        mistake(guard)
    assert snapshot(tmp_path) == before


def test_a_refusal_escapes_control_characters(guard):
    message = guard.check("../\x1b[2J\n\udcff").message
    assert message.isprintable() and r"\x1b[2J\n\xff" in message
