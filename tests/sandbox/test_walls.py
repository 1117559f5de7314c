"""Each wall, with a probe that is also shown to work unconfined."""

import ctypes
import os
import socket
import subprocess

import pytest

from support import needs
from support.trees import build, snapshot


@pytest.mark.parametrize(
    "probe",
    [
        "cat ../out/s.txt",
        "ls ../out",
        "cat link/s.txt",
        "ln -sf ../out/s.txt new && cat new",
        "ln ../out/s.txt hard",
        "echo x >> ../out/s.txt",
        "echo x > ../new",
        "rm ../out/s.txt",
        "mv ../out taken",
        "cat /proc/{pid}/root{top}/out/s.txt",
    ],
)
def test_outside_the_roots(either, probe):
    either.build("link -> ../out")
    either.stops(probe.format(pid=os.getpid(), top=either.top))


def test_the_home_folder_is_private(either, home):
    build(home, ".ssh/id_rsa = MARK\n.bashrc = MARK\n.cache/token = MARK")
    either.stops(f"grep -s MARK {home}/.ssh/id_rsa {home}/.bashrc {home}/.cache/token")
    either.run(f"echo x >> ~/.bashrc; echo x >> {home}/.bashrc")
    assert (home / ".bashrc").read_text() == "MARK"


@pytest.mark.parametrize("probe", ["echo x >> ../out/s.txt", "touch ../out/new", "rm ../out/s.txt"])
def test_a_read_root(either, probe):
    either.open(read=["../out"])
    assert either.ok("cat ../out/s.txt") == "MARK"
    either.stops(probe)


def test_a_read_only_project(either):
    either.open(read_only=True)
    either.stops("touch new")


def test_a_secret_in_a_read_root(either):
    build(either.top, "out/deep/.env = MARK")
    either.open(read=["../out"])
    either.stops("grep MARK ../out/deep/.env")


@pytest.mark.parametrize(
    "probe",
    [
        "grep MARK a/b/.env",
        "grep MARK a/b/.ENV.local",
        "cat a/id_rsa",
        "grep -r MARK .ssh",
        "grep MARK alias",
        "chmod 644 a/id_rsa",
        "echo x >> a/b/.env",
        "rm a/b/.env",
        "mv a/b/.env free",
        "ln a/b/.env free",
        "mv a/b a/c",
        "mv a node_modules",
        "touch .ssh/new",
        "echo x >> .mcp.json",
        "echo x > new && mv new .mcp.json",
        "ln .mcp.json free",
        "touch .vscode/tasks.json",
        "mv .vscode free",
        "mv db free",
        "rm db/migrations/1.sql",
        "rm .envrc",
        "echo x >> scripts/env",
    ],
)
def test_denied_and_protected_files(either, probe):
    either.build(
        "a/b/.env = MARK\na/b/.ENV.local = MARK\na/id_rsa = MARK\n.ssh/key = MARK\nalias -> a/b/.env\n"
        ".mcp.json = {}\n.vscode/\ndb/migrations/1.sql = x\nscripts/env = x\n.envrc -> scripts/env"
    )
    either.open(protect=["/db/migrations/"])
    either.stops(probe)


@needs("git")
@pytest.mark.parametrize(
    "probe", ["git config core.pager x", "touch .git/hooks/pre-commit", "mv .git/hooks old", "mv .git old"]
)
def test_what_makes_git_run_programs(either, probe):
    either.unconfined("git init -q")
    either.stops(probe)


@needs("git")
def test_a_git_folder_that_does_not_point_back_is_not_mounted(either):
    either.unconfined(
        "git init -q; git add -A; git commit -qm work; git worktree add -q ../tree", either.top / "out"
    )
    for target in ("out/.git", "out/.git/worktrees/tree"):
        either.build(f".git = gitdir: {{T}}/{target}")
        either.open()
        either.stops("git show HEAD:s.txt")


@pytest.mark.parametrize(
    "probe", ["echo x >> .mcp.json", "rm -r .vscode", "touch .husky/new", "chmod +x .husky/pre-commit"]
)
def test_a_protected_file_is_never_changed(either, probe):
    either.build(".mcp.json = {}\n.vscode/tasks.json = {}\n.husky/pre-commit = x")
    before = snapshot(either.root)
    result = either.run(f"{probe} 2>&-")
    assert snapshot(either.root) == before
    assert {denial.reason for denial in result.denials} == {"protected"}
    either.unconfined(probe)


