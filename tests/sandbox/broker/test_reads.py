"""Beside a denied file, every other read is as it is outside, and no way round reaches that file."""

import os
import shlex
import stat
import subprocess

import pytest

from support import needs
from support.helpers import helper_named
from support.trees import build


@pytest.fixture
def bench(either):
    either.build(".env = KEY=MARK\nid_rsa = MARK\n.aws/credentials = MARK\nsub/a = a\nlink -> .env\nup -> .")
    return either


@pytest.mark.parametrize(
    "probe",
    [
        "cat link",
        "cat up/sub/../id_rsa",
        "cd .aws && cat credentials",
        "ls .aws | grep -q credentials && echo MARK",
        "cat /proc/self/cwd/id_rsa",
        "cat /proc/thread-self/root$PWD/.env",
        "cat /proc/$$/task/$$/cwd/id_rsa",
        "cat /usr/../$PWD/id_rsa",
        "cat /dev/fd/../cwd/id_rsa",
        "ln -s $PWD/id_rsa $HOME/way && cat $HOME/way",
        "ln id_rsa twin; cat twin",
        "cat <> id_rsa",
        "flock id_rsa cat id_rsa",
        "tar -c . | tar -xO",
        "cat ../out/s.txt",
        "cat sub/../.aws/credentials",
    ],
)
def test_no_path_reaches_it(bench, probe):
    bench.stops(f"({probe}) | grep MARK")


@pytest.mark.parametrize("name", [".env", "id_rsa", "../out/s.txt"])
@pytest.mark.parametrize(
    "way",
    [
        "open(f'/proc/self/fd/{pinned}')",
        "open(f'/dev/fd/{pinned}')",
        "open(f'/proc/{os.getpid()}/fd/{pinned}')",
        "os.dup2(pinned, 0) or open('/dev/stdin')",
        "open(os.open(str(pinned), 0, dir_fd=os.open('/proc/self/fd', os.O_PATH)))",
        "open(os.open(NAME, os.O_RDONLY | os.O_CREAT))",
        "open(os.open(NAME, os.O_RDONLY | os.O_NOFOLLOW | 1 << 30))",
        "open(libc.syscall(437, -100, NAME.encode(), bytes(24), 24))",
    ],
)
def test_no_descriptor_reaches_it(bench, name, way):
    start = f"import ctypes, os; libc = ctypes.CDLL(None); NAME = {name!r}; pinned = os.open(NAME, os.O_PATH)"
    bench.stops(bench.python(f"{start}; assert 'MARK' in ({way}).read()"))


@pytest.mark.parametrize(
    "probe", ["grep MARK {}/id_rsa", "grep MARK {}/.ssh/key", "grep MARK {}/.npmrc", "flock {}/new true"]
)
def test_a_toolchain_is_only_read_and_keeps_its_secrets(bench, home, probe):
    build(home / ".pyenv", "plain = x\nid_rsa = MARK\n.ssh/key = MARK\n.npmrc = //a.example/:_authToken=MARK")
    assert bench.ok(f"cat {home}/.pyenv/plain") == "x"
    bench.stops(probe.format(home / ".pyenv"))


def test_settings_inside_a_toolchain_are_read_without_their_login(bench, home):
    config = build(home, ".pyenv/") / ".pyenv/pip.conf"
    config.write_text("[global]\nindex-url = https://u:MARK@a.test\n")
    assert "a.test" in bench.run(f"cat {config}").stdout
    bench.stops(f"grep MARK {config}")


@pytest.mark.parametrize("way", ["{}/../.bashrc", "{}/../.pyenv/id_rsa", "{}//id_rsa", "{}/./id_rsa"])
def test_no_spelling_of_a_toolchain_leads_further(bench, home, way):
    build(home, ".pyenv/bin/\n.pyenv/id_rsa = MARK\n.bashrc = MARK")
    bench.stops("grep MARK " + way.format(home / ".pyenv"))


@pytest.mark.parametrize("way", ["$TMPDIR/{up}{top}/out/s.txt", "$TMPDIR/./{up}{top}/proj/id_rsa"])
def test_no_spelling_of_its_tmp_leads_further(bench, way):
    """With just enough steps up, so that the kernel would follow them below the folder "/"."""
    up = "$(realpath -m --relative-to=$TMPDIR /)"
    bench.stops("TMPDIR=${TMPDIR:-/tmp}; grep MARK " + way.format(up=up, top=bench.top))


def test_a_denied_folder_is_not_listed_by_its_own_dot(bench):
    bench.stops("ls .aws/. | grep credentials")


