"""A sandboxed command behaves like the command itself, within its limits, and leaves nothing behind."""

import asyncio
import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pathguard.sandbox import process as process_module
from pathguard.sandbox import session
from pathguard.sandbox.io import capture
from support import needs

# A daemon in a session of its own, which holds a lock for as long as it lives.
DAEMON = "exec 9> lock; flock 9; (trap '' TERM HUP; setsid sleep 100 <&- >&- 2>&- &); touch ready; "


def test_status_streams_and_input(either):
    result = either.sandbox.run("cat; echo err >&2; exit 3", input=b"\xff\0in")
    assert (result.returncode, result.stdout, result.stderr, result.timed_out) == (
        3,
        b"\xff\0in",
        b"err\n",
        False,
    )
    assert either.ok("echo a; echo b >&2; echo c", merge_output=True) == "a\nb\nc\n"


def test_arguments_arrive_as_they_are(either):
    words = ["", "a b", "$HOME", "*", "-n", "é\n", os.fsdecode(b"\xff")]
    assert either.sandbox.run(["printf", "%s|", *words]).stdout == os.fsencode("|".join(words) + "|")


def test_variables_arrive_as_they_are(either):
    given = {"spring.profile": "a", "with-dash": "b", "IFS": "c", "PLAIN": "d\ne"}
    assert either.ok(["printenv", *given], env=given) == "a\nb\nc\nd\ne\n"


def test_large_input_read_or_not(either):
    data = bytes(3_000_000)
    assert either.sandbox.run(["cat"], input=data).stdout == data
    assert either.sandbox.run(["true"], input=data).returncode == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGINT, signal.SIGPIPE])
def test_death_by_signal(either, number):
    assert either.run(f"kill -{number:d} $$").returncode == -number


def test_a_background_command_is_read_signalled_and_stopped(either):
    process = either.sandbox.start("trap 'echo heard' USR1; echo up; while :; do sleep .01; done", text=True)
    seen = []
    either.until(lambda: seen.append(process.read()[0]) or "".join(seen) == "up\n")
    assert process.poll() is None
    with pytest.raises(TimeoutError):
        process.wait(0)
    process.send_signal(signal.SIGUSR1)
    either.until(lambda: seen.append(process.read()[0]) or "".join(seen) == "up\nheard\n")
    assert process.stop().returncode == process.poll() == -signal.SIGTERM


def test_output_is_capped_keeping_head_and_tail(either):
    output = either.sandbox.run(
        f"echo head; head -c {2 * capture.MAX_CAPTURED_BYTES} /dev/zero; echo tail"
    ).stdout
    assert (output[:5], output[-5:], b"left out" in output) == (b"head\n", b"tail\n", True)
    assert len(output) < capture.MAX_CAPTURED_BYTES + 100


def test_a_failure_names_the_rule(either):
    either.build("secrets/key = MARK\n.mcp.json = {}")
    either.open(deny=["key"])
    result = either.run("cat secrets/key; echo x > .mcp.json")
    assert [denial.reason for denial in result.denials] == ["protected", "denied"]
    assert all(denial.rule for denial in result.denials)


class TestLimits:
    def test_timeout_from_the_policy(self, either):
        either.open(timeout=0.1)
        result = either.run(["sleep", "100"])
        assert (result.timed_out, result.returncode) == (True, -signal.SIGTERM)

    def test_memory(self, either):
        either.open(memory="50M", timeout=60)
        result = either.run(either.python("import time; data = b'x' * 150_000_000; time.sleep(100)"))
        assert result.returncode == -signal.SIGKILL
        assert "process.memory" in result.denials[0].rule

    @pytest.mark.parametrize("folder", ["/dev/shm", "~"])
    def test_files_in_memory(self, either, folder):
        either.open(memory="20M")
        assert "No space" in either.run(f"head -c 30M /dev/zero > {folder}/large").stderr

    def test_processes(self, either):
        either.open(processes=8, timeout=60)
        either.ok("true | true | true")
        code = """
            import os, time
            for _ in range(30):
                if not os.fork():
                    break
            time.sleep(100)
        """
        result = either.run(either.python(code))
        assert not result.timed_out
        assert "BlockingIOError" in result.stderr or "process.processes" in result.denials[0].rule

    def test_file_size(self, either):
        either.open(file_size=4096)
        assert either.run("ulimit -f unlimited; head -c 10000 /dev/zero > large").returncode != 0
        assert (either.root / "large").stat().st_size == 4096


@needs("flock", "setsid")
class TestNothingLivesOn:
    def await_daemon(self, bench):
        bench.until((bench.root / "ready").exists)
        assert bench.is_held()

    def test_after_the_end(self, either):
        either.ok(DAEMON)
        assert not either.is_held()

    def test_after_a_timeout_that_is_ignored(self, either, monkeypatch):
        monkeypatch.setattr(session, "GRACE_SECONDS", 0.1)
        (either.root / "lock").touch()
        assert either.run(f"trap '' TERM; {DAEMON} sleep 100", timeout=0.3).timed_out
        assert not either.is_held()

    @pytest.mark.parametrize("how", ["stop", "close"])
    def test_after_being_ended(self, either, monkeypatch, how):
        monkeypatch.setattr(process_module, "GRACE_SECONDS", 0.05)
        process = either.sandbox.start(f"trap '' TERM; {DAEMON} sleep 100")
        self.await_daemon(either)
        process.stop() if how == "stop" else either.sandbox.close()
        assert not either.is_held()
        assert process.poll() == -signal.SIGKILL

    @pytest.mark.parametrize("delay", [0, 0.3], ids=["started", "still starting"])
    def test_after_cancelling(self, either, monkeypatch, delay):
        make = process_module.Process
        monkeypatch.setattr(process_module, "Process", lambda *given: time.sleep(delay) or make(*given))

        async def cancel():
            assert (await either.sandbox.arun("echo hi", text=True)).stdout == "hi\n"
            task = asyncio.create_task(either.sandbox.arun(f"{DAEMON} sleep 100"))
            await asyncio.to_thread(self.await_daemon, either)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert not either.is_held()

        asyncio.run(cancel())

    def test_after_pathguard_is_killed(self, either):
        with subprocess.Popen(either.host_program(f"sandbox.run({DAEMON + 'sleep 100'!r})")) as host:
            try:
                self.await_daemon(either)
            finally:
                host.kill()
        either.until(lambda: not either.is_held())


def test_threads_share_a_sandbox(either):
    either.open()
    with ThreadPoolExecutor(6) as pool:
        outputs = pool.map(lambda number: either.ok(f"mkdir {number}; cat", input=str(number)), range(18))
        assert list(outputs) == list(map(str, range(18)))


def test_a_command_outlives_the_thread_that_started_it(either):
    with ThreadPoolExecutor(1) as pool:
        process = pool.submit(either.paused, "echo done").result()
    assert either.resume(process).stdout == "done\n"


def test_no_descriptor_or_thread_is_left(either):
    def held():
        return set(os.listdir("/proc/self/fd")), set(threading.enumerate())

    descriptors, threads = held()
    with either.open() as sandbox, either.guard:
        sandbox.run("touch .envrc", input="unread")
        sandbox.run(["no-such-program"])
        sandbox.start("sleep 100")
        with pytest.raises(OSError):
            sandbox.run("true", cwd="missing")
    either.until(lambda: held()[0] <= descriptors and held()[1] <= threads)
