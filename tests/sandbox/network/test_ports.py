"""Host ports, published ports and the shared loopback."""

import os
import socket
import subprocess
import threading
import time

import pytest

from pathguard import SandboxError
from pathguard.sandbox.network.connections import Connections
from support import needs

pytestmark = needs("curl")
SERVER = """
    import socket, sys
    server = socket.create_server((sys.argv[1], int(sys.argv[2])), family=10 if ":" in sys.argv[1] else 2)
    open("listening", "w").close()
    while True:
        with server.accept()[0] as line:
            line.recv(1000)
            line.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nMARK")
"""


def start_server(either, port, address="127.0.0.1", **options):
    process = either.sandbox.start(either.python(SERVER, address, port), **options)
    either.until(lambda: (either.root / "listening").exists() or process.poll() is not None)
    assert process.poll() is None, process.wait()
    return process


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.mark.parametrize("by_rule", [False, True])
def test_a_host_port_and_no_other(either, web, by_rule):
    server, other = web("127.0.0.1"), web("127.0.0.1")
    either.open(**{"hosts": f"localhost:{server.port}"} if by_rule else {"host_ports": server.port})
    assert either.ok(f"curl -fsS http://localhost:{server.port}/") == "MARK"
    assert either.run(f"curl -fs --noproxy '' http://{other.authority}/").denials
    either.stops(f"curl -fs http://{other.authority}/")


def test_a_host_port_with_no_server(either):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        either.open(host_ports=(port := dead.getsockname()[1]))
        done = either.run(f"curl -s http://127.0.0.1:{port}/")
    assert (done.returncode in (7, 52, 55, 56), done.denials) == (True, ())  # refused, closed or reset


@pytest.mark.parametrize("slow_step", [None, "accept", "_reach_host"])
def test_a_commands_last_words_arrive(either, serve, monkeypatch, slow_step):
    if slow_step:
        step, one_processor = getattr(Connections, slow_step), threading.Lock()

        def slowly(*arguments):
            with one_processor:
                time.sleep(0.012)
            step(*arguments)

        monkeypatch.setattr(Connections, slow_step, slowly)
    server = serve(lambda line, server: server.requests.append(line.recv(9)), "127.0.0.1")
    either.open(host_ports=server.port)
    code = f"""
        import os, socket
        for _ in range(100):
            with socket.create_connection(("127.0.0.1", {server.port})) as line:
                line.send(b"x")
        os._exit(0)
    """
    either.ok(either.python(code))
    either.until(lambda: server.requests == [b"x"] * 100)


def test_publish_is_on_the_loopback_for_one_run(either, port):
    process = start_server(either, port, "0.0.0.0", publish=port)
    assert either.unconfined(f"curl -fsS http://127.0.0.1:{port}/") == "MARK"
    if either.backend == "namespaces":  # under Landlock the server's own socket is tied to the loopback
        with socket.socket() as elsewhere:
            elsewhere.bind(("127.0.0.2", port))  # this fails if the port is open on every address
    process.stop()
    with socket.create_server(("127.0.0.1", port)) as again:
        assert again.getsockname()[1] == port


def test_a_taken_port_runs_nothing(either, echo, port):
    with pytest.raises(SandboxError, match=r"Cannot publish port .* in use"):
        either.run("touch ran", publish=[port, echo("127.0.0.1").port])
    assert not (either.root / "ran").exists()
    either.ok("true", publish=port)


def test_ports_that_cannot_be_offered(either, port):
    either.open(host_ports=port)
    with pytest.raises(SandboxError, match="both published and a host port"):
        either.run("true", publish=port)
    either.open(host_ports=range(2000, 2101))
    with pytest.raises(SandboxError, match="At most 100"):
        either.run("true")


def test_the_loopback_is_shared_only_within_a_project_and_policy(either):
    start_server(either, 8000)
    fetch = "curl -fsS http://localhost:8000/"
    assert either.ok(fetch) == "MARK"
    program = either.host_program(f"print(sandbox.run({fetch!r}, text=True).stdout); sandbox.close()")
    assert subprocess.run(program, capture_output=True, text=True).stdout == "MARK\n"
    for other in ({"hosts": "good.test"}, {"deny": "x"}, {"root": either.top / "out"}):
        either.open(**other)
        assert either.run(fetch).returncode == 7


def test_another_commands_connections_outlive_their_carrier(either, serve):
    """Each is stalled in a download when the carrier ends. Of 24, the kernel gives the carrier some."""
    block = bytes(range(251)) * 4000
    server = serve(lambda line, _: [line.sendall(block) for _ in range(12)], "127.0.0.1")
    either.open(host_ports=server.port)
    carrier = either.paused()
    code = f"""
        import os, socket, time
        lines = [socket.create_connection(("127.0.0.1", {server.port})).makefile("rb") for _ in range(24)]
        for line in lines:
            line.peek(1)
        open("connected", "w").close()
        while not os.path.exists("alone"):
            time.sleep(0.005)
        print(sum(line.read() == bytes(range(251)) * 48000 for line in lines))
    """
    client = either.sandbox.start(either.python(code), text=True)
    either.until((either.root / "connected").exists)
    either.resume(carrier)
    (either.root / "alone").touch()
    assert client.wait(60).stdout == "24\n"


def test_no_descriptor_or_thread_is_left(either, web, port):
    def held():
        return len(os.listdir("/proc/self/fd")), threading.active_count()

    server, local = web(), web("127.0.0.1")
    before = held()
    sandbox = either.open(hosts=server.rules, host_ports=local.port)
    for _ in range(3):
        command = f"curl -fs http://{server.authority}/ http://{local.authority}/ https://bad.test/"
        assert either.run(command, publish=port).stdout == "MARK" * 2
    sandbox.close()
    either.guard.close()
    either.until(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))