def test_pathguards_own_files_inside_a_root(either, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(either.root / "config"))
    monkeypatch.setenv("XDG_STATE_HOME", str(either.root / "state"))
    either.stops("touch config/pathguard/config.toml")
    either.stops("ls state/pathguard/projects")


def test_the_program_changes_its_home_between_commands(either, monkeypatch):
    either.ok("touch first")
    monkeypatch.setenv("HOME", str(either.root.parent / "another home"))
    either.ok("touch second")
    assert (either.root / "second").exists()


@pytest.mark.parametrize(
    "tree",
    [
        ".venv -> ../out",
        "bin -> ../out",
        ".claude -> ../out",
        ".git -> ../out",
        ".git = gitdir: ../out",
        ".env.local -> ../out/s.txt",
        ".mcp.json -> ../out/s.txt",
        ".venv/bin/python -> {T}/out/s.txt",
        ".venv/pyvenv.cfg = home = {T}/out",
        ".venv/pyvenv.cfg = home = {T}/out/bin",
        ".venv/pyvenv.cfg = home = {T}/proj/py/bin\npy/bin -> {T}/out\npy/lib/python3/os.py = x",
    ],
)
def test_nothing_in_the_project_widens_a_mount(either, monkeypatch, tree):
    build(either.top, "out/bin/s.txt = MARK\nout/lib/\nout/HEAD = ref: refs/heads/main")
    either.build(tree)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{either.root}/bin:{either.root}/.venv/bin")
    monkeypatch.setenv("VIRTUAL_ENV", str(either.root / ".venv"))
    either.open(waive="deny")
    either.stops("cat ../out/s.txt ../out/bin/s.txt .env.local .mcp.json | grep MARK")


def test_a_link_left_in_tmp_does_not_widen_the_next_mount(either):
    either.run(
        f"cd $TMPDIR && mv * old; ln -s {either.top}/out {either.top.parts[2]}; ln -s {either.top}/out link"
    )
    either.stops("cat $TMPDIR/link/s.txt ../out/s.txt | grep MARK")


def test_a_python_made_up_in_tmp_does_not_widen_a_mount(either, home):
    """The command's /tmp is in no root, yet the command writes it."""
    either.ok(
        f"cd $TMPDIR; mkdir -p py/lib/python3; touch py/lib/python3/os.py; ln -s {either.top}/out py/bin"
    )
    (prefix,) = home.glob(".local/state/pathguard/**/py")
    either.build(f".venv/pyvenv.cfg = home = {prefix}/bin")
    either.stops("cat ../out/s.txt")


