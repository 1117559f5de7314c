"""Both machines' programs in an interpreter, and this machine's in the kernel."""

import errno
import os
import re
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from pathguard.sandbox import syscalls
from pathguard.sandbox.supervisor import seccomp
from support import needs

ALLOW, KILL, FAIL = 0x7FFF0000, 0x80000000, 0x50000
USER_NOTIF = 0x7FC00000
ONLY_WITH_A_BROKER = ("landlock_create_ruleset", "setxattrat", "removexattrat", "seccomp")
ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
HEADERS = {
    "x86_64": ["/usr/include/x86_64-linux-gnu/asm/unistd_64.h", "/usr/include/asm/unistd_64.h"],
    "aarch64": ["/usr/include/asm-generic/unistd.h"],
}
# On a shared host with no broker: with the whole network, and with none.
OPEN = seccomp.Sharing(
    has_broker=False, opens_network=True, traps_every_open=False, scopes_signals=True, guards_ioctls=True
)
CLOSED = OPEN._replace(opens_network=False)
each_machine = pytest.mark.parametrize("machine", ARCHITECTURES)


def interpret(program, architecture, number, *arguments):
    data = struct.pack("<IIQ6Q", number, architecture, 0, *(*arguments, 0, 0, 0, 0, 0, 0)[:6])
    word = position = 0
    while True:
        code, if_true, if_false, constant = struct.unpack_from("<HBBI", program, position * 8)
        position += 1
        if code == 0x06:
            return constant
        if code == 0x20:
            (word,) = struct.unpack_from("<I", data, constant)
        elif code == 0x54:
            word &= constant
        else:
            taken = {0x15: word == constant, 0x25: word > constant, 0x45: word & constant}[code]
            position += if_true if taken else if_false


def number_of(name, machine):
    return syscalls.NUMBERS[name][syscalls.MACHINES[machine][0]]


@each_machine
def test_numbers_are_the_kernels(machine):
    header = next((path for path in map(Path, HEADERS[machine]) if path.exists()), None)
    if header is None:
        pytest.skip(f"no kernel headers for {machine}")
    known = {
        name: int(number)
        for name, number in re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", header.read_text())
    }
    # Calls that are newer than Debian's headers. They have one number on every machine.
    known = {"fchmodat2": 452, "setxattrat": 463, "removexattrat": 466} | known
    assert {name: number_of(name, machine) for name in syscalls.NUMBERS} == {
        name: known.get(name) for name in syscalls.NUMBERS
    }


