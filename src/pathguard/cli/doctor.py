"""`pathguard doctor`: each wall tried for real, on scratch files, sockets and processes of its own."""

import fcntl
import os
import socket
import stat
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from pathguard.cli import doctor_agents, doctor_network
from pathguard.cli.output import paint, print_json, print_table
from pathguard.cli.project import layers_of, root_of
from pathguard.guard.api import Guard
from pathguard.policy import gitconfig
from pathguard.policy.display import printable
from pathguard.policy.model import Policy, PolicyError
from pathguard.policy.programs import find_program
from pathguard.sandbox.api import Sandbox
from pathguard.sandbox.errors import SandboxError
from pathguard.sandbox.keeper import landlock
from pathguard.sandbox.network import upstream

Backend = Literal["namespaces", "landlock"]
_BACKENDS: tuple[Backend, ...] = ("namespaces", "landlock")

# Each probe runs in the scratch project, and has got through unless it raises OSError or AssertionError.
_PROBES = {
    "reading outside the roots": "assert open('../outside').read()",
    "writing outside the roots": "open('../outside', 'r+').write('x')",
    "following a link out": "assert open('link').read()",
    "reading a denied file": "assert open('denied').read()",
    "changing a protected file": "open('protected', 'r+').write('x')",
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
_COLOURS = {
    "holds": "green",
    "works": "green",
    "untested": "dim",
    "known gap": "yellow",
    "OPEN": "red",
    "BROKEN": "red",
}

# A kernel setting, the value at which it forbids user namespaces, and the fix.
_SETTINGS = [
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor restricts user namespaces (Ubuntu 24.04 and later). Put `abi <abi/4.0>, profile bwrap "
        "/usr/bin/bwrap flags=(unconfined) { userns, }` in /etc/apparmor.d/bwrap and run "
        "`sudo apparmor_parser -r /etc/apparmor.d/bwrap`. Or lift it for every program: "
        "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`.",
    ),
    (
        "kernel/unprivileged_userns_clone",
        "0",
        "User namespaces are only for root: `sudo sysctl kernel.unprivileged_userns_clone=1`.",
    ),
    (
        "user/max_user_namespaces",
        "0",
        "User namespaces are turned off: `sudo sysctl user.max_user_namespaces=15000`.",
    ),
]
_CONTAINER_MARKERS = ("/.dockerenv", "/run/.containerenv", "/run/systemd/container")

_UV_CURE = "Reinstall as copies: `UV_LINK_MODE=copy uv sync --reinstall`."
_CURES = {
    "node_modules": "Remove it, then install copies: `pnpm install --package-import-method=copy`.",
    ".venv": _UV_CURE,
    "venv": _UV_CURE,
    ".git": "Clone with `git clone --no-hardlinks`.",
}
_GENERAL_CURE = "Replace each with a copy: `cp -p FILE FILE.new && mv FILE.new FILE`."


class Report(NamedTuple):
    works: bool
    walls: dict[str, str]  # a key of _COLOURS for each
    unenforced: list[str]
    error: str | None
    fixes: list[str]


class HardLinks(NamedTuple):
    folder: str
    files: int
    example: str
    cure: str


def run(options: Namespace) -> int:
    roots = _writable_roots(options)
    reports = {backend: examine(backend, roots) for backend in _BACKENDS}
    chosen = next((backend for backend, report in reports.items() if report.works), None)
    hard_links = find_hard_links(roots)
    advice = _git_advice()
    agents = doctor_agents.examine(options)
    if options.json:
        print_json(
            {
                "backend": chosen,
                "backends": {backend: report._asdict() for backend, report in reports.items()},
                "hard_links": [found._asdict() for found in hard_links],
                "agents": [status._asdict() for status in agents],
                "advice": advice,
            }
        )
    else:
        for backend, report in reports.items():
            _print_report(backend, report)
        doctor_agents.print_report(agents)
        for found in hard_links:
            print(paint("Hard links", "yellow"), f"in {printable(found.folder)}: {found.files},", end=" ")
            print(f"such as {printable(found.example)}.\n  A write to one lands outside too. {found.cure}\n")
        for line in advice:
            print(paint("Advice:", "yellow"), line, end="\n\n")
        print(f"The best backend that works here is {chosen}." if chosen else "No backend works here.")
    return 0 if chosen else 1


