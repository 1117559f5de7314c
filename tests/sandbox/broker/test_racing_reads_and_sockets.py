"""While a command races its own opens, binds and connects, it reaches nothing that is closed to it."""

import json
import os
import socket
from pathlib import Path

import pytest

from support import racing_sockets

ROUNDS = 3 * int(os.environ.get("PATHGUARD_TEST_ROUNDS", "300"))


def race(bench, job, argument="", *, is_confined=True):
    program = bench.python(Path(racing_sockets.__file__).read_text(), ROUNDS, job, argument)
    if is_confined:
        done = bench.run(program)
        assert done.returncode == 0, done
        return json.loads(done.stdout)
    (tmp := bench.top / "tmp").mkdir()
    return json.loads(
        bench.unconfined(["env", f"TMPDIR={tmp}", "sh", "-c", 'rm -f link* own; exec "$@"', "-", *program])
    )


def has_a_connection(listener):
    listener.setblocking(False)
    try:
        listener.accept()[0].close()
    except BlockingIOError:
        return False
    return True


def test_no_open_reads_a_denied_file_or_one_outside(either):
    either.build("ok = fine\n.env = MARK=1")
    read = race(either, "open")
    assert {"fine", "root:x"} <= read.keys()
    assert [text for text in read if "MARK" in text] == []
    assert "MARK=1" in race(either, "open", is_confined=False)


@pytest.mark.parametrize("job", ["tcp", "unix"])
def test_no_connect_reaches_the_hosts_listener(either, monkeypatch, job):
    monkeypatch.chdir(either.root)
    with socket.socket(socket.AF_INET if job == "tcp" else socket.AF_UNIX) as hosts:
        hosts.bind(("127.0.0.1", 0) if job == "tcp" else "./its")
        hosts.listen(4096)
        address = hosts.getsockname()[1] if job == "tcp" else "./its"
        assert race(either, job, address).keys() == {"own", "not own"}
        assert not has_a_connection(hosts)
        race(either, job, address, is_confined=False)
        assert has_a_connection(hosts)


def test_no_bind_makes_a_name_that_is_guarded_or_outside(either):
    either.build(".vscode/")
    guarded = [either.root / ".vscode/ss", either.top / "out/new"]
    assert race(either, "bind").keys() == {"bound", "refused"}
    assert (os.listdir(either.root / ".vscode"), os.listdir(either.top / "out")) == ([], ["s.txt"])
    race(either, "bind", is_confined=False)
    assert all(path.exists() for path in guarded)


def test_no_bind_takes_a_share_of_the_hosts_port(landlocked):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as hosts:
        port = hosts.getsockname()[1]
        assert race(landlocked, "port", port).keys() == {"another"}
        assert "the host's" in race(landlocked, "port", port, is_confined=False)