HIGH = 1 << 32
PERM, NOSYS, ACCES = FAIL | errno.EPERM, FAIL | errno.ENOSYS, FAIL | errno.EACCES
FAMILY, PROTOCOL, IGNORED = FAIL | errno.EAFNOSUPPORT, FAIL | errno.EPROTONOSUPPORT, FAIL
NAMESPACES = (0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000)
# The call, its arguments, the answer inside namespaces, and the answer on a shared host.
ANSWERS = [
    ("clone", (0x3D0F00,), ALLOW, ALLOW),  # a thread
    ("clone", (0x4111,), ALLOW, ALLOW),  # vfork
    *((name, (flag | 0x400,), PERM, PERM) for name in ("clone", "unshare") for flag in NAMESPACES),
    ("unshare", (0x80,), PERM, PERM),
    ("unshare", (0x400,), ALLOW, ALLOW),
    *((name, (), NOSYS, NOSYS) for name in ("clone3", "io_uring_setup", "keyctl", "fsopen", "open_tree")),
    *((name, (), PERM, PERM) for name in ("setns", "mount", "chroot", "bpf", "userfaultfd", "reboot")),
    ("ioctl", (0, 0x5401), ALLOW, ALLOW),
    ("fcntl", (0, 3), ALLOW, ALLOW),
    ("fcntl", (0, 1024), FAIL | errno.EINVAL, FAIL | errno.EINVAL),  # F_SETLEASE
    *(("ioctl", (0, request), PERM, PERM) for request in (0x5412, 0x541C, 0x5423, HIGH | 0x5412)),
    ("socket", (1, 1), ALLOW, ACCES),
    ("socket", (HIGH | 1, 1), ALLOW, ACCES),
    ("socket", (2, 1 | 0x80800, 6), ALLOW, ALLOW),
    ("socket", (10, 2), ALLOW, ALLOW),
    ("socket", (2, 1, 132), PROTOCOL, PROTOCOL),  # SCTP, by name and by default
    ("socket", (2, 5), PROTOCOL, PROTOCOL),
    ("socket", (16, 3, 0), ALLOW, ACCES),
    ("socket", (16, 3, 12), PROTOCOL, ACCES),
    *(("socket", (family, 1), FAMILY, FAMILY) for family in (17, 38, 40)),  # packet, crypto, vsock
    ("socketpair", (1, 1 | 0x80000), ALLOW, ALLOW),
    ("socketpair", (1, 5), ALLOW, ALLOW),
    ("socketpair", (1, 2), ALLOW, ACCES),
    ("socketpair", (1, 3), ALLOW, ACCES),  # the kernel makes a raw pair a datagram one
    ("socketpair", (30, 1), FAMILY, FAMILY),
    *((name, (), ALLOW, NOSYS) for name in ("shmget", "shmat", "semop", "msgsnd", "mq_open")),
    ("ioctl", (0, 0x40086602), ALLOW, PERM),  # FS_IOC_SETFLAGS
    ("ioctl", (0, 0x40047211), ALLOW, PERM),  # FAT_IOCTL_SET_ATTRIBUTES
    ("ioctl", (0, 0x40049409), ALLOW, ALLOW),  # FICLONE, which has btrfs's magic number
    ("sendto", (0, 0, 0, 0x20000000), ALLOW, FAIL | errno.EOPNOTSUPP),  # MSG_FASTOPEN
    ("sendmsg", (0, 0, 0x20000000), ALLOW, FAIL | errno.EOPNOTSUPP),
    ("setsockopt", (0, 6, 30), ALLOW, FAIL | errno.EOPNOTSUPP),  # TCP_FASTOPEN_CONNECT
    ("setsockopt", (0, 1, 30), ALLOW, ALLOW),
    ("openat", (0, 0, 3), ALLOW, ACCES),
    ("openat", (0, 0, 2), ALLOW, ALLOW),
    ("sendmsg", (0, 0, 0x4000), ALLOW, ALLOW),
    ("prlimit64", (0, 7, 4096), ALLOW, ALLOW),
    ("prlimit64", (99, 7, 0, 4096), ALLOW, ALLOW),
    ("prlimit64", (99, 7, 4096), ALLOW, PERM),
    ("prlimit64", (99, 7, HIGH), ALLOW, PERM),
    ("setpriority", (0, 0), ALLOW, ALLOW),
    ("setpriority", (0, 99), ALLOW, PERM),
    ("setpriority", (2, 0), ALLOW, PERM),  # all of this user's processes
    ("ioprio_set", (1, 0), ALLOW, ALLOW),
    ("ioprio_set", (1, 99), ALLOW, PERM),
    ("ioprio_set", (3, 0), ALLOW, PERM),
    ("sched_setaffinity", (0,), ALLOW, ALLOW),
    ("sched_setaffinity", (99,), ALLOW, IGNORED),
    ("sched_setscheduler", (99,), ALLOW, IGNORED),
    ("sched_setattr", (99,), ALLOW, PERM),
]


@each_machine
@pytest.mark.parametrize("shared_host", [False, True])
def test_answers(machine, shared_host):
    program = seccomp.program(machine=machine, sharing=OPEN if shared_host else None)
    for name, arguments, *expected in ANSWERS:
        answer = interpret(program, ARCHITECTURES[machine], number_of(name, machine), *arguments)
        assert answer == expected[shared_host], (name, arguments)


@each_machine
def test_only_the_listed_calls_are_touched(machine):
    program = seccomp.program(machine=machine, sharing=CLOSED)
    touched = {
        number
        for number in range(467)
        if interpret(program, ARCHITECTURES[machine], number, *[2**32 - 1] * 6) != ALLOW
    }
    expected = syscalls.FILTERED.keys() - {"prctl", "pidfd_send_signal", "setsockopt", *ONLY_WITH_A_BROKER}
    expected |= {name for name in syscalls.ON_A_SHARED_HOST if name.startswith(("shm", "sem", "socket"))}
    assert touched == {number_of(name, machine) for name in expected} - {None}


@each_machine
def test_the_broker_gets_the_calls_that_change_files_and_no_others(machine):
    def answer(number, *arguments):
        return interpret(program, ARCHITECTURES[machine], number, *arguments)

    program = seccomp.listener_program(machine=machine)
    answers = {number: answer(number, *[2**32 - 1] * 6) for number in range(467)}
    for wanted, names in (
        ({USER_NOTIF}, syscalls.TRAPPED),
        ({NOSYS, FAIL | errno.EBUSY}, ONLY_WITH_A_BROKER),
    ):
        found = {number for number in answers if answers[number] in wanted}
        assert found == {number_of(name, machine) for name in names} - {None}
    openat = number_of("openat", machine)
    assert answer(openat, 0, 0, os.O_RDONLY | os.O_CLOEXEC | os.O_DIRECTORY) == ALLOW
    assert {answer(openat, 0, 0, flag) for flag in (os.O_WRONLY, os.O_RDWR, os.O_CREAT, os.O_TRUNC)} == {
        USER_NOTIF
    }