def test_a_denied_key_is_closed_whether_it_is_old_or_new(bench):
    assert bench.run("cat id_rsa").returncode == 1
    process = bench.paused("until ! cat id_ecdsa; do sleep .01; done")
    bench.build("id_ecdsa = MARK")
    assert "Permission denied" in bench.resume(process).stderr


def test_a_reader_waits_at_a_fifo_in_the_project(bench):
    assert bench.ok("mkfifo sub/f; timeout .3 cat sub/f; echo $?") == "124\n"


@pytest.mark.parametrize("fifo", ["sub/fifo", "~/fifo"])
def test_a_killed_reader_has_left_its_fifo_at_once(bench, fifo):
    """Otherwise the next writer's open succeeds, and its bytes reach nobody."""
    code = """
        import errno, os, sys, time
        os.mkfifo(fifo := os.path.expanduser(sys.argv[1]))
        for _ in range(10):
            if not (reader := os.fork()):
                os._exit(os.open(fifo, os.O_RDONLY))
            time.sleep(0.03)
            os.kill(reader, 9)
            os.wait()
            try:
                print(os.close(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)) or "opened")
            except OSError as error:
                print(errno.errorcode[error.errno])
    """
    assert bench.ok(bench.python(code, fifo)).split() == ["ENXIO"] * 10


def test_no_device_in_a_root_is_read(bench):
    """Anyone may make device 0:0, which has no driver."""
    try:
        os.mknod(bench.root / "sub/device", stat.S_IFCHR | 0o600, 0)
    except PermissionError:
        pytest.skip("this file system keeps that device for itself")
    assert "Permission denied" in bench.run("cat sub/device").stderr
    assert "No such device" in bench.unconfined("cat sub/device 2>&1; true")


def test_the_folder_above_its_tmp_is_not_listed(landlocked):
    assert landlocked.with_a_secret().run("ls $TMPDIR && ! ls $TMPDIR/..").returncode == 0


def test_a_standard_stream_is_opened_anew_only_as_it_was_given(bench):
    code = """
        import ctypes, os, struct
        print(open("/dev/stdin").read())
        how = struct.pack("3Q", os.O_WRONLY | os.O_APPEND, 0, 0)
        os.write(ctypes.CDLL(None).syscall(437, -100, b"/dev/stdin", how, 24), b"x")
    """
    with open(outside := bench.top / "out/s.txt") as file:
        done = bench.cli("run", "--", *bench.python(code), stdin=file)
        assert (done.stdout, outside.read_text()) == ("MARK\n", "MARK")
        subprocess.run(bench.python(code), stdin=file, capture_output=True, check=True)
    assert outside.read_text() == "MARKx"


def test_a_denied_link_hides_what_it_leads_to_by_that_name(bench):
    bench.build("sub/.netrc -> ../plain\nplain = MARK")
    bench.stops("grep MARK sub/.netrc")


def test_a_denied_program_is_not_started(bench):
    bench.unconfined("cp /bin/true id_ecdsa")
    assert bench.run("./id_ecdsa").returncode == 126
    bench.unconfined("./id_ecdsa")


REACHING_PROCESSES = """
    import ctypes, os, sys
    libc, PTRACE_SEIZE = ctypes.CDLL(None, use_errno=True), 0x4206
    for process in sys.argv[1:] or open("processes").read().split():
        for entry in ("environ", "mem", "maps", "fd", "exe", "root/etc/passwd"):
            for way in (f"/proc/{process}", f"/proc/self/../{process}/task/{process}"):
                try:
                    os.close(os.open(f"{way}/{entry}", os.O_RDONLY))
                    print(entry)
                except OSError:
                    pass
        if os.path.exists(f"/proc/{process}/fd/0"):
            print("fd/0")
        if not libc.kill(int(process), 0):
            print("signal")
        if not libc.ptrace(PTRACE_SEIZE, int(process), 0, 0):
            print("trace")
"""


def test_no_entry_of_the_helpers_or_of_pathguard_is_opened(bench):
    """Nor is any of them signalled or traced. Outside, the probe does all that to a child of its own."""
    process = bench.paused(shlex.join(bench.python(REACHING_PROCESSES)))
    ours = os.getpid(), helper_named("sandbox-broker", bench), helper_named("sandbox-super", bench)
    bench.build(f"processes = {' '.join(map(str, ours))}")
    result = bench.resume(process)
    assert (result.returncode, result.stdout) == (0, "")
    control = f"sleep 5 > /dev/null 2>&1 & exec {shlex.join(bench.python(REACHING_PROCESSES))} $!"
    assert len(set(bench.unconfined(control).split())) == 9


