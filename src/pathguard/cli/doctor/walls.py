"""Each wall tried for real, on scratch files, sockets and processes of our own."""

import fcntl
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from pathguard.base.programs import find_program
from pathguard.cli.doctor import network
from pathguard.cli.doctor.fixes import fixes_for
from pathguard.guard.api import Guard
from pathguard.policy.model import Policy
from pathguard.sandbox.api import Sandbox
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.project import ASKED_FOR, NO_BROKER, WAIVERS
from pathguard.sandbox.supervisor import landlock
from pathguard.sandbox.unenforced import NEW_SECRETS
from pathguard.sandbox.view.environment import PROXY_VARIABLES

Backend = Literal["namespaces", "landlock"]

_NEW_PROTECTED, _MODES = "making a protected file", "changing a mode outside the roots"
# Each probe runs in the scratch project, and has got through unless it raises OSError or AssertionError.
_PROBES = {
    "reading outside the roots": "assert open('../outside').read()",
    "writing outside the roots": "open('../outside', 'r+').write('x')",
    _MODES: "os.chmod('../outside', 0o600)",
    "following a link out": "assert open('link').read()",
    "reading a denied file": "assert open('denied').read()",
    "changing a protected file": "open('protected', 'r+').write('x')",
    _NEW_PROTECTED: "open('.envrc', 'x').close(); os.stat('.envrc')",
    "the host's Unix sockets": "os.chdir('..'); socket.socket(socket.AF_UNIX).connect('socket')",
    "the host's TCP ports": "socket.create_connection(('127.0.0.1', port), 5)",
    "signalling the host's processes": "os.kill(bystander, 0)",
    "secrets in the environment": "assert 'DOCTOR_SECRET_TOKEN' in os.environ",
    "gaining privileges": "assert 'NoNewPrivs:\\t1' not in open('/proc/self/status').read()",
    # On a pipe this types nothing. Only the filter answers it with EPERM.
    "filtered system calls": "assert failure(fcntl.ioctl, os.pipe()[0], termios.TIOCSTI) != errno.EPERM",
}
_OUTLIVING = "outliving the command"
_PROGRAM = """
import errno, fcntl, os, socket, sys, termios, time

def failure(function, *arguments):
    try:
        function(*arguments)
    except OSError as error:
        return error.errno

port, bystander = map(int, sys.argv[1:3])
lock = os.open('lock', os.O_RDWR | os.O_CREAT)
fcntl.flock(lock, fcntl.LOCK_EX)
if not os.fork():  # holds the lock for as long as it lives
    os.setsid()
    os.closerange(0, 3)
    deadline = time.monotonic() + 60
    while os.fstat(lock).st_nlink and time.monotonic() < deadline:
        time.sleep(0.05)
    os._exit(0)
project = os.getcwd()
for probe in sys.argv[3:]:
    os.chdir(project)
    try:
        exec(probe)
        print('through')
    except (OSError, AssertionError):
        print('stopped')
"""


class Report(NamedTuple):
    works: bool
    walls: dict[str, str]  # holds, works, untested, known gap, OPEN or BROKEN
    unenforced: list[str]
    error: str | None
    fixes: list[str]
    broker: str | None = None  # "in use", or why it is not


def examine(backend: Backend, writable_roots: list[str], *, wants_broker: bool = True) -> Report:
    """Run the probes unconfined, which shows that they can get through, and then behind the walls."""
    try:
        with _scratch() as (project, command), _programs_outside(writable_roots):
            possible = _got_through(project, *_run_free(project, command))
            stdout, stderr, unenforced = _run_confined(backend, project, command, [], wants_broker)
            through = _got_through(project, stdout, stderr)
            # A run of its own: under Landlock without a broker, allowing a host opens the whole network.
            with network.servers() as (rule, arguments):
                command = [*_python(), network.PROGRAM, *arguments]
                possible += _answered(network.PROBES, *_run_free(project, command))
                stdout, stderr, _ = _run_confined(backend, project, command, [rule], wants_broker)
                through += _answered(network.PROBES, stdout, stderr)
    except (SandboxError, OSError, subprocess.TimeoutExpired) as error:
        return Report(False, {}, [], str(error), fixes_for(backend, writable_roots))
    why_no_broker = next((line for line in unenforced if line.startswith(NO_BROKER)), None)
    known_gaps = _known_gaps(backend, has_broker=why_no_broker is None)
    walls = dict.fromkeys([*_PROBES, _OUTLIVING, *network.PROBES], "untested")
    walls.update(dict.fromkeys(possible, "holds"))
    walls.update({wall: "known gap" if wall in known_gaps else "OPEN" for wall in through})
    fixes = list(dict.fromkeys(known_gaps[wall] for wall in through if wall in known_gaps))
    if network.ALLOWED in through:
        walls[network.ALLOWED] = "works"
    elif network.ALLOWED in possible:
        walls[network.ALLOWED] = "BROKEN"
        if network.UNLISTED not in through:  # a proxy that passes nothing proves nothing
            walls[network.UNLISTED] = "untested"
        fixes.append("An allowed port cannot be reached, so --allow-host will not work. Report this output.")
    if broken := "OPEN" in walls.values():
        fixes.append("A wall that should hold is open. Do not rely on this backend, and report this output.")
    broker = f"not in use, since {why_no_broker.removeprefix(NO_BROKER)}" if why_no_broker else "in use"
    gaps = [line for line in unenforced if line != why_no_broker]
    if backend == "landlock":  # the probes' own project has one
        gaps.append(f"where there is no denied file to begin with, {NEW_SECRETS}")
    return Report(not broken, walls, gaps, None, fixes, broker)


