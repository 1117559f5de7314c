"""`pathguard run` behaves like the command itself: on pipes, on files and on real ptys."""

import fcntl
import os
import re
import select
import shlex
import signal
import struct
import subprocess
import sys
import termios
import time
from contextlib import contextmanager
from subprocess import DEVNULL, PIPE, STDOUT

import pytest

from support import needs
from support.command import PATHGUARD, pathguard
from support.trees import build

pytestmark = needs("bwrap")
RUN = shlex.join([*PATHGUARD, "run"])
PATIENCE = 30


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    build(tmp_path, "proj/pathguard.toml = \nproj/sub/\nproj/a.key = MARK\nout.txt = MARK")
    monkeypatch.chdir(tmp_path / "proj")
    return tmp_path.resolve() / "proj"


@pytest.fixture(autouse=True)
def interruptible():
    """A test run started with & ignores SIGINT, and its children would too."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def run(script, *flags, **options):
    if "input" not in options:
        options.setdefault("stdin", DEVNULL)
    return pathguard("run", *flags, "--", "sh", "-c", script, **options)


@contextmanager
def started(script, program=PATHGUARD, **options):
    pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE}
    with subprocess.Popen([*program, "run", "sh", "-c", script], **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_status_and_streams():
    result = run("cat; echo err >&2; exit 7", input="in")
    assert (result.returncode, result.stdout, result.stderr) == (7, "in", "err\n")


def test_flags_after_the_program_are_its_own():
    assert pathguard("run", "echo", "--timeout", "--", "--help").stdout == "--timeout -- --help\n"


def test_missing_program():
    missing = pathguard("run", "no-such-program")
    assert missing.returncode == 127
    assert "pathguard: no-such-program: command not found\n" in missing.stderr


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("./missing", 127, "No such file or directory"),
        ("./plain/below", 127, "Not a directory"),
        ("./plain", 126, "Permission denied"),
        ("./", 126, "Permission denied"),
    ],
)
def test_a_path_that_cannot_be_run(tmp_path, path, status, cause):
    build(tmp_path, "proj/plain = echo ran")
    result = pathguard("run", path)
    assert (result.returncode, result.stdout) == (status, "")
    assert f"pathguard: {path}: {cause}\n" in result.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "--",
        "--bogus true",
        "--timeout soon true",
        "--timeout 0 true",
        "--root missing true",
        "--env =x true",
    ],
)
def test_our_failures_are_125(arguments):
    result = pathguard("run", *arguments.split())
    assert result.returncode == 125
    assert result.stderr.startswith("pathguard")


def test_time_out():
    result = run("sleep 600", "--timeout", "0.2")
    assert result.returncode == 124
    assert len(result.stderr.splitlines()) == 1


def test_environment():
    env = os.environ | {"APP_A": "1", "TOKEN": "MARK"}
    assert run("echo $APP_A$TOKEN$B", "--env", "APP_*", "--env", "B=x=y", env=env).stdout == "1x=y\n"


def test_working_directory(root):
    assert run("pwd", cwd=root / "sub").stdout == f"{root}/sub\n"
    assert run("pwd", "--root", root, cwd=root.parent).stdout == f"{root}\n"


def test_denials_are_explained():
    result = run("cat a.key ../out.txt", "--deny", "*.key")
    assert (result.returncode, result.stdout) == (1, "")
    assert "pathguard: Refused to read 'a.key'" in result.stderr
    assert "pathguard: Refused to read '../out.txt'" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL, signal.SIGSEGV])
def test_dies_as_the_command_did(number):
    assert run(f"ulimit -c 0; kill -{int(number)} $$").returncode == -number


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "USR1"])
def test_signals_are_forwarded(name):
    with started(f"trap 'exit 9' {name}; echo ready; while :; do sleep 0.05; done") as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.Signals[f"SIG{name}"])
        assert process.wait(PATIENCE) == 9


def test_output_is_streamed():
    with started("echo out; echo err >&2; read line") as process:
        assert (process.stdout.readline(), process.stderr.readline()) == (b"out\n", b"err\n")
        assert process.poll() is None


def test_merged_output_keeps_its_order():
    with started("for n in $(seq 200); do echo $n; echo $n >&2; done", stderr=STDOUT) as process:
        assert list(map(int, process.stdout)) == sorted([*range(1, 201)] * 2)


REFUSED_MID_LINE = "printf 'half ' >&2; read go; touch ../new 2>/dev/null; "


def test_a_notice_waits_for_the_end_of_the_commands_line():
    patient = (
        f"import pathguard.cli.run.lines as m; m.PATIENCE_SECONDS = {PATIENCE}; import pathguard.__main__"
    )
    script = REFUSED_MID_LINE + "sleep 0.2; echo rest >&2; read end"
    with started(script, [sys.executable, "-I", "-c", patient]) as process:
        assert process.stderr.read(5) == b"half "
        os.write(process.stdin.fileno(), b"go\n")
        assert process.stderr.readline() == b"rest\n"
        assert process.stderr.readline().startswith(b"pathguard: Refused to write")


def test_a_line_that_never_ends_holds_no_notice_back():
    with started(REFUSED_MID_LINE + "read end") as process:
        assert process.stderr.read(5) == b"half "
        os.write(process.stdin.fileno(), b"go\n")
        assert process.stderr.readline().startswith(b"pathguard: Refused to write")


@pytest.mark.parametrize("stderr", [PIPE, STDOUT])
def test_sigpipe(stderr):
    with started("exec yes", stderr=stderr) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(PATIENCE) == -signal.SIGPIPE


def test_redirected_files_cannot_be_reopened(root):
    script = ["sh", "-c", "echo changed > /proc/self/fd/0; echo new > /proc/self/fd/1"]
    source, log = root.parent / "in", root.parent / "log"
    for prefix, expected in (([], ("changed\n", "new\n")), ([*PATHGUARD, "run"], ("old\n", "old\nnew\n"))):
        source.write_text("old\n")
        log.write_text("old\n")
        with source.open() as stdin, log.open("a") as stdout:
            subprocess.run([*prefix, *script], stdin=stdin, stdout=stdout, check=True)
        assert (source.read_text(), log.read_text()) == expected


def test_unread_input_is_left_for_the_next_reader(root):
    (root / "lines").write_text("one\n" + "more\n" * 50_000)
    with open(root / "lines", "rb", buffering=0) as lines:
        assert run("read line; echo $line", stdin=lines).stdout == "one\n"
        assert lines.tell() == 4


def test_lost_output_is_a_failure():
    with open("/dev/full", "w") as full, started("echo x", stdout=full) as process:
        assert process.wait(PATIENCE) == 125
        assert b"No space left" in process.stderr.read()


def test_closed_descriptors():
    assert subprocess.run(f"{RUN} sh -c 'cat; echo x; exit 3' <&- >&- 2>&-", shell=True).returncode == 3


def test_killing_pathguard_leaves_nothing():
    with started("setsid sh -c 'echo ready; exec sleep 60' & sleep 60") as process:
        assert process.stdout.readline() == b"ready\n"
        process.kill()
        assert select.select([process.stdout], [], [], PATIENCE)[0]
        assert process.stdout.read() == b""  # every process that held the pipe is gone


class Screen:
    """A user's shell on a pty."""

    def __init__(self):
        self.master, self.slave = os.openpty()
        self.resize(24, 200)
        self.unread = ""
        self.shell = subprocess.Popen(
            ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"],
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave),
            env=os.environ | {"PS1": "host> ", "TERM": "dumb"},
        )
        self.expect("host> ")

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys, then=None):
        os.write(self.master, keys.encode())
        return then and self.expect(then)

    def expect(self, pattern):
        while not (match := re.search(pattern, self.unread, re.DOTALL)):
            assert select.select([self.master], [], [], PATIENCE)[0], f"no {pattern!r} in {self.unread!r}"
            self.unread += os.read(self.master, 4096).decode(errors="replace")
        seen, self.unread = self.unread[: match.end()], self.unread[match.end() :]
        return seen

    @property
    def mode(self):
        return termios.tcgetattr(self.slave)