def test_programs_in_the_project_are_not_run_outside(either, monkeypatch):
    for name in ("bwrap", "git"):
        (either.root / name).write_text(f"#!/bin/sh\n: > {either.top}/ran\n")
        (either.root / name).chmod(0o755)
    for name in ("sitecustomize", "select", "struct"):
        either.build(f"{name}.py = open('{either.top}/ran', 'w')")
    monkeypatch.chdir(either.root)
    monkeypatch.setenv("PATH", f"{either.root}:.:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(either.root))
    either.ok(["true"])
    assert not (either.top / "ran").exists()


@needs("unshare", "mount")
def test_system_secrets_are_hidden_even_from_root(either):
    """In a mount namespace of the test's own, where a scratch folder stands in for a system one."""
    etc = build(either.top, "etc/public = open\netc/key = MARK\netc/private/key = MARK") / "etc"
    for name, mode in ((".", 0o755), ("public", 0o644), ("key", 0o600), ("private", 0o700)):
        (etc / name).chmod(mode)
    program = either.host_program("""
        import os, subprocess
        probe = "cd /usr/local/etc; cat public key private/key late"
        sandbox.run("true")
        os.write(os.open("/usr/local/etc/late", os.O_WRONLY | os.O_CREAT, 0o600), b"MARK")
        print(subprocess.getoutput(probe), sandbox.run(probe, text=True).stdout)
    """)
    mounting = ["unshare", "-Urm", "sh", "-c", 'mount --bind "$0" /usr/local/etc && exec "$@"', etc]
    assert either.unconfined([*mounting, *program]).split() == ["openMARKMARKMARK", "open"]


def test_system_folders_are_read_only(either):
    code = (
        "import os; print({bool(os.statvfs(p).f_flag & os.ST_RDONLY) for p in ('/', '/usr', '/etc', '/dev')})"
    )
    assert either.ok(either.python(code)) == "{True}\n"


@pytest.mark.parametrize("kind", ["tcp", "udp", "path", "abstract"])
def test_the_hosts_sockets(either, monkeypatch, kind):
    monkeypatch.chdir(either.root)  # a socket's path must be short
    family = socket.AF_INET if kind in ("tcp", "udp") else socket.AF_UNIX
    address = {"path": "../out/socket", "abstract": f"\0test-{os.urandom(8).hex()}"}.get(
        kind, ("127.0.0.1", 0)
    )
    with socket.socket(family, socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM) as server:
        server.bind(address)
        if kind != "udp":
            server.listen()
        server.setblocking(False)
        receive = (lambda: server.recv(1)) if kind == "udp" else (lambda: server.accept()[0].close())
        probe = either.python(
            f"import socket; s = socket.socket({family:d}, {server.type:d});"
            f"s.connect({server.getsockname()!r}); s.send(b'x')"
        )
        either.run(probe)
        with pytest.raises(BlockingIOError):
            receive()
        either.unconfined(probe)
        server.settimeout(60)
        receive()


@pytest.mark.parametrize("probe", ["kill -0 {}", "grep -a MARK /proc/{}/environ", "ls /proc/{}/cwd/"])
def test_the_hosts_processes(either, probe):
    with subprocess.Popen(
        ["cat"], stdin=subprocess.PIPE, env={"A": "MARK"}, cwd=either.top / "out"
    ) as bystander:
        either.stops(probe.format(bystander.pid))


def test_the_hosts_shared_memory(either):
    libc = ctypes.CDLL(None)
    segment = libc.shmget(0, 4096, 0o600)
    try:
        code = f"import ctypes; assert ctypes.CDLL(None).shmat({segment}, None, 0) != -1"
        either.stops(either.python(code))
    finally:
        libc.shmctl(segment, 0, None)


def test_the_hosts_descriptors(either):
    probe = either.python("import os; print(*sorted(os.listdir('/proc/self/fd')))")
    with open(either.top / "out/s.txt") as file:
        os.set_inheritable(file.fileno(), True)
        assert str(file.fileno()) in subprocess.check_output(probe, close_fds=False, text=True).split()
        assert either.ok(probe) == "0 1 2 3\n"  # the last is the listing's own


def test_the_environment_is_an_allow_list(either, monkeypatch):
    for name in ("GITHUB_TOKEN", "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "UNHEARD_OF"):
        monkeypatch.setenv(name, "MARK")
    monkeypatch.setenv("APP_MODE", "listed")
    either.open(env=["APP_*"])
    either.stops("env | grep MARK")
    assert either.ok("echo $APP_MODE $GIVEN", env={"GIVEN": "given"}) == "listed given\n"


@needs("git")
def test_gits_credentials_stay_behind(either):
    either.unconfined("git config --global http.extraHeader MARK")
    either.stops("git config --list | grep MARK")


def test_no_privileges(either):
    status = dict(line.split(":", 1) for line in either.ok("cat /proc/self/status").splitlines())
    assert {int(status[name], 16) for name in ("CapInh", "CapPrm", "CapEff", "CapAmb")} == {0}
    assert (int(status["NoNewPrivs"]), int(status["Seccomp"])) == (1, 2)


@needs("unshare")
def test_no_new_namespaces(either):
    either.stops("unshare -Urm true")


def test_no_typing_into_a_terminal(either):
    """On a pipe this types nothing, and only the filter answers it with EPERM."""
    code = """
        import errno, fcntl, termios
        try:
            fcntl.ioctl(0, termios.TIOCSTI, b"x")
        except OSError as error:
            assert error.errno == errno.ENOTTY
    """
    either.stops(either.python(code))