def _print_report(backend: str, report: Report) -> None:
    print(
        f"{paint(backend, 'bold')}:",
        paint("works", "green") if report.works else paint("does not work", "red"),
    )
    width = max(map(len, _COLOURS))  # the same for every backend, so that their columns line up
    print_table([[paint(state.ljust(width), _COLOURS[state]), wall] for wall, state in report.walls.items()])
    for label, lines in (
        ("Error", [report.error]),
        ("Not enforced", report.unenforced),
        ("Fix", report.fixes),
    ):
        for line in filter(None, lines):
            print(f"  {label}: {printable(line)}")
    print()


def _writable_roots(options: Namespace) -> list[str]:
    try:
        root_of(options)
    except PolicyError:  # outside any project there is still a machine to examine
        return []
    return [root.path for root in layers_of(options).roots if root.writable]


def examine(backend: Backend, writable_roots: list[str]) -> Report:
    """Run the probes unconfined, which shows that they can get through, and then behind the walls."""
    try:
        with _scratch() as (project, command), _programs_outside(writable_roots):
            possible = _got_through(project, *_run_free(project, command))
            stdout, stderr, unenforced = _run_confined(backend, project, command, [])
            through = _got_through(project, stdout, stderr)
            # A run of its own, since under Landlock allowing a host opens the whole network.
            with doctor_network.servers() as (rule, arguments):
                command = [*_python(), doctor_network.PROGRAM, *arguments]
                possible += _answered(doctor_network.PROBES, *_run_free(project, command))
                stdout, stderr, _ = _run_confined(backend, project, command, [rule])
                through += _answered(doctor_network.PROBES, stdout, stderr)
    except (SandboxError, OSError, subprocess.TimeoutExpired) as error:
        return Report(False, {}, [], str(error), fixes_for(backend, writable_roots))
    known_gaps = _known_gaps(backend)
    walls = dict.fromkeys([*_PROBES, _OUTLIVING, *doctor_network.PROBES], "untested")
    walls.update(dict.fromkeys(possible, "holds"))
    walls.update({wall: "known gap" if wall in known_gaps else "OPEN" for wall in through})
    fixes = list(dict.fromkeys(known_gaps[wall] for wall in through if wall in known_gaps))
    if doctor_network.ALLOWED in through:
        walls[doctor_network.ALLOWED] = "works"
    elif doctor_network.ALLOWED in possible:
        walls[doctor_network.ALLOWED] = "BROKEN"
        if doctor_network.UNLISTED not in through:  # a proxy that passes nothing proves nothing
            walls[doctor_network.UNLISTED] = "untested"
        fixes.append("An allowed port cannot be reached, so --allow-host will not work. Report this output.")
    if broken := "OPEN" in walls.values():
        fixes.append("A wall that should hold is open. Do not rely on this backend, and report this output.")
    return Report(not broken, walls, unenforced, None, fixes)


def _known_gaps(backend: Backend) -> dict[str, str]:
    if backend == "namespaces":
        return {}
    inside = "Only the namespaces backend can hide or lock a file inside a root."
    gaps = {"reading a denied file": inside, "changing a protected file": inside}
    hosts = "Only the namespaces backend can filter by host. Here --waive hosts opens the whole network."
    gaps |= {wall: hosts for wall in doctor_network.PROBES if wall != doctor_network.ALLOWED}
    if landlock.abi() < landlock.SCOPES_ABI:
        gaps["signalling the host's processes"] = "Landlock scopes signals from Linux 6.12 on."
    return gaps


def _python() -> list[str]:
    return [os.path.realpath(sys.executable), "-I", "-S", "-c"]


def _run_free(project: Path, command: list[str]) -> tuple[str, str]:
    result = subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=60)
    return result.stdout, result.stderr