@pytest.fixture
def screen(root):
    made = Screen()
    yield made
    os.close(made.master)  # hangs up on the shell and its jobs
    os.close(made.slave)
    made.shell.wait(PATIENCE)


def test_the_command_has_another_terminal(screen):
    identify = "stat -L -c 'is %d:%i' /dev/stdin /dev/stdout /dev/stderr"
    outside = set(re.findall(r"is \d+:\d+", screen.type(f"{identify}\n", "host> ")))
    inside = set(re.findall(r"is \d+:\d+", screen.type(f"{RUN} {identify}\n", "host> ")))
    assert len(outside) == len(inside) == 1
    assert outside != inside


def test_interactive_shell_has_job_control(screen):
    assert "no job control" not in screen.type(f"{RUN} --env PS1=in'> ' bash --norc -i\n", "in> ")
    screen.type("sh -c 'echo $((6*7)); read x; echo got $x'\n", "42")
    screen.type("\x1a", "Stopped.*in> ")
    screen.type("fg\n", r"got \$x")
    screen.type("last\n", "got last.*in> ")
    screen.type("exit 5\n", "host> ")
    assert "status 5" in screen.type("echo status $?\n", "host> ")


def test_repl_survives_ctrl_c(screen):
    screen.type(f"{RUN} {os.path.realpath(sys.executable)} -q\n", ">>> ")
    screen.type("print(6 * 7); any(n for n in iter(int, 1))\n", "42")
    screen.type("\x03", "KeyboardInterrupt.*>>> ")
    assert "56" in screen.type("7 * 8\n", ">>> ")


