"""The limits, measured by a stand-in for the supervisor on a few children of its own."""

import subprocess
import sys

PRELUDE = """
import mmap, os, resource, threading, time
from pathguard.sandbox.supervisor import limits
from pathguard.sandbox.supervisor.processes import end_descendants
from pathguard.base.linux import prctl
prctl(36, 1)
MB = 1 << 20

def start(work):
    ready, tell = os.pipe()
    if not os.fork():
        kept = work()
        os.close(tell)
        time.sleep(20)
        os._exit(0)
    os.close(tell)
    os.read(ready, 1)

def look(memory=None, processes=None):
    watchdog = limits.Watchdog(memory, processes, whole_proc=False)
    limit = watchdog.exceeded() or watchdog.exceeded()
    print(limit and limit.value)
"""


def supervisor(script):
    command = [sys.executable, "-I", "-c", f"{PRELUDE}\n{script}\nend_descendants()"]
    return subprocess.check_output(command, text=True, start_new_session=True).split()


def test_memory_is_the_total_of_all_processes():
    script = "for _ in range(2): start(lambda: b'x' * (30 * MB)); look(memory=55 * MB)"
    assert supervisor(script) == ["None", "memory"]


def test_shared_pages_count_once_and_reserved_ones_not_at_all():
    work = "lambda: (b'x' * (30 * MB), mmap.mmap(-1, 500 * MB), os.fork(), os.fork())"
    assert supervisor(f"start({work}); look(memory=55 * MB); look(memory=25 * MB)") == ["None", "memory"]


def test_threads_count_as_processes():
    work = "lambda: [threading.Thread(target=time.sleep, args=[20]).start() for _ in range(3)]"
    assert supervisor(f"start({work}); look(processes=4); look(processes=3)") == ["None", "processes"]


def test_nothing_to_watch():
    assert supervisor("print(limits.Watchdog(None, None, whole_proc=False).interval)") == ["None"]


def test_descendants_end_even_in_sessions_of_their_own():
    script = """
start(lambda: (os.fork(), os.setsid(), os.fork()))
look(processes=3)
end_descendants()
look(processes=0)
"""
    assert supervisor(script) == ["processes", "None"]


def test_limits_are_hard_and_the_hosts_processes_are_not_counted():
    script = """
before = resource.getrlimit(resource.RLIMIT_NPROC)
limits.apply(limits.Limits(None, 5, 1000), own_user_namespace=False)
print(resource.getrlimit(resource.RLIMIT_NPROC) == before)
limits.apply(limits.Limits(None, 5, 2000), own_user_namespace=True)
print(*resource.getrlimit(resource.RLIMIT_FSIZE), *resource.getrlimit(resource.RLIMIT_NPROC))
"""
    assert supervisor(script) == ["True", "1000", "1000", "7", "7"]
