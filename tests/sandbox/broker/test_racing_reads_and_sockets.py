"""While a command races its own opens, binds and connects, it reaches nothing that is closed to it."""

import json
import os
import socket
from pathlib import Path

import pytest

from support import racing_sockets

ROUNDS = 3 * int(os.environ.get("PATHGUARD_TEST_ROUNDS", "300"))


def race(bench, job, argument="", *, is_confined=True):
    """What came of the calls."""
    program = bench.python(Path(racing_sockets.__file__).read_text(), ROUNDS, job, argument)
    if is_confined:
        done = bench.run(program)
        assert done.returncode == 0, done
        return set(json.loads(done.stdout))
    (tmp := bench.top / "tmp").mkdir(exist_ok=True)
    return set(json.loads(bench.unconfined(["env", f"TMPDIR={tmp}", *program])))


def race_until_seen(wanted, bench, *arguments):
    """On a busy machine, the process that rewrites may get no turn in one run."""
    seen = set()
    bench.until(lambda: seen.update(race(bench, *arguments)) or wanted <= seen)
    return seen


def has_a_connection(listener):
    listener.setblocking(False)
    try:
        listener.accept()[0].close()
    except BlockingIOError:
        return False
    return True


def test_no_open_reads_a_denied_file_or_one_outside(either):
    either.build("ok = fine\n.env = MARK=1")
    read = race_until_seen({"fine", "root:x"}, either, "open")
    assert [text for text in read if "MARK" in text] == []
    either.until(lambda: "MARK=1" in race(either, "open", is_confined=False))


@pytest.mark.parametrize("job", ["tcp", "unix"])
def test_no_connect_reaches_the_hosts_listener(either, monkeypatch, job):
    monkeypatch.chdir(either.root)
    with socket.socket(socket.AF_INET if job == "tcp" else socket.AF_UNIX) as hosts:
        hosts.bind(("127.0.0.1", 0) if job == "tcp" else "./its")
        hosts.listen(4096)
        address = hosts.getsockname()[1] if job == "tcp" else "./its"
        race_until_seen({"own", "not own"}, either, job, address)
        assert not has_a_connection(hosts)
        either.until(lambda: race(either, job, address, is_confined=False) and has_a_connection(hosts))


def test_no_bind_makes_a_name_that_is_guarded_or_outside(either):
    either.build(".vscode/")
    guarded = [either.root / ".vscode/ss", either.top / "out/new"]
    race_until_seen({"bound", "refused"}, either, "bind")
    assert (os.listdir(either.root / ".vscode"), os.listdir(either.top / "out")) == ([], ["s.txt"])
    either.until(lambda: race(either, "bind", is_confined=False) and all(map(Path.exists, guarded)))


def test_no_bind_takes_a_share_of_the_hosts_port(landlocked):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as hosts:
        port = hosts.getsockname()[1]
        assert race(landlocked, "port", port) == {"another"}
        landlocked.until(lambda: "the host's" in race(landlocked, "port", port, is_confined=False))