def test_ctrl_c_ends_a_scripts_loop(screen, root):
    (root / "loop").write_text(
        f"for n in 1 2; do {RUN} sh -c 'echo ready; exec sleep 60'; done; echo went on"
    )
    screen.type("bash loop\n", "ready")
    assert "went on" not in screen.type("\x03", "host> ")


def test_resize(screen):
    script = 'trap "stty size; exit" WINCH; stty size; while :; do sleep 0.05; done'
    screen.type(f"{RUN} sh -c '{script}'\n", "24 200")
    screen.resize(31, 99)
    assert "31 99" in screen.expect("host> ")


def test_ctrl_z_and_fg(screen):
    before = screen.mode
    screen.type(f"{RUN} sh -c 'echo $((6*7)); read x; echo got $x'\n", "42")
    assert screen.mode != before
    screen.type("\x1a", "Stopped.*host> ")
    assert screen.mode == before
    screen.type("fg\n", r"got \$x")
    assert "got it" in screen.type("it\n", "host> ")


def test_fg_continues_the_command_once(screen, root):
    """A program that draws its screen anew at each SIGCONT would draw it twice."""
    (root / "count.py").write_text(
        "import os, signal\n"
        "heard, wake = os.pipe2(os.O_NONBLOCK)\n"
        "signal.signal(signal.SIGCONT, lambda *_: None); signal.set_wakeup_fd(wake)\n"
        "print(6 * 7); input(); print('heard', len(os.read(heard, 9)))\n"
    )
    screen.type(f"{RUN} /usr/bin/python3 count.py\n", "42")
    screen.type("\x1a", "Stopped.*host> ")
    screen.type("fg\n", r"count\.py")
    time.sleep(0.3)
    assert "heard 1" in screen.type("\n", "host> ")


@pytest.mark.parametrize("command", ["true", "sh -c 'kill -9 $$'", "--timeout 0.1 sleep 60"])
def test_the_terminal_is_restored(screen, root, command):
    # In a script, since an interactive shell would mend the terminal itself.
    (root / "script").write_text(f'mode=$(stty -g); {RUN} {command}; [ "$mode" = "$(stty -g)" ] && echo same')
    assert "same" in screen.type("sh script\n", "host> ")


def test_the_first_notice_returns_the_cursor(screen):
    seen = screen.type(f"{RUN} --no-broker true\n", "host> ")
    assert "not enforced here" in seen
    assert seen.endswith("\r\nhost> ")


def test_type_ahead(screen):
    assert "EARLY" in screen.type(f"{RUN} tr a-z A-Z\nearly\n\x04", "host> ")


def test_background_job_is_not_stopped(screen):
    seen = screen.type(f"{RUN} expr 6 '*' 7 & wait $!; echo status $?\n", r"status \d")
    assert "\n42\r\n" in seen
    assert seen.endswith("status 0")


def test_a_pipeline_leaves_the_mode_alone(screen):
    before = screen.mode
    screen.type(f"{RUN} sh -c 'echo $((6*7)); exec tr a-z A-Z' | cat\n", "42")
    assert screen.mode == before
    assert screen.type("typed\n\x04", "host> ") == "\r\ntyped\r\nTYPED\r\nhost> "


def test_a_pager_gets_its_keys(screen):
    before = screen.mode
    pager = "cat; exec </dev/tty; stty -icanon; echo $((6*7)); head -c1 | tr q Q"
    screen.type(f"echo text | {RUN} sh -c '{pager}'\n", "42")
    assert "Q" in screen.type("q", "host> ")
    assert screen.mode == before


def test_a_command_in_one_word_gets_a_hint():
    result = pathguard("run", "--", "echo hello")
    assert result.returncode == 127
    assert "sh -c" in result.stderr


def test_a_common_switch_is_passed_and_listed(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "src")
    assert pathguard("run", "--", "printenv", "PYTHONPATH").stdout == "src\n"
    assert "PYTHONPATH" in pathguard("policy").stdout
