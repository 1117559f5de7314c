"""A command has terminals, shared memory and signals of its own, and none of the host's."""

import ctypes
import os
import subprocess
from multiprocessing.shared_memory import SharedMemory

import pytest

from support import needs

IPC_CREAT, IPC_RMID = 0o1000, 0
libc = ctypes.CDLL(None)


@pytest.fixture(params=["", ".env = MARK"], ids=["", "beside a secret"])
def bench(request, either):
    either.build(request.param)
    return either


@pytest.mark.parametrize(
    "code",
    [
        "m, s = os.openpty(); os.write(m, b'a\\n'); print(os.read(s, 9), os.isatty(s))",
        "m, s = os.openpty(); name = os.ttyname(s); os.close(s); print(os.isatty(os.open(name, os.O_RDWR)))",
        "pty.spawn(['sh', '-c', 'echo a > /dev/tty; stty size < /dev/tty; echo b > $(tty)'])",
        "pty.spawn(['sh', '-c', 'echo a > /dev/stderr; echo b > /dev/fd/1'])",
        "id = libc.shmget(0, 99, 0o600); libc.shmat(id, 0, 0); libc.shmctl(id, 0, 0)\n"
        "print(libc.shmat(id, 0, 0) != -1)",
        "a = SharedMemory(create=True, size=9); b = SharedMemory(a.name); b.buf[0] = 7\n"
        "print(a.buf[0]); a.unlink()",
        "a = SharedMemory(create=True, size=9); print(os.fstat(shm_open('/' + a.name, 0))[::6]); a.unlink()",
        "v = mp.Value('i'); p = mp.Process(target=setattr, args=(v, 'value', 3)); p.start(); p.join()\n"
        "print(v.value)",
        "id = libc.shmget(0, 99, 0o600); print(libc.shmat(id, 0, 0) != -1, libc.shmctl(id, 0, 0))",
        "id = libc.semget(key := os.getpid(), 1, 0o1600); libc.semctl(id, 0, 16, 5)\n"
        "print(libc.semctl(libc.semget(key, 1, 0), 0, 12), libc.semctl(id, 0, 0), libc.semget(key, 1, 0))",
    ],
)
def test_its_own_work_as_outside(bench, code):
    start = (
        "import ctypes, os, pty, multiprocessing as mp; libc = ctypes.CDLL(None)\n"
        "from multiprocessing.shared_memory import SharedMemory; from _posixshmem import shm_open\n"
    )
    program = bench.python(start + code)
    assert bench.ok(program).split() == bench.unconfined(program).split()


@needs("tmux")
def test_tmux(bench):
    script = "tmux -S s new -d 'tty > t; mv t named'; until test -e named; do sleep .01; done; cat named"
    assert bench.ok(script, env={"SHELL": "/bin/sh"}).startswith("/dev/pts/")


@pytest.mark.parametrize("flags", [os.O_RDONLY, os.O_WRONLY, os.O_RDWR | os.O_NOFOLLOW, 3])
@pytest.mark.parametrize(
    "way",
    [
        "os.open(NAME, FLAGS)",
        "os.open(NAME.replace('pts/', 'pts/./'), FLAGS)",
        "libc.syscall(437, -100, NAME.encode(), struct.pack('QQQ', FLAGS, 0, 0), 24)",
    ],
)
def test_the_hosts_terminal_is_closed(bench, flags, way):
    """Access mode 3 asks for neither reading nor writing."""
    master, slave = os.openpty()
    start = f"import ctypes, os, struct, termios; libc = ctypes.CDLL(None); FLAGS = {flags | os.O_NOCTTY}"
    try:
        bench.stops(bench.python(f"{start}; NAME = {os.ttyname(slave)!r}; termios.tcgetattr({way})"))
    finally:
        os.close(master)
        os.close(slave)


@pytest.mark.parametrize(
    "probe", ["cat {}", "echo x | dd conv=nocreat of={}", "chmod 666 {}", "ls /dev/shm | grep .", "ln {} l"]
)
def test_the_hosts_shared_memory_is_closed(bench, probe):
    memory = SharedMemory(create=True, size=4)
    try:
        bench.stops(probe.replace("ln {} l", "ln {0} {0}2 && rm {0}2").format(f"/dev/shm/{memory.name}"))
    finally:
        memory.close()
        memory.unlink()


@pytest.mark.parametrize("call", ["shmget({key}, 9, 0)", "shmat({id}, 0, 0)", "shmctl({id}, 2, bytes(999))"])
def test_the_hosts_segments_are_closed(either, call):
    id = libc.shmget(key := 0x70670000 + os.getpid(), 9, IPC_CREAT | 0o600)
    try:
        either.stops(
            either.python(f"import ctypes; assert ctypes.CDLL(None).{call.format(key=key, id=id)} != -1")
        )
    finally:
        libc.shmctl(id, IPC_RMID, None)


def test_its_own_end_with_it(either):
    name = f"/dev/shm/pathguard-test-{os.getpid()}"
    code = f"import ctypes; open({name!r}, 'x'); assert ctypes.CDLL(None).shmget(0, 123457, 0o600) >= 0"
    either.ok(either.python(code))
    with open("/proc/sysvipc/shm") as segments:
        assert (os.path.exists(name), " 123457 " in segments.read()) == (False, False)


@pytest.mark.parametrize(
    "way",
    [
        "os.kill(PID, SIGNAL)",
        "os.killpg(PID, SIGNAL)",
        "libc.tgkill(PID, PID, SIGNAL)",
        "libc.sigqueue(PID, SIGNAL, None)",
        "signal.pidfd_send_signal(os.open(f'/proc/{PID}', 0), SIGNAL)",
        "fcntl.fcntl(r, fcntl.F_SETOWN, PID); os.write(w, b'x')",
        "fcntl.fcntl(r, 15, struct.pack('ii', 1, PID)); os.write(w, b'x')",
    ],
)
def test_no_signal_reaches_the_host(either, way):
    start = (
        "import ctypes, fcntl, os, signal, struct; libc = ctypes.CDLL(None); SIGNAL = signal.SIGIO\n"
        "r, w = os.pipe(); fcntl.fcntl(r, fcntl.F_SETFL, os.O_ASYNC)\n"
    )
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as bystander:
        either.run(probe := either.python(f"{start}PID = {bystander.pid}; {way}"))
        assert bystander.poll() is None
        either.unconfined(probe)
        assert bystander.wait(60) < 0


def test_signals_pass_among_its_own(either):
    script = "setsid sleep 99 & sleep .1; kill -- -$!; wait $!; echo $?; trap 'echo all' USR1; kill -USR1 0"
    assert either.ok(script) == "143\nall\n"