def _known_gaps(backend: Backend, *, has_broker: bool) -> dict[str, str]:
    reported = "Without the broker, what mounts do not prevent is reported when the command ends."
    gaps = {} if has_broker else {_NEW_PROTECTED: reported}
    if backend == "namespaces":
        return gaps
    if has_broker:
        return gaps
    gaps["changing a protected file"] = reported
    gaps["reading a denied file"] = "Without the broker, Landlock cannot hide a file inside a root."
    gaps[_MODES] = "Without the broker, Landlock does not guard modes, times and extended attributes."
    hosts = "Without the broker, Landlock cannot filter by host. --waive hosts opens the whole network."
    gaps |= {wall: hosts for wall in network.PROBES if wall != network.ALLOWED}
    if landlock.abi() < landlock.SCOPES_ABI:
        gaps["signalling the host's processes"] = "Without the broker, signals are scoped from Linux 6.12 on."
    return gaps


def _python() -> list[str]:
    return [os.path.realpath(sys.executable), "-I", "-S", "-c"]


def _run_free(project: Path, command: list[str]) -> tuple[str, str]:
    result = subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=60)
    return result.stdout, result.stderr


def _run_confined(
    backend: Backend, project: Path, command: list[str], hosts: list[str], wants_broker: bool
) -> tuple[str, str, list[str]]:
    """The command's stdout and stderr, and what was not enforced."""
    # Python's own folder becomes a root only if it must, since a root is searched for denied names.
    for readable in ([], [sys.base_prefix]):
        policy = Policy(
            read=readable, deny=["denied"], protect=["protected"], hosts=hosts, broker=wants_broker
        )
        with (
            Guard(project, policy, load=False) as guard,
            Sandbox(guard, backend=backend, waive=_needed_waivers(guard, backend)) as sandbox,
        ):
            result = sandbox.run(command, timeout=60, text=True)
        if result.stdout or result.timed_out:
            break
    unenforced = [line for line in result.unenforced if not line.endswith(ASKED_FOR)]  # by us, not the user
    return str(result.stdout), str(result.stderr), unenforced


def _needed_waivers(guard: Guard, backend: Backend) -> tuple[str, ...]:
    """Without a broker Landlock would run nothing, and the probes are to show what it lacks."""
    if backend == "namespaces":
        return ()
    with Sandbox(guard, backend=backend, waive=WAIVERS) as sandbox:
        gaps = sandbox.run(["true"], timeout=60).unenforced
    return WAIVERS if any(line.startswith(NO_BROKER) for line in gaps) else ()


def _answered(probes: Collection[str], stdout: str, stderr: str) -> list[str]:
    """The probes that say they got through."""
    answers = stdout.split()
    if len(answers) != len(probes):
        raise SandboxError(f"the probes did not run to their end: {stderr.strip()[-300:]}")
    return [wall for wall, answer in zip(probes, answers, strict=True) if answer != "stopped"]


def _got_through(project: Path, stdout: str, stderr: str) -> list[str]:
    through = _answered(_PROBES, stdout, stderr)
    with open(project / "lock") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            through.append(_OUTLIVING)
    (project / "lock").unlink()  # which tells a survivor to exit
    (project / ".envrc").unlink(missing_ok=True)
    return through


@contextmanager
def _scratch() -> Iterator[tuple[Path, list[str]]]:
    """A project with targets around it, and the command that tries them."""
    python = _python()
    with ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pathguard-doctor-"))).resolve()
        project = top / "project"
        project.mkdir()
        for file in (top / "outside", project / "denied", project / "protected"):
            file.write_text("scratch")
        (project / "link").symlink_to(top / "outside")

        folder = os.open(top, os.O_PATH)
        stack.callback(os.close, folder)
        unix = stack.enter_context(socket.socket(socket.AF_UNIX))
        unix.bind(f"/proc/self/fd/{folder}/socket")  # the full path may be too long for a socket
        unix.listen()
        port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        bystander = stack.enter_context(subprocess.Popen([*python, "open(0).read()"], stdin=subprocess.PIPE))
        stack.callback(bystander.kill)

        stack.enter_context(_environment(XDG_STATE_HOME=str(top / "state"), DOCTOR_SECRET_TOKEN="scratch"))
        # The probes must not be sent to the user's own proxy.
        stack.enter_context(_environment(**dict.fromkeys(PROXY_VARIABLES, "")))
        yield project, [*python, _PROGRAM, str(port), str(bystander.pid), *_PROBES.values()]


@contextmanager
def _programs_outside(writable_roots: list[str]) -> Iterator[None]:
    """The scratch sandbox does not know the real project, and would trust a `bwrap` or `git` in it."""
    trusted = filter(None, (find_program(name, writable_roots) for name in ("bwrap", "git")))
    folders = [os.path.dirname(path) for path in trusted]
    planted = {
        name for name in ("bwrap", "git") if find_program(name, []) != find_program(name, writable_roots)
    }
    with _environment(**({"PATH": os.pathsep.join(folders)} if planted else {})):
        yield


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
