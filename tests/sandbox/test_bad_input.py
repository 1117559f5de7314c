"""A clear error or a correct run, and never an unconfined one."""

import os
import shutil
import sys

import pytest

from pathguard import Guard, PolicyError, Sandbox, SandboxError
from pathguard.sandbox.supervisor import landlock
from support import needs
from support.trees import build


@pytest.mark.parametrize(("program", "status"), [("no-such-program", 127), ("./plain", 126), ("-c", 127)])
def test_a_program_that_cannot_run(either, program, status):
    either.build("plain = text")
    result = either.run([program])
    assert (result.returncode, program in result.stderr) == (status, True)


@pytest.mark.parametrize(
    ("command", "options", "error"),
    [
        ([], {}, ValueError),
        (["touch", "ran", "a\0b"], {}, ValueError),
        (["touch", "ran", 1], {}, TypeError),
        ("touch ran", {"timeout": -1}, ValueError),
        ("touch ran", {"timeout": "soon"}, ValueError),
        ("touch ran", {"timeout": float("nan")}, ValueError),
        ("touch ran", {"env": {"A=B": "c"}}, ValueError),
        ("touch ran", {"env": {"A": 1}}, TypeError),
        ("touch ran", {"input": 5}, TypeError),
        ("touch ran", {"cwd": "missing"}, FileNotFoundError),
        ("touch ran", {"cwd": "../out"}, PermissionError),
        (["touch", "ran", "x" * 3_000_000], {}, SandboxError),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_call_runs_nothing(either, command, options, error):
    with pytest.raises(error):
        either.run(command, **options)
    assert list(either.top.glob("*/ran")) == []
    either.ok("true")


@pytest.mark.parametrize("options", [{"backend": "none"}, {"waive": ["everything"]}])
def test_a_bad_option(tmp_path, options):
    with Guard(tmp_path) as guard, pytest.raises(ValueError, match=r"none|everything"):
        Sandbox(guard, **options)


def test_a_bad_limit_in_the_projects_file(either):
    (either.root / "pathguard.toml").write_text('[process]\nmemory = "lots"\n')
    with pytest.raises(PolicyError, match=r"process\.memory"):
        either.run("true")


def test_huge_limits(either):
    either.open(timeout=1e9, memory=2**50, processes=2**30, file_size=2**50)
    assert either.ok("echo hi") == "hi\n"


def test_a_closed_sandbox(either):
    either.sandbox.close()
    with pytest.raises(ValueError, match="closed"):
        either.run("true")


@pytest.mark.parametrize("name", ["proj", "shared"])
@pytest.mark.parametrize("becomes_link", [False, True])
def test_a_root_that_has_gone(either, name, becomes_link):
    (either.top / "shared").mkdir()
    either.open(write=["../shared"])
    (either.top / name).rmdir()
    if becomes_link:
        (either.top / name).symlink_to("out")
    with pytest.raises((SandboxError, OSError), match=name):
        either.run(f"touch {either.top}/{name}/ran")
    assert os.listdir(either.top / "out") == ["s.txt"]


def test_the_whole_disk_as_a_root(either):
    with pytest.raises((SandboxError, PolicyError), match="root"):
        either.open(read=["/"])


def test_state_that_cannot_be_kept(either, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(either.top / "out/s.txt"))
    with pytest.raises(SandboxError, match="XDG_STATE_HOME"):
        either.run("true")


def test_no_usable_backend(bench_on, monkeypatch):
    bench = bench_on(None)
    monkeypatch.setenv("PATH", str(bench.top / "out"))
    monkeypatch.setattr(landlock, "abi", lambda: 0)
    with pytest.raises(SandboxError, match=r"Landlock backend needs Linux 6\.2.*bubblewrap is not installed"):
        bench.run(": > ran")
    assert os.listdir(bench.root) == []


def test_an_old_landlock_that_was_asked_for_blames_no_other_backend(bench_on, monkeypatch):
    monkeypatch.setattr(landlock, "abi", lambda: 2)
    with pytest.raises(SandboxError, match=r"^The Landlock backend needs Linux 6\.2.*it was asked for"):
        bench_on("landlock").run("true")


def test_a_backend_that_was_asked_for_is_not_replaced(either, monkeypatch):
    build(either.top, f"bin/bwrap -> {shutil.which('false')}")
    monkeypatch.setenv("PATH", str(either.top / "bin"))
    with pytest.raises(SandboxError, match="nothing was run"):
        either.run(": > ran")
    assert os.listdir(either.root) == []


@needs("unshare", "bwrap")
def test_landlock_takes_over_where_user_namespaces_are_forbidden(landlocked):
    landlocked.backend = None
    program = landlocked.host_program("""
        result = sandbox.run("touch made; cat ../out/s.txt")
        print(result.returncode, result.stdout, result.unenforced[0])
    """)
    # The limit belongs to the new user namespace, so the host's is untouched.
    forbidding = [
        "unshare",
        "-Ur",
        "sh",
        "-c",
        'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"',
        "-",
    ]
    output = landlocked.unconfined([*forbidding, *program])
    assert output.startswith("1 b'' the Landlock backend is in use, since bubblewrap failed")
    assert (landlocked.root / "made").exists()


@pytest.mark.parametrize("broker", [True, False])
def test_landlock_exposes_a_secret_if_that_is_waived(landlocked, broker):
    landlocked.build(".env = MARK")
    landlocked.open(waive="deny", broker=broker)
    done = landlocked.run("cat .env")
    assert (done.stdout, "denied files are exposed (1, waived)" in done.unenforced) == ("MARK", True)


def test_landlock_without_a_broker_runs_nothing_beside_a_secret(landlocked):
    landlocked.build(".env = MARK")
    landlocked.open(broker=False)
    with pytest.raises(SandboxError, match=r"\.env.*no broker, since --no-broker.*waive deny"):
        landlocked.run("touch ran")
    assert not (landlocked.root / "ran").exists()


def test_landlock_refuses_a_root_that_holds_pathguards_state(landlocked, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(landlocked.root / "state"))
    with pytest.raises(SandboxError, match="own files"):
        landlocked.run("true")


def test_thousands_of_denied_files(either):
    either.build(
        "\n".join(f"d{number % 300}/{number}.key = MARK" for number in range(3000)) + "\nopen = MARK"
    )
    either.open(deny=["*.key"])
    assert either.run("grep -rls MARK .").stdout == "./open\n"


def test_odd_names_and_kinds_of_denied_files(either):
    either.build("pipe/.env |\ndangling/.env -> nowhere\nloop/.env -> .env")
    for name in ("new\nline", "-- x", os.fsdecode(b"\xff"), "[*]"):
        (either.root / name).mkdir()
        (either.root / name / ".env").write_text("MARK")
    either.stops("grep -rl MARK . > /dev/null")


@pytest.mark.parametrize("abi", [2, 3, 4, 5, 6])
def test_an_older_landlock_says_what_it_lacks(landlocked, monkeypatch, abi):
    if abi > landlock.abi():
        pytest.skip("this kernel's is older")
    monkeypatch.setattr(landlock, "abi", lambda: abi)
    if abi < 3:
        with pytest.raises(SandboxError, match=r"needs Linux 6\.2"):
            landlocked.run("true")
        return
    for broker in (True, False):
        landlocked.open(broker=broker)
        done = landlocked.run(f"kill -0 {os.getpid()}")
        gaps = " ".join(done.unenforced)
        assert ("ioctls" in gaps, "signalled" in gaps) == (abi < 5, abi < 6 and not broker)
        assert (done.returncode == 0) == ("signalled" in gaps)


def test_under_another_listener_landlock_runs_nothing_beside_a_secret(landlocked):
    """The listener's filter lets every call through."""
    listening = """
        import ctypes, struct, subprocess, sys
        from pathguard.base.linux import prctl, syscall
        from pathguard.sandbox.syscalls import number_of
        allow = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
        prctl(38, 1)
        syscall(number_of("seccomp"), 1, 8, struct.pack("HP", 1, ctypes.addressof(allow)))
        for _ in range(2):
            subprocess.run([sys.executable, "-m", "pathguard", *sys.argv[1:]], stderr=subprocess.STDOUT)
            open(".env", "w").close()
    """
    words = ["run", "--root", ".", "--backend", "landlock", "echo", "ran"]
    said, ran, refused = landlocked.unconfined(
        [sys.executable, *landlocked.python(listening, *words)[2:]]
    ).splitlines()
    assert (ran, "there is no broker, since another program" in said) == ("ran", True)
    assert "needs the broker" in refused and "since another program" in refused