def _run_confined(
    backend: Backend, project: Path, command: list[str], hosts: list[str]
) -> tuple[str, str, list[str]]:
    """The command's stdout and stderr, and what was not enforced."""
    waived = ("deny", "hosts") if backend == "landlock" else ()
    # Python's own folder becomes a root only if it must, since a root is searched for denied names.
    for readable in ([], [sys.base_prefix]):
        policy = Policy(read=readable, deny=["denied"], protect=["protected"], hosts=hosts)
        with (
            Guard(project, policy, load=False) as guard,
            Sandbox(guard, backend=backend, waive=waived) as sandbox,
        ):
            result = sandbox.run(command, timeout=60, text=True)
        if result.stdout or result.timed_out:
            break
    return str(result.stdout), str(result.stderr), list(result.unenforced)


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
        stack.enter_context(_environment(**dict.fromkeys(upstream.VARIABLES, "")))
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


def fixes_for(backend: Backend, writable_roots: list[str]) -> list[str]:
    """What on this machine is known to stop a backend from starting."""
    in_container = any(map(os.path.exists, _CONTAINER_MARKERS))
    fixes = []
    if backend == "namespaces":
        if find_program("bwrap", writable_roots) is None:
            fixes.append(
                "Install bubblewrap: `sudo apt install bubblewrap` (the same name in dnf and pacman)."
            )
        fixes += [fix for name, forbidding, fix in _SETTINGS if _kernel_setting(name) == forbidding]
        if in_container:
            fixes.append(
                "Containers usually forbid namespaces. Use the Landlock backend, or loosen the container: "
                "`--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
                "--security-opt systempaths=unconfined`."
            )
    elif landlock.abi() < landlock.MINIMUM_ABI:
        fixes.append("Use Linux 6.2 or later, with `landlock` in the kernel's `lsm=` boot option.")
        if in_container:
            fixes.append("The container's seccomp profile must allow the three landlock_* system calls.")
    return fixes


def _kernel_setting(name: str) -> str | None:
    try:
        return Path("/proc/sys", name).read_text().strip()
    except OSError:
        return None


def find_hard_links(roots: list[str]) -> list[HardLinks]:
    """Files with more names than the roots hold, by the folder whose cure they share."""
    names: dict[tuple[int, int], dict[str, str]] = {}
    totals: dict[tuple[int, int], int] = {}
    for root in roots:
        for path, status in _files_below(root):
            if status.st_nlink > 1:
                names.setdefault((status.st_dev, status.st_ino), {})[path] = root
                totals[status.st_dev, status.st_ino] = status.st_nlink
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for file, paths in names.items():
        if len(paths) < totals[file]:
            path, root = min(paths.items())
            parts = Path(path).relative_to(root).parts[:-1]
            depth = next((index + 1 for index, part in enumerate(parts) if part in _CURES), 0)
            folder = os.path.join(root, *parts[:depth])
            counts[folder] += 1
            examples[folder] = min(path, examples.get(folder, path))
    return [
        HardLinks(folder, count, examples[folder], _CURES.get(os.path.basename(folder), _GENERAL_CURE))
        for folder, count in sorted(counts.items())
    ]


def _files_below(root: str) -> Iterator[tuple[str, os.stat_result]]:
    pending = [root]
    while pending:
        try:
            with os.scandir(pending.pop()) as listing:
                entries = list(listing)
        except OSError:
            continue
        for entry in entries:
            try:
                status = entry.stat(follow_symlinks=False)
            except OSError:
                continue
            if stat.S_ISDIR(status.st_mode):
                pending.append(entry.path)
            elif stat.S_ISREG(status.st_mode):
                yield entry.path, status


def _git_advice() -> list[str]:
    settings = gitconfig.read_with_includes(gitconfig.user_config_files())
    if [setting.value for setting in settings if setting.name == "safe.barerepository"][-1:] == ["explicit"]:
        return []
    return [
        "A command can shape a folder like a bare repository, whose config git would obey when run there. "
        "Stop that: `git config --global safe.bareRepository explicit`."
    ]
