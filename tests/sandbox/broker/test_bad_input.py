"""The error that the kernel would give, or a clear end. No change gets through undecided."""

import errno
import os
import resource
import shlex
import signal
import subprocess
from unittest.mock import Mock

import pytest

from pathguard import SandboxError
from pathguard.sandbox.broker.calls import Calls
from pathguard.sandbox.broker.changes import Context
from pathguard.sandbox.broker.staging import MAX_OPEN
from pathguard.sandbox.channel import Channel
from pathguard.sandbox.checks import MAX_CHECKED_BYTES
from pathguard.sandbox.protocol import MAX_REPORTS, Launch, Serve
from support import needs
from support.helpers import helper_named
from support.trees import snapshot

CALLING = """
import ctypes, mmap, os, resource
libc = ctypes.CDLL(None, use_errno=True)
def at_the_end_of_memory(text):
    global pages
    pages = mmap.mmap(-1, 8192)
    start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    pages[4096 - len(text) : 4096] = text
    libc.mprotect(ctypes.c_void_p(start + 4096), 4096, 0)
    return ctypes.c_void_p(start + 4096 - len(text))
print(max(-1, min(0, {})) and ctypes.get_errno())
"""


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ("libc.mkdir(None, 0o777)", errno.EFAULT),
        ("libc.creat(ctypes.c_void_p(-4096), 0o666)", errno.EFAULT),
        ("libc.rename(b'f', ctypes.c_void_p(8))", errno.EFAULT),
        ("libc.utimensat(-100, b'f', ctypes.c_void_p(8), 0)", errno.EFAULT),
        ("libc.setxattr(b'f', b'user.a', ctypes.c_void_p(8), 4, 0)", errno.EFAULT),
        ("libc.syscall(437, -100, b'f', ctypes.c_void_p(8), 24)", errno.EFAULT),
        ("libc.syscall(437, -100, b'f', bytes(24), ctypes.c_long(23))", errno.EINVAL),
        ("libc.syscall(437, -100, b'f', bytes(4096), ctypes.c_long(4096))", 0),
        ("libc.unlink(at_the_end_of_memory(b'f'))", errno.EFAULT),
        ("libc.unlink(at_the_end_of_memory(b'f\\0'))", 0),
        ("libc.mkdir(b'a' * 256, 0o777)", errno.ENAMETOOLONG),
        ("libc.mkdir(b'./' * 2048 + b'a', 0o777)", errno.ENAMETOOLONG),
        ("libc.mkdir(b'./' * 2000 + b'a', 0o777)", 0),
        ("libc.mkdir(b'\\xff\\n', 0o777)", 0),
        ("libc.mkdirat(99, b'a', 0o777)", errno.EBADF),
        ("libc.mkdirat(0, b'a', 0o777)", errno.ENOTDIR),
        ("libc.creat(b'loop', 0o666)", errno.ELOOP),
        ("resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3)) or libc.creat(b'f', 0o666)", errno.EMFILE),
        ("os.mkdir('d') or os.chdir('d') or os.rmdir('../d') or libc.mkdir(b'a', 0o777)", errno.ENOENT),
        ("os.mkdir('d') or os.chdir('d') or os.rmdir('../d') or libc.mkdir(b'../d', 0o777)", 0),
    ],
)
def test_the_kernels_own_error(either, call, code):
    for run in (either.unconfined, either.ok):
        either.clear()
        either.build("f = x\nloop -> loop")
        assert run(either.python(CALLING.format(call))) == f"{code}\n"


@pytest.mark.parametrize("size", [resource.getpagesize() + 1, 2**64 - 1])
def test_an_openat2_request_above_a_page_is_never_continued(size):
    """An older kernel would take it, and open a denied file."""
    with pytest.raises(OSError) as raised:
        Calls(Context(*[Mock()] * len(Context._fields))).openat2(-100, 0, 0, size)
    assert raised.value.errno == errno.E2BIG


def test_a_caller_that_hides_its_memory_is_served_all_the_same(either):
    either.with_a_secret().build(".mcp.json = {}")
    code = "import ctypes; ctypes.CDLL(None).prctl(4, 0); open('made', 'w'); open('.mcp.json', 'w')"
    (denial,) = either.stops(either.python(code)).denials
    assert denial.reason == "protected"