@each_machine
def test_foreign_and_newer_calls_fail(machine):
    program = seccomp.program(machine=machine)
    assert [interpret(program, foreign, 1) for foreign in (0x40000003, 0x40000028)] == [KILL, KILL]
    assert [interpret(program, ARCHITECTURES[machine], number) for number in (467, 0x40000001)] == [NOSYS] * 2


def test_another_machine_is_an_error():
    with pytest.raises(OSError, match="riscv64"):
        seccomp.program(machine="riscv64")


def attempt(probe, **options):
    """The probe's errno name, or "ok". Without options there is no filter. `other` is a child of its own."""
    script = f"""
import ctypes, errno, fcntl, os, resource, socket, termios
from pathguard.sandbox.supervisor import seccomp
from pathguard.sandbox.supervisor.seccomp import Sharing
from pathguard.base.linux import checked, libc, prctl
lifeline, held = os.pipe()
if not (other := os.fork()):
    os.close(held); os.read(lifeline, 1); os._exit(0)
if options := {options!r}:
    prctl(38, 1)
    seccomp.install(seccomp.program(**options))
try:
    {probe}
    print("ok")
except OSError as error:
    print(errno.errorcode[error.errno])
"""
    return subprocess.check_output([sys.executable, "-I", "-c", script], text=True).strip()


@pytest.mark.parametrize(
    ("probe", "options", "error"),
    [
        ("checked(libc.unshare(0x10000000))", {"sharing": None}, "EPERM"),
        ("socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 15)", {"sharing": None}, "EPROTONOSUPPORT"),
        ("socket.socketpair(type=socket.SOCK_DGRAM)", {"sharing": OPEN}, "EACCES"),
        ("socket.socket(type=socket.SOCK_DGRAM)", {"sharing": CLOSED}, "EACCES"),
        ("libc.shmctl(checked(libc.shmget(0, 4096, 0o600)), 0, None)", {"sharing": OPEN}, "ENOSYS"),
        ("resource.prlimit(other, resource.RLIMIT_CORE, (0, 0))", {"sharing": OPEN}, "EPERM"),
        ("os.setpriority(os.PRIO_PROCESS, other, 19)", {"sharing": OPEN}, "EPERM"),
    ],
)
def test_the_kernel_refuses(probe, options, error):
    if (unfiltered := attempt(probe)) != "ok":
        pytest.skip(f"this machine refuses it already ({unfiltered})")
    assert attempt(probe, **options) == error


def test_typing_into_a_terminal_never_reaches_the_driver():
    probe = "fcntl.ioctl(held, termios.TIOCSTI, b'x')"
    assert (attempt(probe), attempt(probe, sharing=None)) == ("ENOTTY", "EPERM")


@needs("gcc")
def test_no_call_on_a_btrfs_subvolume_reaches_the_file_system(tmp_path):
    """A snapshot in the command's /tmp would show denied files. One in the project could have any name."""
    verbs = ("SNAP_CREATE", "SUBVOL_CREATE", "SNAP_DESTROY")
    names = [*verbs, *(f"{verb}_V2" for verb in verbs), "SUBVOL_SETFLAGS", "SET_RECEIVED_SUBVOL"]
    lines = "".join(f'printf("%lu,", (long) BTRFS_IOC_{name});' for name in names)
    source = f"#include <stdio.h>\n#include <linux/btrfs.h>\nint main() {{ {lines} }}"
    subprocess.run(["gcc", "-xc", "-o", tmp_path / "numbers", "-"], input=source, text=True, check=True)
    requests = subprocess.check_output([tmp_path / "numbers"], text=True)
    probe = f"print({{libc.ioctl(held, each, None) and ctypes.get_errno() for each in ({requests})}})"
    assert attempt(probe) == f"{{{errno.ENOTTY}}}\nok"
    for sharing in (None, CLOSED):
        assert attempt(probe, sharing=sharing) == f"{{{errno.EPERM}}}\nok"


def test_a_listening_unix_socket_is_out_of_reach(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
        server.listen()
        probe = "socket.socket(socket.AF_UNIX).connect('socket')"
        assert (attempt(probe), attempt(probe, sharing=OPEN)) == ("ok", "EACCES")


def test_ordinary_work_goes_on():
    work = [
        "import asyncio, subprocess, threading",
        "pin = lambda: os.sched_setaffinity(threading.get_native_id(), os.sched_getaffinity(0))",
        "asyncio.run(asyncio.to_thread(pin))",
        "os.nice(1)",
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))",
        "subprocess.run(['true'], check=True)",
        "seccomp.install(seccomp.program())",
    ]
    assert attempt("; ".join(work), sharing=CLOSED) == "ok"