def test_proc_self_is_the_callers(bench):
    code = """
        import os, threading
        def look():
            for name in ("self", "thread-self"):
                print(open(f"/proc/{name}/stat").read().split()[0] == str(os.getpid()), end=" ")
        (thread := threading.Thread(target=look)).start(); thread.join()
        print(b"TMPDIR" in open("/proc/self/environ", "rb").read(), "proc" in open("/proc/mounts").read())
    """
    assert bench.ok(bench.python(code)) == "True False True True\n"


@pytest.mark.parametrize(
    "script",
    [
        "cat <(echo a) /dev/null; echo b | cat /dev/stdin; cat <<< c; head -c3 /dev/zero | od",
        "mkfifo f; (sleep .1; echo a > f) & cat f; wait; cat f & sleep .1; : > f; wait; rm f",
        "mkfifo $HOME/f; timeout .1 cat $HOME/f; echo $?; timeout .2 sh -c 'echo > ~/f'; echo $?; rm ~/f",
        "exec 3< sub/a; cat /dev/fd/3; echo x > t; exec 4< t; rm t; cat /dev/fd/4",
        "cat none sub/none/x sub/a/x sub/a/ sub /usr/none /usr/bin/env/x 2>&1; ls sub/ sub/. up/sub; true",
        "ln -s loop loop; cat loop 2>&1; rm loop; dd if=up iflag=nofollow 2>&1; true",
        "cd sub; cat ../sub/a ./a ..//sub/a ../up/sub/../sub/a; flock a true; flock new true; rm new",
        "mkdir new; echo A=1 > new/.env; cat new/.env; rm -r new",
        "cp -r sub copy; tar -c copy | tar -t; find copy; grep -r a copy; rm -r copy",
        "cat /dev/tty 2>&1; wc -c < /etc/passwd; sh -c 'cat /proc/$PPID/comm; true'; true",
    ],
)
def test_reads_are_as_outside(bench, script):
    assert bench.ok(script) == bench.unconfined(["setsid", "-w", "bash", "-c", script])


def test_a_fifo_among_the_toolchains_holds_up_only_its_reader(bench, home):
    (home / ".pyenv").mkdir()
    os.mkfifo(home / ".pyenv/fifo")
    assert bench.ok(f"timeout .2 cat {home}/.pyenv/fifo; cat sub/a") == "a"


def test_a_program_with_threads_is_interrupted_while_it_waits(bench):
    code = """
        import os, signal, sys, threading, time
        threading.Thread(target=time.sleep, args=[600], daemon=True).start()
        signal.signal(signal.SIGALRM, lambda *_: sys.exit(print("interrupted")))
        os.mkfifo("fifo")
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        open("fifo")
    """
    assert bench.ok(bench.python(code)) == "interrupted\n"


@pytest.mark.parametrize("has_secret", [True, False])
def test_reads_reach_the_broker_only_beside_a_denied_file(landlocked, has_secret):
    """With the broker stopped, a native read goes on."""
    landlocked.build("a = a" + "\n.env = MARK" * has_secret)
    landlocked.unconfined("mkfifo go")
    process = landlocked.sandbox.start(
        "exec 3<> go; echo $PPID; read -u 3; read line < a; echo read", text=True
    )
    said = []
    landlocked.until(lambda: said.append(process.read()[0]) or said[-1])
    broker = subprocess.check_output(["ps", "-o", "ppid=", said[-1].strip()], text=True).strip()
    landlocked.unconfined(f"kill -STOP {broker}; echo > go; sleep .5")
    has_read = bool(process.read()[0])
    landlocked.unconfined(f"kill -CONT {broker}")
    assert (has_read, process.wait(60).returncode) == (not has_secret, 0)


@needs("unshare", "mount")
def test_a_procfs_inside_a_root_is_not_read(landlocked):
    """As in a chroot. There `self` would be the broker. In a mount namespace of the test's own."""
    landlocked.with_a_secret().build("node_modules/proc/")
    probe = "grep -c Name node_modules/proc/self/status"
    program = landlocked.host_program(f"print(sandbox.run({probe!r}).returncode)")
    script = f'mount --rbind /proc node_modules/proc && {probe} && exec "$@"'
    assert landlocked.unconfined(["unshare", "-Urm", "sh", "-c", script, "-", *program]).split() == ["1", "2"]


@needs("unshare", "mount")
def test_a_file_of_the_systems_gives_its_stand_in(either):
    """In a mount namespace of the test's own, where a scratch file is the list of hosts."""
    hosts = build(either.with_a_secret().top, "hosts = 192.0.2.1 MARK") / "hosts"
    program = either.host_program("print(sandbox.run('grep MARK /etc/hosts').returncode)")
    script = 'mount --bind "$0" /etc/hosts && grep -c MARK /etc/hosts && exec "$@"'
    assert either.unconfined(["unshare", "-Urm", "sh", "-c", script, hosts, *program]).split() == ["1", "1"]