def test_a_caller_that_cannot_be_read_is_refused(either):
    """The kernel hides the memory of a program that may be run and not read."""
    either.build(".mcp.json = {}")
    either.unconfined("cp /bin/touch hidden; chmod 111 hidden")
    done = either.run("./hidden .mcp.json")
    assert done.returncode != 0
    either.unconfined("./hidden .mcp.json")
    denial = done.denials[0]
    assert denial.reason in ("special", "protected")  # in its own user namespace the broker can read it


def test_callers_that_die_in_the_middle_of_a_call(either):
    code = """
        import os, signal, time
        for number in range(150):
            if not (pid := os.fork()):
                while True:
                    open(f"{number}", "w").close()
                    open(".env", "w").close()
                    os.rename(f"{number}", "last")
            time.sleep(number % 10 / 2000)
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        open("end", "w").write("x")
    """
    either.ok(either.python(code))
    assert (either.root / "end").read_text() == "x"


@needs("unshare", "mount")
@pytest.mark.parametrize("full", ["project", "state"])
def test_a_full_disk(either, home, full):
    """In a mount namespace of the test's own, with a small tmpfs."""
    folder = either.root if full == "project" else home
    program = either.host_program(f"""
        import os, subprocess
        subprocess.run("git init -q; cp .git/config ../before", shell=True, cwd={str(either.root)!r})
        process = sandbox.start(
            "until test -e .git/go; do sleep .01; done; echo x > plain || echo failed; echo x > .envrc; "
            "seq 9000 | sed s/^/#/ >> .git/config; git config user.name x", text=True,
        )
        subprocess.run("cat /dev/zero > {folder}/filler; touch {either.root}/.git/go", shell=True)
        result = process.wait(60)
        config = open("{either.root}/.git/config").read()
        print(result.stdout, "space" in result.stderr, os.path.lexists("{either.root}/.envrc"))
        print(config == open("{either.top}/before").read(), len(result.denials))
    """)
    script = 'mount -t tmpfs -o size=1m none "$0" && exec "$@"'
    words = either.unconfined(["unshare", "-Urm", "sh", "-c", script, folder, *program]).split()
    assert words[:-1] == (
        ["failed", "True", "False", "True"] if full == "project" else ["True", "False", "False"]
    )
    assert int(words[-1]) > 0


def test_a_flood_of_refusals(either):
    either.build(".vscode/")
    code = """
        import os
        for number in range(5000):
            try:
                os.mkdir(f".vscode/{number}")
            except PermissionError:
                pass
    """
    result = either.run(either.python(code))
    assert (result.returncode, os.listdir(either.root / ".vscode")) == (0, [])
    assert [denial.reason for denial in result.denials] == ["protected"] * MAX_REPORTS + ["limit"]


def test_too_many_staged_files_and_too_large_a_one(either):
    either.open(waive="deny")
    opening = f"files = [open(f'.env.{{n}}', 'w') for n in range({MAX_OPEN + 1})]"
    assert "Too many open files" in either.run(either.python(opening)).stderr
    either.clear()
    (denial,) = either.run(f"head -c {MAX_CHECKED_BYTES + 1} /dev/zero > .env").denials
    assert "1 MiB" in denial.message and not (either.root / ".env").exists()
    assert either.set_aside()[".env"].stat().st_size == MAX_CHECKED_BYTES + 1


@needs("flock")
@pytest.mark.parametrize("name", ["sandbox-broker", "sandbox-super"])
def test_a_killed_helper_ends_the_command(either, name):
    either.build(".mcp.json = {}")
    process = either.sandbox.start(
        "exec 9> lock; flock 9; touch ready; while :; do echo x 2>&- > .mcp.json; : 2>&- > plain; done"
    )
    either.until((either.root / "ready").exists)
    os.kill(helper_named(name, either), signal.SIGKILL)
    with pytest.raises(SandboxError, match=r"was ended.*process died"):
        process.wait(60)
    either.until(lambda: not either.is_held())
    assert (either.root / ".mcp.json").read_text() == "{}"
    either.ok("touch next")


EVERY_CHANGE = """
    import os, sys
    print("ready", flush=True)
    while not os.path.exists("go"):
        pass
    print("on", flush=True)
    for change in sys.argv[1:]:
        try:
            exec(change)
        except OSError as error:
            print(error.errno, flush=True)
    print("end", flush=True)
"""
CHANGES = [
    "open('new', 'w')", "open('f', 'a')", "os.truncate('f', 0)", "os.mkdir('d')", "os.chmod('f', 0o600)",
    "os.link('f', 'twin')", "os.symlink('f', 'link')", "os.rename('f', 'g')", "os.remove('g')",
]  # fmt: skip


class Changing:
    """A command that makes every kind of change once it is told to. A shell stays above it."""

    def __init__(self, bench, **options):
        bench.build("f = x")
        self.bench, self.output = bench, ""
        program = shlex.join(bench.python(EVERY_CHANGE, *CHANGES))
        self.process = bench.sandbox.start(f"{program}; true", text=True, **options)
        self.await_word("ready")

    def await_word(self, word):
        def has_come():
            self.output += self.process.read()[0]
            return word in self.output

        self.bench.until(has_come)

    def go(self):
        """Returns the tree as it then is."""
        self.bench.build("go/")
        return snapshot(self.bench.root)


def test_with_a_live_broker_those_changes_are_made(either):
    (command := Changing(either)).go()
    command.await_word("end")
    assert command.output.split() == ["ready", "on", "end"]
    assert sorted(os.listdir(either.root)) == ["d", "go", "link", "new", "twin"]


def test_with_a_dead_broker_every_change_fails(either):
    """The supervisor is stopped, so that it cannot end the command first."""
    command = Changing(either)
    broker, supervisor = (helper_named(name, either) for name in ("sandbox-broker", "sandbox-super"))
    os.kill(supervisor, signal.SIGSTOP)
    try:
        os.kill(broker, signal.SIGKILL)
        tree = command.go()
        command.await_word("end")
    finally:
        os.kill(supervisor, signal.SIGCONT)
    assert command.output.split()[2:-1] == [str(errno.ENOSYS)] * len(CHANGES)
    assert snapshot(either.root) == tree


def test_with_a_stalled_broker_changes_wait_and_the_time_limit_holds(either, monkeypatch):
    monkeypatch.setattr("pathguard.sandbox.session.BROKER_SECONDS", 0.2)
    command = Changing(either, timeout=3)
    os.kill(broker := helper_named("sandbox-broker", either), signal.SIGSTOP)
    try:
        tree = command.go()
        command.await_word("on")
        with pytest.raises(SandboxError, match="stopped answering"):
            command.process.wait(60)
        assert snapshot(either.root) == tree
    finally:
        os.kill(broker, signal.SIGKILL)


def test_a_helper_that_dies_at_the_start_is_not_said_to_have_run_nothing(either, monkeypatch):

    def send_and_kill(self, message, descriptors=()):
        send(self, message, descriptors)
        if isinstance(message, Launch):
            to_supervisor.append(self)
        elif isinstance(message, Serve):
            either.until((either.root / "ran").exists)
            os.kill(helper_named("sandbox-super", either), signal.SIGKILL)
            to_supervisor[0].receive()  # its word that the command runs is lost with it

    send, to_supervisor = Channel.send, []
    monkeypatch.setattr(Channel, "send", send_and_kill)
    with pytest.raises(SandboxError, match="may have run"):
        either.run(": > ran; sleep 100; true")


def test_a_full_stderr_holds_up_neither_a_mask_nor_the_time_limit(either):
    script = (
        "head -c 9999999 /dev/zero >&2 & touch .envrc ready; until test -e .env; do sleep .01; done; "
        "while grep -qs . .env; do sleep .01; done; touch masked; sleep 100"
    )
    streams = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with either.with_a_secret().start_cli(
        "run", "--timeout", "4", "--", "sh", "-c", script, **streams
    ) as host:
        either.until((either.root / "ready").exists)
        either.build("draft = MARK")
        (either.root / "draft").rename(either.root / ".env")
        assert host.wait(60) == 124
    assert (either.root / "masked").exists()


def test_a_stream_that_another_command_holds_does_not_outlast_the_time_limit(either):
    keeping = """
        import socket, time
        server = socket.socket(socket.AF_UNIX); server.bind("socket"); server.listen(); open("ready", "w")
        kept = socket.recv_fds(server.accept()[0], 1, 1); time.sleep(100)
    """
    passing = """
        import socket
        client = socket.socket(socket.AF_UNIX); client.connect("socket"); socket.send_fds(client, [b"x"], [2])
    """
    holder = either.sandbox.start(either.python(keeping))
    either.until((either.root / "ready").exists)
    assert either.cli("run", "--timeout", "5", "--", *either.python(passing)).returncode in (0, 124)
    assert either.run(either.python(passing), timeout=5).returncode == 0
    assert holder.poll() is None
